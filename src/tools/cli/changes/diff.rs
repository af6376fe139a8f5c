//! `taintfs diff`.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::{AnsiColor, Style};
use anyhow::{Context as _, Result};
use serde::Serialize;

use super::fold::{Item, fold};
use super::render::{Detail, Rendered, Side, render};
use super::select;
use crate::enforce::changes::{Change, Kind, Layers, Scope, Shown, scan};
use crate::enforce::state::{Name, SessionDir};
use crate::os::text::printable;
use crate::tools::cli::context::{Context, existing};

const BOLD: Style = Style::new().bold();

/// Show a session's held changes, and its private copies that differ from your files
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs diff
  taintfs diff --session agent ~/.claude/CLAUDE.md
  taintfs diff --all ~/.cache/tool

Held changes are shown in full, and last. `taintfs apply` writes only what was shown in full.")]
pub struct Args {
    /// The session [default: the only one with changes at those paths, or with held changes here]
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

/// Private changes that are only counted.
#[derive(Serialize)]
struct Folded {
    path: String,
    count: usize,
    /// Whether they are all new entries. If not, none is.
    added: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("diff")?;
    let (store, named) = (context.store()?, select::absolute(&args.paths)?);
    let name = match args.session.clone() {
        None => select::session(&store, &named)?,
        name => name,
    };
    let mut out = BufWriter::new(anstream::stdout().lock());
    match name {
        Some(name) => show(&existing(&store, &name)?, &named, &args, &mut out)?,
        None if args.json => writeln!(out, "{}", serde_json::to_string(&Report::default())?)?,
        None => writeln!(out, "no session has changes{}", there(&named))?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

fn show(dir: &SessionDir, named: &[PathBuf], args: &Args, out: &mut impl Write) -> Result<()> {
    let root = [PathBuf::from("/")];
    let layers = Layers::open(dir)?;
    let changes = scan(&layers, Scope::all(if named.is_empty() { &root } else { named }))?;
    let mut report = Report { session: Some(dir.name()), ..Report::default() };
    let mut shown = Shown::load(dir);
    if named.is_empty() {
        shown.retain(&changes);
    }

    let in_full = |change: &Change| {
        change.held || args.all || named.iter().any(|path| path.starts_with(&change.path))
    };
    // Copies of the owner's files are folded apart from new files, so that a cache cannot hide them.
    for added in [true, false] {
        let is_folded = |change: &&Change| !in_full(change) && change.old.is_none() == added;
        for item in fold(&changes.iter().filter(is_folded).collect::<Vec<_>>()) {
            match item {
                Item::One(change) => {
                    let rendered = render(&layers, change, Detail { brief: true, text: args.text });
                    emit(rendered, change, args, &mut report, &mut shown, out)?;
                }
                Item::Directory { count: 0, .. } => {}
                Item::Directory { path, count } => {
                    report.folded.push(Folded { path: printable(path), count, added });
                }
            }
        }
    }
    if !args.json {
        report.folded.iter().try_for_each(|folded| draw_folded(folded, out))?;
    }
    for held in [false, true] {
        for change in changes.iter().filter(|change| in_full(change) && change.held == held) {
            let rendered = render(&layers, change, Detail { brief: false, text: args.text });
            emit(rendered, change, args, &mut report, &mut shown, out)?;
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

fn emit(
    rendered: Rendered,
    change: &Change,
    args: &Args,
    report: &mut Report,
    shown: &mut Shown,
    out: &mut impl Write,
) -> io::Result<()> {
    if rendered.omitted.is_none() {
        let fingerprint = |side: &Option<Side>| side.as_ref().map(|side| side.fingerprint.clone());
        shown.insert(&change.path, fingerprint(&rendered.old), fingerprint(&rendered.new));
    }
    if args.json {
        report.changes.push(rendered);
        return Ok(());
    }
    draw(&rendered, out)
}

fn there(named: &[PathBuf]) -> String {
    if named.is_empty() { String::new() } else { format!(" there{}", select::symlink_hint(named)) }
}

fn draw_folded(Folded { path, count, added }: &Folded, out: &mut impl Write) -> io::Result<()> {
    let what = if *added { "added" } else { "modified or removed" };
    writeln!(out, "{BOLD}private: {count} entries {what} (--all shows them) in {path}{BOLD:#}")
}

/// Text that the session chose always ends its line, so it cannot pass for anything that follows it.
fn draw(rendered: &Rendered, out: &mut impl Write) -> io::Result<()> {
    let class = if rendered.held { "held" } else { "private" };
    writeln!(out, "{BOLD}{class}: {} {}{BOLD:#}", rendered.change, rendered.path)?;
    let describe = |side: &Option<Side>| side.as_ref().map(|side| describe(side, rendered.binary));
    let (old, new) = (describe(&rendered.old), describe(&rendered.new));
    for (label, side) in [("old", &old), ("new", &new)].into_iter().filter(|_| old != new) {
        side.iter().try_for_each(|side| writeln!(out, "{label}: {side}"))?;
    }
    if let Some(why) = &rendered.omitted {
        writeln!(out, "not shown: {why}")?;
    }
    for line in &rendered.diff {
        let style = match line.as_bytes().first() {
            Some(b'+') => AnsiColor::Green.on_default(),
            Some(b'-') => AnsiColor::Red.on_default(),
            Some(b'@') => AnsiColor::Cyan.on_default(),
            _ => Style::new(),
        };
        writeln!(out, "{style}{line}{style:#}")?;
    }
    Ok(())
}

fn describe(Side { kind, mode, size, target, sha256, .. }: &Side, binary: bool) -> String {
    match kind {
        Kind::File if binary => format!("binary file, mode {mode}, {size} bytes, sha256 {sha256}"),
        Kind::File => format!("file, mode {mode}"),
        Kind::Directory => format!("directory, mode {mode}"),
        Kind::Symlink => format!("symlink to {}", target.as_deref().unwrap_or_default()),
        Kind::Special => "FIFO, socket or device".to_owned(),
    }
}
