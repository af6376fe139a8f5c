//! Attributes, extended attributes and symlink targets.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::time::SystemTime;

use rustix::buffer::spare_capacity;
use rustix::fs::{self, AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags};
use rustix::io::Errno;

use super::dir::Layer;
use super::object::Source;
use super::{Object, Result, Stat, Store, position};
use crate::decide::monitor::{Monitor, Place, Verdict};
use crate::enforce::session::{Action, Permit};
use crate::os::real::proc_path;

/// The kernel's limit on a value and on the list of names.
const XATTR_MAX: usize = 65536;
const ACL: &[u8] = b"system.posix_acl_";

/// The kernel and `ls -l` ask for these about any file, so they count as attributes, like the mode.
fn is_permission(name: &[u8]) -> bool {
    name.starts_with(ACL)
        || matches!(name, b"security.capability" | b"security.selinux" | b"system.nfs4_acl")
}

pub(super) fn times_of(stat: &Stat) -> Timestamps {
    Timestamps { last_access: timespec(stat.accessed), last_modification: timespec(stat.modified) }
}

fn timespec(time: SystemTime) -> Timespec {
    let convert = |span| Timespec::try_from(span).unwrap_or_default();
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => convert(after),
        Err(before) => {
            Timespec::default().checked_sub(convert(before.duration())).unwrap_or_default()
        }
    }
}

pub(super) fn truncate(fd: BorrowedFd, size: u64) -> Result<()> {
    match fs::ftruncate(fd, size) {
        // The descriptor is not open for writing.
        Err(Errno::BADF | Errno::INVAL) => {
            fs::ftruncate(position::reopen(fd, OFlags::WRONLY)?, size)
        }
        truncated => truncated,
    }
}

fn chmod(fd: BorrowedFd, mode: Mode) -> Result<()> {
    let (dir, name) = position::magic_link(fd)?;
    fs::chmodat(dir, name, mode, AtFlags::empty())
}

pub(super) fn drop_privileges(fd: BorrowedFd) -> Result<()> {
    // For any other server the real filesystem does it.
    if !super::owner::is_root() {
        return Ok(());
    }
    let mode = Mode::from_raw_mode(Stat::of(fd)?.permissions.into());
    let group = if mode.contains(Mode::XGRP) { Mode::SGID } else { Mode::empty() };
    let kept = mode - Mode::SUID - group;
    if kept == mode { Ok(()) } else { chmod(fd, kept) }
}

/// Reading a symlink's target.
pub struct Follow<'a>(pub &'a Object);

impl Action for Follow<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.read_symlink(self.0.paths.links())
    }
}

impl Permit<'_, Follow<'_>> {
    /// `None` if the symlink has moved since it was judged.
    pub fn target(&self, store: &Store) -> Result<Option<Vec<u8>>> {
        self.0.fetch_in_place(store, |fd| Ok(fs::readlinkat(fd, "", Vec::new())?.into_bytes()))
    }
}

/// Releasing an extended attribute or the list of them. It is fetched first, since one that is
/// missing reads nothing.
pub struct Inspect<'a> {
    pub object: &'a Object,
    pub fetched: Fetched,
}

/// Bytes that only a permit gives out.
pub struct Fetched {
    bytes: Vec<u8>,
    is_data: bool,
}

impl Fetched {
    /// Whether releasing it is a read of the file.
    pub fn is_data(&self) -> bool {
        self.is_data
    }
}

/// These give `None` if the object has moved since it was found.
impl Store {
    pub fn xattr(&self, object: &Object, name: &OsStr) -> Result<Option<Fetched>> {
        let get = |fd: BorrowedFd| {
            fetch(|bytes| fs::getxattr(proc_path(fd), name, spare_capacity(bytes)))
        };
        check_has_xattrs(object)?;
        if !is_permission(name.as_bytes()) {
            return Ok(object
                .fetch_in_place(self, get)?
                .map(|bytes| Fetched { bytes, is_data: true }));
        }
        let bytes = object.with_fd(self, false, get)?;
        let is_acl = name.as_bytes().starts_with(ACL);
        let bytes = if is_acl { self.owners.present_acl(bytes) } else { bytes };
        Ok(Some(Fetched { bytes, is_data: false }))
    }

    pub fn xattr_names(&self, object: &Object, trusted: bool) -> Result<Option<Fetched>> {
        let list =
            |fd: BorrowedFd| fetch(|bytes| fs::listxattr(proc_path(fd), spare_capacity(bytes)));
        check_has_xattrs(object)?;
        let Some(all) = object.fetch_in_place(self, list)? else { return Ok(None) };
        let names = all.split_inclusive(|&byte| byte == 0);
        let names: Vec<_> =
            names.filter(|name| trusted || !name.starts_with(b"trusted.")).collect();
        let is_data =
            names.iter().any(|name| !is_permission(name.strip_suffix(b"\0").unwrap_or(name)));
        Ok(Some(Fetched { bytes: names.concat(), is_data }))
    }
}

fn check_has_xattrs(object: &Object) -> Result<()> {
    match &object.source {
        Source::Dir(dir) if dir.found.layer == Layer::Void => Err(Errno::OPNOTSUPP),
        _ => Ok(()),
    }
}

/// Tries a small buffer first, because the kernel allocates and clears as much as it is offered.
fn fetch(get: impl Fn(&mut Vec<u8>) -> Result<usize>) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(256);
    match get(&mut bytes) {
        Err(Errno::RANGE) => {
            bytes.reserve(XATTR_MAX);
            get(&mut bytes)
        }
        got => got,
    }?;
    Ok(bytes)
}

impl Action for Inspect<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        if self.fetched.is_data { monitor.read_file(self.object.paths.links()) } else { Ok(()) }
    }
}

impl Permit<'_, Inspect<'_>> {
    pub fn bytes(&self) -> Vec<u8> {
        self.fetched.bytes.clone()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    pub mode: Option<Mode>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    /// The inner `None` is the present time.
    pub accessed: Option<Option<SystemTime>>,
    pub modified: Option<Option<SystemTime>>,
    pub drop_privileges: bool,
}

/// Changing an object's size, attributes or extended attributes.
pub struct Change<'a> {
    pub object: &'a Object,
    pub epoch: Option<usize>,
    /// The object is one of git's judged files, and its contents stay as they are.
    pub is_harmless: bool,
}

impl Change<'_> {
    /// A directory in a private place has its attributes in the upper layer. Anything else there
    /// has been copied by now.
    pub fn goes_to_upper(&self, monitor: &Monitor) -> bool {
        matches!(self.object.source, Source::Dir(_))
            && monitor.writes_to_upper(self.object.paths.place())
    }
}

impl Action for Change<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        if self.goes_to_upper(monitor) {
            return monitor.write(Place { upper: true, ..self.object.paths.place() });
        }
        if self.is_harmless {
            monitor.land(self.object.paths.place())
        } else {
            monitor.write_file(self.object.paths.links())
        }
    }

    fn epoch(&self) -> Option<usize> {
        self.epoch
    }
}

impl Permit<'_, Change<'_>> {
    /// Gives the attributes as they are afterwards.
    pub fn apply(&self, store: &Store, changes: &Changes) -> Result<Stat> {
        self.object.with_fd(store, self.goes_to_upper(&self.monitor()), |fd| {
            // `chown` to no owner and no group arrives as a change of nothing.
            let is_empty = *changes
                == Changes { drop_privileges: changes.drop_privileges, ..Changes::default() };
            if changes.uid.is_some() || changes.gid.is_some() || is_empty {
                let (uid, gid) = (changes.uid.map(Uid::from_raw), changes.gid.map(Gid::from_raw));
                fs::chownat(fd, "", uid, gid, AtFlags::EMPTY_PATH)?;
            }
            if let Some(mode) = changes.mode {
                store.owners.check_mode(mode, &self.object.stat)?;
                chmod(fd, mode)?;
            }
            if let Some(size) = changes.size {
                truncate(fd, size)?;
            }
            if changes.drop_privileges && !self.object.stat.is_dir() {
                drop_privileges(fd)?;
            }
            if changes.accessed.is_some() || changes.modified.is_some() {
                let time = |time: Option<Option<SystemTime>>| match time {
                    None => Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT },
                    Some(None) => Timespec { tv_sec: 0, tv_nsec: fs::UTIME_NOW },
                    Some(Some(time)) => timespec(time),
                };
                let (last_access, last_modification) =
                    (time(changes.accessed), time(changes.modified));
                let times = Timestamps { last_access, last_modification };
                fs::utimensat(fd, "", &times, AtFlags::EMPTY_PATH)?;
            }
            match &self.object.source {
                Source::Dir(dir) => store.stat_dir(dir, self.monitor().policy),
                _ => store.stat_fd(fd, AtFlags::empty()),
            }
        })
    }

    /// With no value, removes it.
    pub fn set_xattr(
        &self,
        store: &Store,
        name: &OsStr,
        value: Option<(&[u8], XattrFlags)>,
        drop_group_id: bool,
    ) -> Result<()> {
        store.owners.check_xattr(name)?;
        self.object.with_fd(store, self.goes_to_upper(&self.monitor()), |fd| {
            match value {
                Some((value, flags)) => fs::setxattr(proc_path(fd), name, value, flags)?,
                None => fs::removexattr(proc_path(fd), name)?,
            }
            // An ACL changes the mode too.
            let stat = Stat::of(fd)?;
            let mode = Mode::from_raw_mode(stat.permissions.into());
            if store.owners.check_mode(mode, &stat).is_err() {
                chmod(fd, mode - Mode::SUID - Mode::SGID)?;
            } else if drop_group_id {
                chmod(fd, mode - Mode::SGID)?;
            }
            Ok(())
        })
    }
}
