//! How the server knows whether any process that one run started is left.
//!
//! The run's reaper says when the last has gone. If it hangs up without saying so, it was killed and
//! its children are init's, where they cannot be told from those of another such run. Then the run
//! lasts until init has no child.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::PollFlags;

use super::handle::Sandbox;
use super::poll::{is_ready, ready};
use super::wire::Processes;
use crate::os::ipc::Link;

/// A reaper that takes longer is taken to have children.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Descendants {
    sandbox: Arc<Sandbox>,
    reaper: Link,
    /// Whether the reaper has said that they are gone. It is locked for each question.
    are_gone: Mutex<bool>,
}

impl Descendants {
    /// Also returns the reaper's end.
    pub fn track(sandbox: Arc<Sandbox>) -> io::Result<(Self, Link)> {
        let (reaper, tracker) = Link::pair()?;
        reaper.set_timeout(Some(ANSWER_TIMEOUT))?;
        Ok((Self { sandbox, reaper, are_gone: Mutex::new(false) }, tracker))
    }

    /// Whether they have all gone by now. In doubt, they have not. Ask once the command is over.
    pub fn are_gone(&self) -> bool {
        let mut are_gone = self.are_gone.lock();
        let _ = self.reaper.send(&(), &[]);
        while !*are_gone {
            match self.reaper.receive::<Processes>() {
                Ok((Processes::Gone, _)) => *are_gone = true,
                // That may be the late answer to an earlier question.
                Ok(_) if is_ready(self.reaper.as_fd(), PollFlags::IN).unwrap_or(false) => {}
                Err(error) if error.kind() != ErrorKind::WouldBlock => return self.has_no_orphan(),
                _ => return false,
            }
        }
        true
    }

    /// Blocks until they have all gone.
    pub fn wait(&self) {
        let _ = ready([Some((self.reaper.as_fd(), PollFlags::empty()))], None);
        while !self.are_gone() {
            match self.sandbox.watch_orphans() {
                Ok(watch) => drop(ready([Some((watch.as_fd(), PollFlags::IN))], None)),
                Err(_) => std::thread::sleep(Duration::from_millis(100)),
            }
        }
    }

    fn has_no_orphan(&self) -> bool {
        let watch = self.sandbox.watch_orphans();
        // An init that is exiting closes its descriptors before the kernel kills its children.
        let is_childless = watch.and_then(|watch| is_ready(watch.as_fd(), PollFlags::IN));
        is_childless.unwrap_or_else(|_| !self.sandbox.is_alive())
    }
}
