//! The rules for channels.

use super::accepted;
use crate::decide::label::Ceiling;
use crate::decide::level::Level;
use crate::decide::policy::{Channel, Policy};

pub const MAX_RECIPIENT: usize = 254;

/// A list, or a name with padding, would reach a listed recipient without matching its entry.
pub fn is_one_recipient(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"@#!+-_.:=".contains(&byte);
    (1..=MAX_RECIPIENT).contains(&name.len()) && name.bytes().all(allowed)
}

/// The ceiling of a run whose output goes to the channel.
pub fn ceiling(policy: &Policy, channel: &Channel) -> Ceiling {
    Ceiling(accepted(channel.level, channel.is_shared || !policy.has_compartments()))
}

/// The highest level that may be sent, and the entry of `user_classifications` that lowers it.
///
/// Services differ in whether letter case, or a sign such as `@` or `+`, tells two names apart. Here
/// neither does, and the lowest entry that could mean the recipient counts.
pub fn level<'c>(channel: &'c Channel, recipient: Option<&str>) -> (Level, Option<&'c str>) {
    let bare = |name: &str| name.trim_matches(['@', '#', '+', '.']).to_ascii_lowercase();
    let recipient = recipient.map(bare);
    let matching = channel.recipients.iter().filter(|(listed, _)| Some(bare(listed)) == recipient);
    match matching.min_by_key(|(_, level)| **level) {
        Some((listed, &level)) if level < channel.level => (level, Some(listed)),
        _ => (channel.level, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Level::{Confidential, Internal, Public, Restricted};

    #[test]
    fn a_recipient_can_only_lower_the_level() {
        let listed = [("@Ann", Internal), ("ann", Public), ("bob", Internal), ("boss", Restricted)];
        let recipients = listed.map(|(name, level)| (name.to_owned(), level)).into();
        let channel = Channel {
            level: Confidential,
            recipients,
            deliver: None,
            is_shared: false,
            rule: "".into(),
        };
        assert_eq!(level(&channel, Some("@Ann")), (Public, Some("ann")));
        assert_eq!(level(&channel, Some("+BOB")), (Internal, Some("bob")));
        for recipient in [None, Some("boss"), Some("other")] {
            assert_eq!(level(&channel, recipient), (Confidential, None));
        }
    }

    #[test]
    fn a_recipient_is_one_name() {
        assert!(is_one_recipient("ann+work@a.example"));
        for name in ["", "ann,bob", "ann ", "ann\n", "аnn", &"a".repeat(MAX_RECIPIENT + 1)] {
            assert!(!is_one_recipient(name), "{name:?}");
        }
    }
}
