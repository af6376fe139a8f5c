//! An agent's settings without what they record of other projects.

use std::path::Path;

use serde_json::{Map, Value};
use toml_edit::DocumentMut;

/// Both Claude Code and Codex keep a table of this name, with an entry for each directory.
const PROJECTS: &str = "projects";
/// What is kept of Claude Code's entry for the project itself. The rest tells of conversations that took
/// place outside, and may have read anything.
const OWN_SETTINGS: [&str; 3] =
    ["hasTrustDialogAccepted", "hasCompletedProjectOnboarding", "allowedTools"];
/// Claude Code's other keys that list repositories.
const REPOSITORY_LISTS: [&str; 1] = ["githubRepoPaths"];

/// What the project at `root` sees of the file `path`, which holds `text`. `None` if that cannot be parsed.
pub fn agent_index(path: &Path, text: &[u8], root: &Path) -> Option<Vec<u8>> {
    let is_own = |dir: &str| Path::new(dir).starts_with(root);
    if path.extension().is_some_and(|extension| extension == "toml") {
        let mut document: DocumentMut = str::from_utf8(text).ok()?.parse().ok()?;
        if let Some(projects) = document.get_mut(PROJECTS).and_then(|it| it.as_table_like_mut()) {
            let dirs = projects.iter().map(|(dir, _)| dir.to_owned());
            for other in dirs.filter(|dir| !is_own(dir)).collect::<Vec<_>>() {
                projects.remove(&other);
            }
        }
        return Some(document.to_string().into());
    }
    let mut settings: Map<String, Value> = serde_json::from_slice(text).ok()?;
    settings.retain(|key, _| !REPOSITORY_LISTS.contains(&key.as_str()));
    if let Some(projects) = settings.get_mut(PROJECTS).and_then(Value::as_object_mut) {
        projects.retain(|dir, _| is_own(dir));
        for own in projects.values_mut().filter_map(Value::as_object_mut) {
            own.retain(|key, _| OWN_SETTINGS.contains(&key.as_str()));
        }
    }
    serde_json::to_vec_pretty(&settings).ok()
}
