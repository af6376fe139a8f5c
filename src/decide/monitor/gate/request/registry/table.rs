//! The routes of each kind of registry, below a repository's base.

use crate::decide::policy::Ecosystem;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Serves {
    /// A package's versions, or the repository's own description.
    Index,
    /// An index at a path that means something else on a public registry, so only below a host's `paths`.
    MirrorIndex,
    File,
    /// A record in Go's checksum database, which fetches a module that it does not know.
    Checksum,
}

/// Patterns that serve the same thing, and how the record names their package.
pub(super) struct Routes {
    pub serves: Serves,
    pub package: &'static str,
    pub patterns: &'static [&'static str],
}

const fn routes(
    serves: Serves,
    package: &'static str,
    patterns: &'static [&'static str],
) -> Routes {
    Routes { serves, package, patterns }
}

pub(super) fn of(ecosystem: Ecosystem) -> &'static [Routes] {
    match ecosystem {
        Ecosystem::Npm => NPM,
        Ecosystem::Pypi => PYPI,
        Ecosystem::Cargo => CARGO,
        Ecosystem::Go => GO,
        Ecosystem::Maven => MAVEN,
    }
}

use Serves::{Checksum, File, Index, MirrorIndex};

const NPM: &[Routes] = &[
    routes(
        Index,
        "{name}",
        &["/{name}", "/{name}/{tag}", "/{name}/{semver}", "/-/package/{name}/dist-tags"],
    ),
    routes(
        Index,
        "@{scope}/{name}",
        &[
            "/@{scope}/{name}",
            "/@{scope}/{name}/{tag}",
            "/@{scope}/{name}/{semver}",
            "/-/package/@{scope}/{name}/dist-tags",
        ],
    ),
    routes(File, "{name}@{semver}", &["/{name}/-/{name}-{semver}.tgz"]),
    routes(
        File,
        "@{scope}/{name}@{semver}",
        &[
            "/@{scope}/{name}/-/{name}-{semver}.tgz",
            // Artifactory and GitLab
            "/@{scope}/{name}/-/@{scope}/{name}-{semver}.tgz",
            // GitHub
            "/download/@{scope}/{name}/{semver}/{digest}",
        ],
    ),
    // The keys that corepack checks signatures with
    routes(Index, "", &["/-/npm/v1/keys"]),
];

/// What npm, pnpm, Yarn and bun send beside an install. An audit uploads the list of dependencies.
pub(super) const NPM_SIDE_REQUESTS: [&str; 2] = ["/-/npm/v1/security/", "/-/npm/anon-metrics/"];

const PYPI: &[Routes] = &[
    routes(
        Index,
        "{name}",
        &[
            "/simple/{name}/",
            "/simple/{name}",
            "/+simple/{name}/",
            "/pypi/{name}/json",
            "/pypi/{name}/{release}/json",
        ],
    ),
    routes(MirrorIndex, "{name}", &["/{name}/"]),
    routes(
        File,
        "{name}@{release}",
        &[
            "/packages/{hex}/{hex2}/{digest}/{name}-{release}{archive}",
            "/packages/source/{letter}/{project}/{name}-{release}{archive}",
            // Artifactory and Nexus
            "/packages/packages/{hex}/{hex2}/{digest}/{name}-{release}{archive}",
            "/packages/{project}/{version}/{name}-{release}{archive}",
            "/{project}/{version}/{name}-{release}{archive}",
            // devpi
            "/+f/{hex}/{digest}/{name}-{release}{archive}",
            // CodeArtifact, Azure Artifacts and Gitea. GitLab's fits Artifactory's last.
            "/simple/{project}/{version}/{name}-{release}{archive}",
            "/download/{project}/{version}/{name}-{release}{archive}",
            "/files/{project}/{version}/{name}-{release}{archive}",
            // pypiserver, Google's Artifact Registry, and directories of files
            "/{project}/{name}-{release}{archive}",
            "/{name}-{release}{archive}",
        ],
    ),
];

const CARGO: &[Routes] = &[
    routes(Index, "", &["/config.json", "/index/config.json"]),
    routes(Index, "{name}", &["/index/{shard}/{name}", "/{shard}/{name}"]),
    routes(
        File,
        "{name}@{semver}",
        &[
            "/crates/{name}/{semver}/download",
            "/crates/{name}/{name}-{semver}.crate",
            "/api/v1/crates/{name}/{semver}/download",
            "/v1/crates/{name}/{semver}/download",
            "/dl/{name}/{semver}/download",
            "/{name}/{semver}/download",
        ],
    ),
];

/// The directories of a crate's entry in a sparse index.
pub(super) fn cargo_shard(name: &str) -> Option<String> {
    Some(match name.len() {
        length @ (1 | 2) => length.to_string(),
        3 => format!("3/{}", name.get(..1)?),
        _ => format!("{}/{}", name.get(..2)?, name.get(2..4)?),
    })
}

const GO: &[Routes] = &[
    routes(
        Index,
        "{module}",
        &[
            "/{module}/@v/list",
            "/{module}/@latest",
            "/{module}/@v/v{go_version}.info",
            "/{module}/@v/{commit}.info",
            "/{module}/@v/{tag}.info",
            "/{module}/@v/v{go_version}.mod",
        ],
    ),
    routes(File, "{module}@v{go_version}", &["/{module}/@v/v{go_version}.zip"]),
    routes(
        Checksum,
        "{module}",
        &["/lookup/{module}@v{go_version}", "/sumdb/sum.golang.org/lookup/{module}@v{go_version}"],
    ),
    routes(
        Index,
        "",
        &[
            "/latest",
            "/tile/8/{tile}",
            "/sumdb/sum.golang.org/supported",
            "/sumdb/sum.golang.org/latest",
            "/sumdb/sum.golang.org/tile/8/{tile}",
        ],
    ),
];

/// What the public proxy has if the checksum database knows a module.
pub(super) const GO_CACHED: &str = "https://proxy.golang.org/{module}/@v/v{go_version}.mod";

const MAVEN: &[Routes] = &[
    routes(
        Index,
        "{group}:{name}",
        &[
            "/{group}/{name}/{version}-SNAPSHOT/maven-metadata.xml{checksum}",
            "/{group}/{name}/maven-metadata.xml{checksum}",
        ],
    ),
    routes(
        File,
        "{group}:{name}@{version}",
        &[
            "/{group}/{name}/{version}/{name}-{version}{suffix}",
            "/{group}/{name}/{version}-SNAPSHOT/{name}-{version}{suffix}",
        ],
    ),
    routes(Index, "", &["/archetype-catalog.xml{checksum}", "/.meta/prefixes.txt{checksum}"]),
];

/// Where Artifactory and Nexus have their other services, at the root or one level below it.
pub(super) const MANAGEMENT: [&str; 2] = ["api", "service"];
