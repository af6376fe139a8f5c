//! The remotes of a repository, read from its configuration file.

use std::path::Path;

use super::{config, files, git_dirs_of};
use crate::decide::policy::RemoteUrl;

/// The repositories on other machines that the work tree at `top` fetches from or pushes to, each once,
/// `origin` first. A URL prints without its login, so it can go into a policy.
pub fn remote_urls(top: &Path) -> Vec<RemoteUrl> {
    let text = git_dirs_of(top)
        .last()
        .and_then(|common| files::read(&common.join("config"), files::MAX_TEXT).ok());
    let mut settings = text.and_then(|text| config::settings(&text)).unwrap_or_default();
    settings.retain(|it| it.key.section == "remote" && matches!(&*it.key.name, "url" | "pushurl"));
    settings.sort_by_key(|setting| setting.key.subsection.as_deref() != Some("origin"));
    let mut seen = foldhash::HashSet::default();
    let urls = settings.iter().filter_map(|setting| setting.value.parse::<RemoteUrl>().ok());
    urls.filter(|url| seen.insert(url.repository())).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_repository_is_listed_once_without_its_login() {
        let top = tempfile::tempdir().unwrap();
        for dir in [".git/objects", ".git/refs"] {
            fs::create_dir_all(top.path().join(dir)).unwrap();
        }
        fs::write(top.path().join(".git/HEAD"), "").unwrap();
        let config = "[remote \"up\"]\nurl = https://a:token@h.example/oss/app\n\
                      [remote \"disk\"]\nurl = ../app\n\
                      [remote \"origin\"]\nurl = git@h.example:acme/app.git\n\
                      pushurl = https://h.example/acme/app\n";
        fs::write(top.path().join(".git/config"), config).unwrap();
        let urls: Vec<_> = remote_urls(top.path()).iter().map(ToString::to_string).collect();
        assert_eq!(urls, ["git@h.example:acme/app.git", "https://h.example/oss/app"]);
    }
}
