//! `taintfs apply` and `taintfs discard`. The session's server carries them out, because it owns the
//! log and the kernel's caches.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};

use super::select;
use crate::enforce::changes::{Layers, Listing, Scope, scan};
use crate::enforce::state::Name;
use crate::serve::control::Request;
use crate::tools::cli::ask;
use crate::tools::cli::context::{Context, existing};

/// Make a session's changes real, exactly as `diff` last showed them
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs apply .git/hooks/pre-commit
  taintfs apply --session agent .claude

If any change is refused, none is applied. A change is refused if it would be a write-down, or if
either version has changed since `diff` showed it.")]
pub struct ApplyArgs {
    #[command(flatten)]
    target: Target,
}

/// Delete a session's changes, so that it sees your version again
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs discard .git/hooks/pre-commit
  taintfs discard --session agent ~/.claude/CLAUDE.md")]
pub struct DiscardArgs {
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
struct Target {
    /// The session [default: the project's, else the only one with changes at those paths]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
    /// A changed file, or a directory for all the changes in it
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub fn apply(args: ApplyArgs, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("apply")?;
    let (name, paths) = args.target.find(context)?;
    let layers = Layers::open(&existing(&context.store()?, &name)?)?;
    let mut outdated = scan(&layers, Scope::all(&paths))?;
    outdated.retain(|change| layers.is_outdated(&change.path));
    if !outdated.is_empty() {
        ask::make_legible()?;
        writeln!(
            io::stderr(),
            "taintfs: warning: you changed these after the session copied them, and applying undoes that:{}",
            Listing::of(&outdated)
        )?;
        ensure!(!ask::is_possible() || ask::agrees("Apply all the same?")?, "nothing was applied");
    }
    carry_out(&name, paths, context, Request::Apply, "applied")
}

pub fn discard(args: DiscardArgs, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("discard")?;
    let (name, paths) = args.target.find(context)?;
    carry_out(&name, paths, context, Request::Discard, "discarded")
}

impl Target {
    fn find(self, context: &Context) -> Result<(Name, Vec<PathBuf>)> {
        let (store, paths) = (context.store()?, select::absolute(&self.paths)?);
        let name = match context.or_project(self.session)? {
            Some(name) => existing(&store, &name).map(|_| name)?,
            None => select::session(&store, &paths)?.ok_or_else(|| {
                anyhow!("no session has a change there{}", select::symlink_hint(&paths))
            })?,
        };
        Ok((name, paths))
    }
}

fn carry_out(
    name: &Name,
    paths: Vec<PathBuf>,
    context: &Context,
    request: fn(Vec<std::ffi::OsString>) -> Request,
    done: &str,
) -> Result<ExitCode> {
    let request = request(paths.into_iter().map(Into::into).collect());
    let listing: Listing = context.server(Some(name))?.ask(&request)?;
    writeln!(io::stdout(), "{done} {} of session {name}:{listing}", listing.counted("change"))?;
    Ok(ExitCode::SUCCESS)
}
