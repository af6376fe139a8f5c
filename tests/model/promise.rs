//! The promise itself, with no model of the rules: whatever sessions try through mounts, in whatever order and
//! with no time for caches to settle, bytes first written at one level never reach a real file at a lower one.

use std::path::Path;
use std::{fs, io};

use fastrand::Rng;
use rustix::fs::{self as sys, XattrFlags};

use crate::agent::{ATTRIBUTE, Agent, Step, assert_holds_at_most, entries, mark};
use crate::common::*;
use crate::reference::Bits;
use crate::{NAMES, TOPS, any_path, for_each_seed, workspace};

fn label(path: &Path) -> Label {
    Bits::of(path).text().parse().unwrap()
}

fn assert_nothing_leaked(ws: &Workspace) {
    for path in entries(&ws.real(""), &["public", "internal", "confidential", "restricted"]) {
        assert_holds_at_most(&ws.real(&path), label(&path));
    }
}

/// The owner saves a new file, at its own level.
fn save_outside(ws: &Workspace, rng: &mut Rng, trace: &mut Vec<String>) {
    let path = Path::new(rng.choice(TOPS).unwrap()).join(rng.choice(NAMES).unwrap());
    trace.push(format!("the owner saves {path:?}"));
    let _ = fs::remove_file(ws.real(&path)).or_else(|_| fs::remove_dir_all(ws.real(&path)));
    ws.write(&path, [mark(label(&path))]);
    sys::setxattr(ws.real(&path), ATTRIBUTE, &[mark(label(&path))], XattrFlags::empty()).unwrap();
}

fn sequence(rng: &mut Rng, steps: usize, trace: &mut Vec<String>) {
    let ws = workspace();
    let mut sessions = ["one", "two", "three"].map(|name| {
        let m = ws.mount(name);
        (Agent::new(m.path("")), m)
    });
    let (mut done, mut refused) = (0, 0);
    for _ in 0..steps * 4 {
        let (agent, m) = rng.choice(&mut sessions).unwrap();
        match rng.u8(..40) {
            0..4 => save_outside(&ws, rng, trace),
            4..7 => {
                trace.push(format!("{} is reset", m.session));
                m.reset();
                agent.knows = Label::PUBLIC;
            }
            _ => {
                let (path, other, knew) = (any_path(rng), any_path(rng), agent.knows);
                let step = Step::random(rng, path, other);
                trace.push(format!("{} knowing {knew}: {step:?}", m.session));
                match agent.take(&step) {
                    Ok(()) => done += 1,
                    Err(error) => {
                        refused += usize::from(error.kind() == io::ErrorKind::PermissionDenied);
                        trace.push(format!("    {error}"));
                    }
                }
                let knows = agent.knows;
                assert!(
                    knows == knew || knows.flows_to(ws.label(&m.session)),
                    "{knows} data was read with no raise"
                );
            }
        }
        assert_nothing_leaked(&ws);
    }
    drop(sessions);
    assert_nothing_leaked(&ws);
    assert!(
        done > steps / 2 && refused > steps / 10,
        "{done} done and {refused} refused make a lopsided sequence"
    );
}

#[test]
fn no_bytes_ever_reach_a_lower_file() {
    for_each_seed(sequence);
}
