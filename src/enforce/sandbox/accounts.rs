//! The user's own entries in `/etc/passwd` and `/etc/group`.
//!
//! systemd-homed, SSSD and LDAP answer through sockets that a run cannot reach, and programs such as ssh
//! exit when their user has no entry. So a run sees those files with the entry added.

use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;

use nix::sched::{CloneFlags, unshare};
use nix::unistd::{Group, User, getegid, geteuid};

use super::error::{Error, Step};
use super::tree;

/// Each file that lacks its entry, and the entry.
pub struct Accounts(Vec<(&'static str, Vec<u8>)>);

impl Accounts {
    /// Asks the host's name services.
    pub fn find_missing() -> Self {
        let (uid, gid) = (geteuid(), getegid());
        let user = || {
            let User { name, gecos, dir, shell, .. } = User::from_uid(uid).ok()??;
            let (uid, gid) = (uid.to_string(), gid.to_string());
            let [dir, shell] = [&dir, &shell].map(|path| path.as_os_str().as_bytes());
            let (name, uid, gid) = (name.as_bytes(), uid.as_bytes(), gid.as_bytes());
            Some(entry(&[name, b"x", uid, gid, gecos.as_bytes(), dir, shell]))
        };
        let group = || {
            let name = Group::from_gid(gid).ok()??.name;
            Some(entry(&[name.as_bytes(), b"x", gid.to_string().as_bytes(), b""]))
        };
        let missing = |file, id, find: &dyn Fn() -> Option<Vec<u8>>| {
            let is_missing = fs::read(file).is_ok_and(|text| !has_id(&text, id));
            Some((file, is_missing.then(find)??))
        };
        let files = [
            missing("/etc/passwd", uid.as_raw(), &user),
            missing("/etc/group", gid.as_raw(), &group),
        ];
        Self(files.into_iter().flatten().collect())
    }

    /// Covers the files, in a mount namespace of this process's own. It reads them through the filter.
    pub(super) fn mount(&self) -> Result<(), Error> {
        for (file, entry) in &self.0 {
            let cover = || -> io::Result<()> {
                let mut text = fs::read(file)?;
                text.extend(text.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
                text.extend(entry);
                unshare(CloneFlags::CLONE_NEWNS)?;
                tree::cover(file, &text)
            };
            cover().step(format_args!("add the user to {file} inside the run"))?;
        }
        Ok(())
    }
}

fn has_id(text: &[u8], id: u32) -> bool {
    let id = id.to_string();
    let mut lines = text.split(|byte| *byte == b'\n');
    lines.any(|line| line.split(|byte| *byte == b':').nth(2) == Some(id.as_bytes()))
}

fn entry(fields: &[&[u8]]) -> Vec<u8> {
    let plain = |byte: &u8| if b":\n".contains(byte) { b' ' } else { *byte };
    let fields: Vec<Vec<u8>> =
        fields.iter().map(|field| field.iter().map(plain).collect()).collect();
    [fields.join(&b':'), vec![b'\n']].concat()
}
