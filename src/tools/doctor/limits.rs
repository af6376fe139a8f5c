//! What taintfs can do without, at a cost. An error is the cost, then a line with the cure.

use rustix::fs::inotify::{self, CreateFlags};
use rustix::fs::{StatVfsMountFlags, statfs, statvfs};
use rustix::process::{Resource, getrlimit};

use crate::os::sys::setting;

/// The kernel's own default for the hard limit.
const ENOUGH_FILES: u64 = 4096;
/// What one connection takes at most.
const ENOUGH_WATCHES: u64 = 32_768;
/// From here on the warden can do without `fusectl`.
const RESENDS: (u32, u32) = (6, 9);

pub fn open_files() -> Result<String, String> {
    // The server raises its soft limit by itself.
    let limit = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    if limit < ENOUGH_FILES {
        return Err(format!(
            "all of a session's processes together can keep fewer than {limit} files open\n\
             Add `* hard nofile 524288` to /etc/security/limits.conf and log in again."
        ));
    }
    Ok(format!("up to {limit}"))
}

pub fn inotify() -> Result<String, String> {
    const WATCHES: &str = "fs.inotify.max_user_watches";
    if let Err(errno) = inotify::init(CreateFlags::CLOEXEC) {
        return Err(format!(
            "no instance is left ({errno}), so names are not cached for long\nAllow more with {}.",
            setting::command("fs.inotify.max_user_instances", 1024)
        ));
    }
    // The second is this user namespace's share.
    let limits = [WATCHES, "user.max_inotify_watches"].map(setting::number);
    match limits.into_iter().flatten().min() {
        Some(limit) if limit < ENOUGH_WATCHES => Err(format!(
            "only {limit} directories can be watched, so large trees are slower\nAllow more with {}.",
            setting::command(WATCHES, 524_288)
        )),
        Some(limit) => Ok(format!("up to {limit} watches")),
        None => Ok("available".to_owned()),
    }
}

pub fn fusectl(kernel: (u32, u32)) -> Result<String, String> {
    const POINT: &str = "/sys/fs/fuse/connections";
    const MAGIC: u32 = 0x6573_5543;
    // The warden ends a connection by writing to a file there.
    let is_writable = statvfs(POINT).is_ok_and(|it| !it.f_flag.contains(StatVfsMountFlags::RDONLY));
    if is_writable && statfs(POINT).is_ok_and(|found| u32::try_from(found.f_type) == Ok(MAGIC)) {
        return Ok("mounted".to_owned());
    }
    if kernel >= RESENDS {
        return Ok("not needed on this kernel".to_owned());
    }
    Err(format!(
        "not mounted for writing, so a program may hang when its session's server dies\n\
         Mount it: `sudo mount -t fusectl fusectl {POINT}`."
    ))
}
