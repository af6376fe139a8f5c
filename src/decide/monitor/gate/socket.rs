//! The rules for the host's Unix sockets. One that the policy names is called like an MCP server.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::Outlet;
use crate::decide::policy::{Policy, Zone};

/// Where a run sees what its session's server provides for the network. A run cannot change it.
pub const GATE: &str = "/dev/.taintfs/gate";

/// The C library and desktop toolkits try these unasked, and do without them.
const PROBED: [&str; 7] = [
    "/run/avahi-daemon",
    "/run/dbus",
    "/run/nscd",
    "/run/samba",
    "/run/systemd",
    "/var/lib/sss",
    "/var/run/nscd",
];

/// `name` goes in the record. A socket that the policy does not name has no level.
pub fn outlet<'a>(policy: &'a Policy, path: &Path, name: &'a str) -> Outlet<'a> {
    let listed = policy.gates().sockets.get(path);
    Outlet {
        operation: "socket",
        target: name,
        level: listed.map(|socket| socket.level),
        is_shared: listed.is_some_and(|socket| socket.is_shared),
        rule: listed.map_or("not in taintfs.sockets", |socket| &socket.rule),
    }
}

/// The gate's own socket, to which a run sees a symlink in place of a named one.
pub fn stand_in(policy: &Policy, path: &Path) -> Option<PathBuf> {
    policy.gates().sockets.contains_key(path).then(|| {
        let digest = Sha256::digest(path.as_os_str().as_bytes());
        Path::new(GATE).join(format!("socket-{}", hex::encode(&digest[..16])))
    })
}

/// Whether a run that connects to this real socket is told of a refusal. Nothing listens there in a
/// run in any case. Where a run can really write, the socket may be its own.
pub fn is_refused(policy: &Policy, path: &Path) -> bool {
    policy.classify(path).zone != Zone::Ordinary && !PROBED.iter().any(|dir| path.starts_with(dir))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::level::Level;
    use crate::decide::policy::{Area, NamedSocket};

    #[test]
    fn only_a_named_socket_has_a_level_and_a_stand_in() {
        let mut builder = Policy::builder(Level::Internal, "/home/a");
        builder.add_area(&"/run".into(), Area::System);
        for (path, is_shared) in [("/run/a", true), ("/run/b", false)] {
            let socket = NamedSocket { level: Level::Confidential, is_shared, rule: path.into() };
            builder.gates().sockets.insert(path.into(), socket);
        }
        let (policy, paths) = (builder.build(), ["/run/a", "/run/b", "/run/c"].map(Path::new));
        let judged = paths.map(|path| outlet(&policy, path, "")).map(|it| (it.level, it.is_shared));
        let level = Some(Level::Confidential);
        assert_eq!(judged, [(level, true), (level, false), (None, false)]);
        let [a, b, c] = paths.map(|path| stand_in(&policy, path));
        assert!(a.is_some() && b.is_some() && a != b && c.is_none());
        let paths = ["/run/c", "/run/nscd/socket", "/home/a/project/own.sock"].map(Path::new);
        assert_eq!(paths.map(|path| is_refused(&policy, path)), [true, false, false]);
    }
}
