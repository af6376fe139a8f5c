//! A label as two fields of a JSON object, for `#[serde(flatten, with = "...")]`.
//!
//! The level keeps the field that it had before there were compartments, so older records still parse.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::label::{Ceiling, Compartments, Label};
use super::level::Level;

macro_rules! fields {
    ($(#[$about:meta])* $name:ident: $type:ty, $fields:item, $to:expr, $from:expr) => {
        $(#[$about])*
        pub mod $name {
            use super::*;

            #[derive(Serialize, Deserialize)]
            $fields

            pub fn serialize<S: Serializer>(value: &$type, serializer: S) -> Result<S::Ok, S::Error> {
                let to: fn($type) -> Fields = $to;
                to(*value).serialize(serializer)
            }

            pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<$type, D::Error> {
                Fields::deserialize(deserializer).map($from)
            }
        }
    };
}

fields! {
    /// `taint` and `compartments`.
    taint: Label,
    struct Fields {
        taint: Level,
        #[serde(default)]
        compartments: Compartments,
    },
    |Label { level, compartments }| Fields { taint: level, compartments },
    |Fields { taint, compartments }| Label { level: taint, compartments }
}

fields! {
    /// `taint`, and `compartments` if there are any. An older record is thus written again byte for byte.
    stored_taint: Label,
    struct Fields {
        taint: Level,
        #[serde(default, skip_serializing_if = "Compartments::is_empty")]
        compartments: Compartments,
    },
    |Label { level, compartments }| Fields { taint: level, compartments },
    |Fields { taint, compartments }| Label { level: taint, compartments }
}

fields! {
    /// `ceiling`, and `ceiling_compartments` unless it allows them all.
    ceiling: Ceiling,
    struct Fields {
        ceiling: Level,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ceiling_compartments: Option<Compartments>,
    },
    |Ceiling(Label { level, compartments })| Fields {
        ceiling: level,
        ceiling_compartments: Some(compartments).filter(|set| *set != Compartments::ALL),
    },
    |Fields { ceiling, ceiling_compartments }| {
        Ceiling(Label { level: ceiling, compartments: ceiling_compartments.unwrap_or(Compartments::ALL) })
    }
}

fields! {
    /// `level`, and `object_compartments` if there are any.
    object: Option<Label>,
    struct Fields {
        level: Option<Level>,
        #[serde(default, skip_serializing_if = "Compartments::is_empty")]
        object_compartments: Compartments,
    },
    |label| Fields {
        level: label.map(|label| label.level),
        object_compartments: label.map(|label| label.compartments).unwrap_or_default(),
    },
    |Fields { level, object_compartments }| level.map(|level| Label { level, compartments: object_compartments })
}
