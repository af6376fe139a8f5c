//! Open directories, and the names in them.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustix::fs::{self, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::spelling::Spellings;
use super::stat::Volume;
use super::{Result, Stat, Store, context, errno, position, scan};
use crate::decide::monitor::Place;
use crate::decide::policy::Policy;
use crate::enforce::state::Disk;
use crate::load::git::RealLayout;
use crate::os::real::{self, Step};

/// What all directories of one connection share.
pub(super) struct Shared {
    /// The root of the session's upper layer, which only a run has.
    pub upper: Option<OwnedFd>,
    /// Counts the times that a real directory may have gained a counterpart in the upper layer.
    generation: AtomicU64,
    pub layout: Arc<RealLayout>,
}

impl Shared {
    pub fn new(upper: Option<OwnedFd>, layout: Arc<RealLayout>) -> Arc<Self> {
        Arc::new(Self { upper, generation: AtomicU64::new(1), layout })
    }

    pub fn upper_dirs_changed(&self) {
        self.generation.fetch_add(1, SeqCst);
    }
}

pub(super) const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
pub(super) const NO_SYMLINKS: ResolveFlags = ResolveFlags::NO_SYMLINKS.union(ResolveFlags::BENEATH);

/// A directory as the session sees it: a real one, one in the upper layer, or both, the second
/// over the first. With neither it is empty.
pub struct Dir {
    pub(super) path: PathBuf,
    pub(super) real: Option<Arc<OwnedFd>>,
    pub(super) upper: OnceLock<OwnedFd>,
    /// The generation in which it was last known to have no counterpart in the upper layer.
    no_upper_in: AtomicU64,
    pub(super) shared: Arc<Shared>,
    /// It is in the upper layer, or is, lies in or leads to a private place.
    pub(super) has_private: bool,
    pub(super) volume: Volume,
    /// Every user may search it and all above it.
    pub(super) world_searchable: bool,
    /// Its attributes when it was opened. Only its identity and permissions are used later.
    pub(super) found: EntryStat,
    /// It is on a mount that nothing else of this server's keeps busy.
    is_removable: bool,
    serial: context::Serial,
    /// It is known to tell upper from lower case.
    pub(super) is_case_sensitive: AtomicBool,
    pub(super) spellings: Mutex<Option<Spellings>>,
    /// The merged entries of a layered directory that is being listed.
    pub(super) listing: Mutex<Option<Arc<Vec<scan::Entry>>>>,
}

/// A name in a directory, whether or not anything is there.
#[derive(Clone)]
pub struct ChildPath {
    pub(super) dir: Arc<Dir>,
    pub(super) path: PathBuf,
}

/// The attributes of what is at a path, and the layer that it is in.
#[derive(Clone, Copy)]
pub struct EntryStat {
    pub stat: Stat,
    pub(super) layer: Layer,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Layer {
    Real,
    /// Only in the upper layer.
    Upper,
    /// A mount that is shown as an empty directory.
    Void,
}

impl EntryStat {
    pub fn in_upper_layer(&self) -> bool {
        self.layer == Layer::Upper
    }
}

impl Dir {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn place(&self) -> Place<'_> {
        let world_readable = self.world_searchable && self.found.stat.permissions & 0o004 != 0;
        Place { upper: self.found.in_upper_layer(), world_readable, ..Place::dir(&self.path) }
    }

    pub(super) fn real(&self) -> Result<BorrowedFd<'_>> {
        self.real.as_deref().map(AsFd::as_fd).ok_or(Errno::ACCESS)
    }

    pub fn child(self: &Arc<Self>, name: &OsStr) -> Result<ChildPath> {
        let bytes = name.as_bytes();
        if matches!(bytes, b"" | b"." | b"..") || bytes.contains(&b'/') {
            return Err(Errno::INVAL);
        }
        let mut path = PathBuf::with_capacity(self.path.as_os_str().len() + name.len() + 1);
        path.push(&self.path);
        path.push(name);
        Ok(ChildPath { dir: Arc::clone(self), path })
    }

    /// The same directory at its new path, if it has moved. `ESTALE` if it has been removed.
    pub fn moved(&self) -> Result<Option<Self>> {
        let Some(real) = &self.real else { return Ok(None) };
        // A thread's working directory would keep the mount busy.
        if !self.is_removable && context::is_at(real.as_fd(), self.serial, &self.path) {
            return Ok(None);
        }
        match position::moved(real.as_fd(), &self.path)? {
            None => Ok(None),
            Some(now) if now.deleted.is_some() || self.is_layered() => Err(Errno::STALE),
            Some(now) => {
                self.shared.layout.learn_ancestors(&now.path);
                Ok(Some(Self {
                    path: now.path,
                    no_upper_in: AtomicU64::new(0),
                    shared: Arc::clone(&self.shared),
                    real: self.real.clone(),
                    upper: OnceLock::new(),
                    world_searchable: false,
                    serial: context::Serial::next(),
                    is_case_sensitive: AtomicBool::default(),
                    spellings: Mutex::default(),
                    listing: Mutex::default(),
                    ..*self
                }))
            }
        }
    }

    pub fn is_in_place(&self) -> Result<bool> {
        match self.moved() {
            Err(Errno::STALE) => Ok(false),
            moved => Ok(moved?.is_none()),
        }
    }

    /// What to give inotify, where that would report every change.
    pub fn watchable(&self) -> Option<PathBuf> {
        self.real.as_deref().filter(|_| self.volume != Volume::Remote).map(real::proc_path)
    }

    /// Whether it is, lies in or leads to a private place.
    pub fn has_private_entries(&self) -> bool {
        self.has_private
    }

    /// Whether the upper layer has entries for it, or will as soon as anything in it changes.
    pub fn is_layered(&self) -> bool {
        self.has_private || !matches!(self.upper(), Ok(None))
    }

    /// Its counterpart in the upper layer, if it has one.
    pub(super) fn upper(&self) -> Result<Option<BorrowedFd<'_>>> {
        let Some(root) = &self.shared.upper else { return Ok(None) };
        if let Some(upper) = self.upper.get() {
            return Ok(Some(upper.as_fd()));
        }
        let generation = self.shared.generation.load(SeqCst);
        if !self.has_private && self.no_upper_in.load(SeqCst) == generation {
            return Ok(None);
        }
        let inside = [b".", self.path.as_os_str().as_bytes()].concat();
        match fs::openat2(root, inside, DIRECTORY, Mode::empty(), NO_SYMLINKS) {
            Ok(upper) => return Ok(Some(self.upper.get_or_init(|| upper).as_fd())),
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => {}
            Err(Errno::NAMETOOLONG) if !self.has_private => {}
            Err(errno) => return Err(errno),
        }
        self.no_upper_in.store(generation, SeqCst);
        Ok(None)
    }

    /// Its permissions when it was opened.
    pub fn permissions(&self) -> u16 {
        self.found.stat.permissions
    }

    /// The mount that it keeps from being unmounted, if the server would not do so anyway.
    pub fn removable_mount(&self) -> Option<u32> {
        self.is_removable.then_some(self.found.stat.identity.mount)
    }

    pub fn disk(&self) -> Disk {
        self.volume.disk(&self.found.stat)
    }

    /// Nothing but this session can change it.
    pub fn is_sealed(&self) -> bool {
        self.real.is_none()
    }
}

impl ChildPath {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn disk(&self) -> Disk {
        self.dir.disk()
    }

    /// Whether its directory is still where it was.
    pub fn is_in_place(&self) -> Result<bool> {
        self.dir.is_in_place()
    }

    pub fn name(&self) -> &OsStr {
        let start = self.dir.path.as_os_str().len();
        let rest = self.path.as_os_str().as_bytes().get(start..).unwrap_or_default();
        OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest))
    }

    pub fn place(&self, found: &EntryStat) -> Place<'_> {
        Place {
            path: &self.path,
            upper: found.in_upper_layer(),
            world_readable: self.dir.world_searchable && found.stat.permissions & 0o004 != 0,
            inode: Some(found.stat.identity.device_and_inode()),
            is_dir: found.stat.is_dir(),
        }
    }

    /// The place of something that is not there yet.
    pub(super) fn vacancy(&self) -> Place<'_> {
        Place { upper: self.dir.found.in_upper_layer(), ..Place::real(&self.path) }
    }
}

impl Store {
    pub fn root(&self, fd: OwnedFd, path: PathBuf) -> Result<Dir> {
        self.shared.layout.learn_ancestors(&path);
        Ok(Dir {
            path,
            upper: OnceLock::new(),
            no_upper_in: AtomicU64::new(0),
            shared: Arc::clone(&self.shared),
            has_private: self.shared.upper.is_some(),
            volume: Volume::of(&fd)?,
            is_removable: false,
            world_searchable: true,
            found: EntryStat { stat: Stat::of(&fd)?, layer: Layer::Real },
            real: Some(Arc::new(fd)),
            serial: context::Serial::next(),
            is_case_sensitive: AtomicBool::default(),
            spellings: Mutex::default(),
            listing: Mutex::default(),
        })
    }

    /// Opens the directory that was found at a path.
    pub fn enter(&self, child: &ChildPath, found: EntryStat, policy: &Policy) -> Result<Dir> {
        let parent = &child.dir;
        let mut volume = parent.volume;
        let mut real = None;
        if found.layer == Layer::Real {
            let Step::Entry(fd) = real::step(parent.real()?, child.name()).map_err(errno)? else {
                return Err(Errno::STALE);
            };
            if !Stat::of(&fd)?.identity.same_file(&found.stat.identity) {
                return Err(Errno::STALE);
            }
            if found.stat.mount_root {
                volume = Volume::of(&fd)?;
            }
            self.shared.layout.learn_dir(fd.as_fd(), &child.path);
            real = Some(Arc::new(fd));
        }
        let mount = found.stat.identity.mount;
        let is_other_mount = mount != parent.found.stat.identity.mount;
        let is_removable = real.is_some()
            && if is_other_mount { Some(mount) != self.upper_mount } else { parent.is_removable };
        Ok(Dir {
            path: child.path.clone(),
            real,
            upper: OnceLock::new(),
            no_upper_in: AtomicU64::new(parent.no_upper_in.load(SeqCst)),
            shared: Arc::clone(&self.shared),
            has_private: found.in_upper_layer()
                || (parent.has_private && policy.classify(&child.path).is_or_leads_to_private()),
            volume: if found.in_upper_layer() { Volume::Disk } else { volume },
            is_removable,
            world_searchable: parent.world_searchable && found.stat.permissions & 0o001 != 0,
            found,
            serial: context::Serial::next(),
            is_case_sensitive: AtomicBool::default(),
            spellings: Mutex::default(),
            listing: Mutex::default(),
        })
    }
}
