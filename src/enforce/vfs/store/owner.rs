//! Whose files are whose: the owner that a new file gets, and the owner that is shown.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use nix::unistd::{self, setfsgid, setfsuid};
use rustix::fs::{self, Access, AtFlags, Mode};
use rustix::io::Errno;
use rustix::process::{getegid, geteuid};
use rustix::thread::{capabilities, set_capabilities};

use super::{Result, Stat, context};

static SERVER: LazyLock<(u32, u32)> = LazyLock::new(|| (geteuid().as_raw(), getegid().as_raw()));

pub(super) fn is_root() -> bool {
    SERVER.0 == 0
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewKind {
    Mount {
        allow_other: bool,
        predecessors: u8,
    },
    /// `system` marks a run's second connection, which is read-only and is not told of opens.
    Run {
        all_ids_mapped: bool,
        system: bool,
    },
}

impl ViewKind {
    pub fn is_system(self) -> bool {
        matches!(self, Self::Run { system: true, .. })
    }

    /// How many servers, now dead, had this connection before.
    pub fn predecessors(self) -> u8 {
        match self {
            Self::Mount { predecessors, .. } => predecessors,
            Self::Run { .. } => 0,
        }
    }
}

/// Who makes a new file.
#[derive(Clone, Copy, Debug)]
pub struct Creator {
    pub uid: u32,
    pub gid: u32,
    pub umask: Mode,
}

impl Creator {
    /// Runs `make` with this thread's mask and owner set, so that the real filesystem applies default
    /// ACLs and set-group-ID directories by itself.
    pub(super) fn act<T>(self, make: impl FnOnce() -> Result<T>) -> Result<T> {
        context::set_mask(self.umask)?;
        if !is_root() || (self.uid, self.gid) == *SERVER {
            return make();
        }
        // The kernel has checked the caller's rights, with all its groups. Changing the filesystem
        // user drops the capabilities that keep the real filesystem from checking them again.
        let before = capabilities(None)?;
        let assume = |(uid, gid)| {
            setfsgid(unistd::Gid::from_raw(gid));
            setfsuid(unistd::Uid::from_raw(uid));
            set_capabilities(None, before)
        };
        let made = assume((self.uid, self.gid)).and_then(|()| make());
        assume(*SERVER).and(made)
    }
}

/// Programs such as ssh obey a file only if it belongs to root or the user, and a view with one user
/// cannot show root. Such a file keeps its mode, since copies take that. Directories and programs are
/// left out, because installers ask whether they can write the first, and zsh compares their owners.
fn is_roots_public_data(stat: &Stat) -> bool {
    stat.uid == 0 && stat.file_type.is_file() && stat.permissions & 0o537 == 0o404
}

pub(super) struct Owners {
    /// The view is mounted in a user namespace that maps only the server's own user and group.
    single: bool,
    /// The server is root, and its callers have no capabilities.
    confined_root: bool,
}

impl Owners {
    pub fn new(kind: ViewKind) -> Self {
        Self {
            single: matches!(kind, ViewKind::Run { all_ids_mapped: false, .. }),
            confined_root: is_root() && matches!(kind, ViewKind::Run { .. }),
        }
    }

    pub fn has_more_rights_than(&self, caller: Creator) -> bool {
        self.confined_root || caller.uid != SERVER.0
    }

    /// Whether the view cannot name the file's owner or group.
    pub fn hides(&self, stat: &Stat) -> bool {
        self.single && (stat.uid, stat.gid) != *SERVER
    }

    /// The kernel gives a file with an unmapped owner the rights of "others" and never lets it be
    /// written. Where the user has more, the file is shown as the user's own, with those rights.
    /// So is a data file of root's that everyone may read.
    pub fn present(&self, stat: &mut Stat, dir: BorrowedFd, name: &OsStr) {
        if !self.hides(stat) {
            return;
        }
        if stat.uid != SERVER.0 && !is_roots_public_data(stat) {
            let (group, others) = (stat.permissions >> 3 & 0o7, stat.permissions & 0o7);
            if group & !others == 0 && others & 0o2 == 0 {
                return;
            }
            let wanted = [(Access::READ_OK, 0o4), (Access::WRITE_OK, 0o2), (Access::EXEC_OK, 0o1)];
            let has = |access| fs::accessat(dir, name, access, AtFlags::EACCESS).is_ok();
            let rights: u16 =
                wanted.iter().filter(|(access, _)| has(*access)).map(|(_, bit)| bit).sum();
            if rights == others & !0o2 {
                return;
            }
            stat.permissions = stat.permissions & !0o700 | rights << 6;
            if stat.uid == 0 && stat.file_type.is_file() && group & 0o2 == 0 {
                // PostgreSQL lets a group read a key that is root's, and not one that is the user's.
                stat.permissions = stat.permissions & !0o070 | others << 3;
            }
        }
        (stat.uid, stat.gid) = *SERVER;
    }

    /// Leaves out an ACL's entries for users and groups that the view cannot name, over which the
    /// kernel would refuse the whole file.
    pub fn present_acl(&self, acl: Vec<u8>) -> Vec<u8> {
        const USER: u8 = 0x02;
        const GROUP: u8 = 0x08;
        let Some((version, entries)) = acl.split_at_checked(4).filter(|_| self.single) else {
            return acl;
        };
        let shown =
            entries.as_chunks().0.iter().filter(|&&[tag, _, _, _, id @ ..]: &&[u8; 8]| match tag {
                USER => u32::from_le_bytes(id) == SERVER.0,
                GROUP => u32::from_le_bytes(id) == SERVER.1,
                _ => true,
            });
        version.iter().chain(shown.flatten()).copied().collect()
    }

    /// A confined root must not leave a program that gives other users its privileges.
    pub fn check_mode(&self, mode: Mode, stat: &Stat) -> Result<()> {
        if stat.is_dir() { Ok(()) } else { self.check_file_mode(mode) }
    }

    pub fn check_file_mode(&self, mode: Mode) -> Result<()> {
        let privileged = mode.contains(Mode::SUID | Mode::XGRP)
            || (mode.intersects(Mode::SUID | Mode::SGID) && mode.contains(Mode::XOTH));
        if self.confined_root && privileged { Err(Errno::PERM) } else { Ok(()) }
    }

    pub fn check_xattr(&self, name: &OsStr) -> Result<()> {
        let prefixes = [b"security.".as_slice(), b"trusted."];
        let privileged = prefixes.iter().any(|prefix| name.as_bytes().starts_with(prefix));
        if self.confined_root && privileged { Err(Errno::PERM) } else { Ok(()) }
    }
}
