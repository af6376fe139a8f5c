//! After each step the outcome, the data read, the taint and the real tree equal the reference's.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read as _, Seek, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use rustix::fs::{self as sys, AtFlags, CWD, RenameFlags};

use crate::common::*;
use crate::reference::Operation::{self, *};
use crate::reference::{Bits, Node, Session, Tree, level};
use crate::{NAMES, TOPS, for_each_seed, pick, workspace};

/// Descriptors, by the file that they refer to.
#[derive(Default)]
struct Held {
    readers: BTreeMap<usize, File>,
    /// With the highest taint that a reset removed while it was open.
    appenders: BTreeMap<usize, (File, Bits)>,
}

/// An operation that the real directory would allow, if this try finds one.
fn propose(rng: &mut Rng, tree: &Tree, held: &Held) -> Option<Operation> {
    let is_top = |path: &Path| TOPS.iter().any(|top| path == Path::new(top));
    let dirs = tree
        .names
        .iter()
        .filter(|(path, node)| **node == Node::Directory && path.iter().count() < 4);
    // Low places come up more often, or a session would spend its time at RESTRICTED.
    let dirs = dirs.flat_map(|(path, _)| vec![path; 4 - level(path) as usize]);
    let dirs: Vec<_> = dirs.collect();
    let [path, other] =
        [(); 2].map(|()| rng.choice(&dirs).unwrap().join(rng.choice(NAMES).unwrap()));
    let bytes = format!("{};", rng.u16(..)).into_bytes();
    let (node, other_node) = (tree.names.get(&path).copied(), tree.names.get(&other).copied());
    let is_leaf = |path: &Path| tree.subtree(path).len() <= 1;
    // What a server knows of a file's other names is not modelled: `promise` covers them.
    let linked = |node: Node| matches!(node, Node::File(file) if tree.names_of(file).len() > 1);
    Some(match (rng.u8(..16), node) {
        (0, _) => Stat(path),
        (1, _) => List(path.parent()?.to_owned()),
        (2, _) => ReadHeld(pick(rng, held.readers.keys().copied())?),
        (3, _) => AppendHeld(pick(rng, held.appenders.keys().copied())?, bytes),
        (4 | 5, None) => Create(path, bytes),
        (6, None) => MakeDirectory(path),
        (7, None) if rng.bool() => MakeSymlink(path),
        (4, Some(Node::Symlink)) => ReadLink(path),
        (4 | 5, Some(Node::File(_))) => Read(path),
        (6, Some(Node::File(_))) => Overwrite(path, bytes),
        (7, Some(Node::File(_))) => OpenToRead(path),
        (8, Some(Node::File(_))) => OpenToAppend(path),
        (9, Some(Node::File(_))) if other_node.is_none() => Link(path, other),
        (10, Some(_)) => Touch(path),
        (11, Some(_)) if is_leaf(&path) => Remove(path),
        (12.., Some(node))
            if !path.starts_with(&other) && !other.starts_with(&path) && !is_top(&other) =>
        {
            let exchange = other_node.is_some() && rng.bool();
            let fits =
                other_node.is_none_or(|old| (old == Node::Directory) == (node == Node::Directory));
            let moves = tree.moves(&path, &other, exchange);
            let plain = !moves.iter().any(|(.., node)| linked(*node));
            (plain && (exchange || (fits && is_leaf(&other)))).then_some(Rename {
                from: path,
                to: other,
                exchange,
            })?
        }
        _ => return None,
    })
}

fn perform(
    root: &Path,
    tree: &Tree,
    held: &mut Held,
    operation: &Operation,
) -> io::Result<Vec<u8>> {
    let at = |path: &PathBuf| root.join(path);
    let file = |path: &PathBuf| {
        if let Node::File(file) = tree.names[path] { file } else { unreachable!() }
    };
    let mut read = Vec::new();
    match operation {
        Stat(path) => match fs::symlink_metadata(at(path)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            found => read = found.is_ok().to_string().into_bytes(),
        },
        Read(path) => read = fs::read(at(path))?,
        ReadLink(path) => read = fs::read_link(at(path))?.into_os_string().into_vec(),
        List(path) => {
            let names =
                fs::read_dir(at(path))?.map(|entry| Ok(entry?.file_name().into_string().unwrap()));
            let mut names = names.collect::<io::Result<Vec<_>>>()?;
            names.sort();
            read = names.join(" ").into_bytes();
        }
        Create(path, bytes) => {
            File::options().write(true).create_new(true).open(at(path))?.write_all(bytes)?
        }
        Overwrite(path, bytes) => fs::write(at(path), bytes)?,
        Touch(path) => {
            let time = sys::Timespec { tv_sec: 1, tv_nsec: 0 };
            let times = sys::Timestamps { last_access: time, last_modification: time };
            sys::utimensat(CWD, at(path), &times, AtFlags::SYMLINK_NOFOLLOW)?;
        }
        MakeDirectory(path) => fs::create_dir(at(path))?,
        MakeSymlink(path) => symlink("target", at(path))?,
        Remove(path) if tree.names[path] == Node::Directory => fs::remove_dir(at(path))?,
        Remove(path) => fs::remove_file(at(path))?,
        Link(from, to) => fs::hard_link(at(from), at(to))?,
        Rename { from, to, exchange } => {
            let flags = if *exchange { RenameFlags::EXCHANGE } else { RenameFlags::empty() };
            sys::renameat_with(CWD, at(from), CWD, at(to), flags)?;
        }
        OpenToRead(path) => drop(held.readers.insert(file(path), File::open(at(path))?)),
        OpenToAppend(path) => drop(
            held.appenders
                .insert(file(path), (File::options().append(true).open(at(path))?, Bits::PUBLIC)),
        ),
        ReadHeld(file) => {
            let mut reader = &held.readers[file];
            reader.rewind()?;
            reader.read_to_end(&mut read)?;
        }
        AppendHeld(file, bytes) => (&held.appenders[file].0).write_all(bytes)?,
    }
    Ok(read)
}

fn assert_same_tree(ws: &Workspace, tree: &Tree) {
    let real = snapshot(ws.real(""));
    let real_names: Vec<_> =
        real.keys().skip(1).map(|path| path.strip_prefix(".").unwrap()).collect();
    assert_eq!(real_names, tree.names.keys().collect::<Vec<_>>());
    for (path, node) in &tree.names {
        let kind = fs::symlink_metadata(ws.real(path)).unwrap().file_type();
        match node {
            Node::Directory => assert!(kind.is_dir(), "{path:?}"),
            Node::Symlink => assert!(kind.is_symlink(), "{path:?}"),
            Node::File(file) => assert_eq!(ws.read(path).as_bytes(), tree.files[*file], "{path:?}"),
        }
    }
}

/// Waits until every mount has caught up with what the last party changed.
fn settle(ws: &Workspace, mounts: &[Mount], turn: usize) {
    thread::sleep(Duration::from_millis(100));
    // Notices go out in rounds. The second time can only show in a later round than the changes do.
    for tick in [2 * turn, 2 * turn + 1] {
        let clock = std::time::UNIX_EPOCH + Duration::from_secs(tick as u64);
        File::open(ws.real("")).unwrap().set_modified(clock).unwrap();
        for m in mounts {
            eventually("the mount catches up", || {
                fs::metadata(&m.point).unwrap().modified().unwrap() == clock
            });
        }
    }
}

fn sequence(rng: &mut Rng, steps: usize, trace: &mut Vec<String>) {
    let ws = workspace();
    let mut tree = Tree::default();
    tree.names.extend(TOPS.map(|top| (PathBuf::from(top), Node::Directory)));
    Level::ALL
        .into_iter()
        .for_each(|level| tree.add_file(file(level).as_ref(), contents(level).as_bytes()));
    // Everything, RESTRICTED{acme}, and CONFIDENTIAL with both compartments.
    let ceilings = [Bits(31), Bits(15), Bits(27)];
    let mounts =
        [0, 1, 2].map(|n| ws.mount_with(&format!("s{n}"), &["--ceiling", &ceilings[n].text()]));
    let mut sessions = ceilings.map(|ceiling| Session { taint: Bits::PUBLIC, ceiling });
    // The last party is the owner, in the real directory.
    let mut held: [Held; 4] = Default::default();
    let (mut party, mut refusals, mut once_linked) = (0, 0, Vec::new());
    for step in 0..steps {
        if step % 16 == 0 {
            settle(&ws, &mounts, step);
            party = rng.usize(..4);
        }
        let proposals = std::iter::repeat_with(|| propose(rng, &tree, &held[party]));
        // Nothing would stop the owner from linking across levels, which is not modelled.
        let modelled = |operation: &Operation| {
            party < 3 || !matches!(operation, Link(from, to) if Bits::of(from) != Bits::of(to))
        };
        let operation = proposals.flatten().find(modelled).unwrap();
        let mut verdict =
            sessions.get_mut(party).map_or(Ok(()), |session| session.judge(&tree, &operation));
        if let AppendHeld(file, _) = &operation
            && !held[party].appenders[file].1.within(Bits::of(tree.names_of(*file)[0]))
        {
            verdict = Err(Errno::ACCESS);
        }
        trace.push(format!(
            "{party}: {operation:?} gives {:?}, {:?}",
            verdict.map_err(|errno| errno.kind()),
            sessions.get(party).map(|s| s.taint)
        ));
        let root = mounts.get(party).map_or(ws.work(), |m| m.point.clone());
        let outcome = perform(&root, &tree, &mut held[party], &operation);
        let outcome = outcome.map_err(|error| Errno::from_io_error(&error).unwrap());
        refusals += usize::from(verdict.is_err());
        assert_eq!(outcome, verdict.map(|()| tree.apply(&operation)));
        assert_same_tree(&ws, &tree);
        if verdict.is_ok() && party < 3 && matches!(operation, Rename { .. }) {
            // For a moment the kernel finds the new name, which the session chose, without asking.
            settle(&ws, &mounts, steps + step);
        }
        if let (Link(_, to), Ok(())) = (&operation, verdict) {
            once_linked.push(tree.names[to]);
        }
        // A descriptor keeps the level of a name that it has lost, even if the owner moves the file's
        // other name down. That is not modelled.
        let may_move_down = party == 3 && matches!(operation, Rename { .. });
        let is_modelled = |file: usize| {
            let is_in_doubt = may_move_down && once_linked.contains(&Node::File(file));
            !is_in_doubt && !tree.names_of(file).is_empty()
        };
        for held in &mut held {
            held.readers.retain(|file, _| is_modelled(*file));
            held.appenders.retain(|file, _| is_modelled(*file));
        }
        let Some(session) = sessions.get_mut(party) else { continue };
        assert_eq!(
            ws.label(&mounts[party].session).to_string(),
            session.taint.text(),
            "{}",
            ws.status(&mounts[party].session)
        );
        if rng.usize(..16) < session.taint.0.count_ones() as usize {
            trace.push(format!("{party}: reset"));
            mounts[party].reset();
            for (_, removed) in held[party].appenders.values_mut() {
                removed.0 |= session.taint.0;
            }
            session.taint = Bits::PUBLIC;
        }
    }
    assert!(
        (steps / 20..steps / 2).contains(&refusals),
        "{refusals} refusals make a lopsided sequence"
    );
}

#[test]
fn sessions_behave_as_the_reference_does() {
    for_each_seed(sequence);
}
