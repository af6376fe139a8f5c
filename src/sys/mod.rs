//! The only unsafe code: thin wrappers, a file for each topic.

#![allow(unsafe_code)]

pub mod child;
pub mod disposition;
pub mod inherited;
pub mod loopback;
pub mod mount_attributes;
