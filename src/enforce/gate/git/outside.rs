//! The programs that the gate has running for a session, and when they must end.

use std::io::{self, Read};
use std::process::{ChildStdin, ChildStdout, Command};
use std::sync::{Arc, Weak, mpsc};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::error::Error;
use crate::decide::label::Ceiling;
use crate::decide::monitor::{Objection, Subject, Verdict};
use crate::decide::policy::Policy;
use crate::enforce::gate::helper::{self, Helper};
use crate::enforce::gate::{Pass, Refusal};

const KEPT_DIAGNOSTICS: u64 = 64 << 10;
/// A process that the program left behind may keep its diagnostics open.
const DIAGNOSTICS_TIMEOUT: Duration = Duration::from_secs(2);

type Rule = dyn Fn(&Policy, Subject) -> Verdict + Send + Sync;

/// What must hold for a program to start and to go on. None holds after a reset.
#[derive(Clone)]
pub struct Condition {
    pub pass: Pass,
    pub operation: &'static str,
    pub rule: Arc<Rule>,
}

impl Condition {
    pub fn judge(&self) -> Result<(), Error> {
        Ok(self.pass.judge(self.operation, |subject| (self.rule)(&self.pass.policy(), subject))?)
    }

    /// Only the taint and the policy count. A raise that is due is left to the next block.
    fn holds(&self) -> bool {
        self.pass.allows(|subject| {
            match (self.rule)(&self.pass.policy(), Subject { ceiling: Ceiling::NONE, ..subject }) {
                denial @ Err(Objection::Deny(..)) => denial,
                _ => Ok(()),
            }
        })
    }
}

pub struct Program {
    pub helper: Helper,
    /// What it does, such as `the push to URL`.
    what: String,
    diagnostics: Mutex<mpsc::Receiver<Vec<u8>>>,
    condition: Condition,
}

#[derive(Default)]
pub struct Programs {
    running: Mutex<Vec<Weak<Program>>>,
    /// A start holds it until the program is in `running`.
    is_resetting: RwLock<bool>,
}

impl Programs {
    pub fn start(
        &self,
        command: &mut Command,
        what: String,
        condition: &Condition,
    ) -> Result<(Arc<Program>, ChildStdin, ChildStdout), Error> {
        let is_resetting = self.is_resetting.read();
        if *is_resetting {
            return Err(Refusal::BeforeReset.into());
        }
        condition.judge()?;
        let (helper, mut pipes) = Helper::start(command)?;
        let (report, diagnostics) = mpsc::channel();
        let program = Arc::new(Program {
            helper,
            what,
            diagnostics: diagnostics.into(),
            condition: condition.clone(),
        });
        crate::enforce::gate::spawn("gate-git-log", move || {
            let mut start = Vec::new();
            (&mut pipes.errors).take(KEPT_DIAGNOSTICS).read_to_end(&mut start).ok();
            report.send(start).ok();
            io::copy(&mut pipes.errors, &mut io::sink()).ok();
        })?;
        let mut running = self.running.lock();
        running.retain(|known| known.strong_count() > 0);
        running.push(Arc::downgrade(&program));
        drop(running);
        // A raise or a reload that came while the program started did not find it.
        condition.judge().inspect_err(|_| program.helper.kill())?;
        Ok((program, pipes.input, pipes.output))
    }

    /// Runs a program that needs no input and prints next to nothing, to its end.
    pub fn run(
        &self,
        command: &mut Command,
        what: String,
        condition: &Condition,
        limit: Duration,
    ) -> Result<(), Error> {
        let (program, input, _output) = self.start(command, what, condition)?;
        drop(input);
        if !program.helper.exits_within(limit) {
            let (what, limit) = (&program.what, limit.as_secs());
            return Err(Error::Other(format!("{what} did not finish within {limit} seconds")));
        }
        program.check(program.helper.status()?.success())
    }

    /// Ends those whose condition no longer holds.
    pub fn cut(&self) {
        self.kill(|program| !program.condition.holds());
    }

    /// Ends them all, and starts none until [`Self::end_reset`].
    pub fn begin_reset(&self) {
        *self.is_resetting.write() = true;
        self.kill(|_| true);
    }

    pub fn end_reset(&self) {
        *self.is_resetting.write() = false;
    }

    /// All at once, since which of them a session had time to complete could spell a secret.
    fn kill(&self, is_meant: impl Fn(&Program) -> bool) {
        let mut meant: Vec<_> = self.running.lock().iter().filter_map(Weak::upgrade).collect();
        meant.retain(|program| is_meant(program));
        meant.iter().for_each(|program| program.helper.kill());
        for program in meant {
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
        // A raise, a reload or a reset may have ended it.
        self.condition.judge()?;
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
