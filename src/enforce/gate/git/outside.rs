//! The programs that the gate has running for a session, and when they must end.

use std::io::{self, Read};
use std::process::{ChildStdin, ChildStdout, Command};
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use parking_lot::Mutex;

use super::error::Error;
use crate::decide::label::Label;
use crate::enforce::gate::helper::{self, Helper};

const KEPT_DIAGNOSTICS: u64 = 64 << 10;
/// A process that the program left behind may keep its diagnostics open.
const DIAGNOSTICS_TIMEOUT: Duration = Duration::from_secs(2);

/// Whether a program may go on when the session has this taint.
pub type Condition = Box<dyn Fn(Label) -> bool + Send + Sync>;

pub struct Program {
    pub helper: Helper,
    /// What it does, such as `the push to URL`.
    what: String,
    diagnostics: Mutex<mpsc::Receiver<Vec<u8>>>,
    may_go_on: Condition,
}

#[derive(Default)]
pub struct Programs(Mutex<Vec<Weak<Program>>>);

impl Programs {
    pub fn start(
        &self,
        command: &mut Command,
        what: String,
        may_go_on: Condition,
    ) -> io::Result<(Arc<Program>, ChildStdin, ChildStdout)> {
        let (helper, mut pipes) = Helper::start(command)?;
        let (report, diagnostics) = mpsc::channel();
        let program =
            Arc::new(Program { helper, what, diagnostics: diagnostics.into(), may_go_on });
        crate::enforce::gate::spawn("gate-git-log", move || {
            let mut start = Vec::new();
            (&mut pipes.errors).take(KEPT_DIAGNOSTICS).read_to_end(&mut start).ok();
            report.send(start).ok();
            io::copy(&mut pipes.errors, &mut io::sink()).ok();
        })?;
        let mut running = self.0.lock();
        running.retain(|known| known.strong_count() > 0);
        running.push(Arc::downgrade(&program));
        Ok((program, pipes.input, pipes.output))
    }

    /// Runs a program that needs no input and prints next to nothing, to its end.
    pub fn run(&self, command: &mut Command, what: String, limit: Duration) -> Result<(), Error> {
        let (program, input, _output) = self.start(command, what, Box::new(|_| true))?;
        drop(input);
        if !program.helper.exits_within(limit) {
            let (what, limit) = (&program.what, limit.as_secs());
            return Err(Error::Other(format!("{what} did not finish within {limit} seconds")));
        }
        program.check(program.helper.status()?.success())
    }

    /// Ends those that may not go on at `taint`, or all if it is `None`.
    pub fn cut(&self, taint: Option<Label>) {
        let running: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        for program in running.iter().filter(|it| !taint.is_some_and(&it.may_go_on)) {
            program.helper.end().ok();
        }
    }
}

impl Program {
    /// The error for a program that has failed. Its own words go to the owner's log alone.
    pub fn check(&self, has_succeeded: bool) -> Result<(), Error> {
        if has_succeeded {
            return Ok(());
        }
        let said = self.diagnostics.lock().recv_timeout(DIAGNOSTICS_TIMEOUT).unwrap_or_default();
        let error = Error::outside(self.what.clone(), &String::from_utf8_lossy(&said));
        helper::log_lines(&self.what, said.as_slice(), str::to_owned);
        Err(error)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.helper.end().ok();
    }
}
