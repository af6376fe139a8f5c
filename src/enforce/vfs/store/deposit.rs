//! Putting whole contents at a held path: in the real tree if they are harmless, else in the upper layer.
//!
//! The session's own file never takes the real name. The session could still write to it through a
//! descriptor or another link, after the contents had been judged.

use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;

use parking_lot::Mutex;
use rustix::fs::{self, AtFlags, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use super::dir::Layer;
use super::file::Staged;
use super::{ChildPath, EntryStat, File, Object, Result, Stat, Store, errno, meta, owner};
use crate::decide::monitor::{DRAFT, GitFile, Monitor, Verdict};
use crate::enforce::session::{Action, Permit};
use crate::enforce::state::random_id;
use crate::load::git::{self, Versions};

/// A file under a name that no session may touch. Dropping it deletes it.
pub(super) struct Draft {
    pub dir: OwnedFd,
    pub name: String,
}

impl Draft {
    pub fn new(dir: BorrowedFd) -> Result<Self> {
        let name = format!("{DRAFT}{}", random_id().map_err(errno)?);
        Ok(Self { dir: rustix::io::fcntl_dupfd_cloexec(dir, 0)?, name })
    }

    fn create(&self, flags: OFlags) -> Result<OwnedFd> {
        let flags = flags | OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        fs::openat(&self.dir, &self.name, flags, Mode::RUSR | Mode::WUSR)
    }

    /// A file or symlink with these contents, and the attributes of `like`.
    pub fn holding(dir: BorrowedFd, contents: &[u8], like: &Stat, sync: bool) -> Result<Self> {
        let draft = Self::new(dir)?;
        if like.file_type == FileType::Symlink {
            fs::symlinkat(contents, dir, &draft.name)?;
            return Ok(draft);
        }
        let mut file = std::fs::File::from(draft.create(OFlags::empty())?);
        file.write_all(contents).map_err(errno)?;
        // Git compares the index's time with its entries' to find files that changed meanwhile.
        copy_attributes(file.as_fd(), like)?;
        if sync {
            fs::fdatasync(&file)?;
        }
        Ok(draft)
    }

    pub fn rename_to(&self, child: &ChildPath) -> Result<()> {
        fs::renameat(&self.dir, &self.name, &self.dir, child.name())
    }
}

pub(super) fn copy_attributes(fd: BorrowedFd, like: &Stat) -> Result<()> {
    copy_owner_and_mode(fd, like)?;
    fs::futimens(fd, &meta::times_of(like))
}

fn copy_owner_and_mode(fd: BorrowedFd, like: &Stat) -> Result<()> {
    if owner::is_root() {
        fs::fchown(fd, Some(Uid::from_raw(like.uid)), Some(Gid::from_raw(like.gid)))?;
    }
    fs::fchmod(fd, Mode::from_raw_mode(u32::from(like.permissions) & 0o777))
}

impl Drop for Draft {
    fn drop(&mut self) {
        // It is gone already if it was renamed.
        let _ = fs::unlinkat(&self.dir, &self.name, AtFlags::empty());
    }
}

/// Where new contents for a held path will go. Nothing shows until it is committed.
pub struct Plan {
    real: Option<Vec<u8>>,
    upper: Option<Vec<u8>>,
    like: Stat,
    /// The real file is the session's own earlier version, and must go if this one is held.
    replaces_own: bool,
    kind: Option<GitFile>,
}

impl Plan {
    /// For each version that is written, whether it goes to the upper layer.
    pub fn layers(&self) -> impl Iterator<Item = bool> {
        [self.real.as_ref().map(|_| false), self.upper.as_ref().map(|_| true)].into_iter().flatten()
    }

    /// For contents that have been judged already.
    pub fn real(contents: Vec<u8>, like: Stat) -> Self {
        Self { real: Some(contents), upper: None, like, replaces_own: true, kind: None }
    }
}

/// The files of a [`Plan`], written and not yet renamed.
pub struct Drafts {
    real: Option<Draft>,
    upper: Option<Draft>,
}

impl Store {
    /// Judges `contents` for `child`. With `is_new`, the session made the file, and they are judged
    /// as a whole and not as a change.
    pub fn plan(
        &self,
        monitor: &Monitor,
        child: &ChildPath,
        (contents, like): (Vec<u8>, Stat),
        is_new: bool,
    ) -> Result<Plan> {
        let kind =
            monitor.judged(child.vacancy()).filter(|_| like.file_type == FileType::RegularFile);
        let mut plan = Plan { real: None, upper: None, like, replaces_own: is_new, kind };
        let (real, seen) = (self.find_real(child)?, self.find(child, monitor.policy)?);
        // The owner's symlink, or a directory whose removal is held, must stay.
        let is_replaceable = real.is_none_or(|real| real.stat.file_type == FileType::RegularFile);
        if is_replaceable && !monitor.takes_contents(child.vacancy(), like.kind()) {
            return Ok(Plan { real: Some(contents), ..plan });
        }
        // A copy that changes nothing would only hide the owner's next change.
        if real.is_some_and(|real| self.has_contents(monitor, child, &real, (&contents, &like))) {
            return Ok(plan);
        }
        let earlier = |found: Option<EntryStat>| match found {
            Some(found) if kind == Some(GitFile::Config) && !is_new => {
                self.read_whole(child, &found)
            }
            _ => Ok(Vec::new()),
        };
        let mut is_complete = false;
        if let Some(kind) = kind.filter(|_| is_replaceable)
            && let (Ok(real), Ok(seen)) = (earlier(real), earlier(seen))
            && let Some(landing) = git::judge(
                monitor,
                &child.path,
                kind,
                Versions { real: &real, seen: &seen, new: &contents },
            )
        {
            is_complete = landing.is_complete;
            plan.real = Some(landing.contents.into_owned());
        }
        plan.upper = (!is_complete).then_some(contents);
        Ok(plan)
    }

    /// The answer tells of the real file, so it is no unless the session may read that.
    fn has_contents(
        &self,
        monitor: &Monitor,
        child: &ChildPath,
        real: &EntryStat,
        (contents, like): (&[u8], &Stat),
    ) -> bool {
        let outline = |stat: &Stat| (stat.file_type, stat.permissions);
        outline(&real.stat) == outline(like)
            && real.stat.size == contents.len() as u64
            && monitor.read(child.place(real)).is_ok()
            && self.read_whole(child, real).is_ok_and(|real| real == contents)
    }

    /// The plan that drops the held file at `child`, if it is the same as the real one.
    pub fn plan_to_drop(
        &self,
        monitor: &Monitor,
        child: &ChildPath,
        held: &EntryStat,
    ) -> Result<Option<Plan>> {
        let real = self.find_real(child)?.filter(|real| real.stat.size == held.stat.size);
        let Some(real) = real.filter(|_| held.in_upper_layer() && held.stat.links == 1) else {
            return Ok(None);
        };
        let copy = Object::at(child.clone(), *held);
        let has_xattrs = self
            .xattr_names(&copy, false)
            .is_ok_and(|names| names.is_none_or(|names| names.is_data()));
        let is_same = !has_xattrs
            && self.has_contents(
                monitor,
                child,
                &real,
                (&self.read_whole(child, held)?, &held.stat),
            );
        Ok(is_same.then_some(Plan {
            real: None,
            upper: None,
            like: held.stat,
            replaces_own: false,
            kind: None,
        }))
    }

    /// Whether the real file at `child` could be made again by a session, as it is.
    pub(super) fn would_land(&self, monitor: &Monitor, child: &ChildPath) -> bool {
        let new = self
            .find_real(child)
            .ok()
            .flatten()
            .and_then(|real| self.read_whole(child, &real).ok());
        new.is_some_and(|new| {
            git::judge(
                monitor,
                &child.path,
                GitFile::Config,
                Versions { new: &new, ..Versions::default() },
            )
            .is_some()
        })
    }

    /// A small file, which is compared and not given to the session.
    pub(super) fn read_whole(&self, child: &ChildPath, found: &EntryStat) -> Result<Vec<u8>> {
        if found.stat.file_type != FileType::RegularFile
            || found.stat.size > git::size_limit(GitFile::Config)
        {
            return Err(Errno::INVAL);
        }
        let mut bytes = Vec::new();
        let file = std::fs::File::from(self.open_found(child, found, OFlags::RDONLY)?);
        file.take(found.stat.size).read_to_end(&mut bytes).map_err(errno)?;
        Ok(bytes)
    }
}

impl ChildPath {
    /// An empty file that stands in for the real one that was found here.
    pub(super) fn stage(&self, real: EntryStat, flags: OFlags, is_new: bool) -> Result<File> {
        // The draft's name goes at once. Not every filesystem has `O_TMPFILE`.
        let fd = Draft::new(self.dir.real()?)?.create(flags & OFlags::APPEND)?;
        copy_owner_and_mode(fd.as_fd(), &real.stat)?;
        let found = EntryStat { stat: Stat { size: 0, ..real.stat }, layer: Layer::Upper };
        let mut file =
            File::new(fd, found, self.volume(&real), &self.paths(&found)).opened_with(flags);
        file.staged = Some(Staged { is_new, deposited: Mutex::new(None) });
        Ok(file)
    }
}

/// Opening one of git's judged files to write it anew. The real one stays until the close.
pub struct Rewrite<'a> {
    pub child: &'a ChildPath,
    pub found: EntryStat,
}

impl Action for Rewrite<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        let place = self.child.place(&self.found);
        monitor.land(place)?;
        monitor.replace_git_file(place, true)
    }
}

impl Permit<'_, Rewrite<'_>> {
    pub fn open(&self, flags: OFlags) -> Result<File> {
        self.child.stage(self.found, flags, false)
    }
}

impl File {
    /// What the session has written to a staged file. `EFBIG` if that is more than git would write.
    pub fn staged_contents(&self) -> Result<Vec<u8>> {
        let size = Stat::of(&self.fd)?.size;
        if self.staged.is_none() || size > git::size_limit(GitFile::Index) {
            return Err(Errno::FBIG);
        }
        let mut bytes = vec![0; size as usize];
        let file = std::fs::File::from(rustix::io::fcntl_dupfd_cloexec(&self.fd, 0)?);
        file.read_exact_at(&mut bytes, 0).map_err(errno)?;
        Ok(bytes)
    }
}

pub struct Deposit<'a> {
    pub child: &'a ChildPath,
    pub plan: &'a Plan,
    /// That of the descriptor that the contents were written through.
    pub epoch: Option<usize>,
}

impl Action for Deposit<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        let place = self.child.vacancy();
        if self.plan.real.is_some() {
            monitor.land(place)?;
            monitor.replace_git_file(place, !self.plan.replaces_own)?;
        }
        if self.plan.upper.is_some() { monitor.hold(place) } else { Ok(()) }
    }

    fn epoch(&self) -> Option<usize> {
        self.epoch
    }
}

impl Permit<'_, Deposit<'_>> {
    pub fn write(&self, store: &Store) -> Result<Drafts> {
        let Deposit { child, plan, .. } = **self;
        let write = |contents: &Vec<u8>, upper| {
            // Git does not sync its index either, since it can be rebuilt.
            let sync = plan.kind != Some(GitFile::Index);
            Draft::holding(store.layer(&child.dir, upper)?, contents, &plan.like, sync)
        };
        Ok(Drafts {
            real: plan.real.as_ref().map(|contents| write(contents, false)).transpose()?,
            upper: plan.upper.as_ref().map(|contents| write(contents, true)).transpose()?,
        })
    }

    /// Gives the file that the session now sees.
    pub fn commit(&self, store: &Store, drafts: &Drafts) -> Result<File> {
        let Deposit { child, plan, .. } = **self;
        let monitor = self.monitor();
        if let Some(draft) = &drafts.real {
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            self.note_created(
                &child.path,
                fs::openat(&draft.dir, &draft.name, flags, Mode::empty())?,
            );
            draft.rename_to(child)?;
        }
        if let Some(draft) = &drafts.upper {
            store.upper_dir_for(child, &monitor)?;
            draft.rename_to(child)?;
            if plan.replaces_own && monitor.land(child.vacancy()).is_ok() {
                remove_if_present(child.dir.real()?, child)?;
            }
        } else if let Some(upper) = child.dir.upper()? {
            remove_if_present(upper, child)?;
        }
        if drafts.real.is_some() && matches!(plan.kind, Some(GitFile::Config | GitFile::Pointer)) {
            // It may name a new remote or work tree.
            store.shared.layout.learn_change(&child.dir.path);
        }
        let found = store.find(child, monitor.policy)?.ok_or(Errno::STALE)?;
        let access = match found.layer {
            _ if found.stat.file_type != FileType::RegularFile => OFlags::PATH,
            Layer::Upper => OFlags::RDWR,
            _ => OFlags::RDONLY,
        };
        let fd = store
            .open_found(child, &found, access)
            .or_else(|_| store.open_found(child, &found, OFlags::PATH))?;
        let mut file = File::new(fd, found, child.volume(&found), &child.paths(&found));
        file.copy_on_write = !found.in_upper_layer();
        Ok(file)
    }
}

fn remove_if_present(dir: impl AsFd, child: &ChildPath) -> Result<()> {
    match fs::unlinkat(dir, child.name(), AtFlags::empty()) {
        Err(Errno::NOENT) => Ok(()),
        removed => removed,
    }
}
