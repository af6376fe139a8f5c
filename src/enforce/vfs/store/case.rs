//! Filesystems that find an entry under several spellings of its name.
//!
//! Rules compare bytes, so `LEGAL` must not reach `legal`. Only the spelling that the directory
//! lists is accepted.

use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use rustix::fs::AtFlags;
use rustix::io::Errno;

use super::dir::{ChildPath, Dir, EntryStat};
use super::spelling::Spellings;
use super::stat::{COARSE_CLOCK_TICK, Stat};
use super::{Result, scan};
use crate::decide::policy::Policy;

impl Dir {
    fn lists(&self, name: &OsStr) -> Result<bool> {
        let real = self.real()?;
        let stat = Stat::at(real, "".as_ref(), AtFlags::EMPTY_PATH | self.volume.sync())?;
        let started = Instant::now();
        if let Some(known) = self
            .spellings
            .lock()
            .as_ref()
            .and_then(|kept| kept.lists(name, stat.version(), started))
        {
            return Ok(known);
        }
        let names = scan::entries(real)?.into_iter().map(|entry| entry.name).collect();
        let version = (stat.age() > COARSE_CLOCK_TICK).then(|| stat.version());
        let spellings = Spellings::new(names, version, started, Instant::now());
        let listed = spellings.contains(name);
        *self.spellings.lock() = Some(spellings);
        Ok(listed)
    }
}

impl ChildPath {
    /// The session has just made this name, so it is spelled as the directory lists it.
    pub fn note_spelling(&self) {
        if let Some(spellings) = &mut *self.dir.spellings.lock() {
            spellings.insert(self.name());
        }
    }

    /// Whether what was found here really has another name.
    pub fn is_misspelled(&self, found: &EntryStat) -> Result<bool> {
        let (dir, name) = (&self.dir, self.name());
        let caseless = name.is_ascii() && !name.as_bytes().iter().any(u8::is_ascii_alphabetic);
        if found.in_upper_layer() || caseless || dir.is_case_sensitive.load(Relaxed) {
            return Ok(false);
        }
        let swap = |byte: &u8| if byte.is_ascii_alphabetic() { byte ^ 0x20 } else { *byte };
        let swapped: Vec<u8> = name.as_bytes().iter().map(swap).collect();
        let swapped = OsStr::from_bytes(&swapped);
        let real = dir.real()?;
        let is_missing =
            |name| Stat::at(real, name, AtFlags::STATX_DONT_SYNC).err() == Some(Errno::NOENT);
        // The second look tells a directory that is case-sensitive from an entry that has just gone.
        if is_missing(swapped) {
            dir.is_case_sensitive.store(!is_missing(name), Relaxed);
            return Ok(false);
        }
        Ok(!dir.lists(name)?)
    }

    /// Refuses a new name that this directory might take for one that the policy names.
    pub(super) fn check_new_name(&self, policy: &Policy) -> Result<()> {
        let dir = &self.dir;
        let is_case_sensitive = || dir.is_case_sensitive.load(Relaxed);
        if is_case_sensitive() || dir.is_sealed() || !policy.classify(&dir.path).on_rule_path {
            return Ok(());
        }
        let fold = |name: &OsStr| name.to_string_lossy().to_lowercase();
        let resembles = |named: &OsStr| named != self.name() && fold(named) == fold(self.name());
        if !policy.rule_path_entries(&dir.path).any(resembles) {
            return Ok(());
        }
        scan::scan(dir.real()?, 0, |entry| {
            if let Ok(child) = dir.child(entry.name) {
                let _ = child.is_misspelled(&dir.found);
            }
            if is_case_sensitive() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if is_case_sensitive() { Ok(()) } else { Err(Errno::ACCESS) }
    }
}
