//! Bringing a name of the upper layer up to date as it is looked up: making its placeholder, making that
//! again if its source has changed, or putting aside a copy that the owner's file has superseded.
//!
//! Nothing here runs as a run starts, so a project's size costs nothing.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::store::{ChildPath, Derive, Dir, EntryStat, Filling, Object, Stat};
use super::{Error, Request, Result, Vfs};
use crate::decide::monitor::{
    Objection, Place, Presence, Source, is_derived, presence, templates_of,
};
use crate::decide::policy::Policy;
use crate::enforce::state::upper;
use crate::load::git::files;
use crate::load::history::{Index, MAX_BYTES, Staged};
use crate::load::placeholder;

impl Vfs {
    /// Whether the kernel must soon ask about this file again, because no event would tell of a change.
    pub(super) fn is_derived(&self, dir: &Dir, name: &OsStr) -> bool {
        self.is_confined()
            && self.consult(|monitor| {
                (monitor.policy.project().is_some() || dir.has_private_entries())
                    && is_derived(monitor.policy, &dir.path().join(name))
            })
    }

    pub(super) fn derive(&self, request: &Request, child: &ChildPath) -> Result<()> {
        let policy = self.session.policy();
        let (real, copy) = self.store.both_layers(child)?;
        let source = match real.map(|real| child.presence(&real, &policy)) {
            Some(Presence::Placeholder(source)) => Some(source),
            _ => None,
        };
        let untouched = copy.filter(|copy| upper::is_untouched(child.path(), copy.modified));
        if untouched.is_some_and(|copy| self.is_open_for_writing(&copy)) {
            // If it were replaced or removed now, the next write would go to a file with no name.
            return Ok(());
        }
        match (real.zip(source), copy) {
            (Some((real, source)), copy) if copy.is_none() || untouched.is_some() => {
                if copy.is_some_and(|copy| self.is_newer(child, &real, source, copy.changed)) {
                    return Ok(());
                }
                if !request.may_wait {
                    return Err(Error::Wait);
                }
                let fillings = self.fillings(request, &policy, child, real, source)?;
                Ok(self.permit(request, Derive(child))?.fill(&self.store, &real, &fillings)?)
            }
            (None, Some(_)) if untouched.is_some() => {
                Ok(self.permit(request, Derive(child))?.remove(&self.store)?)
            }
            (None, Some(copy)) => match real {
                Some(real)
                    if self.consult(|monitor| child.is_superseded(monitor, &real, &copy)) =>
                {
                    Ok(self.permit(request, Derive(child))?.put_aside(&self.store)?)
                }
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    fn is_open_for_writing(&self, file: &Stat) -> bool {
        let nodes = self.nodes.lock();
        let handles = nodes.find(&file.identity).map_or(&[][..], |node| nodes.handles(node));
        handles.iter().any(|handle| handle.is_write_only() || handle.is_read_write())
    }

    /// Whether a placeholder that was made at `made` is newer than all that it comes from.
    fn is_newer(
        &self,
        child: &ChildPath,
        real: &EntryStat,
        source: Source,
        made: std::time::SystemTime,
    ) -> bool {
        let policy = self.session.policy();
        let others = match source {
            Source::Project => [
                Index::of(child.path(), policy.home()).and_then(|index| index.changed()),
                self.template(child).map(|(_, template)| template.stat.changed),
            ],
            Source::AgentIndex if real.stat.file_type == FileType::RegularFile => [None, None],
            // These are small, and depend on more than is worth watching.
            Source::AgentIndex | Source::GitConfig | Source::GitExclude => return false,
        };
        others.into_iter().flatten().chain([real.stat.changed]).all(|changed| changed < made)
    }

    fn fillings(
        &self,
        request: &Request,
        policy: &Policy,
        child: &ChildPath,
        real: EntryStat,
        source: Source,
    ) -> Result<Vec<Filling>> {
        let path = child.path();
        let root = policy.project().map_or(path, |project| &project.root);
        let readable = || {
            let is_present =
                |target: &PathBuf| presence(policy, Place::real(target)) != Presence::Absent;
            let Some(target) = placeholder::owners_file(policy, path).filter(is_present) else {
                return Ok(None);
            };
            let may_read = self.reads_freely([Place::real(&target)].into_iter())?;
            Ok::<_, Error>(may_read.then(|| files::read_judged(&target, MAX_BYTES).ok()).flatten())
        };
        let contents = match source {
            Source::Project => {
                let staged = self.staged(policy, path)?;
                if real.stat.is_dir() || staged.iter().any(|file| file.path == path) {
                    return Ok(staged);
                }
                let read =
                    |(template, found)| self.contents_of(request, &Object::at(template, found));
                self.template(child).map(read).transpose()?
            }
            Source::GitExclude => {
                Some(placeholder::git_exclude(policy, &readable()?.unwrap_or_default()))
            }
            Source::GitConfig => placeholder::git_config(policy, path, root).map(|it| it.text),
            Source::AgentIndex => {
                let filtered = |text: Vec<u8>| placeholder::agent_index(path, &text, root);
                // An agent starts afresh without its settings, and not with an empty file.
                let Some(text) = readable()?.and_then(filtered) else { return Ok(Vec::new()) };
                Some(text)
            }
        };
        let (path, contents) = (path.to_owned(), contents.unwrap_or_default());
        Ok(vec![Filling { path, contents, is_symlink: false, is_executable: false }])
    }

    /// Git's versions of the files at or below `path`, as far as the session could have git show them.
    fn staged(&self, policy: &Policy, path: &Path) -> Result<Vec<Filling>> {
        let files = Index::of(path, policy.home()).and_then(|index| {
            index
                .files_at(path)
                .inspect_err(|error| log::debug!("no placeholder from git: {error}"))
                .ok()
        });
        let mut readable = Vec::new();
        for Staged { path, contents, is_symlink, is_executable, objects } in
            files.unwrap_or_default()
        {
            let places = objects
                .iter()
                .map(|(file, inode)| Place { inode: Some(*inode), ..Place::real(file.as_ref()) });
            if self.reads_freely(places)? {
                readable.push(Filling { path: path.into(), contents, is_symlink, is_executable });
            }
        }
        Ok(readable)
    }

    fn template(&self, child: &ChildPath) -> Option<(ChildPath, EntryStat)> {
        let policy = self.session.policy();
        templates_of(child.path()).into_iter().find_map(|path| {
            let template = child.sibling(path.file_name()?).ok()?;
            let found = self.find(&template).ok()??;
            let is_usable = found.stat.file_type == FileType::RegularFile
                && found.stat.size <= MAX_BYTES
                && presence(&policy, Place::real(&path)) == Presence::Real
                && self.reads_freely([Place::real(&path)].into_iter()).is_ok_and(|may| may);
            is_usable.then_some((template, found))
        })
    }

    fn reads_freely<'p>(&self, places: impl Iterator<Item = Place<'p>>) -> Result<bool> {
        match self.consult(|monitor| monitor.reads_freely(places)) {
            Err(Objection::Unread(questions)) => Err(Error::Unread(questions)),
            answer => Ok(answer == Ok(true)),
        }
    }
}
