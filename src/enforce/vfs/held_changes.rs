//! The ways in which a held file gets contents that must be judged: a rename onto it, the close of a
//! new one, and its directory becoming a git directory.
//!
//! Every other held change is an ordinary change in the upper layer.

use std::hash::BuildHasher;
use std::path::Path;
use std::sync::Arc;

use foldhash::quality::FixedState;
use rustix::fs::{FileType, OFlags, RenameFlags};
use rustix::io::Errno;

use super::Vfs;
use super::coherence::Task;
use super::store::{
    ChildPath, Deposit, Dir, EntryStat, File, Follow, Object, Open, Plan, Read, Remove, Rewrite,
};
use super::tables::{Dentry, Handle, PathGuard, Scope};
use super::types::{Error, Request, Result};
use crate::decide::monitor::{GitFile, Place};
use crate::enforce::activity::How;
use crate::enforce::state::NamespaceGuard;
use crate::load::git;

/// A larger file is copied on a thread of its own.
const SMALL: u64 = 1 << 20;

impl Vfs {
    /// Renames a file onto or away from a held path, by depositing its contents there and then removing it.
    /// The locks are dropped for the copy.
    pub(super) fn rename_by_contents(
        &self,
        locks: (NamespaceGuard, PathGuard),
        request: &Request,
        (from, source, old): (&ChildPath, EntryStat, &Dentry),
        (to, target, new): (&ChildPath, Option<EntryStat>, &Dentry),
        flags: RenameFlags,
    ) -> Result<()> {
        drop(locks);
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

        let guard = self
            .lock_exclusively([old, new].map(|dentry| Scope::dentry(dentry.parent, &dentry.name)));
        let _namespace = self.lock_namespace(&guard, new.parent, false)?;
        if !(self.is_unchanged(from, Some(source))? && self.is_unchanged(to, target)?) {
            return Err(Error::Again);
        }
        let remove = self.permit(request, Remove { child: from, found: source })?;
        let permit = self.permit(request, deposit())?;
        let file = Arc::new(permit.commit(&self.store, &drafts)?);
        permit
            .record_use(How::RENAMED_HERE | if target.is_none() { How::NEW } else { How::empty() });
        drop(permit);
        // The source goes last. It is git's lock, which has kept the owner's git away so far.
        remove.remove(&self.store)?;
        remove.record_use(How::RENAMED_AWAY);
        self.negative.remove(new.parent, &new.name);
        if let Some(target) = target {
            self.note_unlinked(&guard, new, to, &target, None);
        }
        let Some(node) = self.note_renamed(&guard, from, &source, old, new) else { return Ok(()) };
        if source.stat.has_other_links() {
            // The node stays with the other names, and the next lookup finds the new file.
            self.nodes.lock().remove_dentry(node, new);
            self.queue.push(Task::Expire { dentry: new.clone(), is_dir: false });
        } else {
            self.replace_file(&guard, node, &file);
        }
        Ok(())
    }

    pub(super) fn contents_of(&self, request: &Request, object: &Object) -> Result<Vec<u8>> {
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
                    .permit(request, Read { file: &file, paths: &object.paths })?
                    .read(0, &mut bytes)?;
                if read == Some(bytes.len()) { Ok(bytes) } else { Err(Error::Again) }
            }
            _ => Err(Errno::XDEV.into()),
        }
    }

    fn is_unchanged(&self, child: &ChildPath, was: Option<EntryStat>) -> Result<bool> {
        let version = |found: Option<EntryStat>| found.map(|found| found.stat.version());
        Ok(child.is_in_place()? && version(self.find(child)?) == version(was))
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
            self.consult(|monitor| monitor.judged(object.paths.place()))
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
        let named = self
            .confirm_dentries(&self.lock_node(handle.node), handle.node)?
            .entries
            .into_iter()
            .next();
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
                    let remove = self.permit(request, Remove { child: &child, found })?;
                    remove.remove(&self.store)?;
                    remove.record_use(How::REMOVED);
                }
                self.queue.push(Task::InvalidateData(handle.node));
                return Err(Error::Refused(reason));
            }
            permit => permit?.write(&self.store)?,
        };
        let guard = self.lock_file(handle.node, true);
        let _namespace = self.namespace.lock(child.disk(), false)?;
        if !self.is_unchanged(&child, Some(found))? {
            return Err(Error::Again);
        }
        let permit = self.permit(request, deposit())?;
        let file = permit.commit(&self.store, &drafts)?;
        permit.record_use(How::WRITTEN);
        drop(permit);
        self.replace_file(&guard, handle.node, &Arc::new(file));
        *deposited = Some(hash);
        Ok(())
    }

    /// Drops a held file that has become the same as the real one, unless it is open. Says whether it did.
    pub(super) fn drop_if_unchanged(
        &self,
        request: &Request,
        node: u64,
        path: &Path,
    ) -> Result<bool> {
        if !self
            .consult(|monitor| monitor.run.is_some() && monitor.is_held_change(Place::real(path)))
        {
            return Ok(false);
        }
        let guard = self.lock_file(node, true);
        let entry = self.confirm_dentries(&guard, node)?.entries.into_iter().next();
        let Some((child, found)) = entry.filter(|_| self.nodes.lock().handles(node).is_empty())
        else {
            return Ok(false);
        };
        let Some(plan) =
            self.consult(|monitor| self.store.plan_to_drop(monitor, &child, &found))?
        else {
            return Ok(false);
        };
        let permit = self.permit(request, Deposit { child: &child, plan: &plan, epoch: None })?;
        let file = permit.commit(&self.store, &permit.write(&self.store)?)?;
        drop(permit);
        self.replace_file(&guard, node, &Arc::new(file));
        Ok(true)
    }

    /// Says whether a new entry at `child` may be real, as far as making a git directory of `dir` goes.
    /// The namespace lock must be exclusive.
    ///
    /// Each file that needed judging is replaced by a copy of the bytes that were judged, so that a
    /// write which is already under way cannot change it.
    pub(super) fn judge_new_git_dir(
        &self,
        _: &NamespaceGuard,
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
