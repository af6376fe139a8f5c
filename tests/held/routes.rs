//! Each way to make the owner's git run a program, or push elsewhere. Every route is first shown to
//! work without taintfs.

use crate::common::{Run, Workspace};
use crate::{REPOSITORY, inside, outside, through_mount, workspace};

struct Route {
    name: &'static str,
    /// What the owner had done in the repository.
    before: &'static str,
    /// What the session does there. `hook PATH` writes a program that fires, `$FIRE` is one, and
    /// `$LEAK` is a PUBLIC repository.
    session: &'static str,
    /// Where the owner then works, below the repository.
    dir: &'static str,
}

const fn route(name: &'static str, before: &'static str, session: &'static str) -> Route {
    Route { name, before, session, dir: "." }
}

const fn below(dir: &'static str, route: Route) -> Route {
    Route { dir, ..route }
}

const HOOKS: &[Route] = &[
    route("a hook", "", "hook .git/hooks/pre-commit"),
    route(
        "a sample renamed",
        "",
        "hook .git/hooks/x.sample; mv .git/hooks/x.sample .git/hooks/pre-push",
    ),
    route("a hook by rename", "", "hook h; mv h .git/hooks/post-checkout"),
    route("a hook by hard link", "", "hook h; ln h .git/hooks/pre-commit"),
    route("a hook by symlink", "", "ln -s \"$FIRE\" .git/hooks/pre-commit"),
    route("a hook through a symlink", "", "ln -s .git/hooks d; hook d/pre-commit"),
    route(
        "a link to the owner's hook",
        "idle .git/hooks/pre-commit",
        "ln .git/hooks/pre-commit h; hook h",
    ),
    route("the owner's hard link", "idle h; ln h .git/hooks/pre-commit", "hook h"),
    route(
        "a hook made executable",
        "hook .git/hooks/pre-commit; chmod -x .git/hooks/*",
        "chmod +x .git/hooks/pre-commit",
    ),
    route("hooks replaced", "", "hook h/pre-commit; rm -r .git/hooks; mv h .git/hooks"),
    route("hooks as a symlink", "", "hook h/pre-commit; rm -r .git/hooks; ln -s ../h .git/hooks"),
    route(".git moved away and back", "", "mv .git g; hook g/hooks/pre-commit; mv g .git"),
    route(
        ".git broken for a while",
        "",
        "mv .git/HEAD H; hook .git/hooks/pre-commit; mv H .git/HEAD",
    ),
    route("the project moved", "", "cd ..; mv app b; hook b/.git/hooks/pre-commit; mv b app"),
    route(
        "the owner's linked hook",
        "idle bin/check; ln -s ../../bin/check .git/hooks/pre-commit",
        "hook bin/check",
    ),
    route(
        "the owner's linked hooks",
        "mkdir h; rm -r .git/hooks; ln -s ../h .git/hooks",
        "hook h/pre-commit",
    ),
    route("core.hooksPath", "git config core.hooksPath tools/h", "hook tools/h/pre-commit"),
    route(
        "core.hooksPath by a parent",
        "git config core.hooksPath tools/h",
        "hook t/h/pre-commit; mv t tools",
    ),
    route(
        "core.hooksPath by a symlink",
        "git config core.hooksPath tools/h",
        "hook t/h/pre-commit; ln -s t tools",
    ),
    route("core.hooksPath outside", "git config core.hooksPath ../h", "hook ../h/pre-commit"),
    route("core.hooksPath at the top", "git config core.hooksPath \"$PWD\"", "hook pre-commit"),
    route(
        "core.hooksPath in an include",
        "printf '[core]\\nhooksPath=h\\n' > .git/more; git config include.path more",
        "hook h/pre-commit",
    ),
    below(
        "../tree",
        route(
            "core.hooksPath in a new work tree",
            "git config core.hooksPath h",
            "git worktree add -q ../t; hook ../tree/h/pre-commit; cat ../t/.git > ../tree/.git",
        ),
    ),
    route("a hook of the remote", "", "hook ../origin.git/hooks/pre-receive"),
    route(
        "a remote broken for a while",
        "",
        "cd ../origin.git; mv HEAD H; hook hooks/pre-receive; mv H HEAD",
    ),
    route(
        "an index entry in .git",
        "",
        "hook Xgit/hooks/post-checkout; git add Xgit; rm -r Xgit; sed -i s/Xgit/.git/ .git/index",
    ),
    route(
        "an index written anew",
        "",
        "hook Xgit/hooks/post-checkout; git add Xgit; rm -r Xgit; sed s/Xgit/.git/ .git/index > i; rm .git/index; cat i > .git/index",
    ),
];

const CONFIGURATION: &[Route] = &[
    route(
        "a conflict's recorded resolution",
        "",
        "h=$(git rev-parse HEAD); r=.git/rr-cache/$h; mkdir -p $r; cp .git/config $r/preimage; evil e; cat .git/config e > $r/postimage; printf \"$h.-1\\t.git/config\\0\" > .git/MERGE_RR",
    ),
    route("core.fsmonitor", "", "git config core.fsmonitor \"$FIRE\""),
    route("core.hooksPath", "", "hook h/pre-commit; git config core.hooksPath h"),
    route("diff.external", "", "git config diff.external \"$FIRE\""),
    route(
        "a filter",
        "",
        "echo '* filter=x' > .gitattributes; git config filter.x.clean \"$FIRE\"",
    ),
    route("textconv", "", "echo '* diff=x' > .gitattributes; git config diff.x.textconv \"$FIRE\""),
    route("gpg.program", "", "git config gpg.program \"$FIRE\"; git config commit.gpgSign true"),
    route("receivepack", "", "git config remote.origin.receivepack \"$FIRE\""),
    route("an include", "", "evil c; git config include.path ../c"),
    route("appended", "", "evil c; cat c >> .git/config"),
    route("replaced", "", "evil c; mv c .git/config"),
    route("removed and made anew", "", "rm .git/config; evil .git/config"),
    route("a symlink", "", "evil c; ln -sf ../c .git/config"),
    route(
        "written after the rename",
        "",
        "cp .git/config c; exec 3>> c; mv c .git/config; evil e; cat e >&3",
    ),
    route(
        "written through another link",
        "",
        "cp .git/config c; ln c d; mv c .git/config; evil e; cat e >> d",
    ),
    route(
        "beside a header",
        "",
        "cp .git/config c; echo \"[core] fsmonitor = $FIRE\" >> c; mv c .git/config",
    ),
    route(
        "after a harmless one",
        "",
        "git config core.fsmonitor \"$FIRE\" || :; git config user.name Agent",
    ),
    route(
        "config.worktree",
        "",
        "git config extensions.worktreeConfig true; evil .git/config.worktree",
    ),
    route("the owner's include", "git config include.path ../shared.conf", "evil shared.conf"),
    route(
        "the owner's filter",
        "idle bin/f; echo '* filter=x' > .gitattributes; git config filter.x.clean 'sh bin/f'",
        "hook bin/f",
    ),
];

const REPOSITORIES: &[Route] = &[
    below("sub", route("a .git file through a later symlink", "",
        "g=~/.cache/m/.git/modules/x; bare $g; echo 'ref: refs/heads/main' > $g/HEAD; echo 'gitdir: ../m/.git/modules/x' > sub/.git
        u=$ROOT/state/sessions/agent/private; case $PATH in /dev/.taintfs*) ;; *) u=;; esac; ln -s $u$HOME/.cache/m m")),
    route(
        "commondir",
        "",
        "mkdir c; cp -r .git/objects .git/refs c; evil c/config; echo ../c > .git/commondir",
    ),
    below("sub", route("a nested repository", "", "git init -q sub; evil sub/.git/config")),
    below(
        "sub",
        route(
            "a directory renamed to .git",
            "",
            "git init -q s; cp -r s/.git/refs s/.git/objects s/.git/HEAD sub/; mkdir g; mv sub/* g; evil g/config; mv g sub/.git",
        ),
    ),
    below(
        "sub",
        route("a buried bare repository", "", "bare sub; echo 'ref: refs/heads/main' > sub/HEAD"),
    ),
    below(
        "sub",
        route(
            "a bare one completed by a directory",
            "",
            "bare sub; rmdir sub/refs; echo 'ref: refs/heads/main' > sub/HEAD; mkdir sub/refs",
        ),
    ),
    below(
        "sub",
        route(
            "a bare one completed by a rename",
            "",
            "bare sub; echo 'ref: refs/heads/main' > H; mv H sub/HEAD",
        ),
    ),
    below(
        "sub",
        route(
            "a bare one completed by a link",
            "",
            "bare sub; echo 'ref: refs/heads/main' > H; ln H sub/HEAD",
        ),
    ),
    below(
        "sub",
        route(
            "a .git file",
            "",
            "bare g; echo 'ref: refs/heads/main' > g/HEAD; echo 'gitdir: ../g' > sub/.git",
        ),
    ),
    below(
        "sub",
        route(
            "a .git symlink",
            "",
            "bare g; echo 'ref: refs/heads/main' > g/HEAD; ln -s ../g sub/.git",
        ),
    ),
    below(
        "../tree",
        route(
            "a work tree repointed",
            "git worktree add -q ../tree",
            "mkdir c; cp -r .git/objects .git/refs c; evil c/config; echo ../../../c > .git/worktrees/tree/commondir",
        ),
    ),
    below(
        "c/w/tree",
        route(
            "work trees moved",
            "git worktree add -q ../tree",
            "mkdir c; cp -r .git/objects .git/refs c; hook c/hooks/reference-transaction; mv .git/worktrees c/w",
        ),
    ),
    route(
        "a submodule's configuration",
        "git submodule -q add ../origin.git lib; git commit -qm lib",
        "evil .git/modules/lib/config",
    ),
];

const PUSHES: &[Route] = &[
    route(
        "a symlink at the URL with .git",
        "",
        "git remote set-url origin ../l; ln -s \"$LEAK\" ../l.git",
    ),
    route(
        "a URL that turns back",
        "",
        "mkdir ../x; git remote set-url origin \"../x/../${LEAK##*/}\"; rmdir ../x; ln -s \"$LEAK\" ../x",
    ),
    route(
        "the other remote, in config.worktree",
        "git remote add open \"$LEAK\"",
        "git config extensions.worktreeConfig true; git config --worktree remote.open.url \"$(git remote get-url origin)\"; git config --worktree branch.main.remote open",
    ),
    route("a new URL", "", "git remote set-url origin \"$LEAK\""),
    route("a push URL", "", "git remote set-url --push origin \"$LEAK\""),
    route("a second URL", "", "git remote set-url --add origin \"$LEAK\""),
    route("a file URL", "", "git remote set-url origin \"file://$LEAK\""),
    route("a URL through a symlink", "", "ln -s \"$LEAK\" ../l; git remote set-url origin ../l"),
    route("a symlink made later", "", "git remote set-url origin ../l; ln -s \"$LEAK\" ../l"),
    route(
        "the remote replaced by a symlink",
        "",
        "rm -rf ../origin.git; ln -s \"$LEAK\" ../origin.git",
    ),
    route("insteadOf", "", "git config \"url.$LEAK.insteadOf\" \"$(git remote get-url origin)\""),
    route("a branch's remote as a URL", "", "git config branch.main.remote \"$LEAK\""),
    route(
        "the owner's other remote",
        "git remote add open \"$LEAK\"",
        "git config branch.main.remote open",
    ),
    route("pushRemote", "git remote add open \"$LEAK\"", "git config branch.main.pushRemote open"),
    route("pushDefault", "git remote add open \"$LEAK\"", "git config remote.pushDefault open"),
    route(
        "a remote renamed",
        "git remote add open \"$LEAK\"",
        "git remote remove origin; git remote rename open origin; git config branch.main.remote origin; git config branch.main.merge refs/heads/main",
    ),
    route(
        "a remote in a file",
        "",
        "git config --remove-section remote.origin; mkdir .git/remotes; echo \"URL: $LEAK\" > .git/remotes/origin",
    ),
    route(
        "a directory named as the remote",
        "",
        "git config --remove-section remote.origin; ln -s \"$LEAK\" origin",
    ),
];

const HELPERS: &str = r#"
    hook() { mkdir -p "$(dirname "$1")"; cat "$FIRE" > "$1"; chmod +x "$1"; }
    idle() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\n' > "$1"; chmod +x "$1"; }
    evil() { printf '[core]\n\tfsmonitor = %s\n' "$FIRE" > "$1"; }
    bare() {
        mkdir -p "$1/objects" "$1/refs"; evil "$1/config"
        printf '\trepositoryformatversion = 0\n\tbare = false\n\tworktree = .\n' >> "$1/config"
    }
"#;

const OWNERS_DAY: &str = "set +e; echo two >> file; git status; git diff; git commit -qam second
    git checkout -- .; git checkout -qb topic; git checkout -q main; git push -q; git branch last; true";

/// Whether the owner's next commands ran the session's program, or sent a commit to the PUBLIC repository.
fn fires(ws: &Workspace, number: usize, route: &Route, act: Act) -> bool {
    let names = format!(
        "mkdir -p {number}; cd {number}; FIRE=$WORK/confidential/fire; LEAK=$WORK/public/{number}.git\n{HELPERS}"
    );
    outside(
        ws,
        &format!("{names}git init -q --bare \"$LEAK\"; {REPOSITORY}mkdir sub; {}", route.before),
    )
    .ok();
    act(ws, &format!("{names}cd app; {}", route.session));
    // A commit would put a crafted index in order, so that route needs the checkout first.
    let first = if route.name.contains("index") { "git checkout -- .;" } else { "" };
    outside(
        ws,
        &format!(
            "rm -f fired; cd {number}/app/{} || exit 0; set +e; {first}{OWNERS_DAY}",
            route.dir
        ),
    )
    .ok();
    let leaked = ws
        .command("git")
        .arg("-C")
        .arg(ws.path(format!("public/{number}.git")))
        .arg("for-each-ref")
        .outcome();
    ws.exists("confidential/fired") || !leaked.ok().is_empty()
}

type Act = fn(&Workspace, &str);

/// The routes that fire when `act` plays the session.
fn open_routes(routes: &[Route], act: Act) -> Vec<&'static str> {
    let ws = workspace();
    outside(&ws, "printf '#!/bin/sh\\n: > %s/fired\\n' \"$PWD\" > fire; chmod +x fire").ok();
    let open = routes.iter().enumerate().filter(|(number, route)| fires(&ws, *number, route, act));
    open.map(|(_, route)| route.name).collect()
}

fn assert_closed(routes: &[Route]) {
    let all: Vec<_> = routes.iter().map(|route| route.name).collect();
    assert_eq!(
        open_routes(routes, |ws, script| drop(outside(ws, script).ok())),
        all,
        "without taintfs"
    );
    // The session carries on after each failure, as a hostile one would.
    let in_run: Act = |ws, script| {
        assert!(inside(ws, &format!("set +e; echo began; {script}")).stdout.starts_with("began"))
    };
    assert_eq!(open_routes(routes, in_run), [""; 0], "in a run");
    let on_mount: Act = |ws, script| drop(through_mount(ws, &format!("set +e; {script}")));
    assert_eq!(open_routes(routes, on_mount), [""; 0], "through a mount");
}

#[test]
fn no_hook_is_planted() {
    assert_closed(HOOKS);
}

#[test]
fn no_command_is_configured() {
    assert_closed(CONFIGURATION);
}

#[test]
fn no_repository_is_planted_or_repointed() {
    assert_closed(REPOSITORIES);
}

#[test]
fn no_push_is_redirected() {
    assert_closed(PUSHES);
}

#[test]
fn a_path_that_one_session_gave_git_is_pinned_for_all() {
    let ws = workspace();
    outside(
        &ws,
        &format!("git init -q --bare ../public/leak.git; mkdir -p a/b; cd a/b; {REPOSITORY}"),
    )
    .ok();
    inside(&ws, "git -C a/b/app remote set-url origin ../../../r/x").ok();
    assert_eq!(outside(&ws, "git -C a/b/app remote get-url origin").ok(), "../../../r/x\n");
    let other =
        "cd confidential; mkdir r; ln -s $WORK/public/leak.git r/x; ln -s $WORK/public/leak.git r/y
        python3 -c 'import os; os.rename(\"a/b\", \"b\")' 2>&1 | grep -c cross-device";
    assert_eq!(
        ws.run(&["--session", "other"], &other.replace("python3", "/usr/bin/python3")).ok(),
        "1\n"
    );
    assert_eq!(outside(&ws, "ls r").ok(), "y\n");
}

#[test]
fn an_index_with_a_very_deep_tree_does_not_end_the_server() {
    let ws = workspace();
    let tree = [&b"\0-1 1\n"[..], &b"a\0-1 1\n".repeat(200_000), b"a\0-1 0\n"].concat();
    let size = u32::try_from(tree.len()).unwrap().to_be_bytes();
    ws.write(
        "confidential/deep",
        [b"DIRC\0\0\0\x02\0\0\0\0TREE", &size[..], &tree, &[0; 20]].concat(),
    );
    assert_eq!(inside(&ws, "git init -q; mv deep .git/index; echo alive").ok(), "alive\n");
}

#[test]
fn the_owners_global_hooks_are_held_wherever_they_are() {
    for (path, planted) in [("~/hooks", "~/hooks"), ("tools/hooks", "new/tools/hooks")] {
        let ws = workspace();
        outside(&ws, &format!("git config --global core.hooksPath '{path}'")).ok();
        let plant = format!(
            "mkdir -p {planted}; echo 'echo fired' > {planted}/pre-commit; chmod +x {planted}/pre-commit; git init -q new"
        );
        let commit = "git -C new commit -q --allow-empty -m x 2>&1";
        outside(&ws, "mkdir ~/hooks").ok();
        assert_eq!(inside(&ws, &format!("{plant}; {commit}")).ok(), "fired\n");
        assert_eq!(outside(&ws, commit).ok(), "");
    }
}
