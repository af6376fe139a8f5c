//! The locks that all sessions take in order to change names in the real tree.
//!
//! Making a name takes one shared. A move between levels, and a count of a file's hard links, take it
//! exclusively. Nothing moves or links between two disks, so each disk has its own, and one that hangs
//! holds up no other.

use std::io;
use std::os::fd::OwnedFd;

use parking_lot::Mutex;
use rustix::fs::{self, AtFlags, FlockOperation, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};

/// A filesystem's device number. `None` stands for all those that have no single one, such as btrfs.
pub type Disk = Option<(u32, u32)>;

pub struct NamespaceLocks {
    sessions: OwnedFd,
    /// The state directory's disk, which shares the lock of `None`.
    own_disk: Disk,
    /// A lock belongs to a descriptor, so each thread needs its own.
    spare: Mutex<Vec<(Disk, OwnedFd)>>,
}

#[must_use]
pub struct NamespaceGuard<'a> {
    locks: &'a NamespaceLocks,
    file: Option<(Disk, OwnedFd)>,
}

impl NamespaceLocks {
    pub(super) fn new(sessions: OwnedFd) -> io::Result<Self> {
        let device = fs::fstat(&sessions)?.st_dev;
        let spare = Mutex::new(vec![(None, open(&sessions, None)?)]);
        Ok(Self { sessions, own_disk: Some((fs::major(device), fs::minor(device))), spare })
    }

    pub fn lock(&self, disk: Disk, exclusive: bool) -> Result<NamespaceGuard<'_>, Errno> {
        let disk = disk.filter(|_| disk != self.own_disk);
        let mut spare = self.spare.lock();
        let file = spare.iter().position(|(of, _)| *of == disk).map(|at| spare.swap_remove(at).1);
        drop(spare);
        let file = file.map_or_else(|| open(&self.sessions, disk), Ok)?;
        let operation =
            if exclusive { FlockOperation::LockExclusive } else { FlockOperation::LockShared };
        retry_on_intr(|| fs::flock(&file, operation))?;
        Ok(NamespaceGuard { locks: self, file: Some((disk, file)) })
    }
}

impl Drop for NamespaceGuard<'_> {
    fn drop(&mut self) {
        let unlocked =
            self.file.take().filter(|(_, file)| fs::flock(file, FlockOperation::Unlock).is_ok());
        self.locks.spare.lock().extend(unlocked);
    }
}

/// NFS gives an exclusive lock only to a descriptor that is open for writing.
fn open(sessions: &OwnedFd, disk: Disk) -> Result<OwnedFd, Errno> {
    let name = disk.map_or(".names".to_owned(), |(major, minor)| format!(".names-{major}-{minor}"));
    let mode = Mode::RUSR | Mode::WUSR;
    let open =
        || fs::openat(sessions, &name, OFlags::RDWR | OFlags::CREATE | OFlags::CLOEXEC, mode);
    match open() {
        // Earlier releases made it read-only.
        Err(Errno::ACCESS) => {
            fs::chmodat(sessions, &name, mode, AtFlags::empty()).and_then(|()| open())
        }
        file => file,
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_lock_is_taken_through_a_writable_descriptor_and_excludes_only_its_own_disk() {
        let dir = tempfile::tempdir().unwrap();
        let old = File::create(dir.path().join(".names")).unwrap();
        old.set_permissions(std::fs::Permissions::from_mode(0o400)).unwrap();
        let locks = NamespaceLocks::new(File::open(dir.path()).unwrap().into()).unwrap();
        let other = locks.lock(Some((999, 1)), true).unwrap();
        old.try_lock().unwrap();
        old.unlock().unwrap();
        let own = locks.lock(locks.own_disk, true).unwrap();
        assert!(old.try_lock_shared().is_err());
        for guard in [own, other] {
            assert!(
                fs::fcntl_getfl(&guard.file.as_ref().unwrap().1).unwrap().contains(OFlags::RDWR)
            );
        }
    }
}
