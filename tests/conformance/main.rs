//! Outside suites, which `scripts/test.sh` installs, and each caller's rights on a shared mount.

#[path = "../common/mod.rs"]
mod common;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use common::*;

const PJDFSTEST: &str = r#"
[features]
posix_fallocate = {}
rename_ctime = {}
utime_now = {}
utimensat = {}
[settings]
naptime = 0.02
[dummy_auth]
entries = [["taintfs-a", "taintfs-a"], ["taintfs-b", "taintfs-b"]]
"#;

const FSX: &str = "
flen = 1048576
[weights]
close_open = 2
read = 10
write = 10
mapread = 10
mapwrite = 10
invalidate = 1
truncate = 2
fsync = 0.2
fdatasync = 0.2
posix_fallocate = 1
punch_hole = 1
sendfile = 1
posix_fadvise = 1
copy_file_range = 1
";

/// It asks `pathconf` for the limit, which the C library does not know for FUSE.
const SKIPPED_ON_FUSE: &str = "link::link_count_max";

/// A tainted session, and for root one that every user can reach.
fn mount(ws: &Workspace) -> Mount<'_> {
    let m = ws.mount_with("agent", if is_root() { &["--allow-other"] } else { &[] });
    m.raise(Level::Confidential);
    m
}

fn pjdfstest(ws: &Workspace, dir: &Path) -> (BTreeSet<String>, String) {
    fs::write(ws.root().join("pjdfstest.toml"), PJDFSTEST).unwrap();
    let mut command = ws.command("pjdfstest");
    let outcome = command
        .args(["-c", "pjdfstest.toml", "-p"])
        .arg(dir)
        .env_remove("RUST_BACKTRACE")
        .outcome();
    let passed = outcome.stdout.lines().filter_map(|line| line.strip_suffix(" ok"));
    (passed.map(|name| name.trim().to_owned()).collect(), outcome.stdout + &outcome.stderr)
}

#[test]
fn pjdfstest_passes_what_it_passes_on_the_real_directory() {
    let ws = Workspace::new();
    let (real, report) = pjdfstest(&ws, &ws.path("confidential"));
    assert!(real.len() > 100, "{report}");
    let m = mount(&ws);
    let (mounted, report) = pjdfstest(&ws, &m.path("confidential"));
    println!(
        "figure: pjdfstest passes {} cases on the real directory, {} on the mount",
        real.len(),
        mounted.len()
    );
    let lost: Vec<_> = real.difference(&mounted).filter(|name| *name != SKIPPED_ON_FUSE).collect();
    let trouble: Vec<_> = report.lines().filter(|line| !line.ends_with(" ok")).collect();
    assert!(lost.is_empty(), "{lost:?}\n{}", trouble.join("\n"));
}

fn fsx(ws: &Workspace, file: &Path, operations: usize, round: usize) -> String {
    fs::write(ws.home().join("fsx.toml"), FSX).unwrap();
    let seed = size("SEED", 1) + round;
    format!("fsx -f ~/fsx.toml -N {operations} -S {seed} -P /tmp {}", file.display())
}

#[test]
fn fsx_through_a_mount() {
    // fsx 0.3.2 never unmaps what it maps to read, so one long run slows down and runs out of mappings.
    const ROUND: usize = 20_000;
    let ws = Workspace::new();
    let m = mount(&ws);
    let (rounds, file) = (size("FSX", ROUND).div_ceil(ROUND), "confidential/fsx");
    for round in 0..rounds {
        assert!(ws.sh(&fsx(&ws, &m.path(file), ROUND, round)).ok().contains("A-OK"));
        assert!(fs::read(m.path(file)).unwrap() == fs::read(ws.real(file)).unwrap());
    }
    println!("figure: fsx passes {rounds} rounds of {ROUND} operations");
}

#[test]
fn fsx_through_a_run() {
    let ws = Workspace::new();
    // The tool may be installed below a temporary directory, which a run does not see.
    ws.sh("cp \"$(command -v fsx)\" home/fsx").ok();
    let script = format!("~/{}", fsx(&ws, &ws.path("confidential/fsx"), 5000, 0));
    assert!(ws.run(&[], &script).ok().contains("A-OK"));
    assert!(ws.exists("confidential/fsx"));
}

/// Root acts as two other users. An ordinary user can only be itself.
const RIGHTS: &str = r#"
set +e
as() { who=$1; shift; if [ "$(id -u)" = 0 ]; then setpriv --reuid "$who" --regid "$who" "$@"; else shift; "$@"; fi; echo "= $?"; }
a() { as taintfs-a --clear-groups "$@"; }
b() { as taintfs-b --clear-groups "$@"; }
b_in_a() { as taintfs-b --groups=taintfs-a "$@"; }
mkdir -m 1777 top; cd top
a sh -c 'umask 077; echo mine > private; mkdir closed; echo mine > closed/f'
b cat private; b ls closed; b cat closed/f; b rm -f private; b chmod 666 private; b touch private
b setfacl -m u:taintfs-b:r private
a setfacl -m u:taintfs-b:r private
b cat private; b sh -c 'echo more >> private'
a chmod g= private; b cat private
a mkdir -m 2770 team; b touch team/no; b_in_a touch team/yes; b_in_a mkdir team/sub
b_in_a ln -s yes team/link; b_in_a mkfifo team/pipe; b_in_a chgrp taintfs-b team/yes
a mkdir inherit; a setfacl -m u:taintfs-b:rwx,d:u:taintfs-b:rwx,d:o::- inherit
b sh -c 'umask 077; touch inherit/f; mkdir inherit/d'
a sh -c 'umask 027; touch masked; for f in written cut; do echo x > $f; chmod 6777 $f; done'
b sh -c 'echo y >> written'; b truncate -s 1 cut
b_in_a sh -c 'touch own; chgrp taintfs-a own'; b chmod 2755 own; b setfacl -m u:taintfs-a:r own
a chown taintfs-b masked; a mknod device c 1 3
find . -mindepth 1 | sort | xargs stat -c '%n %A %U %G'
find . -mindepth 1 | sort | xargs getfacl -P
"#;

#[test]
fn each_caller_has_exactly_its_own_rights_ownership_and_acls() {
    let ws = Workspace::new();
    let m = mount(&ws);
    let transcript =
        |dir: &Path| ws.sh(&format!("exec 2>&1; cd {}\n{RIGHTS}", dir.display())).stdout;
    let real = transcript(&ws.path("internal"));
    assert!(real.contains("default:user:taintfs-b:rwx") && real.contains("= 1"), "{real}");
    let mounted = transcript(&m.path("confidential"));
    assert_eq!(mounted.lines().collect::<Vec<_>>(), real.lines().collect::<Vec<_>>());
}
