//! Core dumps, which the kernel would hand to a program or a directory of the host.

use std::fs;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::error::{Error, Step};
use crate::os::sys;

/// Sets a limit under which no core is dumped. The system call filter keeps it from being changed.
pub fn forbid() -> Result<(), Error> {
    let pattern = sys::setting::core_pattern();
    let limit = Some(limit(&pattern, getrlimit(Resource::Core).maximum)?);
    if pattern.starts_with(b"@") {
        fs::write("/proc/self/coredump_filter", "0").step("keep memory out of core dumps")?;
    }
    setrlimit(Resource::Core, Rlimit { current: limit, maximum: limit }).step("forbid core dumps")
}

/// Fails if no limit would keep a run's core dumps in.
pub fn check_core_dumps() -> Result<(), Error> {
    limit(&sys::setting::core_pattern(), getrlimit(Resource::Core).maximum).map(drop)
}

/// A piped dump ignores every limit except 1.
///
/// The kernel connects to a socket whatever the limit, from the host's root and network, so nothing in
/// a run can stop it. That is safe only with a receiver whose stores are known: the policy makes those
/// of systemd-coredump RESTRICTED, which no taint is above.
fn limit(pattern: &[u8], hard: Option<u64>) -> Result<u64, Error> {
    let path = pattern.strip_prefix(b"@@").or(pattern.strip_prefix(b"@"));
    match (pattern.first(), hard) {
        _ if path.is_some_and(|path| path.starts_with(b"/run/systemd/coredump")) => Ok(0),
        (Some(b'@'), _) => Err(Error::new(
            "cannot keep core dumps in: kernel.core_pattern names a socket other than systemd's",
        )
        .cure("Set it to a file name or a `|program`: `sudo sysctl kernel.core_pattern=core`.")),
        (Some(b'|'), Some(0)) => Err(Error::new(
            "cannot keep core dumps from the host's handler: that takes a core size limit of 1, \
             and the hard limit is 0",
        )
        .cure("Lower only the soft limit (`ulimit -S -c 0`), or allow 1 in limits.conf.")),
        (Some(b'|'), _) => Ok(1),
        _ => Ok(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_destination_gets_the_limit_that_stops_it_or_a_refusal() {
        assert_eq!(limit(b"core\n", None).unwrap(), 0);
        assert_eq!(limit(b"/var/crash/%p\n", Some(0)).unwrap(), 0);
        assert_eq!(limit(b"|/usr/lib/systemd/systemd-coredump\n", None).unwrap(), 1);
        assert!(limit(b"|/usr/share/apport/apport\n", Some(0)).is_err());
        assert_eq!(limit(b"@@/run/systemd/coredumpd/kernel\n", Some(0)).unwrap(), 0);
        assert!(limit(b"@@/run/coredump\n", None).is_err());
    }
}
