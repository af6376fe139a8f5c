//! Filesystems that find an entry under several spellings of its name.
//!
//! Rules compare bytes, so `LEGAL` must not reach `legal`. Only the spelling that the directory
//! lists is accepted.

use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::AtFlags;
use rustix::io::Errno;

use super::{Found, Result, Spot, Stat, list};
use crate::policy::Policy;

impl Spot {
    /// Whether what was found here really has another name.
    pub fn is_misspelled(&self, found: &Found) -> Result<bool> {
        let (dir, name) = (&self.dir, self.name());
        let caseless = name.is_ascii() && !name.as_bytes().iter().any(u8::is_ascii_alphabetic);
        if found.is_own() || caseless || dir.heeds_case.load(Relaxed) {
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
        let mut listed = false;
        list::scan(real, 0, |entry| {
            listed = entry.name == name;
            if listed { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(!listed)
    }

    /// Refuses a new name that this directory might take for one that the policy names.
    pub(super) fn check_new_name(&self, policy: &Policy) -> Result<()> {
        let dir = &self.dir;
        let heeds_case = || dir.heeds_case.load(Relaxed);
        if heeds_case() || dir.is_sealed() || !policy.classify(&dir.path).on_trail {
            return Ok(());
        }
        let fold = |name: &OsStr| name.to_string_lossy().to_lowercase();
        let resembles = |named: &OsStr| named != self.name() && fold(named) == fold(self.name());
        if !policy.trail_names(&dir.path).any(resembles) {
            return Ok(());
        }
        list::scan(dir.real()?, 0, |entry| {
            if let Ok(spot) = dir.spot(entry.name) {
                let _ = spot.is_misspelled(&dir.found);
            }
            if heeds_case() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if heeds_case() { Ok(()) } else { Err(Errno::ACCESS) }
    }
}
