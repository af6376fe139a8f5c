//! Git's fetches, pushes and signatures, made outside the run with the owner's keys.
//!
//! A session names a repository, and the gate finds it in the policy. The programs that then run get
//! their arguments from the policy and their settings from the owner. The session gives them only git's
//! wire protocol, or a commit or tag to sign.

mod connect;
mod error;
mod gate;
mod mirror;
mod outside;
mod owner;
mod packet;
mod push;
mod sign;
mod transfer;

pub use error::Error;
pub use gate::{Connect, Gate, Loan};
pub use owner::Owner;
pub use sign::Sign;
