//! The public package registries that taintfs knows, and where a host serves a repository.

use super::kind::Ecosystem;

/// The hosts that an install from each public registry needs.
pub const PUBLIC: [(Ecosystem, &[&str]); 5] = [
    (Ecosystem::Npm, &["registry.npmjs.org", "registry.yarnpkg.com"]),
    (Ecosystem::Pypi, &["pypi.org", "files.pythonhosted.org"]),
    (Ecosystem::Cargo, &["index.crates.io", "static.crates.io"]),
    (Ecosystem::Go, &[GO_PROXY, GO_CHECKSUMS]),
    (Ecosystem::Maven, &["repo.maven.apache.org", "repo1.maven.org", GRADLE_PLUGINS]),
];

pub const GO_PROXY: &str = "proxy.golang.org";
pub const GO_CHECKSUMS: &str = "sum.golang.org";
pub const GRADLE_PLUGINS: &str = "plugins.gradle.org";

/// Their other hosts. No install needs one, but a policy that lists one must not open it to uploads.
const OTHERS: [(Ecosystem, &[&str]); 2] = [
    (Ecosystem::Pypi, &["upload.pypi.org", "test.pypi.org", "test-files.pythonhosted.org"]),
    (Ecosystem::Cargo, &["crates.io"]),
];

pub fn ecosystem_of(host: &str) -> Option<Ecosystem> {
    let mut known = PUBLIC.iter().chain(&OTHERS);
    known.find(|(_, hosts)| hosts.contains(&host)).map(|(ecosystem, _)| *ecosystem)
}

/// The form of a package manager's settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// npm's, which pnpm, Yarn 1 and bun read too.
    Npmrc,
    Yarn1,
    Yarn2,
    Bun,
    /// `pip.conf`, or a requirements file.
    Pip,
    /// `uv.toml`, or `pyproject.toml`.
    Uv,
    Cargo,
    GoEnv,
    /// `settings.xml`, or `pom.xml`.
    Maven,
    /// `gradle.properties`. It names no repository: Gradle's scripts do, in code.
    Gradle,
}

impl Format {
    pub fn ecosystem(self) -> Ecosystem {
        match self {
            Self::Npmrc | Self::Yarn1 | Self::Yarn2 | Self::Bun => Ecosystem::Npm,
            Self::Pip | Self::Uv => Ecosystem::Pypi,
            Self::Cargo => Ecosystem::Cargo,
            Self::GoEnv => Ecosystem::Go,
            Self::Maven | Self::Gradle => Ecosystem::Maven,
        }
    }
}

/// Where a host serves one repository. Nothing outside it is asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Base {
    /// As in a URL, with no final slash. It is empty for the root.
    path: String,
    pub ecosystem: Ecosystem,
}

impl Base {
    /// `path` may be that of the URL that a tool is given, which for some leads to the index within the
    /// repository. `None` unless it is absolute, and every server would read it alike.
    pub fn new(path: &str, ecosystem: Ecosystem) -> Option<Self> {
        let indexes: &[&str] = match ecosystem {
            Ecosystem::Pypi => &["/simple", "/+simple"],
            Ecosystem::Cargo => &["/index"],
            _ => &[],
        };
        let path = path.starts_with('/').then(|| path.trim_end_matches('/'))?;
        let path = indexes.iter().find_map(|index| path.strip_suffix(index)).unwrap_or(path);
        let is_plain = |segment: &str| {
            !segment.bytes().all(|byte| byte == b'.')
                && segment.bytes().all(|it| it.is_ascii_alphanumeric() || b"-._~@+%".contains(&it))
        };
        path.split('/').skip(1).all(is_plain).then(|| Self { path: path.to_owned(), ecosystem })
    }

    /// Where `host` serves if its entry does not say.
    pub fn usual(host: &str, ecosystem: Ecosystem) -> Self {
        let path = match host {
            GRADLE_PLUGINS => "/m2",
            _ if ecosystem_of(host) == Some(Ecosystem::Maven) => "/maven2",
            _ => "",
        };
        Self { path: path.to_owned(), ecosystem }
    }

    pub fn path(&self) -> &str {
        &self.path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_has_one_spelling() {
        let path = |path| Base::new(path, Ecosystem::Pypi).map(|base| base.path);
        for written in ["/root/pypi", "/root/pypi/", "/root/pypi/+simple/", "/root/pypi/simple"] {
            assert_eq!(path(written).as_deref(), Some("/root/pypi"));
        }
        assert_eq!(path("/").as_deref(), Some(""));
        for written in ["", "a", "/a//b", "/a/../b", "/a?b", "/a b", "/a;b", "/*", "/a\"b"] {
            assert_eq!(path(written), None, "{written}");
        }
    }
}
