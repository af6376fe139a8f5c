//! What the argument of `allow` names.

use std::ffi::OsStr;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::paths::metadata;
use crate::decide::monitor::gate::Target;
use crate::decide::policy::{Ecosystem, HostKind, RemoteUrl};
use crate::decide::secret::shell;
use crate::os::real;
use crate::os::text::printable;
use crate::tools::review;

/// Each path is absolute, and no symlink in it has been followed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum What {
    Path(PathBuf),
    Private(PathBuf),
    Writable(PathBuf),
    Socket(PathBuf),
    Host(String, Option<u16>),
    Registry(Ecosystem),
    Remote(RemoteUrl),
    Variable(String),
    /// `mcp:NAME` or `channel:NAME`.
    Shared(String),
    /// `KIND:SUBJECT`.
    Finding(String),
}

impl What {
    /// `home` is a real path. Only a name without a prefix or a leading `/`, `~/` or `./` is guessed at.
    pub fn parse(word: &OsStr, home: &Path) -> Result<Self> {
        let shown = printable(word);
        let text =
            word.to_str().with_context(|| format!("a policy is UTF-8, and {shown} is not"))?;
        let path = |text| absolute(text, home);
        Ok(match text.split_once(':') {
            _ if text.starts_with(['/', '~', '.']) => match path(text)? {
                path if metadata(&path).is_some_and(|it| it.file_type().is_socket()) => {
                    Self::Socket(path)
                }
                path => Self::Path(path),
            },
            Some(("private", rest)) => Self::Private(path(rest)?),
            Some(("writable", rest)) => Self::Writable(path(rest)?),
            Some(("socket", rest)) => Self::Socket(path(rest)?),
            Some(("host", rest)) => host(rest)?,
            Some(("remote", rest)) => Self::Remote(rest.parse()?),
            Some(("env", name)) => {
                ensure!(shell::is_name(name.as_bytes()), "give one variable's name, and no value");
                Self::Variable(name.to_owned())
            }
            Some(("mcp" | "channel", _)) => Self::Shared(text.to_owned()),
            Some((kind, _)) if review::Kind::is_name(kind) => Self::Finding(text.to_owned()),
            _ => match (guess(text), metadata(&path(text)?).is_some()) {
                (Some(registry @ Self::Registry(_)), _) => registry,
                (Some(what), false) => what,
                (None, true) => Self::Path(path(text)?),
                (Some(_), true) => bail!(
                    "{shown} is also the name of a file here; start it with `./`, `host:`, `remote:` or `env:`"
                ),
                (None, false) => bail!(
                    "this is no path, host, repository, variable or registry; `taintfs allow --help` has \
                     an example of each"
                ),
            },
        })
    }
}

fn guess(text: &str) -> Option<What> {
    if let Some((_, HostKind::Registry(ecosystem))) =
        HostKind::NAMED.iter().find(|(name, _)| *name == text)
    {
        return Some(What::Registry(*ecosystem));
    }
    if shell::is_name(text.as_bytes()) {
        let is_upper = !text.contains(char::is_lowercase);
        return if is_upper {
            Some(What::Variable(text.into()))
        } else {
            host(text).ok().filter(|_| text == "localhost")
        };
    }
    let is_page = text.starts_with("http") && !text.trim_end_matches('/').ends_with(".git");
    match text.split_once("://") {
        Some(_) if is_page => {
            let url: http::Uri = text.parse().ok()?;
            let usual = if url.scheme_str() == Some("http") { 80 } else { 443 };
            let target = Target::new(url.host()?, url.port_u16().unwrap_or(usual)).ok()?;
            Some(What::Host(target.host().to_owned(), Some(target.port())))
        }
        _ if text.contains(['.', ':']) => {
            host(text).or_else(|_| text.parse().map(What::Remote)).ok()
        }
        _ => None,
    }
}

fn host(text: &str) -> Result<What> {
    let (name, port) = match text.rsplit_once(':').filter(|_| Target::new(text, 0).is_err()) {
        Some((name, port)) => (name, Some(port.parse::<u16>())),
        None => (text, None),
    };
    match (Target::new(name, 0), port.transpose()) {
        (Ok(target), Ok(port)) => Ok(What::Host(target.host().to_owned(), port)),
        _ => bail!("name one host in ASCII, with no `*`, like docs.example.com or localhost:8080"),
    }
}

pub fn absolute(text: &str, home: &Path) -> Result<PathBuf> {
    ensure!(!text.is_empty(), "the path is empty");
    let typed = Path::new(text).strip_prefix("~").map_or(text.into(), |rest| home.join(rest));
    real::as_written(&typed).context("cannot find the working directory")
}
