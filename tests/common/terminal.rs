//! An interactive shell on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Child;

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use super::checks::within;
use super::workspace::Workspace;

pub const PROMPT: &str = "owner> ";

/// The owner at a terminal, with bash on it.
pub struct Owner {
    pub master: File,
    pub shell: Child,
    /// What has appeared since the last thing that was expected.
    pub unseen: String,
}

impl Owner {
    pub fn new(ws: &Workspace) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = File::from(openpt(flags).unwrap());
        unlockpt(&master).unwrap();
        rustix::io::ioctl_fionbio(&master, true).unwrap();
        let slave = || ioctl_tiocgptpeer(&master, flags).unwrap();
        let mut shell = ws.command("setsid");
        shell.args(["--ctty", "bash", "--norc", "--noediting", "-i"]).current_dir(ws.work());
        shell.envs([("PS1", PROMPT), ("TERM", "xterm")]);
        let shell = shell.stdin(slave()).stdout(slave()).stderr(slave()).spawn().unwrap();
        let mut owner = Self { master, shell, unseen: String::new() };
        owner.resize(24, 80);
        owner.expect(PROMPT);
        owner
    }

    pub fn keys(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    /// Types a line, and reads past its echo.
    #[track_caller]
    pub fn enter(&mut self, line: &str) {
        self.keys(&format!("{line}\r"));
        self.expect(&format!("{line}\r\n"));
    }

    /// Waits for `text`, and returns what came before it.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let appeared = within(std::time::Duration::from_secs(30), || {
            let mut bytes = Vec::new();
            let _ = self.master.read_to_end(&mut bytes);
            self.unseen.push_str(&String::from_utf8_lossy(&bytes));
            self.unseen.contains(text)
        });
        assert!(appeared, "{text:?} is not in {:?}", self.unseen);
        let (before, after) = self.unseen.split_once(text).unwrap();
        let before = before.to_owned();
        self.unseen = after.to_owned();
        before
    }

    /// What a command of the owner's shell prints.
    #[track_caller]
    pub fn output(&mut self, line: &str) -> String {
        self.enter(line);
        self.expect(PROMPT)
    }

    pub fn resize(&self, ws_row: u16, ws_col: u16) {
        tcsetwinsize(&self.master, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}
