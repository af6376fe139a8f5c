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
}

impl Allowance<'_> {
    pub fn is_public(self) -> bool {
        self.taint == Label::PUBLIC
    }

    pub fn allows(self, feature: Feature) -> bool {
        // Nothing is known of what an unknown tool can read, so not even PUBLIC may have it.
        (self.is_public() && !matches!(feature, Feature::Tool(_))) || self.lists(feature)
    }

    pub fn lists(self, feature: Feature) -> bool {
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
            Feature::Project(_) => format!("is a project whose owner could log {taint} data"),
            Feature::Files => format!("would use the provider's storage with {taint} data"),
            _ => format!("could make the provider pass {taint} data to a third party"),
        };
        Err(format!("{what} {harm}; {}", cure(feature)))
    }
}

pub(super) fn cure(feature: Feature) -> String {
    format!("the owner can add {} to this host's `features`", quoted(&feature.to_string()))
}

pub(super) fn quoted(text: &str) -> String {
    format!("`{}`", printable(text.chars().take(MAX_QUOTED_CHARACTERS).collect::<String>()))
}
