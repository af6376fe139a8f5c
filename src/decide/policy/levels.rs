//! The rules that give files their levels, in a form that another process can be sent.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::{Policy, Rule};
use crate::decide::label::Compartments;
use crate::decide::level::Level;

#[derive(Debug, Serialize, Deserialize)]
pub struct LevelRules {
    default: Level,
    home: OsString,
    paths: Vec<(OsString, Rule)>,
    names: Vec<(Vec<u8>, Rule)>,
    compartments: Vec<(OsString, Option<Compartments>)>,
}

impl LevelRules {
    pub fn of(policy: &Policy) -> Self {
        let path = |(path, rule): (std::path::PathBuf, &Rule)| (path.into(), rule.clone());
        let name = |(name, rule): (&[u8], &Rule)| (name.to_vec(), rule.clone());
        Self {
            default: policy.default_level(),
            home: policy.home().into(),
            paths: policy.path_rules().into_iter().map(path).collect(),
            names: policy.name_rules().into_iter().map(name).collect(),
            compartments: policy
                .compartment_places()
                .into_iter()
                .map(|(path, set)| (path.into(), set))
                .collect(),
        }
    }

    /// A policy that gives every path the same label as the original, and has no guards, zones or gates.
    pub fn to_policy(&self) -> Policy {
        let mut builder = Policy::builder(self.default, &self.home);
        for (path, rule) in &self.paths {
            builder.set_implied_rule(path.as_ref(), rule.clone());
        }
        for (name, rule) in &self.names {
            builder.set_name_rule(name, rule.clone());
        }
        for (path, compartments) in &self.compartments {
            match compartments {
                Some(compartments) => builder.add_compartments(&path.into(), *compartments),
                None => builder.add_compartment_parent(&path.into()),
            }
        }
        builder.build()
    }
}
