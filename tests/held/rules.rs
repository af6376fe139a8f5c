//! The monitor's rules for held changes, with no mount.

use std::path::{Path, PathBuf};

use taintfs::decide::level::Level;
use taintfs::decide::monitor::{
    GitFile, Kind, Monitor, Objection, Place, Reason, Subject, is_harmless_index_path,
    is_harmless_todo,
};
use taintfs::decide::policy::{HostPattern, Policy};
use taintfs::load::git::{Versions, judge};

fn with_monitor<T>(is_run: bool, question: impl FnOnce(&Monitor) -> T) -> T {
    let mut builder = Policy::builder(Level::Internal, "/home/u").rule("/w/public", Level::Public);
    let host = HostPattern::new("corp.example", None, String::new());
    builder.gates().domains.push((host, Level::Internal));
    let (policy, workdirs) = (builder.build(), [PathBuf::from("/w/app")]);
    let subject = Subject::new(Level::Internal, Level::Restricted);
    question(&Monitor { run: is_run.then_some(&workdirs), ..Monitor::new(&policy, subject) })
}

#[test]
fn names_decide_what_is_held() {
    let git = [
        ".git/hooks/pre-commit",
        ".git/hooks/a.d/b.sample",
        ".git/objects/info/alternates",
        ".git/commondir",
        ".git/remotes/origin",
        ".git/branches/b",
        ".git/rebase-merge/strategy",
        ".git/sequencer/opts",
        "a/commondir",
    ];
    let settings = [
        ".mcp.json",
        "a/b/.claude/settings.local.json",
        ".codex/a/b",
        ".vscode/tasks.json",
        "x.code-workspace",
        ".husky/pre-push",
    ];
    let ordinary = [
        ".git/hooks/pre-commit.sample",
        ".git/refs/heads/config",
        ".git/HEAD",
        "src/hooks/a",
        "config",
        "index",
        ".vscode/extensions.json",
        ".claude/worktrees/a/src",
        ".github/workflows/ci.yml",
        "Makefile",
        "package.json",
    ];
    let cases = [(&git[..], true, true), (&settings, true, false), (&ordinary, false, false)];
    for (names, is_held, is_refused) in cases {
        for name in names {
            let path = Path::new("/w/app").join(name);
            let place = Place::real(&path);
            assert_eq!(
                with_monitor(true, |run| run.creates_in_upper(place, Kind::Other)),
                is_held,
                "{name}"
            );
            assert!(
                !with_monitor(true, |run| run.creates_in_upper(place, Kind::Directory)),
                "{name}"
            );
            let verdict = with_monitor(false, |mount| mount.create(place, Kind::Other));
            assert_eq!(
                matches!(verdict, Err(Objection::Deny(Reason::RunsOutside, _))),
                is_refused,
                "{name}"
            );
        }
    }
}

#[test]
fn a_directory_whose_name_decides_is_not_renamed_whole() {
    let whole = |from: &str, to: &str| {
        with_monitor(true, |run| run.renames_whole(from.as_ref(), to.as_ref()))
    };
    for name in ["/w/app/.git", "/w/app/.git/x", "/w/app/.claude", "/w/app/.claude/hooks"] {
        assert!(!whole(name, "/w/app/x") && !whole("/w/app/x", name), "{name}");
    }
    assert!(!whole("/w/worktrees", "/w/x") && whole("/w/app", "/w/other"));
}

fn config_lands(before: &str, added: &str) -> bool {
    let new = format!("{before}\n{added}\n");
    let versions =
        Versions { real: before.as_bytes(), seen: before.as_bytes(), new: new.as_bytes() };
    with_monitor(true, |run| {
        judge(run, "/w/app/.git/config".as_ref(), GitFile::Config, versions).is_some()
    })
}

#[test]
fn only_known_settings_are_harmless() {
    let origin = "[remote \"origin\"]\nurl = https://forge.example/a.git\n[remote \"open\"]\nurl = /w/public/r";
    for added in [
        "[user]\nname = A",
        "[CORE]\nfileMode = true",
        "[branch \"b\"]\nremote = origin\nmerge = refs/heads/b",
        "[branch \"b\"]\nremote = .",
        "[remote \"origin\"]\nfetch = +a:b",
        "[submodule \"s\"]\nupdate = rebase",
    ] {
        assert!(config_lands(origin, added), "{added}");
    }
    for added in [
        "[core]\npager = x",
        "[alias]\nst = status",
        "[some]\nnew = key",
        "[user]\nsigningKey = k",
        "[branch \"b\"]\nremote = open",
        "[branch \"b\"]\nremote = absent",
        "[remote \"origin\"]\nmirror = true",
        "[remote \"origin\"]\npromisor = true",
        "[remote \"absent\"]\nfetch = a",
        "[submodule \"s\"]\nupdate = !x",
        "[core]\nworktree = /home/u",
        "[user]\nname = a\\\npager = x",
        "[user",
    ] {
        assert!(!config_lands(origin, added), "{added}");
    }
}

#[test]
fn a_remote_is_harmless_where_the_session_could_push() {
    let lands = |url: &str| config_lands("", &format!("[remote \"r\"]\nurl = {url}"));
    for url in [
        "https://corp.example/a.git",
        "ssh://git@corp.example:2222/a",
        "git@corp.example:a/b.git",
        "../r.git",
        "file:///w/r",
    ] {
        assert!(lands(url), "{url}");
    }
    for url in [
        "https://forge.example/a",
        "https://corp.example@forge.example/a",
        "https://forge.example#@corp.example/a",
        "ext::sh -c x",
        "x://corp.example/a",
        "-oProxyCommand=x@corp.example:a",
        "corp.example:-x",
        "../public/r",
        "/w/public/r",
        "file:///w/%70ublic/r",
        "~/r",
    ] {
        assert!(!lands(url), "{url}");
    }
}

#[test]
fn a_pointer_is_harmless_as_git_writes_it() {
    let lands = |text: &str| {
        with_monitor(true, |run| {
            run.is_harmless_git_file("/w/app/s/.git".as_ref(), text.as_bytes())
        })
    };
    for text in ["", "gitdir: ../.git/modules/s\n", "gitdir: /w/main/.git/worktrees/s\n"] {
        assert!(lands(text), "{text}");
    }
    for text in [
        "gitdir: ../g\n",
        "gitdir: /w/other/.git\n",
        "gitdir: /w/public/r/.git/worktrees/s\n",
        "gitdir: ../.git/modules\n",
        "gitdir: ../l/../.git/modules/s\n",
        "gitdir: ../.git/modules/s",
        "gitdir: ../.git/modules/s\nx\n",
    ] {
        assert!(!lands(text), "{text}");
    }
}

#[test]
fn index_paths_and_rebase_steps() {
    assert!([&b"a/.gitignore"[..], b"a..b", b"sparse/"].into_iter().all(is_harmless_index_path));
    assert!(
        ![&b".git/x"[..], b"a/.GIT/x", b"../a", b"/a", b"a/./b", b"a\0", b""]
            .into_iter()
            .any(is_harmless_index_path)
    );
    assert!(is_harmless_todo(b"pick 1 exec\n\n# x exec\nfixup -C 2\n"));
    assert!(![&b"exec a"[..], b"pick 1\n\t x a", b"new a"].into_iter().any(is_harmless_todo));
}
