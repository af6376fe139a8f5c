//! Which files a git repository holds copies of. Git is never run, and no ref is consulted: every
//! commit, tree and index that is there counts.
//!
//! A session's server keeps what is known in [`Repositories`]. To learn more it starts a reader, a
//! process of its own, so that a hostile repository can crash or exhaust nothing else:
//!
//! 1. [`work_trees`] finds the places whose rules the repository's paths are judged by.
//! 2. [`listing`] lists its objects, and [`record`] says which of them were read before.
//! 3. [`scan`] reads the others from the [`database`], and [`unnamed`] judges the blobs with no name.
//! 4. [`copies`] turns what was found, now and earlier, into the reply.

mod cache;
mod copies;
mod database;
mod disk;
mod index;
mod listing;
mod locate;
mod message;
mod reader;
mod record;
mod scan;
mod staged;
mod supervise;
mod unnamed;
mod work_trees;

pub use cache::Repositories;
pub use index::Index;
pub use message::Staged;
pub use staged::MAX_BYTES;
pub use supervise::serve_reader;
