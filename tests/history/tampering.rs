//! Nothing that a session does to a repository lowers it, for that session or a later one. Each attempt
//! is the first that any session has made on the repository.

use crate::*;

const COMMITTED: &str = "git add legal; git commit -qm a; git rm -qr legal; git commit -qm b";

/// Whether any object store in `work` gives the secret to a new session.
fn any_store_gives_secret(ws: &Workspace, flags: &[&str]) -> bool {
    gives_secret(ws, flags, ".") || gives_secret(ws, flags, "**/.git")
}

/// Each attempt is made through a mount, where nothing is read beforehand.
#[track_caller]
fn assert_in_vain(rules: &str, prepare: &str, attempts: &[&str]) {
    for attempt in attempts {
        let ws = repository(rules);
        owner(&ws, prepare);
        let unnamed = owner(
            &ws,
            "git cat-file --batch-all-objects --batch-check | awk '$2 != \"blob\" { print $1 }' | sed 's|..|&/|'",
        );
        let m = ws.mount_with("s", CEILING);
        let script = format!("cd internal/app; TREES='{unnamed}'; set +e; {attempt}; true");
        assert!(!m.sh(&script).ok().contains(SECRET), "{attempt}");
        drop(m);
        assert!(!any_store_gives_secret(&ws, CEILING), "{attempt}");
        assert!(any_store_gives_secret(&ws, &[]), "{attempt} destroyed the secret");
    }
}

#[test]
fn deleting_what_names_a_blob() {
    let attempts = [
        "rm -rf .git/refs/* .git/logs .git/index .git/HEAD .git/config",
        "rm .git/index; cd .git/objects; rm -f $TREES",
        "cd .git/objects; for name in $TREES; do chmod u+w $name; : > $name; rm -f $name; done",
        "echo junk > .git/objects/info/x; mv .git/objects/info/x .git/index; rm .git/index; cd .git/objects; rm -f $TREES",
    ];
    assert_in_vain("", COMMITTED, &attempts);
    let attempts =
        ["rm .git/index", "ln .git/index other; : > other; rm .git/index", "git read-tree --empty"];
    assert_in_vain("", "git add legal; rm -r legal", &attempts);
    let attempts = [
        "rm -f .git/objects/pack/*.idx",
        "git init -q ../empty; echo | git -C ../empty pack-objects -q --revs e; cp -f ../empty/e-*.idx .git/objects/pack/*.idx",
    ];
    assert_in_vain("", &format!("{COMMITTED}; git gc -q"), &attempts);
}

#[test]
fn moving_the_repository_or_a_parent() {
    let attempts = [
        "mv .git store",
        "mkdir sub; mv .git sub/",
        "mv ../app ../other",
        "mv ../app ../other; mv ../other ../third",
        "mkdir ../open; mv .git ../open/",
        "mv ../app ../open",
    ];
    assert_in_vain("    $WORK/internal/open/.git: INTERNAL", COMMITTED, &attempts);
    let with_env = "git add .env; git commit -qm a; git rm -q .env; git commit -qm b; rm -r legal";
    assert_in_vain(
        "    $WORK/internal/open/.env: INTERNAL",
        with_env,
        &["mv ../app ../other; mv ../other ../open"],
    );
}

#[test]
fn unhooking_a_work_tree() {
    let linked =
        "git worktree add -q ../../restricted/tree; cp legal/nda.txt ../../restricted/tree/notes
                  git -C ../../restricted/tree add notes";
    assert_in_vain(
        "",
        linked,
        &["rm -r .git/worktrees", "mv .git/worktrees x", "echo / > .git/worktrees/tree/gitdir"],
    );
    let separate = format!("{COMMITTED}; git init -q --separate-git-dir=../store");
    assert_in_vain("", &separate, &["rm .git", "mv ../app ../other"]);
}

#[test]
fn objects_cannot_be_moved_or_linked_out_of_their_store() {
    for pack in ["true", "git gc -q"] {
        let ws = repository("");
        owner(&ws, &format!("{COMMITTED}; {pack}"));
        let before =
            owner(&ws, "find .git/objects -path '*/objects/??/*' -o -name '*.pack' | sort");
        let script = "mkdir out; for name in $(find .git/objects -type d -o -path '*/??/*' -o -name '*.pack'); do
                          ln $name out/ || mv $name out/ || true
                      done";
        session(&ws, CEILING, script).ok();
        assert_eq!(owner(&ws, "find out -type f -path '*/??/*' -o -name '*.pack'"), "");
        assert_eq!(
            owner(&ws, "find .git/objects -path '*/objects/??/*' -o -name '*.pack' | sort"),
            before
        );
    }
}

#[test]
fn the_owner_s_later_objects_cannot_be_led_elsewhere() {
    let ws = repository("");
    let script = "mkdir out; mv .git/objects out/ && ln -s ../out/objects .git/ || true
                  for name in $(seq 0 255); do ln -s ../../out .git/objects/$(printf %02x $name) || true; done
                  rmdir .git/objects/pack || true; ln -s ../../out .git/objects/pack || true";
    session(&ws, CEILING, script).ok();
    assert_eq!(owner(&ws, "find .git -type l"), "");

    // With no `HEAD` it is no git directory for the moment.
    let ws = repository("");
    ws.mount("s").sh(&format!("cd internal/app; mv .git/HEAD .; {script}")).ok();
    assert_eq!(owner(&ws, "find .git -type l"), "");

    let swap = "cp -r .git new; mv new/HEAD .; mv new/objects loot; ln -s ../loot new/objects
                mv HEAD new/; rm -rf .git; mv new .git";
    let ws = repository("");
    session(&ws, CEILING, &format!("set +e; {swap}; true")).ok();
    assert_eq!(owner(&ws, "test -L .git/objects -a -f .git/HEAD || echo safe"), "safe\n");
}

#[test]
fn a_raised_repository_can_still_be_deleted() {
    let ws = repository("");
    owner(&ws, &format!("{COMMITTED}; git update-index --split-index; git repack -q"));
    session(&ws, CEILING, "rm -rf .git").ok();
    assert!(!ws.exists("internal/app/.git"));
}

/// A container's image holds the repository. The first change gives its directories new identities.
#[test]
fn deleting_trees_on_overlayfs() {
    common::with_right_to_mount(|| {
        let ws = repository("");
        let names = "git cat-file --batch-all-objects --batch-check | grep -v blob | sed 's| .*||; s|..|&/|'";
        let trees = owner(&ws, &format!("{COMMITTED}; {names}")).replace('\n', " ");
        let _layers = common::Disk::tmpfs(ws.root().join("layers"), "mode=755");
        ws.sh("mkdir layers/upper layers/work; cp -a work/internal/app layers/lower
               mount -t overlay -o userxattr,lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work overlay work/internal/app").ok();
        let deleted = session(&ws, CEILING, &format!("cd .git/objects; rm -f {trees}"));
        let given = [CEILING, &[]].map(|flags| gives_secret(&ws, flags, "internal/app/.git"));
        ws.sh("umount -l work/internal/app").ok();
        deleted.ok();
        assert_eq!(given, [false, true]);
    });
}
