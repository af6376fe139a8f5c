//! Filesystems that find an entry under several spellings of its name.
//!
//! Rules compare bytes, so `LEGAL` must not reach `legal`. Only the spelling that the directory
//! lists is accepted.

use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::fs::AtFlags;
use rustix::io::Errno;

use super::{ChildPath, Dir, Found, Result, Stat, list};
use crate::decide::policy::Policy;

/// Some filesystems' times change only this often.
const CLOCK_TICK: Duration = Duration::from_secs(2);

/// The names that a directory listed when it had this stamp.
pub(super) struct Spellings(u64, foldhash::HashSet<Box<OsStr>>);

impl Dir {
    fn lists(&self, name: &OsStr) -> Result<bool> {
        let real = self.real()?;
        let stat = Stat::at(real, "".as_ref(), AtFlags::EMPTY_PATH | self.volume.sync())?;
        let mut kept = self.spellings.lock();
        if let Some(Spellings(_, names)) = kept.as_ref().filter(|kept| kept.0 == stat.stamp()) {
            return Ok(names.contains(name));
        }
        let names: foldhash::HashSet<_> =
            list::entries(real)?.into_iter().map(|entry| entry.name).collect();
        let listed = names.contains(name);
        *kept = (stat.age() > CLOCK_TICK).then(|| Spellings(stat.stamp(), names));
        Ok(listed)
    }
}

impl ChildPath {
    /// Whether what was found here really has another name.
    pub fn is_misspelled(&self, found: &Found) -> Result<bool> {
        let (dir, name) = (&self.dir, self.name());
        let caseless = name.is_ascii() && !name.as_bytes().iter().any(u8::is_ascii_alphabetic);
        if found.in_upper_layer() || caseless || dir.heeds_case.load(Relaxed) {
            return Ok(false);
        }
        let swap = |byte: &u8| if byte.is_ascii_alphabetic() { byte ^ 0x20 } else { *byte };
        let swapped: Vec<u8> = name.as_bytes().iter().map(swap).collect();
        let swapped = OsStr::from_bytes(&swapped);
        let real = dir.real()?;
        let is_missing =
            |name| Stat::at(real, name, AtFlags::STATX_DONT_SYNC).err() == Some(Errno::NOENT);
        // The second look tells a directory that heeds case from an entry that has just gone.
        if is_missing(swapped) {
            dir.heeds_case.store(!is_missing(name), Relaxed);
            return Ok(false);
        }
        Ok(!dir.lists(name)?)
    }

    /// Refuses a new name that this directory might take for one that the policy names.
    pub(super) fn check_new_name(&self, policy: &Policy) -> Result<()> {
        let dir = &self.dir;
        let heeds_case = || dir.heeds_case.load(Relaxed);
        if heeds_case() || dir.is_sealed() || !policy.classify(&dir.path).on_rule_path {
            return Ok(());
        }
        let fold = |name: &OsStr| name.to_string_lossy().to_lowercase();
        let resembles = |named: &OsStr| named != self.name() && fold(named) == fold(self.name());
        if !policy.rule_path_entries(&dir.path).any(resembles) {
            return Ok(());
        }
        list::scan(dir.real()?, 0, |entry| {
            if let Ok(child) = dir.child(entry.name) {
                let _ = child.is_misspelled(&dir.found);
            }
            if heeds_case() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if heeds_case() { Ok(()) } else { Err(Errno::ACCESS) }
    }
}
