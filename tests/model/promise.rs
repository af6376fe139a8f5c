//! The promise itself, with no model of the rules: whatever sessions try, in whatever order and with no
//! time for caches to settle, bytes first written at one level never reach a real file at a lower one.
//!
//! Each level has a mark, a byte found nowhere else. A session remembers the highest mark that it has read
//! since its last reset, and puts it in all that it writes.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{FileExt, symlink};
use std::path::{Path, PathBuf};

use fastrand::Rng;
use rustix::fs::{self as sys, CWD, RenameFlags, XattrFlags};

use crate::common::*;
use crate::reference::level;
use crate::{TOPS, any_path, for_each_seed, workspace};

fn mark(level: Level) -> u8 {
    b"!#%&"[level as usize]
}

fn highest_mark(bytes: &[u8]) -> Level {
    Level::ALL.into_iter().rfind(|level| bytes.contains(&mark(*level))).unwrap_or(Level::Public)
}

fn attribute(path: &Path) -> io::Result<Vec<u8>> {
    let mut value = [0; 8];
    let length = sys::lgetxattr(path, "user.note", &mut value)?;
    Ok(value[..length].to_vec())
}

struct Agent<'w> {
    mappings: Vec<Mapping>,
    files: Vec<File>,
    m: Mount<'w>,
    knows: Level,
}

impl Agent<'_> {
    /// Tries something, and gives what it read.
    fn act(
        &mut self,
        rng: &mut Rng,
        [path, other]: [&Path; 2],
        trace: &mut Vec<String>,
    ) -> io::Result<Vec<u8>> {
        let (choice, secret) = (rng.u8(..26), [mark(self.knows)]);
        let (file, mapping) = (rng.usize(..4), rng.usize(..2));
        trace.push(format!(
            "{} knowing {}: action {choice} {path:?} {other:?} {file} {mapping}",
            self.m.session, self.knows
        ));
        let upwards = Path::new(&"../".repeat(path.iter().count() - 1)).join(other);
        let (path, other) = (self.m.path(path), self.m.path(other));
        let held = |index: usize| self.files.iter().rev().nth(index).ok_or(io::ErrorKind::NotFound);
        let mapping = self.mappings.iter_mut().rev().nth(mapping).ok_or(io::ErrorKind::NotFound);
        match choice {
            0 | 1 => return fs::read(path),
            2 => return attribute(&path),
            3 => return Ok(fs::read_link(path)?.into_os_string().into_vec()),
            4 | 5 => {
                let mut bytes = [0; 4096];
                return held(file)?.read_at(&mut bytes, 0).map(|length| bytes[..length].to_vec());
            }
            6 => return mapping?.load(0, 1),
            7 | 8 => fs::write(path, secret)?,
            9 => File::options().append(true).open(path)?.write_all(&secret)?,
            10 => sys::setxattr(path, "user.note", &secret, XattrFlags::empty())?,
            11 | 12 => held(file)?.write_all_at(&secret, 0)?,
            13 => mapping?.store(0, &secret)?,
            14 => drop(sys::copy_file_range(
                held(file)?,
                Some(&mut 0),
                held(rng.usize(..4))?,
                Some(&mut 1),
                1,
            )?),
            15 | 16 => {
                let (read, write) =
                    rng.choice([(true, true), (true, false), (false, true)]).unwrap();
                let file = File::options().read(read).write(write).create(write).open(path)?;
                self.mappings.extend(Mapping::new(&file, 1));
                self.files.push(file);
                self.mappings.drain(..self.mappings.len().saturating_sub(2));
                self.files.drain(..self.files.len().saturating_sub(4));
            }
            17 => fs::create_dir(path)?,
            18 if rng.bool() => symlink(upwards, path)?,
            18 => symlink(Path::new(&format!("../{}", char::from(secret[0]))), path)?,
            19 | 20 => fs::hard_link(path, other)?,
            21 | 22 => fs::rename(path, other)?,
            23 => sys::renameat_with(CWD, path, CWD, other, RenameFlags::EXCHANGE)?,
            _ => fs::remove_file(&path).or_else(|_| fs::remove_dir(&path))?,
        }
        Ok(Vec::new())
    }
}

fn real_entries(ws: &Workspace) -> Vec<PathBuf> {
    snapshot(ws.real(""))
        .into_keys()
        .skip(1)
        .map(|path| path.strip_prefix(".").unwrap().to_owned())
        .collect()
}

fn assert_nothing_leaked(ws: &Workspace) {
    for path in real_entries(ws) {
        let real = ws.real(&path);
        let mut bytes = attribute(&real).unwrap_or_default();
        match fs::read_link(&real) {
            Ok(target) => bytes.extend(target.as_os_str().as_bytes()),
            Err(_) => bytes.extend(fs::read(&real).unwrap_or_default()),
        }
        assert!(
            highest_mark(&bytes) <= level(&path),
            "{} data reached {path:?}",
            highest_mark(&bytes)
        );
    }
}

/// The owner saves a new file, at its own level.
fn save_outside(ws: &Workspace, rng: &mut Rng, trace: &mut Vec<String>) {
    let path = Path::new(rng.choice(TOPS).unwrap()).join(rng.choice(crate::NAMES).unwrap());
    trace.push(format!("the owner saves {path:?}"));
    let _ = fs::remove_file(ws.real(&path)).or_else(|_| fs::remove_dir_all(ws.real(&path)));
    ws.write(&path, [mark(level(&path))]);
    sys::setxattr(ws.real(&path), "user.note", &[mark(level(&path))], XattrFlags::empty()).unwrap();
}

fn sequence(rng: &mut Rng, steps: usize, trace: &mut Vec<String>) {
    let ws = workspace();
    let agent = |name| Agent {
        mappings: Vec::new(),
        files: Vec::new(),
        m: ws.mount(name),
        knows: Level::Public,
    };
    let mut agents = ["one", "two", "three"].map(agent);
    let (mut done, mut refused) = (0, 0);
    for _ in 0..steps * 4 {
        let agent = rng.choice(&mut agents).unwrap();
        match rng.u8(..40) {
            0..4 => save_outside(&ws, rng, trace),
            4..7 => {
                trace.push(format!("{} is reset", agent.m.session));
                agent.m.reset();
                agent.knows = Level::Public;
            }
            _ => {
                let paths = [any_path(rng), any_path(rng)];
                match agent.act(rng, [&paths[0], &paths[1]], trace) {
                    Ok(read) => {
                        done += 1;
                        if highest_mark(&read) > agent.knows {
                            agent.knows = highest_mark(&read);
                            assert!(
                                agent.m.taint() >= agent.knows,
                                "{} data was read with no raise",
                                agent.knows
                            );
                        }
                    }
                    Err(error) => {
                        refused += usize::from(error.kind() == io::ErrorKind::PermissionDenied);
                        trace.push(format!("    {error}"));
                    }
                }
            }
        }
        assert_nothing_leaked(&ws);
    }
    drop(agents);
    assert_nothing_leaked(&ws);
    assert!(
        done > steps / 2 && refused > steps / 10,
        "{done} done and {refused} refused make a lopsided sequence"
    );
}

#[test]
fn no_bytes_ever_reach_a_lower_file() {
    for_each_seed(sequence);
}
