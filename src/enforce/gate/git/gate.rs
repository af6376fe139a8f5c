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
use super::outside::{Condition, Programs};
use super::owner::{Identity, Owner, Setup};
use super::sign::{self, Sign};
use super::transfer::{Ended, Transfer};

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

/// A run's identity, which the gate uses until this is dropped.
pub struct Loan {
    workdir: PathBuf,
    identity: Identity,
}

pub struct Gate {
    session: Arc<Session>,
    /// The latest is last.
    runs: Mutex<Vec<Weak<Loan>>>,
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

    /// Keep the loan until the run's last process has gone.
    pub fn admit_run(&self, workdir: &Path, owner: &Owner) -> Arc<Loan> {
        let identity = Identity::read(self.session.policy().home(), owner, workdir);
        let loan = Arc::new(Loan { workdir: workdir.to_owned(), identity });
        let mut runs = self.runs.lock();
        runs.retain(|known| known.strong_count() > 0);
        runs.push(Arc::downgrade(&loan));
        loan
    }

    /// Calls `work` with the owner's set-up for the run that `cwd` lies in, or else for the latest. A
    /// session can choose only among its runs that have not ended.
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
        let run =
            self.runs.lock().iter().filter_map(Weak::upgrade).max_by_key(|run| depth(&run.workdir));
        // A copy, so that a request which is kept open does not prolong the loan.
        let identity = run.map(|run| run.identity.clone());
        let identity = identity.ok_or_else(|| Error::Other("the session has no run".into()))?;
        work(&Setup { policy: &self.session.policy(), identity })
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
            let mut transfer = Transfer::new(pass, (remote, spellings), service, run);
            transfer.condition().judge()?;
            transfer.record("", Traffic::CALL);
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
            let outside = (setup, &self.programs, &transfer.condition());
            let mut server = self.mirrors.update(outside, remote, speaks_v2, &dir)?;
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
            let condition =
                Condition { pass: pass.clone(), operation: "sign", rule: Arc::new(|_, _| Ok(())) };
            condition.judge()?;
            sign::sign((setup, &self.programs, &condition), key, &payload, &self.dir()?).map(Some)
        })
    }
}

impl Attachment for Gate {
    /// Before the session has anything new, since how it ended a transfer could spell a secret.
    fn rising(&self) {
        self.programs.cut();
    }

    fn reloaded(&self) {
        self.programs.cut();
    }

    fn resetting(&self) {
        self.runs.lock().clear();
        self.programs.begin_reset();
    }

    fn lowered(&self) {
        self.programs.end_reset();
    }
}
