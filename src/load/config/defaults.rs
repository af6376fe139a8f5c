//! What taintfs knows of a Linux machine without being told.

use crate::decide::level::Level;

/// The default level of the built-in policy.
pub const LEVEL: Level = Level::Internal;

/// Files that hold secrets by convention. Each is RESTRICTED at any depth under every policy, unless it
/// is a template. `*.env` is left out: Go reads its `go.env` at every start.
pub const CREDENTIAL_NAMES: &[&str] = &[
    // dotenv, its variants for each stage and machine, and editors' backups of it
    ".env",
    ".env.*",
    ".env-*",
    ".env_*",
    ".env~",
    "#.env*#",
    // What Docker Compose and systemd are usually given
    "local.env",
    "prod.env",
    "production.env",
    "staging.env",
    "secret.env",
    "secrets.env",
    // direnv
    ".envrc",
    ".envrc.*",
    // Cloudflare's Wrangler
    ".dev.vars",
    ".dev.vars.*",
    // act, Dynaconf and Streamlit
    ".secrets",
    ".secrets.toml",
    "secrets.toml",
    // Azure Functions, mise, R and Rails
    "local.settings.json",
    "mise.local.toml",
    ".mise.local.toml",
    ".Renviron",
    "master.key",
];

/// RESTRICTED under every policy. `~/.npmrc` and coding agents' logins are left out: their programs
/// read them at every start, and could then write nowhere.
pub fn credential_stores() -> impl Iterator<Item = &'static str> {
    CREDENTIAL_DIRECTORIES.iter().chain(CREDENTIAL_FILES).copied()
}

/// The stores are listed by kind, because one that has been moved to its backup cannot be asked.
pub(super) const CREDENTIAL_DIRECTORIES: &[&str] = &[
    // Keys
    "~/.ssh",
    "~/.gnupg",
    "~/.config/sops",
    // Clouds
    "~/.aws",
    "~/.azure",
    "~/.config/gcloud",
    "~/.kube",
    "~/.config/rclone",
    "~/.oci",
    "~/.config/doctl",
    // Password stores
    "~/.password-store",
    "~/.local/share/keyrings",
    "~/.local/share/kwalletd",
    "~/.config/op",
    "~/.config/Bitwarden CLI",
    // Browsers and mail
    "~/.mozilla",
    "~/.config/mozilla",
    "~/.config/google-chrome",
    "~/.config/chromium",
    "~/.config/BraveSoftware",
    "~/.config/microsoft-edge",
    "~/.thunderbird",
    // The same from Snap and Flatpak
    "~/snap/firefox/common/.mozilla",
    "~/snap/chromium/common/chromium",
    "~/snap/thunderbird/common/.thunderbird",
    "~/.var/app/org.mozilla.firefox",
    "~/.var/app/com.google.Chrome",
    "~/.var/app/org.chromium.Chromium",
    "~/.var/app/com.brave.Browser",
];

const CREDENTIAL_FILES: &[&str] = &[
    // Clouds
    "~/.docker/config.json",
    "~/.config/containers/auth.json",
    "~/.config/helm/repositories.yaml",
    "~/.config/helm/registry/config.json",
    "~/.vault-token",
    "~/.terraform.d/credentials.tfrc.json",
    "~/.pulumi/credentials.json",
    "~/.s3cfg",
    "~/.boto",
    "~/.databrickscfg",
    "~/.fly/config.yml",
    "~/.config/netlify/config.json",
    "~/.local/share/com.vercel.cli/auth.json",
    // Source and packages
    "~/.netrc",
    "~/.git-credentials",
    "~/.config/git/credentials",
    "~/.config/gh/hosts.yml",
    "~/.config/glab-cli/config.yml",
    "~/.config/hub",
    "~/.cargo/credentials",
    "~/.cargo/credentials.toml",
    "~/.pypirc",
    "~/.gem/credentials",
    "~/.config/composer/auth.json",
    // Data and models
    "~/.pgpass",
    "~/.my.cnf",
    "~/.kaggle/kaggle.json",
    "~/.cache/huggingface/token",
    "~/.cache/huggingface/stored_tokens",
];

/// Names that are RESTRICTED under every policy, as they are in Triggerfish.
pub(super) const PROTECTED_NAMES: [&str; 3] = ["triggerfish.yaml", "SPINE.md", "TRIGGER.md"];

pub(super) const SYSTEM: &[&str] = &[
    "/usr",
    "/etc",
    "/opt",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix",
    "/gnu",
    "/snap",
    "/boot",
    "/var/lib",
    "/var/cache",
    // What the C library reads to look up a user or a host
    "/var/run/nscd",
    "/run/userdb",
    "/run/systemd/userdb",
    "/run/systemd/resolve",
    "/run/resolvconf",
    "/run/NetworkManager",
    // NixOS's programs
    "/run/current-system",
];

/// Symlinks that belong to the system, though what they lead to does not. The C library follows the
/// first whenever it looks up a user.
pub(super) const SYSTEM_LINKS: &[&str] = &[
    "/var/run",
    "/var/lock",
    "/var/mail",
    "/var/spool/mail",
    "/home",
    "/root",
    "/tmp",
    "/var/tmp",
];

/// What a shell reads as it starts.
pub(super) const START_UP: &[&str] = &[
    "~/.profile",
    "~/.inputrc",
    "~/.dircolors",
    "~/.bashrc",
    "~/.bash_profile",
    "~/.bash_login",
    "~/.bash_logout",
    "~/.bash_aliases",
    "~/.zshenv",
    "~/.zprofile",
    "~/.zshrc",
    "~/.zlogin",
    "~/.zlogout",
    "~/.kshrc",
    "~/.mkshrc",
    "~/.config/fish/config.fish",
    "~/.cargo/env",
    "~/.local/bin/env",
];

/// Where tools keep caches and state. A final `*` takes in the lock and temporary files beside a name.
pub(super) const PRIVATE: &[&str] = &[
    // pip, uv, Go's builds, Yarn 1, corepack and most others
    "~/.cache",
    // Rust
    "~/.cargo",
    "~/.rustup",
    // JavaScript
    "~/.npm",
    "~/.node-gyp",
    "~/.pnpm-store",
    "~/.local/share/pnpm",
    "~/.local/state/pnpm",
    "~/.yarn",
    "~/.yarnrc",
    "~/.local/share/yarn",
    "~/.bun",
    "~/.config/configstore",
    // Python
    "~/.local/share/uv",
    "~/.local/share/virtualenv",
    "~/.local/share/virtualenvs",
    "~/.pyenv/shims",
    // Go
    "~/go/pkg",
    "~/.config/go",
    // The JVM
    "~/.gradle",
    "~/.m2",
    "~/.ivy2",
    "~/.java",
    "~/.sbt",
    "~/.kotlin",
    "~/.local/share/kotlin",
    // Editors, pagers and histories
    "~/.viminf*",
    "~/.local/state/nvim",
    "~/.lesshs*",
    "~/.local/state/lesshs*",
    "~/.bash_history*",
    "~/.zsh_history*",
    "~/.histfile*",
    "~/.zcompdump*",
    "~/.local/share/fish",
    "~/.python_history*",
    "~/.node_repl_history",
    "~/.sqlite_history*",
    "~/.psql_history*",
    "~/.wget-hsts",
    // Coding agents
    "~/.claude",
    "~/.claude.lock",
    "~/.claude.json*",
    "~/.local/share/claude",
    "~/.local/state/claude",
    "~/.codex",
    "~/.gemini",
    "~/.aider*",
];

/// Variables that move a usual place, with all below it. The most specific comes last.
pub(super) const MOVED_BY: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", "~/.config"),
    ("XDG_CACHE_HOME", "~/.cache"),
    ("XDG_DATA_HOME", "~/.local/share"),
    ("XDG_STATE_HOME", "~/.local/state"),
    ("CARGO_HOME", "~/.cargo"),
    ("RUSTUP_HOME", "~/.rustup"),
    ("npm_config_cache", "~/.npm"),
    ("NPM_CONFIG_CACHE", "~/.npm"),
    ("PNPM_HOME", "~/.local/share/pnpm"),
    ("YARN_CACHE_FOLDER", "~/.yarn"),
    ("PIP_CACHE_DIR", "~/.cache"),
    ("UV_CACHE_DIR", "~/.cache"),
    ("GOCACHE", "~/.cache"),
    ("GOPATH", "~/go"),
    ("GOMODCACHE", "~/go/pkg"),
    ("GRADLE_USER_HOME", "~/.gradle"),
    ("NVM_DIR", "~/.nvm"),
    ("FNM_DIR", "~/.fnm"),
    ("VOLTA_HOME", "~/.volta"),
    ("BUN_INSTALL", "~/.bun"),
    ("PYENV_ROOT", "~/.pyenv"),
    ("ASDF_DATA_DIR", "~/.asdf"),
    ("MISE_DATA_DIR", "~/.local/share/mise"),
    ("SDKMAN_DIR", "~/.sdkman"),
    ("MAMBA_ROOT_PREFIX", "~/micromamba"),
    ("GOROOT", "~/.go"),
    ("CLAUDE_CONFIG_DIR", "~/.claude"),
    ("CODEX_HOME", "~/.codex"),
];

/// Variables that name credentials or a package manager's settings, each with the usual place that it
/// stands in for. Unlike those above, they often differ between terminals, and may be relative.
pub(super) const NAMED_BY: &[(&str, &str)] = &[
    ("GNUPGHOME", "~/.gnupg"),
    ("SOPS_AGE_KEY_FILE", "~/.config/sops"),
    ("AWS_CONFIG_FILE", "~/.aws"),
    ("AWS_SHARED_CREDENTIALS_FILE", "~/.aws"),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "~/.aws"),
    ("AZURE_CONFIG_DIR", "~/.azure"),
    ("CLOUDSDK_CONFIG", "~/.config/gcloud"),
    ("GOOGLE_APPLICATION_CREDENTIALS", "~/.config/gcloud"),
    ("RCLONE_CONFIG", "~/.config/rclone"),
    (LIST_OF_FILES, "~/.kube"),
    ("DOCKER_CONFIG", "~/.docker"),
    ("REGISTRY_AUTH_FILE", "~/.docker/config.json"),
    ("HELM_CONFIG_HOME", "~/.config/helm"),
    ("HELM_REPOSITORY_CONFIG", "~/.config/helm/repositories.yaml"),
    ("HELM_REGISTRY_CONFIG", "~/.config/helm/registry/config.json"),
    ("NETRC", "~/.netrc"),
    ("GH_CONFIG_DIR", "~/.config/gh"),
    ("PGPASSFILE", "~/.pgpass"),
    ("PASSWORD_STORE_DIR", "~/.password-store"),
    ("HF_HOME", "~/.cache/huggingface"),
    ("NPM_CONFIG_USERCONFIG", "~/.npmrc"),
    ("npm_config_userconfig", "~/.npmrc"),
    ("PIP_CONFIG_FILE", "~/.config/pip/pip.conf"),
    ("UV_CONFIG_FILE", "~/.config/uv/uv.toml"),
    ("GOENV", "~/.config/go/env"),
];

/// The one of them that has the form of `PATH`.
pub(super) const LIST_OF_FILES: &str = "KUBECONFIG";

/// What npx, node and uv would find by walking up from where a gate starts its commands.
pub(super) const FOUND_FROM_ROOT: &[&str] =
    &["/node_modules", "/package.json", "/.npmrc", "/pyproject.toml", "/uv.toml", "/.venv"];
