//! taintfs keeps an agent from moving what it has read to a less protected place.
//!
//! [`decide`] holds every rule. Each group imports only from those before it: [`os`], [`decide`],
//! [`load`], [`enforce`], [`serve`], [`tools`].

#![deny(unsafe_code)]
#![warn(clippy::undocumented_unsafe_blocks)]
#![cfg_attr(
    not(test),
    deny(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::todo,
        clippy::unreachable
    )
)]

pub mod decide;
pub mod enforce;
pub mod load;
pub mod os;
pub mod serve;
pub mod tools;
