//! The paths that a repository's configuration makes git run, obey or write through.

use std::path::{Path, PathBuf};

use super::pins::{Pin, pins};
use super::{config, files};
use crate::decide::monitor::{
    HOOK_MANAGERS, HOOKS, Key, Reference, Setting, is_setting, local_path,
};
use crate::load::config::real_place;
use crate::os::real;

/// Git's own limit on nested includes.
const MAX_INCLUDE_DEPTH: usize = 10;
/// The most included files, hooks and submodules that are looked at for one repository.
const MAX_FILES: usize = 10_000;

/// Paths found so far. A relative one is relative to a work tree.
#[derive(Clone, Default)]
pub struct References {
    home: PathBuf,
    pub hook_dirs: Vec<PathBuf>,
    files: Vec<PathBuf>,
    /// The words of commands. Each counts if it names a file.
    words: Vec<PathBuf>,
    /// The hooks in the git directory, which their names protect.
    usual_hooks: Option<PathBuf>,
    files_read: usize,
}

impl References {
    /// Those of the owner's configuration files, which hold for every repository.
    pub fn global(home: &Path, files: &[PathBuf]) -> Self {
        let mut found = Self { home: home.to_owned(), ..Self::default() };
        files.iter().for_each(|file| found.add_file(file, 0));
        found.words.extend_from_slice(files);
        found
    }

    /// With those of the repository at `git_dir`.
    pub fn with_repository(&self, git_dir: &Path) -> Self {
        let mut found = self.clone();
        let common = files::common_dir_of(git_dir);
        found.add_file(&common.join("config"), 0);
        found.add_file(&git_dir.join("config.worktree"), 0);
        found.hook_dirs.push(common.join("hooks"));
        found.usual_hooks = Some(common.join("hooks"));
        // A hook that runs for a push to this repository starts in the git directory.
        let relative = found.hook_dirs.iter().filter(|dir| dir.is_relative());
        found.hook_dirs.extend(relative.map(|dir| common.join(dir)).collect::<Vec<_>>());
        found
    }

    fn add_file(&mut self, file: &Path, depth: usize) {
        self.files_read += 1;
        let text = files::read(file, files::MAX_TEXT).unwrap_or_default();
        for Setting { key, value } in config::settings(&text).unwrap_or_default() {
            match (key.section.as_str(), key.name.as_str()) {
                ("include" | "includeif", "path") => {
                    let included = file.with_file_name("").join(self.expand(&value));
                    if depth < MAX_INCLUDE_DEPTH && self.files_read < MAX_FILES {
                        self.add_file(&included, depth + 1);
                    }
                    self.files.push(included);
                }
                ("core", "hookspath") => self.hook_dirs.push(self.expand(&value)),
                ("init", "templatedir") => self.files.push(self.expand(&value)),
                _ if is_command(&key) => {
                    let words = value.split(|letter| " \t\n'\"!;&|()<>=".contains(letter));
                    let words: Vec<_> = words.map(|word| self.expand(word)).collect();
                    self.words.extend(words);
                }
                _ => {}
            }
        }
        if real::read_link(file).is_ok() {
            self.words.push(file.to_owned());
        }
    }

    fn expand(&self, written: &str) -> PathBuf {
        let in_home = ["~/", "$HOME/"].iter().find_map(|start| written.strip_prefix(start));
        in_home.map_or_else(|| written.into(), |rest| self.home.join(rest))
    }

    /// The real paths, for a work tree at `top`. With none, only the absolute ones.
    pub fn resolve(&self, top: Option<&Path>) -> Vec<(PathBuf, Reference)> {
        let mut found = Resolved { top, usual_hooks: &self.usual_hooks, paths: Vec::new() };
        for path in &self.files {
            found.add(path);
        }
        for word in &self.words {
            let is_file = |path: PathBuf| {
                real::open(&path)
                    .and_then(|fd| std::fs::File::from(fd).metadata())
                    .is_ok_and(|file| file.is_file())
            };
            if word.starts_with(".") || found.absolute(word).is_some_and(is_file) {
                found.add(word);
            }
        }
        for dir in &self.hook_dirs {
            found.add_hooks(dir);
        }
        found.add_linked_settings(Path::new(""));
        found.paths
    }
}

/// The pins of the work tree `top`: those of its `.git` file, its repository and its submodules.
pub fn work_tree_pins(top: &Path, git_dir: &Path) -> Vec<Pin> {
    let mut found = config_pins(&files::common_dir_of(git_dir), Some(top));
    // A remote that is not configured is taken for a directory.
    found.extend(["origin", "origin.git"].iter().flat_map(|name| pins(top, name.as_ref())));
    let pointer = files::pointer(&top.join(".git"), b"gitdir: ");
    // One that only climbs to a `.git` reaches a git directory from wherever it is moved.
    let only_climbs =
        |path: &&PathBuf| path.iter().find(|name| *name != "..").is_some_and(|name| name == ".git");
    found.extend(pointer.iter().filter(|path| !only_climbs(path)).flat_map(|path| pins(top, path)));

    let (mut pending, mut budget) = (vec![git_dir.join("modules")], MAX_FILES);
    while let Some(dir) = pending.pop() {
        for (path, kind) in real::list(&dir).into_iter().flatten().flatten().take(budget) {
            budget -= 1;
            match real::open(&path.join("config")) {
                Ok(_) => found.extend(config_pins(&path, None)),
                Err(_) => pending.extend(kind.is_dir().then_some(path)),
            }
        }
    }
    found
}

/// The pins of a repository's local remotes and its `core.worktree`.
pub fn config_pins(git_dir: &Path, top: Option<&Path>) -> Vec<Pin> {
    let text = files::read(&git_dir.join("config"), files::MAX_TEXT).unwrap_or_default();
    let mut found = Vec::new();
    for Setting { key, value } in config::settings(&text).unwrap_or_default() {
        match (key.section.as_str(), key.name.as_str(), key.subsection.as_deref()) {
            ("core", "worktree", None) => found.extend(pins(git_dir, value.as_ref())),
            ("remote", "url" | "pushurl", Some(name)) => {
                for path in local_path(&value).into_iter().chain(top.and(Some(name))) {
                    let spellings =
                        [path.to_owned(), format!("{}.git", path.trim_end_matches(['/', '.']))];
                    found.extend(
                        spellings
                            .iter()
                            .flat_map(|path| pins(top.unwrap_or(git_dir), path.as_ref())),
                    );
                }
            }
            _ => {}
        }
    }
    found
}

/// Whether git runs the value as a command without being asked for it by name, as it is for an alias.
fn is_command(key: &Key) -> bool {
    const NAMES: [&str; 19] = [
        "alternaterefscommand",
        "askpass",
        "clean",
        "cmd",
        "command",
        "defaultkeycommand",
        "difffilter",
        "driver",
        "editor",
        "external",
        "fsmonitor",
        "gitproxy",
        "helper",
        "pager",
        "process",
        "program",
        "smudge",
        "sshcommand",
        "textconv",
    ];
    let is_transport = key.section == "remote" && key.name.ends_with("pack");
    key.section == "pager" || is_transport || NAMES.contains(&key.name.as_str())
}

struct Resolved<'a> {
    top: Option<&'a Path>,
    usual_hooks: &'a Option<PathBuf>,
    paths: Vec<(PathBuf, Reference)>,
}

impl Resolved<'_> {
    fn absolute(&self, written: &Path) -> Option<PathBuf> {
        if written.is_absolute() { Some(written.to_owned()) } else { Some(self.top?.join(written)) }
    }

    fn add(&mut self, written: &Path) {
        let Some(place) = self.absolute(written).map(|path| real_place(&path)) else { return };
        // What the repository's own names protect moves with it. So does what is in the work tree.
        let is_inside = |path: &Path| self.top.is_some_and(|top| path.starts_with(top));
        let is_covered = |path: &Path| {
            *path == place.path
                && place.links.is_empty()
                && self.usual_hooks.as_deref() == Some(path)
        };
        let moves_along = written.is_relative() || written.iter().any(|name| name == ".git");
        let mut found = Vec::new();
        for path in place.links.iter().chain([&place.path]).filter(|path| !is_covered(path)) {
            // With hooks at the top of a work tree, holding them all would hold the project.
            if self.top.is_some_and(|top| top.starts_with(path)) {
                continue;
            }
            found.push((path.clone(), Reference::Obeyed));
            let is_pinned =
                |dir: &&Path| !(moves_along && is_inside(path) && Some(*dir) == self.top);
            let ancestors = path.ancestors().skip(1).take_while(is_pinned);
            found.extend(ancestors.map(|dir| (dir.to_owned(), Reference::Ancestor)));
            if written.is_relative() && !is_inside(path) {
                found.extend(self.top.map(|top| (top.to_owned(), Reference::Ancestor)));
            }
        }
        self.paths.extend(found);
    }

    /// What the owner's symlink leads to is the setting, under a name that would not hold it.
    fn add_linked_settings(&mut self, below: &Path) {
        let Some(dir) = self.absolute(below) else { return };
        for (path, kind) in real::list(&dir).into_iter().flatten().flatten().take(MAX_FILES) {
            let name = below.join(path.file_name().unwrap_or_default());
            if kind.is_symlink() && is_setting(&name, true) {
                self.add(&name);
            } else if kind.is_dir() && below == Path::new("") && is_setting(&name, true) {
                self.add_linked_settings(&name);
            }
        }
    }

    fn add_hooks(&mut self, written: &Path) {
        self.add(written);
        let Some(dir) = self.absolute(written) else { return };
        if self.top.is_some_and(|top| top.starts_with(real_place(&dir).path)) {
            for hook in HOOKS {
                self.add(&written.join(hook));
            }
            return;
        }
        let mut is_active = false;
        for (path, kind) in real::list(&dir).into_iter().flatten().flatten().take(MAX_FILES) {
            is_active |= path.extension().is_none_or(|extension| extension != "sample");
            if let Some(name) = path.file_name().filter(|_| kind.is_symlink()) {
                self.add(&written.join(name));
            }
        }
        if is_active {
            for name in HOOK_MANAGERS {
                self.add(Path::new(name));
            }
        }
    }
}
