//! An example on each side of each rule for held changes, in the notation of [`super::world`].

use std::path::Path;

use taintfs::decide::monitor::{self, Layout, Monitor, NoLayout};

use super::world::{check, kind, place, shown};

fn ask(monitor: &Monitor, words: &[&str]) -> String {
    let path = Path::new;
    let answer = match *words {
        ["create", at] => return shown(monitor.create(place(at), kind(at))),
        ["remove", at] => return shown(monitor.remove(place(at))),
        ["land", at] => return shown(monitor.land(place(at))),
        ["hold", at] => return shown(monitor.hold(place(at))),
        ["judged", at] => return format!("{:?}", monitor.judged(place(at))),
        ["in-git-dir", at] => return format!("{:?}", monitor::hold_in_git_dir(path(at))),
        ["complete", at] => return shown(monitor.complete_harmful_git_dir(place(at), kind(at))),
        ["out-of-hold", from, to] => monitor.renames_out_of_hold(place(from), place(to)),
        ["held", at] => monitor.creates_in_upper(place(at), kind(at)),
        ["takes-contents", at] => monitor.takes_contents(place(at), kind(at)),
        ["trial", at, target] => monitor.is_symlink_trial(place(at), path(target)),
        ["is-held-change", at] => monitor.is_held_change(place(at)),
        ["removes-really", at] => monitor.removes_really(place(at)),
        ["goes-with-directory", at] => monitor.goes_with_directory(place(at)),
        ["completes", at] => monitor.completes_git_dir(path(at)),
        ["renames-whole", from, to] => monitor.renames_whole(path(from), path(to)),
        ["is-git-dir", ref entries @ ..] => {
            monitor::is_git_dir_with(|name| entries.contains(&name))
        }
        _ => panic!("{words:?}"),
    };
    answer.to_string()
}

#[test]
fn files_in_a_git_directory() {
    let table = "
        run PUBLIC:
        in-git-dir hooks/pre-push => Some(Git)
        in-git-dir HOOKS/lib/x.sample => Some(Git)
        in-git-dir hooks/pre-push.sample => None
        in-git-dir remotes/origin => Some(Git)
        in-git-dir branches/origin => Some(Git)
        in-git-dir objects/info/alternates => Some(Git)
        in-git-dir objects/info/packs => None
        in-git-dir rebase-merge/strategy => Some(Git)
        in-git-dir sequencer/opts => Some(Git)
        in-git-dir config => Some(Judged(Config))
        in-git-dir commondir => Some(Judged(CommonDir))
        in-git-dir rebase-merge/git-rebase-todo => Some(Judged(Todo))
        in-git-dir index => Some(Judged(Index))
        in-git-dir sharedindex.1234 => Some(Judged(Index))
        in-git-dir MERGE_RR => Some(Judged(Blank))
        in-git-dir rebase-apply/apply-opt => Some(Judged(Blank))
        complete /w/headless/HEAD => ok
        complete /w/headless/objects/ => RunsOutside
        complete /w/state/HEAD => Guarded
        out-of-hold ^/w/r/.mcp.json /w/r/f => true
        out-of-hold /w/r/g /w/r/f => false
        out-of-hold ^/h/.cache/f /w/r/f => false
        out-of-hold ^/w/r/.mcp.json /w/r/.envrc => false
        in-git-dir HEAD => None
        is-git-dir commondir => true
        is-git-dir objects refs HEAD => true
        is-git-dir objects refs worktrees => true
        is-git-dir objects refs => false
        is-git-dir objects HEAD => false
        is-git-dir refs HEAD => false
        completes /w/headless/HEAD => true
        completes /w/headless/refs => false
        completes /w/headless/other => false
        completes /w/bare/HEAD => false";
    check(table, ask);
}

#[test]
fn a_run_holds_what_git_obeys_and_a_mount_refuses_it() {
    let table = "
        run PUBLIC:
        held /w/r/.git/hooks/pre-push => true
        held /w/r/.git/hooks/ => false
        held /w/bare/hooks/update => true
        held /w/r/hooks/pre-push => false
        held /w/r/tools/hooks/pre-push => true
        held /w/r/tools/other => false
        held /w/r/tools => false
        held @/w/r/tools => true
        held @/w/r/shared => true
        held /w/r/shared => false
        held @/w/r/.git/refs => true
        held /w/r/.git/HEAD => false
        held @/w/r/link => false
        create /w/r/.taintfs-draft-1 => ReadOnly
        judged /w/r/.git => Some(Pointer)
        judged /w/r/.git/config => Some(Config)
        judged ^/w/r/.git/config => None
        judged /w/r/.git/hooks/pre-push => None
        judged /w/r/.git/worktrees/a/commondir => Some(CommonDir)
        judged /w/r/.git/modules/a/commondir => None
        judged /w/r/worktrees/a/commondir => None
        held /w/r/worktrees/a/commondir => true
        takes-contents /w/r/.git/hooks/pre-push => true
        takes-contents ^/w/r/.git/hooks/pre-push => false
        takes-contents /w/r/f => false
        run RESTRICTED:
        judged /w/r/.git/config => None
        create /w/r/.git/config => ok
        mount PUBLIC:
        create /w/r/.git/hooks/pre-push => RunsOutside
        create /w/r/.vscode/tasks.json => ok
        takes-contents /w/r/.git/config => true
        takes-contents @/w/r/.git/config => false
        takes-contents /w/r/.git/hooks/pre-push => false
        mount RESTRICTED:
        create /w/r/.git/hooks/pre-push => WriteDown";
    check(table, ask);
}

#[test]
fn settings_and_programs() {
    let table = "
        run PUBLIC:
        held /w/r/.mcp.json => true
        held /w/r/.codex/any/file => true
        held /w/r/.VSCode/Tasks.json => true
        held /w/r/.vscode/extensions.json => false
        held /w/r/.vscode => false
        held @/w/r/.vscode => true
        held /w/r/app.code-workspace => true
        held /w/r/.gemini/sandbox.Dockerfile => true
        held /w/r/.claude/settings.local.json => true
        held /w/r/.claude/settings.old.bin => false
        held /w/r/.husky/pre-commit => true
        held /w/r/main.rs => false
        held /h/.codex/work/main.rs => false
        held /h/bin/ls => true
        held /h/bin => true
        held /h/bin/sub/ls => false
        held /h/.local/bin/ls => true
        held /h/.local/other => false
        held /usr/bin/ls => false
        held /w/r/venv/bin/python => true
        held /w/r/venv => false
        held @/w/r/venv => true
        run PUBLIC in=/w/r:
        held /w/r/venv/bin/python => false
        held /h/bin/ls => true
        run PUBLIC in=/h:
        held /h/bin/ls => true
        mount PUBLIC:
        create /h/bin/ls => ok";
    check(table, ask);
}

#[test]
fn removing_landing_and_holding() {
    let table = "
        run PUBLIC:
        removes-really /w/r/f => true
        removes-really /w/r/.git/index => true
        removes-really /w/r/.git/config => false
        removes-really /w/r/.git/hooks/pre-push => false
        goes-with-directory /w/r/f => true
        goes-with-directory /w/r/.git/config => true
        goes-with-directory /w/r/.git/hooks/pre-push => false
        goes-with-directory /h/.cache/f => false
        is-held-change /w/r/.git/config => true
        is-held-change ^/w/r/.git/config => false
        is-held-change /h/.cache/f => false
        land /w/r/.git/config => ok
        land /h/.cache/r/.git/config => ReadOnly
        land /w/pinned => Guarded
        run RESTRICTED:
        land /w/r/.git/config => WriteDown
        hold /w/r/.git/config => ok
        hold /w/pinned/policy.yaml => Guarded
        mount PUBLIC:
        remove /w/r/.git/config => ok
        remove /w/r/.git/hooks/pre-push => RunsOutside
        hold /w/r/.git/config => RunsOutside";
    check(table, ask);
}

#[test]
fn the_symlink_that_git_init_tries() {
    let table = "
        run PUBLIC:
        trial /w/r/.git/tAbC123 testing => true
        trial /w/r/.git/tAbC123 other => false
        trial /w/r/.git/tAbC1234 testing => false
        trial /w/r/.git/objects testing => false
        trial /w/r/.git/hooks/tAbC123 testing => false
        trial /w/r/.git/tREMOTE testing => false
        trial /w/r/.git/tNAMED1 testing => false
        trial /w/r/tAbC123 testing => false
        run RESTRICTED:
        trial /w/r/.git/tAbC123 testing => false";
    check(table, ask);
}

#[test]
fn renaming_a_directory() {
    let table = "
        run PUBLIC:
        renames-whole /w/a /w/b => true
        renames-whole /w/worktrees /w/b => false
        renames-whole /w/r/tools /w/b => false
        renames-whole /w/r/destination /w/b => true
        renames-whole /w/a /w/r/destination => false
        renames-whole /w/a /w/r/venv => false
        renames-whole /w/a /w/r/.git/hooks => false
        renames-whole /w/a /w/r/.vscode => false
        renames-whole /w/a /w/headless/HEAD => false
        mount PUBLIC:
        renames-whole /w/a /w/r/.vscode => true
        renames-whole /w/a /w/r/venv => true";
    check(table, ask);
}

#[test]
fn a_tree_of_which_only_names_are_known() {
    let path = Path::new;
    assert!(NoLayout.is_git_dir(path("/r/.GIT"), None) && !NoLayout.is_git_dir(path("/r"), None));
    assert!(
        NoLayout.is_within_git_dir(path("/r/.git/a")) && !NoLayout.is_within_git_dir(path("/r/a"))
    );
    assert!(!NoLayout.is_directory(path("/r")) && !NoLayout.any_program_dir(&|_| true));
    assert!(!NoLayout.has_obeyed_files(path("/r"), path("/r/.git")));
}

#[test]
fn a_file_that_the_owners_shell_sources() {
    let table = "
        run PUBLIC:
        held /h/dots/aliases.sh => true
        held /h/dots/notes => false
        held @/h/dots => true
        held @/h/notes => false
        renames-whole /h/dots /h/old => false
        renames-whole /h/notes /h/old => true
        mount PUBLIC:
        held /h/dots/aliases.sh => false
        renames-whole /h/dots /h/old => true";
    check(table, ask);
}
