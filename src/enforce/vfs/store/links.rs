//! Counting a file's hard links.

use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::path::PathBuf;

use foldhash::HashSet;
use rustix::fs::{self, AtFlags, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::dir::ChildPath;
use super::file::FilePaths;
use super::stat::{Identity, Stat};
use super::{Result, position, scan};

impl FilePaths {
    /// Keeps the other names that lead to this file now, each once, and notes whether it has more.
    /// `ESTALE` if its own name has just gone. One directory is open at a time.
    pub fn recount(&mut self, file: &Identity) -> Result<()> {
        let own = (!self.is_deleted()).then(|| self.path().to_owned());
        let mut by_dir = BTreeMap::<_, Vec<_>>::new();
        for path in own.iter().chain(&self.others) {
            if let Some((dir, name)) = path.parent().zip(path.file_name()) {
                by_dir.entry(dir).or_default().push((name, path));
            }
        }
        // The link count is the one that was read first. Names are only removed meanwhile, so each that
        // is found later was among those links.
        let (mut links, mut others, mut seen) = (None, Vec::new(), HashSet::default());
        for (dir, names) in by_dir {
            let opened =
                position::open_path(dir).and_then(|dir| Ok((Stat::of(&dir)?.identity, dir)));
            for (name, path) in names {
                let is_own = Some(path) == own.as_ref();
                let found = opened.as_ref().map_err(|errno| *errno).and_then(|(place, dir)| {
                    let stat = Stat::at(dir, name, AtFlags::empty())?;
                    stat.identity.same_file(file).then_some((place, stat.links)).ok_or(Errno::NOENT)
                });
                match found {
                    Ok((place, count)) => {
                        links.get_or_insert(count);
                        // A bind mount shows one link at two paths. It counts once, and both are judged.
                        seen.insert((place.device, place.inode, name));
                        others.extend((!is_own).then(|| path.clone()));
                    }
                    Err(Errno::NOENT) if is_own => return Err(Errno::STALE),
                    Err(errno @ (Errno::MFILE | Errno::NFILE)) => return Err(errno),
                    Err(_) => {}
                }
            }
        }
        self.incomplete = links.is_none_or(|links| seen.len() < links as usize);
        others.sort_unstable();
        others.dedup();
        self.others = others;
        Ok(())
    }
}

impl ChildPath {
    /// The inode numbers of the files below this real directory that have several links. `None` if
    /// the directory is too large to tell quickly, or part of it cannot be listed.
    pub fn linked_files_below(&self) -> Option<Vec<u64>> {
        const MAX_ENTRIES: usize = 20_000;
        let (mut linked, mut pending, mut count) =
            (Vec::new(), vec![PathBuf::from(self.name())], 0);
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        while let Some(path) = pending.pop() {
            let dir =
                fs::openat2(self.dir.real().ok()?, &path, flags, Mode::empty(), resolve).ok()?;
            let entries = scan::entries(dir.as_fd()).ok()?;
            count += entries.len();
            if count > MAX_ENTRIES {
                return None;
            }
            for entry in entries {
                let stat = Stat::at(&dir, &entry.name, AtFlags::STATX_DONT_SYNC).ok()?;
                if stat.is_dir() {
                    pending.push(path.join(&*entry.name));
                } else if stat.links > 1 {
                    linked.push(stat.identity.inode);
                }
            }
        }
        Some(linked)
    }
}
