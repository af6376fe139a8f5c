//! `taintfs doctor`.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::AnsiColor;
use anyhow::Result;
use serde_json::json;

use super::Context;
use crate::tools::doctor::{self, Check, Status};

/// Check what taintfs needs of this machine, and print the cure for what is missing
///
/// It ends with a trial mount and a trial run. Run it as the user who will use taintfs. Exits with 1 if
/// it finds a problem; a warning does not count.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs doctor
  taintfs doctor --json | jq '.checks[] | select(.cure)'")]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("doctor")?;
    let checks = doctor::examine(context.config());
    let ok = checks.iter().all(|check| check.status != Status::Problem);
    if args.json {
        writeln!(io::stdout(), "{}", json!({"ok": ok, "checks": checks}))?;
    } else {
        let mut out = anstream::stdout().lock();
        checks.iter().try_for_each(|check| draw(&mut out, check))?;
    }
    Ok(if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn draw(out: &mut impl Write, check: &Check) -> io::Result<()> {
    let (word, colour) = match check.status {
        Status::Ok => ("ok", AnsiColor::Green),
        Status::Warning => ("warning", AnsiColor::Yellow),
        Status::Problem => ("problem", AnsiColor::Red),
        Status::Skipped => ("skipped", AnsiColor::BrightBlack),
    };
    let style = colour.on_default();
    writeln!(out, "{style}{word:<9}{style:#}{:<13}{}", check.name, check.detail)?;
    let mut cure = check.cure.iter().flat_map(|cure| cure.lines());
    cure.try_for_each(|line| writeln!(out, "{:22}{line}", ""))
}
