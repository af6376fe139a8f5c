//! The aliases in the owner's ssh configuration.
//!
//! They only help to tell which listed remote a session means. `ssh -G` would know more, but it may look
//! a name up or hand it to a command, and here a session has chosen the name.

use std::path::{Path, PathBuf};

use super::files;
use crate::decide::monitor::gate::spelling::SshHost;
use crate::load::wildcard;

const MAX_FILES: usize = 256;

/// The `Host` sections of `~/.ssh/config` and of the files that it includes, in order.
pub fn ssh_hosts(home: &Path) -> Vec<SshHost> {
    let mut reader = Reader { home, sections: Vec::new(), files_read: 0 };
    reader.add_file(&home.join(".ssh/config"), &["*".to_owned()]);
    reader.sections
}

struct Reader<'h> {
    home: &'h Path,
    sections: Vec<SshHost>,
    files_read: usize,
}

impl Reader<'_> {
    fn add_file(&mut self, path: &Path, patterns: &[String]) {
        self.files_read += 1;
        if self.files_read <= MAX_FILES {
            let text = files::read(path, files::MAX_TEXT).unwrap_or_default();
            self.add_text(&String::from_utf8_lossy(&text), patterns.to_vec());
        }
    }

    fn add_text(&mut self, text: &str, mut patterns: Vec<String>) {
        for line in text.trim_start_matches('\u{feff}').lines() {
            let words = line.split([' ', '\t', '=', '"']).filter(|word| !word.is_empty());
            let mut words = words.take_while(|word| !word.starts_with('#')).map(str::to_owned);
            let mut section = SshHost::default();
            match words.next().unwrap_or_default().to_ascii_lowercase().as_str() {
                "host" => patterns = words.collect(),
                "match" => patterns.clear(),
                "include" => {
                    for file in words.flat_map(|word| self.expand(&word)).collect::<Vec<_>>() {
                        self.add_file(&file, &patterns);
                    }
                }
                "hostname" => section.name = words.next(),
                "user" => section.user = words.next(),
                "port" => section.port = words.next().and_then(|port| port.parse().ok()),
                _ => {}
            }
            if section != SshHost::default() {
                self.sections.push(SshHost { patterns: patterns.clone(), ..section });
            }
        }
    }

    /// The files that `Include` names, with a wildcard in the last component.
    fn expand(&self, written: &str) -> Vec<PathBuf> {
        let path = match written.strip_prefix("~/") {
            Some(rest) => self.home.join(rest),
            None => self.home.join(".ssh").join(written),
        };
        let mut found = wildcard::expand(&path);
        found.sort();
        found
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;

    use super::*;
    use crate::decide::monitor::gate::spelling::Spellings;

    #[test]
    fn an_alias_leads_where_ssh_would_go() {
        let home = tempfile::tempdir().unwrap();
        fs::create_dir_all(home.path().join(".ssh/conf.d")).unwrap();
        let main = "Include conf.d/* config\r\nHost *.corp !old.corp # ours\r\n\tHostName=%h.example\r\n\
                    Match exec true\n HostName wrong\nHost *\n User git";
        fs::write(home.path().join(".ssh/config"), main).unwrap();
        let included =
            "\u{feff}Host \"work\" w\n hostname forge.example\n Port = 2222\n User ann\n";
        fs::write(home.path().join(".ssh/conf.d/a"), included).unwrap();
        let spellings = Spellings { ssh_hosts: ssh_hosts(home.path()), ..Spellings::default() };
        for (url, expected) in [
            ("work:/a", "ssh://ann@forge.example:2222/a"),
            ("ssh://bo@w:1/a", "ssh://bo@forge.example:1/a"),
            ("git.corp:a", "git@git.corp.example:a"),
            ("old.corp:a", "git@old.corp:a"),
            ("https://work/a", "https://work/a"),
        ] {
            assert_eq!(spellings.resolve(&url.parse().unwrap()).to_string(), expected);
        }
    }

    proptest! {
        #[test]
        fn any_text_gives_at_most_a_section_for_each_line(
            text in "(Host|Match|HostName|Port|User|Include|[ =\"#*\n\r]|\\PC){0,40}",
        ) {
            let mut reader = Reader { home: Path::new("/nonexistent"), sections: vec![], files_read: MAX_FILES };
            reader.add_text(&text, vec![]);
            prop_assert!(reader.sections.len() <= text.lines().count());
        }
    }
}
