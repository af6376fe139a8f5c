//! The operating system, beneath every rule: system calls, mounts, the real tree and names as text.

pub mod fsnotify;
pub mod ipc;
pub mod mounts;
pub mod process;
pub mod real;
pub mod sys;
pub mod text;
