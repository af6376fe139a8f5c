//! A home with a client's project and an open-source one, each cloned from the forge.

use crate::common::{Outcome, Run, Workspace};
use crate::forge::Forge;

pub const APP: &str = "clients/acme/app";
pub const LIB: &str = "oss/lib";

/// [`Forge::ssh_url`] or [`Forge::https_url`].
pub type Transport = fn(&Forge, &str) -> String;

pub struct Developer {
    pub forge: Forge,
    pub ws: Workspace,
    /// The URLs in the policy.
    pub app: String,
    pub lib: String,
}

impl Developer {
    pub fn new(url: Transport) -> Self {
        let mut ws = Workspace::new();
        let forge = Forge::start(&mut ws);
        forge.create("acme/app");
        forge.create("oss/lib");
        let (app, lib) = (url(&forge, "acme/app"), url(&forge, "oss/lib"));
        ws.sh(&format!(
            "git config --global user.name Owner; git config --global user.email owner@example.org
             cd; git clone -q {app} {APP}; git clone -q {lib} {LIB}; mkdir legal; echo will >legal/will"
        ))
        .ok();
        forge.take_received();
        let developer = Self { forge, ws, app, lib };
        developer.set_policy("");
        developer
    }

    /// `more` may hold further remotes, and then other keys of `taintfs`.
    pub fn set_policy(&self, more: &str) {
        let Self { app, lib, .. } = self;
        self.ws.write_policy(&format!(
            "filesystem:\n  default: INTERNAL\n  paths:\n    \"~/clients\": CONFIDENTIAL\n    \
             \"~/oss\": PUBLIC\n    \"~/legal\": RESTRICTED\n\
             taintfs:\n  compartments: [\"~/clients/*\"]\n  remotes:\n    \
             \"{app}\": {{level: CONFIDENTIAL, compartment: acme}}\n    \"{lib}\": PUBLIC\n{more}\n"
        ));
    }

    /// `taintfs ARGS -- sh -ec SCRIPT`, typed in `dir`.
    pub fn command(&self, dir: &str, args: &[&str], script: &str) -> std::process::Command {
        let mut command = self.ws.taintfs(args);
        command.args(["--", "sh", "-ec", script]).current_dir(self.ws.home().join(dir));
        command
    }

    #[track_caller]
    pub fn enter(&self, dir: &str, script: &str) -> Outcome {
        self.command(dir, &["enter"], script).outcome()
    }

    /// In the session `agent`.
    #[track_caller]
    pub fn run(&self, dir: &str, script: &str) -> Outcome {
        self.command(dir, &["run", "--session", "agent"], script).outcome()
    }

    #[track_caller]
    pub fn outside(&self, dir: &str, script: &str) -> String {
        self.ws.sh(&format!("cd ~/{dir}; {script}")).ok()
    }

    /// The first party of this kind in the report of the project at `dir`, or null.
    #[track_caller]
    pub fn contact(&self, dir: &str, kind: &str) -> serde_json::Value {
        let report: serde_json::Value =
            serde_json::from_str(&self.outside(dir, "taintfs report --json")).unwrap();
        let contacts = report["contacts"].as_array().unwrap();
        contacts.iter().find(|contact| contact["kind"] == kind).cloned().unwrap_or_default()
    }

    /// The last refusal in the project at `dir`, as its operation and target.
    #[track_caller]
    pub fn refusal(&self, dir: &str) -> String {
        let why: serde_json::Value =
            serde_json::from_str(&self.outside(dir, "taintfs why --json")).unwrap();
        ["operation", "path"]
            .map(|field| why["refusal"][field].as_str().unwrap_or_default())
            .join(" ")
    }
}
