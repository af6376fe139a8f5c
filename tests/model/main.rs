//! Seeded random sequences from several sessions, with outside changes, raises and resets.
//!
//! `TAINTFS_TEST_SEED` is the first seed, `TAINTFS_TEST_SEEDS` their number and `TAINTFS_TEST_STEPS` the
//! length of each sequence.

#[path = "../common/mod.rs"]
mod common;

mod agent;
mod exact;
mod owner;
mod promise;
mod reference;
mod runs;

use std::path::PathBuf;
use std::thread;

use common::*;
use fastrand::Rng;

/// `reference::Bits::of` says the same as these and the standard rules.
const RULES: &str = "    \"$WORK/confidential/open\": PUBLIC\n    \"**/*.key\": RESTRICTED
taintfs:\n  compartments: [\"$WORK/internal/acme\", \"$WORK/confidential/acme\", \"$WORK/confidential/globex\"]";
/// A rule names each of the first five, and the others are compartments.
const TOPS: [&str; 8] = [
    "public",
    "internal",
    "confidential",
    "restricted",
    "confidential/open",
    "internal/acme",
    "confidential/acme",
    "confidential/globex",
];
const NAMES: [&str; 4] = ["file", "a", "b", "c.key"];

fn workspace() -> Workspace {
    let ws = Workspace::with_policy(RULES);
    TOPS.iter().for_each(|top| std::fs::create_dir_all(ws.real(top)).unwrap());
    ws
}

fn pick<T>(rng: &mut Rng, items: impl IntoIterator<Item = T>) -> Option<T> {
    rng.choice(items.into_iter().collect::<Vec<_>>())
}

/// A path up to two names below a top directory, which may or may not exist.
fn any_path(rng: &mut Rng) -> PathBuf {
    let mut path = PathBuf::from(rng.choice(TOPS).unwrap());
    for _ in 0..1 + usize::from(rng.u8(..4) == 0) {
        path.push(rng.choice(NAMES).unwrap());
    }
    path
}

/// Runs `sequence` with each seed, a few at a time. It keeps a trace, whose end is shown on failure.
fn for_each_seed(sequence: fn(&mut Rng, usize, &mut Vec<String>)) {
    let (first, count, steps) = (size("SEED", 1), size("SEEDS", 4), size("STEPS", 500));
    let seeds: Vec<_> = (first..first + count).collect();
    for batch in seeds.chunks(4) {
        thread::scope(|scope| {
            for &seed in batch {
                scope.spawn(move || {
                    sequence(
                        &mut Rng::with_seed(seed as u64),
                        steps,
                        &mut Trace(seed, Vec::new()).1,
                    )
                });
            }
        });
    }
    println!("figure: {count} sequences of {steps} steps");
}

struct Trace(usize, Vec<String>);

impl Drop for Trace {
    fn drop(&mut self) {
        if thread::panicking() {
            println!(
                "seed {} ended with:\n{}",
                self.0,
                self.1[self.1.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}
