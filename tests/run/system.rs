//! `/usr`, which a run reaches through its system connection.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use taintfs::decide::monitor::{system_exceptions, system_places};
use taintfs::decide::policy::{Area, Builder, Guard, Policy, Project};

use crate::common::{Level, Workspace, contents};
use crate::host::in_own_mounts;

/// Gives the script an empty `/usr/src`, and `r`, which runs a command in one lasting session. `sees`
/// waits until a command there prints its first argument.
const SET_UP: &str = r#"cd "$WORK"; mount -t tmpfs -o mode=755 none /usr/src
    r() { taintfs run --session s $FLAGS -- sh -ec "$*"; }
    sees() { wanted=$1; shift; until [ "$(r "$@" 2>&1)" = "$wanted" ]; do sleep 0.02; done; }
"#;

#[track_caller]
fn with_usr_src(ws: &Workspace, script: &str) -> String {
    in_own_mounts(ws, &format!("{SET_UP}{script}")).ok()
}

fn plain() -> Builder {
    Policy::builder(Level::Internal, "/h").area("/usr", Area::System).area("/etc", Area::System)
}

#[test]
fn only_places_that_no_run_can_write_are_opened_without_a_request() {
    let in_project = {
        let (mut builder, root) = (plain(), PathBuf::from("/usr/src/app"));
        builder.set_project(Project {
            places: vec![root.clone()],
            root,
            label: Level::Public.into(),
        });
        builder
    };
    for (policy, workdir, expected) in [
        (plain(), "/h", ""),
        (plain(), "/usr", ""),
        (plain().rule("/", Level::Restricted).rule("**/*.key", Level::Restricted), "/h", ""),
        (plain().guard("/usr/bin/taintfs", Guard::Frozen), "/h", ""),
        (plain(), "/usr/src/app", "/usr/src"),
        (in_project, "/h", "/usr/src"),
        (plain().rule("/usr/share/a/b", Level::Public), "/h", "/usr/share"),
        (plain().area("/usr/local/cargo", Area::Private), "/usr/lib", "/usr/lib /usr/local"),
        (plain().area("/usr/local/out", Area::Writable), "/h", "/usr/local"),
        (plain().compartment("/usr/clients/*"), "/h", "/usr/clients"),
        (plain().guard("/usr/state", Guard::Hidden), "/h", "/usr/state"),
        (plain().rule("/usr", Level::Public), "/h", "/usr"),
    ] {
        let found = system_exceptions(&policy.build(), Path::new("/usr"), Path::new(workdir));
        assert_eq!(found, expected.split_whitespace().map(PathBuf::from).collect::<BTreeSet<_>>());
    }
    assert_eq!(system_places(&plain().build()), ["/usr", "/etc/ld.so.cache"].map(PathBuf::from));
    assert_eq!(system_places(&plain().rule("/etc", Level::Public).build()), [Path::new("/usr")]);
}

#[test]
fn it_is_read_only_and_what_everyone_may_read_raises_nothing() {
    let ws = Workspace::new();
    let script = "echo open > /usr/src/f
        r 'cat /usr/src/f > public/file; touch /usr/src/f /usr/src/g 2>&1 | grep -c Read-only'
        ls /usr/src";
    assert_eq!(with_usr_src(&ws, script), "2\nf\n");
    assert_eq!(ws.read("public/file"), "open\n");
}

#[test]
fn whatever_is_not_public_there_still_raises_however_late_it_comes() {
    for (secret, level) in [
        ("echo secret > /usr/src/d/g; chmod 600 /usr/src/d/g; FILE=g", "INTERNAL"),
        ("chmod 600 /usr/src/d/f; echo secret > /usr/src/d/f; FILE=f", "INTERNAL"),
        ("chmod 700 /usr/src/d; echo secret > /usr/src/d/g; FILE=g; sleep 0.3", "INTERNAL"),
        ("echo secret > /usr/src/d/.env; FILE=.env", "RESTRICTED"),
        ("mount -t tmpfs none /usr/src/d; echo secret > /usr/src/d/.env; FILE=.env", "RESTRICTED"),
        (
            "sed -i '/paths:/a\\    /usr/src/d: CONFIDENTIAL' $TAINTFS_CONFIG; FILE=f
             taintfs reload --session s > /dev/null; echo secret > /usr/src/d/f",
            "CONFIDENTIAL",
        ),
    ] {
        let ws = Workspace::new();
        // The run is older than the secret, and has the directory and a file of it in its caches.
        let script = format!(
            "mkdir /usr/src/d; echo public > /usr/src/d/f; mkfifo $ROOT/in $ROOT/out
            r 'ls /usr/src/d > /dev/null; cat /usr/src/d/f; read name
               until grep -qs secret /usr/src/d/$name; do sleep 0.02; done
               cat /usr/src/d/$name > public/file || true
               taintfs status | grep -om1 {level}' < $ROOT/in > $ROOT/out &
            exec 3> $ROOT/in 4< $ROOT/out; read first <&4
            {secret}
            echo $FILE >&3; cat <&4"
        );
        assert_eq!(with_usr_src(&ws, &script), format!("{level}\n"), "{secret}");
        assert_eq!(ws.read("public/file"), contents(Level::Public), "{secret}");
    }
}

#[test]
fn a_read_above_the_ceiling_is_refused_and_explained() {
    let ws = Workspace::new();
    let script = "echo secret > /usr/src/.env; echo open > /usr/src/f; FLAGS='--ceiling internal'
        r 'cat /usr/src/.env /usr/src/f || taintfs why | grep -om1 /usr/src/.env'";
    assert_eq!(with_usr_src(&ws, script), "open\n/usr/src/.env\n");
}

#[test]
fn its_pipes_and_locks_lead_nowhere() {
    let ws = Workspace::new();
    let script = "mkfifo -m 666 /usr/src/pipe; : > /usr/src/f; exec 3<> /usr/src/pipe 4< /usr/src/f
        flock 4; (exec 3>&- 4>&-; r 'echo inside 1<> /usr/src/pipe; flock -n /usr/src/f echo free')
        echo outside >&3; head -1 <&3";
    assert_eq!(with_usr_src(&ws, script), "free\noutside\n");
}

#[test]
fn a_place_that_a_rule_names_there_can_be_written_from_the_next_run() {
    let ws = Workspace::new();
    let script = "mkdir /usr/src/app; r '! touch /usr/src/app/early'
        sed -i '/paths:/a\\    /usr/src/app: INTERNAL' $TAINTFS_CONFIG
        r 'echo built > /usr/src/app/late'; ls /usr/src/app";
    assert_eq!(with_usr_src(&ws, script), "late\n");
}

#[test]
fn changes_show_and_a_replaced_file_stays_for_those_who_have_it_open() {
    let ws = Workspace::new();
    let script = r#"cd /usr/src; echo one > f; seq 500000 > large; cd "$WORK"
        r '! cat /usr/src/new; cat /usr/src/f'
        echo two > /usr/src/f; sees two cat /usr/src/f
        echo new > /usr/src/new; sees new cat /usr/src/new
        mkfifo $ROOT/in $ROOT/out
        r 'exec 5< /usr/src/large; read first <&5; echo; read go
           until grep -qs upgraded /usr/src/large; do sleep 0.02; done; tail -1 <&5' < $ROOT/in > $ROOT/out &
        exec 3> $ROOT/in 4< $ROOT/out; read ready <&4
        echo upgraded > /usr/src/next; mv /usr/src/next /usr/src/large
        echo >&3; cat <&4"#;
    assert_eq!(with_usr_src(&ws, script), "one\n500000\n");
}

#[test]
fn a_file_that_is_closed_to_others_and_moved_is_not_read_through_an_old_descriptor() {
    for (close, expected) in
        [("true", "500000\n"), ("chmod 600 old", ""), ("mkdir -m 700 d; mv old d", "")]
    {
        let script = format!(
            r#"seq 500000 > /usr/src/f; mkfifo $ROOT/in $ROOT/out
            r 'exec 5< /usr/src/f; read first <&5; echo; read go
               while [ -e /usr/src/f ]; do sleep 0.02; done; grep -sx 500000 <&5 || true' < $ROOT/in > $ROOT/out &
            exec 3> $ROOT/in 4< $ROOT/out; read ready <&4
            cd /usr/src; mv f old; {close}; echo >&3; cat <&4"#
        );
        assert_eq!(with_usr_src(&Workspace::new(), &script), expected, "{close}");
    }
}

#[test]
fn cached_pages_follow_a_new_mode_and_a_change_through_another_link() {
    let script = r#"cd /usr/src; echo one > f; ln f g; echo one > h; cd "$WORK"; FLAGS='--ceiling public'
        sed -i '/paths:/a\    '"$WORK: PUBLIC" $TAINTFS_CONFIG; r cat /usr/src/f /usr/src/h
        touch -r /usr/src/g stamp; echo two > /usr/src/g; touch -r stamp /usr/src/g; sees two cat /usr/src/f
        chmod 600 /usr/src/h; while r cat /usr/src/h > /dev/null 2>&1; do sleep 0.02; done
        until umount /usr/src 2> /dev/null; do sleep 0.02; done"#;
    assert_eq!(with_usr_src(&Workspace::new(), script), "one\none\n");
}
