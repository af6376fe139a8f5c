//! A session's gate for git: what its runs ask, and what outlasts one request.

use std::fs;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::connect::{self, Framing};
use super::error::Error;
use super::mirror::Mirrors;
use super::outside::Programs;
use super::owner::{Owner, Setup};
use super::sign::{self, Sign};
use super::transfer::{Ended, Transfer};
use crate::decide::label::Label;
use crate::decide::monitor::Subject;
use crate::decide::monitor::gate::remote::{self, Service};
use crate::enforce::activity::Traffic;
use crate::enforce::gate::Pass;
use crate::enforce::session::{Attachment, Session};

/// The most transfers and signatures that a session has under way at once.
const MAX_REQUESTS: usize = 64;

#[derive(Debug, Serialize, Deserialize)]
pub struct Connect {
    pub url: String,
    pub service: Service,
    /// Whether the client knows version 2 of git's protocol.
    pub speaks_v2: bool,
}

pub struct Gate {
    session: Arc<Session>,
    /// The working directory of each run, with the environment that it was started in. The latest is last.
    runs: Mutex<Vec<(PathBuf, Owner)>>,
    programs: Programs,
    mirrors: Mirrors,
    /// Each request under way holds a clone.
    requests: Arc<()>,
}

impl Gate {
    pub fn attach(session: &Arc<Session>) -> Arc<Self> {
        let gate = Arc::new(Self {
            session: Arc::clone(session),
            runs: Mutex::default(),
            programs: Programs::default(),
            mirrors: Mirrors::default(),
            requests: Arc::default(),
        });
        session.attach(Arc::downgrade(&gate) as Weak<dyn Attachment>);
        gate
    }

    pub fn admit_run(&self, workdir: &Path, owner: &Owner) {
        let mut runs = self.runs.lock();
        runs.retain(|(known, _)| known != workdir);
        runs.push((workdir.to_owned(), owner.clone()));
    }

    /// Calls `work` with the owner's set-up for the run that `cwd` lies in, or else for the latest. A
    /// session can choose only among the places where the owner has started it.
    fn with_setup<T>(
        &self,
        cwd: &Path,
        work: impl FnOnce(&Setup) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let request = Arc::clone(&self.requests);
        if Arc::strong_count(&request) > MAX_REQUESTS + 1 {
            let limit = format!(
                "a session has at most {MAX_REQUESTS} fetches, pushes and signatures at once"
            );
            return Err(Error::Other(limit));
        }
        let depth = |dir: &Path| cwd.starts_with(dir).then(|| dir.components().count());
        let run = self.runs.lock().iter().max_by_key(|(dir, _)| depth(dir)).cloned();
        let (workdir, owner) = run.ok_or_else(|| Error::Other("the session has no run".into()))?;
        work(&Setup::read(&self.session.policy(), &owner, &workdir))
    }

    /// Where the gate keeps its files. No run sees it, and a reset empties it.
    fn dir(&self) -> Result<PathBuf, Error> {
        let dir = self.session.dir().scratch()?.join("git");
        fs::create_dir_all(&dir)?;
        Ok(dir)
    }

    /// Whether the gate has a word to say about `url`. If not, git goes through the proxy by itself.
    pub fn handles(&self, cwd: &Path, url: &str) -> Result<bool, Error> {
        self.with_setup(cwd, |setup| {
            let spellings = setup.spellings();
            let is_listed =
                |service| remote::find(setup.policy, &spellings, url, service).is_some();
            Ok([Service::Fetch, Service::Push].into_iter().any(is_listed)
                || self.session.subject().reach_unlisted(setup.policy, &spellings, url).is_err())
        })
    }

    /// Serves a fetch or a push on `run` until it has ended.
    pub fn transfer(
        &self,
        pass: &Pass,
        cwd: &Path,
        request: &Connect,
        run: &UnixStream,
    ) -> Result<(), Error> {
        let Connect { ref url, service, speaks_v2 } = *request;
        self.with_setup(cwd, |setup| {
            let spellings = setup.spellings();
            let Some(remote) = remote::find(setup.policy, &spellings, url, service) else {
                let verdict =
                    |subject: Subject| subject.reach_unlisted(setup.policy, &spellings, url);
                pass.judge(service.operation(), verdict)?;
                return Err(Error::Other("the repository is not in `taintfs.remotes`".into()));
            };
            let mut transfer = Transfer::new(pass, remote, service, run);
            transfer.judge()?;
            transfer.record(Traffic::CALL);
            let dir = self.dir()?;
            if !transfer.is_from_mirror() {
                let (mut command, framing) =
                    connect::command(setup, remote, (service, speaks_v2), &dir)?;
                if (speaks_v2 || framing != Framing::HttpFetch)
                    && transfer.relay(&self.programs, &mut command, framing)? == Ended::Done
                {
                    return Ok(());
                }
                transfer.use_mirror();
            }
            let mut server =
                self.mirrors.update((setup, &self.programs), remote, speaks_v2, &dir)?;
            transfer.relay(&self.programs, &mut server, Framing::Plain).map(drop)
        })
    }

    /// Signs what `read` gives. `None`, with nothing read, if git has not asked for the owner's key.
    pub fn sign(
        &self,
        pass: &Pass,
        cwd: &Path,
        request: &Sign,
        read: impl FnOnce() -> std::io::Result<Vec<u8>>,
    ) -> Result<Option<String>, Error> {
        self.with_setup(cwd, |setup| {
            let Some(key) = sign::owners_key(setup, request) else { return Ok(None) };
            let (payload, key) = (read()?, (request.format, key.as_str()));
            pass.judge("sign", |_| Ok(()))?;
            sign::sign((setup, &self.programs, pass), key, &payload, &self.dir()?).map(Some)
        })
    }
}

impl Attachment for Gate {
    /// At once, since the order in which a session closed its transfers could spell a secret.
    fn raised(&self, taint: Label) {
        self.programs.cut(Some(taint));
    }

    fn reloaded(&self) {
        self.programs.cut(Some(self.session.subject().taint));
    }

    fn resetting(&self) {
        self.programs.cut(None);
    }
}
