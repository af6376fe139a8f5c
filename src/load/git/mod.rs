//! What git would run or obey, read from its files with gitoxide's parsers. Git itself is never run,
//! since it would obey them.

pub mod config;
pub mod files;
mod index;
mod judge;
mod layout;
mod pins;
mod references;
mod remotes;
mod ssh_hosts;
mod work_tree;

pub use index::entries_only;
pub use judge::{Landing, MAX_INDEX, Versions, hash_of, judge, judge_directory, size_limit};
pub use layout::RealLayout;
pub use remotes::remote_urls;
pub use ssh_hosts::ssh_hosts;
pub use work_tree::{git_dirs_of, work_tree_of};
