//! The only unsafe code: thin wrappers, a file for each topic.

#![allow(unsafe_code)]

pub mod child;
pub mod disposition;
pub mod inherited;
pub mod lock;
pub mod loopback;
pub mod memory;
pub mod mount_attributes;
pub mod reactor;
pub mod redirect;
pub mod setting;
pub mod shared_counter;
pub mod shared_mapping;
