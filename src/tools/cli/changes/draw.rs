//! Changes as lines for a person to read. The stream removes the colours where they are not wanted.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::fold::Folded;
use super::render::{Rendered, Side};
use crate::enforce::changes::Kind;

const BOLD: Style = Style::new().bold();
/// Starts the rest of a line that was too long for the terminal.
const CONTINUED: &str = "> ";
const TAB_WIDTH: usize = 8;

pub struct Page<W> {
    out: W,
    /// The terminal's width, if the output is a terminal.
    columns: Option<usize>,
}

impl<W: Write> Page<W> {
    pub fn for_stdout(out: W) -> Self {
        let columns =
            rustix::termios::tcgetwinsize(io::stdout()).map(|size| usize::from(size.ws_col));
        Self { out, columns: columns.ok().filter(|columns| *columns > 2 * TAB_WIDTH) }
    }

    pub fn folded(&mut self, Folded { path, count, added }: &Folded) -> io::Result<()> {
        let what = if *added { "added" } else { "modified or removed" };
        self.line(BOLD, &format!("private: {count} entries {what} (--all shows them) in {path}"))
    }

    /// Text that the session chose always ends its line, so it cannot pass for anything that follows it.
    pub fn change(&mut self, rendered: &Rendered) -> io::Result<()> {
        let class = if rendered.held { "held" } else { "private" };
        self.line(BOLD, &format!("{class}: {} {}", rendered.change, rendered.path))?;
        let describe =
            |side: &Option<Side>| side.as_ref().map(|side| describe(side, rendered.binary));
        let (old, new) = (describe(&rendered.old), describe(&rendered.new));
        for (label, side) in [("old", &old), ("new", &new)].into_iter().filter(|_| old != new) {
            side.iter()
                .try_for_each(|side| self.line(Style::new(), &format!("{label}: {side}")))?;
        }
        if rendered.outdated {
            self.line(
                BOLD,
                "warning: you changed this file after the session copied it; applying undoes that",
            )?;
        }
        if let Some(why) = &rendered.omitted {
            self.line(Style::new(), &format!("not shown: {why}"))?;
        }
        for line in &rendered.diff {
            let style = match line.as_bytes().first() {
                Some(b'+') => AnsiColor::Green.on_default(),
                Some(b'-') => AnsiColor::Red.on_default(),
                Some(b'@') => AnsiColor::Cyan.on_default(),
                _ => Style::new(),
            };
            self.line(style, line)?;
        }
        Ok(())
    }

    /// If the terminal wrapped a line, padding could put the session's text at the start of a row.
    fn line(&mut self, style: Style, text: &str) -> io::Result<()> {
        let (mut start, mut column, mut prefix) = (0, 0, "");
        for (index, character) in text.char_indices() {
            let after = |column: usize| match character {
                '\t' => (column + 1).next_multiple_of(TAB_WIDTH),
                // Terminals disagree on which characters are wide, so all but ASCII are taken to be.
                _ => column + 1 + usize::from(!character.is_ascii()),
            };
            if self.columns.is_some_and(|columns| after(column) > columns) {
                writeln!(self.out, "{style}{prefix}{}{style:#}", &text[start..index])?;
                (start, column, prefix) = (index, CONTINUED.len(), CONTINUED);
            }
            column = after(column);
        }
        writeln!(self.out, "{style}{prefix}{}{style:#}", &text[start..])
    }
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
