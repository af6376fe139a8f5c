//! A session's audit log: one hash-chained JSON object a line, in a bounded number of segments.

mod chain;
mod files;
mod reader;
mod record;
mod repeats;
#[cfg(test)]
mod tests;

use std::io;
use std::os::fd::OwnedFd;

use parking_lot::Mutex;

pub use reader::{Fault, Reader};
pub use record::{Event, Kind, Record};

use chain::Chain;
use repeats::Repeats;

/// The writing end. There is one for each session at a time.
pub struct Log(Mutex<(Chain, Repeats)>);

impl Log {
    pub fn open(dir: OwnedFd, session: &str) -> io::Result<Self> {
        let chain = Chain::open(files::Files(dir), session, chain::SEGMENT_SIZE)?;
        Ok(Self(Mutex::new((chain, Repeats::default()))))
    }

    /// Records an event. A raise or a reset is on disk when this returns; a refusal that keeps
    /// repeating may only be counted.
    pub fn append(&self, event: Event) -> io::Result<()> {
        let (chain, repeats) = &mut *self.0.lock();
        let durable = event.kind.changes_taint();
        for (event, count) in repeats.admit(event.clipped()) {
            chain.append(event, count)?;
        }
        if durable { chain.sync() } else { Ok(()) }
    }

    /// Writes out the refusals that have only been counted so far.
    pub fn flush(&self) -> io::Result<()> {
        let (chain, repeats) = &mut *self.0.lock();
        repeats.drain().into_iter().try_for_each(|(event, count)| chain.append(event, count))
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if let Err(error) = self.flush() {
            log::warn!("cannot record repeated refusals: {error}");
        }
    }
}
