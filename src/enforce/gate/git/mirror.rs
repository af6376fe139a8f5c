//! The gate's own copies of remotes, for sessions that may read a remote but send it nothing.
//!
//! A mirror is brought up to date by a fixed command, and holds only what the remote gave it. So what the
//! remote hears depends on nothing that a session has read.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::connect::address;
use super::error::Error;
use super::outside::{Condition, Programs};
use super::owner::{Setup, configure, without_configuration};
use crate::decide::monitor::gate::remote::Service;
use crate::decide::policy::Remote;

const UPDATE_TIMEOUT: Duration = Duration::from_secs(3600);
const REFS: [&str; 2] = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"];

/// A lock for each mirror.
#[derive(Default)]
pub struct Mirrors(Mutex<HashMap<String, Arc<Mutex<()>>>>);

impl Mirrors {
    /// Updates the mirror of `remote` below `dir`, and gives the command that serves it.
    ///
    /// The update goes on if the session hangs up, since the moment at which it stopped would say something.
    pub fn update(
        &self,
        (setup, programs, condition): (&Setup, &Programs, &Condition),
        remote: &Remote,
        speaks_v2: bool,
        dir: &Path,
    ) -> Result<Command, Error> {
        let lock = Arc::clone(self.0.lock().entry(remote.written.clone()).or_default());
        let _alone = lock.lock();
        condition.judge()?;
        let mirror = dir.join(hex::encode(Sha256::digest(&remote.written))).with_extension("git");
        let (text, url) = address(setup, remote, Service::Fetch)?;
        let mut git = setup.command_for(&url, "git")?;
        // A clone stores its URL, which must not be one with a token.
        configure(&mut git, &format!("url.{text}.insteadOf"), &remote.written);
        configure(&mut git, "gc.autoDetach", "false");
        configure(&mut git, "maintenance.autoDetach", "false");
        let what = format!("the fetch from {}", remote.url);
        if mirror.exists() {
            git.arg("--git-dir").arg(&mirror).args(["fetch", "--quiet", "--prune", "--"]);
            let fetched =
                programs.run(git.arg(&remote.written).args(REFS), what, condition, UPDATE_TIMEOUT);
            if matches!(fetched, Err(Error::Refused(_))) {
                // A git that was killed leaves its lock files.
                fs::remove_dir_all(&mirror).ok();
            }
            fetched?;
        } else {
            let draft = mirror.with_extension("new");
            fs::remove_dir_all(&draft).ok();
            git.args(["clone", "--quiet", "--bare", "--template=", "--", &remote.written]);
            programs.run(git.arg(&draft), what, condition, UPDATE_TIMEOUT)?;
            fs::rename(draft, &mirror)?;
        }

        let mut server = without_configuration(setup.policy, "git");
        configure(&mut server, "uploadpack.allowFilter", "true");
        configure(&mut server, "uploadpack.allowAnySHA1InWant", "true");
        server.envs(speaks_v2.then_some(("GIT_PROTOCOL", "version=2")));
        server.args(["upload-pack", "--strict"]).arg(mirror);
        Ok(server)
    }
}
