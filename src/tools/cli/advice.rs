//! A refusal's cure in words, with the command to type.

use crate::decide::cure::Cure;

/// One line.
pub fn of(cure: &Cure, session: &str) -> String {
    match cure {
        Cure::Allow { what, level } => format!(
            "If this should be allowed, the owner can run, outside: taintfs allow --session {session} {}{}",
            quoted(what),
            level.map(|level| format!(" {level}")).unwrap_or_default()
        ),
        Cure::Also { project, dir, is_missing } => {
            let (dir, project) = (quoted(dir), quoted(project));
            let make = if *is_missing { format!("mkdir -p {dir} && ") } else { String::new() };
            format!(
                "To work there too, the owner can run, outside: {make}taintfs enter {project} --also {dir}"
            )
        }
        Cure::NoRule(why) => why.clone(),
    }
}

/// Printable text as one word of a shell's command. Such text has no NUL, which alone cannot be quoted.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
