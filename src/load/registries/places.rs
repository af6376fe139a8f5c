//! Where package managers are told of repositories, and by which files a project shows that it uses one.

use crate::decide::policy::Ecosystem;
use crate::decide::policy::registries::Format;

/// Variables that name repositories, each with the setting that has the same effect.
pub const VARIABLES: [(&str, Format, &str); 12] = [
    ("npm_config_registry", Format::Npmrc, "registry"),
    ("NPM_CONFIG_REGISTRY", Format::Npmrc, "registry"),
    ("YARN_REGISTRY", Format::Npmrc, "registry"),
    ("YARN_NPM_REGISTRY_SERVER", Format::Npmrc, "registry"),
    ("BUN_CONFIG_REGISTRY", Format::Npmrc, "registry"),
    ("PIP_INDEX_URL", Format::Pip, "index-url"),
    ("PIP_EXTRA_INDEX_URL", Format::Pip, "extra-index-url"),
    ("UV_INDEX_URL", Format::Pip, "index-url"),
    ("UV_DEFAULT_INDEX", Format::Pip, "index-url"),
    ("UV_EXTRA_INDEX_URL", Format::Pip, "extra-index-url"),
    ("UV_INDEX", Format::Pip, "extra-index-url"),
    ("GOPROXY", Format::GoEnv, "GOPROXY"),
];

/// A project's files that may name repositories.
pub(super) const IN_PROJECT: [(&str, Format); 9] = [
    (".npmrc", Format::Npmrc),
    (".yarnrc", Format::Yarn1),
    (".yarnrc.yml", Format::Yarn2),
    ("bunfig.toml", Format::Bun),
    ("requirements.txt", Format::Pip),
    ("pyproject.toml", Format::Uv),
    ("uv.toml", Format::Uv),
    (".cargo/config.toml", Format::Cargo),
    ("pom.xml", Format::Maven),
];

/// Manifests and lock files.
pub(super) const SIGNS: [(Ecosystem, &[&str]); 5] = [
    (
        Ecosystem::Npm,
        &["package.json", "package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock*"],
    ),
    (
        Ecosystem::Pypi,
        &["pyproject.toml", "requirements*.txt", "setup.py", "Pipfile", "uv.lock", "poetry.lock"],
    ),
    (Ecosystem::Cargo, &["Cargo.toml", "Cargo.lock"]),
    (Ecosystem::Go, &["go.mod", "go.sum", "go.work"]),
    (Ecosystem::Maven, &["pom.xml", "*.gradle", "*.gradle.kts"]),
];

/// Directories whose manifests are not the project's own.
pub(super) const NOT_SEARCHED: [&str; 10] = [
    ".*",
    "node_modules",
    "vendor",
    "third_party",
    "target",
    "build",
    "dist",
    "venv",
    "testdata",
    "fixtures",
];
