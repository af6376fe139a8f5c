//! The copy-on-write view behaves as a plain copy does, and leaves the original alone.

use std::fmt::Write;

use crate::common::Workspace;

const FURNISH: &str = "
    mkdir -p a/a a/b b/a; for f in c a/c a/a/c a/b/a b/c b/a/b; do echo $f > $f; done
    ln a/c b/b; ln -s ../c a/a/a";
const DESCRIBE: &str = "
    find . -type d -printf '%p/ %m\\n' -o -type l -printf '%p -> %l\\n' -o -printf '%p %m ' -exec cksum {} \\; | sort";

fn random_script(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut script = String::new();
    for step in 0..80 {
        let choice = random.u8(..12);
        let mut path = || {
            let names: Vec<_> =
                (0..random.u8(1..4)).map(|_| ["a", "b", "c"][random.usize(..3)]).collect();
            names.join("/")
        };
        let (p, q) = (path(), path());
        let command = match choice {
            0 => format!("echo {step} > {p}"),
            1 => format!("echo {step} >> {p}"),
            2 | 3 => format!("mkdir {p}"),
            4 => format!("rm {p}"),
            5 => format!("rmdir {p}"),
            6 => format!("rm -r {p}"),
            7 | 8 => format!("mv -T {p} {q}"),
            9 => format!("truncate -s 2 {p}"),
            10 => format!("chmod 750 {p}"),
            _ => format!("cat {p} || ls {p}"),
        };
        writeln!(
            script,
            "if ({command}) 2>/dev/null; then echo {step} done; else echo {step} failed; fi"
        )
        .unwrap();
    }
    script
}

#[test]
fn random_changes_give_what_a_plain_copy_gives() {
    let ws = Workspace::new();
    for seed in 0..6 {
        // Each hard link of an original is copied by itself, so the plain copy has none.
        let prepare = format!(
            "mkdir -p ~/.cache/{seed}; cd ~/.cache/{seed}; {FURNISH}; cp -rP --no-preserve=links . ~/plain-{seed}"
        );
        ws.sh(&prepare).ok();
        let original = || ws.sh(&format!("cd ~/.cache/{seed}; {DESCRIBE}")).ok();
        let before = original();
        let script = random_script(seed);
        let expected = ws.sh(&format!("cd ~/plain-{seed}; {script}{DESCRIBE}")).ok();
        let inside = |script: &str| {
            ws.run(&["--session", "agent"], &format!("cd ~/.cache/{seed}; {script}")).ok()
        };
        assert_eq!(inside(&format!("{script}{DESCRIBE}")), expected, "seed {seed}:\n{script}");
        ws.kill_server("agent");
        assert!(expected.ends_with(&inside(DESCRIBE)), "seed {seed}, resumed");
        assert_eq!(original(), before, "seed {seed}");
    }
}

#[test]
fn a_descriptor_of_a_removed_original_cannot_change_it() {
    let ws = Workspace::new();
    ws.sh("mkdir ~/.cache; echo original > ~/.cache/f; echo original > ~/.cache/g").ok();
    let script = "
        exec 3< ~/.cache/f 4< ~/.cache/g; rm ~/.cache/f
        if (echo secret > /proc/self/fd/3 || chmod 600 /proc/self/fd/3) 2>/dev/null; then echo changed; fi
        echo own > /proc/self/fd/4; cat <&4";
    assert_eq!(ws.run(&[], script).ok(), "own\n");
    assert_eq!(ws.sh("cd ~/.cache; cat f g; stat -c %a f").ok(), "original\noriginal\n644\n");
}

#[test]
fn locks_outlast_the_copy() {
    let ws = Workspace::new();
    ws.sh("mkdir ~/.cache; touch ~/.cache/lock").ok();
    let script = "
        exec 3< ~/.cache/lock; flock 3; exec 4<> ~/.cache/lock
        flock -n 4 || echo held; flock -u 3; flock -n 4 && echo free";
    assert_eq!(ws.run(&[], script).ok(), "held\nfree\n");
}

#[test]
fn a_directory_that_only_leads_to_a_private_place_stays_real() {
    let ws = Workspace::with_policy("taintfs:\n  private: [\"~/project/cache\"]");
    let script = "
        mkdir -p ~/project/cache; rmdir ~/project 2>/dev/null || echo not empty
        rm -r ~/project; test -e ~/project || echo gone
        mkdir -p ~/project/cache; echo work > ~/project/source; echo own > ~/project/cache/f";
    assert_eq!(ws.run(&[], script).ok(), "not empty\ngone\n");
    assert_eq!(ws.sh("cd ~/project; ls; cat source").ok(), "source\nwork\n");
}

#[test]
fn a_name_rule_opens_no_system_directory() {
    let ws = Workspace::new();
    let planted = format!("/opt/{}.planted", ws.root().file_name().unwrap().to_str().unwrap());
    ws.extend_policy("    \"**/*.planted\": RESTRICTED");
    let outcome = ws.run(&["--session", "agent"], &format!("touch {planted}"));
    assert!(std::fs::remove_file(&planted).is_err(), "it was made");
    assert!(outcome.fails().contains("Permission denied"));
}
