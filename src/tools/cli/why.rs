//! `taintfs why`.

use std::fmt::{self, Display};
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::context::Found;
use super::{Context, advice};
use crate::decide::label::Label;
use crate::decide::monitor::Reason;
use crate::enforce::audit::Event;
use crate::enforce::state::Name;
use crate::load::config;
use crate::serve::control::{Request, Status, Why};

/// Explain the last refusal: the rule, the read that caused the taint, and what to do
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs why
  taintfs why --session agent --json")]
pub struct Args {
    /// The session [default: the run's own, else the project's, else "default"]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let why = of(context.find(args.session.as_ref())?, context)?;
    if args.json {
        let mut object = serde_json::to_value(&why)?;
        object["advice"] = advice(&why).into();
        writeln!(io::stdout(), "{object}")?;
    } else {
        write!(io::stdout(), "{}", Explanation(&why))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn of(session: Found, context: &Context) -> Result<Why> {
    Ok(match session {
        Found::Served(client) => client.ask(&Request::Why)?,
        Found::Stopped(dir) => {
            let policy = config::load(&context.sources_of(&dir)?)?;
            Why::new(Status::of_stopped(&dir)?, Why::logged_refusal(&dir)?, &policy)
                .with_first_refusal(&dir)
        }
    })
}

/// The answer in words, for a person or a model.
pub struct Explanation<'a>(pub &'a Why);

impl Display for Explanation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Why {
            session, taint, ceiling, refusal, first_refusal, cause, writable, project, ..
        } = self.0;
        if let Some(first) = first_refusal {
            Described("First refused", first).fmt(f)?;
        }
        match refusal {
            Some(refusal) => Described("Refused", refusal).fmt(f)?,
            None => writeln!(f, "Nothing has been refused since the session began or was reset.")?,
        }
        writeln!(f, "Session {session} is at {taint}; its ceiling is {ceiling}.")?;
        if let Some(project) = project {
            writeln!(f, "It belongs to the project {project}, and really writes only in:")?;
            writable.iter().try_for_each(|place| writeln!(f, "  {place}"))?;
            return advice(self.0).iter().try_for_each(|line| writeln!(f, "{line}"));
        }
        if let Some(cause) = cause {
            Described("Raised by", cause).fmt(f)?;
        }
        if *taint != Label::PUBLIC {
            writeln!(f, "It may still write to places at {taint} or above, up to its ceiling:")?;
            writable.iter().try_for_each(|place| writeln!(f, "  {place}"))?;
            if writable.is_empty() {
                writeln!(f, "  the policy names none")?;
            }
        }
        advice(self.0).iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

/// An event under a heading.
pub struct Described<'a>(pub &'a str, pub &'a Event);

impl Display for Described<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(heading, event) = self;
        let level = event.label.map(|level| format!(" ({level})")).unwrap_or_default();
        writeln!(f, "{heading}: {} {}{level}", event.operation, event.path)?;
        if let Some(reason) = event.reason {
            writeln!(f, "  because  {reason}")?;
        }
        if !event.rule.is_empty() {
            writeln!(f, "  rule     {}", event.rule)?;
        }
        let time = local_time(event.time);
        match event.process.as_str() {
            // It had ended, or the gate does not know which program connected.
            "" => writeln!(f, "  time     {time}"),
            process => writeln!(f, "  process  {process} (pid {}), {time}", event.pid),
        }
    }
}

const ABOVE_PROJECT: &str = "Go on without it: a project's ceiling is its label.";
const USE_ENTER: &str =
    "Under `taintfs enter`, such a file in the project has a placeholder, so builds and tests run.";

fn advice(why: &Why) -> Vec<String> {
    let reason = why.refusal.as_ref().and_then(|refusal| refusal.reason);
    let mut lines: Vec<_> = reason.map(remedy).into_iter().map(str::to_owned).collect();
    if why.project.is_some() && reason == Some(Reason::AboveCeiling) {
        lines = vec![ABOVE_PROJECT.to_owned()];
    }
    lines.extend(why.cure.iter().map(|cure| advice::of(cure, &why.session)));
    if why.project.is_some() {
        return lines;
    }
    let is_by_name = |event: &Event| event.rule.starts_with("\"**/");
    if why.refusal.iter().chain(&why.cause).any(is_by_name) {
        lines.push(USE_ENTER.to_owned());
    }
    if why.taint != Label::PUBLIC {
        lines.push(format!(
            "Only the owner can lower the taint, from outside a run: `taintfs reset --session {}`. \
             That ends the session's runs and deletes its conversations and other private files.",
            why.session
        ));
    }
    lines
}

const fn remedy(reason: Reason) -> &'static str {
    match reason {
        Reason::WriteDown => {
            "Trying again, or by another route, will be refused too: use a destination at or above \
             the taint, or ask the owner."
        }
        Reason::AboveCeiling => {
            "Go on without it; the taint is unchanged. The owner can start a session with a higher \
             --ceiling."
        }
        Reason::MovesDown => "Move it to a place at its own level or above, or ask the owner.",
        Reason::RunsOutside => {
            "Ask the owner to make the change, or work in a run, which holds it."
        }
        Reason::LeavesCompartment => {
            "Keep it in that compartment's places. The owner can trust a server, channel or host with \
             every compartment, under `taintfs.shared`."
        }
        Reason::LinkAcrossLevels => "Copy the file instead of linking it.",
        Reason::UnknownNames => "Write a new file and rename it over the old one.",
        Reason::Guarded => "Only the owner can change this, from outside the session.",
        Reason::ReadOnly => {
            "Write elsewhere. For a place in the home directory, the owner can list it under \
             `taintfs.writable` or `taintfs.private` in the policy; for a system directory, \
             under `filesystem.paths`."
        }
        Reason::OutsideProject => {
            "Write in the project, or in /tmp. The owner can add a place of the same label with \
             `taintfs enter --also DIR`."
        }
        Reason::Unseen => "The owner can copy what is wanted into the file by hand.",
        Reason::Forbidden => "Go on without it, or ask the owner.",
        Reason::BeforeReset => "Close the file and open it again.",
        Reason::Unrecorded => "The owner must make the state directory's disk writable, with room.",
    }
}

pub fn local_time(time: Timestamp) -> impl Display {
    time.to_zoned(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}
