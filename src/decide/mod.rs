//! Every rule, as pure functions: the levels, the policy and the monitor that applies it.

pub mod apply;
pub mod cure;
pub mod label;
pub mod label_fields;
pub mod level;
pub mod monitor;
pub mod paths;
pub mod policy;
pub mod secret;
