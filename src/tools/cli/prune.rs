//! `taintfs prune`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context as _, Result, ensure};
use jiff::{Span, Zoned};

use super::losses::Losses;
use super::{Context, ask, report};
use crate::enforce::session::retention;
use crate::enforce::state::SessionDir;
use crate::load::config::{self, Sources};
use crate::tools::words::bytes;

/// Free the disk space that sessions take
///
/// Deletes the caches of sessions that are not in use, which tools fill again. With --older-than, deletes
/// all the private files of old sessions instead. Held changes, taints and logs always stay.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs prune
  taintfs prune --older-than 30d
  taintfs prune --older-than 3months --yes")]
pub struct Args {
    /// Delete the conversations and other private files of sessions unused for this long, such as 30d
    #[arg(long, value_name = "DURATION")]
    older_than: Option<Span>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("prune")?;
    let (store, sources) = (context.store()?, context.sources());
    let home = config::real_place(sources.home()?).path;
    let cutoff = args.older_than.map(time_before).transpose()?;
    let mut sessions = Vec::new();
    for name in store.names()? {
        sessions.extend(store.find(&name)?.filter(|dir| is_unused_since(dir, cutoff)));
    }
    if cutoff.is_some() {
        ask::make_legible()?;
        sessions = announce(sessions, &sources)?;
        if !sessions.is_empty() && !args.yes {
            ensure!(
                ask::is_possible(),
                "there is no terminal to ask on, so nothing was deleted; give --yes"
            );
            ensure!(ask::agrees("Delete them?")?, "nothing was deleted");
        }
    }

    let (mut out, mut total, mut code) = (io::stdout(), 0, ExitCode::SUCCESS);
    for dir in &sessions {
        let name = dir.name();
        // It may have been used while the owner read the question.
        let Some(_stopped) = dir.try_lock()?.filter(|_| is_unused_since(dir, cutoff)) else {
            writeln!(out, "session {name}: in use")?;
            continue;
        };
        let before = dir.usage().bytes;
        let deleted =
            if cutoff.is_some() { dir.wipe() } else { retention::drop_caches(dir, &home) };
        if let Err(error) = deleted.with_context(|| format!("cannot prune session {name}")) {
            report(&error);
            code = ExitCode::FAILURE;
        }
        let freed = before.saturating_sub(dir.usage().bytes);
        if freed > 0 {
            writeln!(out, "session {name}: {}", bytes(freed))?;
        }
        total += freed;
    }
    writeln!(out, "freed {}", bytes(total))?;
    Ok(code)
}

fn time_before(span: Span) -> Result<SystemTime> {
    ensure!(!span.is_negative(), "give --older-than a length of time, such as 30d");
    Ok(Zoned::now().checked_sub(span).context("that is too long ago")?.timestamp().into())
}

fn is_unused_since(dir: &SessionDir, cutoff: Option<SystemTime>) -> bool {
    !dir.is_retired()
        && cutoff.is_none_or(|cutoff| dir.last_used().is_some_and(|used| used < cutoff))
}

/// Says what each session would lose, and returns those that would lose anything.
fn announce(sessions: Vec<SessionDir>, sources: &Sources) -> Result<Vec<SessionDir>> {
    let (mut out, mut doomed) = (io::stdout(), Vec::new());
    for dir in sessions {
        let (losses, name) = (Losses::of(&dir, sources)?, dir.name());
        match &losses.held {
            _ if dir.try_lock()?.is_none() => writeln!(out, "session {name}: in use")?,
            Err(error) => writeln!(
                out,
                "session {name}: kept, as its held changes cannot be listed: {error}"
            )?,
            Ok(held) if held.count > 0 => writeln!(
                out,
                "session {name}: kept for its {}; see `taintfs diff --session {name}`",
                held.counted("held change")
            )?,
            Ok(_) => {
                write!(out, "Session {name} loses:\n{losses}")?;
                doomed.push(dir);
            }
        }
    }
    Ok(doomed)
}
