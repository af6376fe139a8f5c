//! A session's audit log: one hash-chained JSON object a line, in a bounded number of segments.

mod chain;
mod files;
mod link;
mod reader;
mod record;
mod repeats;
mod rotation;
mod snapshot;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;

use parking_lot::Mutex;

pub use chain::Chain;
pub use files::{Files, HEAD};
pub use reader::Reader;
pub use record::{Event, Kind, Record};
pub use snapshot::{Fault, Snapshot};

use repeats::Repeats;
use rotation::Rotating;

/// The writing end. There is one for each session at a time.
pub struct Log(Mutex<(Rotating, Repeats)>);

impl Log {
    pub fn open(dir: OwnedFd, session: &str) -> io::Result<Self> {
        let chain = Rotating::open(Files::of_log(dir), session, rotation::SEGMENT_SIZE)?;
        Ok(Self(Mutex::new((chain, Repeats::default()))))
    }

    /// Records an event. A raise, a reset or an applied change is on disk when this returns; a refusal that keeps
    /// repeating may only be counted.
    pub fn append(&self, event: Event) -> io::Result<()> {
        self.append_all([event])
    }

    /// Records several events, and syncs after the last. Other threads can append during the sync.
    pub fn append_all(&self, events: impl IntoIterator<Item = Event>) -> io::Result<()> {
        // A rotation may come between the records, so each segment that was written to is synced.
        let mut unsynced = BTreeMap::new();
        for event in events {
            let (chain, repeats) = &mut *self.0.lock();
            let durable = event.kind.changes_taint() || event.kind == Kind::Apply;
            for (event, count) in repeats.admit(event.truncated()) {
                chain.append(event, count)?;
            }
            if durable || chain.has_expired_segment() {
                unsynced.insert(chain.rotated_at(), chain.unsynced()?);
            }
        }
        for files in unsynced.values() {
            files.sync()?;
            self.0.lock().0.synced(files)?;
        }
        Ok(())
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
