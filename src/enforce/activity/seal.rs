//! Turning a journal into a line of the chain, and keeping the chain short.

use std::io;

use super::entry::Entry;
use super::journal::check_room;
use super::reader::{Activity, Batch};
use super::tally::Tally;
use crate::enforce::audit::Chain;

/// With more segments than this, a summary replaces them.
const SEGMENTS: usize = 8;

pub struct Sealer {
    pub chain: Chain,
    /// The size that a summary is held to. The segments after one add up to about as much.
    pub budget: usize,
}

impl Sealer {
    /// Writes the journal as the line with its number, and syncs it, so that a power cut leaves no gap
    /// once the journal has gone. After a failure it can be called again.
    pub fn seal(&mut self, number: u64, journal: &[u8], lost: u64) -> io::Result<()> {
        if number <= self.chain.last() {
            return Ok(());
        }
        check_room(&self.chain.files().dir, journal.len())?;
        let mut batch = Batch { lost, ..Batch::default() };
        Entry::all(number, journal).for_each(|entry| batch.groups.add_entry(entry));
        batch.groups.bound(self.budget);
        if self.chain.files().segments()?.len() > SEGMENTS {
            self.summarize(number, batch)?;
        } else {
            self.chain.append_synced(number, batch)?;
        }
        // Starting it now leaves the next server little to read as it opens the chain.
        if self.chain.segment_length() >= self.segment_size() as u64 {
            self.chain.start_segment()?;
        }
        Ok(())
    }

    fn segment_size(&self) -> usize {
        self.budget / 16
    }

    /// Damage is written into the summary, which would otherwise make an edited line pass for genuine.
    fn summarize(&mut self, number: u64, batch: Batch) -> io::Result<()> {
        let mut unchecked = 0;
        let keep_bounded = |sum: &mut Tally, length| {
            unchecked += length;
            if unchecked >= self.segment_size() {
                sum.bound(self.budget);
                unchecked = 0;
            }
        };
        let sealed = Activity::sealed(self.chain.files(), self.chain.session(), 0, keep_bounded)?;
        let mut summary = Batch { summary: true, ..sealed.all };
        summary.add(batch);
        summary.groups.bound(self.budget);
        let first = self.chain.start_segment()?;
        self.chain.append_synced(number, summary)?;
        self.chain.delete_before(first)
    }
}
