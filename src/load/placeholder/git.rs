//! The versions of git's configuration and exclude file that a project sees.

use std::path::{Path, PathBuf};

use gix_config::File;
use gix_config::file::Metadata;

use crate::decide::monitor::{
    Setting, is_harmless_file, is_harmless_user_setting, placeholder_names,
};
use crate::decide::policy::{Policy, TEMPLATE_ENDINGS};
use crate::load::config::real_place;
use crate::load::git::{config, git_dirs_of, work_tree_of};

/// What any session may have of one of the owner's configuration files.
pub struct GitConfig {
    pub text: Vec<u8>,
    /// The real path of its `core.excludesFile`, if that is harmless too.
    pub excludes: Option<PathBuf>,
}

/// The harmless settings at `path`, with those of the files that it includes for the repository that
/// holds `dir`. `None` if git could not read it either.
pub fn git_config(policy: &Policy, path: &Path, dir: &Path) -> Option<GitConfig> {
    let home = policy.home();
    let git_dirs = work_tree_of(dir, home).map(git_dirs_of).unwrap_or_default();
    let git_dir = git_dirs.first().map(PathBuf::as_path);

    let settings = config::with_includes(path, home, git_dir)?;
    let (mut harmless, mut excludes) = (File::new(Metadata::api()), None);
    for Setting { key, value } in settings {
        let is_excludes = (key.section.as_str(), key.name.as_str()) == ("core", "excludesfile");
        if is_excludes {
            let file = home.join(value.strip_prefix("~/").unwrap_or(&value));
            excludes = Some(real_place(&file).path).filter(|file| is_harmless_file(policy, file));
        }
        if is_harmless_user_setting(&key) || (is_excludes && excludes.is_some()) {
            let mut section = harmless.section_mut_or_create_new(&key.section, None).ok()?;
            section.push(&key.name, value.as_str()).ok()?;
        }
    }
    Some(GitConfig { text: harmless.to_bstring().into(), excludes })
}

/// The names of placeholders as ignore patterns, and then the owner's own, so that those have the last word.
pub fn git_exclude(policy: &Policy, owners: &[u8]) -> Vec<u8> {
    let mut text =
        b"# Placeholders of taintfs, which stand for files that git must not add\n".to_vec();
    for (name, exempts_templates) in placeholder_names(policy) {
        let is_special = |byte: &u8| b"\\?[#! ".contains(byte);
        let escaped = name
            .iter()
            .flat_map(|byte| is_special(byte).then_some(&b'\\').into_iter().chain([byte]));
        let pattern: Vec<u8> = escaped.copied().collect();
        text.extend([&pattern, &b"\n"[..]].concat());
        // A template has no placeholder, and is meant to be committed.
        for ending in TEMPLATE_ENDINGS.iter().filter(|_| exempts_templates && name.ends_with(b"*"))
        {
            text.extend([b"!", &pattern[..], ending.as_bytes(), b"\n"].concat());
        }
    }
    text.extend(owners);
    text
}
