//! Questions for an owner at a terminal. They go to standard error.

use std::io::{self, IsTerminal, Write};

use rustix::termios::{QueueSelector, tcflush};

/// Plain text, in ASCII's glyphs, with long lines wrapped.
const PLAIN_TEXT: &str = "\x1b[0m\x1b(B\x0f\x1b[?7h";

/// Whether someone can see a question and answer it.
pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// The answer, trimmed. `None` at the end of the input.
pub fn line(question: &str) -> io::Result<Option<String>> {
    write!(io::stderr(), "{question}")?;
    let answer = io::stdin().lines().next().transpose()?;
    if answer.is_none() {
        writeln!(io::stderr())?;
    }
    Ok(answer.map(|answer| answer.trim().to_owned()))
}

/// Undoes the modes in which a run may have left the terminal, and that would hide what is printed next.
pub fn make_legible() -> io::Result<()> {
    if is_possible() && std::env::var_os("TERM").is_none_or(|term| term != "dumb") {
        write!(io::stderr(), "{PLAIN_TEXT}")?;
    }
    Ok(())
}

/// Anything but a yes is a no. What was typed before the question appeared is no answer to it.
pub fn agrees(question: &str) -> io::Result<bool> {
    make_legible()?;
    tcflush(io::stdin(), QueueSelector::IFlush)?;
    let answer = line(&format!("{question} [y/N] "))?.unwrap_or_default();
    Ok(answer.eq_ignore_ascii_case("y") || answer.eq_ignore_ascii_case("yes"))
}
