//! The owner's directories, from options or from questions.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::decide::level::Level;
use crate::load::config::written_path;
use crate::os::real;
use crate::os::text::printable;
use crate::tools::allow::absolute;
use crate::tools::cli::ask;
use crate::tools::starter::Directory;

#[derive(clap::Args)]
pub struct Options {
    /// A directory with one directory for each client. It is CONFIDENTIAL, and clients are kept apart
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    clients: Vec<String>,
    /// A directory of open-source projects or other open data
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    public: Vec<String>,
    /// A directory of other private source, mail or financial records
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    confidential: Vec<String>,
    /// A directory of health, identity or legal records
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    restricted: Vec<String>,
}

/// The level, whether it holds clients, and the question, in the order of the options.
const KINDS: [(Level, bool, &str); 4] = [
    (Level::Confidential, true, "Client work, with one directory in it for each client"),
    (Level::Public, false, "Open-source projects and other open data"),
    (Level::Confidential, false, "Other private source, mail and financial records"),
    (Level::Restricted, false, "Health, identity and legal records"),
];

impl Options {
    pub fn given(&self, home: &Path) -> Result<Vec<Directory>> {
        let mut directories = Vec::new();
        let given = [&self.clients, &self.public, &self.confidential, &self.restricted];
        for ((level, holds_clients, _), typed) in KINDS.into_iter().zip(given) {
            for typed in typed {
                let written = written(&absolute(typed, home)?, home, &directories)?;
                directories.push(Directory { written, level, holds_clients });
            }
        }
        Ok(directories)
    }
}

pub fn ask(home: &Path) -> Result<Vec<Directory>> {
    writeln!(
        io::stderr(),
        "\nWhere do you keep the following? Give one directory a line, such as ~/clients, and an empty\n\
         line to go on. All else is INTERNAL."
    )?;
    let mut directories = Vec::new();
    for (level, holds_clients, question) in KINDS {
        writeln!(io::stderr(), "\n{question} ({level})")?;
        loop {
            let Some(line) = ask::line("Directory: ")? else { return Ok(directories) };
            if line.is_empty() {
                break;
            }
            match answered(&line, home, &directories) {
                Ok(Some(written)) => directories.push(Directory { written, level, holds_clients }),
                Ok(None) => {}
                Err(error) => writeln!(io::stderr(), "{error:#}")?,
            }
        }
    }
    Ok(directories)
}

/// A misspelt name would leave the real directory unprotected, so a missing one needs a yes.
fn answered(line: &str, home: &Path, earlier: &[Directory]) -> Result<Option<String>> {
    // Terminals quote a dropped directory, and people write the policy's `/*`.
    let bare = line.trim_matches(['\'', '"']);
    let bare = bare.strip_suffix("/*").unwrap_or(bare);
    let typed = bare.strip_prefix("$HOME").map_or(bare.to_owned(), |rest| format!("~{rest}"));
    let path = absolute(&typed, home)?;
    let written = written(&path, home, earlier)?;
    let missing = format!("{} does not exist. List it all the same?", printable(&path));
    Ok((real::open(&path).is_ok() || ask::agrees(&missing)?).then_some(written))
}

fn written(path: &Path, home: &Path, earlier: &[Directory]) -> Result<String> {
    let shown = printable(path);
    ensure!(
        !home.starts_with(path),
        "{shown} is or holds your home directory; name a directory in it"
    );
    let found = real::open(path).and_then(|entry| File::from(entry).metadata());
    ensure!(!found.is_ok_and(|found| !found.is_dir()), "{shown} is not a directory");
    let written = written_path(path, home).with_context(|| format!("{shown} is not UTF-8"))?;
    ensure!(earlier.iter().all(|dir| dir.written != written), "{shown} was given already");
    Ok(written)
}
