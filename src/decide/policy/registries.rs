//! The public package registries that taintfs knows.

use super::kind::Ecosystem;

/// The hosts that an install from each public registry needs.
pub const PUBLIC: [(Ecosystem, &[&str]); 5] = [
    (Ecosystem::Npm, &["registry.npmjs.org", "registry.yarnpkg.com"]),
    (Ecosystem::Pypi, &["pypi.org", "files.pythonhosted.org"]),
    (Ecosystem::Cargo, &["index.crates.io", "static.crates.io"]),
    (Ecosystem::Go, &["proxy.golang.org", "sum.golang.org"]),
    (Ecosystem::Maven, &["repo.maven.apache.org", "repo1.maven.org"]),
];

pub fn ecosystem_of(host: &str) -> Option<Ecosystem> {
    PUBLIC.iter().find(|(_, hosts)| hosts.contains(&host)).map(|(ecosystem, _)| *ecosystem)
}
