//! What a session read, changed and sent: its activity record and its log, put together for the owner.

mod events;
mod files;
mod fold;
pub mod html;
mod model;
mod parties;
pub mod since;
pub mod text;

pub use model::{Inputs, Report};
