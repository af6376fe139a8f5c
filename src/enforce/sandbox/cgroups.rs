//! Control groups. From a cgroup namespace of its own a process can mount the group that it is in.
//! Where that group is the user's, as on a systemd desktop, it could then kill or freeze the host
//! processes that share it, and store data in the names of new groups.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::geteuid;

use super::Ids;
use super::error::{Error, Step};

/// Whether the confined user may own one of the caller's groups. Ask before entering the namespaces.
pub fn exposed(ids: Ids) -> bool {
    if ids.all_mapped() {
        return false;
    }
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    groups.lines().any(|line| {
        let found = candidates(line).into_iter().find_map(|path| fs::metadata(path).ok());
        found.is_none_or(|group| group.uid() == geteuid().as_raw() || group.mode() & 0o022 != 0)
    })
}

/// Forbids new cgroup namespaces in the session's user namespace and all below it.
pub fn forbid_namespaces() -> Result<(), Error> {
    fs::write("/proc/sys/user/max_cgroup_namespaces", "0").step("forbid cgroup namespaces")
}

/// Where the group on one line of `/proc/self/cgroup` is usually mounted.
fn candidates(line: &str) -> Vec<PathBuf> {
    let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else {
        return Vec::new();
    };
    let at = |hierarchy: &str| {
        Path::new("/sys/fs/cgroup").join(hierarchy).join(group.trim_start_matches('/'))
    };
    match controllers {
        "" => vec![at("unified"), at("")],
        named => vec![at(named.trim_start_matches("name="))],
    }
}
