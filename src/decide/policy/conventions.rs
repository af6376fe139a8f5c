//! Names that look like those of secrets and hold none.
//!
//! Only the path decides, never what a file holds or what lies beside it. So nothing that a session
//! creates, such as a `pyvenv.cfg`, can change the level of anything else.

/// The name that both dotenv files and Python environments go by.
pub(super) const DOTENV: &[u8] = b".env";

/// The last words of templates' names, the most usual first.
pub const TEMPLATE_ENDINGS: &[&str] = &[
    "example", "examples", "sample", "template", "tmpl", "tpl", "j2", "dist", "default",
    "defaults", "schema", "d.ts",
];

/// What `venv`, `virtualenv`, `uv` and `pip` put directly in an environment.
const PYTHON_ENVIRONMENT: &[&str] = &[
    "bin",
    "include",
    "lib",
    "lib64",
    "man",
    "share",
    "pyvenv.cfg",
    "CACHEDIR.TAG",
    ".gitignore",
    ".lock",
];

/// Whether `name` is that of a template, such as `.env.example` or `.env-sample`.
pub fn is_template(name: &[u8]) -> bool {
    TEMPLATE_ENDINGS.iter().any(|ending| {
        let stem = name.len().checked_sub(ending.len()).and_then(|at| name.split_at_checked(at));
        stem.is_some_and(|(stem, end)| {
            end.eq_ignore_ascii_case(ending.as_bytes())
                && matches!(stem.last(), Some(b'.' | b'-' | b'_'))
        })
    })
}

/// Whether an entry of this name, in a directory called `.env`, is part of a Python environment.
pub(super) fn is_python_environment_entry(name: &[u8]) -> bool {
    PYTHON_ENVIRONMENT.iter().any(|entry| entry.as_bytes() == name)
}
