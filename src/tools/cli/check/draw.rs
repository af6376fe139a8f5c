//! A review as text. The stream removes the colours where they are not wanted.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use crate::decide::level::Level;
use crate::tools::cli::advice::quoted;
use crate::tools::review::{BUILT_IN, Branch, Report, Row, Severity};
use crate::tools::words::level_style;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
/// How much of a long list is shown without `--all`.
const BRANCHES: usize = 100;
const FINDINGS: usize = 10;

pub(super) fn report(out: &mut impl Write, report: &Report, all: bool) -> io::Result<()> {
    let limit = |usual| if all { usize::MAX } else { usual };
    let outline = &report.outline;
    writeln!(out, "{BOLD}Policy{BOLD:#}  {}", report.policy.as_deref().unwrap_or("built-in"))?;
    writeln!(out, "\n{BOLD}Files{BOLD:#}")?;
    line(out, Some(outline.default), "/", "default")?;
    tree(out, &outline.paths, limit(BRANCHES))?;
    let tables = [
        ("Names, anywhere", &outline.names),
        ("Compartments", &outline.compartments),
        ("MCP servers", &outline.servers),
        ("Channels", &outline.channels),
        ("Hosts", &outline.hosts),
        ("Remotes", &outline.remotes),
        ("Sockets", &outline.sockets),
    ];
    for (title, rows) in tables.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        writeln!(out, "\n{BOLD}{title}{BOLD:#}")?;
        let (built_in, rows): (Vec<_>, Vec<_>) =
            rows.iter().partition(|row| !all && row.note == BUILT_IN);
        for Row { name, level, note } in rows.iter().take(limit(BRANCHES)) {
            line(out, *level, name, note)?;
        }
        more(out, rows.len(), limit(BRANCHES))?;
        if let Some(first) = built_in.first() {
            let names = format!("{} built-in names, such as those of .env files", built_in.len());
            line(out, first.level, &names, "--all shows them")?;
        }
    }

    for group in report.findings.chunk_by(|a, b| a.kind == b.kind) {
        let Some(first) = group.first() else { continue };
        let (label, colour) = match first.severity {
            Severity::Problem => ("problem", AnsiColor::Red),
            Severity::Note => ("note", AnsiColor::Yellow),
        };
        let (style, (title, cure)) = (colour.on_default().bold(), first.kind.advice());
        writeln!(out, "\n{style}{label}:{style:#} {BOLD}{title}{BOLD:#}")?;
        for finding in group.iter().take(limit(FINDINGS)) {
            writeln!(out, "  {}\n      {}", finding.subject, finding.detail)?;
        }
        more(out, group.len(), limit(FINDINGS))?;
        writeln!(out, "  {DIM}{cure}{DIM:#}")?;
        let which = if group.len() == 1 { "it" } else { "the first" };
        writeln!(
            out,
            "  {DIM}To accept {which} as it is: taintfs allow {}{DIM:#}",
            quoted(&first.id)
        )?;
    }
    let counted = |severity, noun| match report.count(severity) {
        0 => format!("no {noun}s"),
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    };
    let (problems, notes) =
        (counted(Severity::Problem, "problem"), counted(Severity::Note, "note"));
    write!(out, "\nEntries scanned: {}. Found {problems} and {notes}.", report.entries)?;
    match report.acknowledged.len() {
        0 => writeln!(out),
        count => writeln!(out, " The policy acknowledges {count} more."),
    }
}

fn tree(out: &mut impl Write, branches: &[Branch], limit: usize) -> io::Result<()> {
    // Read from the end: a branch has a later sibling if one was seen since the last shallower branch.
    let mut seen: Vec<bool> = Vec::new();
    let mut has_sibling = vec![false; branches.len()];
    for (branch, has_sibling) in branches.iter().zip(&mut has_sibling).rev() {
        seen.resize(branch.depth + 1, false);
        *has_sibling = seen.last_mut().is_some_and(|seen| std::mem::replace(seen, true));
    }
    let mut above: Vec<(&str, bool)> = Vec::new();
    for (branch, has_sibling) in branches.iter().zip(has_sibling).take(limit) {
        above.truncate(branch.depth);
        let stems: String =
            above.iter().map(|&(_, goes_on)| if goes_on { "│   " } else { "    " }).collect();
        let fork = if has_sibling { "├── " } else { "└── " };
        let within =
            above.last().and_then(|(dir, _)| branch.path.strip_prefix(dir)?.strip_prefix('/'));
        let name = format!("{stems}{fork}{}", within.unwrap_or(&branch.path));
        line(out, Some(branch.level), &name, if branch.exists { "" } else { "not there" })?;
        above.push((&branch.path, has_sibling));
    }
    more(out, branches.len(), limit)
}

fn line(out: &mut impl Write, level: Option<Level>, name: &str, note: &str) -> io::Result<()> {
    let style = level.map_or(DIM, level_style);
    write!(out, "  {style}{:<12}{style:#}  {name}", level.map_or("refused", Level::name))?;
    if note.is_empty() { writeln!(out) } else { writeln!(out, "  {DIM}({note}){DIM:#}") }
}

fn more(out: &mut impl Write, count: usize, limit: usize) -> io::Result<()> {
    if count > limit {
        writeln!(out, "  and {} more; --all shows them", count - limit)
    } else {
        Ok(())
    }
}
