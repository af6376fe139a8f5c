//! Finds the registries that a project uses, and the hosts that serve them for this owner.

mod places;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use places::VARIABLES;

use crate::decide::monitor::gate::Target;
use crate::decide::policy::registries::{self, Base, Format};
use crate::decide::policy::{Ecosystem, HostKind, Policy, kind_of_known, wildcard_match};
use crate::load::config::{SYSTEM_PACKAGE_SETTINGS, Sources, is_owners_settings};
use crate::load::git::files;
use crate::load::package_settings::Repository;
use crate::os::real;

/// How far below a project's root manifests are looked for, and in how many directories.
const MAX_DEPTH: usize = 2;
const MAX_DIRECTORIES: usize = 500;
/// The most repositories that a project's own files can suggest for one ecosystem.
const MAX_SUGGESTIONS: usize = 8;

/// A host that a policy must list for an install to work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub target: Target,
    /// Its entry's `paths`: each repository that is known on it, of any ecosystem. Empty if it needs none.
    pub paths: Vec<Base>,
    /// Only files that a session may have written name it, such as the project's own. Say so before
    /// asking, and never list it on a general yes.
    pub is_suggestion: bool,
}

impl Host {
    /// Its key in `taintfs.hosts`.
    pub fn name(&self) -> String {
        let name = self.target.to_string();
        name.strip_suffix(":443").unwrap_or(&name).to_owned()
    }

    /// What its entry needs beside `level`, in YAML's flow style: `kind: npm, paths: {"/npm": npm}`.
    /// `None` if a bare level will do.
    pub fn details(&self, ecosystem: Ecosystem) -> Option<String> {
        let kind = HostKind::Registry(ecosystem);
        let path =
            |base: &Base| format!("\"{}/\": {}", base.path(), HostKind::Registry(base.ecosystem));
        match self.paths.iter().map(path).collect::<Vec<_>>().join(", ").as_str() {
            "" => (kind_of_known(self.target.host()) != kind).then(|| format!("kind: {kind}")),
            paths => Some(format!("kind: {kind}, paths: {{{paths}}}")),
        }
    }
}

/// The repositories that the owner's own settings name.
pub struct Owner {
    own: Vec<(Ecosystem, Repository)>,
    /// Those in files that a session can write. They are only suggestions.
    doubtful: Vec<(Ecosystem, Repository)>,
}

impl Owner {
    /// From the files in home and `/etc`, and this process's variables.
    pub fn from_env(policy: &Policy) -> Self {
        let mut owner = Self::new(policy, |name| std::env::var(name).ok());
        let system = SYSTEM_PACKAGE_SETTINGS.map(|(path, format)| (PathBuf::from(path), format));
        let overridden: Vec<_> =
            owner.own.iter().filter(|(of, it)| it.replaces_public(*of)).map(|it| it.0).collect();
        owner.own.extend(read(system).filter(|(ecosystem, _)| !overridden.contains(ecosystem)));
        owner
    }

    /// From the files in home, and these variables.
    pub fn new(policy: &Policy, variable: impl Fn(&str) -> Option<String>) -> Self {
        let sources = Sources::from_variables(None, |name| variable(name).map(PathBuf::from));
        let files = sources.package_settings(policy.home()).into_iter();
        let (own, doubtful): (Vec<_>, Vec<_>) =
            files.partition(|(path, _)| is_owners_settings(policy, path));
        let mut found = Vec::new();
        for (name, format, key) in VARIABLES {
            let line = format!("{key}={}", variable(name).unwrap_or_default());
            found.extend(
                format.repositories(line.as_bytes()).into_iter().map(|it| (format.ecosystem(), it)),
            );
        }
        found.extend(read(own));
        Self { own: found, doubtful: read(doubtful).collect() }
    }

    /// The owner's repositories for an ecosystem, and the public registry unless a mirror replaces it.
    pub fn hosts(&self, ecosystem: Ecosystem) -> Vec<Host> {
        let own = || self.own.iter().filter(|(of, _)| *of == ecosystem).map(|(_, it)| it);
        let is_public = |it: &Repository| registries::ecosystem_of(it.url.target.host()).is_some();
        let is_replaced = own().any(|it| it.replaces_public(ecosystem)) && !own().any(is_public);
        let public =
            registries::PUBLIC.iter().filter(|(of, _)| *of == ecosystem).flat_map(|it| it.1);
        // Go asks the checksum database itself if its mirror does not.
        let public = public.filter(|host| !is_replaced || **host == registries::GO_CHECKSUMS);
        let public = public.filter_map(|host| Target::new(host, 443).ok());
        hosts_at(own().map(|it| it.url.target.clone()).chain(public), &self.own, false)
    }

    /// Each ecosystem of which `project` has a manifest or a lock file, with [`Self::hosts`] and then the
    /// project's suggestions.
    pub fn registries_of(&self, project: &Path) -> Vec<(Ecosystem, Vec<Host>)> {
        let names = file_names(project);
        let has = |sign: &&str| names.iter().any(|name| wildcard_match(sign.as_bytes(), name));
        let mut named = self.doubtful.clone();
        named.extend(read(places::IN_PROJECT.map(|(name, it)| (project.join(name), it))));
        let with_hosts = |ecosystem| {
            let mut hosts = self.hosts(ecosystem);
            let is_new = |(of, it): &&(Ecosystem, Repository)| {
                *of == ecosystem && !hosts.iter().any(|host| host.target == it.url.target)
            };
            let new: Vec<_> = named.iter().filter(is_new).take(MAX_SUGGESTIONS).cloned().collect();
            hosts.extend(hosts_at(new.iter().map(|(_, it)| it.url.target.clone()), &new, true));
            (ecosystem, hosts)
        };
        let used = places::SIGNS.iter().filter(|(_, signs)| signs.iter().any(has));
        used.map(|(ecosystem, _)| with_hosts(*ecosystem)).collect()
    }
}

/// Whether a variable, or any settings that npm or its kin may read in `workdir`, replace Node.js's roots.
pub fn npm_has_own_roots(sources: &Sources, workdir: &Path) -> bool {
    let is_set = |(name, _): (std::ffi::OsString, _)| {
        ["npm_config_cafile", "npm_config_ca"].iter().any(|it| name.eq_ignore_ascii_case(it))
    };
    let mut files = sources.home().map(|home| sources.package_settings(home)).unwrap_or_default();
    files.extend(SYSTEM_PACKAGE_SETTINGS.map(|(path, format)| (path.into(), format)));
    let installed = sources.search_path().iter().map(|dir| dir.with_file_name("etc/npmrc"));
    let near = workdir.ancestors().flat_map(|dir| [".npmrc", ".yarnrc"].map(|it| dir.join(it)));
    files.extend(installed.chain(near).map(|path| (path, Format::Npmrc)));
    std::env::vars_os().any(is_set)
        || files.iter().any(|(path, format)| {
            files::read(path, files::MAX_TEXT).is_ok_and(|file| format.replaces_nodes_roots(&file))
        })
}

fn read(
    settings: impl IntoIterator<Item = (PathBuf, Format)>,
) -> impl Iterator<Item = (Ecosystem, Repository)> {
    settings.into_iter().flat_map(|(path, format)| {
        let file = files::read(&path, files::MAX_TEXT).unwrap_or_default();
        format.repositories(&file).into_iter().map(move |it| (format.ecosystem(), it))
    })
}

fn hosts_at(
    targets: impl Iterator<Item = Target>,
    known: &[(Ecosystem, Repository)],
    is_suggestion: bool,
) -> Vec<Host> {
    let mut hosts: Vec<Host> = Vec::new();
    for target in targets {
        if hosts.iter().all(|host| host.target != target) {
            hosts.push(Host { paths: paths_on(&target, known), target, is_suggestion });
        }
    }
    hosts
}

fn paths_on(target: &Target, known: &[(Ecosystem, Repository)]) -> Vec<Base> {
    let (mut paths, mut is_index_at_root) = (Vec::<Base>::new(), false);
    for (ecosystem, Repository { url, .. }) in
        known.iter().filter(|(_, it)| it.url.target == *target)
    {
        // The gate looks for a Python index outside `/simple` only in a stated repository.
        is_index_at_root |= *ecosystem == Ecosystem::Pypi && url.path == "/";
        // devpi links to the files of its mirror of PyPI from every index that inherits it.
        let inherited = url.path.contains("/+simple").then_some("/root/pypi");
        for base in
            [&*url.path].into_iter().chain(inherited).filter_map(|it| Base::new(it, *ecosystem))
        {
            if paths.iter().all(|other| other.path() != base.path()) {
                paths.push(base);
            }
        }
    }
    let is_usual = !is_index_at_root && matches!(&paths[..], [base] if base.path().is_empty());
    if is_usual || registries::ecosystem_of(target.host()).is_some() { Vec::new() } else { paths }
}

/// The names of the files near the top of a project. No symlink is followed.
fn file_names(project: &Path) -> Vec<Vec<u8>> {
    let (mut names, mut dirs) = (Vec::new(), vec![(project.to_owned(), 0)]);
    for index in 0..MAX_DIRECTORIES {
        let Some((dir, depth)) = dirs.get(index).cloned() else { break };
        for (path, kind) in real::list(&dir).into_iter().flatten().flatten() {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            let is_skipped = |it: &&str| wildcard_match(it.as_bytes(), name);
            if !kind.is_dir() {
                names.push(name.to_owned());
            } else if depth < MAX_DEPTH && !places::NOT_SEARCHED.iter().any(is_skipped) {
                dirs.push((path, depth + 1));
            }
        }
    }
    names
}
