//! The owner's set-up for git, as it is where a run was started.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use serde::{Deserialize, Serialize};

use super::error::Error;
use crate::decide::monitor::gate::signing::{is_signing_setting, value_of};
use crate::decide::monitor::gate::spelling::{Rewrite, Spellings};
use crate::decide::monitor::{Key, Setting};
use crate::decide::policy::Policy;
use crate::enforce::gate::helper;
use crate::load::git::{config, git_dirs_of, ssh_hosts, work_tree_of};
use crate::os::text::printable;

/// Where the owner's agents, logins and certificates are.
#[rustfmt::skip]
const PASSED_ON: &[&str] = &[
    "SSH_AUTH_SOCK", "GNUPGHOME", "KRB5CCNAME", "PASSWORD_STORE_DIR", "GCM_CREDENTIAL_STORE",
    "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME",
    "GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN",
    "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "GIT_SSL_CERT", "GIT_SSL_KEY",
];
/// These choose what runs, so they count only if no session can change the files that they name.
const OBEYED: [&str; 4] = ["GIT_SSH_COMMAND", "GIT_SSH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"];

/// What `run` or `enter` tells the server of the owner's environment.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Owner(Vec<(String, OsString)>);

impl fmt::Debug for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}

impl Owner {
    pub fn from_env() -> Self {
        let names = PASSED_ON.iter().chain(&OBEYED);
        let set = names.filter_map(|name| Some(((*name).to_owned(), env::var_os(name)?)));
        Self(set.filter(|(_, value)| !value.is_empty()).collect())
    }

    fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_os_str())
    }
}

/// The owner's configuration as it is now. No session has a say in it.
pub struct Setup<'a> {
    pub policy: &'a Policy,
    owner: &'a Owner,
    git_dirs: Vec<PathBuf>,
    /// The system's and the owner's settings, with their includes for the run's repository.
    pub settings: Vec<Setting>,
}

impl<'a> Setup<'a> {
    pub fn read(policy: &'a Policy, owner: &'a Owner, workdir: &Path) -> Self {
        let home = policy.home();
        let git_dirs = work_tree_of(workdir, home).map(git_dirs_of).unwrap_or_default();
        let config_home = owner.get("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
        let mut files =
            vec![owner.get("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig".as_ref()).into()];
        match owner.get("GIT_CONFIG_GLOBAL") {
            Some(file) => files.push(PathBuf::from(file)),
            None => files.extend([config_home.join("git/config"), home.join(".gitconfig")]),
        }
        let git_dir = git_dirs.first().map(PathBuf::as_path);
        let read = |file: &PathBuf| config::with_includes(file, home, git_dir);
        let settings = files.iter().filter_map(read).flatten().collect();
        Self { policy, owner, git_dirs, settings }
    }

    pub fn spellings(&self) -> Spellings {
        let rewrites = self.settings.iter().filter_map(Rewrite::of).collect();
        Spellings { rewrites, ssh_hosts: ssh_hosts(self.policy.home()) }
    }

    /// The settings, and then what the real configuration of the run's repository says of signing. A
    /// session's change to those keys is held, so they are the owner's too.
    pub fn with_signing_of_repository(&self) -> Vec<Setting> {
        let git_dir = self.git_dirs.first().map(PathBuf::as_path);
        let read =
            |dir: &PathBuf| config::with_includes(&dir.join("config"), self.policy.home(), git_dir);
        let own = self.git_dirs.last().and_then(read).into_iter().flatten();
        self.settings.iter().cloned().chain(own.filter(|it| is_signing_setting(&it.key))).collect()
    }

    /// Expands `~/`, as git does in a path.
    pub fn path(&self, written: &str) -> PathBuf {
        let in_home = ["~/", "$HOME/"].iter().find_map(|start| written.strip_prefix(start));
        in_home.map_or_else(|| written.into(), |rest| self.policy.home().join(rest))
    }

    /// Fails if a session could change `path`, which `setting` names.
    pub fn require_out_of_reach(&self, setting: &str, path: &Path) -> Result<(), Error> {
        if path.starts_with("/dev") || helper::is_searchable(self.policy, path) {
            return Ok(());
        }
        Err(Error::Other(format!(
            "the owner's {setting} names a file that is missing, or that a session could change. \
             The owner can keep it in a place such as ~/.ssh or ~/.local"
        )))
    }

    /// A command with the owner's agents and logins, which cannot prompt. Any git below it finds no
    /// repository, and has only the owner's settings for credentials and HTTP.
    pub fn command(&self, program: impl Into<PathBuf>) -> Result<Command, Error> {
        for (name, value) in self.owner.0.iter().filter(|(name, _)| OBEYED.contains(&&**name)) {
            let value = value.to_string_lossy();
            let words = value.split([' ', '\t', '\'', '"', '=']).filter(|word| word.contains('/'));
            for word in words {
                self.require_out_of_reach(&printable(name), &self.path(word))?;
            }
        }
        let mut command = without_configuration(self.policy, program);
        let passed = self.owner.0.iter().filter(|(name, _)| PASSED_ON.contains(&&**name));
        command.envs(passed.map(|(name, value)| (name, value))).envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("SSH_ASKPASS_REQUIRE", "never"),
            ("GCM_INTERACTIVE", "never"),
            ("GIT_SSH_VARIANT", "ssh"),
            ("GIT_ALLOW_PROTOCOL", "ssh:https:http"),
        ]);
        command.env("GIT_SSH_COMMAND", self.ssh_command());
        for Setting { key, value } in self.settings.iter().filter(|it| is_for_transport(it)) {
            let Key { section, subsection, name } = key;
            let parts = [Some(section), subsection.as_ref(), Some(name)].into_iter().flatten();
            configure(&mut command, &parts.cloned().collect::<Vec<_>>().join("."), value);
        }
        Ok(command)
    }

    /// The start of a shell command.
    fn ssh_command(&self) -> OsString {
        let configured = value_of(&self.settings, "core", "sshcommand").map(OsStr::new);
        let chosen = self.owner.get("GIT_SSH_COMMAND").or(configured).or(self.owner.get("GIT_SSH"));
        let mut command = chosen.unwrap_or("ssh".as_ref()).to_owned();
        command.push(" -o BatchMode=yes");
        command
    }
}

fn is_for_transport(Setting { key, value }: &Setting) -> bool {
    // A key with no `=` is true, and is read here as empty, which git would take for false.
    let may_be_empty = matches!(key.name.as_str(), "helper" | "extraheader" | "proxy");
    matches!(key.section.as_str(), "credential" | "http") && (may_be_empty || !value.is_empty())
}

/// A command below which git reads no configuration file.
pub fn without_configuration(policy: &Policy, program: impl Into<PathBuf>) -> Command {
    let mut command = helper::system(policy, program);
    command.envs([
        ("GIT_CONFIG_NOSYSTEM", "1"),
        ("GIT_CONFIG_GLOBAL", "/dev/null"),
        ("GIT_CEILING_DIRECTORIES", "/"),
        // Its diagnostics are matched against English words.
        ("LC_ALL", "C"),
    ]);
    command
}

/// Gives a setting to every git below `command`. Unlike `-c`, this does not show in a list of processes.
pub fn configure(command: &mut Command, key: &str, value: &str) {
    let count = command.get_envs().find(|(name, _)| *name == "GIT_CONFIG_COUNT");
    let index = count.and_then(|(_, count)| count?.to_str()?.parse().ok()).unwrap_or(0_usize);
    command.env(format!("GIT_CONFIG_KEY_{index}"), key);
    command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
    command.env("GIT_CONFIG_COUNT", (index + 1).to_string());
}
