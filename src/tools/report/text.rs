//! A report for the terminal. The stream removes the colours where they are not wanted.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::files::Files;
use super::fold::fold;
use super::model::Report;
use super::parties::Party;
use crate::decide::label::Label;
use crate::tools::words;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const ALARM: Style = AnsiColor::Red.on_default().bold();
/// How many lines one list may take.
const LINES: usize = 20;
const DETAILS: usize = 8;
/// Notes are aligned after paths up to this long.
const COLUMN: usize = 48;

pub fn write(out: &mut impl Write, report: &Report) -> io::Result<()> {
    let project = report.project.as_deref().map(|root| report.home_relative(root));
    let project = project.map(|root| format!(" in {root}")).unwrap_or_default();
    writeln!(out, "{BOLD}Session {}{BOLD:#}{project}", report.session)?;
    writeln!(out, "{}; the taint is {}", report.period_text(), coloured(Some(report.taint)))?;
    if report.intact {
        writeln!(out, "Verified: no record was edited, removed or cut off.")?;
    }
    for fault in &report.faults {
        writeln!(out, "{ALARM}DAMAGED{ALARM:#}: {fault}")?;
    }

    files(out, report, "Read", &report.read)?;
    files(out, report, "Changed", &report.changed)?;
    if let Some(private) = report.private_text() {
        writeln!(out, "  {DIM}Private to the session: {private}.{DIM:#}")?;
    }
    list(out, "Sent and received", &Party::merge_registries(&report.contacts), |party| {
        let (name, label, kind) = (party.shown_name(), coloured(party.label), party.nouns().0);
        let (amount, taint) = (party.amount(), coloured(Some(party.taint)));
        let details = party.listed_details(DETAILS);
        let gap = if details.is_empty() { "" } else { "\n    " };
        format!("{name}  {DIM}{kind},{DIM:#} {label}\n    {amount}, at taint {taint}{gap}{details}")
    })?;
    list(out, "Refused", &report.refusals, |refusal| {
        let (time, path) = (words::minute(refusal.last), report.short(&refusal.path));
        let times = match refusal.count {
            1 => String::new(),
            count => format!(", {}", words::counted(count, "time")),
        };
        let (operation, label, why) = (&refusal.operation, coloured(refusal.label), refusal.why());
        format!("{DIM}{time}{DIM:#}  {operation} {path} ({label}){times}: {why}")
    })?;
    list(out, "Held, awaiting `taintfs apply`", &report.awaiting_apply, |path| report.short(path))?;
    if !report.applied.is_empty() {
        list(out, "Applied", &report.applied, |path| report.short(path))?;
    }
    let latest_first = Vec::from_iter(report.raises.iter().rev());
    list(out, "Raises and resets", &latest_first, |step| {
        let (time, cause) = (words::minute(step.time), step.cause(&report.short(&step.path)));
        format!("{DIM}{time}{DIM:#}  to {}: {cause}", coloured(Some(step.taint)))
    })?;
    if !report.notes.is_empty() {
        list(out, "Notes", &report.notes, String::clone)?;
    }
    Ok(())
}

fn heading(out: &mut impl Write, title: &str, is_empty: bool) -> io::Result<()> {
    writeln!(out, "\n{BOLD}{title}{BOLD:#}{}", if is_empty { ": nothing" } else { "" })
}

fn files(out: &mut impl Write, report: &Report, title: &str, all: &[Files]) -> io::Result<()> {
    heading(out, title, all.is_empty())?;
    for files in all {
        writeln!(out, "  {}  {}", coloured(files.label), files.amount())?;
        let lines = fold(files, report.project.as_deref(), LINES);
        let lines = Vec::from_iter(lines.iter().map(|line| (report.short(&line.path), &line.note)));
        let widths = lines.iter().map(|(path, _)| path.chars().count());
        let width = widths.filter(|&width| width <= COLUMN).max().unwrap_or(0);
        for (path, note) in lines {
            match note.is_empty() {
                true => writeln!(out, "    {path}")?,
                false => writeln!(out, "    {path:width$}  {DIM}{note}{DIM:#}")?,
            }
        }
    }
    Ok(())
}

fn list<T>(
    out: &mut impl Write,
    title: &str,
    items: &[T],
    describe: impl Fn(&T) -> String,
) -> io::Result<()> {
    heading(out, title, items.is_empty())?;
    items.iter().take(LINES).try_for_each(|item| writeln!(out, "  {}", describe(item)))?;
    match items.len().saturating_sub(LINES) {
        0 => Ok(()),
        more => writeln!(
            out,
            "  {DIM}and {} more, which --json lists{DIM:#}",
            words::number(more as u64)
        ),
    }
}

fn coloured(label: Option<Label>) -> String {
    let style = label.map_or(DIM, |label| words::level_style(label.level));
    format!("{style}{}{style:#}", words::label(label))
}
