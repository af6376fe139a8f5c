//! `taintfs generate`, judged by the programs that read its files.

use std::fs;

use crate::assert_has;
use crate::commands;
use crate::common::{Level, Run, Workspace, assert_disconnected, binary, eventually, mounts_below};

#[test]
fn shells_complete_commands_flags_and_levels_but_nothing_hidden() {
    let ws = Workspace::new();
    let bash = |line: &str| {
        let script = format!(
            "eval \"$(taintfs generate completions bash)\"; COMP_WORDS=({line})
             COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _taintfs taintfs ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}} 2>/dev/null; printf '%s\\n' ${{COMPREPLY[@]}}"
        );
        ws.command("bash").args(["-c", &script]).outcome().ok()
    };
    let fish = |line: &str| {
        let script =
            format!("taintfs generate completions fish | source; complete -C '{line}' | cut -f 1");
        ws.command("fish").args(["--no-config", "-c", &script]).outcome().ok()
    };
    for (line, completed) in [
        ("taintfs ses", "sessions\n"),
        ("taintfs run --cei", "--ceiling\n"),
        ("taintfs run --ceiling CON", "CONFIDENTIAL\n"),
    ] {
        assert_eq!([bash(line), fish(line)], [completed; 2]);
    }
    let zsh =
        ws.sh("taintfs generate completions zsh >_taintfs; zsh -n _taintfs; cat _taintfs").ok();
    assert!(zsh.contains("doctor") && !zsh.contains("warden"));
}

#[test]
fn each_command_has_a_manual_page() {
    let ws = Workspace::new();
    ws.ok(&["generate", "man", "man/man1"]);
    let page = |name: &str| {
        let outcome = ws.sh(&format!("MANWIDTH=200 man --warnings -M man {name}"));
        assert_eq!(outcome.stderr, "");
        outcome.ok()
    };
    let main = page("taintfs");
    assert_has(&main, "Exit status");
    for command in commands() {
        let name = format!("taintfs-{}", command.get_name());
        assert_has(&main, &name);
        assert_has(&page(&name), "Example");
    }
    assert!(!main.contains("warden"));
}

#[test]
fn the_profile_names_this_executable_or_says_why_it_cannot() {
    let ws = Workspace::new();
    let copy = |dir: &str| {
        ws.sh(&format!(
            "mkdir '{dir}'; cp '{}' '{dir}/taintfs'; './{dir}/taintfs' generate apparmor",
            binary().display()
        ))
    };
    let attached = format!("profile taintfs \"{}/my tools/taintfs\" flags", ws.root().display());
    assert_has(&copy("my tools").ok(), &attached);
    assert_has(&copy("any*").fails(), "move it");
}

#[test]
fn the_unit_mounts_revives_and_removes_only_its_own_mounts() {
    let ws = Workspace::new();
    let unit = ws.ok(&["generate", "systemd"]);
    fs::write(ws.root().join("taintfs.service"), &unit).unwrap();
    let verify =
        "XDG_RUNTIME_DIR=$ROOT systemd-analyze --user --man=no verify ./taintfs.service 2>&1";
    assert!(!ws.sh(verify).ok().contains("taintfs.service"));
    let execute =
        |key: &str| ws.sh(unit.lines().find_map(|line| line.strip_prefix(key)).unwrap()).ok();

    let (shown, other) = (ws.mount_point(), ws.mount_point());
    ws.taintfs(&["mount", "--session", "other", "--at"]).args([&other, &shown]).outcome().ok();
    execute("ExecStart=");
    let secret = ws.path("restricted/file");
    fs::read(&secret).unwrap();
    ws.kill_server("default");
    eventually("the mount fails", || fs::read(&secret).is_err());
    assert_disconnected(|| fs::read(&secret));
    execute("ExecReload=");
    fs::read(&secret).unwrap();
    assert_eq!(ws.taint("default"), Level::Restricted);
    execute("ExecStop=");
    assert_eq!(mounts_below(ws.root()), [other]);
    ws.ok(&["unmount"]);
}
