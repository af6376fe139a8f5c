//! The files that the owner's tools run or obey unasked. A run's change to one is held in its upper
//! layer. A mount has none, so it refuses a change to one of git's.
//!
//! A directory is never held: making one runs nothing. What would arrive with a renamed one is.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::object::{Object, WriteTarget};
use super::{GIT_DIR_ENTRIES, Kind, Monitor, Place, Reason, Reference, Verdict, is_named};
use crate::decide::paths;
use crate::decide::policy::{Class, Guard, Zone, wildcard_match};

/// The start of the names of the files that taintfs fills before it renames them into place.
pub const DRAFT: &str = ".taintfs-draft-";

/// What hook managers read from the top of a work tree when git runs a hook that they installed.
pub const HOOK_MANAGERS: [&str; 18] = [
    ".husky",
    ".pre-commit-config.yaml",
    ".pre-commit-config.yml",
    "prek.toml",
    ".overcommit.yml",
    ".git-hooks",
    ".lefthook",
    ".lefthook-local",
    "lefthook.yml",
    "lefthook.yaml",
    "lefthook.toml",
    "lefthook.json",
    ".lefthook.yml",
    ".lefthook.yaml",
    "lefthook-local.yml",
    ".lefthook-local.yml",
    ".lfsconfig",
    ".githooks",
];

/// The hooks of githooks(5) that run where a person works.
pub const HOOKS: [&str; 16] = [
    "applypatch-msg",
    "pre-applypatch",
    "post-applypatch",
    "pre-commit",
    "pre-merge-commit",
    "prepare-commit-msg",
    "commit-msg",
    "post-commit",
    "pre-rebase",
    "post-checkout",
    "post-merge",
    "pre-push",
    "reference-transaction",
    "pre-auto-gc",
    "post-rewrite",
    "post-index-change",
];

/// Project settings that start programs: a name, and the entries in it that do. With no entries
/// listed, all of it does.
const SETTINGS: [(&str, &[&str]); 27] = [
    // Coding agents
    (".mcp.json", &[]),
    (".claude", &["settings*.json", "hooks", "agents", "commands", "skills"]),
    (".codex", &[]),
    (".gemini", &["settings.json", "commands", "extensions", "hooks", "sandbox*"]),
    (
        ".cursor",
        &["mcp.json", "hooks.json", "hooks", "environment.json", "cli.json", "worktrees.json"],
    ),
    ("opencode.json", &[]),
    ("opencode.jsonc", &[]),
    (".opencode", &["opencode.json*", "package.json", "plugin*", "tool*", "command*"]),
    (".aider.conf.yml", &[]),
    (".github", &["hooks"]),
    (".kiro", &["hooks", "settings"]),
    (".roo", &["mcp.json"]),
    (".windsurf", &["hooks.json"]),
    // Editors
    (".vscode", &["tasks.json", "settings.json", "launch.json", "mcp.json"]),
    ("*.code-workspace", &[]),
    (".devcontainer", &[]),
    (".devcontainer.json", &[]),
    (".idea", &["workspace.xml", "runconfigurations", "startup.xml", "tools", "watchertasks.xml"]),
    (".zed", &["settings.json", "tasks.json", "debug.json"]),
    (".helix", &["languages.toml", "config.toml"]),
    (".exrc", &[]),
    (".nvimrc", &[]),
    (".nvim.lua", &[]),
    (".dir-locals*.el", &[]),
    // Shells, on entering the directory
    (".envrc", &[]),
    ("mise.toml", &[]),
    (".mise*.toml", &[]),
];

/// One of git's files whose changes land if their contents are harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitFile {
    Config,
    /// `.git`, where it points to the git directory.
    Pointer,
    CommonDir,
    Index,
    /// The steps of a rebase.
    Todo,
    /// A list of paths or options that git would use unchecked. Only an empty one is harmless.
    Blank,
}

/// Why a change is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Git runs or obeys it.
    Git,
    /// The same, unless its contents are harmless.
    Judged(GitFile),
    /// An agent, an editor or a shell does.
    Setting,
    /// It is in a directory on the owner's `PATH`.
    Program,
    /// The owner's file has a placeholder in the project.
    Placeholder,
}

/// What holds the file at this path inside a git directory. See gitrepository-layout(5).
pub fn hold_in_git_dir(path: &Path) -> Option<Hold> {
    let lower_case = path.as_os_str().as_bytes().to_ascii_lowercase();
    let mut names = lower_case.split(|&byte| byte == b'/');
    hold_by_first_names((names.next()?, names.next(), names.next()))
}

/// The names are in lower case.
fn hold_by_first_names(names: (&[u8], Option<&[u8]>, Option<&[u8]>)) -> Option<Hold> {
    Some(match names {
        (b"hooks", Some(name), None) if name.ends_with(b".sample") => return None,
        (b"hooks" | b"remotes" | b"branches", ..)
        | (b"objects", Some(b"info"), Some(b"alternates" | b"http-alternates"))
        | (b"rebase-merge", Some(b"strategy"), None)
        | (b"sequencer", Some(b"opts"), None) => Hold::Git,
        (b"config" | b"config.worktree", None, _) => Hold::Judged(GitFile::Config),
        (b"merge_rr", None, _) | (b"rebase-apply", Some(b"apply-opt"), None) => {
            Hold::Judged(GitFile::Blank)
        }
        (b"commondir", None, _) => Hold::Judged(GitFile::CommonDir),
        (b"rebase-merge", Some(b"git-rebase-todo"), None) => Hold::Judged(GitFile::Todo),
        (name, None, _) if name == b"index" || name.starts_with(b"sharedindex.") => {
            Hold::Judged(GitFile::Index)
        }
        _ => return None,
    })
}

/// The name, if a new entry at `path` could make its directory a git directory.
pub fn git_dir_entry(path: &Path) -> Option<&'static str> {
    let last = path.file_name()?;
    GIT_DIR_ENTRIES.into_iter().find(|name| last.eq_ignore_ascii_case(name))
}

impl<'a> Monitor<'a> {
    /// The object of a change that leaves an entry of this kind at the place.
    pub(super) fn object_to_change(&self, place: Place<'a>, kind: Kind) -> Object<'a> {
        let object = self.object_to_create(place, kind);
        let hold = self.hold_of(&object, kind);
        self.redirect(object, hold)
    }

    /// Git runs nothing for want of an index or a pointer. A missing configuration is held in a run,
    /// until the directory goes too. A mount could not wait for that.
    pub(super) fn object_to_remove(&self, place: Place<'a>) -> Object<'a> {
        let object = self.object(place);
        let hold = self.hold_of(&object, place.kind()).filter(|hold| match hold {
            Hold::Judged(file) => *file == GitFile::Config && self.run.is_some(),
            _ => true,
        });
        self.redirect(object, hold)
    }

    fn redirect(&self, object: Object<'a>, hold: Option<Hold>) -> Object<'a> {
        let write_target = match hold {
            _ if paths::name(object.place.path).starts_with(DRAFT.as_bytes()) => {
                WriteTarget::ReadOnly
            }
            None => object.write_target,
            Some(_) if self.run.is_some() => WriteTarget::Upper,
            Some(_) => WriteTarget::Refused,
        };
        Object { write_target, ..object }
    }

    fn hold_of(&self, object: &Object, kind: Kind) -> Option<Hold> {
        let Object { place, class, write_target } = object;
        match write_target {
            WriteTarget::Real if self.is_placeholder(object) => Some(Hold::Placeholder),
            _ if place.upper || kind == Kind::Directory => None,
            WriteTarget::Real => self.hold_by_path(place.path, class, kind),
            // Installers write to `~/.local/bin` and its like.
            WriteTarget::ReadOnly if class.zone == Zone::Dot => {
                self.is_on_path(place.path, false).then_some(Hold::Program)
            }
            _ => None,
        }
    }
}

impl Monitor<'_> {
    /// Whether an entry of this kind that is renamed to `place` is taken by its contents: they are held,
    /// or judged.
    pub fn takes_contents(&self, place: Place, kind: Kind) -> bool {
        let hold = self.hold_of(&self.object(place), kind);
        hold.is_some_and(|hold| self.run.is_some() || matches!(hold, Hold::Judged(_)))
    }

    /// The kind of git file at `place`, if harmless contents for it may be real.
    pub fn judged(&self, place: Place) -> Option<GitFile> {
        match self.hold_of(&self.object(place), place.kind()) {
            Some(Hold::Judged(file)) if self.land(place).is_ok() => Some(file),
            _ => None,
        }
    }

    /// Whether this is the symlink with which `git init` tries the filesystem. It leads to a sibling
    /// that git never reads. If it failed, git would check symlinks out as plain files.
    pub fn is_symlink_trial(&self, place: Place, target: &Path) -> bool {
        let object = self.object(place);
        target == Path::new("testing")
            && place
                .path
                .file_name()
                .is_some_and(|name| name.len() == 7 && name.as_bytes().starts_with(b"t"))
            && self.hold_of(&object, Kind::Other).is_none()
            && self.layout.shared_reference(place.path).is_none()
            && place.path.parent().is_some_and(|dir| self.layout.is_within_git_dir(dir))
            && !object.class.on_rule_path
            && self.land(place).is_ok()
    }

    /// Making a harmless change to a held file is a write to the real entry and its directory.
    pub fn land(&self, place: Place) -> Verdict {
        let entry = self.object(place);
        entry.refuse_if(entry.write_target == WriteTarget::Upper, Reason::ReadOnly)?;
        entry.refuse_if(entry.class.guard == Guard::Pinned, Reason::Guarded)?;
        self.change_name(&entry)
    }

    /// Any other change stays in the upper layer, at any taint.
    pub fn hold(&self, place: Place) -> Verdict {
        self.change(&self.redirect(self.object(place), Some(Hold::Git)))
    }

    /// A new entry would make a git directory of one whose files are not all harmless. A directory is
    /// refused: if `objects` were held, `mv` would go on to delete the only real copy of a history.
    pub fn complete_harmful_git_dir(&self, place: Place, kind: Kind) -> Verdict {
        self.hold(place)?;
        self.object(place).refuse_if(kind == Kind::Directory, Reason::RunsOutside)
    }

    /// Whether renaming the held file at `from` makes an ordinary, real file at `to`.
    pub fn renames_out_of_hold(&self, from: Place, to: Place) -> bool {
        self.writes_to_upper(from)
            && self.is_held_change(Place::real(from.path))
            && self.object_to_change(to, Kind::Other).write_target == WriteTarget::Real
    }

    /// Whether an entry of the upper layer at this place is a held change, and not a private copy.
    pub fn is_held_change(&self, place: Place) -> bool {
        !place.upper
            && self.object_to_create(place, Kind::Directory).write_target != WriteTarget::Upper
    }

    /// Whether removing the entry at `place` is real.
    pub fn removes_really(&self, place: Place) -> bool {
        self.object_to_remove(place).write_target != WriteTarget::Upper
    }

    /// Whether a file whose removal is held is really removed once its directory is.
    pub fn goes_with_directory(&self, place: Place) -> bool {
        let hold = self.hold_of(&self.object(place), Kind::Other);
        matches!(hold, None | Some(Hold::Judged(_))) && self.land(place).is_ok()
    }

    fn hold_by_path(&self, path: &Path, class: &Class, kind: Kind) -> Option<Hold> {
        let reference = match kind {
            Kind::Symlink => self.layout.shared_reference(path),
            _ => self.layout.reference(path),
        };
        let dir = paths::parent(path)?;
        let redirects = || reference.is_some() || self.layout.is_within_git_dir(dir);
        match self.hold_by_git_name(path) {
            _ if reference == Some(Reference::Obeyed) => Some(Hold::Git),
            Some(_) if kind == Kind::Symlink => Some(Hold::Git),
            Some(hold) => Some(hold),
            None if kind == Kind::Symlink && redirects() => Some(Hold::Git),
            None if self.run.is_none() => None,
            None if self.policy.environment().start_up_paths.contains(path) => Some(Hold::Setting),
            None if self.is_on_path(path, kind == Kind::Symlink) => Some(Hold::Program),
            None => lies_in_setting(path, class, kind == Kind::Symlink).then_some(Hold::Setting),
        }
    }

    fn hold_by_git_name(&self, path: &Path) -> Option<Hold> {
        let dir = paths::parent(path)?;
        if is_named(path, ".git") {
            return Some(Hold::Judged(GitFile::Pointer));
        }
        if is_named(path, "commondir") {
            let above =
                dir.parent().filter(|above| above.ends_with("worktrees")).and_then(Path::parent);
            let is_usual = above.is_some_and(|above| self.layout.is_git_dir(above, None));
            return Some(if is_usual { Hold::Judged(GitFile::CommonDir) } else { Hold::Git });
        }
        let bytes = path.as_os_str().as_bytes();
        let lower_case = bytes.to_ascii_lowercase();
        let (mut start, mut below) = (bytes.len() + 1, (None, None));
        lower_case.rsplit(|&byte| byte == b'/').find_map(|name| {
            let names = (name, below.0, below.1);
            (start, below) = (start - name.len() - 1, (Some(name), below.0));
            let hold = hold_by_first_names(names)?;
            let git_dir = OsStr::from_bytes(bytes.get(..start)?);
            self.layout.is_git_dir(git_dir.as_ref(), None).then_some(hold)
        })
    }

    /// Whether `path` is an entry of a directory on `PATH`, is such a directory's name, or is a symlink
    /// on the way to one.
    fn is_on_path(&self, path: &Path, is_symlink: bool) -> bool {
        let (path_bytes, dir_bytes) = (path.as_os_str(), paths::parent(path).map(Path::as_os_str));
        self.any_program_dir(|dir| {
            Some(dir.as_os_str()) == dir_bytes || dir.as_os_str() == path_bytes
        }) || (is_symlink && self.is_above_programs(path))
    }

    fn is_above_programs(&self, path: &Path) -> bool {
        let mut start_up_files = self.policy.environment().start_up_paths.iter();
        self.any_program_dir(|dir| dir.starts_with(path))
            || (self.run.is_some() && start_up_files.any(|file| file.starts_with(path)))
    }

    /// A directory on `PATH` that lies in a working directory, such as a virtual environment's, is the
    /// project's. Standing in the home directory does not make all of it a project.
    fn any_program_dir(&self, test: impl Fn(&Path) -> bool) -> bool {
        let is_in = |dir: &Path, workdir: &Path| {
            dir.starts_with(workdir) && !self.policy.home().starts_with(workdir)
        };
        self.run.is_some_and(|workdirs| {
            self.layout.any_program_dir(&|dir| {
                test(dir) && !workdirs.iter().any(|workdir| is_in(dir, workdir))
            })
        })
    }

    /// Whether a new entry at `path` would make a git directory of one that was none, and whose files
    /// were therefore never judged.
    pub fn completes_git_dir(&self, path: &Path) -> bool {
        git_dir_entry(path).zip(path.parent()).is_some_and(|(name, dir)| {
            self.layout.is_git_dir(dir, Some(name)) && !self.layout.is_git_dir(dir, None)
        })
    }

    /// Whether a directory can be renamed without changing which of the files in it are held. If not,
    /// the caller must copy them one by one.
    pub fn renames_whole(&self, from: &Path, to: &Path) -> bool {
        let decides = |path: &Path, weakest: Reference| {
            self.layout.shared_reference(path) >= Some(weakest)
                || self.is_above_programs(path)
                || self.layout.is_within_git_dir(path)
                || (self.run.is_some() && lies_in_setting(path, &self.policy.classify(path), true))
        };
        // Each directory in `worktrees` finds its configuration two levels up.
        !(is_named(from, "worktrees")
            || decides(from, Reference::Base)
            || decides(to, Reference::Destination)
            || self.completes_git_dir(to))
    }

    /// Whether a checkout into `dir` would write only ordinary files.
    pub(super) fn is_ordinary_work_tree(&self, dir: &Path) -> bool {
        self.layout.reference(dir) < Some(Reference::Ancestor)
            && !self.layout.is_within_git_dir(dir)
            && !self.is_above_programs(dir)
            && !lies_in_setting(dir, &self.policy.classify(dir), true)
            && self.land(Place::real(&dir.join("file"))).is_ok()
    }
}

/// The names down to the root of the path's zone do not count, so that a working directory or a
/// writable place may lie in `~/.codex`.
fn lies_in_setting(path: &Path, class: &Class, or_above: bool) -> bool {
    let mut below_root = path.iter();
    below_root.nth(class.zone_depth);
    is_setting(below_root.as_path(), or_above)
}

/// Whether `path` is or lies in a project setting. With `or_above`, a directory that holds some counts too.
pub fn is_setting(path: &Path, or_above: bool) -> bool {
    let lower_case = path.as_os_str().as_bytes().to_ascii_lowercase();
    let mut names = lower_case.split(|&byte| byte == b'/').peekable();
    while let Some(name) = names.next() {
        // Every write comes this way, so most patterns are dismissed by their first or last byte.
        let matches = |pattern: &&str, name: &[u8]| {
            let (pattern, is_any) = (pattern.as_bytes(), |byte| byte == Some(&b'*'));
            (pattern.first() == name.first() || is_any(pattern.first()))
                && (pattern.last() == name.last() || is_any(pattern.last()))
                && wildcard_match(pattern, name)
        };
        if !name.contains(&b'.') {
            continue;
        }
        let entries = SETTINGS.iter().find(|(pattern, _)| matches(pattern, name));
        let is_held = entries.is_some_and(|(_, entries)| match names.peek() {
            _ if entries.is_empty() => true,
            Some(entry) => entries.iter().any(|pattern| matches(pattern, entry)),
            None => or_above,
        });
        if is_held || HOOK_MANAGERS.iter().any(|manager| manager.as_bytes() == name) {
            return true;
        }
    }
    false
}
