//! Which paths and which session the owner means.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};

use crate::enforce::changes::{Layers, Listing, Scope, scan};
use crate::enforce::state::{Name, Store};
use crate::os::real;
use crate::os::text::printable;

/// How many sessions an error message lists.
const CANDIDATES_LISTED: usize = 10;

/// The paths under which the upper layer would keep these arguments.
pub fn absolute(arguments: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let paths = arguments.iter().map(|path| real::as_written(path));
    let mut paths =
        paths.collect::<Result<Vec<_>, _>>().context("cannot find the working directory")?;
    paths.sort();
    paths.dedup();
    Ok(paths)
}

fn working_directory() -> Result<PathBuf> {
    let here = env::current_dir().and_then(|dir| real::canonical(&dir));
    here.context("cannot find the working directory")
}

/// The only session with changes at `paths`. With no paths, held changes come before private copies,
/// and those in the working directory before those elsewhere. `None` if no session has any.
pub fn session(store: &Store, paths: &[PathBuf]) -> Result<Option<Name>> {
    let (here, root) = (Vec::from_iter(working_directory()), [PathBuf::from("/")]);
    let scopes = match paths {
        [] => vec![Scope::held(&here), Scope::held(&root), Scope::all(&here), Scope::all(&root)],
        paths => vec![Scope::all(paths)],
    };
    let names = store.names()?;
    for scope in scopes {
        let mut candidates = Vec::new();
        for name in &names {
            let Some(dir) = store.find(name)?.filter(|dir| !dir.is_retired()) else {
                continue;
            };
            let changes = Layers::open(&dir).and_then(|layers| scan(&layers, scope));
            let listing = Listing::of(&changes.with_context(|| format!("session {name}"))?);
            if listing.count > 0 {
                candidates.push((dir.last_used(), name, listing));
            }
        }
        candidates.sort_by_key(|(used, ..)| std::cmp::Reverse(*used));
        match candidates.as_slice() {
            [] => continue,
            [(_, name, _)] => return Ok(Some((*name).clone())),
            _ => {}
        }
        let lines = candidates.iter().take(CANDIDATES_LISTED).map(|(_, name, listing)| {
            let more = if listing.count > 1 {
                format!(" and {} more", listing.count - 1)
            } else {
                String::new()
            };
            format!("\n  {name}  {}{more}", listing.first.first().map_or("", String::as_str))
        });
        bail!(
            "{} sessions have changes; choose one with --session. The most recent come first:{}",
            candidates.len(),
            lines.collect::<String>()
        );
    }
    Ok(None)
}

/// Advice for a path at which no change was found because it leads through a symlink.
pub fn symlink_hint(paths: &[PathBuf]) -> String {
    let resolved = |path: &Path| {
        let resolve =
            |top: &Path| Some(real::canonical(top).ok()?.join(path.strip_prefix(top).ok()?));
        let real: PathBuf = path.ancestors().find_map(resolve)?.components().collect();
        let (from, to) = (printable(path), printable(&real));
        (real != path).then(|| format!("; symlinks are not followed, and {from} leads to {to}"))
    };
    paths.iter().find_map(|path| resolved(path)).unwrap_or_default()
}
