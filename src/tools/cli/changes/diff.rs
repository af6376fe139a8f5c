//! `taintfs diff`.

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use serde::Serialize;

use super::draw::Page;
use super::fold::{Folded, Item, fold};
use super::render::{Detail, Length, Rendered, Side, render};
use super::select;
use crate::enforce::changes::{Change, Layers, Scope, Shown, scan};
use crate::enforce::state::{Name, SessionDir};
use crate::serve::project;
use crate::tools::cli::context::{Context, existing};

/// Show a session's held changes, and its private copies that differ from your files
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs diff
  taintfs diff --session agent ~/.claude/CLAUDE.md
  taintfs diff --all ~/.cache/tool

Held changes are shown in full, and last. `taintfs apply` writes only what was shown in full.")]
pub struct Args {
    /// The session [default: the project's, else the only one with changes at those paths, or with held changes here]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
    /// Show every private copy in full, however many or long they are
    #[arg(long)]
    all: bool,
    /// Show binary files as text, with escapes, instead of by size and digest
    #[arg(long)]
    text: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Show only the changes at and below these paths
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

#[derive(Default, Serialize)]
struct Report<'a> {
    session: Option<&'a str>,
    changes: Vec<Rendered>,
    folded: Vec<Folded>,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("diff")?;
    let (store, named) = (context.store()?, select::absolute(&args.paths)?);
    let name = match context.or_project(args.session.clone())? {
        None => select::session(&store, &named)?,
        name => name,
    };
    let mut out = BufWriter::new(anstream::stdout().lock());
    match name {
        Some(name) => show(&existing(&store, &name)?, &named, &args, context, &mut out)?,
        None if args.json => writeln!(out, "{}", serde_json::to_string(&Report::default())?)?,
        None => writeln!(out, "no session has changes{}", there(&named))?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

/// A session's changes, but for those that only fill a placeholder.
pub fn without_placeholders(
    dir: &SessionDir,
    scope: Scope,
    context: &Context,
) -> Result<Vec<Change>> {
    let mut changes = scan(&Layers::open(dir)?, scope)?;
    if let Some(record) = dir.project()? {
        let policy =
            project::load(dir.name(), &project::sources_under(&record, context.sources()))?;
        changes.retain(|change| !change.is_placeholder(&policy));
    }
    Ok(changes)
}

fn show(
    dir: &SessionDir,
    named: &[PathBuf],
    args: &Args,
    context: &Context,
    out: &mut impl Write,
) -> Result<()> {
    let root = [PathBuf::from("/")];
    let layers = Layers::open(dir)?;
    let scope = Scope::all(if named.is_empty() { &root } else { named });
    let changes = without_placeholders(dir, scope, context)?;
    let mut report = Report { session: Some(dir.name()), ..Report::default() };
    let mut shown = Shown::load(dir);
    if named.is_empty() {
        shown.retain(&changes);
    }

    let mut page = Page::for_stdout(&mut *out);
    for (item, length) in arrange(&changes, named, args.all) {
        match item {
            Item::Directory(folded) if args.json => report.folded.push(folded),
            Item::Directory(folded) => page.folded(&folded)?,
            Item::One(change) => {
                let rendered = render(&layers, change, Detail { length, text: args.text });
                if rendered.omitted.is_none() {
                    let print =
                        |side: &Option<Side>| side.as_ref().map(|side| side.fingerprint.clone());
                    shown.insert(&change.path, print(&rendered.old), print(&rendered.new));
                }
                if args.json { report.changes.push(rendered) } else { page.change(&rendered)? }
            }
        }
    }

    if args.json {
        writeln!(out, "{}", serde_json::to_string(&report)?)?;
    } else if changes.is_empty() {
        writeln!(out, "session {} has no changes{}", dir.name(), there(named))?;
    } else {
        let count =
            |held| changes.iter().filter(|c| c.held == held && !c.is_new_directory()).count();
        let (name, held, private) = (dir.name(), count(true), count(false));
        writeln!(out, "\nsession {name}: {held} held, {private} private")?;
        writeln!(out, "To keep one: taintfs apply --session {name} PATH")?;
        writeln!(out, "To drop one: taintfs discard --session {name} PATH")?;
    }
    // Output that did not reach its reader has not been shown.
    out.flush()?;
    shown.store(dir).context("cannot record what was shown, so it cannot be applied")
}

/// What to show, in order. Held changes come last, so that they are what stays on the screen.
fn arrange<'a>(changes: &'a [Change], named: &[PathBuf], all: bool) -> Vec<(Item<'a>, Length)> {
    let length = |change: &Change| match change.held {
        _ if all || named.iter().any(|path| path.starts_with(&change.path)) => Length::Any,
        true => Length::Readable,
        false => Length::Brief,
    };
    let mut items = Vec::new();
    // Copies of the owner's files are folded apart from new files, so that a cache cannot hide them.
    for added in [true, false] {
        let is_brief =
            |change: &&Change| length(change) == Length::Brief && change.old.is_none() == added;
        let brief: Vec<_> = changes.iter().filter(is_brief).collect();
        items.extend(fold(&brief).into_iter().map(|item| (item, Length::Brief)));
    }
    items.retain(|(item, _)| !matches!(item, Item::Directory(Folded { count: 0, .. })));
    let mut whole: Vec<_> =
        changes.iter().filter(|change| length(change) != Length::Brief).collect();
    whole.sort_by_key(|change| change.held);
    items.extend(whole.into_iter().map(|change| (Item::One(change), length(change))));
    items
}

fn there(named: &[PathBuf]) -> String {
    if named.is_empty() { String::new() } else { format!(" there{}", select::symlink_hint(named)) }
}
