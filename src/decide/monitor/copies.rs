//! Git's objects are copies: reading one is reading the highest file that its repository holds.
//!
//! Only reads go by that level. A write still goes by the path's, so when the owner purges a secret from
//! the history, nothing else in the store is above the level that it drops to.
//!
//! A repository is read before a session changes anything that says what its objects are copies of, and
//! what was learnt is kept for as long as the copy exists. So no change lowers anything.

use std::path::Path;

use super::history::{Contents, Question, Repository, Scope, has_owners_word};
use super::object::{Object, WriteTarget};
use super::object_store::{Role, StorePath};
use super::{Cause, Kind, Monitor, Objection, Place, Reason, Verdict};
use crate::os::text::printable;

impl Monitor<'_> {
    /// What reading the objects at or below `path` raises to, where that is above the path's level.
    pub fn copies_at(&self, path: &Path) -> Result<Option<Cause>, Objection> {
        if StorePath::of(path).is_some_and(|file| file.role == Role::Object) {
            return self.copies_in(&self.object(Place::real(path)));
        }
        let dirs = path.ancestors().filter_map(StorePath::of);
        let mut dirs = dirs.filter(|dir| dir.role == Role::Directory && self.is_judged(dir));
        let Some(dir) = dirs.next() else { return Ok(None) };
        let contents = self.ask(dir.repository(), Scope::Every, false)?;
        Ok(self.cause_above(&self.object(Place::real(path)), dir.git_dir, &contents))
    }

    /// Git opens a repository's index some time before its objects. These must be answered by then.
    pub fn questions_after(&self, opened: &Path) -> Option<Vec<Question>> {
        let is_index = opened.as_os_str().as_encoded_bytes().ends_with(b"/.git/index");
        let may_rise = is_index && !self.highest_label().flows_to(self.subject.taint);
        match may_rise.then(|| self.copies_at(&opened.with_file_name("objects")))? {
            Err(Objection::Unread(questions)) => Some(questions),
            _ => None,
        }
    }

    /// What reading this file raises to, where that is above the level of its path.
    pub(super) fn copies_in(&self, object: &Object) -> Result<Option<Cause>, Objection> {
        let Place { path, inode, is_dir, upper, .. } = object.place;
        if is_dir || upper {
            return Ok(None);
        }
        self.follow_pointer(object, false)?;
        let Some(file) = StorePath::of(path) else { return Ok(None) };
        let holds_contents =
            file.role == Role::Object || (file.role == Role::Temporary && inode.is_some());
        if !holds_contents
            || self.was_created_here(object)
            || has_owners_word(self.policy, file.git_dir)
        {
            return Ok(None);
        }
        let contents = match file.role {
            Role::Object => self.ask(file.repository(), file.scope(inode), false)?,
            _ if self.history.is_repository(file.git_dir) => Contents::Unfinished,
            _ => Contents::Plain,
        };
        Ok(self.cause_above(object, file.git_dir, &contents))
    }

    /// Putting judged contents at one of git's files, where `replaces` says that they replace the owner's.
    pub fn replace_git_file(&self, place: Place, replaces: bool) -> Verdict {
        self.preserves_evidence(&self.object(place), replaces)
    }

    /// Has the repository read before a change that could hide what it holds. One that cannot be read
    /// allows only changes that destroy nothing.
    pub(super) fn preserves_evidence(&self, object: &Object, destroys: bool) -> Verdict {
        if object.write_target == WriteTarget::Upper || object.place.is_dir {
            return Ok(());
        }
        self.follow_pointer(object, true)?;
        let Place { path, inode, .. } = object.place;
        let file = StorePath::of(path).filter(|file| file.role != Role::Directory);
        let Some(file) = file.filter(|file| !self.was_created_here(object) && self.is_judged(file))
        else {
            return Ok(());
        };
        let is_listed = inode.is_some() && matches!(file.role, Role::Object | Role::PackIndex);
        let scope = if is_listed { file.scope(inode) } else { Scope::Every };
        match self.ask(file.repository(), scope, true)? {
            contents @ Contents::Unreadable(_) if destroys && file.role != Role::Temporary => {
                refuse(Reason::Guarded, self.cause_above(object, file.git_dir, &contents))
            }
            _ => Ok(()),
        }
    }

    /// A symlink here would make the owner's git write objects where they are not known for copies.
    pub(super) fn keeps_store_in_place(&self, entry: &Object, kind: Kind) -> Verdict {
        match (kind == Kind::Symlink).then(|| self.store_directory(entry)).flatten() {
            Some(dir) => Err(Objection::Deny(Reason::Guarded, entry.cause_in_store(dir))),
            None => Ok(()),
        }
    }

    /// A rename may not take copies to where they would count for less.
    pub(super) fn moves_copies(&self, from: &Object, to: &Object) -> Verdict {
        if from.write_target == WriteTarget::Upper {
            return Ok(());
        }
        if !from.place.is_dir {
            let copies = self.copies_in(from)?;
            return refuse(
                Reason::MovesDown,
                copies.filter(|cause| !cause.label.flows_to(to.class.label())),
            );
        }
        // Git moves none of these. Out of its place, what one holds would no longer be known for a copy,
        // and one that is moved into place could bring symlinks.
        for end in [from, to] {
            if let Some(dir) = self.store_directory(end) {
                return Err(Objection::Deny(Reason::Guarded, end.cause_in_store(dir)));
            }
        }
        let path = from.place.path;
        let is_in_git_dir = path.iter().any(|name| name == ".git");
        if !(from.class.on_rule_path || to.class.on_rule_path || is_in_git_dir) {
            return Ok(());
        }
        let repositories = self.history.repositories_at(path).into_iter();
        let questions = repositories
            .filter(|repository| !has_owners_word(self.policy, &repository.git_dir))
            .map(|repository| Question { repository, scope: Scope::Any, before_change: true });
        let (mut unread, mut lowered) = (Vec::new(), None);
        for question in questions {
            match self.history.contents(self.policy, &question) {
                None => unread.push(question),
                // A rule at the new place could be the owner's word for it, or an exception to a name.
                Some(contents) if to.class.on_rule_path => {
                    let cause = self.cause_above(to, &question.repository.git_dir, &contents);
                    lowered =
                        lowered.or(cause.map(|cause| Cause { object: printable(path), ..cause }));
                }
                Some(_) => {}
            }
        }
        if unread.is_empty() {
            refuse(Reason::MovesDown, lowered)
        } else {
            Err(Objection::Unread(unread))
        }
    }

    /// Under another name, a copy would not be known for one, and an index could be changed unseen.
    pub(super) fn links_copies(&self, source: &Object) -> Verdict {
        refuse(Reason::LinkAcrossLevels, self.copies_in(source)?)?;
        self.preserves_evidence(source, true)
    }

    /// A `.git` file may be all that says which work tree a repository has.
    fn follow_pointer(&self, object: &Object, before_change: bool) -> Verdict {
        let Place { path, inode, .. } = object.place;
        let is_pointer = path.as_os_str().as_encoded_bytes().ends_with(b"/.git") && inode.is_some();
        let repository =
            path.parent().filter(|_| is_pointer).and_then(|dir| self.history.repository_of(dir));
        match repository.filter(|repository| !has_owners_word(self.policy, &repository.git_dir)) {
            Some(repository) => self.ask(repository, Scope::Every, before_change).map(drop),
            None => Ok(()),
        }
    }

    fn store_directory<'o>(&self, entry: &Object<'o>) -> Option<&'o Path> {
        let dir = StorePath::of(entry.place.path).filter(|dir| dir.role == Role::Directory)?;
        (entry.write_target != WriteTarget::Upper && self.is_judged(&dir)).then_some(dir.git_dir)
    }

    fn ask(
        &self,
        repository: Repository,
        scope: Scope,
        before_change: bool,
    ) -> Result<Contents, Objection> {
        let question = Question { repository, scope, before_change };
        self.history
            .contents(self.policy, &question)
            .ok_or_else(|| Objection::Unread(vec![question]))
    }

    fn cause_above(&self, object: &Object, git_dir: &Path, contents: &Contents) -> Option<Cause> {
        let label = contents.label(self.highest_label()).join(object.class.label());
        (label != object.class.label()).then(|| Cause {
            object: printable(object.place.path),
            label,
            rule: format!("{contents}, or give {} a rule of its own", printable(git_dir)),
        })
    }

    fn is_judged(&self, path: &StorePath) -> bool {
        !has_owners_word(self.policy, path.git_dir) && self.history.is_repository(path.git_dir)
    }

    fn was_created_here(&self, object: &Object) -> bool {
        object.place.inode.is_some_and(|inode| self.history.was_created_here(inode))
    }
}

impl StorePath<'_> {
    fn repository(&self) -> Repository {
        Repository { git_dir: self.git_dir.to_owned(), work_tree: None }
    }

    fn scope(&self, inode: Option<(u64, u64)>) -> Scope {
        Scope::File(self.name.to_owned(), inode.map(|(_, number)| number))
    }
}

impl Object<'_> {
    fn cause_in_store(&self, git_dir: &Path) -> Cause {
        let rule = format!("git's objects must stay in their place in {}", printable(git_dir));
        Cause { rule, ..self.cause() }
    }
}

fn refuse(reason: Reason, cause: Option<Cause>) -> Verdict {
    cause.map_or(Ok(()), |cause| Err(Objection::Deny(reason, cause)))
}
