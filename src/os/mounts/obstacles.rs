//! Why a machine cannot mount. An error's first line is the cause, and the rest says what to do.

use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::{env, fs, io};

use rustix::fs::{Mode, OFlags, StatVfsMountFlags};
use rustix::io::Errno;

use crate::os::text::printable;

pub(super) const HELPER: &str = "fusermount3";

/// For a refusal that no setting of the machine explains.
pub const CONTAINER_CURE: &str = "A container needs the right to mount. With Docker: `--device /dev/fuse \
    --cap-add SYS_ADMIN --security-opt apparmor=unconfined --security-opt seccomp=unconfined`.";

pub fn open_device() -> io::Result<OwnedFd> {
    rustix::fs::open("/dev/fuse", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty()).map_err(|errno| {
        let cure = match errno {
            Errno::ACCESS => {
                "Open it to all users, as distributions do: `sudo chmod 666 /dev/fuse`. Installing \
                 udev keeps it so."
            }
            Errno::NOENT | Errno::NODEV | Errno::NXIO => {
                "Load the driver with `sudo modprobe fuse`, or give a container `--device /dev/fuse`."
            }
            _ => "Let the container or service use it: `--device /dev/fuse`, or `DeviceAllow=/dev/fuse`.",
        };
        io::Error::new(errno.kind(), format!("cannot open /dev/fuse: {errno}\n{cure}"))
    })
}

/// Where `fusermount3` is, if it can gain the right to mount.
pub fn usable_helper() -> io::Result<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let found =
        env::split_paths(&search_path).map(|dir| dir.join(HELPER)).find(|path| path.is_file());
    let Some(path) = found else {
        return Err(io::Error::other(
            "fusermount3 is not on PATH\nInstall the package fuse3: `sudo apt install fuse3`.",
        ));
    };
    let (status, shown) = (fs::metadata(&path)?, printable(&path));
    let obstacle = if status.uid() != 0 || status.mode() & Mode::SUID.bits() == 0 {
        format!(
            "{shown} is not set-user-ID root\nReinstall it: `sudo apt install --reinstall fuse3`. \
             Inside a user namespace, mount as its root."
        )
    } else if rustix::fs::statvfs(&path)?.f_flag.contains(StatVfsMountFlags::NOSUID) {
        format!("{shown} is on a filesystem mounted nosuid\nRemount that with `-o remount,suid`.")
    } else if rustix::thread::no_new_privs()? {
        "fusermount3 cannot gain privilege under no_new_privs\nStart taintfs without \
         `NoNewPrivileges=`, or a container without `no-new-privileges`."
            .to_owned()
    } else {
        return Ok(path);
    };
    Err(io::Error::other(obstacle))
}

/// The known cause of a failure of `fusermount3`, or else that failure unchanged.
pub(super) fn explain(failure: io::Error) -> io::Error {
    usable_helper().err().unwrap_or(failure)
}
