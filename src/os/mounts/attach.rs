//! Mounting and unmounting: by system call with the right to mount, through `fusermount3` without.

use std::io::{self, ErrorKind, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::fs::CWD;
use rustix::io::Errno;
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, UnmountFlags,
};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::process::{getegid, geteuid};
use rustix::thread::{CapabilitySet, capabilities};

use super::{Source, obstacles};
use crate::os::text::printable;

/// Whether this process can mount by system call, without `fusermount3`.
pub fn privileged() -> bool {
    capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN))
}

/// A FUSE filesystem that is not yet in any directory tree. Dropping it ends its connection.
pub struct Detached(OwnedFd);

impl Detached {
    /// Returns the filesystem and the device on which its requests arrive.
    pub fn new(source: &str, allow_other: bool) -> io::Result<(Self, OwnedFd)> {
        Self::with_flags(source, if allow_other { &["allow_other"] } else { &[] })
    }

    /// The same with flags such as `allow_other` and `ro`.
    pub fn with_flags(source: &str, flags: &[&str]) -> io::Result<(Self, OwnedFd)> {
        let device = obstacles::open_device()?;
        let context = mount::fsopen("fuse", FsOpenFlags::FSOPEN_CLOEXEC)?;
        for (key, value) in [
            ("source", source),
            ("subtype", "taintfs"),
            ("fd", &device.as_raw_fd().to_string()),
            ("rootmode", "40000"),
            ("user_id", &geteuid().as_raw().to_string()),
            ("group_id", &getegid().as_raw().to_string()),
        ] {
            mount::fsconfig_set_string(&context, key, value)?;
        }
        for flag in ["default_permissions"].iter().chain(flags) {
            mount::fsconfig_set_flag(&context, *flag)?;
        }
        mount::fsconfig_create(&context)?;
        let attributes = MountAttrFlags::MOUNT_ATTR_NOSUID | MountAttrFlags::MOUNT_ATTR_NODEV;
        Ok((Self(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?), device))
    }

    /// A descriptor of its root, which stays usable whatever becomes of the mount.
    pub fn root(&self) -> io::Result<OwnedFd> {
        self.0.try_clone()
    }

    pub fn device_number(&self) -> io::Result<(u32, u32)> {
        super::device_of(&self.0)
    }

    /// Mounts on top of whatever is at `point`.
    pub fn attach(self, point: &Path) -> io::Result<()> {
        Ok(self.move_to(point, MoveMountFlags::empty())?)
    }

    /// Takes the place of the top mount at `point`, which is never uncovered meanwhile.
    pub fn replace(self, point: &Path) -> io::Result<()> {
        match self.move_to(point, MoveMountFlags::MOVE_MOUNT_BENEATH) {
            Ok(()) => unmount(point, true),
            // Before Linux 6.5, and under some kinds of propagation, the old mount has to stay below.
            Err(Errno::INVAL) => self.attach(point),
            Err(errno) => Err(errno.into()),
        }
    }

    fn move_to(&self, point: &Path, flags: MoveMountFlags) -> Result<(), Errno> {
        mount::move_mount(&self.0, "", CWD, point, flags | MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
    }
}

/// Mounts at `point` as an ordinary user, and returns the device.
pub fn fusermount(point: &Path, source: &Source, allow_other: bool) -> io::Result<OwnedFd> {
    let others = if allow_other { ",allow_other" } else { "" };
    let options =
        format!("default_permissions,nosuid,nodev,subtype=taintfs,fsname={source}{others}");
    // `fusermount3` opens /dev/fuse with the caller's rights too, but its error gives no advice.
    obstacles::open_device()?;
    let (ours, theirs) = UnixStream::pair()?;
    helper(&["-o", &options], point, OwnedFd::from(theirs).into())?;

    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(&ours, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let device = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut fds) => fds.next(),
        _ => None,
    });
    device.ok_or_else(|| io::Error::other("fusermount3 handed back no device"))
}

/// Removes the top mount at `point`. With `lazy`, also while it is in use.
pub fn unmount(point: &Path, lazy: bool) -> io::Result<()> {
    if !privileged() {
        return helper(if lazy { &["-u", "-z"] } else { &["-u"] }, point, Stdio::null());
    }
    let flags = if lazy { UnmountFlags::DETACH } else { UnmountFlags::empty() };
    Ok(mount::unmount(point, flags | UnmountFlags::NOFOLLOW)?)
}

/// Runs `fusermount3`, which sends the device back over its standard input.
fn helper(arguments: &[&str], point: &Path, socket: Stdio) -> io::Result<()> {
    let mut command = Command::new(obstacles::HELPER);
    command.args(arguments).arg("--").arg(point).env("_FUSE_COMMFD", "0").env("LC_ALL", "C");
    let output = command.stdin(socket).output().map_err(obstacles::explain)?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    if complaint.contains("resource busy") {
        return Err(ErrorKind::ResourceBusy.into());
    }
    Err(obstacles::explain(io::Error::other(printable(complaint.trim_end()))))
}
