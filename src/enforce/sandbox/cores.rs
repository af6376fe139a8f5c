//! Core dumps, which the kernel would hand to a program or a directory of the host.

use std::fs;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::error::{Error, Step};

/// Sets a limit under which no core is dumped. The system call filter keeps it from being changed.
pub fn forbid() -> Result<(), Error> {
    let limit = Some(limit_here()?);
    setrlimit(Resource::Core, Rlimit { current: limit, maximum: limit }).step("forbid core dumps")
}

/// Fails if no limit would keep a run's core dumps in.
pub fn check_core_dumps() -> Result<(), Error> {
    limit_here().map(drop)
}

fn limit_here() -> Result<u64, Error> {
    // A kernel without core dumps has no such file.
    let pattern = fs::read("/proc/sys/kernel/core_pattern").unwrap_or_default();
    limit(&pattern, getrlimit(Resource::Core).maximum)
}

/// A piped dump ignores every limit except 1, and a dump to a socket ignores that too.
fn limit(pattern: &[u8], hard: Option<u64>) -> Result<u64, Error> {
    match (pattern.first(), hard) {
        (Some(b'@'), _) => Err(Error::new(
            "cannot keep core dumps in: kernel.core_pattern sends them to a socket",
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
        assert!(limit(b"@@/run/coredump\n", None).is_err());
    }
}
