//! The run's own terminal, and the relay between it and the owner's.
//!
//! The owner's terminal is *held*, in raw mode, only while the command is to have the keyboard. Then
//! every key goes to the run's terminal, which echoes, edits and signals as the command has set it to.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use nix::sys::signal::Signal;
use nix::sys::termios::{
    self, LocalFlags, OutputFlags, SetArg, SpecialCharacterIndices as Key, Termios, cfmakeraw,
};
use rustix::event::PollFlags;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{Errno, read, write};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, unlockpt};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{isatty, tcgetpgrp, tcgetwinsize, tcsetwinsize};

use super::Namespaces;
use super::poll::{is_ready, write_all};

const CHUNK: usize = 4096;
/// More than a terminal buffers, so a writer that never stops cannot keep a drain going.
const MAX_DRAIN: usize = 64;

pub struct Terminal {
    /// The owner's terminal, by a descriptor that can be read and by one that can be written.
    keyboard: OwnedFd,
    screen: OwnedFd,
    /// Whether it is the standard input, and the standard output.
    is_input: bool,
    is_output: bool,
    master: OwnedFd,
    slave: OwnedFd,
    held: Option<Held>,
    /// Keys for which the run's terminal has had no room.
    pending: Vec<u8>,
    /// The signal of the keys typed last, if one of them has one.
    typed: Option<Signal>,
}

struct Held {
    found: Termios,
    raw: Termios,
}

impl Terminal {
    /// `None` when the caller has no terminal.
    pub fn open(namespaces: &Namespaces) -> io::Result<Option<Self>> {
        let controlling = File::options().read(true).write(true).open("/dev/tty").ok();
        let first = |order: [Option<BorrowedFd<'_>>; 4]| {
            order.into_iter().flatten().find(|fd| isatty(fd)).map(|fd| fd.try_clone_to_owned())
        };
        let (input, output, errors) = (Some(stdin()), Some(stdout()), Some(stderr()));
        let controlling = controlling.as_ref().map(AsFd::as_fd);
        let Some(screen) = first([output, errors, controlling, input]).transpose()? else {
            return Ok(None);
        };
        let keyboard = first([input, controlling, output, errors]).ok_or(Errno::NOTTY)??;

        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let master = fs::openat(&namespaces.dev, "pts/ptmx", flags, Mode::empty())?;
        unlockpt(&master)?;
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let slave = ioctl_tiocgptpeer(&master, flags)?;
        namespaces.ids.give(&slave)?;
        let terminal = Self {
            keyboard,
            screen,
            is_input: isatty(stdin()),
            is_output: isatty(stdout()),
            master,
            slave,
            held: None,
            pending: Vec::new(),
            typed: None,
        };
        // In the background, or beside a pager, the settings are another program's. The defaults do.
        if terminal.in_foreground() && (terminal.is_interactive() || terminal.is_cooked()) {
            let settings = termios::tcgetattr(&terminal.keyboard)?;
            termios::tcsetattr(&terminal.slave, SetArg::TCSANOW, &settings)?;
        }
        terminal.resize();
        Ok(Some(terminal))
    }

    pub fn slave(&self) -> &OwnedFd {
        &self.slave
    }

    /// The run's terminal, if the caller's stream `fd` is the owner's.
    pub fn stand_in(&self, fd: BorrowedFd<'_>) -> Option<&OwnedFd> {
        let device = |fd| fs::fstat(fd).map(|status| status.st_rdev);
        let ours = [self.keyboard.as_fd(), self.screen.as_fd()].map(device);
        (isatty(fd) && ours.contains(&device(fd))).then_some(&self.slave)
    }

    /// Whether no other program of a pipeline can be expected to use the keyboard.
    pub fn is_interactive(&self) -> bool {
        self.is_input && self.is_output
    }

    /// A terminal that does not control this process has no background.
    pub fn in_foreground(&self) -> bool {
        tcgetpgrp(&self.keyboard).ok().is_none_or(|group| group == rustix::process::getpgrp())
    }

    pub fn is_held(&self) -> bool {
        self.held.is_some()
    }

    /// Whether the command has the terminal as its input, but not yet the keyboard.
    pub fn may_become_input(&self) -> bool {
        self.is_input && !self.is_held()
    }

    /// Whether a whole line of the command's standard input waits for a reader.
    pub fn has_unread_line(&self) -> bool {
        self.is_input
            && self.is_cooked()
            && self.in_foreground()
            && is_ready(self.keyboard.as_fd(), PollFlags::IN).unwrap_or(false)
    }

    fn is_cooked(&self) -> bool {
        termios::tcgetattr(&self.keyboard).is_ok_and(|t| t.local_flags.contains(LocalFlags::ICANON))
    }

    pub fn hold(&mut self) -> io::Result<()> {
        self.release();
        let found = termios::tcgetattr(&self.keyboard)?;
        // An end of file that was typed ahead would turn into a zero byte in raw mode. From here on
        // that key is an ordinary one.
        let mut without_end = found.clone();
        without_end.control_chars[Key::VEOF as usize] = libc::_POSIX_VDISABLE;
        termios::tcsetattr(&self.keyboard, SetArg::TCSANOW, &without_end)?;
        while self.has_unread_line() && self.pending.len() < CHUNK {
            let mut line = [0; CHUNK];
            let count = read(&self.keyboard, &mut line)?;
            self.pending.extend(&line[..count]);
            if !line[..count].ends_with(b"\n") {
                self.pending.push(found.control_chars[Key::VEOF as usize]);
            }
        }
        let mut raw = found.clone();
        cfmakeraw(&mut raw);
        if !self.is_output {
            // The rest of the pipeline writes there.
            raw.output_flags = found.output_flags;
        }
        termios::tcsetattr(&self.keyboard, SetArg::TCSADRAIN, &raw)?;
        self.held = Some(Held { found, raw: termios::tcgetattr(&self.keyboard)? });
        Ok(())
    }

    /// Puts the settings back, unless another program has changed them since.
    pub fn release(&mut self) {
        let Some(Held { found, raw }) = self.held.take() else { return };
        if self.in_foreground() && termios::tcgetattr(&self.keyboard) == Ok(raw) {
            let _ = termios::tcsetattr(&self.keyboard, SetArg::TCSADRAIN, &found);
        }
    }

    pub fn resize(&self) {
        let _ = tcgetwinsize(&self.screen).and_then(|size| tcsetwinsize(&self.master, size));
    }

    /// Whether the owner has typed the key for `signal`. Forgets it.
    pub fn take_typed(&mut self, signal: i32) -> bool {
        self.typed.take().is_some_and(|typed| typed as i32 == signal)
    }

    /// What to wait for on the keyboard, and on the run's terminal.
    pub fn interests(&self) -> [Option<(BorrowedFd<'_>, PollFlags)>; 2] {
        let room = self.pending.len() < MAX_DRAIN * CHUNK;
        let keys = (self.is_held() && room).then_some((self.keyboard.as_fd(), PollFlags::IN));
        let mut events = PollFlags::IN;
        events.set(PollFlags::OUT, !self.pending.is_empty());
        [keys, Some((self.master.as_fd(), events))]
    }

    /// Moves what is ready, in both directions. An error means that the owner's terminal has gone.
    pub fn relay(&mut self, keys_ready: bool) -> io::Result<()> {
        if keys_ready {
            self.read_keys()?;
        }
        if !self.pending.is_empty() {
            let count = write(&self.master, &self.pending).unwrap_or(0);
            self.pending.drain(..count);
        }
        self.show().map(drop)
    }

    fn read_keys(&mut self) -> io::Result<()> {
        let mut keys = [0; CHUNK];
        let keys = match read(&self.keyboard, &mut keys) {
            Ok(0) if is_ready(self.keyboard.as_fd(), PollFlags::empty())? => {
                return Err(Errno::IO.into());
            }
            Err(Errno::AGAIN | Errno::INTR) => return Ok(()),
            count => &keys[..count?],
        };
        let signals = [
            (Key::VINTR, Signal::SIGINT),
            (Key::VQUIT, Signal::SIGQUIT),
            (Key::VSUSP, Signal::SIGTSTP),
        ];
        self.typed = None;
        for (key, signal) in signals {
            let bound = self.held.as_ref().map(|held| held.found.control_chars[key as usize]);
            if bound.is_some_and(|byte| byte != 0 && keys.contains(&byte)) {
                self.typed = Some(signal);
            }
        }
        self.pending.extend(keys);
        Ok(())
    }

    /// Shows all that has been written so far.
    pub fn drain(&mut self) {
        let _ = (0..MAX_DRAIN).find(|_| !self.show().unwrap_or(false));
    }

    /// False when there was nothing to show.
    fn show(&mut self) -> io::Result<bool> {
        let mut buffer = [0; CHUNK];
        let Ok(count @ 1..) = read(&self.master, &mut buffer) else { return Ok(false) };
        let mut text = buffer[..count].to_vec();
        let settings = termios::tcgetattr(&self.screen)?;
        if settings.output_flags.contains(OutputFlags::OPOST | OutputFlags::ONLCR) {
            // The owner's terminal will add these carriage returns again.
            let mut rest = buffer[..count].iter().skip(1);
            text.retain(|&byte| (byte, rest.next()) != (b'\r', Some(&b'\n')));
        }
        write_all(self.screen.as_fd(), &text)?;
        Ok(true)
    }

    /// Ends the relay. Returns the master side if some process still has the run's terminal open.
    pub fn close(mut self) -> Option<OwnedFd> {
        self.drain();
        let master = self.master.try_clone().ok()?;
        drop(self);
        is_ready(master.as_fd(), PollFlags::empty()).is_ok_and(|closed| !closed).then_some(master)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.release();
    }
}
