//! The owner's set-up for git, as it is where a run was started.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use serde::{Deserialize, Serialize};

use super::error::Error;
use crate::decide::monitor::gate::may_search_for_programs;
use crate::decide::monitor::gate::signing::{is_signing_setting, value_of};
use crate::decide::monitor::gate::spelling::{Rewrite, Spellings};
use crate::decide::monitor::{Key, Setting};
use crate::decide::policy::{Policy, RemoteUrl, Scheme};
use crate::enforce::gate::helper;
use crate::load::git::{config, git_dirs_of, ssh_hosts, work_tree_of};
use crate::os::real;

/// Where the owner's agents, logins and certificates are.
#[rustfmt::skip]
const PASSED_ON: &[&str] = &[
    "SSH_AUTH_SOCK", "GNUPGHOME", "KRB5CCNAME", "PASSWORD_STORE_DIR", "GCM_CREDENTIAL_STORE",
    "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME",
    "GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITLAB_TOKEN",
    "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "GIT_SSL_CERT", "GIT_SSL_KEY",
];
/// These choose what runs, so they count only if no session can change the files that they name.
const CONFIGURATION: [&str; 2] = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"];
/// So do these, for ssh alone.
const SSH: [&str; 2] = ["GIT_SSH_COMMAND", "GIT_SSH"];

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
        let names = PASSED_ON.iter().chain(&CONFIGURATION).chain(&SSH);
        let set = names.filter_map(|name| Some(((*name).to_owned(), env::var_os(name)?)));
        Self(set.filter(|(_, value)| !value.is_empty()).collect())
    }

    fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_os_str())
    }
}

/// Who the owner is to git where a run starts. It is read then and never again, since a session could
/// make the directory pass for another repository, which has other keys and logins.
#[derive(Clone)]
pub struct Identity {
    owner: Owner,
    /// The system's and the owner's settings, with their includes for the run's repository.
    settings: Vec<Setting>,
    /// What the real configuration of that repository says of signing. A session's change to those keys
    /// is held, so they are the owner's too.
    signing: Vec<Setting>,
}

impl Identity {
    pub fn read(home: &Path, owner: &Owner, workdir: &Path) -> Self {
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
        let mut signing =
            git_dirs.last().and_then(|dir| read(&dir.join("config"))).unwrap_or_default();
        signing.retain(|it| is_signing_setting(&it.key));
        Self { owner: owner.clone(), settings, signing }
    }
}

/// What one request is served with. No session has a say in it.
pub struct Setup<'a> {
    pub policy: &'a Policy,
    pub identity: Identity,
}

impl Setup<'_> {
    pub fn settings(&self) -> &[Setting] {
        &self.identity.settings
    }

    pub fn spellings(&self) -> Spellings {
        let rewrites = self.settings().iter().filter_map(Rewrite::of).collect();
        Spellings { rewrites, ssh_hosts: ssh_hosts(self.policy.home()) }
    }

    pub fn with_signing_of_repository(&self) -> Vec<Setting> {
        [self.settings(), &self.identity.signing].concat()
    }

    /// Expands `~/`, as git does in a path.
    pub fn path(&self, written: &str) -> PathBuf {
        let in_home = ["~/", "$HOME/"].iter().find_map(|start| written.strip_prefix(start));
        in_home.map_or_else(|| written.into(), |rest| self.policy.home().join(rest))
    }

    /// Fails if a session could change or create `path`, which `setting` names.
    pub fn require_out_of_reach(&self, setting: &str, path: &Path) -> Result<(), Error> {
        // A symlink that leads nowhere exists, and is not searchable.
        let exists = |path: &&Path| real::open(path).is_ok() || real::read_link(path).is_ok();
        let is_safe = |nearest| {
            may_search_for_programs(self.policy, path)
                && helper::is_searchable(self.policy, nearest)
        };
        if path.starts_with("/dev") || path.ancestors().find(exists).is_some_and(is_safe) {
            return Ok(());
        }
        Err(Error::Other(format!(
            "the owner's {setting} names a file that a session could change. \
             The owner can keep it in a place such as ~/.ssh or ~/.local"
        )))
    }

    /// Fails if a session could change a file that one of these variables names.
    fn require_obeyable(&self, variables: [&str; 2]) -> Result<(), Error> {
        variables.into_iter().try_for_each(|name| {
            let value = self.identity.owner.get(name).unwrap_or_default().to_string_lossy();
            let mut words =
                value.split([' ', '\t', '\'', '"', '=']).filter(|word| word.contains('/'));
            words.try_for_each(|word| self.require_out_of_reach(name, &self.path(word)))
        })
    }

    /// As [`Self::command`], with the owner's ssh in `GIT_SSH_COMMAND` if `url` needs it.
    pub fn command_for(&self, url: &RemoteUrl, program: &str) -> Result<Command, Error> {
        let mut command = self.command(program)?;
        if url.scheme == Scheme::Ssh {
            self.require_obeyable(SSH)?;
            command.env("GIT_SSH_COMMAND", self.ssh_command());
        }
        Ok(command)
    }

    /// A command with the owner's agents and logins, which cannot prompt. Any git below it finds no
    /// repository, and has only the owner's settings for credentials and HTTP.
    pub fn command(&self, program: impl Into<PathBuf>) -> Result<Command, Error> {
        self.require_obeyable(CONFIGURATION)?;
        let mut command = without_configuration(self.policy, program);
        let passed = self.identity.owner.0.iter().filter(|(name, _)| PASSED_ON.contains(&&**name));
        command.envs(passed.map(|(name, value)| (name, value))).envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("SSH_ASKPASS_REQUIRE", "never"),
            ("GCM_INTERACTIVE", "never"),
            ("GIT_SSH_VARIANT", "ssh"),
            ("GIT_ALLOW_PROTOCOL", "ssh:https:http"),
        ]);
        for Setting { key, value } in self.settings().iter().filter(|it| is_for_transport(it)) {
            let Key { section, subsection, name } = key;
            let parts = [Some(section), subsection.as_ref(), Some(name)].into_iter().flatten();
            configure(&mut command, &parts.cloned().collect::<Vec<_>>().join("."), value);
        }
        Ok(command)
    }

    /// The start of a shell command.
    fn ssh_command(&self) -> OsString {
        let configured = value_of(self.settings(), "core", "sshcommand").map(OsStr::new);
        let chosen = self
            .identity
            .owner
            .get("GIT_SSH_COMMAND")
            .or(configured)
            .or(self.identity.owner.get("GIT_SSH"));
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
