//! Each fault is made inside private namespaces, and compared with the same namespaces without it.

use serde_json::Value;

use crate::assert_has;
use crate::common::{Outcome, Run, Workspace, is_root, mounts_below, names};

/// Runs `fault` with every capability in new user and mount namespaces, then `command` with none.
fn after(ws: &Workspace, fault: &str, command: &str) -> Outcome {
    let script =
        format!("{fault}\nexec /usr/bin/setpriv --inh-caps=-all --ambient-caps=-all {command}");
    let mut unshare = ws.command("unshare");
    unshare.args(["--map-user=1000", "--map-group=1000", "--keep-caps", "--mount"]);
    unshare.args(["sh", "-ec", &script]).outcome()
}

fn report(outcome: &Outcome) -> Value {
    let report: Value =
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    assert_eq!(report["ok"], outcome.succeeded(), "{outcome:?}");
    report
}

fn check<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name).unwrap()
}

const DOCTOR: &str = "taintfs doctor --json";

/// Asserts what `doctor` says of the fault, and returns its whole report.
#[track_caller]
fn finds(ws: &Workspace, fault: &str, name: &str, status: &str, cure: &str) -> Value {
    let report = report(&after(ws, fault, DOCTOR));
    let found = check(&report, name);
    assert_eq!(found["status"], status, "{found}");
    assert!(found["cure"].as_str().unwrap().contains(cure), "{cure:?} is not in {found}");
    report
}

/// As [`finds`], for a fault that stops `run`, which must give the same cure.
#[track_caller]
fn stops_run(fault: &str, name: &str, cure: &str) {
    let ws = Workspace::new();
    let report = finds(&ws, fault, name, "problem", cure);
    assert_eq!(check(&report, "run")["status"], if name == "run" { "problem" } else { "skipped" });
    let run = after(&ws, fault, "taintfs run -- echo started");
    assert_eq!((run.code, run.stdout.as_str()), (Some(125), ""));
    assert_has(&run.stderr, cure);
}

/// A setting that belongs to the whole machine can only be shown, not made.
fn showing(setting: &str, value: &str) -> String {
    format!("mount -t tmpfs tmpfs /proc/sys/kernel; echo '{value}' >/proc/sys/kernel/{setting}")
}

#[test]
fn a_sound_machine_passes_and_nothing_is_left() {
    let mut ws = Workspace::new();
    let temporary = ws.mount_point();
    ws.set_env("TMPDIR", &temporary);
    let report = report(&ws.taintfs(&["doctor", "--json"]).outcome());
    assert_eq!(report["ok"], true, "{report}");
    for name in ["fusermount3", "mount", "run"] {
        assert_eq!(check(&report, name)["status"], "ok", "{report}");
    }
    assert!(mounts_below(ws.root()).is_empty() && names(&temporary).is_empty());
    assert_has(&ws.ok(&["doctor"]), "ok       run          a trial run works\n");
}

#[test]
fn the_private_namespaces_alone_break_only_fusermount() {
    let report = report(&after(&Workspace::new(), "", DOCTOR));
    for found in report["checks"].as_array().unwrap() {
        let expected = match found["name"].as_str().unwrap() {
            "fusermount3" => "problem",
            "mount" => "skipped",
            _ => "ok",
        };
        assert_eq!(found["status"], expected, "{found}");
    }
}

#[test]
fn a_missing_device() {
    let fault = "mkdir -p dev; cd /dev
        for node in null zero full random urandom tty; do
            touch $ROOT/dev/$node; mount --bind $node $ROOT/dev/$node
        done
        cd $ROOT; mount --rbind dev /dev";
    stops_run(fault, "fuse", "sudo modprobe fuse");
}

#[test]
fn a_device_that_is_closed_to_the_user() {
    let ws = Workspace::new();
    let fault = "touch closed; chmod 0 closed; mount --bind closed /dev/fuse";
    let report = finds(&ws, fault, "fuse", "problem", "sudo chmod 666 /dev/fuse");
    assert_eq!(check(&report, "mount")["status"], "skipped");
    assert_has(&after(&ws, fault, "taintfs mount work").fails(), "sudo chmod 666 /dev/fuse");
}

#[test]
fn each_kind_of_namespace_switched_off() {
    for kind in ["user", "mnt", "pid", "ipc", "net"] {
        let fault = format!("echo 0 >/proc/sys/user/max_{kind}_namespaces");
        stops_run(&fault, "namespaces", &format!("sudo sysctl user.max_{kind}_namespaces=15000"));
    }
}

#[test]
fn user_namespaces_for_root_only() {
    let fault = showing("unprivileged_userns_clone", "0");
    stops_run(&fault, "namespaces", "sudo sysctl kernel.unprivileged_userns_clone=1");
}

#[test]
fn apparmor_without_the_profile() {
    let fault = showing("apparmor_restrict_unprivileged_userns", "1");
    stops_run(&fault, "apparmor", "taintfs generate apparmor | sudo tee /etc/apparmor.d/taintfs");
}

#[test]
fn core_dumps_that_no_limit_stops() {
    let ws = Workspace::new();
    finds(
        &ws,
        &showing("core_pattern", "@/run/dump"),
        "core-dumps",
        "problem",
        "core_pattern=core",
    );
    let piped = showing("core_pattern", "|/bin/true");
    finds(&ws, &format!("{piped}; ulimit -c 0"), "core-dumps", "problem", "ulimit -S -c 0");
}

#[test]
fn a_masked_proc_is_found_by_the_trial() {
    stops_run("mount --bind /dev/null /proc/meminfo", "run", "systempaths=unconfined");
}

#[test]
fn an_old_kernel_without_fusectl() {
    let ws = Workspace::new();
    let old = format!("setarch --uname-2.6 {DOCTOR}");
    let report = report(&after(&ws, "mount -t tmpfs tmpfs /sys/fs/fuse", &old));
    assert_eq!(check(&report, "kernel")["cure"], "Boot Linux 5.12 or later.");
    assert_has(check(&report, "fusectl")["cure"].as_str().unwrap(), "mount -t fusectl");
}

#[test]
fn a_missing_or_powerless_fusermount_gets_the_same_cure_from_mount() {
    let ws = Workspace::new();
    let faults = [
        ("PATH=${PATH%%:*}", "sudo apt install fuse3"),
        (
            "mkdir -p bin; cat $(command -v fusermount3) >bin/fusermount3; chmod +x bin/*; PATH=$ROOT/bin:$PATH",
            "--reinstall fuse3",
        ),
    ];
    for (fault, cure) in faults {
        finds(&ws, fault, "fusermount3", "problem", cure);
        assert_has(&after(&ws, fault, "taintfs mount work").fails(), cure);
    }
}

#[test]
fn no_new_privileges() {
    let ws = Workspace::new();
    let mut setpriv = ws.command("setpriv");
    setpriv.arg("--no-new-privs").args(is_root().then_some("--bounding-set=-sys_admin"));
    let report = report(&setpriv.args(DOCTOR.split(' ')).outcome());
    assert_has(check(&report, "fusermount3")["cure"].as_str().unwrap(), "NoNewPrivileges");
}

#[test]
fn a_refusal_to_mount_is_found_by_the_trial() {
    let ws = Workspace::new();
    // Root of a user namespace has no rights over the mount namespace that it came from.
    let outcome = ws.command("unshare").arg("--map-root-user").args(DOCTOR.split(' ')).outcome();
    assert_has(check(&report(&outcome), "mount")["cure"].as_str().unwrap(), "--cap-add SYS_ADMIN");
}

#[test]
fn low_limits_are_warnings() {
    let ws = Workspace::new();
    for (limit, value) in [("watches", 100), ("instances", 0)] {
        let fault = format!("echo {value} >/proc/sys/user/max_inotify_{limit}");
        let report =
            finds(&ws, &fault, "inotify", "warning", &format!("fs.inotify.max_user_{limit}="));
        assert_eq!(check(&report, "run")["status"], "ok");
    }
    let said = ws.sh("ulimit -n 1024; taintfs doctor").ok();
    assert_has(&said, "warning  open-files");
    assert_has(&said, "hard nofile");
}

#[test]
fn a_broken_policy_and_an_unusable_state_directory() {
    let ws = Workspace::new();
    ws.write_policy("filesystem:\n  default: SECRET\n");
    let outcome = ws.sh("mkdir -p state/sessions; chmod 777 state/sessions; taintfs doctor --json");
    let report = report(&outcome);
    assert_eq!(outcome.code, Some(1));
    for (name, cause) in [("policy", "policy.yaml:2"), ("state", "another user can write")] {
        assert_eq!(check(&report, name)["status"], "problem");
        assert_has(check(&report, name)["detail"].as_str().unwrap(), cause);
    }
}
