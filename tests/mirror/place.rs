//! One test body, run through a mount and again inside a run.
//!
//! For a run, the test program starts a copy of itself in the confinement. That copy asks the first,
//! over its standard streams, for whatever must happen outside.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::common::*;

const INSIDE: &str = "TAINTFS_TEST_INSIDE";
const REQUEST: &str = "@outside ";

/// Makes a `mount` and a `run` test of each function that takes a [`Place`].
macro_rules! through_mount_and_run {
    ($($body:ident),* $(,)?) => {$(
        mod $body {
            #[test]
            fn mount() {
                crate::place::through_mount(&crate::common::Workspace::new(), super::$body);
            }

            #[test]
            fn run() {
                crate::place::through_run(crate::common::Workspace::new, super::$body);
            }
        }
    )*};
}

/// An empty CONFIDENTIAL directory, seen through the filter.
pub struct Place<'a> {
    pub dir: PathBuf,
    pub outside: &'a (dyn Fn(&str) -> String + Sync),
}

impl Place<'_> {
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.dir.join(relative)
    }

    #[track_caller]
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    #[track_caller]
    pub fn write(&self, relative: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(relative), bytes).unwrap();
    }

    /// A shell script that stands here, through the filter.
    pub fn script(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", &format!("cd \"$0\"\n{script}")]).arg(&self.dir);
        command
            .env("LC_ALL", "C")
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env_remove("CARGO_TARGET_DIR");
        command
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.script(script).outcome().ok()
    }

    /// Runs a script in the same directory, but not through this session. It must succeed.
    pub fn outside(&self, script: &str) -> String {
        (self.outside)(script)
    }
}

pub const DIR: &str = "confidential/place";

pub fn sh_in(ws: &Workspace, dir: &Path, script: &str) -> String {
    ws.sh(&format!("cd '{}'\n{script}", dir.display())).ok()
}

pub fn through_mount(ws: &Workspace, body: fn(&Place)) {
    fs::create_dir(ws.real(DIR)).unwrap();
    let m = ws.mount("agent");
    body(&Place { dir: m.path(DIR), outside: &|script| sh_in(ws, &ws.path(DIR), script) });
    assert_eq!(m.taint(), Level::Confidential);
}

pub fn through_run(workspace: fn() -> Workspace, body: fn(&Place)) {
    if let Some(dir) = env::var_os(INSIDE) {
        return body(&Place { dir: dir.into(), outside: &ask_outside });
    }
    let ws = workspace();
    fs::create_dir(ws.real(DIR)).unwrap();
    ws.command("cp").arg(env::current_exe().unwrap()).arg("home/tests").outcome().ok();
    let mut run = ws.run_command(
        &["--session", "agent"],
        &format!("~/tests {} || :; echo @end", this_test().join(" ")),
    );
    let sizes = env::vars().filter(|(name, _)| name.starts_with("TAINTFS_TEST_"));
    let mut inside = run.envs(sizes).env(INSIDE, ws.path(DIR)).background();
    let mut transcript = String::new();
    while !transcript.ends_with("@end\n") {
        let line = inside.hear();
        if let Some(request) = line.strip_prefix(REQUEST) {
            let script: String = serde_json::from_str(request).unwrap();
            inside.say(&serde_json::to_string(&sh_in(&ws, &ws.path(DIR), &script)).unwrap());
        } else {
            transcript += &(line + "\n");
        }
    }
    assert_eq!(inside.finish(), Some(0));
    assert!(transcript.contains("test result: ok. 1 passed"), "{transcript}");
    assert_eq!(ws.taint("agent"), Level::Confidential);
}

fn ask_outside(script: &str) -> String {
    let mut answers = io::stdin().lines();
    println!("\n{REQUEST}{}", serde_json::to_string(script).unwrap());
    serde_json::from_str(&answers.next().unwrap().unwrap()).unwrap()
}
