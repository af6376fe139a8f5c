//! What every command shares: the policy's sources, the state directory, and which session is meant.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};

use crate::decide::monitor::History;
use crate::enforce::state::{Name, SessionDir, Store};
use crate::load::config::Sources;
use crate::load::history::Repositories;
use crate::os::real;
use crate::serve::control::{Client, Request, Status};

pub struct Context {
    config: Option<PathBuf>,
}

/// A session as a command finds it.
pub enum Found {
    Served(Client),
    Stopped(SessionDir),
}

impl Context {
    pub(super) fn new(config: Option<PathBuf>) -> Self {
        Self { config }
    }

    /// The `--config` flag.
    pub fn config(&self) -> Option<&Path> {
        self.config.as_deref()
    }

    pub fn sources(&self) -> Sources {
        Sources::from_env(self.config.clone())
    }

    /// What a session's policy is loaded from: `--config`, else the file that it last ran under.
    pub fn sources_of(&self, dir: &SessionDir) -> Result<Sources> {
        let last =
            dir.policy_file().filter(|file| self.config.is_none() && real::open(file).is_ok());
        crate::serve::project::sources_for(dir, self.sources().with_policy_file(last.as_deref()))
    }

    /// On a terminal, reads the repository that `dir` lies in, so that a long first read shows progress.
    /// The server would otherwise read it in silence when git first needs it, and reports any failure then.
    pub fn read_history_ahead(&self, dir: &std::path::Path) {
        let history = self.repositories();
        if std::io::stderr().is_terminal()
            && let Some(repository) = dir.ancestors().find_map(|dir| history.repository_of(dir))
            && !history.has_record(&repository)
            && let Ok(policy) = crate::load::config::load(&self.sources())
        {
            history.highest(&policy.into(), repository);
        }
    }

    /// For reading git's history, with progress on a terminal.
    pub fn repositories(&self) -> Repositories {
        Repositories::new(self.sources().state_dir())
            .showing_progress(std::io::stderr().is_terminal())
    }

    pub fn store(&self) -> Result<Store> {
        Ok(Store::open(self.sources().state_dir())?)
    }

    pub fn inside_run(&self) -> bool {
        Client::is_inside_run()
    }

    /// For commands that only the owner may use.
    pub fn refuse_inside_run(&self, command: &str) -> Result<()> {
        if self.inside_run() {
            bail!(
                "`taintfs {command}` does not work inside a run: the owner can use it from outside"
            );
        }
        Ok(())
    }

    /// Inside a run, that run's server. `None` outside.
    pub fn own_run(&self, session: Option<&Name>) -> Result<Option<Client>> {
        let Some(client) = Client::inside_run()? else { return Ok(None) };
        if let Some(wanted) = session {
            let own: Status = client.ask(&Request::Status)?;
            if own.session != wanted.as_str() {
                bail!("a run sees only its own session, {}: leave out --session", own.session);
            }
        }
        Ok(Some(client))
    }

    /// The session that was named, or else that of the project that holds the working directory.
    pub fn or_project(&self, named: Option<Name>) -> Result<Option<Name>> {
        match (named, std::env::current_dir().and_then(|dir| real::canonical(&dir))) {
            (None, Ok(here)) => Ok(self.store()?.project_session_at(&here)?),
            (named, _) => Ok(named),
        }
    }

    /// The run's own session, or else the one named, or else the project's. Starts no server.
    pub fn find(&self, session: Option<&Name>) -> Result<Found> {
        match self.own_run(session)? {
            Some(client) => Ok(Found::Served(client)),
            None => Found::in_store(
                &self.store()?,
                &self.or_project(session.cloned())?.unwrap_or_default(),
            ),
        }
    }

    /// The server of the run's own session, or else of the one named, started if need be.
    pub fn server(&self, session: Option<&Name>) -> Result<Client> {
        if let Some(client) = self.own_run(session)? {
            return Ok(client);
        }
        let name = session.cloned().unwrap_or_default();
        Ok(Client::connect_or_start(&self.store()?, &name, self.config())?)
    }
}

impl Found {
    pub fn in_store(store: &Store, name: &Name) -> Result<Self> {
        match Client::connect(store, name)? {
            Some(client) => Ok(Self::Served(client)),
            None => existing(store, name).map(Self::Stopped),
        }
    }
}

pub fn existing(store: &Store, name: &Name) -> Result<SessionDir> {
    let unknown = || format!("there is no session {name}; `taintfs sessions` lists them");
    store.find(name)?.with_context(unknown)
}
