//! Bringing a name of the upper layer up to date as it is looked up: making its placeholder, making that
//! again if its source has changed, or putting aside a copy that the owner's file has superseded.
//!
//! Nothing here runs as a run starts, so a project's size costs nothing.

use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::store::{ChildPath, Derive, Dir, EntryStat, Filling, Object, Stat};
use super::{Error, Request, Result, Vfs};
use crate::decide::monitor::{
    Monitor, Objection, Place, Presence, Source, Verdict, is_derived, presence, templates_of,
};
use crate::decide::policy::Policy;
use crate::decide::policy::key_files::KeyFile;
use crate::decide::policy::registries::Format;
use crate::enforce::session::Action;
use crate::enforce::state::upper;
use crate::load::git::files;
use crate::load::history::{Index, MAX_BYTES, Staged};
use crate::load::package_settings;
use crate::load::placeholder;

/// Reading the owner's file that a placeholder is made from.
struct ReadOriginal<'a>(&'a Path);

impl Action for ReadOriginal<'_> {
    fn verdict(&self, monitor: &Monitor) -> Verdict {
        monitor.read(Place::real(self.0))
    }
}

impl Vfs {
    /// Whether the kernel must soon ask about this file again, because no event would tell of a change.
    pub(super) fn is_derived(&self, dir: &Dir, child: &ChildPath) -> bool {
        self.is_confined()
            && self.consult(|monitor| {
                (monitor.policy.project().is_some() || dir.has_private_entries())
                    && is_derived(monitor.policy, child.path())
            })
    }

    pub(super) fn derive(&self, request: &Request, child: &ChildPath) -> Result<()> {
        let policy = self.session.policy();
        let (real, mut copy) = self.store.both_layers(child)?;
        let source = match real.map(|real| child.presence(&real, &policy)) {
            Some(Presence::Placeholder(source)) => Some(source),
            _ => None,
        };
        let untouched = copy.filter(|copy| upper::is_untouched(child.path(), copy.modified));
        if untouched.is_some_and(|copy| self.is_open_for_writing(&copy)) {
            // If it were replaced or removed now, the next write would go to a file with no name.
            return Ok(());
        }
        if let (Some(real), Some(own), None) = (real, copy, untouched)
            && self.consult(|monitor| child.is_superseded(monitor, &real, &own))
        {
            self.permit(request, Derive(child))?.put_aside(&self.store)?;
            copy = None;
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
            Source::AgentIndex
            | Source::GitConfig
            | Source::GitExclude
            | Source::Keys
            | Source::PackageSettings(_) => {
                return false;
            }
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
            Source::PackageSettings(format) => {
                let Some(text) = self.package_settings(request, policy, path, format)? else {
                    return Ok(Vec::new());
                };
                Some(text.into_bytes())
            }
            Source::AgentIndex | Source::Keys => {
                let mut text = match policy.environment().key_file_at(path) {
                    Some(file) => self.without_keys(request, policy, path, file)?,
                    None => readable()?,
                };
                if source == Source::AgentIndex {
                    text = text.and_then(|text| placeholder::agent_index(path, &text, root));
                }
                // An agent starts afresh without its settings, and not with an empty file.
                let Some(text) = text else { return Ok(Vec::new()) };
                Some(text)
            }
        };
        let (path, contents) = (path.to_owned(), contents.unwrap_or_default());
        Ok(vec![Filling { path, contents, is_symlink: false, is_executable: false }])
    }

    /// A placeholder reads as PUBLIC, so the raise for the owner's settings in it comes as it is made.
    fn raise_for(&self, request: &Request, target: &Path) -> Result<()> {
        let original = ReadOriginal(target);
        if !matches!(self.consult(|monitor| original.verdict(monitor)), Err(Objection::Deny(..))) {
            drop(self.permit(request, original)?);
        }
        Ok(())
    }

    /// The owner's `file` at `path`, as a run is shown it.
    fn without_keys(
        &self,
        request: &Request,
        policy: &Policy,
        path: &Path,
        file: &'static KeyFile,
    ) -> Result<Option<Vec<u8>>> {
        let Some(target) = placeholder::owners_file(policy, path) else { return Ok(None) };
        if file.keeps_rest {
            self.raise_for(request, &target)?;
        }
        let may_read = self.reads_freely([Place::real(&target)].into_iter())?;
        let text = placeholder::read_settings(&target);
        Ok(text.and_then(|text| placeholder::key_file(policy, file, &text, may_read)))
    }

    fn package_settings(
        &self,
        request: &Request,
        policy: &Policy,
        path: &Path,
        format: Format,
    ) -> Result<Option<String>> {
        let Some(target) = placeholder::owners_file(policy, path) else { return Ok(None) };
        if policy.project().is_none() {
            self.raise_for(request, &target)?;
        }
        let show = match self.reads_freely([path, &target].map(Place::real).into_iter())? {
            true if policy.project().is_none() => package_settings::for_plain_run,
            true => package_settings::without_credentials,
            false => package_settings::addresses,
        };
        Ok(files::read_judged(&target, files::MAX_TEXT)
            .ok()
            .and_then(|it| show(policy, format, &it)))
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
