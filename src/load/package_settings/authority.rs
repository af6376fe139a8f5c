//! The certificate authorities that a tool's settings name in place of its usual roots.

use std::path::{Path, PathBuf};

use toml_edit::DocumentMut;

use super::format::{at, setting, text_of};
use crate::decide::policy::registries::Format;

impl Format {
    /// The files of certificates that the settings at `path` name. One that depends on the tool's
    /// working directory is left out.
    pub(in crate::load) fn authorities(
        self,
        path: &Path,
        file: &[u8],
        home: &Path,
    ) -> Vec<PathBuf> {
        let text = &*text_of(file);
        let named = |wanted: &str| {
            let settings =
                text.lines().map(setting).filter(|(key, _)| key.trim_end_matches(':') == wanted);
            let paths = settings.map(|(_, value)| Path::new(value.trim_matches(['"', '\''])));
            let expanded =
                paths.map(|path| match path.strip_prefix("~").or(path.strip_prefix("${HOME}")) {
                    Ok(rest) => home.join(rest),
                    Err(_) => path.to_owned(),
                });
            expanded.filter(|path| path.is_absolute()).collect()
        };
        let of_cargo = || {
            let settings: DocumentMut = text.parse().ok()?;
            let written = at(settings.as_item(), &["http", "cainfo"])?.as_str()?;
            Some(path.ancestors().nth(2)?.join(written))
        };
        match self {
            Self::Npmrc | Self::Yarn1 => named("cafile"),
            Self::Pip => named("cert"),
            Self::Cargo => Vec::from_iter(of_cargo()),
            _ => Vec::new(),
        }
    }

    /// Whether the settings make npm or its kin ignore `NODE_EXTRA_CA_CERTS`.
    pub(in crate::load) fn replaces_nodes_roots(self, file: &[u8]) -> bool {
        matches!(self, Self::Npmrc | Self::Yarn1)
            && text_of(file).lines().any(|line| ["cafile", "ca", "ca[]"].contains(&setting(line).0))
    }
}
