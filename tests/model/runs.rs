//! The promise again, for runs whose operations overlap with each other's and with the owner's.
//!
//! A sequence is a series of rounds. In each, every run takes one step at the same time, mostly on one path, while
//! the owner moves and changes files, reloads the policy or resets a session. Between rounds these must hold:
//!
//! - no run has read a mark above its ceiling, or above its session's taint;
//! - no real file holds a mark above its level.
//!
//! A seed fixes the operations, but not how they interleave.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io, thread};

use fastrand::Rng;

use crate::agent::{Action, Agent, Step};
use crate::common::*;
use crate::owner::Owner;
use crate::{NAMES, for_each_seed};

/// The session of each run. Two runs share one.
const SESSIONS: [&str; 4] = ["one", "one", "two", "three"];
const TEST: &str = "runs::no_overlap_of_operations_leaks";
/// Set for the copy of this program that is the agent in a run.
const INSIDE: &str = "TAINTFS_TEST_INSIDE";
const ANSWER: &str = "@answer ";

/// What the agent knows, and the error number of its step.
type Answer = (Label, Option<i32>);

/// Takes each step that arrives on standard input.
fn be_the_agent() {
    let mut agent = Agent::new(env::var_os("ROOT").unwrap().into());
    let answer = |answer: Answer| println!("\n{ANSWER}{}", serde_json::to_string(&answer).unwrap());
    answer((agent.knows, None));
    for line in io::stdin().lines() {
        let result = agent.take(&serde_json::from_str(&line.unwrap()).unwrap());
        answer((agent.knows, result.err().map(|error| error.raw_os_error().unwrap_or(0))));
    }
}

struct LiveRun {
    process: Background,
    ceiling: Level,
    knows: Label,
}

impl LiveRun {
    fn start(ws: &Workspace, session: &str, ceiling: Level) -> Self {
        let flags = ["--session", session, "--ceiling", ceiling.name()];
        let mut command =
            ws.run_command(&flags, &format!("exec ~/agent --exact {TEST} --nocapture"));
        let errors = fs::File::create(ws.root().join(format!("{session}.stderr"))).unwrap();
        let process = command.env(INSIDE, "1").stderr(errors).background();
        let mut run = Self { process, ceiling, knows: Label::PUBLIC };
        run.answer();
        run
    }

    fn answer(&mut self) -> Answer {
        loop {
            if let Some(answer) = self.process.hear().strip_prefix(ANSWER) {
                return serde_json::from_str(answer).unwrap();
            }
        }
    }
}

struct World<'a> {
    ws: &'a Workspace,
    owner: Owner<'a>,
    runs: [Option<LiveRun>; SESSIONS.len()],
    rng: &'a mut Rng,
    trace: &'a mut Vec<String>,
    rounds: usize,
    done: usize,
    refused: usize,
}

impl World<'_> {
    fn start_missing_runs(&mut self) {
        for (run, session) in self.runs.iter_mut().zip(SESSIONS).filter(|(run, _)| run.is_none()) {
            let mut ceiling = self.rng.choice(Level::ALL).unwrap();
            if self.ws.state().join("sessions").join(session).exists() {
                ceiling = ceiling.max(self.ws.taint(session));
            }
            self.trace.push(format!("a run of {session} starts under {ceiling}"));
            *run = Some(LiveRun::start(self.ws, session, ceiling));
        }
    }

    /// The round's own path or one below it, another name, or a name in scratch space.
    fn path_near(&mut self, focus: &Path) -> PathBuf {
        match self.rng.u8(..12) {
            0..6 => focus.to_owned(),
            6 | 7 => focus.join("file"),
            8 => Path::new("/tmp").join(self.rng.choice(NAMES).unwrap()),
            _ => self.owner.any_name(self.rng),
        }
    }

    /// Sets every run going, and says whether one is making a hard link.
    fn send_steps(&mut self, focus: &Path) -> bool {
        let mut linking = false;
        for (index, session) in SESSIONS.iter().enumerate() {
            let (path, other) = (self.path_near(focus), self.owner.any_name(self.rng));
            let step = Step::random(self.rng, path, other);
            linking |= step.action == Action::Link;
            self.trace.push(format!("run {index} of {session}: {step:?}"));
            self.runs[index].as_mut().unwrap().process.say(&serde_json::to_string(&step).unwrap());
        }
        linking
    }

    /// While a link is being made, the owner cannot know all of a file's names, and so writes no secret.
    fn act_as_owner(&mut self, focus: &Path, linking: bool) {
        thread::sleep(Duration::from_micros(self.rng.u64(..4000)));
        let add_secret = |owner: &Owner, path: &Path| !linking && owner.add_secret(path).is_ok();
        let event = match self.rng.u8(..20) {
            // On average each rising place reaches the top near the end of the sequence.
            _ if self.rng.usize(..self.rounds) < 6 => {
                let (place, level) = self.owner.reclassify(self.rng);
                for name in NAMES {
                    add_secret(&self.owner, &Path::new(place).join(name));
                }
                format!("makes {place} {level}, and adds to what is there")
            }
            0..11 => {
                let moved = self.owner.move_up(self.rng, focus);
                let added = moved.as_ref().is_ok_and(|to| add_secret(&self.owner, to));
                format!("moves {focus:?} to {moved:?}, and adds to it: {added}")
            }
            11 => format!("adds to {focus:?}: {}", add_secret(&self.owner, focus)),
            12 => format!("replaces {focus:?}: {:?}", self.owner.save(focus, false, false)),
            13 => format!("removes {focus:?}: {:?}", fs::remove_file(self.ws.root().join(focus))),
            14 | 15 => {
                let session = self.rng.choice(SESSIONS).unwrap();
                self.ws.reset(session);
                for (run, _) in self.runs.iter_mut().zip(SESSIONS).filter(|run| run.1 == session) {
                    *run = None;
                }
                format!("resets {session}")
            }
            _ => "waits".to_owned(),
        };
        self.trace.push(format!("meanwhile the owner {event}"));
    }

    fn check_answers(&mut self) {
        for (index, run) in self.runs.iter_mut().enumerate() {
            let Some(run) = run else { continue };
            let (knows, error) = run.answer();
            self.trace.push(format!("    run {index} knows {knows}; its error: {error:?}"));
            self.done += usize::from(error.is_none());
            self.refused += usize::from(error == Some(Errno::ACCESS.raw_os_error()));
            assert!(
                knows.level <= run.ceiling,
                "{knows} data was read under the ceiling {}",
                run.ceiling
            );
            if knows != run.knows {
                let taint = self.ws.label(SESSIONS[index]);
                assert!(
                    knows.flows_to(taint),
                    "{knows} data was read, and the taint stayed {taint}"
                );
                run.knows = knows;
            }
        }
    }

    fn round(&mut self) {
        self.start_missing_runs();
        let focus = self.owner.any_name(self.rng);
        if self.rng.u8(..3) > 0 {
            let large = focus.starts_with("home") && self.rng.u8(..4) > 0;
            let directory = self.rng.u8(..5) == 0;
            self.trace
                .push(format!("the owner saves {focus:?}: large {large}, directory {directory}"));
            self.owner.save(&focus, large, directory).unwrap();
        }
        let linking = self.send_steps(&focus);
        self.act_as_owner(&focus, linking);
        self.check_answers();
        self.owner.assert_nothing_leaked();
        // A run that ends by itself leaves its session's taint and private files to the next.
        if self.rng.u8(..40) == 0
            && let Some(run) = self.rng.choice(&mut self.runs).unwrap().take()
        {
            assert_eq!(run.process.finish(), Some(0));
        }
    }
}

fn sequence(rng: &mut Rng, rounds: usize, trace: &mut Vec<String>) {
    let ws = &Workspace::new();
    ws.command("cp").arg(env::current_exe().unwrap()).arg("home/agent").outcome().ok();
    let (owner, runs) = (Owner::new(ws), Default::default());
    let mut world = World { ws, owner, runs, rng, trace, rounds, done: 0, refused: 0 };
    (0..rounds).for_each(|_| world.round());

    let World { mut owner, runs, done, refused, .. } = world;
    for run in runs.into_iter().flatten() {
        assert_eq!(run.process.finish(), Some(0));
    }
    owner.assert_nothing_leaked();
    assert!(
        done > rounds / 4 && refused > rounds / 4,
        "{done} done and {refused} refused make a lopsided sequence"
    );
}

#[test]
fn no_overlap_of_operations_leaks() {
    if env::var_os(INSIDE).is_some() { be_the_agent() } else { for_each_seed(sequence) }
}
