//! The reader's process: starting it, and the limits on its memory and time.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, Rlimit, Signal};
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::message::{Findings, Job, Reply, Request};
use super::reader::Reader;
use super::staged;
use crate::os::text::printable;

const MAX_MEMORY: u64 = 4 << 30;
/// Trees are read recursively, down to 2,048 levels.
const STACK: usize = 64 << 20;
/// A read may use this much processor time, and a second more for each [`OBJECTS_PER_SECOND`] objects.
/// A small repository that takes long is a decompression bomb.
const BASE_SECONDS: u64 = 5;
const OBJECTS_PER_SECOND: u64 = 2000;
const MAX_SECONDS: u64 = 600;
/// A read that waits this many times as long as it may compute is stuck on a disk or a FIFO.
const WAIT_FACTOR: u32 = 20;
const STAGED_TIMEOUT: Duration = Duration::from_secs(30);
const TICK: Duration = Duration::from_millis(250);

pub(super) fn run_reader(request: Request) -> Reply {
    let shows_progress = request.progress;
    ask(&Job::History(Box::new(request)), shows_progress)
}

/// Has a new process do the job.
pub(super) fn ask<T: DeserializeOwned>(job: &Job, shows_progress: bool) -> Result<T, String> {
    let ask = || -> Result<Result<T, String>> {
        let mut command = Command::new("/proc/self/exe");
        command.arg0("taintfs").arg("read-history").current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(if shows_progress { Stdio::inherit() } else { Stdio::null() });
        let mut child = command.spawn()?;
        let sent = child.stdin.take().context("no pipe")?.write_all(&serde_json::to_vec(job)?);
        let output = child.wait_with_output()?;
        anyhow::ensure!(output.status.success(), "{}", output.status);
        sent?;
        Ok(serde_json::from_slice(&output.stdout)?)
    };
    ask().unwrap_or_else(|error| Err(format!("its reader failed ({error})")))
}

/// The whole of a reader's process: a request on standard input, and the reply on standard output.
pub fn serve_reader() -> Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // A core file would hold what was read. A limit that is lower already stays.
    for (resource, limit) in [(Resource::Core, 0), (Resource::Data, MAX_MEMORY)] {
        let _ = rustix::process::setrlimit(
            resource,
            Rlimit { current: Some(limit), maximum: Some(limit) },
        );
    }
    match serde_json::from_str(&io::read_to_string(io::stdin())?)? {
        Job::History(request) => reply(supervise(*request)),
        Job::Staged(request) => {
            let (done, finished) = mpsc::channel();
            thread::Builder::new()
                .stack_size(STACK)
                .spawn(move || drop(done.send(staged::read(&request))))?;
            reply(finished.recv_timeout(STAGED_TIMEOUT)?)
        }
    }
}

fn reply(result: Result<impl Serialize>) -> Result<()> {
    let reply = result.map_err(|error| printable(format!("{error:#}")));
    Ok(io::stdout().write_all(&serde_json::to_vec(&reply)?)?)
}

fn supervise(request: Request) -> Result<Option<Findings>> {
    let shows_progress = request.progress;
    let Some(reader) = Reader::start(request)?.map(Arc::new) else { return Ok(None) };
    let (done, finished) = mpsc::channel();
    let worker = Arc::clone(&reader);
    thread::Builder::new().stack_size(STACK).spawn(move || drop(done.send(worker.read())))?;
    let (started, mut has_drawn) = (Instant::now(), false);
    let result = loop {
        match finished.recv_timeout(TICK) {
            Ok(result) => break result,
            Err(mpsc::RecvTimeoutError::Disconnected) => bail!("its reader failed"),
            Err(mpsc::RecvTimeoutError::Timeout) => {}
        }
        let progress = &reader.progress;
        let seconds =
            MAX_SECONDS.min(BASE_SECONDS + progress.objects.load(Relaxed) / OBJECTS_PER_SECOND);
        if clock_gettime(ClockId::ProcessCPUTime).tv_sec.unsigned_abs() >= seconds {
            let why = format!("reading it takes over {seconds} s of processor time");
            reader.remember_failure(&why);
            break Err(anyhow::anyhow!(why));
        }
        if started.elapsed() > Duration::from_secs(seconds) * WAIT_FACTOR {
            break Err(anyhow::anyhow!("its files do not answer"));
        }
        let (read, all) = (progress.commits_read.load(Relaxed), progress.commits.load(Relaxed));
        if shows_progress && all > 0 {
            let _ = write!(
                io::stderr(),
                "\rtaintfs: reading git's history, once: {read} of {all} commits"
            );
            has_drawn = true;
        }
    };
    if has_drawn {
        let _ = write!(io::stderr(), "\r\x1b[K");
    }
    result.map(Some)
}
