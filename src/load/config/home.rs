//! What tools keep in the home directory, as far as a project's session must know.

use crate::decide::policy::registries::Format;

/// Installed programs. A cache of downloaded packages is not among them, since it may hold private ones.
pub(super) const PROGRAMS: &[&str] = &[
    // pip, pipx, uv and most installers
    "~/.local/bin",
    "~/.local/lib",
    "~/.local/libexec",
    "~/.local/opt",
    "~/.local/pipx",
    "~/.local/share/pipx",
    "~/.local/share/uv/python",
    "~/.local/share/uv/tools",
    // Version managers for any language
    "~/.asdf",
    "~/.tool-versions",
    "~/.local/share/mise",
    "~/.proto",
    "~/.linuxbrew",
    // Rust
    "~/.cargo/bin",
    "~/.rustup",
    // JavaScript
    "~/.nvm",
    "~/.config/nvm",
    "~/.fnm",
    "~/.local/share/fnm",
    "~/.volta",
    "~/.nodenv",
    "~/.npm-global",
    "~/.npm-packages",
    "~/.bun/bin",
    "~/.bun/install/global",
    "~/.deno/bin",
    "~/.yarn/bin",
    "~/.config/yarn/global",
    "~/.local/share/pnpm/global",
    "~/.local/share/pnpm/nodejs",
    "~/.local/share/pnpm/bin",
    "~/.local/share/pnpm/.tools",
    "~/.local/share/pnpm/pnpm",
    "~/.cache/node/corepack",
    "~/.cache/ms-playwright",
    "~/.cache/puppeteer",
    // Python
    "~/.pyenv",
    "~/.pyenv/shims",
    "~/.pixi/bin",
    "~/.pixi/envs",
    "~/.local/share/pypoetry/venv",
    "~/.conda/envs",
    "~/miniconda",
    "~/miniconda3",
    "~/anaconda3",
    "~/miniforge3",
    "~/mambaforge",
    "~/micromamba",
    // Go
    "~/go/bin",
    "~/.go",
    "~/.local/go",
    "~/.goenv",
    // The JVM
    "~/.sdkman",
    "~/.jdks",
    "~/.gradle/wrapper",
    "~/.gradle/jdks",
    "~/.m2/wrapper",
    // Other languages
    "~/.rbenv",
    "~/.rvm",
    "~/.rubies",
    "~/.ghcup",
    "~/.elan",
    "~/.juliaup",
    "~/.dotnet/tools",
    "~/.dotnet/sdk",
    "~/.dotnet/shared",
    "~/.dotnet/host",
    "~/.dotnet/dotnet",
    // Without these, `git add` would take what the owner never commits.
    "~/.config/git/ignore",
    "~/.gitignore",
    "~/.gitignore_global",
];

/// Where `golang.org/dl` installs each release of Go. People keep other things there too.
pub(super) const GO_RELEASES: &str = "~/sdk";

/// What a tool looks at in passing and can do without, although a rule may name it. Every private place
/// counts too.
pub(super) const STATE: &[&str] = &[
    "~/.config",
    "~/.local",
    "~/.local/share",
    "~/.local/state",
    // Every HTTP client and package manager reads this as it starts.
    "~/.netrc",
    // Cargo fails on these before it asks a private registry, although the gate has the key.
    "~/.cargo/credentials",
    "~/.cargo/credentials.toml",
    // Composer and Hugging Face's libraries read these before they fetch anything public.
    "~/.config/composer/auth.json",
    "~/.cache/huggingface/token",
    // Helm reads these before any command, even `lint`.
    "~/.config/helm/repositories.yaml",
    "~/.config/helm/registry/config.json",
    // The profiles of the browsers that tests drive
    "~/.mozilla",
    "~/.config/mozilla",
    "~/.config/google-chrome",
    "~/.config/chromium",
    "~/.config/microsoft-edge",
];

/// Records of the owner's work elsewhere. The monitor knows those directly in home by their names.
pub(super) const HISTORIES: &[&str] = &[
    "~/.local/share/fish/fish_history",
    "~/.local/share/atuin",
    "~/.local/share/mcfly",
    "~/.local/share/zoxide",
    "~/.local/share/recently-used.xbel",
    "~/.local/share/Trash",
    "~/.local/state/bash",
    "~/.local/state/zsh",
    "~/.local/state/lesshst",
    "~/.local/state/python_history",
    "~/.local/state/nvim",
    "~/.local/share/nvim/shada",
    "~/.config/zsh/.zsh_history",
    "~/.config/nushell/history.txt",
    "~/.config/nushell/history.sqlite3",
    "~/.ipython/profile_default/history.sqlite",
    "~/.npm/_logs",
    "~/.conda/environments.txt",
    "~/.config/Code",
    "~/.config/Cursor",
    "~/.vscode-server/data",
    "~/.cursor-server/data",
    "~/.cache/JetBrains",
];

/// What browsers touch in their usual profile even when they are given another.
pub(super) const INCIDENTAL: &[&str] = &[
    "~/.config/chromium/Crash Reports",
    "~/.config/google-chrome/Crash Reports",
    "~/.config/microsoft-edge/Crash Reports",
    "~/.mozilla/firefox/Crash Reports",
    "~/.mozilla/firefox/Pending Pings",
    "~/.config/mozilla/firefox/Crash Reports",
    "~/.config/mozilla/firefox/Pending Pings",
];

pub(super) const GIT_CONFIGS: &[&str] = &["~/.gitconfig", "~/.config/git/config"];

/// Package managers' settings, which name mirrors and hold their credentials.
pub const PACKAGE_SETTINGS: [(&str, Format); 16] = [
    ("~/.npmrc", Format::Npmrc),
    ("~/.config/pnpm/rc", Format::Npmrc),
    ("~/.config/pnpm/auth.ini", Format::Npmrc),
    ("~/.yarnrc", Format::Yarn1),
    ("~/.yarnrc.yml", Format::Yarn2),
    ("~/.bunfig.toml", Format::Bun),
    ("~/.config/.bunfig.toml", Format::Bun),
    ("~/.config/pip/pip.conf", Format::Pip),
    ("~/.pip/pip.conf", Format::Pip),
    ("~/.config/uv/uv.toml", Format::Uv),
    ("~/.cargo/config.toml", Format::Cargo),
    ("~/.cargo/config", Format::Cargo),
    ("~/.config/go/env", Format::GoEnv),
    ("~/.m2/settings.xml", Format::Maven),
    ("~/.m2/settings-security.xml", Format::Maven),
    ("~/.gradle/gradle.properties", Format::Gradle),
];

/// The directories in which each tool has a directory of its own.
pub(super) const XDG_PARENTS: &[&str] = &["~/.config", "~/.local/share", "~/.local/state"];

/// What the owner's login, desktop, shell, editor or git runs or obeys.
pub(super) const OBEYED: &[&str] = &[
    "~/.git",
    "~/.gitconfig",
    "~/.config/git",
    "~/.dotfiles",
    "~/.bin",
    "~/.bashrc.d",
    "~/.oh-my-zsh",
    "~/.config/fish",
    "~/.config/zsh",
    "~/.config/autostart",
    "~/.config/environment.d",
    "~/.config/systemd",
    "~/.local/share/applications",
    "~/.local/share/dbus-1",
    "~/.local/share/systemd",
    "~/.pam_environment",
    "~/.xinitrc",
    "~/.xprofile",
    "~/.xsession",
    "~/.xsessionrc",
    "~/.tmux.conf",
    "~/.vim",
    "~/.vimrc",
    "~/.config/nvim",
    "~/.emacs.d",
];

/// Their settings for all users.
pub const SYSTEM_PACKAGE_SETTINGS: [(&str, Format); 5] = [
    ("/etc/npmrc", Format::Npmrc),
    ("/usr/etc/npmrc", Format::Npmrc),
    ("/etc/pip.conf", Format::Pip),
    ("/etc/uv/uv.toml", Format::Uv),
    ("/etc/maven/settings.xml", Format::Maven),
];
