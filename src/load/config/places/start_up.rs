//! Finds the files that a shell reads as it starts, which a run is shown without their secrets.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::expand::Variables;
use crate::decide::level::Level;
use crate::decide::policy::Place;
use crate::decide::secret::shell::{self, Syntax, Word};
use crate::load::config::file::read_at_most;
use crate::load::config::{Loader, defaults};
use crate::load::wildcard;

/// What is read besides [`defaults::START_UP`], by the system or by code that is not followed.
const ALSO_READ: &[&str] = &[
    "~/.{cshrc,tcshrc,login,xprofile,xsessionrc,pam_environment}",
    "~/.bashrc.d/*",
    "$XDG_CONFIG_HOME/{environment.d/*,fish/conf.d/*,fish/fish_variables}",
    "${ZDOTDIR:-$XDG_CONFIG_HOME/zsh}/.z{shenv,profile,shrc,login}",
    "${ZSH_CUSTOM:-$ZSH/custom}/*.zsh",
    "/etc/{environment,profile,profile.d/*}",
];

/// These are start-up files with any ending, such as `.bak`, `.local` or `.d/`.
const STEMS: &str = "~/.bashrc ~/.bash_profile ~/.bash_aliases ~/.profile ~/.zshrc ~/.zshenv \
    ~/.zprofile ~/.config/fish/config.fish /etc/environment /etc/profile /etc/bash.bashrc \
    /etc/bashrc /etc/zsh /etc/zshenv /etc/zprofile /etc/zshrc /etc/fish /etc/csh";

/// A larger file is a program, such as `nvm.sh`. It is masked, but not read at every load.
const MAX_FOLLOWED_SIZE: u64 = 64 << 10;
/// How deep one file may source another.
const MAX_DEPTH: usize = 8;

impl Loader<'_> {
    /// Call it once the rules are in.
    pub(super) fn add_start_up_files(&mut self) {
        let stems = STEMS.split(' ').map(|stem| self.absolute(stem)).collect();
        self.builder.environment().start_up_stems = stems;
        let mut variables = Variables::default();
        variables.assign("HOME", "~");
        for dir in self.sources.spellings("~/.config", &self.home) {
            variables.assign("XDG_CONFIG_HOME", &dir.to_string_lossy());
        }
        variables.assign("__fish_config_dir", "$XDG_CONFIG_HOME/fish");
        for key in defaults::START_UP {
            for path in self.sources.spellings(key, &self.home) {
                self.add_start_up_file(&path, &mut variables, 0);
            }
        }
        ALSO_READ.iter().for_each(|word| self.add_named_by(word, &mut variables, 0));
    }

    fn add_named_by(&mut self, word: &str, variables: &mut Variables, depth: usize) {
        // A shell starts in home. zsh may end a pattern with qualifiers in parentheses.
        let paths = variables.expand(word).into_iter().flat_map(|written| {
            let written = written.split('(').next().unwrap_or_default();
            matches(&self.home.join(written.strip_prefix("~/").unwrap_or(written)))
        });
        let paths: Vec<_> = paths.collect();
        // Only a RESTRICTED session reads such a file, and it may see secrets.
        let (restricted, others): (Vec<_>, Vec<_>) =
            paths.iter().partition(|path| depth > 0 && self.is_restricted_by_rule(path));
        if !restricted.is_empty() && others.is_empty() {
            self.builder.environment().restricted_sources.insert(word.into());
        }
        others.into_iter().for_each(|path| self.add_start_up_file(path, variables, depth));
    }

    fn is_restricted_by_rule(&mut self, path: &Path) -> bool {
        let path = self.resolver.resolve_as_far_as_possible(path).path;
        let rule = self.builder.policy().classify(&path).rule;
        rule.level == Level::Restricted && rule.key.is_some()
    }

    fn add_start_up_file(&mut self, path: &Path, variables: &mut Variables, depth: usize) {
        let place = self.resolver.resolve_as_far_as_possible(path);
        let file = self.resolver.file(&place.path);
        let environment = self.builder.environment();
        if (depth > 0 && place.path.starts_with("/usr"))
            || !environment.start_up_paths.insert(place.path.clone())
        {
            return;
        }
        environment.start_up_paths.extend(place.links.iter().cloned());
        // The shell would also run one that a session makes.
        let Some(file) = file else { return };
        environment.start_up_inodes.extend((file.nlink() > 1).then(|| (file.dev(), file.ino())));
        if !path.starts_with("/etc") {
            self.follow(&place, variables, depth);
        }
    }

    /// Adds what the file sources. If it has a secret it is frozen: a copy-up would show the secret,
    /// and an edit would lose it.
    fn follow(&mut self, place: &Place, variables: &mut Variables, depth: usize) {
        let Some(text) = read_at_most(&place.path, MAX_FOLLOWED_SIZE) else {
            return self.freeze(place);
        };
        for start in shell::line_starts(&text).filter(|_| depth < MAX_DEPTH) {
            for command in shell::line(&text, start, Syntax::of(&place.path)).commands {
                if let Some(word) = sourced_by(&command, variables) {
                    self.add_named_by(&word, variables, depth + 1);
                }
            }
        }
        if self.builder.environment().mask(&place.path, &text) != text {
            self.freeze(place);
        }
    }
}

/// The word that the command sources, if it does. Otherwise notes the variables that it sets.
fn sourced_by(command: &[Word], variables: &mut Variables) -> Option<String> {
    let words: Vec<_> = command.iter().map(|word| String::from_utf8_lossy(&word.text)).collect();
    let words: Vec<_> = words.iter().map(|word| &**word).filter(|w| !w.starts_with('-')).collect();
    match words[..] {
        ["source" | ".", file, ..] => return Some(file.to_owned()),
        ["for", name, "in", ref values @ ..] | ["set", name, ref values @ ..] => {
            values.iter().for_each(|value| variables.assign(name, value));
        }
        _ => {
            let assignments = words.iter().filter_map(|word| word.split_once('='));
            assignments.for_each(|(name, value)| variables.assign(name, value));
        }
    }
    None
}

/// The path, or if its last name has a `*`, the entries that match.
fn matches(path: &Path) -> Vec<PathBuf> {
    let is_pattern = path.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b'*'));
    if is_pattern { wildcard::expand(path) } else { vec![path.to_owned()] }
}
