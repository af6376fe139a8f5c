//! The part of `taintfs run` that stays on the host and stands for the command: it passes signals and
//! keys in, and stops and ends as the command does.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{self, SigSet, SigmaskHow, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rustix::event::{PollFlags, Timespec};
use rustix::fs::{Mode, OFlags};

use super::error::{Error, Step};
use super::launcher;
use super::leader::Inheritance;
use super::poll::ready;
use super::streams::{Connector, Leftovers, RelayFile};
use super::terminal::Terminal;
use super::wire::{Order, Report, Status};
use super::{Invocation, Namespaces};
use crate::os::ipc::Link;
use crate::os::sys::{child, disposition};

const PASSED_ON: [Signal; 10] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGTSTP,
    Signal::SIGCONT,
    Signal::SIGWINCH,
];

/// How long a typed line may lie unread before it is taken to be for the command.
const UNREAD_LINE_TIMEOUT: Duration = Duration::from_millis(250);
/// How often `run` looks at what sends no event: the keyboard's lines, and the server's state.
const TICK: Duration = Duration::from_millis(250);
/// How long the output of a command that the caller has killed may wait for a reader.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// The command has ended, and nothing more reaches the caller's streams.
pub struct Ended {
    pub status: Status,
    pub leftovers: Leftovers,
    /// A stream failed where the command could not see it.
    pub lost: Option<io::Error>,
    /// The owner typed the key for the signal that ended it.
    by_key: bool,
    /// `run` got a signal that asks it to end.
    told_to_end: bool,
}

impl Status {
    /// Ends this process in the same way.
    fn mirror(self) -> ! {
        match self {
            Self::Code(code) => std::process::exit(code.into()),
            Self::Signal(signal) => child::die_by(signal),
        }
    }
}

impl Ended {
    /// Waits for the server's next message. False if `run` was told to end and the server is stopped:
    /// that signal went to the command, and its sender may not send another.
    pub fn await_server(&self, link: &Link, server: u32) -> bool {
        let tick = Timespec::try_from(TICK).ok().filter(|_| self.told_to_end);
        let watched = [Some((link.as_fd(), PollFlags::IN))];
        while ready(watched, tick.as_ref()).is_ok_and(|[events]| events.is_empty()) {
            if is_stopped(server) {
                return false;
            }
        }
        true
    }

    /// Ends this process as the command ended.
    pub fn exit(self) -> ! {
        if let (Status::Signal(number), true) = (self.status, self.by_key) {
            // The key was meant for the whole job, such as the script that called us.
            let _ = Signal::try_from(number).and_then(|signal| {
                SigSet::from(signal).thread_block()?;
                signal::kill(Pid::from_raw(0), signal)
            });
        }
        self.status.mirror()
    }
}

/// The session's server, as a run needs it.
pub struct Server<'a> {
    pub pid: u32,
    /// The reaper's end of [`super::Descendants`].
    pub tracker: Link,
    /// Has the server relay a stream, given its file and the server's end of its pipe.
    pub relay: &'a RelayFile<'a>,
}

/// Runs a command in a sandbox. `inherited` are the caller's descriptors above 2. The process must have
/// one thread.
pub fn run(
    namespaces: Namespaces,
    invocation: Invocation,
    inherited: Vec<OwnedFd>,
    Server { pid: server, tracker, relay }: Server<'_>,
) -> Result<Ended, Error> {
    disposition::ignore(Signal::SIGPIPE);
    let null =
        rustix::fs::openat(&namespaces.dev, "null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())
            .step("open /dev/null")?;

    let mut terminal = Terminal::open(&namespaces).step("make the run's terminal")?;
    let connector = Connector::new(namespaces.ids, &null, terminal.as_ref(), relay);
    let (relayed, streams) = connector.connect(&inherited)?;
    // Up to here a signal ends `run` at once, even while it waits for the server.
    let passed_on = SigSet::from_iter(PASSED_ON);
    let signal_mask = passed_on.thread_swap_mask(SigmaskHow::SIG_BLOCK).step("block signals")?;
    let signals = watch(passed_on).step("watch signals")?;
    let wants_keys = terminal.as_ref().is_some_and(Terminal::is_interactive);
    let held = terminal.as_mut().filter(|terminal| wants_keys && terminal.in_foreground());
    let foreground = held.map(Terminal::hold).transpose().step("set up the terminal")?.is_some();
    let slave = terminal.as_ref().map(|terminal| terminal.slave().try_clone()).transpose();
    let inheritance = Inheritance {
        streams,
        terminal: slave.step("share the terminal")?,
        foreground,
        signal_mask,
    };

    let leader =
        launcher::start(namespaces, invocation, inheritance, tracker, null.as_fd()).step("fork")?;
    // Until now they kept their numbers from the descriptors that take their place in the command.
    drop(inherited);
    let relays = relayed.start(&null).step("start the relays")?;
    let mut job = Job {
        leader,
        signals,
        terminal,
        wants_keys,
        server,
        last_signal: None,
        told_to_end: None,
        unread: None,
    };
    let status = job.attend().step("attend to the command")??;

    let by_key = matches!(status, Status::Signal(number) if job.typed(number));
    let master = job.terminal.take().and_then(Terminal::close);
    while job.signals.read_signal().is_ok_and(|late| late.is_some()) {}
    let _ = signal_mask.thread_set_mask();
    let killed = job.last_signal.is_some_and(|signal| status == Status::Signal(signal as i32));
    let (leftovers, lost) = with_drain_timeout(killed.then_some(status), || relays.finish(master));
    Ok(Ended { status, leftovers, lost, by_key, told_to_end: job.told_to_end.is_some() })
}

/// Whoever kills a command may never read its output again, and expects it to end all the same.
fn with_drain_timeout<T>(killed: Option<Status>, finish: impl FnOnce() -> T) -> T {
    let Some(status) = killed else { return finish() };
    let (finished, waiting) = mpsc::channel::<()>();
    let timer = thread::Builder::new().spawn(move || {
        if waiting.recv_timeout(DRAIN_TIMEOUT) == Err(RecvTimeoutError::Timeout) {
            status.mirror();
        }
    });
    let result = finish();
    drop(finished);
    let _ = timer.map(thread::JoinHandle::join);
    result
}

fn is_stopped(pid: u32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status.lines().any(|line| line.starts_with("State:") && line.ends_with("(stopped)"))
}

fn watch(signals: SigSet) -> nix::Result<SignalFd> {
    SignalFd::with_flags(&signals, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)
}

struct Job {
    leader: Link,
    signals: SignalFd,
    terminal: Option<Terminal>,
    /// False in a pipeline, where a pager may need the keyboard, until the command asks for it.
    /// Until then the command is in the background of its own terminal, so asking stops it.
    wants_keys: bool,
    server: u32,
    last_signal: Option<Signal>,
    /// The last signal that asked `run` to end.
    told_to_end: Option<Signal>,
    /// Since when a typed line has been waiting.
    unread: Option<Instant>,
}

impl Job {
    fn attend(&mut self) -> io::Result<Result<Status, Error>> {
        const NO_LEADER: &str = "cannot start a process in the session: it was just reset, or a \
                                 limit on processes is reached; try again";
        let mut has_leader = false;
        loop {
            let [keys, screen] = self.terminal.as_ref().map_or([None; 2], Terminal::interests);
            let [signals, leader] =
                [self.signals.as_fd(), self.leader.as_fd()].map(|fd| Some((fd, PollFlags::IN)));
            let may_ask = self.terminal.as_ref().is_some_and(Terminal::may_become_input);
            let tick =
                Timespec::try_from(TICK).ok().filter(|_| may_ask || self.told_to_end.is_some());
            let [keys, screen, signalled, reported] =
                ready([keys, screen, signals, leader], tick.as_ref())?;

            if let Some(terminal) = self.terminal.as_mut().filter(|_| !(keys | screen).is_empty())
                && terminal.relay(!keys.is_empty()).is_err()
            {
                self.terminal = None;
                self.order(&Order::Signal(Signal::SIGHUP as i32));
            }
            if may_ask {
                self.claim_unread_line()?;
            }
            if !signalled.is_empty()
                && let Some(received) = self.signals.read_signal()?
            {
                self.pass_on(Signal::try_from(received.ssi_signo as i32)?)?;
            }
            if !reported.is_empty() {
                match self.leader.receive().map(|(report, _)| report) {
                    Ok(Report::Started) => has_leader = true,
                    Ok(Report::Stopped(number)) => self.stopped(Signal::try_from(number)?)?,
                    Ok(Report::Ended(status)) => return Ok(Ok(status)),
                    Ok(Report::Failed(error)) => return Ok(Err(error)),
                    Err(_) if !has_leader => return Ok(Err(Error::new(NO_LEADER))),
                    // The leader was killed, as in a reset, and its death kills the command.
                    Err(_) => return Ok(Ok(Status::Signal(Signal::SIGKILL as i32))),
                }
            }
            // Neither the launcher nor the command can obey while a request of theirs is unanswered.
            // Once `run` has gone, the leader kills the command.
            if let Some(signal) = self.told_to_end.filter(|_| is_stopped(self.server)) {
                return Ok(Ok(Status::Signal(signal as i32)));
            }
        }
    }

    /// A command that polls its input before reading never asks for the keyboard.
    fn claim_unread_line(&mut self) -> io::Result<()> {
        let waiting = self.terminal.as_ref().is_some_and(Terminal::has_unread_line);
        self.unread = waiting.then(|| self.unread.unwrap_or_else(Instant::now));
        if self.unread.is_some_and(|since| since.elapsed() >= UNREAD_LINE_TIMEOUT) {
            self.wants_keys = true;
            self.resume()?;
        }
        Ok(())
    }

    fn pass_on(&mut self, signal: Signal) -> io::Result<()> {
        if matches!(signal, Signal::SIGHUP | Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTERM) {
            self.told_to_end = Some(signal);
        }
        match (signal, &self.terminal) {
            (Signal::SIGCONT, _) => return self.resume(),
            (Signal::SIGWINCH, Some(terminal)) => {
                terminal.resize();
                if terminal.is_held() {
                    // The run's terminal has signalled its foreground group.
                    return Ok(());
                }
            }
            _ => self.last_signal = Some(signal),
        }
        self.order(&Order::Signal(signal as i32));
        Ok(())
    }

    fn stopped(&mut self, signal: Signal) -> io::Result<()> {
        let asks = matches!(signal, Signal::SIGTTIN | Signal::SIGTTOU);
        self.wants_keys |= asks;
        match &mut self.terminal {
            Some(terminal) if asks && terminal.in_foreground() => return self.resume(),
            Some(terminal) => {
                terminal.drain();
                terminal.release();
            }
            // With no job control around, whoever stopped it will continue it.
            None if self.last_signal.take() != Some(Signal::SIGTSTP) => return Ok(()),
            None => {}
        }
        // Only a key that the owner typed stops the rest of the caller's job.
        let whom = if self.typed(Signal::SIGTSTP as i32) { Pid::from_raw(0) } else { Pid::this() };
        let signal = if asks { signal } else { Signal::SIGTSTP };
        signal::kill(whom, signal)?;
        SigSet::from(signal).thread_swap_mask(SigmaskHow::SIG_UNBLOCK)?.thread_set_mask()?;

        if watch(Signal::SIGCONT.into())?.read_signal()?.is_none() && asks {
            // An orphaned job is not stopped. Left in the background, the command would ask for ever.
            self.order(&Order::Resume { foreground: true });
            return Ok(());
        }
        self.resume()
    }

    fn resume(&mut self) -> io::Result<()> {
        if let Some(terminal) = &mut self.terminal {
            terminal.resize();
            match self.wants_keys && terminal.in_foreground() {
                true => terminal.hold()?,
                false => terminal.release(),
            }
        }
        let foreground = self.terminal.as_ref().is_some_and(Terminal::is_held);
        self.order(&Order::Resume { foreground });
        Ok(())
    }

    fn typed(&mut self, signal: i32) -> bool {
        self.terminal.as_mut().is_some_and(|terminal| terminal.take_typed(signal))
    }

    fn order(&self, order: &Order) {
        // If the leader has gone, its last report is still to be read.
        let _ = self.leader.send(order, &[]);
    }
}
