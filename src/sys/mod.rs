//! The only unsafe code: thin wrappers, a file for each topic.

#![allow(unsafe_code)]

pub mod disposition;
pub mod inherited;
