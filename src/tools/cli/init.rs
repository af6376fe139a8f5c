//! `taintfs init`.

mod directories;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};
use serde_json::json;

use super::{Context, ask, offer};
use crate::decide::level::Level;
use crate::load::config::{self, defaults};
use crate::load::git::work_tree_of;
use crate::os::real;
use crate::os::text::printable;
use crate::tools::starter::{self, Directory, GUIDANCE, Machine};

/// Write a first policy for this machine
///
/// It classifies your directories, which it asks for on a terminal, covers the credential stores, and lets
/// the installed coding agents reach their model providers. It never replaces a policy.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs init
  taintfs init --provider-level confidential --clients ~/clients --public ~/oss
  taintfs init --print | diff ~/.config/taintfs/policy.yaml -")]
pub struct Args {
    /// The highest level that a model provider may receive [default: ask, or INTERNAL with no terminal]
    #[arg(long, value_name = "LEVEL")]
    provider_level: Option<Level>,
    #[command(flatten)]
    directories: directories::Options,
    /// Print the policy, and write nothing
    #[arg(long, conflicts_with = "json")]
    print: bool,
    /// Say what was written as one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("init")?;
    let sources = context.sources();
    let place = (!args.print).then(|| starter::free_place(&sources)).transpose()?;
    let machine = Machine::inspect(&sources)?;
    let home = config::real_place(sources.home()?).path;
    let may_ask = ask::is_possible() && !args.print;
    let mut directories = args.directories.given(&home)?;
    let level = match args.provider_level {
        Some(level) => level,
        None if may_ask => ask_provider_level()?,
        None => defaults::LEVEL,
    };
    if may_ask && directories.is_empty() {
        directories = directories::ask(&home)?;
    }
    let (mut out, text) = (io::stdout(), machine.policy(level, &directories));
    let Some(place) = place else {
        out.write_all(text.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    };
    config::load_draft(&sources, &config::real_place(&place).path, &text)?;
    config::replace(&place, None, &text)?;

    let (place, recipes) = (printable(place), machine.recipes());
    let agents: Vec<_> = machine.agents.iter().map(|agent| agent.name).collect();
    let stores: Vec<_> = machine.credential_stores.iter().map(printable).collect();
    if args.json {
        let summary = json!({
            "policy": place, "provider_level": level, "credential_stores": stores, "agents": agents,
            "commands": recipes,
        });
        writeln!(out, "{summary}")?;
        return Ok(ExitCode::SUCCESS);
    }
    let or_none = |list: String| if list.is_empty() { "none found".to_owned() } else { list };
    writeln!(out, "Wrote {place}")?;
    writeln!(out, "  credential stores  {}", or_none(stores.join(", ")))?;
    writeln!(out, "  coding agents      {}", or_none(agents.join(", ")))?;
    writeln!(out, "  model providers    may receive up to {level}")?;
    for Directory { written, level, holds_clients } in &directories {
        let each = if *holds_clients { ", with a compartment for each client" } else { "" };
        writeln!(out, "  {level:<19}{}{each}", printable(written))?;
    }
    if let Some(needed) = directories.iter().find(|dir| dir.holds_clients && dir.level > level) {
        writeln!(
            out,
            "No agent will start in a client's project until its provider may receive {}.",
            needed.level
        )?;
    }
    if let Some(project) =
        real::canonical(".".as_ref()).ok().as_deref().and_then(|here| work_tree_of(here, &home))
    {
        offer::needs_of(project, &sources, context);
    }
    writeln!(
        out,
        "\n`taintfs allow DIR LEVEL` classifies another directory. Next, in a project:\n  taintfs check\n  {}",
        recipes.join("\n  ")
    )?;
    Ok(ExitCode::SUCCESS)
}

fn ask_provider_level() -> Result<Level> {
    let mut terminal = io::stderr();
    writeln!(terminal, "What is the highest level that your model provider may receive?\n")?;
    for (level, what) in GUIDANCE {
        writeln!(terminal, "  {level:<14}{what}")?;
    }
    loop {
        let Some(line) = ask::line(&format!("\nLevel [{}]: ", defaults::LEVEL))? else {
            bail!("no answer, so nothing was written");
        };
        match line.parse() {
            Ok(level) => return Ok(level),
            Err(_) if line.is_empty() => return Ok(defaults::LEVEL),
            Err(error) => writeln!(terminal, "{error}")?,
        }
    }
}
