//! Finding a name in a directory, and a directory's own attributes.

use std::hash::BuildHasher;
use std::os::fd::{AsFd, BorrowedFd};

use foldhash::quality::FixedState;
use rustix::fs::{self, AtFlags, FileType, OFlags, StatVfs};
use rustix::io::Errno;

use super::dir::{ChildPath, Dir, EntryStat, Layer};
use super::stat::{Stat, Volume};
use super::{Result, Store, errno, position, private};
use crate::decide::monitor::gate::socket;
use crate::decide::monitor::{DRAFT, Monitor, Presence, Verdict};
use crate::decide::policy::{Policy, Zone};
use crate::enforce::session::{Action, Permit};
use crate::os::real::{self, Step};

impl Store {
    pub fn find(&self, child: &ChildPath, policy: &Policy) -> Result<Option<EntryStat>> {
        if !child.dir.is_layered() {
            return self.find_lower(child, policy);
        }
        let mut found = self.find_layered(child, policy)?;
        if let Some(EntryStat { stat, layer: Layer::Real }) = &mut found
            && stat.has_other_links()
            && policy.classify(&child.path).zone == Zone::Private
        {
            stat.identity.salt = FixedState::default().hash_one(&child.path) as u32 | 1;
        }
        Ok(found)
    }

    /// The real entry, if the session sees that one where its upper layer has none.
    pub(super) fn find_lower(
        &self,
        child: &ChildPath,
        policy: &Policy,
    ) -> Result<Option<EntryStat>> {
        // With no project, all that a run does not see is in private places.
        let may_hide = policy.project().is_some() || child.dir.has_private;
        let is_seen =
            |real: &EntryStat| !may_hide || child.presence(real, policy) == Presence::Real;
        let mut found = self.find_real(child)?.filter(is_seen);
        if let Some(EntryStat { stat, .. }) = &mut found
            && stat.file_type == FileType::Socket
            && self.shared.upper.is_some()
            && let Some(target) = socket::stand_in(policy, &child.path)
        {
            // The salt makes it another inode than the socket that it was before a reload.
            (stat.file_type, stat.size, stat.identity.salt) =
                (FileType::Symlink, target.as_os_str().len() as u64, 1);
        }
        Ok(found)
    }

    /// Whether the real entry, or a placeholder for it, would show unless the upper layer covered it.
    pub(super) fn shows_through(&self, child: &ChildPath, policy: &Policy) -> Result<bool> {
        Ok(self
            .find_real(child)?
            .is_some_and(|real| child.presence(&real, policy) != Presence::Absent))
    }

    pub(super) fn find_real(&self, child: &ChildPath) -> Result<Option<EntryStat>> {
        let Some(dir) = child.dir.real.as_deref() else { return Ok(None) };
        let name = child.name();
        // A draft holds the bytes of another name, whose level may be higher than its own.
        if name.as_encoded_bytes().starts_with(DRAFT.as_bytes()) {
            return Ok(None);
        }
        // Asking for cached attributes keeps the question from a taintfs mount at that name.
        let mut stat = match Stat::at(dir, name, AtFlags::STATX_DONT_SYNC) {
            Err(Errno::NOENT) => return Ok(None),
            stat => stat?,
        };
        if stat.mount_root {
            match real::step(dir.as_fd(), name).map_err(errno)? {
                Step::Entry(fd) if Volume::of(&fd)? != Volume::Pseudo => {
                    stat = Stat { mount_root: true, born: None, ..Stat::of(fd)? };
                }
                _ => {
                    stat = Stat { file_type: FileType::Directory, permissions: 0o555, ..stat };
                    return Ok(Some(EntryStat { stat, layer: Layer::Void }));
                }
            }
        } else if child.dir.volume == Volume::Remote {
            stat = match Stat::at(dir, name, AtFlags::STATX_FORCE_SYNC) {
                Err(Errno::NOENT) => return Ok(None),
                stat => stat?,
            };
        } else if child.dir.volume == Volume::Overlay {
            stat.born = None;
        }
        self.owners.present(&mut stat, dir.as_fd(), name);
        Ok(Some(EntryStat { stat, layer: Layer::Real }))
    }

    /// A directory's attributes as they are now.
    pub fn stat_dir(&self, dir: &Dir, policy: &Policy) -> Result<Stat> {
        let Some(real) = dir.real.as_deref() else {
            return dir.upper()?.map_or(Ok(dir.found.stat), Stat::of);
        };
        let stat = self.stat_fd(real.as_fd(), dir.volume.sync())?;
        match dir.upper()? {
            Some(upper) => Ok(private::merged(stat, Stat::of(upper)?, &dir.path, policy)),
            None => Ok(stat),
        }
    }

    /// The descriptor that stands for a directory's filesystem and its newest entries.
    fn backing<'d>(&self, dir: &'d Dir) -> Result<BorrowedFd<'d>> {
        dir.upper()?.map_or_else(|| dir.real(), Ok)
    }

    pub fn statfs(&self, dir: &Dir) -> Result<StatVfs> {
        fs::fstatvfs(dir.real().or_else(|_| self.backing(dir))?)
    }

    pub fn sync_dir(&self, dir: &Dir) -> Result<()> {
        for fd in [dir.real().ok(), dir.upper()?].into_iter().flatten() {
            fs::fsync(position::reopen(fd, OFlags::DIRECTORY)?)?;
        }
        Ok(())
    }

    pub fn sync_filesystem(&self, dir: &Dir) -> Result<()> {
        fs::syncfs(position::reopen(dir.real()?, OFlags::DIRECTORY)?)
    }
}

/// Telling the caller that a name exists.
pub struct Find<'a> {
    pub child: &'a ChildPath,
    pub found: &'a EntryStat,
}

impl Action for Find<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.find(self.child.dir.place(), self.child.place(self.found))
    }
}

impl Permit<'_, Find<'_>> {
    pub fn found(&self) -> EntryStat {
        *self.found
    }
}
