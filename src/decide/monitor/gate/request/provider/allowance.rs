//! Which of a provider's features one request may use.

use crate::decide::label::Label;
use crate::decide::policy::Feature;
use crate::os::text::printable;

/// How much of a name that the session chose goes into a message.
const MAX_QUOTED_CHARACTERS: usize = 120;

#[derive(Clone, Copy)]
pub(super) struct Allowance<'a> {
    pub taint: Label,
    /// The host's `features`.
    pub features: &'a [String],
    /// The provider may keep this part of the request, and a session at a higher level may continue it.
    pub is_kept: bool,
}

impl Allowance<'_> {
    pub fn is_public(self) -> bool {
        self.taint == Label::PUBLIC
    }

    pub fn allows(self, feature: Feature) -> bool {
        let is_free_at_public = match feature {
            // What these read may be of any level.
            Feature::Tool(_) | Feature::Files => false,
            Feature::UrlSources => true,
            _ => !self.is_kept,
        };
        (self.is_public() && is_free_at_public) || self.lists(feature)
    }

    fn lists(self, feature: Feature) -> bool {
        self.features.iter().any(|word| Feature::parse(word) == Some(feature))
    }

    /// `what` is the field or tool that asks for the feature.
    pub fn require(self, feature: Feature, what: &str) -> Result<(), String> {
        if self.allows(feature) {
            return Ok(());
        }
        let (what, taint) = (quoted(what), self.taint);
        let harm = match feature {
            Feature::Tool(_) => "is not a tool that taintfs knows".to_owned(),
            Feature::Files => "uses the provider's storage, which all levels share".to_owned(),
            _ if self.is_public() => "would be stored, and could be used above PUBLIC".to_owned(),
            Feature::Project(_) => format!("is a project whose owner could log {taint} data"),
            _ => format!("could make the provider pass {taint} data to a third party"),
        };
        let word = quoted(&feature.to_string());
        Err(format!("{what} {harm}; the owner can add {word} to this host's `features`"))
    }
}

pub(super) fn quoted(text: &str) -> String {
    format!("`{}`", printable(text.chars().take(MAX_QUOTED_CHARACTERS).collect::<String>()))
}
