//! The session's runs, and the one sandbox that they share.

mod ceiling;
mod git_identity;
mod variables;

use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, SystemTime};
use std::{io, thread};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use self::ceiling::{Ceiling, Ceilings};
use super::caller::Caller;
use super::confined;
use super::listen::Listening;
use super::server::Daemon;
use super::thread::spawn;
use crate::decide::label::{self, Label};
use crate::decide::monitor::gate::channel;
use crate::decide::monitor::system_places;
use crate::decide::policy::Policy;
use crate::enforce::fuse::{View, ViewKind};
use crate::enforce::gate::keys;
use crate::enforce::gate::net::{self, Forward, Proxy, Sockets, Trust};
use crate::enforce::sandbox::{self, Descendants, FileRelays, FileStream, FilesReport, Sandbox};
use crate::enforce::session::retention::{self, Expiring};
use crate::enforce::session::{Attachment, Session, Terms};
use crate::enforce::vfs::Vfs;
use crate::load::config;
use crate::os::ipc::Link;
use crate::os::real;
use crate::os::text::printable;
use crate::serve::control::{self, Admitted, Run, RunSummary};

#[derive(Default)]
pub(super) struct Runs {
    state: Mutex<State>,
    ceilings: Ceilings,
}

#[derive(Default)]
struct State {
    /// Made by the first run, and kept until a reset, so that later ones find warm caches.
    current: Option<Confinement>,
    resets_begun: u64,
    /// Whether any run has asked for the session by name.
    named: bool,
    /// The old sessions whose deletion a run has been told to announce.
    announced: Vec<Expiring>,
}

/// A sandbox with what serves it.
struct Confinement {
    shared: Arc<Shared>,
    proxy: Proxy,
    _control: Listening,
}

/// What the session's runs share.
struct Shared {
    sandbox: Arc<Sandbox>,
    vfs: Arc<Vfs>,
    /// How many resets the session had been through when this was made.
    epoch: usize,
    ended_because: OnceLock<String>,
}

impl Shared {
    fn end(&self, because: &str) {
        let _ = self.ended_because.set(because.to_owned());
        self.sandbox.end();
    }

    fn sockets(self: &Arc<Self>) -> Sockets {
        let shared = Arc::clone(self);
        Arc::new(move |v6| shared.sandbox.socket(v6))
    }
}

impl Runs {
    pub fn attached_to(session: &Session) -> Arc<Self> {
        let runs = Arc::new(Self::default());
        session.attach(Arc::downgrade(&runs) as Weak<dyn Attachment>);
        runs
    }

    /// Lets uploads finish that outlast the processes that made them. Returns the deletions that were announced.
    pub fn close(&self) -> Vec<Expiring> {
        let last = self.state.lock().current.take();
        if let Some(confinement) = last {
            confinement.proxy.drain();
        }
        std::mem::take(&mut self.state.lock().announced)
    }
}

impl Attachment for Runs {
    fn resetting(&self) {
        let mut state = self.state.lock();
        state.resets_begun += 1;
        if let Some(confinement) = state.current.take() {
            confinement.shared.end("the session was reset");
        }
    }
}

/// One live run.
struct ActiveRun {
    shared: Arc<Shared>,
    forwards: Vec<Forward>,
    channel: Option<Arc<ChannelWatch>>,
    ceiling: Arc<Ceiling>,
}

/// What `run` is told when it is admitted.
struct Admission {
    admitted: Admitted,
    tracker: Link,
}

/// Serves one run from its admission until its last process has gone.
pub(super) fn serve(
    daemon: &Arc<Daemon>,
    runs: &Runs,
    caller: &Caller,
    run: &Run,
) -> io::Result<()> {
    runs.state.lock().named |= run.named;
    let mut active = None;
    let attended = match admit(daemon, runs, run, caller) {
        Ok((begun, admission)) => {
            attend(daemon, runs, run, caller, active.insert(begun), admission)
        }
        Err(error) => caller.reply::<()>(Err(error)),
    };
    let _ = rustix::net::shutdown(&caller.link, rustix::net::Shutdown::Both);
    let ceiling = active.map(|active| active.ceiling);
    let (named, shared) = {
        let state = runs.state.lock();
        (state.named, state.current.as_ref().map(|current| Arc::clone(&current.shared)))
    };
    if named {
        drop(shared);
        ceiling.inspect(|ceiling| ceiling.lift_when_gone());
        daemon.keep_warm();
    } else {
        shared.inspect(|shared| shared.end("the session's first run ended"));
    }
    attended
}

fn attend(
    daemon: &Daemon,
    runs: &Runs,
    run: &Run,
    caller: &Caller,
    active: &mut ActiveRun,
    Admission { admitted, tracker }: Admission,
) -> io::Result<()> {
    let session = &daemon.session;
    let before = session.refusals().0;
    // Files are stamped by a clock that lags this one by up to a tick.
    let began = SystemTime::now() - Duration::from_millis(10);
    let mut fds = active.shared.sandbox.namespaces().descriptors();
    fds.push(tracker.as_fd());
    control::reply(&caller.link, Ok(admitted), &fds)?;
    drop(tracker);
    let FilesReport { failures, errors } = relay_files(daemon, caller, active)?;
    let (count, refusal) = session.refusals();
    let named = runs.state.lock().named;
    let kept = !named && session.dir().has_private_files();
    let held = session.held_changes(Path::new(&run.workdir));
    let expiring = if kept { retention::expiring(&daemon.store) } else { Ok(Vec::new()) };
    let summary = RunSummary {
        refusals: count - before,
        cure: refusal.as_ref().and_then(|refusal| control::cure_of(&session.policy(), refusal)),
        refusal: refusal.filter(|_| count > before),
        cause: session.cause(),
        cut_short: active.shared.ended_because.get().cloned(),
        kept,
        held: held
            .inspect_err(|error| log::warn!("cannot list held changes: {error}"))
            .unwrap_or_default(),
        staged_placeholders: session
            .staged_placeholders(began)
            .inspect_err(|error| log::warn!("cannot list placeholders: {error}"))
            .unwrap_or_default(),
        expiring: expiring.unwrap_or_default(),
        failed_streams: failures,
        // Last, so that it is judged at a taint that covers all of the above.
        is_stderr_lower: errors.is_some_and(|file| !file.is_writable()),
    };
    // Before the answer, so that the caller's next run finds the ceiling lifted and the ports free.
    active.forwards.clear();
    active.channel = None;
    if named {
        active.ceiling.lift_if_gone();
    }
    caller.reply(Ok(&summary))?;
    runs.state.lock().announced.extend(summary.expiring);
    Ok(())
}

/// Relays each regular file that `run` hands over, until it says that the command has ended.
fn relay_files(daemon: &Daemon, caller: &Caller, active: &ActiveRun) -> io::Result<FilesReport> {
    let (session, vfs) = (Arc::clone(&daemon.session), Arc::clone(&active.shared.vfs));
    let mut files = FileRelays::new(session, vfs, caller.pid, active.shared.epoch);
    while let (Some(stream), fds) = caller.link.receive::<Option<FileStream>>()? {
        caller.reply(files.add(stream, fds, daemon.busy()).map_err(Into::into))?;
    }
    Ok(files.finish(active.channel.is_some()))
}

fn admit(
    daemon: &Arc<Daemon>,
    runs: &Runs,
    run: &Run,
    caller: &Caller,
) -> Result<(ActiveRun, Admission)> {
    let pid = caller.pid;
    runs.ceilings.lift_ended();
    let channel = |name| channel_ceiling(&config::load(&run.sources)?, name);
    let of_channel = run.channel.as_deref().map(channel).transpose()?;
    let terms = Terms {
        pid,
        operation: "run",
        what: run.program.clone().into(),
        start: run.start,
        ceiling: of_channel.map_or(run.ceiling, |ceiling| ceiling.meet(run.ceiling)),
        workdir: Some(run.workdir.clone().into()),
    };
    let (member, shared) = loop {
        // Joining waits for a reset in progress. One that begins later must not find a new sandbox
        // reading the scratch space that it is about to wipe.
        let resets_begun = runs.state.lock().resets_begun;
        let member = daemon.join(run.sources.clone(), terms.clone())?;
        let mut state = runs.state.lock();
        if state.resets_begun == resets_begun {
            break (member, state.shared(daemon, run, pid)?);
        }
    };

    let loan = daemon.git.admit_run(Path::new(&run.workdir), &run.git);
    let watch = |name: &String| ChannelWatch::attach(daemon, &shared, name, terms.ceiling);
    let channel = run.channel.as_ref().map(watch);
    let forward = |ports: &net::Ports| Forward::serve(*ports, shared.sockets());
    let forwards = run.forwards.iter().map(forward).collect::<io::Result<_>>()?;
    let policy = daemon.session.policy();
    let runtime = run.runtime.as_ref().map(Path::new);
    let admitted = Admitted {
        ids: shared.sandbox.namespaces().ids,
        places: sandbox::plan_places(
            &policy,
            shared.sandbox.system_places(),
            Path::new(&run.workdir),
            runtime,
        )?,
        own_loopback: net::run_loopback_names(&policy),
        login_note: keys::note_for(&policy, &run.program),
        withheld: variables::admit(&daemon.session, &daemon.keys, run, pid)?,
        git_config: git_identity::prepare(&daemon.session, run)
            .inspect_err(|error| log::warn!("cannot give the run git's identity: {error}"))
            .unwrap_or_default()
            .map(Into::into),
    };
    let (descendants, tracker) = Descendants::track(Arc::clone(&shared.sandbox))?;
    let ceiling = runs.ceilings.hold((member, loan), descendants, &caller.link)?;
    Ok((ActiveRun { shared, forwards, channel, ceiling }, Admission { admitted, tracker }))
}

impl State {
    fn shared(&mut self, daemon: &Arc<Daemon>, run: &Run, pid: u32) -> Result<Arc<Shared>> {
        let mut roots = run.sources.roots().clone();
        roots.bundles.extend(daemon.session.policy().environment().authorities.iter().cloned());
        if let Some(live) = self.current.as_ref().filter(|now| now.shared.sandbox.is_alive()) {
            live.proxy
                .refresh(&run.upstream, &roots)
                .context("cannot give the run its certificates")?;
            return Ok(Arc::clone(&live.shared));
        }
        self.current = None;
        let scratch = daemon.session.dir().scratch().context("cannot make scratch space")?;
        let mut vfs = None;
        let (started, trust) = thread::scope(|scope| {
            // This is done while the sandbox's processes start, so it adds nothing to the wait.
            let trust = thread::Builder::new()
                .spawn_scoped(scope, || Trust::new(scratch.join("gate"), &roots));
            let system = system_places(&daemon.session.policy());
            let started = Sandbox::start(&scratch, system, |connection| {
                // The first is the main one.
                vfs.get_or_insert(serve_root(daemon, connection)?);
                Ok(())
            });
            (started, trust.and_then(|it| it.join().map_err(|_| io::ErrorKind::Other)?))
        });
        let (sandbox, control, helper) = started?;
        let trust = trust.context("cannot give the run its certificates")?;
        let shared = Arc::new(Shared {
            sandbox: Arc::new(sandbox),
            vfs: vfs.context("the sandbox has no filter")?,
            epoch: daemon.session.resets() as usize,
            ended_because: OnceLock::new(),
        });
        shared.vfs.replay_through(helper).context("cannot serve file watchers")?;
        let proxy =
            Proxy::serve(&daemon.session, shared.sockets(), Arc::clone(&daemon.keys), trust, pid)
                .and_then(|proxy| proxy.refresh(&run.upstream, &roots).map(|()| proxy));
        self.current = Some(Confinement {
            proxy: proxy.context("cannot start the run's proxy")?,
            _control: confined::serve(daemon, control)?,
            shared: Arc::clone(&shared),
        });
        Ok(shared)
    }
}

fn serve_root(daemon: &Daemon, connection: sandbox::Connection) -> io::Result<Arc<Vfs>> {
    let sandbox::Connection { device, number, ids, is_system } = connection;
    let kind = ViewKind::Run { all_ids_mapped: ids.all_mapped(), system: is_system };
    let view = View { root: real::open(Path::new("/"))?, path: "/".into(), kind };
    let registration = daemon.warden.watch(&device, number, None)?;
    let served = daemon.serve_fuse(device, view, registration)?;
    let vfs = Arc::clone(&served.connection.vfs);
    // An empty sandbox does not keep the server up, so this thread does not count as busy.
    spawn("sandbox", move || served.wait())?;
    Ok(vfs)
}

fn channel_ceiling(policy: &Policy, name: &str) -> Result<label::Ceiling> {
    let unknown = || format!("the policy has no channel {}: add it to `channels`", printable(name));
    policy.channel(name).map(|found| channel::ceiling(policy, found)).with_context(unknown)
}

/// Ends a run whose channel a new policy has put below the run's ceiling.
struct ChannelWatch {
    session: Arc<Session>,
    shared: Arc<Shared>,
    name: String,
    ceiling: label::Ceiling,
}

impl ChannelWatch {
    fn attach(
        daemon: &Daemon,
        shared: &Arc<Shared>,
        name: &str,
        ceiling: label::Ceiling,
    ) -> Arc<Self> {
        let (session, shared) = (Arc::clone(&daemon.session), Arc::clone(shared));
        let watch = Arc::new(Self { session, shared, name: name.to_owned(), ceiling });
        daemon.session.attach(Arc::downgrade(&watch) as Weak<dyn Attachment>);
        // The policy may have changed since the ceiling was taken from it.
        watch.reloaded();
        watch
    }
}

impl Attachment for ChannelWatch {
    fn reloaded(&self) {
        let now = channel_ceiling(&self.session.policy(), &self.name)
            .unwrap_or(label::Ceiling(Label::PUBLIC));
        if !now.allows(self.ceiling.0) {
            self.shared.end(&format!("channel {} is now {now}", printable(&self.name)));
        }
    }
}
