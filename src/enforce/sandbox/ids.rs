//! Users and groups in the session's user namespace, and giving up what it grants.

use std::fs;
use std::io;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, fchown};

use nix::unistd::{Gid, Uid, getegid, geteuid, setgroups, setresgid, setresuid};
use rustix::io::Errno;
use rustix::thread::{self, CapabilitySet, CapabilitySets};
use serde::{Deserialize, Serialize};

use super::error::{Error, Step};

/// Above every range that systemd and container tools hand out, and still positive as an `int`.
const PREFERRED_STAND_IN: u32 = 0x7fff_fffe;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ids {
    /// Only the caller's user and group, as themselves.
    Own,
    /// Every id as itself, except that 0 inside is this stand-in outside.
    ///
    /// The kernel lets the host's user 0 write `/proc/sys`, cgroups and device nodes with no
    /// capability at all, also through mounts made in a nested namespace. So nothing confined is it.
    All { uid: u32, gid: u32 },
}

impl Ids {
    pub(super) fn choose() -> Result<Self, Error> {
        if !geteuid().is_root() {
            return Ok(Self::Own);
        }
        let needed = CapabilitySet::SETUID | CapabilitySet::SETGID | CapabilitySet::CHOWN;
        let able = thread::capabilities(None).step("read capabilities")?.effective.contains(needed);
        let spare = |kind| own_ranges(kind).map(|ranges| stand_in(&ranges));
        if let (true, Some(uid), Some(gid)) = (able, spare("uid")?, spare("gid")?) {
            return Ok(Self::All { uid, gid });
        }
        if fs::metadata("/proc/self/..").step("inspect /proc")?.uid() != 0 {
            // Root of someone's namespace is an ordinary user to the kernel.
            return Ok(Self::Own);
        }
        Err(Error::new("cannot confine root without a second user id to stand in for it")
            .cure("Run as an ordinary user, or with CAP_SETUID, CAP_SETGID and CAP_CHOWN."))
    }

    pub fn all_mapped(self) -> bool {
        self != Self::Own
    }

    /// Writes the maps of the namespace that `pid` has just made.
    pub(super) fn map(self, pid: u32) -> Result<(), Error> {
        let write = |file: &str, text: String| {
            fs::write(format!("/proc/{pid}/{file}"), text).step("map ids in the user namespace")
        };
        match self {
            Self::Own => {
                write("setgroups", "deny".into())?;
                write("uid_map", format!("{0} {0} 1", geteuid()))?;
                write("gid_map", format!("{0} {0} 1", getegid()))
            }
            Self::All { uid, gid } => {
                write("uid_map", swapped_map(&own_ranges("uid")?, uid))?;
                write("gid_map", swapped_map(&own_ranges("gid")?, gid))
            }
        }
    }

    /// Takes on the confined identity. Capabilities in the namespace stay.
    pub(super) fn assume(self) -> Result<(), Error> {
        if self == Self::Own {
            return Ok(());
        }
        let (uid, gid) = (Uid::from_raw(0), Gid::from_raw(0));
        setgroups(&[])
            .and_then(|()| setresgid(gid, gid, gid))
            .and_then(|()| setresuid(uid, uid, uid))
            .step("give up the host's root")
    }

    /// Makes the confined user the owner of a file.
    pub(super) fn give(self, file: impl AsFd) -> io::Result<()> {
        match self {
            Self::Own => Ok(()),
            Self::All { uid, gid } => fchown(file, Some(uid), Some(gid)),
        }
    }
}

/// Gives up every capability, and every way to gain one.
pub(super) fn drop_privileges() -> Result<(), Error> {
    let drop = || {
        for number in 0..u64::BITS {
            let capability = CapabilitySet::from_bits_retain(1 << number);
            match thread::remove_capability_from_bounding_set(capability) {
                Err(Errno::INVAL) if number > 0 => break,
                result => result?,
            }
        }
        let none = CapabilitySet::empty();
        let sets = CapabilitySets { effective: none, permitted: none, inheritable: none };
        thread::set_capabilities(None, sets)?;
        thread::set_no_new_privs(true)
    };
    drop().step("drop capabilities")
}

/// The ids other than 0 that exist in this process's namespace.
fn own_ranges(kind: &str) -> Result<Vec<Range<u32>>, Error> {
    let map = fs::read_to_string(format!("/proc/self/{kind}_map")).step("read the id map")?;
    let range = |line: &str| {
        let mut fields = line.split_whitespace().map(str::parse::<u32>);
        let (first, count) = (fields.next()?.ok()?, fields.nth(1)?.ok()?);
        Some(first.max(1)..first.saturating_add(count))
    };
    Ok(map.lines().filter_map(range).filter(|range| !range.is_empty()).collect())
}

fn stand_in(ranges: &[Range<u32>]) -> Option<u32> {
    if ranges.iter().any(|range| range.contains(&PREFERRED_STAND_IN)) {
        return Some(PREFERRED_STAND_IN);
    }
    ranges.iter().map(|range| range.end - 1).max()
}

fn swapped_map(ranges: &[Range<u32>], stand_in: u32) -> String {
    let around = |range: &Range<u32>| {
        [range.start..range.end.min(stand_in), range.start.max(stand_in + 1)..range.end]
    };
    let line = |part: Range<u32>| format!("{0} {0} {1}\n", part.start, part.end - part.start);
    let rest: String =
        ranges.iter().flat_map(around).filter(|part| !part.is_empty()).map(line).collect();
    format!("0 {stand_in} 1\n{rest}")
}

#[cfg(test)]
#[allow(clippy::single_range_in_vec_init)]
mod tests {
    use super::*;

    #[test]
    fn on_a_host_every_id_but_root_and_its_stand_in_is_itself() {
        let ranges = [1..u32::MAX];
        let map = swapped_map(&ranges, stand_in(&ranges).unwrap());
        assert_eq!(map, "0 2147483646 1\n1 1 2147483645\n2147483647 2147483647 2147483648\n");
    }

    #[test]
    fn in_a_container_the_highest_id_stands_in() {
        let ranges = [1..1000, 1000..65537];
        let map = swapped_map(&ranges, stand_in(&ranges).unwrap());
        assert_eq!(map, "0 65536 1\n1 1 999\n1000 1000 64536\n");
        assert_eq!(stand_in(&[]), None);
    }
}
