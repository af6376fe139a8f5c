//! The record that ties a session to a project, `project.json`, and the names of such sessions.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::name::Name;
use super::session_dir::SessionDir;
use super::store::Store;
use crate::decide::label::Label;
use crate::os::real;
use crate::os::text::printable;

const VERSION: u32 = 1;
const RECORD: &str = "project.json";
const DRAFT: &str = "project.new";
/// How much of the directory's name a session's name repeats.
const READABLE_LENGTH: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProjectRecord {
    /// The real path of the project.
    pub root: OsString,
    /// The label that the project had when the session was made. It never changes.
    pub label: Label,
    /// The policy file that the session keeps. With none, it takes the first that it is run under.
    pub policy: Option<OsString>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

/// One of a project's sessions. It has one for each label that it has been entered at.
pub struct ProjectSession {
    pub name: Name,
    pub record: ProjectRecord,
}

impl SessionDir {
    /// `None` for a session that belongs to no project. A record that cannot be read is an error.
    pub fn project(&self) -> io::Result<Option<ProjectRecord>> {
        let read = || {
            let bytes = fs::read(real::proc_path(&real::open(&self.path().join(RECORD))?))?;
            match serde_json::from_slice(&bytes)? {
                Versioned { version: VERSION, record } => Ok(record),
                Versioned { version, .. } => {
                    Err(io::Error::other(format!("format version {version} is not known")))
                }
            }
        };
        match read() {
            Ok(record) => Ok(Some(record)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(io::Error::other(format!(
                "cannot read {}: {error}; restore it, or delete that session's directory",
                printable(self.path().join(RECORD))
            ))),
        }
    }

    /// Stores the record, and makes this the session that its project was last entered in. The caller
    /// holds [`Store::lock_mounts`].
    pub fn set_project(&self, record: &ProjectRecord) -> io::Result<()> {
        self.write_project(record, SystemTime::now())
    }

    fn write_project(&self, record: &ProjectRecord, entered: SystemTime) -> io::Result<()> {
        let dir = real::open(self.path())?;
        let (stored, draft) =
            (real::proc_path(&dir).join(RECORD), real::proc_path(&dir).join(DRAFT));
        if self.project()?.as_ref() != Some(record) {
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(&Versioned { version: VERSION, record })?)?;
            file.sync_data()?;
            fs::rename(draft, &stored)?;
        }
        File::open(stored)?.set_modified(entered)
    }

    fn last_entered(&self) -> io::Result<SystemTime> {
        File::from(real::open(&self.path().join(RECORD))?).metadata()?.modified()
    }
}

impl Store {
    /// The sessions that `enter` named for the project at `root`, the most recently entered first.
    pub fn project_sessions(&self, root: &Path) -> io::Result<Vec<ProjectSession>> {
        let (stem, mut sessions) = (stem(root), Vec::new());
        let names = self.names().map_err(io::Error::other)?;
        for name in names.into_iter().filter(|name| name.as_str().starts_with(&stem)) {
            let Some(dir) = self.find(&name).map_err(io::Error::other)? else { continue };
            if let Some(record) = dir.project()?.filter(|record| record.root == root) {
                sessions.push((dir.last_entered()?, ProjectSession { name, record }));
            }
        }
        sessions.sort_by_key(|(entered, _)| std::cmp::Reverse(*entered));
        Ok(sessions.into_iter().map(|(_, session)| session).collect())
    }

    /// The session that was last entered for the nearest project at or above `dir`.
    pub fn project_session_at(&self, dir: &Path) -> io::Result<Option<Name>> {
        for root in dir.ancestors() {
            if let Some(session) = self.project_sessions(root)?.into_iter().next() {
                return Ok(Some(session.name));
            }
        }
        Ok(None)
    }

    /// Lets a project's session take another policy file, now that it has been reset.
    pub fn forget_project_policy(&self, name: &Name) -> io::Result<()> {
        let Some(dir) = self.find(name).map_err(io::Error::other)? else { return Ok(()) };
        let Some(record) = dir.project()? else { return Ok(()) };
        let (_lock, entered) = (self.lock_mounts()?, dir.last_entered()?);
        dir.write_project(&ProjectRecord { policy: None, ..record }, entered)
    }

    /// A name for another session of the project at `root`, which no session has yet.
    pub fn unused_project_name(&self, root: &Path) -> io::Result<Name> {
        let (stem, taken) = (stem(root), self.names().map_err(io::Error::other)?);
        let numbered = (2..taken.len() + 2).map(|number| format!("{stem}.{number}"));
        let mut names = [stem.clone()].into_iter().chain(numbered).filter_map(|n| n.parse().ok());
        names.find(|name| !taken.contains(name)).ok_or(ErrorKind::AlreadyExists.into())
    }
}

/// The directory's name as far as a session's name can hold it, and a hash of its path.
fn stem(root: &Path) -> String {
    let name = root.file_name().unwrap_or_default().as_bytes().iter().copied().map(char::from);
    let readable: String = name
        .filter(|letter| letter.is_ascii_alphanumeric() || "_-".contains(*letter))
        .skip_while(|letter| !letter.is_ascii_alphanumeric())
        .take(READABLE_LENGTH)
        .collect();
    let hash = hex::encode(&Sha256::digest(root.as_os_str().as_bytes())[..3]);
    format!("{}-{hash}", if readable.is_empty() { "project" } else { &readable })
}
