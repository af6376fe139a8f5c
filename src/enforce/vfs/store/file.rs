//! A descriptor of a file, and the paths by which the file is judged.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use rustix::fs::{self, AtFlags, OFlags, StatxFlags};
use rustix::io::Errno;

use super::dir::Layer;
use super::position::{self, Position};
use super::stat::{COARSE_CLOCK_TICK, Volume};
use super::{ChildPath, EntryStat, Result, Stat, Store};
use crate::decide::monitor::{Links, Place};
use crate::enforce::state::{Disk, Sighting, moves_so_far};
use crate::os::sys;

/// A second change within this time of the first may get the same timestamp.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// A page of a shared mapping stays dirty for less than this, and the next store to it after that
/// changes the file's times.
const WRITEBACK: Duration = Duration::from_secs(60);

pub struct File {
    pub(super) fd: OwnedFd,
    /// Its attributes when it was opened.
    pub(super) found: EntryStat,
    pub(super) volume: Volume,
    /// It is an original, open for reading, behind a handle that may write. The first write copies it.
    pub(super) copy_on_write: bool,
    pub staged: Option<Staged>,
    pub recorded: Recorded,
    /// Whether the descriptor has `O_APPEND`. A write holds it shared.
    pub(super) appends: RwLock<bool>,
    world_readable: bool,
    position: Mutex<Arc<Position>>,
    /// As in [`FilePaths`].
    unseen_links: Mutex<Option<Sighting>>,
}

/// A digest of what the activity record was last told of an open file.
#[derive(Default)]
pub struct Recorded {
    pub read: AtomicU64,
    pub written: AtomicU64,
}

/// A file with no name that stands in for one of git's. Its contents are judged when it is closed.
pub struct Staged {
    /// The session made the real file, which is empty until then.
    pub is_new: bool,
    /// The hash of the contents that were judged last.
    pub deposited: Mutex<Option<u64>>,
}

/// All that is known of where a file's bytes can be seen.
#[derive(Clone)]
pub struct FilePaths {
    pub(super) position: Arc<Position>,
    upper: bool,
    world_readable: bool,
    inode: (u64, u64),
    is_dir: bool,
    /// Its other hard links.
    pub others: Vec<PathBuf>,
    /// It has, or may have had, more links than those.
    pub(super) incomplete: bool,
    /// When all of its names were last known. `None` if it cannot have had one that went unseen.
    unseen_links: Option<Sighting>,
}

impl FilePaths {
    pub(super) fn at(position: Arc<Position>, place: Place, stat: &Stat) -> Self {
        let Place { upper, world_readable, .. } = place;
        let inode = stat.identity.device_and_inode();
        Self {
            position,
            upper,
            world_readable,
            inode,
            is_dir: stat.is_dir(),
            others: Vec::new(),
            incomplete: stat.has_other_links() && !upper,
            unseen_links: (!upper && !stat.is_dir() && stat.links > 0).then(|| stat.sighting()),
        }
    }

    /// The names of a private copy of this file.
    pub(super) fn of_copy(&self, copy: &Stat) -> Self {
        Self::at(Arc::new(Position::at(self.path())), Place { upper: true, ..self.place() }, copy)
    }

    pub fn path(&self) -> &Path {
        &self.position.path
    }

    pub fn is_incomplete(&self) -> bool {
        self.incomplete
    }

    pub fn is_deleted(&self) -> bool {
        self.position.deleted.is_some()
    }

    pub fn place(&self) -> Place<'_> {
        let Self { upper, world_readable, inode, is_dir, .. } = *self;
        Place { path: self.path(), upper, world_readable, inode: Some(inode), is_dir }
    }

    pub fn links(&self) -> Links<'_> {
        let last_seen = self.position.deleted.as_deref();
        Links { place: self.place(), last_seen, others: &self.others, incomplete: self.incomplete }
    }

    /// Notes whether a file with this many links has names that are not listed here.
    pub fn count(&mut self, links: u32) {
        let known = self.others.len() + usize::from(!self.is_deleted());
        self.incomplete = !self.upper && known < links as usize;
    }

    /// The same for a file with no links left. It may have been filled under a name that came and went,
    /// if a session may have moved that name to a higher level.
    pub fn count_lost(&mut self, may_have_moved_up: impl FnOnce(Sighting) -> bool) {
        self.incomplete = self.unseen_links.is_some_and(may_have_moved_up);
    }
}

impl File {
    pub(super) fn new(fd: OwnedFd, found: EntryStat, volume: Volume, paths: &FilePaths) -> Self {
        let position = Mutex::new(Arc::clone(&paths.position));
        let FilePaths { world_readable, unseen_links, .. } = *paths;
        Self {
            fd,
            found,
            volume,
            copy_on_write: false,
            staged: None,
            recorded: Recorded::default(),
            appends: RwLock::new(false),
            world_readable,
            position,
            unseen_links: unseen_links.into(),
        }
    }

    /// Records the flags that the descriptor was opened with.
    pub fn opened_with(self, flags: OFlags) -> Self {
        Self { appends: RwLock::new(flags.contains(OFlags::APPEND)), ..self }
    }

    pub fn is_copy_on_write(&self) -> bool {
        self.copy_on_write
    }

    /// The attributes that it had when it was opened.
    pub fn opened(&self) -> &Stat {
        &self.found.stat
    }

    pub fn found(&self) -> EntryStat {
        self.found
    }

    pub fn disk(&self) -> Disk {
        self.volume.disk(self.opened())
    }

    pub fn is_local(&self) -> bool {
        self.volume != Volume::Remote
    }

    /// Its path when that was last checked.
    pub fn last_paths(&self) -> FilePaths {
        let position = Arc::clone(&self.position.lock());
        let (upper, world_readable) = (self.found.in_upper_layer(), self.world_readable);
        let inode = self.opened().identity.device_and_inode();
        // Until its links are counted, it may have any number of them.
        FilePaths {
            position,
            upper,
            world_readable,
            inode,
            is_dir: self.opened().is_dir(),
            others: Vec::new(),
            incomplete: !upper,
            unseen_links: *self.unseen_links.lock(),
        }
    }

    /// Whether every user could read it when it was opened, and could not now.
    pub fn has_been_closed_to_others(&self) -> Result<bool> {
        let path = self.position.lock().path.clone();
        let mut dirs = path.ancestors().skip(1).filter_map(position::stat_path);
        Ok(self.world_readable
            && (Stat::of(&self.fd)?.permissions & 0o004 == 0
                || dirs.any(|dir| dir.permissions & 0o001 == 0)))
    }

    /// Asks the kernel where the file is, and says whether it has moved since the last time.
    pub fn follow(&self) -> Result<bool> {
        if self.found.in_upper_layer() {
            return Ok(false);
        }
        let mut known = self.position.lock();
        // Nothing can move a file that has lost its name, though the kernel's path for it may change.
        if known.deleted.is_some() {
            return Ok(false);
        }
        let moved = position::moved(self.fd.as_fd(), &known.path)?;
        Ok(moved.map(|now| *known = Arc::new(now)).is_some())
    }

    /// This connection has removed `last`, and knows that to have been its last name.
    pub fn note_last_link_removed(&self, last: &Path) -> Result<()> {
        self.follow()?;
        let mut known = self.position.lock();
        if known.deleted.is_some() && self.links_and_size()?.0 == 0 {
            *known = Arc::new(Position { path: known.path.clone(), deleted: Some(last.into()) });
            *self.unseen_links.lock() = None;
        }
        Ok(())
    }

    /// It was made with no name, and is about to get one.
    pub fn expect_links(&self) {
        let now = Sighting { moves: moves_so_far(), ..self.opened().sighting() };
        self.unseen_links.lock().get_or_insert(now);
    }

    /// Its path now.
    pub fn paths(&self) -> Result<FilePaths> {
        self.follow()?;
        Ok(self.last_paths())
    }

    /// Its link count and size. Not asking for times spares the next write a journal entry.
    pub fn links_and_size(&self) -> Result<(u32, u64)> {
        let raw =
            fs::statx(&self.fd, "", AtFlags::EMPTY_PATH, StatxFlags::NLINK | StatxFlags::SIZE)?;
        Ok((raw.stx_nlink, raw.stx_size))
    }

    /// Whether any later change to the contents will change the version of `stat`.
    pub fn has_reliable_version(&self, stat: &Stat) -> bool {
        let age = stat.age();
        match self.volume {
            Volume::Remote => age > COARSE_CLOCK_TICK,
            Volume::Disk | Volume::Overlay if age > WRITEBACK => true,
            _ => age > CLOCK_TICK && sys::lock::has_no_writer(self.fd.as_fd()),
        }
    }

    pub fn sync(&self, data_only: bool) -> Result<()> {
        if data_only { fs::fdatasync(&self.fd) } else { fs::fsync(&self.fd) }
    }

    /// Reports what a network filesystem only reports on close.
    pub fn flush(&self) -> Result<()> {
        if self.is_local() {
            return Ok(());
        }
        let copy = rustix::io::fcntl_dupfd_cloexec(&self.fd, 0)?;
        nix::unistd::close(copy).map_err(|errno| Errno::from_raw_os_error(errno as i32))
    }
}

impl ChildPath {
    pub fn is_local(&self) -> bool {
        self.dir.volume != Volume::Remote
    }

    pub(super) fn paths(&self, found: &EntryStat) -> FilePaths {
        let position = Arc::new(Position::at(&self.path));
        FilePaths::at(position, self.place(found), &found.stat)
    }

    pub(super) fn volume(&self, found: &EntryStat) -> Volume {
        match found.layer {
            Layer::Upper => Volume::Disk,
            _ if found.stat.mount_root => Volume::Remote,
            _ => self.dir.volume,
        }
    }
}

impl Store {
    /// Opens what was found at a path, or fails with `ESTALE` if something else is there by now.
    pub(super) fn open_found(
        &self,
        child: &ChildPath,
        found: &EntryStat,
        flags: OFlags,
    ) -> Result<OwnedFd> {
        let dir = self.layer(&child.dir, found.in_upper_layer())?;
        let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NOCTTY;
        // A FIFO put there in the meantime must not block this thread, but a lease may.
        let opened =
            match fs::openat(dir, child.name(), flags | OFlags::NONBLOCK, fs::Mode::empty()) {
                Err(Errno::AGAIN) => fs::openat(dir, child.name(), flags, fs::Mode::empty()),
                opened => opened,
            };
        let fd = opened.map_err(|errno| match errno {
            Errno::NOENT | Errno::LOOP | Errno::NXIO | Errno::ISDIR => Errno::STALE,
            errno => errno,
        })?;
        let now = Stat::of(&fd)?;
        let same =
            now.identity.same_file(&found.stat.identity) && now.file_type == found.stat.file_type;
        if same { Ok(fd) } else { Err(Errno::STALE) }
    }

    /// Holds on to what was found at a path, without access to its contents.
    pub fn pin(&self, child: &ChildPath, found: EntryStat) -> Result<File> {
        let fd = self.open_found(child, &found, OFlags::PATH)?;
        Ok(File::new(fd, found, child.volume(&found), &child.paths(&found)))
    }

    /// An open file's attributes as they are now.
    pub fn stat_file(&self, file: &File) -> Result<Stat> {
        let stat = self.stat_fd(file.fd.as_fd(), file.volume.sync())?;
        let Stat { identity, born, .. } = *file.opened();
        Ok(Stat { identity, born, ..stat })
    }

    /// The attributes of a descriptor's file, as the view shows them.
    pub(super) fn stat_fd(&self, fd: BorrowedFd, flags: AtFlags) -> Result<Stat> {
        let mut stat = Stat::at(fd, "".as_ref(), AtFlags::EMPTY_PATH | flags)?;
        if self.owners.hides(&stat) {
            let (dir, name) = position::magic_link(fd)?;
            self.owners.present(&mut stat, dir, name.as_str().as_ref());
        }
        Ok(stat)
    }
}
