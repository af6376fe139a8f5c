//! The command's parent. It leads a POSIX session of its own, so that neither the caller's terminal
//! nor its process group can be reached, and does for the command what a shell does for a job.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{self, SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::PollFlags;
use rustix::process::{self, Pid, WaitOptions};
use rustix::termios::tcsetpgrp;

use super::error::{Error, Step};
use super::poll::{is_ready, ready};
use super::stages::Sealed;
use super::streams::Descriptors;
use super::wire::{Order, Report, Status};
use crate::os::ipc::Link;

/// How long the processes of a killed `run` may take to die before the leader leaves them.
const KILL_TIMEOUT: Duration = Duration::from_secs(1);

/// What the command starts with in place of the caller's own.
pub struct Inheritance {
    pub streams: Descriptors,
    pub terminal: Option<OwnedFd>,
    pub foreground: bool,
    pub signal_mask: SigSet,
}

impl Inheritance {
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let others = self.streams.others.iter().map(|(_, fd)| fd);
        self.streams.standard.iter().chain(others).chain(&self.terminal).map(AsFd::as_fd)
    }
}

/// The leader's whole life. `link` leads to `run`.
pub fn lead(sealed: Sealed, inheritance: Inheritance, link: &Link) {
    let _ = link.send(&Report::Started, &[]);
    let ended =
        start(sealed, inheritance).and_then(|job| job.attend(link).step("wait for the command"));
    let _ = link.send(&ended.map_or_else(Report::Failed, Report::Ended), &[]);
}

fn start(sealed: Sealed, given: Inheritance) -> Result<Job, Error> {
    let Inheritance { streams, terminal, foreground, signal_mask } = given;
    process::setsid().step("start a session")?;
    terminal.iter().try_for_each(process::ioctl_tiocsctty).step("take the run's terminal")?;

    let command = sealed.spawn(streams, || {
        process::set_parent_process_death_signal(Some(process::Signal::KILL))?;
        process::setpgid(None, None)?;
        if let Some(terminal) = terminal.as_ref().filter(|_| foreground) {
            tcsetpgrp(terminal, process::getpid())?;
        }
        Ok(signal_mask.thread_set_mask()?)
    })?;
    // Both set it, so that it is set whichever runs first.
    let _ = process::setpgid(Some(command), Some(command));
    Ok(Job { command, terminal })
}

struct Job {
    command: Pid,
    terminal: Option<OwnedFd>,
}

impl Job {
    fn attend(self, link: &Link) -> io::Result<Status> {
        let changes = SignalFd::with_flags(&Signal::SIGCHLD.into(), SfdFlags::SFD_NONBLOCK)?;
        let mut orders = Some(link);
        loop {
            let watched = [orders.map(AsFd::as_fd), Some(changes.as_fd())];
            let [ordered, _] = ready(watched.map(|fd| Some((fd?, PollFlags::IN))), None)?;
            if !ordered.is_empty() {
                match link.receive() {
                    Ok((order, _)) => self.obey(&order),
                    // `run` was killed, and stood for the command.
                    Err(_) => {
                        self.signal(Signal::SIGKILL);
                        orders = None;
                    }
                }
            }
            changes.read_signal()?;
            let options = WaitOptions::NOHANG | WaitOptions::UNTRACED;
            let Some((_, change)) = process::waitpid(Some(self.command), options)? else {
                continue;
            };
            // As a shell does. If a leader exited without it, the foreground group would be hung up on.
            self.give_terminal(false);
            if let Some(signal) = change.stopping_signal() {
                // A stopped `run` reads nothing, and must not keep this process waiting.
                if is_ready(link.as_fd(), PollFlags::OUT)? {
                    let _ = link.send(&Report::Stopped(signal), &[]);
                }
                continue;
            }
            if orders.is_none() {
                self.await_group();
            }
            let code = change.exit_status().unwrap_or_default() as u8;
            return Ok(change.terminating_signal().map_or(Status::Code(code), Status::Signal));
        }
    }

    /// Waits for the killed group, so that the next run does not meet this one's ceiling.
    fn await_group(&self) {
        let deadline = Instant::now() + KILL_TIMEOUT;
        while process::test_kill_process_group(self.command).is_ok() && Instant::now() < deadline {
            // With `CLONE_PARENT` the command can have given this process more children.
            let _ = process::wait(WaitOptions::NOHANG);
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn obey(&self, order: &Order) {
        match *order {
            Order::Signal(number) => {
                Signal::try_from(number).into_iter().for_each(|s| self.signal(s))
            }
            Order::Resume { foreground } => {
                self.give_terminal(foreground);
                self.signal(Signal::SIGCONT);
            }
        }
    }

    /// Nothing tells whether a signal was sent to `run` or to its group. Those that terminals and
    /// supervisors send to groups go to the command's.
    fn signal(&self, signal: Signal) {
        let pid = |pid: Pid| nix::unistd::Pid::from_raw(pid.as_raw_pid());
        let alone = matches!(signal, Signal::SIGUSR1 | Signal::SIGUSR2 | Signal::SIGALRM);
        let _ = match process::getpgid(Some(self.command)) {
            Ok(group) if !alone => signal::killpg(pid(group), signal),
            _ => signal::kill(pid(self.command), signal),
        };
    }

    fn give_terminal(&self, to_command: bool) {
        let Some(terminal) = &self.terminal else { return };
        // A shell has passed the terminal on to one of its jobs.
        let passed_on = || rustix::termios::tcgetpgrp(terminal) != Ok(process::getpgrp());
        let group = match to_command {
            true if passed_on() => return,
            true => process::getpgid(Some(self.command)),
            false => Ok(process::getpgrp()),
        };
        let _ = group.and_then(|group| tcsetpgrp(terminal, group));
    }
}
