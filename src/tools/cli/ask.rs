//! Questions for an owner at a terminal. They go to standard error.

use std::io::{self, IsTerminal, Write};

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

/// Anything but a yes is a no.
pub fn agrees(question: &str) -> io::Result<bool> {
    let answer = line(&format!("{question} [y/N] "))?.unwrap_or_default();
    Ok(answer.eq_ignore_ascii_case("y") || answer.eq_ignore_ascii_case("yes"))
}
