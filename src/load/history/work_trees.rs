//! The directories that a repository's paths may stand in, and the repositories that it shares objects with.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::disk::{Dir, Stamps, if_present};
use super::listing::Listing;
use super::locate;
use crate::decide::monitor::Repository;
use crate::decide::policy::Policy;
use crate::load::config::real_path;
use crate::load::git::files;
use crate::os::real;
use crate::os::text::printable;

/// The most linked work trees, and the most repositories that one shares objects with.
const MAX_RELATIVES: usize = 1000;
/// How many directories each read looks at for work trees that point to the repository.
const QUICK_SEARCH: usize = 256;
/// The same for the first read under a policy, and how far below each rule that one looks.
const FULL_SEARCH: usize = 50_000;
const SEARCH_DEPTH: usize = 4;

/// What a repository says of itself.
#[derive(Default)]
pub(super) struct Description {
    pub hash: Option<gix_hash::Kind>,
    /// The directory that holds `.git`, or else the git directory itself.
    pub location: PathBuf,
    /// Work trees that its files point to.
    pub work_trees: Vec<PathBuf>,
    /// The directories, relative to the git directory, that may hold an index.
    pub index_dirs: Vec<String>,
    /// The git directories that its alternates name.
    pub lenders: Vec<PathBuf>,
    /// The local repository that it was cloned from.
    origin: Option<PathBuf>,
    /// Of each file that the above was read from, taken before it was read.
    pub stamps: Stamps,
}

impl Description {
    pub fn read(git_dir: &Path) -> Result<Self> {
        let dir = Dir::open(git_dir)?;
        let location = git_dir.parent().filter(|_| git_dir.ends_with(".git")).unwrap_or(git_dir);
        let mut this = Self {
            location: location.to_owned(),
            index_dirs: vec![String::new()],
            ..Self::default()
        };
        for name in ["objects", "worktrees"] {
            this.stamp(&dir, name)?;
        }
        for name in ["config", "config.worktree"] {
            if let Some(text) = this.text(&dir, git_dir, name)? {
                this.add_config(git_dir, &text)
                    .with_context(|| format!("its {name} is damaged"))?;
            }
        }
        let linked = dir.names_in("worktrees").context("its work trees cannot be listed")?;
        ensure!(linked.len() <= MAX_RELATIVES, "it has over {MAX_RELATIVES} work trees");
        for name in linked {
            let name = name.to_str().context("a work tree's name is not UTF-8")?;
            let own = format!("worktrees/{name}/");
            if !dir.metadata(own.trim_end_matches('/')).is_ok_and(|entry| entry.is_file()) {
                let pointer = this.text(&dir, git_dir, &format!("{own}gitdir"))?;
                let dot_git =
                    pointer.and_then(|text| resolve(&git_dir.join(&own), text.trim_ascii_end()));
                this.work_trees
                    .extend(dot_git.as_deref().and_then(Path::parent).map(Path::to_owned));
                this.index_dirs.push(own);
            }
        }
        for own in this.index_dirs.clone() {
            this.stamp(&dir, &format!("{own}index"))?;
        }
        let alternates = this.text(&dir, git_dir, "objects/info/alternates")?.unwrap_or_default();
        for line in alternates.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"#")) {
            let line =
                gix_quote::ansi_c::undo(line.into()).map_or(line.into(), |(line, _)| line.to_vec());
            let objects = resolve(&git_dir.join("objects"), &line);
            let objects = objects
                .filter(|objects| objects.ends_with("objects") && real::open(objects).is_ok());
            this.lenders.extend(objects.as_deref().and_then(Path::parent).map(Path::to_owned));
        }
        Ok(this)
    }

    fn add_config(&mut self, git_dir: &Path, text: &[u8]) -> Result<()> {
        let config = gix_config::File::from_bytes_no_includes(
            text,
            gix_config::file::Metadata::api(),
            Default::default(),
        )
        .map_err(|error| anyhow!("{error}"))?;
        let format = config.string("extensions.objectformat");
        let is_sha256 = format.is_some_and(|format| format.eq_ignore_ascii_case(b"sha256"));
        self.hash = self.hash.or(is_sha256.then_some(gix_hash::Kind::Sha256));
        self.work_trees
            .extend(config.string("core.worktree").and_then(|path| resolve(git_dir, &path)));
        let origin = config.string("remote.origin.url").filter(|url| url.starts_with(b"/"));
        self.origin = self.origin.take().or(origin.and_then(|path| resolve(git_dir, &path)));
        Ok(())
    }

    fn stamp(&mut self, dir: &Dir, name: &str) -> Result<bool> {
        let stamp =
            dir.stamp(name).with_context(|| format!("{} cannot be examined", printable(name)))?;
        self.stamps.insert(name.to_owned(), stamp);
        Ok(stamp.is_some())
    }

    fn text(&mut self, dir: &Dir, git_dir: &Path, name: &str) -> Result<Option<Vec<u8>>> {
        if !self.stamp(dir, name)? {
            return Ok(None);
        }
        if_present(files::read(&git_dir.join(name), files::MAX_TEXT))
            .with_context(|| format!("{} cannot be read", printable(name)))
    }

    fn has_work_tree(&self, git_dir: &Path) -> bool {
        self.location != git_dir || self.work_trees.len() >= self.index_dirs.len()
    }
}

fn resolve(base: &Path, path: &[u8]) -> Option<PathBuf> {
    real_path(&base.join(OsStr::from_bytes(path)), |_| true).ok().filter(|_| !path.is_empty())
}

/// How a directory bears on a repository. Weakest first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub(super) enum Bearing {
    /// Only the rules for what lies in it count: the repository was there once, or lends to a clone there.
    Rules,
    /// Objects are made there, so its own level counts too.
    Source,
}

pub(super) type WorkTrees = BTreeMap<PathBuf, Bearing>;

/// A repository's work trees, and the git directories whose objects it borrows.
pub(super) struct Relatives<'a> {
    policy: &'a Policy,
    pub work_trees: WorkTrees,
    pub lenders: BTreeSet<PathBuf>,
    visited: BTreeSet<PathBuf>,
}

impl<'a> Relatives<'a> {
    /// `is_first` says that the repository has not been searched for under these rules.
    pub fn find(
        policy: &'a Policy,
        own: &Listing,
        description: &Description,
        is_first: bool,
    ) -> Result<Self> {
        let git_dir = &own.git_dir;
        let visited = BTreeSet::from([git_dir.clone()]);
        let mut this =
            Self { policy, work_trees: WorkTrees::new(), lenders: BTreeSet::new(), visited };
        this.add(&description.location, Bearing::Rules);
        this.add_sources(description, own, true)?;

        let has_work_tree = description.has_work_tree(git_dir);
        let depth =
            if is_first && (!has_work_tree || !own.linked.is_empty()) { SEARCH_DEPTH } else { 0 };
        let mut is_pointed_to = has_work_tree;
        for Repository { git_dir: other, work_tree } in search(policy, is_first, depth) {
            let place = work_tree.unwrap_or_else(|| other.clone());
            if other == *git_dir {
                is_pointed_to |= place != other;
                this.add_work_tree(&place, description);
            } else if was_linked_from(own, &other) {
                this.add_source(&other, own, false)?;
            } else if policy.classify(&place).on_rule_path
                && Description::read(&other).is_ok_and(|other| other.lenders.contains(git_dir))
            {
                this.add(&place, Bearing::Rules);
            }
        }
        // People keep their dotfiles in a bare repository, and name the work tree in an alias.
        if !is_pointed_to && description.stamps.get("index").is_some_and(Option::is_some) {
            this.add(policy.home(), Bearing::Rules);
        }
        Ok(this)
    }

    /// Adds a directory whose `.git` leads to the repository.
    pub fn add_work_tree(&mut self, path: &Path, description: &Description) {
        if path != description.location {
            self.add(path, Bearing::Source);
        }
    }

    fn add(&mut self, path: &Path, bearing: Bearing) {
        // A work tree that a run made in its own /tmp is no real place, so the default does not apply.
        let class = self.policy.classify(path);
        let is_real =
            class.rule.key.is_some() || !class.compartments.is_empty() || real::open(path).is_ok();
        let known = self.work_trees.entry(path.to_owned()).or_insert(Bearing::Rules);
        if is_real {
            *known = bearing.max(*known);
        }
    }

    fn add_sources(
        &mut self,
        description: &Description,
        own: &Listing,
        borrows: bool,
    ) -> Result<()> {
        description.work_trees.iter().for_each(|path| self.add_work_tree(path, description));
        description.lenders.iter().try_for_each(|lender| self.add_source(lender, own, borrows))?;
        let origin =
            description.origin.as_deref().filter(|_| !own.linked.is_empty()).and_then(|path| {
                locate::repository_of(path)
                    .map(|found| found.git_dir)
                    .or_else(|| locate::store_of(path))
            });
        match origin.filter(|origin| was_linked_from(own, origin)) {
            Some(origin) => self.add_source(&origin, own, false),
            None => Ok(()),
        }
    }

    fn add_source(&mut self, git_dir: &Path, own: &Listing, borrows: bool) -> Result<()> {
        if !self.visited.insert(git_dir.to_owned()) {
            return Ok(());
        }
        ensure!(
            self.visited.len() <= MAX_RELATIVES,
            "it shares objects with over {MAX_RELATIVES} repositories"
        );
        let description = Description::read(git_dir).with_context(|| {
            format!("{}, whose objects it shares, cannot be read", printable(git_dir))
        })?;
        self.add(&description.location, Bearing::Source);
        self.add(git_dir, Bearing::Source);
        if borrows {
            self.lenders.insert(git_dir.to_owned());
        }
        self.add_sources(&description, own, borrows)
    }
}

/// Whether the two share a file, and `other` had it first. A clone in a higher place does not raise what
/// it was cloned from.
fn was_linked_from(own: &Listing, other: &Path) -> bool {
    let Some(other) =
        Some(other).filter(|_| !own.linked.is_empty()).and_then(|dir| Dir::open(dir).ok())
    else {
        return false;
    };
    let born = |dir: &Dir| dir.metadata("objects").and_then(|objects| objects.created()).ok();
    let identity = |dir: &Dir, name| dir.metadata(name).ok().map(|file| (file.dev(), file.ino()));
    let is_shared = |name| {
        identity(&other, name).is_some_and(|theirs| Some(theirs) == identity(&own.dir, name))
    };
    born(&other).zip(born(&own.dir)).is_none_or(|(theirs, ours)| theirs <= ours)
        && own.linked.iter().any(is_shared)
}

/// The repositories at and above the owner's rules and compartments, and down to `depth` below them. Nothing in a
/// separate git directory, a lender or a linked clone need point to these.
fn search(policy: &Policy, is_first: bool, depth: usize) -> Vec<Repository> {
    let rules = policy.path_rules();
    let compartments = policy.compartment_places();
    let stated =
        rules.iter().filter(|(_, rule)| rule.origin.is_stated()).map(|(path, _)| path.as_path());
    let stated = stated.chain(compartments.iter().map(|(path, _)| path.as_path()));
    let above: BTreeSet<_> =
        stated.clone().flat_map(Path::ancestors).chain([policy.home()]).collect();
    let stated: BTreeSet<_> = stated.collect();
    let start = |path: &Path| (path.to_owned(), if stated.contains(path) { depth } else { 0 });
    let mut pending: VecDeque<_> = above.into_iter().map(start).collect();
    let limit = if is_first { FULL_SEARCH } else { QUICK_SEARCH };
    let mut found = Vec::new();
    for _ in 0..limit {
        let Some((path, depth)) = pending.pop_front() else { break };
        let Ok(dir) = Dir::open(&path) else { continue };
        if dir.metadata(".git").is_ok() {
            found.extend(locate::repository_of(&path));
        } else if dir.child("objects").is_ok() && locate::is_repository(&path) {
            found.push(Repository { git_dir: path, work_tree: None });
        } else if let Some(depth) = depth.checked_sub(1) {
            let entries = dir.entries().into_iter().flatten().flatten();
            let dirs = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            let room = limit.saturating_sub(pending.len());
            pending.extend(dirs.take(room).map(|entry| (path.join(entry.file_name()), depth)));
        }
    }
    found
}
