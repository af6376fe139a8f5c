//! One small machine for the tables of examples, and the notation that they use.

use std::path::{Path, PathBuf};

use taintfs::decide::level::Level::{self, Confidential, Internal, Public, Restricted};
use taintfs::decide::monitor::{
    Kind, Layout, Monitor, NoLayout, Objection, Place, Reference, Subject, Verdict,
};
use taintfs::decide::policy::{self, Area, Guard, HostPattern, Origin, Policy, Rule};

/// The default is INTERNAL, and the home directory is `/h`.
fn policy() -> Policy {
    let mut builder = Policy::builder(Internal, "/h")
        .rule("/w/public", Public)
        .rule("/w/secret", Confidential)
        .rule("/w/secret/open", Public)
        .rule("/w/top", Restricted)
        .rule("/w/top/open", Public)
        .rule("/w/mixed/.git/objects", Confidential)
        .rule("/h/.cache/secret", Confidential)
        .rule("/h/.local/bin/secret", Confidential)
        .rule("/w/r/.git/tNAMED1", Internal)
        .rule("**/.env", Restricted)
        .area("/usr", Area::System)
        .area("/h/.cache", Area::Private)
        .area("/h/.local/share/tool", Area::Private)
        .area("/usr/lib/tool/cache", Area::Private)
        .area("/h/.config/app", Area::Writable)
        .area("/h/.codex/work", Area::Writable)
        .guard("/w/pinned/policy.yaml", Guard::Frozen)
        .guard("/h/.cache/pinned/policy.yaml", Guard::Frozen)
        .guard("/w/state", Guard::Hidden);
    // A guarded place that was written through a symlink.
    let through =
        |link: &str, path: &str| policy::Place { links: vec![link.into()], ..path.into() };
    builder.add_guard(&through("/w/secret/link", "/w/pinned/policy.yaml"), Guard::Frozen);
    builder.add_built_in_rule(
        &"/w/secret/built-in".into(),
        Rule::new("", Restricted, Origin::BuiltIn),
    );
    builder.freeze_inode(1, 2);
    builder.environment().start_up_paths.insert("/h/dots/aliases.sh".into());
    let gates = builder.gates();
    for (host, level) in
        [("git.example", Internal), ("forge", Internal), ("high.example", Confidential)]
    {
        gates.domains.push((HostPattern::new(host, None, String::new()), level));
    }
    gates.domains.push((HostPattern::new("port.example", Some(2222), String::new()), Internal));
    builder.build()
}

/// Each `.git` is a git directory, as are `/w/bare` and what lies directly in a `modules` or `worktrees` of one.
struct Tree;

impl Layout for Tree {
    fn is_directory(&self, path: &Path) -> bool {
        ["/w", "/h", "/usr"].iter().any(|top| path == Path::new(top))
    }

    fn is_git_dir(&self, dir: &Path, with: Option<&str>) -> bool {
        let is_linked = |above: &Path| {
            (above.ends_with("modules") || above.ends_with("worktrees"))
                && above.parent().is_some_and(|main| self.is_git_dir(main, None))
        };
        dir.ends_with(".git")
            || dir == Path::new("/w/bare")
            || dir.parent().is_some_and(is_linked) && !dir.ends_with("group")
            || dir == Path::new("/w/headless") && with == Some("HEAD")
    }

    fn is_within_git_dir(&self, dir: &Path) -> bool {
        dir.ancestors().any(|dir| self.is_git_dir(dir, None))
    }

    fn reference(&self, path: &Path) -> Option<Reference> {
        match path.to_str()? {
            _ if path.starts_with("/w/r/tools/hooks") => Some(Reference::Obeyed),
            "/w/r/tools" => Some(Reference::Ancestor),
            "/w/r/destination" | "/w/r/.git/tREMOTE" => Some(Reference::Destination),
            _ => None,
        }
    }

    fn shared_reference(&self, path: &Path) -> Option<Reference> {
        (path == Path::new("/w/r/shared")).then_some(Reference::Ancestor).or(self.reference(path))
    }

    fn any_program_dir(&self, test: &dyn Fn(&Path) -> bool) -> bool {
        ["/usr/bin", "/h/bin", "/h/.local/bin", "/w/r/venv/bin"]
            .iter()
            .any(|dir| test(Path::new(dir)))
    }

    fn has_obeyed_files(&self, dir: &Path, _: &Path) -> bool {
        dir == Path::new("/w/planted")
    }

    /// Each other directory is a submodule of `/w/r` or `/w`, with its path for a name.
    fn git_dir_of(&self, work_tree: &Path) -> PathBuf {
        if work_tree == Path::new("/w/own") {
            return work_tree.join(".git");
        }
        let top = Path::new(if work_tree.starts_with("/w/r") { "/w/r" } else { "/w" });
        top.join(".git/modules").join(work_tree.strip_prefix(top).unwrap_or(work_tree))
    }

    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        NoLayout.resolve(path).filter(|path| !path.starts_with("/w/loop"))
    }
}

/// A path, after any of these signs: `^` for the upper layer, `+` for world-readable, `#` for the inode of a frozen
/// file, `@` for a symlink. A directory ends in `/`.
pub fn place(text: &str) -> Place<'_> {
    let (signs, path) = text.split_at(text.find('/').unwrap());
    let path = Path::new(path.strip_suffix('/').filter(|path| !path.is_empty()).unwrap_or(path));
    let mut place = if text.ends_with('/') { Place::dir(path) } else { Place::real(path) };
    place.upper = signs.contains('^');
    place.world_readable = signs.contains('+');
    place.inode = Some(if signs.contains('#') { (1, 2) } else { (1, 3) });
    place
}

pub fn kind(text: &str) -> Kind {
    match text {
        _ if text.ends_with('/') => Kind::Directory,
        _ if text.contains('@') => Kind::Symlink,
        _ => Kind::Other,
    }
}

pub fn shown(verdict: Verdict) -> String {
    match verdict {
        Ok(()) => "ok".to_owned(),
        Err(Objection::Raise(cause)) => format!("raise {}", cause.label),
        Err(Objection::Deny(reason, _)) => format!("{reason:?}"),
        Err(Objection::Unread(_)) => "Unread".to_owned(),
    }
}

/// Checks a table. A line `SESSION:` describes the session for the lines below it: `mount` or `run`, the taint, and
/// any of `ceiling=LEVEL`, `before-reset=LEVEL` and `in=WORKING-DIRECTORY`. Any other line is `QUESTION => ANSWER`,
/// and `ask` gets the question's words.
#[track_caller]
pub fn check(table: &str, ask: impl Fn(&Monitor, &[&str]) -> String) {
    let (policy, mut session, mut wrong) = (policy(), Vec::new(), String::new());
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let Some((question, expected)) = line.split_once(" => ") else {
            session = line.strip_suffix(':').unwrap().split(' ').collect();
            continue;
        };
        let option = |name| session.iter().find_map(|word| word.strip_prefix(name));
        let level =
            |name, default| option(name).map_or(default, |text| text.parse::<Level>().unwrap());
        let subject = Subject {
            taint: session[1].parse().unwrap(),
            ceiling: level("ceiling=", Restricted).into(),
        };
        let workdirs = Vec::from_iter(option("in=").map(PathBuf::from));
        let mut monitor = Monitor::new(&policy, subject);
        monitor.pre_reset_taint = level("before-reset=", Public).into();
        monitor.run = (session[0] == "run").then_some(&workdirs);
        monitor.layout = &Tree;
        let answer = ask(&monitor, &Vec::from_iter(question.split_whitespace()));
        if answer != expected {
            wrong += &format!("{}: {line}, but it is {answer}\n", session.join(" "));
        }
    }
    assert!(wrong.is_empty(), "\n{wrong}");
}
