//! Which contents are harmless in the files that tell git where things are and what to do next.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use super::gate::accepted;
use super::gate::remote::accepts_push;
use super::{Monitor, Place, Subject};
use crate::decide::label::{Ceiling, Label};
use crate::decide::policy::RemoteUrl;

/// The directory that a remote's URL names, if it names one. See "GIT URLS" in git-fetch(1).
pub fn local_path(url: &str) -> Option<&str> {
    let before_slash = url.split('/').next().unwrap_or_default();
    url.strip_prefix("file://")
        .filter(|path| path.starts_with('/'))
        .or((!before_slash.contains(':')).then_some(url))
}

/// Whether git may write to this path of an index entry. It trusts its index, and checks none.
pub fn is_harmless_index_path(path: &[u8]) -> bool {
    let path = path.strip_suffix(b"/").unwrap_or(path);
    let is_plain = |name: &[u8]| {
        !matches!(name, b"" | b"." | b"..")
            && !name.eq_ignore_ascii_case(b".git")
            && !name.contains(&0)
    };
    path.split(|&byte| byte == b'/').all(is_plain)
}

/// Whether a rebase's list of steps runs no command.
pub fn is_harmless_todo(text: &[u8]) -> bool {
    const STEPS: &str = "pick p reword r edit e squash s fixup f break b drop d label l reset t merge m update-ref u noop";
    text.split(|&byte| byte == b'\n').all(|line| {
        line.split(u8::is_ascii_whitespace).find(|word| !word.is_empty()).is_none_or(|word| {
            word.starts_with(b"#") || STEPS.split(' ').any(|step| step.as_bytes() == word)
        })
    })
}

/// Whether `text` in a `commondir` file is what `git worktree add` writes.
pub fn is_harmless_common_dir(text: &[u8]) -> bool {
    matches!(text, b"" | b"../..\n")
}

impl Monitor<'_> {
    /// The label of what a push from this repository, or a session that writes to it, could send.
    pub(super) fn label_of_repository(&self, git_dir: &Path) -> Label {
        let places = [git_dir.with_file_name(""), git_dir.join("objects")];
        let labels = places.iter().map(|path| self.object(Place::real(path)).class.label());
        labels.fold(self.subject.taint, Label::join)
    }

    /// Whether a session at `label` could itself push to `url`.
    pub(super) fn may_push_to(&self, url: &str, git_dir: &Path, label: Label) -> bool {
        if let Some(path) = local_path(url) {
            // Git expands `~` and percent escapes, and starts a relative path at the work tree.
            let is_literal =
                !url.contains(['~', '%']) && (path.starts_with('/') || git_dir.ends_with(".git"));
            // It also tries the path with `.git` after it.
            let may_fill = |suffix: &&str| {
                let written = format!("{}{suffix}", path.trim_end_matches(['/', '.']));
                let dir = self.follow(&git_dir.with_file_name(""), written.as_ref());
                dir.is_some_and(|dir| self.may_fill(&dir, label))
            };
            return is_literal && !path.ends_with("..") && ["", ".git"].iter().all(may_fill);
        }
        let Some(url) = url.parse::<RemoteUrl>().ok().filter(|url| !url.has_password) else {
            return false;
        };
        accepts_push(self.policy, self.subject_at(label), &url).unwrap_or_else(|| {
            let (name, port) = (url.host.as_str(), url.port_or_usual());
            let host = self.policy.host(name, port);
            // An address, or a name with no dot, may be this machine or its network.
            let is_public = name.contains('.')
                && name.ends_with(char::is_alphabetic)
                && !name.to_ascii_lowercase().ends_with(".localhost");
            host.level.is_some_and(|level| {
                label.flows_to(accepted(level, self.policy.is_shared_host(name, port)))
            }) && (host.named || is_public)
        })
    }

    /// This session, once it has read what is at `label`.
    fn subject_at(&self, label: Label) -> Subject {
        Subject { taint: label, ceiling: Ceiling(self.subject.ceiling.0.join(label)) }
    }

    /// Where a path in one of git's files leads from `base`, if nothing on it could be changed to make
    /// it lead elsewhere without a new symlink.
    pub(super) fn follow(&self, base: &Path, written: &Path) -> Option<PathBuf> {
        let is_up = |part: &Component| matches!(part, Component::ParentDir | Component::CurDir);
        let turns_back =
            written.components().skip_while(is_up).any(|part| part == Component::ParentDir);
        if turns_back { None } else { self.layout.resolve(&base.join(written)) }
    }

    /// Whether a session at `label` could store objects in the repository at `dir`. One at a path that
    /// only a container has is nowhere that the owner's git could reach.
    fn may_fill(&self, dir: &Path, label: Label) -> bool {
        let subject = self.subject_at(label);
        let top: PathBuf = dir.components().take(2).collect();
        let is_elsewhere = self.run.is_none() && !self.layout.is_directory(&top);
        is_elsewhere || Self { subject, ..*self }.land(Place::real(&dir.join("HEAD"))).is_ok()
    }

    /// Whether the `.git` file at `file` may really hold `text`: what `git worktree add` or
    /// `git submodule update` writes, for a repository that the session could write to.
    pub fn is_harmless_git_file(&self, file: &Path, text: &[u8]) -> bool {
        let written = text.strip_prefix(b"gitdir: ").and_then(|rest| rest.strip_suffix(b"\n"));
        let Some(written) = written.filter(|path| !path.iter().any(u8::is_ascii_control)) else {
            return text.is_empty();
        };
        let written = Path::new(OsStr::from_bytes(written));
        let Some((work_tree, git_dir)) =
            file.parent().zip(self.follow(&file.with_file_name(""), written))
        else {
            return false;
        };
        let is_linked = git_dir.ancestors().any(|dir| {
            (dir.ends_with("worktrees") || dir.ends_with("modules"))
                && dir != git_dir
                && dir.parent().is_some_and(|above| self.layout.is_git_dir(above, None))
        });
        // A project may write its git directory, so the session must not choose which one that is.
        let is_project = self.policy.project().is_some_and(|project| project.root == work_tree);
        is_linked
            && !is_project
            && self.may_fill(&git_dir, self.label_of_repository(file))
            && !self.layout.has_obeyed_files(work_tree, &git_dir)
    }
}
