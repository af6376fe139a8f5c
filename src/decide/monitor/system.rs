//! Where a run opens files without a request.
//!
//! Installed programs are opened all the time and never written, so a run reaches them through a
//! second, read-only connection that is not told of opens. Every lookup and read there is judged as
//! anywhere else. So these rules decide only where writing, locks and watchers must work as usual.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::decide::policy::{Guard, Policy, Zone};

/// What the package manager keeps, and the one other file that every program opens as it starts.
const INSTALLED: [&str; 2] = ["/usr", "/etc/ld.so.cache"];

/// The places that a new sandbox shows through its system connection.
pub fn system_places(policy: &Policy) -> Vec<PathBuf> {
    INSTALLED.iter().map(PathBuf::from).filter(|top| is_plain(policy, top)).collect()
}

/// What a run in `workdir` must see through the main connection all the same: `top`, which is one of
/// the [`system_places`] under this policy or an earlier one, or else some of its entries.
pub fn system_exceptions(policy: &Policy, top: &Path, workdir: &Path) -> BTreeSet<PathBuf> {
    if !is_plain(policy, top) {
        return [top.to_owned()].into();
    }
    let named = policy.rule_paths_below(top).into_iter().map(|below| top.join(below));
    let project = policy.project().into_iter().flat_map(|project| project.places.clone());
    let special = named.filter(|path| !is_plain(policy, path)).chain(project);
    let entry = |path: PathBuf| Some(top.join(path.strip_prefix(top).ok()?.iter().next()?));
    special.chain([workdir.to_owned()]).filter_map(entry).collect()
}

fn is_plain(policy: &Policy, path: &Path) -> bool {
    let class = policy.classify(path);
    class.zone == Zone::System && class.guard != Guard::Hidden
}
