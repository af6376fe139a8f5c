//! What the gate signs, and with which key.

use serde::{Deserialize, Serialize};

use crate::decide::monitor::{Key, Setting};

/// The largest commit or tag that is signed, in bytes.
pub const MAX_PAYLOAD: usize = 4 << 20;

/// `gpg.format`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    OpenPgp,
    Ssh,
}

/// The settings that say whether git signs and with which key. None of them is a command.
pub fn is_signing_setting(key: &Key) -> bool {
    key.subsection.is_none()
        && matches!(
            (key.section.as_str(), key.name.as_str()),
            ("user", "signingkey")
                | ("gpg", "format")
                | ("commit" | "tag", "gpgsign")
                | ("tag", "forcesignannotated")
        )
}

/// The last value of a key with no subsection.
pub fn value_of<'s>(settings: &'s [Setting], section: &str, name: &str) -> Option<&'s str> {
    let is_it = |key: &Key| key.section == section && key.subsection.is_none() && key.name == name;
    settings.iter().rfind(|setting| is_it(&setting.key)).map(|setting| setting.value.as_str())
}

/// The key that the owner's git signs with. `None` if it is not set up to sign, or not by ssh or gpg.
pub fn owners_key(settings: &[Setting]) -> Option<(Format, String)> {
    let value = |section, name| value_of(settings, section, name);
    let format = match value("gpg", "format") {
        None | Some("openpgp") => Format::OpenPgp,
        Some("ssh") => Format::Ssh,
        Some(_) => return None,
    };
    if let Some(key) = value("user", "signingkey").filter(|key| !key.is_empty()) {
        return Some((format, key.to_owned()));
    }
    // Git then has gpg find the committer's key.
    let is_on = |value: &str| !["false", "no", "off", "0"].contains(&&*value.to_lowercase());
    let signs = ["commit", "tag"].iter().filter_map(|it| value(it, "gpgsign")).any(is_on);
    let part = |name| value("committer", name).or_else(|| value("user", name));
    let identity = format!("{} <{}>", part("name")?, part("email")?);
    (signs && format == Format::OpenPgp).then_some((format, identity))
}

/// The public key, if `user.signingKey` holds one itself rather than a path.
pub fn literal_ssh_key(key: &str) -> Option<&str> {
    key.strip_prefix("key::").or(key.starts_with("ssh-").then_some(key))
}

/// `commit` or `tag`, if `payload` is one as git writes it before it signs. A push certificate, a login
/// challenge or a file is neither.
pub fn kind_of(payload: &[u8]) -> Option<&'static str> {
    let end = memchr::memmem::find(payload, b"\n\n").filter(|_| !payload.contains(&0))?;
    let mut lines = payload.get(..end)?.split(|&byte| byte == b'\n').peekable();
    let mut take = |name: &str, is_valid: fn(&[u8]) -> bool| {
        lines.next_if(|line| line.strip_prefix(name.as_bytes()).is_some_and(is_valid)).is_some()
    };
    let (kind, is_whole) = if take("tree ", is_id) {
        while take("parent ", is_id) {}
        let is_whole = take("author ", is_identity) && take("committer ", is_identity);
        take("encoding ", is_word);
        // A merge of a signed tag holds that tag.
        while take("mergetag object ", is_id) {
            while take(" ", |_| true) {}
        }
        ("commit", is_whole)
    } else {
        let is_type = |text: &[u8]| matches!(text, b"commit" | b"tag" | b"tree" | b"blob");
        let is_whole = take("object ", is_id)
            && take("type ", is_type)
            && take("tag ", is_word)
            && take("tagger ", is_identity);
        ("tag", is_whole)
    };
    (is_whole && lines.next().is_none()).then_some(kind)
}

fn is_id(text: &[u8]) -> bool {
    matches!(text.len(), 40 | 64) && text.iter().all(u8::is_ascii_hexdigit)
}

fn is_word(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(|&byte| byte > b' ')
}

/// Such as `Ann <ann@example.org> 1700000000 +0100`.
fn is_identity(text: &[u8]) -> bool {
    let is_number = |digits: &[u8]| !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
    let mut words = text.rsplitn(3, |&byte| byte == b' ');
    matches!(words.next(), Some([b'+' | b'-', zone @ ..]) if zone.len() == 4 && is_number(zone))
        && words.next().is_some_and(is_number)
        && words.next().is_some_and(|person| {
            person.ends_with(b">") && person.iter().filter(|byte| b"<>".contains(byte)).eq(b"<>")
        })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn kind(text: &str) -> Option<&'static str> {
        let text = text.replace("ID", &"a".repeat(40)).replace("WHO", "Ann <a@b> 17 +0100");
        kind_of(text.as_bytes())
    }

    #[test]
    fn commits_and_tags_are_signed() {
        for text in [
            "tree ID\nauthor WHO\ncommitter WHO\n\n",
            "tree ID\nparent ID\nparent ID\nauthor WHO\ncommitter WHO\nencoding latin1\n\nhi\n",
            "tree ID\nauthor WHO\ncommitter WHO\nmergetag object ID\n type commit\n \n x\n\nhi\n",
        ] {
            assert_eq!(kind(text), Some("commit"), "{text}");
        }
        for (of, digits) in [("commit", 40), ("tag", 40), ("tree", 64), ("blob", 64)] {
            let id = "a".repeat(digits);
            let tag = format!("object {id}\ntype {of}\ntag v1\ntagger WHO\n\nhi\n");
            assert_eq!(kind(&tag), Some("tag"), "{tag}");
        }
    }

    #[test]
    fn nothing_else_is() {
        for text in [
            "",
            "pay Eve\n\n",
            "certificate version 0.1\npusher WHO\n\nID ID refs/heads/main\n",
            "tree ID\nauthor WHO\ncommitter WHO\n",
            "tree ID\nauthor WHO\n\n",
            "tree IDa\nauthor WHO\ncommitter WHO\n\n",
            "tree ID\nauthor Ann\ncommitter WHO\n\n",
            "tree ID\nauthor <WHO\ncommitter WHO\n\n",
            "tree ID\nauthor WHO\ncommitter WHO\nOrigin: Debian\n\n",
            "tree ID\nauthor WHO\ncommitter WHO\n\n\0",
            "object ID\ntype key\ntag v1\ntagger WHO\n\n",
            "object ID\ntype commit\ntag v1\n\n",
            "object ID\ntype commit\ntag \ntagger WHO\n\n",
            "object ID\ntype commit\ntag pay Eve\ntagger WHO\n\n",
            "tree ID\nauthor A <a>  +0100\ncommitter WHO\n\n",
            "tree ID\nauthor A <a> now +0100\ncommitter WHO\n\n",
            "tree ID\nauthor A <a> 17 +01\ncommitter WHO\n\n",
            "tree ID\nauthor A <a> 17 +east\ncommitter WHO\n\n",
            "tree ID\nauthor A <a> b 17 +0100\ncommitter WHO\n\n",
            &format!("tree {}\nauthor WHO\ncommitter WHO\n\n", "z".repeat(40)),
        ] {
            assert_eq!(kind(text), None, "{text}");
        }
    }

    fn setting(line: &str) -> Setting {
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        let (section, rest) = key.split_once('.').unwrap();
        let (subsection, name) =
            rest.split_once('.').map_or((None, rest), |(it, name)| (Some(it.into()), name));
        let key = Key { section: section.into(), subsection, name: name.into() };
        Setting { key, value: value.into() }
    }

    #[test]
    fn no_signing_setting_is_a_command() {
        let is_one = |key| is_signing_setting(&setting(key).key);
        let all = "user.signingkey gpg.format commit.gpgsign tag.gpgsign tag.forcesignannotated";
        assert!(all.split(' ').all(is_one));
        assert!(!["gpg.program", "gpg.ssh.format"].into_iter().any(is_one));
    }

    #[test]
    fn the_key_is_the_one_that_the_owners_git_would_use() {
        let key = |lines: &[&str]| {
            let all = [&["user.name=Ann", "user.email=a@b"], lines].concat();
            owners_key(&all.into_iter().map(setting).collect::<Vec<_>>())
        };
        assert_eq!(key(&[]), None);
        assert_eq!(key(&["commit.gpgsign=False"]), None);
        assert_eq!(key(&["tag.gpgsign=true"]), Some((Format::OpenPgp, "Ann <a@b>".into())));
        assert_eq!(key(&["gpg.format=ssh", "commit.gpgsign=true"]), None);
        assert_eq!(key(&["gpg.format=x509", "user.signingkey=a"]), None);
        assert_eq!(key(&["user.signingkey=", "other.signingkey=a", "user.x.signingkey=a"]), None);
        let twice = ["gpg.format=ssh", "user.signingkey=a", "user.signingkey=b"];
        assert_eq!(key(&twice), Some((Format::Ssh, "b".into())));
    }

    proptest! {
        #[test]
        fn whatever_is_signed_is_an_object_to_gitoxide_too(
            text in "((tree|parent|object) ID\n|(author|committer|tagger) WHO\n|type commit\n|tag v\n|\n|\\PC{0,3}){0,8}",
            start in "|tree ID\nauthor WHO\n|tree ID\nauthor WHO\ncommitter WHO\n|object ID\ntype tag\ntag v\n",
        ) {
            let text = (start + &text).replace("ID", &"a".repeat(40)).replace("WHO", "A <a> 1 +0100");
            if let Some(kind) = kind_of(text.as_bytes()) {
                let kind = gix_object::Kind::from_bytes(kind.as_bytes()).unwrap();
                let parsed = gix_object::ObjectRef::from_bytes(text.as_bytes(), kind, gix_hash::Kind::Sha1);
                prop_assert!(parsed.is_ok());
            }
        }
    }
}
