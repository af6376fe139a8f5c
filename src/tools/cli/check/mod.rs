//! `taintfs check`.

mod draw;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};

use super::Context;
use crate::load::config;
use crate::os::real;
use crate::os::text::printable;
use crate::tools::review::{self, Scope, Severity};

/// Review the policy against this machine
///
/// Draws what the policy classifies, and scans the real files without raising any taint. Exits with 1
/// for likely credentials below RESTRICTED, a git directory lower than files that it tracks, hard links
/// across levels, a server below the level of what it serves, or a socket that grants the machine.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs check
  taintfs check ~/work
  taintfs --config new.yaml check --json | jq '.findings[]'")]
pub struct Args {
    /// What to scan [default: the home directory, and every path that a rule names]
    #[arg(value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Do not shorten long lists
    #[arg(long)]
    all: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("check")?;
    let sources = context.sources();
    let (policy, file) = (Arc::new(config::load(&sources)?), config::locate(&sources)?);
    let find =
        |dir| real::canonical(dir).with_context(|| format!("cannot scan {}", printable(dir)));
    let roots = args.dirs.iter().map(|dir| find(dir)).collect::<Result<_>>()?;

    let mut progress = Progress::new();
    let history = context.repositories();
    let scope = Scope { policy: &policy, history: &history, file: file.as_deref(), roots };
    let report = review::review(scope, |entries| progress.show(entries))?;
    drop(progress);

    if args.json {
        writeln!(io::stdout(), "{}", serde_json::to_string(&report)?)?;
    } else {
        draw::report(&mut anstream::stdout().lock(), &report, args.all)?;
    }
    Ok(if report.count(Severity::Problem) == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A count on standard error: one line that changes on a terminal, and now and then a new one elsewhere.
struct Progress {
    on_terminal: bool,
    last: Instant,
    /// The width of the line to erase.
    width: usize,
}

impl Progress {
    fn new() -> Self {
        Self { on_terminal: io::stderr().is_terminal(), last: Instant::now(), width: 0 }
    }

    fn show(&mut self, entries: u64) {
        if self.last.elapsed() < Duration::from_millis(if self.on_terminal { 200 } else { 5000 }) {
            return;
        }
        self.last = Instant::now();
        let line = format!("scanning: {entries} entries");
        let _ = write!(io::stderr(), "{line}{}", if self.on_terminal { '\r' } else { '\n' });
        self.width = line.len();
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.on_terminal && self.width > 0 {
            let _ = write!(io::stderr(), "{}\r", " ".repeat(self.width));
        }
    }
}
