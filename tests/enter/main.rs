//! `taintfs enter`: a project's session, in a home that looks real.

#[path = "../common/mod.rs"]
mod common;

#[path = "../gates/forge.rs"]
mod forge;
#[path = "../gates/models.rs"]
mod models;
#[path = "../gates/registry.rs"]
mod registry;
#[allow(dead_code, reason = "the tests of the gates use the rest")]
#[path = "../gates/tls.rs"]
mod tls;
#[allow(dead_code, reason = "the tests of the gates use the rest")]
#[path = "../gates/world.rs"]
mod world;

mod agents;
mod allow;
mod backups;
mod guide;
mod home;
mod owner;
mod packages;
mod placeholders;
mod plain_runs;
mod rules;
mod sessions;
mod settings_secrets;
mod working_day;

use std::path::PathBuf;
use std::process::Command;

use common::{Outcome, Run, Workspace};

const APP: &str = "clients/acme/app";
const OTHER: &str = "clients/globex/site";
const TOOL: &str = "oss/tool";

/// A home with two clients, a PUBLIC project, keys and the owner's settings. Each project is a repository
/// with one commit.
struct Home(Workspace);

impl Home {
    fn new() -> Self {
        let home = Self(Workspace::new());
        home.set_levels("CONFIDENTIAL");
        home.write(".gitconfig", "[user]\nname = Owner\nemail = owner@example.org\n");
        home.write(".ssh/id_ed25519", "KEY-MARK\n");
        home.write("legal/will", "LEGAL-MARK\n");
        home.write("notes/todo", "NOTES-MARK\n");
        for project in [APP, OTHER, TOOL] {
            home.write(&format!("{project}/src/main"), "source\n");
            home.outside(project, "git init -qb main; git add -A; git commit -qm first").ok();
        }
        home
    }

    /// Writes the policy, with the clients at `level` and then `more`.
    fn set_levels_and(&self, level: &str, more: &str) {
        self.0.write_policy(&format!(
            "filesystem:\n  default: INTERNAL\n  paths:\n    \"~/clients\": {level}\n    \
             \"~/oss\": PUBLIC\n    \"~/legal\": RESTRICTED\n{more}\n"
        ));
    }

    fn set_levels(&self, level: &str) {
        self.set_levels_and(level, "");
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.home().join(relative)
    }

    fn write(&self, relative: &str, text: &str) {
        self.0.write(self.path(relative), text);
    }

    #[track_caller]
    fn read(&self, relative: &str) -> String {
        self.0.read(self.path(relative))
    }

    fn exists(&self, relative: &str) -> bool {
        self.0.exists(self.path(relative))
    }

    /// `taintfs ARGS`, typed in `dir`.
    fn taintfs(&self, dir: &str, args: &[&str]) -> Command {
        let mut command = self.0.taintfs(args);
        command.current_dir(self.path(dir));
        command
    }

    #[track_caller]
    fn outside(&self, dir: &str, script: &str) -> Outcome {
        self.0.command("sh").args(["-ec", script]).current_dir(self.path(dir)).outcome()
    }

    #[track_caller]
    fn enter(&self, dir: &str, script: &str) -> Outcome {
        self.taintfs(dir, &["enter", "--", "sh", "-ec", script]).outcome()
    }

    /// What `status` says in `dir`.
    #[track_caller]
    fn status(&self, dir: &str) -> serde_json::Value {
        serde_json::from_str(&self.taintfs(dir, &["status", "--json"]).outcome().ok()).unwrap()
    }

    #[track_caller]
    fn session(&self, dir: &str) -> String {
        self.status(dir)["session"].as_str().unwrap().to_owned()
    }

    /// The log's lines about refusals in the session of `dir`.
    #[track_caller]
    fn refusals(&self, dir: &str) -> Vec<String> {
        let log = self.taintfs(dir, &["log"]).outcome().ok();
        log.lines().filter(|line| line.contains("  refusal  ")).map(str::to_owned).collect()
    }
}

#[test]
fn removing_its_git_directory_does_not_give_a_session_the_work_tree_around_it() {
    let (home, inner) = (Home::new(), format!("{APP}/inner"));
    home.outside(APP, "git init -q inner").ok();
    home.enter(&inner, "rm .git/HEAD").ok();
    home.enter(&inner, "touch here; ! touch ../there").ok();
    assert!(home.exists(&format!("{inner}/here")) && !home.exists(&format!("{APP}/there")));
}

#[test]
fn a_session_cannot_keep_an_also_place_as_its_git_directory() {
    let (home, plain) = (Home::new(), "clients/acme/plain");
    home.write(&format!("{plain}/file"), "");
    let app = home.path(APP).display().to_string();
    let plant = format!(
        "w={app}/.git/worktrees/w; mkdir -p $w; cp {app}/.git/HEAD $w; echo ../.. > $w/commondir
        echo gitdir: $w > .git"
    );
    home.taintfs(plain, &["enter", "--also", &app, "--", "sh", "-ec", &plant]).outcome().ok();
    assert!(home.exists(&format!("{APP}/.git/worktrees/w/commondir")));
    assert!(!home.exists(&format!("{plain}/.git")));
}
