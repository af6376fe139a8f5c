//! The session's mount tree: the filter at the root, and the few things that are mounted on it.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;

use nix::sched::{CloneFlags, unshare};
use rustix::fs::{CWD, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags,
};

use super::Ids;
use super::error::{Error, Step};
use crate::decide::monitor::gate::socket::GATE;
use crate::os::mounts::{self, Detached};
use crate::os::real;
use crate::os::sys::mount_attributes::{Reach, restrict};

pub const BIN: &str = "/dev/.taintfs/bin";

/// The programs that git starts to reach its gate.
pub const GIT_PROGRAMS: &str = "/dev/.taintfs/git";
pub const HISTORY: &str = "/dev/.taintfs/history";
pub const RUNTIME: &str = "/dev/.taintfs/runtime";
/// Where a run sees the files that it was started with, and the programs among them.
pub const PROVIDED: &str = "/dev/.taintfs/provided";
pub const PROVIDED_BIN: &str = "/dev/.taintfs/provided/bin";
/// Where a run briefly mounts the filter with nothing on top.
pub const BARE: &str = "/dev/.taintfs/bare";
const CONTROL: &str = "/dev/.taintfs/control";
const EXECUTABLE: &str = "/dev/.taintfs/bin/taintfs";

/// Each directory of the session's scratch space, its mode, and where it appears.
const SCRATCH: [(&str, u32, &str); 6] = [
    ("gate", 0o755, GATE),
    ("var-tmp", 0o1777, "/var/tmp"),
    ("tmp", 0o1777, "/tmp"),
    ("shm", 0o1777, "/dev/shm"),
    ("runtime", 0o700, RUNTIME),
    ("history", 0o700, HISTORY),
];

const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

const LINKS: [(&str, &str); 14] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
    ("/dev/.taintfs/git/git", EXECUTABLE),
    ("/dev/.taintfs/git/git-remote-http", EXECUTABLE),
    ("/dev/.taintfs/git/git-remote-https", EXECUTABLE),
    ("/dev/.taintfs/git/taintfs-ssh", EXECUTABLE),
    ("/dev/.taintfs/git/taintfs-gpg", EXECUTABLE),
    ("/dev/.taintfs/git/taintfs-ssh-keygen", EXECUTABLE),
    ("/dev/.taintfs/git/taintfs-gpgsm", EXECUTABLE),
    ("/dev/.taintfs/git/taintfs-default-key", EXECUTABLE),
    // It makes a run's `GIT_EXEC_PATH`, which is a list of two directories, a path to the second.
    ("/dev/.taintfs/git:", "/"),
];

const NO_SUID: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID;
const PLAIN: MountAttrFlags = NO_SUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
const INERT: MountAttrFlags = PLAIN.union(MountAttrFlags::MOUNT_ATTR_NOEXEC);
const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;

/// Makes the directories of the scratch space, which is the working directory.
pub fn prepare_scratch(ids: Ids) -> io::Result<()> {
    for (name, mode, _) in SCRATCH {
        fs::create_dir_all(name)?;
        fs::set_permissions(name, Permissions::from_mode(mode))?;
        ids.give(File::open(name)?)?;
    }
    Ok(())
}

/// A container masks parts of `/proc` and `/sys`, and the kernel then refuses a user namespace its own.
/// With the right to mount, this puts whole ones in sight.
pub fn unmask() -> io::Result<()> {
    let table = mounts::table()?;
    // Hosts mount these on directories that the kernel keeps empty, which hides nothing.
    let usual = ["/proc/sys/fs/binfmt_misc", "/sys/fs", "/sys/kernel", "/sys/firmware/efi/efivars"];
    let masked = |top: &str| {
        let below = table.iter().filter(|mount| mount.point.starts_with(top));
        below.filter(|mount| !usual.iter().any(|dir| mount.point.starts_with(dir))).count() > 1
    };
    for (kind, top, point) in [("proc", "/proc", "/proc"), ("sysfs", "/sys", "/sys/kernel")] {
        if masked(top) {
            unshare(CloneFlags::CLONE_NEWNS)?;
            mount::mount_change(
                "/",
                MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
            )?;
            attach(filesystem(kind, &[], INERT)?, point)?;
        }
    }
    Ok(())
}

/// What the tree takes from the host, held as mounts that are not yet in any tree.
pub struct Parts {
    scratch: Vec<(OwnedFd, &'static str)>,
    devices: Vec<(OwnedFd, &'static str)>,
    /// Runtimes size themselves by the limits in here.
    cgroups: Option<OwnedFd>,
    executable: Executable,
    /// The system connection, and the places that it is to show.
    system: (Detached, Vec<OsString>),
}

enum Executable {
    Bound(OwnedFd),
    /// It has been replaced, lies under a taintfs mount, or is not for everyone to run.
    Copied(File),
}

impl Parts {
    /// Call with the caller's own ids, standing in the scratch space.
    pub fn gather(system: Detached, system_places: &[OsString]) -> Result<Self, Error> {
        let flags = |point| if point == GATE { PLAIN | READ_ONLY } else { PLAIN };
        let scratch = SCRATCH.map(|(name, _, point)| Ok((bind(name, flags(point))?, point)));
        // Read-only keeps the nodes' modes and times as they are. The devices can still be written.
        let devices = DEVICES.map(|path| Ok((bind(path, NO_SUID | READ_ONLY)?, path)));
        Ok(Self {
            scratch: scratch.into_iter().collect::<io::Result<_>>().step("bind scratch space")?,
            devices: devices.into_iter().collect::<io::Result<_>>().step("bind device nodes")?,
            system: (system, system_places.to_vec()),
            cgroups: bind("/sys/fs/cgroup", INERT | READ_ONLY).ok(),
            executable: Executable::find().step("bind the taintfs executable")?,
        })
    }

    /// Makes `root` the root, lets go of the host's tree, and mounts the rest.
    /// Returns the listener of the restricted control socket.
    pub fn assemble(self, root: Detached) -> Result<UnixListener, Error> {
        const MASKED: &str = "A container must leave /proc and /sys unmasked (with Docker, \
                              `--security-opt systempaths=unconfined`), or grant CAP_SYS_ADMIN.";
        // The kernel allows these two only while the host's are in sight.
        let kernel = |kind, flags| {
            let mount = filesystem(kind, &[], flags).step(format_args!("mount {kind}"));
            mount.map_err(|error| error.cure(MASKED))
        };
        let (proc, sys) = (kernel("proc", INERT)?, kernel("sysfs", INERT | READ_ONLY)?);
        pivot(root).step("make the filter the root")?;
        attach(&proc, "/proc").step("mount /proc")?;
        attach_if_present(&sys, "/sys")?;
        if let Some(cgroups) = &self.cgroups {
            attach_if_present(cgroups, "/sys/fs/cgroup")?;
        }
        let control = self.fill_dev().step("make /dev")?;
        self.scratch.iter().try_for_each(|(mount, point)| attach_if_present(mount, point))?;
        show_system(self.system).step("mount the system's programs")?;
        Ok(control)
    }

    fn fill_dev(&self) -> io::Result<UnixListener> {
        let dev = filesystem("tmpfs", &[("mode", "755")], PLAIN)?;
        attach(&dev, "/dev")?;
        for dir in
            ["/dev/pts", "/dev/shm", BIN, GIT_PROGRAMS, GATE, HISTORY, RUNTIME, PROVIDED, BARE]
        {
            fs::create_dir_all(dir)?;
        }
        for (link, target) in LINKS {
            symlink(target, link)?;
        }
        for (mount, point) in &self.devices {
            File::create(point)?;
            attach(mount, point)?;
        }
        let terminals = filesystem("devpts", &[("ptmxmode", "666"), ("mode", "600")], NO_SUID)?;
        attach(&terminals, "/dev/pts")?;
        self.executable.place()?;
        let control = UnixListener::bind(CONTROL)?;
        restrict(&dev, READ_ONLY, Reach::Mount)?;
        Ok(control)
    }
}

impl Executable {
    fn find() -> io::Result<Self> {
        let running = File::open("/proc/self/exe")?;
        let (wanted, path) = (running.metadata()?, real::path_of(&running)?);
        let usable = |mount: &OwnedFd| {
            rustix::fs::fstat(mount).is_ok_and(|found| {
                (found.st_dev, found.st_ino) == (wanted.dev(), wanted.ino())
                    && found.st_mode & 0o005 == 0o005
            })
        };
        let bound =
            real::open(&path).and_then(|file| bind(real::proc_path(&file), PLAIN | READ_ONLY));
        Ok(bound.ok().filter(usable).map_or(Self::Copied(running), Self::Bound))
    }

    fn place(&self) -> io::Result<()> {
        let mut file = File::create(EXECUTABLE)?;
        file.set_permissions(Permissions::from_mode(0o755))?;
        match self {
            Self::Bound(mount) => attach(mount, EXECUTABLE),
            Self::Copied(running) => io::copy(&mut &*running, &mut file).map(drop),
        }
    }
}

/// Shows `files` below [`PROVIDED`], read-only, in a mount namespace of this process's own.
pub fn provide(files: &[(String, String)]) -> io::Result<()> {
    unshare(CloneFlags::CLONE_NEWNS)?;
    let mount = filesystem("tmpfs", &[("mode", "755")], PLAIN)?;
    attach(&mount, PROVIDED)?;
    for (name, contents) in files {
        let path = Path::new(PROVIDED).join(name);
        path.parent().map(fs::create_dir_all).transpose()?;
        fs::write(&path, contents)?;
        let mode = if path.starts_with(PROVIDED_BIN) { 0o755 } else { 0o644 };
        fs::set_permissions(&path, Permissions::from_mode(mode))?;
    }
    restrict(&mount, READ_ONLY, Reach::Mount)
}

/// Mounts a read-only file with these contents on `path`.
pub fn cover(path: &str, contents: &[u8]) -> io::Result<()> {
    let staged = Path::new(BARE).join("file");
    attach(filesystem("tmpfs", &[], INERT)?, BARE)?;
    fs::write(&staged, contents)?;
    fs::set_permissions(&staged, Permissions::from_mode(0o644))?;
    attach(bind(&staged, READ_ONLY)?, path)?;
    Ok(mount::unmount(BARE, UnmountFlags::DETACH)?)
}

fn show_system((system, places): (Detached, Vec<OsString>)) -> io::Result<()> {
    system.attach(Path::new(BARE))?;
    for place in places {
        let source = [BARE.as_ref(), &*place].into_iter().collect::<OsString>();
        match mount::mount_bind(source, place) {
            // It has just been removed or replaced, and the main connection shows it as well.
            Err(Errno::NOENT | Errno::STALE) => {}
            bound => bound?,
        }
    }
    Ok(mount::unmount(BARE, UnmountFlags::DETACH)?)
}

fn pivot(root: Detached) -> io::Result<()> {
    root.attach(Path::new("/dev"))?;
    // The filter's own root only holds the tree, under any name.
    mount::mount_bind("/dev/tree", "/dev")?;
    rustix::process::chdir("/dev")?;
    rustix::process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    Ok(rustix::process::chdir("/")?)
}

fn filesystem(kind: &str, options: &[(&str, &str)], flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let context = mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in [("source", kind)].iter().chain(options) {
        mount::fsconfig_set_string(&context, *key, *value)?;
    }
    mount::fsconfig_create(&context)?;
    Ok(mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, flags)?)
}

/// A copy of the mounts at and below `path`, with `flags` added.
fn bind(path: impl AsRef<Path>, flags: MountAttrFlags) -> io::Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
    let tree = mount::open_tree(CWD, path.as_ref(), how | OpenTreeFlags::AT_RECURSIVE)?;
    restrict(&tree, flags, Reach::Tree)?;
    Ok(tree)
}

fn attach(mount: impl AsFd, point: &str) -> io::Result<()> {
    attach_to(mount, rustix::fs::open(point, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

pub fn attach_to(mount: impl AsFd, point: impl AsFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(mount, "", point, "", flags)?)
}

/// What the host lacks, a run lacks too.
fn attach_if_present(mount: impl AsFd, point: &str) -> Result<(), Error> {
    match attach(mount, point) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.step(format_args!("mount {point}")),
    }
}
