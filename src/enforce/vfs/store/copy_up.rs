//! Copying a real file into the upper layer, so that the session can change it there.
//!
//! A copy takes two permits. The first starts a [`Draft`], which no session can reach, so it is
//! filled with no permit or lock held. The second puts it in the upper layer. That one is judged by
//! where the original is after the copy, because it may have been moved up and filled meanwhile.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, SeekFrom};
use rustix::io::Errno;

use super::dir::Layer;
use super::stat::Volume;
use super::{ChildPath, EntryStat, File, Object, Result, Stat, Store, errno, meta, position, scan};
use crate::decide::monitor::{Monitor, Verdict};
use crate::decide::policy::key_files::{self, KeyFile};
use crate::decide::secret;
use crate::enforce::session::{Action, Permit};
use crate::os::real;

/// Copying an original that is not a directory into the upper layer.
pub struct CopyUp<'a> {
    pub original: &'a Object,
    /// False when the copy is about to be emptied, so that the original is not read.
    pub reads_original: bool,
}

impl Action for CopyUp<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.copy_up(self.original.paths.links(), self.reads_original)
    }
}

/// The directory of unfinished copies, on the upper layer's filesystem. It is made on first use.
pub struct Drafts {
    path: PathBuf,
    dir: OnceLock<Result<OwnedFd>>,
}

impl Drafts {
    pub fn at(path: PathBuf) -> Self {
        Self { path, dir: OnceLock::new() }
    }

    fn dir(&self) -> Result<BorrowedFd<'_>> {
        let open = || {
            let dir = real::create_dir_all(&self.path, Mode::RWXU).map_err(errno)?;
            for left_by_a_crash in scan::entries(dir.as_fd())? {
                fs::unlinkat(&dir, &*left_by_a_crash.name, AtFlags::empty())?;
            }
            Ok(dir)
        };
        self.dir.get_or_init(open).as_ref().map(AsFd::as_fd).map_err(|errno| *errno)
    }
}

/// A copy that is not yet in the upper layer. Dropping it deletes it.
pub struct Draft<'s> {
    dir: BorrowedFd<'s>,
    name: String,
    /// The original's attributes before the copy.
    stat: Stat,
    /// The original and the copy, if there are contents to copy.
    contents: Option<(std::fs::File, std::fs::File)>,
    /// The agent's settings that it is, whose keys the copy must not have.
    settings: Option<&'static KeyFile>,
}

impl Permit<'_, CopyUp<'_>> {
    /// Opens the original to stand in for its copy until the first write.
    pub fn defer(&self, store: &Store) -> Result<File> {
        let mut file = self.original.open(store, OFlags::RDONLY)?;
        file.copy_on_write = true;
        Ok(file)
    }

    pub fn begin<'s>(&self, store: &'s Store) -> Result<Draft<'s>> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let CopyUp { original, reads_original } = **self;
        let dir = store.drafts.dir()?;
        let name = DRAFTS.fetch_add(1, Relaxed).to_string();
        let settings = self.monitor().masks_keys_of(original.paths.links());
        let mut draft = Draft { dir, name, stat: original.stat, contents: None, settings };
        match original.stat.file_type {
            FileType::RegularFile => {
                let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR | OFlags::CLOEXEC;
                let copy = fs::openat(dir, &draft.name, flags, Mode::RUSR | Mode::WUSR)?;
                if reads_original {
                    draft.contents =
                        Some((original.open(store, OFlags::RDONLY)?.fd.into(), copy.into()));
                }
            }
            FileType::Symlink => {
                let read = |fd: BorrowedFd| fs::readlinkat(fd, "", Vec::new());
                fs::symlinkat(original.with_fd(store, false, read)?, dir, &draft.name)?;
            }
            _ => return Err(Errno::XDEV),
        }
        Ok(draft)
    }

    /// Puts the copy in the upper layer. With no name, only the descriptor leads to it.
    pub fn install(&self, store: &Store, draft: &Draft, name: Option<&ChildPath>) -> Result<File> {
        let is_symlink = draft.stat.file_type == FileType::Symlink;
        let access = if is_symlink { OFlags::PATH } else { OFlags::RDWR };
        let flags = access | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let fd = fs::openat(draft.dir, &draft.name, flags, Mode::empty())?;
        if !is_symlink {
            fs::fchmod(&fd, Mode::from_raw_mode(u32::from(draft.stat.permissions) & 0o777))?;
        }
        let times = meta::times_of(&draft.stat);
        fs::utimensat(draft.dir, &draft.name, &times, AtFlags::SYMLINK_NOFOLLOW)?;
        if let Some(child) = name {
            fs::renameat(
                draft.dir,
                &draft.name,
                store.upper_dir_for(child, &self.monitor())?,
                child.name(),
            )?;
        }
        let found = EntryStat { stat: Stat::of(&fd)?, layer: Layer::Upper };
        Ok(File::new(fd, found, Volume::Disk, &self.original.paths.of_copy(&found.stat)))
    }
}

impl Draft<'_> {
    /// Copies the contents, which can take long.
    pub fn fill(&self) -> Result<()> {
        match (&self.contents, self.settings) {
            (Some((original, copy)), Some(settings)) => copy_without_keys(original, copy, settings),
            (Some((original, copy)), None) => copy_contents(original, copy),
            (None, _) => Ok(()),
        }
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // It is gone already if it was given a name in the upper layer.
        let _ = fs::unlinkat(self.dir, &self.name, AtFlags::empty());
    }
}

pub(super) fn copy_contents(original: &std::fs::File, copy: &std::fs::File) -> Result<()> {
    if fs::ioctl_ficlone(copy, original).is_err() {
        copy_sparse(original, copy)?;
    }
    // A crash must not leave an empty copy in the original's place.
    fs::fdatasync(copy)
}

fn copy_without_keys(
    original: &std::fs::File,
    copy: &std::fs::File,
    settings: &KeyFile,
) -> Result<()> {
    let mut text = Vec::new();
    if original.take(key_files::MAX_SIZE + 1).read_to_end(&mut text).map_err(errno)? as u64
        > key_files::MAX_SIZE
    {
        return Err(Errno::FBIG);
    }
    secret::mask_fields(&mut text, settings.names(), settings.is_json());
    copy.write_all_at(&text, 0).map_err(errno)?;
    fs::fdatasync(copy)
}

/// Copies the data and leaves the holes.
fn copy_sparse(from: &std::fs::File, mut to: &std::fs::File) -> Result<()> {
    let size = Stat::of(from)?.size;
    fs::ftruncate(to, size)?;
    let mut at = 0;
    while at < size {
        let extent = fs::seek(from, SeekFrom::Data(at))
            .and_then(|start| Ok((start, fs::seek(from, SeekFrom::Hole(start))?)));
        let (start, end) = match extent {
            // There is no more data.
            Err(Errno::NXIO) => break,
            extent => extent?,
        };
        fs::seek(from, SeekFrom::Start(start))?;
        fs::seek(to, SeekFrom::Start(start))?;
        io::copy(&mut from.take(end.saturating_sub(start)), &mut to).map_err(errno)?;
        at = end.max(at + 1);
    }
    Ok(())
}

impl File {
    /// Another descriptor of a copy, for a handle whose writes must be synchronous.
    pub fn reopen_with(&self, flags: OFlags) -> Result<Self> {
        let fd = position::reopen(self.fd.as_fd(), OFlags::RDWR | flags)?;
        Ok(Self::new(fd, self.found, self.volume, &self.last_paths()))
    }
}
