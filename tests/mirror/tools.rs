//! Real tools doing real work.

use crate::common::{eventually, is_root};
use crate::place::Place;

through_mount_and_run!(
    cargo_builds_a_workspace,
    git_shares_a_repository_with_the_outside,
    archives_keep_everything
);

/// Waits until the filter shows the attributes that these files have outside.
fn catch_up(p: &Place, paths: &str) {
    let show = format!("stat -c '%n %s %y' {paths} 2>&1 || true");
    eventually("the change shows", || p.sh(&show) == p.outside(&show));
}

fn cargo_builds_a_workspace(p: &Place) {
    p.sh(r#"
        mkdir -p app/src part/src
        printf '[workspace]\nresolver = "2"\nmembers = ["app", "part"]\n' > Cargo.toml
        for name in app part; do printf '[package]\nname = "%s"\nedition = "2021"\n' $name > $name/Cargo.toml; done
        printf '[dependencies]\npart.path = "../part"\n' >> app/Cargo.toml
        echo 'pub fn answer() -> u8 { 41 }' > part/src/lib.rs
        echo 'fn main() { println!("{}", part::answer()) }' > app/src/main.rs
    "#);
    let run = "CARGO_HOME=$PWD/cargo-home cargo run --quiet --offline";
    assert_eq!(p.sh(run), "41\n");
    p.outside("sed -i s/41/42/ part/src/lib.rs");
    catch_up(p, "part/src/lib.rs");
    assert_eq!(p.sh(run), "42\n");
    assert_eq!(p.outside("target/debug/app"), "42\n");
}

fn git_shares_a_repository_with_the_outside(p: &Place) {
    p.sh("
        git init -q repo; cd repo; git config user.name tester; git config user.email tester@example.org
        seq 200 | xargs touch; git add .; git commit -qm first
        git checkout -qb side; echo inside > 1; git commit -qam second; git gc -q; git clone -q . ../clone
    ");
    p.outside("cd repo; git diff --exit-code; echo outside > 2; git commit -qam third");
    catch_up(p, "repo/2 repo/.git/index repo/.git/refs/heads/side repo/.git/objects/*");
    assert_eq!(
        p.sh("cd repo; git status --porcelain; git fsck --strict; git log --format=%s"),
        "third\nsecond\nfirst\n"
    );
    assert_eq!(p.sh("cd clone; git pull -q; cat 1 2"), "inside\noutside\n");
}

fn archives_keep_everything(p: &Place) {
    p.outside("
        mkdir -p tree/locked; cd tree; echo text > f; ln f hard; ln -s f soft; ln -s absent dangling; mkfifo pipe
        echo inner > locked/f; setfattr -n user.a -v 1 f locked/f; setfacl -m u:$(id -u):r f
        chmod 750 f; chmod 555 locked; find . -exec touch -h -d '2001-02-03 04:05:06.789' {} +
    ");
    if is_root() && p.sh("grep CapEff /proc/self/status").contains("0000000000000000") {
        // tar fills a directory after closing it if it is user 0, which takes a capability.
        p.outside("chmod 755 tree/locked");
    }
    p.sh("cp -a tree copy; mkdir unpacked; tar -C tree --format=posix --xattrs --acls -c . | tar -C unpacked --xattrs --acls -xp");
    let describe = |dir| {
        p.outside(&format!("cd {dir}; find . -printf '%p %y %m %n %T@ %l\\n' | sort; getfattr -dm- f locked/f; cat f locked/f"))
    };
    assert_eq!(describe("copy"), describe("tree"));
    assert_eq!(describe("unpacked"), describe("tree"));
}
