//! Letting a run commit where the owner's git configuration is above the working directory.
//!
//! Git is pointed to a file in the scratch space that has only the harmless settings. A project's
//! session needs none of this, since it has a placeholder.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::decide::monitor::is_harmless_file;
use crate::enforce::sandbox::HISTORY;
use crate::enforce::session::Session;
use crate::load::config::real_place;
use crate::load::git::files;
use crate::load::placeholder::git_config;
use crate::os::real;
use crate::serve::control::Run;

/// What git reads for every repository, in order.
const CONFIGS: [&str; 2] = ["~/.config/git/config", "~/.gitconfig"];
const IGNORE: &str = "~/.config/git/ignore";
const ATTRIBUTES: &str = "~/.config/git/attributes";

/// The value for `GIT_CONFIG_GLOBAL`, if the run needs one. Its sandbox must be up.
pub(super) fn prepare(session: &Session, run: &Run) -> io::Result<Option<PathBuf>> {
    let (policy, workdir) = (session.policy(), Path::new(&run.workdir));
    let in_force = |key: &str| run.sources.spellings(key, policy.home()).pop().unwrap_or_default();
    let is_in_the_way = |key: &&str| {
        let written = in_force(key);
        let is_above = |file: &Path| session.consult(true, |it| it.is_cut_off_by(file, workdir));
        is_above(&written) && real::canonical(&written).is_ok_and(|file| is_above(&file))
    };
    if !CONFIGS.iter().chain(&[IGNORE, ATTRIBUTES]).any(is_in_the_way) {
        return Ok(None);
    }

    let mut text = Vec::new();
    let mut excludes = Some(real_place(&in_force(IGNORE)).path);
    for key in CONFIGS {
        let Some(config) = git_config(&policy, &in_force(key), workdir) else { continue };
        text.extend(config.text);
        excludes = config.excludes.or(excludes);
    }
    let excludes = excludes.filter(|file| is_harmless_file(&policy, file));
    let patterns = excludes.and_then(|file| files::read_judged(&file, files::MAX_TEXT).ok());
    let excludes = store(session, "gitignore", &patterns.unwrap_or_default())?;
    let own =
        format!("[core]\n\texcludesFile = {}\n\tattributesFile = /dev/null\n", excludes.display());
    text.extend(own.as_bytes());
    store(session, "gitconfig", &text).map(Some)
}

/// Gives the path in the run. The name stands for the contents, so a file that is there already stays as
/// the session has edited it.
fn store(session: &Session, stem: &str, contents: &[u8]) -> io::Result<PathBuf> {
    let name = format!("{stem}-{}", hex::encode(&Sha256::digest(contents)[..6]));
    let dir = real::open(&session.dir().scratch()?.join("history"))?;
    match File::create_new(real::proc_path(&dir).join(&name)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        file => file?.write_all(contents)?,
    }
    Ok(Path::new(HISTORY).join(name))
}
