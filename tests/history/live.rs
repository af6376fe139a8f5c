//! A repository that changes while a session lives.

use std::fs::{self, File};
use std::io::Read;

use crate::*;

#[test]
fn a_secret_that_the_owner_commits_later_is_kept_in() {
    let ways = [
        "git add legal",
        "git add .env; git commit -qm a",
        "git add legal; git commit -qm a; git gc -q",
    ];
    for (way, is_over) in ways.into_iter().zip([false, true, false]) {
        let ws = repository("");
        let m = if is_over { ws.mount_over("s") } else { ws.mount("s") };
        let dump = "cd internal/app; git cat-file --batch-all-objects --batch";
        assert_holds(&m.sh(dump).ok(), &["readme"]);
        assert_eq!(m.taint(), Level::Internal);
        // Git goes by paths, which lead through a mount over the project, so there it works on a copy.
        match is_over {
            true => drop(ws.sh(&format!("cd {}; cp -r . $ROOT/copy; (cd $ROOT/copy; {way}); cp -rn $ROOT/copy/.git/objects .git/", ws.real("internal/app").display())).ok()),
            false => drop(owner(&ws, way)),
        }
        common::eventually("the session sees the objects", || m.sh(dump).stdout.contains(SECRET));
        assert_eq!(m.taint(), Level::Restricted, "{way}");
    }
}

#[test]
fn opening_the_index_has_the_history_read_and_raises_nothing() {
    let ws = project("");
    owner(&ws, "git init -q; git add legal; git commit -qm a; git rm -rq legal");
    let m = ws.mount("s");
    let is_read = || ws.sh(&format!("ls {}/history/*/*.json", ws.state().display())).succeeded();
    m.read("internal/app/.git/HEAD");
    assert!(!is_read());
    File::open(m.path("internal/app/.git/index")).unwrap();
    common::eventually("the history is read", is_read);
    assert_eq!(m.taint(), Level::Internal);
    assert_holds(&m.sh("cd internal/app; git show").ok(), &[SECRET]);
    assert_eq!(m.taint(), Level::Restricted);
}

#[test]
fn a_secret_that_the_owner_has_just_fetched_cannot_be_moved_under_a_lower_rule() {
    for is_fetched in [false, true] {
        let ws = repository("    $WORK/internal/open/.git: INTERNAL\n");
        let copy = "cp -r . $ROOT/copy; (cd $ROOT/copy; git add legal; git commit -qm a)";
        owner(&ws, &format!("{copy}; rm -r legal .env"));
        let m = ws.mount_with("s", CEILING);
        // From this the server knows the repository as it is before the fetch.
        m.sh("cd internal; mv app open; mv open app").ok();
        if is_fetched {
            owner(&ws, "git fetch -q $ROOT/copy");
        }
        let moved = fs::rename(m.path("internal/app"), m.path("internal/open"));
        assert_eq!([moved.is_ok(), ws.real("internal/open").exists()], [!is_fetched; 2]);
    }
}

#[test]
fn a_file_that_the_owner_s_git_is_still_writing_cannot_be_opened_early() {
    let ws = repository("");
    let m = ws.mount_with("s", CEILING);
    for name in [
        "pack/tmp_pack_abcdef",
        "ab/tmp_obj_abcdef",
        "pack/pack-1.pack",
        "tmp_objdir-incoming-a/pack/a.pack",
    ] {
        let name = format!("internal/app/.git/objects/{name}");
        ws.write(&name, "");
        common::eventually("the file shows", || m.path(&name).exists());
        common::assert_refused(File::open(m.path(&name)));
        common::assert_refused(fs::rename(m.path(&name), m.path("internal/out")));
    }
    assert_holds(&m.sh("cd internal/app; git log").ok(), &["readme"]);
}

#[test]
fn an_open_pack_that_the_owner_s_gc_deletes_stays_readable() {
    let ws = repository("");
    let name = owner(
        &ws,
        "head -c 300000 /dev/urandom > big; git add big; git commit -qm a; git gc -q; ls .git/objects/pack/*.pack",
    );
    let m = ws.mount_with("s", CEILING);
    let mut pack = File::open(m.path("internal/app").join(name.trim())).unwrap();
    owner(&ws, "git commit -qm b --allow-empty; git gc -q");
    common::eventually("the new pack shows", || m.sh("cd internal/app; git log").succeeded());
    assert!(pack.read_to_end(&mut Vec::new()).unwrap() > 300_000);
}

#[test]
fn a_session_s_own_work_raises_nothing() {
    let ws = repository("");
    let script = r#"seq 400 | while read n; do echo $n > f$n; done; git add f*; git commit -qm many
        echo 'password = "hunter2-Zq81xWm4"' > t.py; git add t.py; echo >> t.py; git add t.py; git commit -qm test
        echo x >> README; git stash -q; git stash pop -q; git commit -qam x
        git checkout -qb side HEAD^; echo y > y; git add y; git commit -qm y; git rebase -q -; git gc -q
        git init -q --bare ../remote.git; git push -q ../remote.git HEAD:main; git clone -q --no-local -b main ../remote.git ../two
        git clone -q . ../three; git -C ../three commit -qm z --allow-empty; git pull -q ../three; git repack -adq
        cp -a .git ../copy.git; git --git-dir=../copy.git fsck; git worktree add -q /tmp/tree; git fsck
        mv ../three ../four; git -C ../four log -1; rm -rf ../two ../four"#;
    let outcome = session(&ws, &["--session", "s", "--ceiling", "internal"], script);
    assert!(!outcome.stderr.contains("taintfs: refused"), "{}", outcome.stderr);
    outcome.ok();
    assert_usable(&ws);
}

/// Damaging an object in place changes no name, so only a second read of it could notice.
#[test]
fn what_was_read_is_not_read_again_by_any_session() {
    let ws = repository("");
    let first = owner(&ws, "git rev-parse HEAD^{tree} | sed 's|..|.git/objects/&/|'");
    owner(&ws, "for n in 1 2; do echo $n >> README; git commit -qam $n; done");
    assert_usable(&ws);
    owner(
        &ws,
        &format!(
            "chmod u+w {0}; echo junk > {0}; echo 3 >> README; git commit -qam 3",
            first.trim()
        ),
    );
    session(&ws, CEILING, "echo 4 >> README; git commit -qam 4; git show").ok();
    session(&ws, CEILING, "git show").ok();
    fs::remove_dir_all(ws.state().join("history")).unwrap();
    session(&ws, CEILING, "git show").fails();
}
