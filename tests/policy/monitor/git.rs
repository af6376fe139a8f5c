//! An example on each side of each rule for the contents of git's files, in the notation of [`super::world`].

use std::path::Path;

use taintfs::decide::level::Level::Internal;
use taintfs::decide::monitor::{self, Key, Monitor, Setting};
use taintfs::decide::policy::{Policy, Project};

use super::world::check;

/// Each word is `section.name=value` or `section.subsection.name=value`.
fn settings(words: &[&str]) -> Vec<Setting> {
    let setting = |word: &&str| {
        let (key, value) = word.split_once('=').unwrap();
        let (section, rest) = key.split_once('.').unwrap();
        let (subsection, name) =
            rest.rsplit_once('.').map_or((None, rest), |(a, b)| (Some(a.into()), b));
        Setting {
            key: Key { section: section.into(), subsection, name: name.into() },
            value: value.into(),
        }
    };
    words.iter().map(setting).collect()
}

/// A change is written `GIT-DIRECTORY BEFORE... -> AFTER...`. In a file's text, `_` is a space and `|` ends a line.
fn ask(monitor: &Monitor, words: &[&str]) -> String {
    let text =
        |text: &str| text.replace('_', " ").replace('|', "\n").replace("NUL", "\0").into_bytes();
    let is_harmless = |git_dir: &str, change: &[&str], has_index| {
        let (before, after) =
            change.split_at(change.iter().position(|word| *word == "->").unwrap());
        let change = (&settings(before)[..], &settings(&after[1..])[..]);
        monitor.is_harmless_config(&Path::new(git_dir).join("config"), change, has_index)
    };
    let answer = match *words {
        ["config", git_dir, ref change @ ..] => is_harmless(git_dir, change, true),
        ["config-with-no-index", git_dir, ref change @ ..] => is_harmless(git_dir, change, false),
        ["config-file", file] => monitor.is_harmless_config(file.as_ref(), (&[], &[]), true),
        ["worktree-config", added] => {
            let file = Path::new("/w/r/.git/config.worktree");
            monitor.is_harmless_config(file, (&[], &settings(&[added])), true)
        }
        ["url", git_dir, url] => {
            is_harmless(git_dir, &["->", &format!("submodule.a.url={url}")], true)
        }
        ["pointer", file, ref rest @ ..] => {
            monitor.is_harmless_git_file(file.as_ref(), &text(&rest.concat()))
        }
        ["index", path] => monitor::is_harmless_index_path(&text(path)),
        ["todo", steps] => monitor::is_harmless_todo(&text(steps)),
        ["commondir", ref rest @ ..] => monitor::is_harmless_common_dir(&text(&rest.concat())),
        _ => panic!("{words:?}"),
    };
    answer.to_string()
}

#[test]
fn keys_that_run_nothing() {
    let table = "
        run PUBLIC:
        config /w/r/.git core.pager=x -> core.pager=x user.name=a => true
        config /w/r/.git -> user.name=a core.pager=x => false
        config-file /w/r/.git/config => true
        worktree-config user.name=a => true
        worktree-config branch.a.merge=x => false
        config /w/r/.git -> core.bare=false => true
        config /w/r/.git -> core.bare=true => false
        config-with-no-index /w/r/.git -> core.bare=true => true
        config /w/r/.git core.bare=true -> core.bare=false => false
        config /w/r/.git/modules/venv -> core.worktree=/w/r/venv => false
        config /w/r/.git/modules/a -> core.worktree=./../../../a => true
        config-file / => false
        config /w/r/.git core.pager=x -> => false
        config /w/r/.git -> alias.name=x => false
        config /w/r/.git -> user.signingkey=x => false
        config /w/r/.git -> filter.a.clean=x => false
        config /w/r/.git include.path=a core.pager=x -> core.pager=x include.path=a => false
        config /w/r/.git -> extensions.objectformat=sha256 => false
        config-with-no-index /w/r/.git -> extensions.objectformat=sha256 => true
        config /w/r/.git -> branch.a.merge=x submodule.a.active=true submodule.a.update=merge => true
        config /w/r/.git -> submodule.a.update=!x submodule.a.update=none => false
        config /w/r/.git/modules/a -> core.worktree=../../../a => true
        config /w/r/.git/modules/a/b -> core.worktree=/w/r/a/b => true
        config /w/r/.git/modules/group/modules/b -> core.worktree=/w/r/group/modules/b => true
        config /w/r/.git/modules/destination -> core.worktree=/w/r/destination => true
        config /w/r/.git/modules/a -> core.worktree=/w/r/b => false
        config /w/r/.git/modules/tools -> core.worktree=/w/r/tools => false
        config /w/r/.git/modules/.vscode -> core.worktree=/w/r/.vscode => false
        config /w/.git/modules/bare -> core.worktree=/w/bare => false
        config /w/.git/modules/state -> core.worktree=/w/state => false
        config /w/r/.git -> core.worktree=/w/r => false
        config /w/own/.git -> core.worktree=/w/own => false
        config /w/bare -> core.worktree=/w => false";
    check(table, ask);
}

/// The repository is INTERNAL, so the session could push to `git.example` and not to `low.example`.
#[test]
fn where_the_owners_push_goes() {
    let table = "
        run PUBLIC:
        config /w/r/.git -> remote.origin.url=GOOD remote.origin.fetch=x => true
        config /w/r/.git -> remote.origin.url=BAD => false
        config /w/r/.git remote.origin.url=BAD -> remote.origin.url=GOOD => true
        config /w/r/.git remote.origin.url=BAD -> remote.origin.url=BAD remote.b.url=GOOD => true
        config /w/r/.git remote.origin.url=GOOD -> remote.origin.url=BAD => false
        config /w/r/.git remote.origin.url=BAD remote.b.url=GOOD -> remote.origin.url=BAD => true
        config /w/r/.git -> remote.origin.url=GOOD remote.b.url=GOOD => true
        config /w/r/.git remote.origin.pushurl=BAD -> remote.origin.pushurl=BAD remote.origin.url=GOOD => true
        config /w/r/.git -> remote.b.fetch=x => false
        config /w/r/.git remote.b.fetch=x -> => true
        config /w/r/.git -> remote.b.promisor=true => false
        config /w/r/.git remote.b.promisor=true -> => true
        config /w/r/.git remote.b.url=GOOD -> remote.b.url=GOOD remote.b.promisor=true => true
        config /w/r/.git remote.b.url=BAD -> remote.b.url=BAD remote.b.promisor=true => false

        config /w/r/.git remote.b.url=GOOD -> => true
        config /w/r/.git remote.b.url=GOOD branch.a.remote=b -> branch.a.remote=b => true
        config /w/r/.git remote.a.url=BAD -> remote.b.url=BAD => true
        config /w/r/.git remote.a.url=BAD branch.a.remote=c -> remote.a.url=BAD branch.a.remote=a => true
        config /w/r/.git include.path=x -> include.path=x remote.b.url=GOOD => false
        config /w/r/.git -> core.bare=false => true
        config /w/r/.git core.bare=false -> core.bare=true => false
        config /w/r/.git remote.b.url=GOOD branch.a.remote=c -> branch.a.remote=c => true
        config /w/r/.git remote.b.url=GOOD branch.a.merge=b x.remote=b -> branch.a.merge=b x.remote=b => true
        config /w/r/.git remote.origin.url=GOOD remote.b.url=BAD -> remote.b.url=BAD => false
        config /w/r/.git remote.origin.url=BAD remote.b.url=GOOD -> remote.b.url=GOOD => true

        config /w/r/.git -> branch.a.remote=. => true
        config /w/r/.git -> branch.a.remote=elsewhere => false
        config /w/r/.git branch.a.remote=b -> => true
        config /w/r/.git remote.b.url=BAD -> remote.b.url=BAD branch.a.remote=b => true
        config /w/r/.git remote.b.url=BAD remote.b.fetch=x x.c.url=y -> remote.b.url=BAD remote.b.fetch=x x.c.url=y branch.a.remote=b => true
        config /w/r/.git TWO -> TWO branch.a.remote=origin => true
        config /w/r/.git TWO -> TWO branch.a.remote=b => true
        config /w/r/.git TWO branch.a.remote=b -> TWO branch.a.remote=origin => false
        config /w/r/.git TWO branch.a.remote=b -> TWO => false
        config /w/r/.git TWO remote.b.pushurl=BAD -> TWO remote.b.pushurl=BAD branch.a.remote=b => false";
    let table = table.replace("TWO", "remote.origin.url=BAD remote.b.url=GOOD");
    check(
        &table.replace("GOOD", "https://git.example/r").replace("BAD", "https://low.example/r"),
        ask,
    );
}

#[test]
fn urls() {
    let table = "
        run PUBLIC:
        url /w/r/.git git@git.example:a/r.git => true
        url /w/r/.git forge:r => true
        url /w/r/.git ssh://port.example:2222/r => true
        url /w/r/.git ssh://port.example/r => false
        url /w/r/.git ftp://git.example/r => false
        url /w/r/.git -o@git.example:r => false
        url /w/r/.git a%b@git.example:r => false
        url /w/r/.git git.example:r;x => false
        url /w/mixed/.git git.example:r => false
        url /w/mixed/.git high.example:r => true
        url /w/public/r/.git https://low.example/r => true
        url /w/public/r/.git https://a@b@low.example/r => false
        url /w/public/r/.git https://machine/r => false
        url /w/public/r/.git https://192.0.2.1/r => false
        url /w/public/r/.git https://a.localhost/r => false
        url /w/r/.git /w/other => true
        url /w/r/.git file:///w/other => true
        url /w/r/.git file://other/r => false
        url /w/r/.git ../other => true
        url /w/r/.git ../public/other => false
        url /w/r/.git /w/r/.. => false
        url /w/r/.git ~/other => false
        url /w/r/.git /w/loop => false
        url /w/bare /w/other => true
        url /w/bare other => false
        url /w/secret/r/.git /container/r => false
        run PUBLIC ceiling=INTERNAL:
        url /w/secret/r/.git /w/secret/other => true
        url /w/r/.git /w/secret/other => false
        run CONFIDENTIAL:
        url /w/r/.git git.example:r => false
        mount PUBLIC:
        url /w/secret/r/.git /container/r => true
        url /w/secret/r/.git /w/other => false";
    check(table, ask);
}

#[test]
fn pointers_indexes_and_steps() {
    let table = "
        run PUBLIC:
        pointer /w/t/.git => true
        pointer /w/t/.git other => false
        pointer /w/t/.git gitdir:_/w/r/.git/worktrees/t| => true
        pointer /w/r/a/.git gitdir:_../.git/modules/a| => true
        pointer /w/t/.git gitdir:_/w/r/.git/worktrees/tNUL| => false
        pointer /w/t/.git gitdir:_/w/r/.git/worktrees| => false
        pointer /w/t/.git gitdir:_/w/r/.git/refs/t| => false
        pointer /w/t/.git gitdir:_/w/r/worktrees/t| => false
        pointer /w/t/.git gitdir:_/w/x/../r/.git/worktrees/t| => false
        pointer /w/t/.git gitdir:_/w/public/.git/worktrees/t| => false
        pointer /w/t/.git gitdir:_/w/loop| => false
        pointer /w/planted/.git gitdir:_/w/r/.git/worktrees/t| => false
        commondir => true
        commondir ../..| => true
        commondir /w/other| => false
        index src/main.rs => true
        index src/ => true
        index /etc/passwd => false
        index ./a => false
        index a/../b => false
        index a/.GIT/config => false
        index aNULb => false
        todo pick_1234|#_exec||__fixup_5678| => true
        todo pick_1234|__exec_ls| => false";
    check(table, ask);
}

#[test]
fn a_url_with_a_password_does_not_land() {
    let table = "
        run PUBLIC:
        url /w/r/.git https://me@git.example/r => true
        url /w/r/.git https://me:secret@git.example/r => false";
    check(table, ask);
}

#[test]
fn a_project_cannot_choose_its_own_git_directory() {
    let mut builder = Policy::builder(Internal, "/h");
    builder.set_project(Project {
        root: "/w/p".into(),
        label: Internal.into(),
        places: vec!["/w/p".into(), "/w/r".into()],
    });
    let policy = &builder.build();
    let table = "
        run INTERNAL:
        pointer /w/p/.git gitdir:_/w/r/.git/worktrees/a| => false
        pointer /w/p/sub/.git gitdir:_/w/r/.git/worktrees/a| => true";
    check(table, |monitor, words| ask(&Monitor { policy, ..*monitor }, words));
}

#[test]
fn no_submodules_work_tree_holds_home() {
    for (home, expected) in [("/w/users/ann", false), ("/h", true)] {
        let policy = &Policy::builder(Internal, home).build();
        let change = "config /w/.git/modules/users -> core.worktree=/w/users";
        check(&format!("run INTERNAL:\n{change} => {expected}"), |monitor, words| {
            ask(&Monitor { policy, ..*monitor }, words)
        });
    }
}
