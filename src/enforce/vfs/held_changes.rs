//! The ways in which a held file gets contents that must be judged: a rename onto it, the close of a
//! new one, and its directory becoming a git directory.
//!
//! Every other held change is an ordinary change in the upper layer.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::quality::FixedState;
use rustix::fs::{FileType, OFlags, RenameFlags};
use rustix::io::Errno;

use super::coherence::Job;
use super::handle::Handle;
use super::nodes::Name;
use super::store::{
    ChildPath, Deposit, Dir, File, Follow, Found, Object, Open, Plan, Read, Remove, Rewrite,
};
use super::{Error, Request, Result, Vfs};
use crate::decide::monitor::{GitFile, Place};
use crate::load::git;

/// A larger file is copied on a thread of its own.
const SMALL: u64 = 1 << 20;

impl Vfs {
    /// Renames a real file onto a held path, by depositing its contents there and then removing it.
    /// The caller holds no lock.
    pub(super) fn rename_by_contents(
        &self,
        request: &Request,
        (from, source, old): (&ChildPath, Found, &Name),
        (to, target, new): (&ChildPath, Option<Found>, &Name),
        flags: RenameFlags,
    ) -> Result<()> {
        let kind = self.consult(|monitor| monitor.judged(Place::real(to.path())));
        match target {
            Some(_) if flags.contains(RenameFlags::NOREPLACE) => return Err(Errno::EXIST.into()),
            Some(target) if target.stat.is_dir() => return Err(Errno::ISDIR.into()),
            _ if flags.contains(RenameFlags::EXCHANGE)
                || source.stat.size > git::size_limit(kind.unwrap_or(GitFile::Config)) =>
            {
                return Err(Errno::XDEV.into());
            }
            _ if source.stat.size > SMALL && !request.may_wait => return Err(Error::Wait),
            _ => drop(self.permit(request, Remove { child: from, found: source })?),
        }
        let contents = self.contents_of(request, &Object::at(from.clone(), source))?;
        let plan =
            self.consult(|monitor| self.store.plan(monitor, to, (contents, source.stat), false))?;
        let deposit = || Deposit { child: to, plan: &plan, epoch: None };
        let drafts = self.permit(request, deposit())?.write(&self.store)?;

        let _tree = self.tree.write();
        let _names = self.names.lock(false)?;
        if !(self.is_unchanged(from, Some(source))? && self.is_unchanged(to, target)?) {
            return Err(Error::Again);
        }
        let remove = self.permit(request, Remove { child: from, found: source })?;
        let file = Arc::new(self.permit(request, deposit())?.commit(&self.store, &drafts)?);
        // The source goes last. It is git's lock, which has kept the owner's git away so far.
        remove.remove(&self.store)?;
        self.watcher.note_present(new.parent, &new.name);
        if let Some(target) = target {
            self.unnamed(new, to, &target, None);
        }
        let Some(node) = self.renamed(from, &source, old, new) else { return Ok(()) };
        if source.stat.has_several_names() {
            // The node stays with the other names, and the next lookup finds the new file.
            self.nodes.lock().remove_name(node, new);
            self.watcher.queue(Job::Name(new.clone()));
        } else {
            self.replace_file(node, &file);
        }
        Ok(())
    }

    fn contents_of(&self, request: &Request, object: &Object) -> Result<Vec<u8>> {
        match object.stat.file_type {
            FileType::Symlink => {
                self.permit(request, Follow(object))?.target(&self.store)?.ok_or(Error::Again)
            }
            FileType::RegularFile => {
                let open = self.permit(request, Open { object, flags: OFlags::RDONLY })?;
                let file = open.open(&self.store, false).map_err(Error::again_if_stale)?;
                drop(open);
                let mut bytes = vec![0; object.stat.size as usize];
                let read = self
                    .permit(request, Read { file: &file, names: &object.names })?
                    .read(0, &mut bytes)?;
                if read == Some(bytes.len()) { Ok(bytes) } else { Err(Error::Again) }
            }
            _ => Err(Errno::XDEV.into()),
        }
    }

    fn is_unchanged(&self, child: &ChildPath, was: Option<Found>) -> Result<bool> {
        let stamp = |found: Option<Found>| found.map(|found| found.stat.stamp());
        Ok(child.is_in_place()? && stamp(self.find(child)?) == stamp(was))
    }

    /// The node and its handles now stand for another file, with the same contents or nearly so.
    fn replace_file(&self, node: u64, file: &Arc<File>) {
        let mut nodes = self.nodes.lock();
        nodes.replace(node, file.opened());
        for handle in nodes.handles(node).iter().filter(|handle| handle.file().staged.is_none()) {
            *handle.file.lock() = Arc::clone(file);
        }
        drop(nodes);
        self.tell_kernel(|caches| caches.invalidate_attributes(node));
    }

    /// A staged file and its epoch, if this open would empty one of the files that git writes in place.
    pub(super) fn stage_rewrite(
        &self,
        request: &Request,
        object: &Object,
        flags: OFlags,
    ) -> Result<Option<(File, usize)>> {
        let empties = flags & (OFlags::ACCMODE | OFlags::TRUNC) == OFlags::WRONLY | OFlags::TRUNC;
        let is_judged = |_: &&ChildPath| {
            // A mount must refuse a change to the configuration at the open, where every program notices.
            self.consult(|monitor| monitor.judged(object.names.place()))
                .is_some_and(|kind| kind != GitFile::Config)
        };
        let Some(child) = object.child().filter(|_| empties).filter(is_judged) else {
            return Ok(None);
        };
        let found = self.find(child)?.ok_or(Error::Again)?;
        let permit = self.permit(request, Rewrite { child, found })?;
        Ok(Some((permit.open(flags)?, permit.epoch())))
    }

    /// Judges what has been written to a staged file, and deposits it under the file's name.
    pub(super) fn deposit_staged(
        &self,
        request: &Request,
        handle: &Handle,
        is_last: bool,
    ) -> Result<()> {
        let file = handle.file();
        let Some(staged) = &file.staged else { return Ok(()) };
        let mut deposited = staged.deposited.lock();
        let (contents, stat) = (file.staged_contents()?, self.store.stat_file(&file)?);
        let hash = FixedState::default().hash_one((&contents, stat.permissions, stat.modified));
        // A shell closes one descriptor of a redirection before anything is written to the other.
        if *deposited == Some(hash) || (contents.is_empty() && !is_last) {
            return Ok(());
        }
        let named = {
            let _tree = self.tree.read_recursive();
            self.named(handle.node)?.0.into_iter().next()
        };
        // If it has been removed or replaced, nobody can see what was written.
        let Some((child, found)) = named else { return Ok(()) };
        let plan = self
            .consult(|monitor| self.store.plan(monitor, &child, (contents, stat), staged.is_new))?;
        let deposit = || Deposit { child: &child, plan: &plan, epoch: Some(handle.epoch) };
        let drafts = match self.permit(request, deposit()) {
            Err(Error::Refused(reason)) => {
                *deposited = Some(hash);
                if staged.is_new {
                    // An empty file would make git fail, where a missing one does not.
                    self.permit(request, Remove { child: &child, found })?.remove(&self.store)?;
                }
                self.watcher.queue(Job::Contents(handle.node));
                return Err(Error::Refused(reason));
            }
            permit => permit?.write(&self.store)?,
        };
        let _tree = self.tree.write();
        let _names = self.names.lock(false)?;
        if !self.is_unchanged(&child, Some(found))? {
            return Err(Error::Again);
        }
        let file = self.permit(request, deposit())?.commit(&self.store, &drafts)?;
        self.replace_file(handle.node, &Arc::new(file));
        *deposited = Some(hash);
        Ok(())
    }

    /// Says whether a new entry at `child` may be real, as far as making a git directory of `dir` goes.
    /// The caller holds the names lock exclusively.
    ///
    /// Each file that needed judging is replaced by a copy of the bytes that were judged, so that a
    /// write which is already under way cannot change it.
    pub(super) fn judge_new_git_dir(
        &self,
        request: &Request,
        dir: &Arc<Dir>,
        child: &ChildPath,
    ) -> Result<bool> {
        let files = self.consult(|monitor| {
            let is_real = || monitor.land(Place::dir(child.path())).is_ok() && !dir.is_sealed();
            (monitor.completes_git_dir(child.path()) && is_real())
                .then(|| git::judge_directory(monitor, dir.path()))
        });
        let Some(files) = files else { return Ok(true) };
        let Some(files) = files else { return Ok(false) };
        for (path, contents) in files {
            let child = dir.child(path.file_name().unwrap_or_default())?;
            let like = self.find(&child)?.ok_or(Error::Again)?.stat;
            let plan = Plan::real(contents, like);
            let permit =
                self.permit(request, Deposit { child: &child, plan: &plan, epoch: None })?;
            permit.commit(&self.store, &permit.write(&self.store)?)?;
        }
        Ok(true)
    }
}
