//! `taintfs allow`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail, ensure};

use super::context::{Found, existing};
use super::policy_file::PolicyFile;
use super::{Context, advice, ask, status, why};
use crate::decide::cure::Cure;
use crate::decide::label::Label;
use crate::decide::level::Level;
use crate::decide::policy::{HostKind, Policy};
use crate::enforce::state::{Name, Store};
use crate::os::real;
use crate::os::text::printable;
use crate::tools::allow::{Proposal, What, Wish};

/// Turn a refusal, or a path, host, remote, socket, variable or registry, into a line of the policy
///
/// It shows the line and what it opens, asks, edits the policy file, and reloads the live sessions.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs allow                                  the last refusal
  taintfs allow npm                              or pypi, cargo, go, maven
  taintfs allow docs.python.org                  to read its pages
  taintfs allow --kind any localhost:5432        a full tunnel
  taintfs allow git@github.com:acme/app.git
  taintfs allow ./.env.test confidential
  taintfs allow /run/postgresql/.s.PGSQL.5432
  taintfs allow NPM_TOKEN
  taintfs allow credential:~/app/test/key.pem    a finding of `check`

To say what a name is, start it with host:, remote:, socket: or env:. private:PATH and writable:PATH
let runs write a place in home. mcp:NAME and channel:NAME trust a gate with every compartment.")]
pub struct Args {
    /// What to allow [default: what the session was last refused]
    #[arg(value_name = "WHAT")]
    what: Option<OsString>,
    /// Its level [default: the session's, else the working directory's]
    #[arg(value_name = "LEVEL")]
    level: Option<Label>,
    /// What may be sent to a host [default: read, or a known name's own kind]
    #[arg(long, value_name = "KIND", value_parser = parse_kind)]
    kind: Option<HostKind>,
    /// The session whose refusal, label and policy file are meant [default: the project's]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
    /// Do not ask. It needs WHAT, since a session can change what its last refusal is
    #[arg(long, short)]
    yes: bool,
}

fn parse_kind(text: &str) -> Result<HostKind, String> {
    let found = HostKind::NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    let names = || HostKind::NAMED.map(|(name, _)| name).join(", ");
    found.map(|(_, kind)| *kind).ok_or_else(|| format!("the kinds are {}", names()))
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("allow")?;
    let store = context.store()?;
    let session = context.or_project(args.session)?;
    let session = session.or_else(|| args.what.is_none().then(Name::default));
    let sources = match &session {
        Some(name) => context.sources_of(&existing(&store, name)?)?,
        None => context.sources(),
    };
    let mut file = PolicyFile::open(sources)?;
    let (word, given) = match args.what {
        Some(word) => (word, args.level),
        None => last_refusal(&store, &session.clone().unwrap_or_default(), args.yes, context)?,
    };
    let here = match &session {
        Some(name) => status::of(&Found::in_store(&store, name)?)?.taint,
        None => file.policy.classify_entry(&real::canonical(".".as_ref())?, true).label(),
    };
    let what = What::parse(&word, file.policy.home())?;
    let wish = Wish { policy: &file.policy, given, here, kind: args.kind };
    let proposal = wish.propose(&what)?;

    let (mut out, shown) = (io::stdout(), printable(&file.path));
    let Some((_, policy)) = file.with(&proposal.entries)? else {
        writeln!(out, "{shown} already has that.")?;
        return Ok(ExitCode::SUCCESS);
    };
    ensure_effect(&what, &policy, given.unwrap_or(here).level)?;
    if !confirm(&proposal, &shown, args.yes)? {
        writeln!(out, "Nothing was changed.")?;
        return Ok(ExitCode::FAILURE);
    }
    match file.add(&proposal, &store)? {
        0 => writeln!(out, "Added.")?,
        1 => writeln!(out, "Added, and in force in 1 live session.")?,
        count => writeln!(out, "Added, and in force in {count} live sessions.")?,
    }
    if matches!(what, What::Variable(_) | What::Socket(_)) {
        writeln!(out, "A run that is under way may have to be started again.")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn last_refusal(
    store: &Store,
    session: &Name,
    is_unasked: bool,
    context: &Context,
) -> Result<(OsString, Option<Label>)> {
    let why = why::of(Found::in_store(store, session)?, context)?;
    let (refusal, cure) = why.refusal.as_ref().zip(why.cure.as_ref()).with_context(|| {
        format!("session {session} has been refused nothing; name what to allow, or a --session")
    })?;
    ask::make_legible()?;
    writeln!(io::stdout(), "{}", why::Described("Refused", refusal))?;
    let advice = advice::of(cure, session.as_str());
    let Cure::Allow { what, level } = cure else { bail!("{advice}") };
    ensure!(
        !is_unasked && ask::is_possible(),
        "a session can change what its last refusal is, so only a yes on a terminal allows that. {advice}"
    );
    Ok((what.into(), level.map(Label::from)))
}

/// A `**/NAME` rule for a directory above a path, or a bind mount, outweighs a rule for the path.
fn ensure_effect(what: &What, new: &Policy, level: Level) -> Result<()> {
    let What::Path(path) = what else { return Ok(()) };
    let class = new.classify(path);
    ensure!(
        class.level == level,
        "a rule for {} would have no effect: it would still be {} by {}",
        printable(path),
        class.level,
        class.rule
    );
    Ok(())
}

fn confirm(proposal: &Proposal, file: &str, is_unasked: bool) -> Result<bool> {
    let text = format!("For {file}:\n\n{proposal}");
    if !is_unasked && ask::is_possible() {
        return Ok(ask::agrees(&format!("{text}\nAdd it?"))?);
    }
    write!(io::stdout(), "{text}")?;
    ensure!(is_unasked, "there is no terminal to ask on, so nothing was changed; give --yes");
    Ok(true)
}
