//! `taintfs hook`: `why`, for a coding agent's model, after a tool call in which something was refused.
//!
//! Claude Code, Codex and Gemini CLI share a format: an event arrives as JSON on standard input, and text for the
//! model goes back as `hookSpecificOutput.additionalContext`.

use std::io::{self, BufReader, Read, Write};
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use serde::Deserialize;
use serde_json::json;

use super::Context;
use super::why::Explanation;
use crate::enforce::state::Name;
use crate::serve::control::{Client, Request, Why};

/// An event holds a tool's whole output. It is skipped, not kept.
const MAX_EVENT: u64 = 256 << 20;
/// The events after which an explanation helps, and which can carry one.
const ANSWERED: [&str; 4] = ["AfterTool", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit"];

/// Tell a coding agent why something was refused, as a hook of Claude Code, Codex or Gemini CLI
#[derive(clap::Args)]
#[command(after_help = r#"Prints nothing unless something was refused since the last call.

Example, for ~/.claude/settings.json (under PostToolUseFailure too) or ~/.codex/hooks.json:
  {"hooks": {"PostToolUse": [{"hooks": [{"type": "command", "command": "taintfs hook"}]}]}}"#)]
pub struct Args {
    /// The session [default: the run's own, else "default"]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
}

#[derive(Deserialize)]
struct HookEvent {
    hook_event_name: String,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let event: HookEvent = serde_json::from_reader(BufReader::new(io::stdin().take(MAX_EVENT)))
        .context("standard input is not a hook event; by hand, use `taintfs why`")?;
    if !ANSWERED.contains(&event.hook_event_name.as_str()) {
        return Ok(ExitCode::SUCCESS);
    }
    // The same settings serve an agent that runs in no session, so having no server is no error.
    let server = match context.own_run(args.session.as_ref())? {
        None => Client::connect(&context.store()?, &args.session.unwrap_or_default())?,
        own => own,
    };
    let news = server.map(|server| server.ask::<Option<Why>>(&Request::WhyIfNew)).transpose()?;
    if let Some(why) = news.flatten() {
        let text = format!(
            "taintfs, a classification filter, refused an operation.\n{}",
            Explanation(&why)
        );
        let output = json!({"hookEventName": event.hook_event_name, "additionalContext": text});
        writeln!(io::stdout(), "{}", json!({"hookSpecificOutput": output}))?;
    }
    Ok(ExitCode::SUCCESS)
}
