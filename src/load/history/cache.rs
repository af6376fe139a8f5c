//! What one process knows of repositories, and when that is out of date.

use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};

use super::disk::Dir;
use super::listing::Listing;
use super::message::{Findings, Reply, Request};
use super::{locate, record, supervise};
use crate::decide::monitor::{
    Contents, History, Objection, Question, Repository, Scope, StorePath, has_owners_word,
};
use crate::decide::policy::{LevelRules, Policy};
use crate::os::real;

/// A read looks at the index and the configuration no more often than this. They can only give new names
/// to contents that were already readable: new contents come in new files, which are always noticed.
const STAMP_TTL: Duration = Duration::from_millis(100);
/// How long an answer that no stamp can confirm is used: a failure, or a file that was not found.
const NEGATIVE_TTL: Duration = Duration::from_secs(1);
/// How many repositories, and files of each, are remembered.
const MAX_REPOSITORIES: usize = 5000;
const MAX_FORMER_FILES: usize = 100_000;
/// How many of the files that the session created last are remembered. Each holds a descriptor.
const MAX_CREATED: usize = 128;
/// Only a repository that changes without pause needs so many reads for one answer.
const MAX_READS: usize = 16;

pub struct Repositories {
    state_dir: PathBuf,
    shows_progress: bool,
    entries: Mutex<foldhash::HashMap<PathBuf, Arc<Entry>>>,
    /// Device and inode numbers. The descriptor keeps the number from going to a file of the owner's.
    created: Mutex<VecDeque<((u64, u64), File)>>,
}

#[derive(Default)]
struct Entry {
    /// Held while a reader runs, so that requests which wait for one repository share one reader.
    reading: Mutex<()>,
    known: Mutex<Option<Known>>,
}

struct Known {
    policy: Arc<Policy>,
    reply: Reply,
    /// The work trees that the reader has been told of.
    work_trees: Vec<PathBuf>,
    /// The files that were asked about and not found.
    missing: Vec<(Scope, Instant)>,
    read_at: Instant,
    confirmed_at: Instant,
}

impl Repositories {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            state_dir: state_dir.to_owned(),
            shows_progress: false,
            entries: Mutex::default(),
            created: Mutex::default(),
        }
    }

    /// Has a long read show its progress on standard error.
    #[must_use]
    pub fn showing_progress(self, shows_progress: bool) -> Self {
        Self { shows_progress, ..self }
    }

    /// Reads what it takes to answer the questions. It can take minutes, so hold no lock.
    pub fn read(&self, policy: &Arc<Policy>, questions: &[Question]) {
        for question in questions {
            let entry = self.entry(&question.repository.git_dir);
            let _reading = entry.reading.lock();
            if self.contents(policy, question).is_none() {
                let reply = supervise::run_reader(self.request(policy, &question.repository));
                let mut known = entry.known.lock();
                let earlier = known.take().filter(|earlier| Arc::ptr_eq(&earlier.policy, policy));
                *known = Some(Known::new(policy, reply, question, earlier));
            }
        }
    }

    /// Asks the monitor a question, and reads the repositories that it needs for the answer.
    pub fn settle<T>(
        &self,
        policy: &Arc<Policy>,
        ask: impl Fn() -> Result<T, Objection>,
    ) -> Result<T, Objection> {
        for _ in 0..MAX_READS {
            match ask() {
                Err(Objection::Unread(questions)) => self.read(policy, &questions),
                answer => return answer,
            }
        }
        ask()
    }

    /// Reads a repository, and gives the highest that any of its objects holds.
    pub fn highest(&self, policy: &Arc<Policy>, repository: Repository) -> Contents {
        if has_owners_word(policy, &repository.git_dir) {
            return Contents::Plain;
        }
        let question = Question { repository, scope: Scope::Any, before_change: false };
        self.read(policy, std::slice::from_ref(&question));
        self.contents(policy, &question).unwrap_or(Contents::Unfinished)
    }

    /// Whether any session has read the repository before.
    pub fn has_record(&self, repository: &Repository) -> bool {
        let objects = Dir::open(&repository.git_dir).and_then(|dir| dir.metadata("objects"));
        objects.is_ok_and(|objects| record::exists(&self.state_dir, &objects))
    }

    /// Notes that the session has just created the file at `path`, if that is one of git's.
    pub fn note_created(&self, path: &Path, file: impl AsFd) {
        if StorePath::of(path).is_none() {
            return;
        }
        // A duplicate of the descriptor itself would keep the file open for writing, and keep its locks.
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let Ok(pin) = rustix::fs::open(real::proc_path(&file), flags, Mode::empty()) else {
            return;
        };
        let pin = File::from(pin);
        let Ok(inode) = pin.metadata().map(|file| (file.dev(), file.ino())) else { return };
        let mut created = self.created.lock();
        created.push_front((inode, pin));
        created.truncate(MAX_CREATED);
    }

    /// Closes the descriptors of created files, so that they keep no disk busy.
    pub fn forget_created(&self) {
        self.created.lock().clear();
    }

    fn entry(&self, git_dir: &Path) -> Arc<Entry> {
        let mut entries = self.entries.lock();
        if entries.len() >= MAX_REPOSITORIES {
            entries.retain(|_, entry| Arc::strong_count(entry) > 1);
        }
        Arc::clone(entries.entry(git_dir.to_owned()).or_default())
    }

    fn request(&self, policy: &Policy, repository: &Repository) -> Request {
        Request {
            rules: LevelRules::of(policy),
            state_dir: self.state_dir.clone().into(),
            git_dir: repository.git_dir.clone().into(),
            work_tree: repository.work_tree.clone().map(Into::into),
            progress: self.shows_progress,
        }
    }

    /// Whether nobody but this session has changed what the findings were read from.
    fn is_current(&self, git_dir: &Path, findings: &Findings) -> bool {
        let Ok(dir) = Dir::open(git_dir) else { return true };
        findings.stamps.iter().all(|(name, stamp)| {
            let is_ours = || {
                dir.metadata(name).is_ok_and(|file| self.was_created_here((file.dev(), file.ino())))
            };
            dir.stamp(name).is_ok_and(|now| now == *stamp) || is_ours()
        })
    }
}

impl History for Repositories {
    fn was_created_here(&self, inode: (u64, u64)) -> bool {
        self.created.lock().iter().any(|(known, _)| *known == inode)
    }

    fn is_repository(&self, git_dir: &Path) -> bool {
        locate::is_repository(git_dir)
    }

    fn repository_of(&self, work_tree: &Path) -> Option<Repository> {
        locate::repository_of(work_tree)
    }

    fn repositories_at(&self, dir: &Path) -> Vec<Repository> {
        locate::repositories_at(dir)
    }

    fn contents(&self, policy: &Policy, question: &Question) -> Option<Contents> {
        let Repository { git_dir, work_tree } = &question.repository;
        let entry = self.entries.lock().get(git_dir).cloned();
        // A directory that is no repository needs no reader, and `git init` has none until `objects` exists.
        let without_store = || (!locate::has_store(git_dir)).then_some(Contents::Plain);
        let Some(entry) = entry else { return without_store() };
        let mut known = entry.known.lock();
        let Some(known) = known.as_mut().filter(|known| std::ptr::eq(&*known.policy, policy))
        else {
            return without_store();
        };
        let findings = match &known.reply {
            Ok(Some(findings)) => findings,
            Ok(None) => return without_store(),
            Err(why) => {
                return (known.read_at.elapsed() < NEGATIVE_TTL)
                    .then(|| Contents::Unreadable(why.clone()));
            }
        };
        if work_tree.as_ref().is_some_and(|tree| !known.work_trees.contains(tree)) {
            return None;
        }
        if question.before_change || known.confirmed_at.elapsed() >= STAMP_TTL {
            if !self.is_current(git_dir, findings) {
                return None;
            }
            known.confirmed_at = Instant::now();
        }
        // No stamp shows a new file of objects, and this question names none that could be missed.
        if question.scope == Scope::Any
            && !Listing::of(git_dir).is_ok_and(|now| now.inodes() == findings.files)
        {
            return None;
        }
        findings.answer(&question.scope).or_else(|| {
            let is_missing = |(scope, at): &(Scope, Instant)| {
                *scope == question.scope && at.elapsed() < NEGATIVE_TTL
            };
            known.missing.iter().any(is_missing).then_some(Contents::Unfinished)
        })
    }
}

impl Known {
    fn new(
        policy: &Arc<Policy>,
        mut reply: Reply,
        question: &Question,
        earlier: Option<Self>,
    ) -> Self {
        let now = Instant::now();
        let (mut work_trees, mut missing) = (Vec::new(), Vec::new());
        if let (Ok(Some(findings)), Some(earlier)) = (&mut reply, earlier)
            && let Ok(Some(former)) = earlier.reply
            && former.stamps.get("objects") == findings.stamps.get("objects")
        {
            findings.keep_deleted(former);
            work_trees = earlier.work_trees;
            missing = earlier.missing;
            missing.retain(|(_, at)| at.elapsed() < NEGATIVE_TTL);
        }
        work_trees.extend(
            question.repository.work_tree.clone().filter(|tree| !work_trees.contains(tree)),
        );
        missing.push((question.scope.clone(), now));
        Self {
            policy: Arc::clone(policy),
            reply,
            work_trees,
            missing,
            read_at: now,
            confirmed_at: now,
        }
    }
}

impl Findings {
    /// `None` for a file that was not read.
    fn answer(&self, scope: &Scope) -> Option<Contents> {
        let own = match scope {
            Scope::Every => None,
            Scope::Any => {
                let present = self.copies.iter().filter(|(name, _)| self.files.contains_key(*name));
                present.map(|(_, original)| original).max_by_key(|original| original.level)
            }
            Scope::File(name, inode) => {
                let name = name.to_str()?;
                let is_it = |known: &u64| inode.is_none_or(|inode| inode == *known);
                match self.deleted.get(name).filter(|(known, _)| is_it(known)) {
                    _ if self.files.get(name).is_some_and(is_it) => self.copies.get(name),
                    Some((_, original)) => original.as_ref(),
                    None => return None,
                }
            }
        };
        let highest = own.into_iter().chain(&self.every).max_by_key(|original| original.level);
        Some(highest.map_or(Contents::Plain, |original| Contents::Copy(original.clone())))
    }

    /// A file that `git gc` has deleted may still be open. It holds what it held.
    fn keep_deleted(&mut self, mut former: Self) {
        if former.deleted.len() < MAX_FORMER_FILES {
            self.deleted = std::mem::take(&mut former.deleted);
        }
        for (name, inode) in former.files {
            if self.files.get(&name) != Some(&inode) {
                let original = former.copies.remove(&name).into_iter().chain(former.every.clone());
                self.deleted.insert(name, (inode, original.max_by_key(|original| original.level)));
            }
        }
    }
}
