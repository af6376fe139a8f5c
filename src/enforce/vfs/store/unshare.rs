//! Replacing one name of a hard-linked file with a copy, so that a change shows through no other.

use std::os::fd::AsFd;

use rustix::fs::{self, AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::copy_up::copy_contents;
use super::deposit::{Draft, copy_attributes};
use super::dir::{ChildPath, EntryStat};
use super::file::File;
use super::object::Object;
use super::{Result, Store, position};
use crate::decide::monitor::{Monitor, Verdict};
use crate::enforce::session::{Action, Permit};

pub struct Unshare<'a> {
    pub original: &'a Object,
    pub child: &'a ChildPath,
}

impl Action for Unshare<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.unshare(self.original.paths.links())
    }
}

/// The original, and a copy that has no name yet. As with a private copy, it is filled with no permit.
pub struct NamelessCopy(std::fs::File, std::fs::File);

impl NamelessCopy {
    pub fn fill(&self) -> Result<()> {
        copy_contents(&self.0, &self.1)
    }
}

impl Permit<'_, Unshare<'_>> {
    /// `EACCES`, as for the change itself, on a filesystem without `O_TMPFILE`.
    pub fn begin(&self, store: &Store) -> Result<NamelessCopy> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let copy = match fs::openat(self.child.dir.real()?, ".", flags, Mode::RUSR | Mode::WUSR) {
            Err(Errno::OPNOTSUPP) => return Err(Errno::ACCESS),
            copy => copy?,
        };
        Ok(NamelessCopy(self.original.open(store, OFlags::RDONLY)?.fd.into(), copy.into()))
    }

    pub fn install(&self, store: &Store, NamelessCopy(_, copy): &NamelessCopy) -> Result<File> {
        let Unshare { original, child } = **self;
        copy_attributes(copy.as_fd(), &original.stat)?;
        let draft = Draft::new(child.dir.real()?)?;
        let (links, link) = position::magic_link(copy.as_fd())?;
        fs::linkat(links, link, &draft.dir, &draft.name, AtFlags::SYMLINK_FOLLOW)?;
        draft.rename_to(child)?;
        // The kernel goes on calling the first descriptor's file deleted, so it is opened by its name.
        let found: EntryStat = store.find_real(child)?.ok_or(Errno::STALE)?;
        let mut file = Object::at(child.clone(), found).open(store, OFlags::RDONLY)?;
        file.copy_on_write = true;
        Ok(file)
    }
}
