//! The only code that touches the real tree and the upper layer.
//!
//! It looks at names and attributes freely. To release data or change anything it needs a
//! [`Permit`](crate::enforce::session::Permit), and each action's question to the monitor stands beside its
//! system calls. It works through descriptors and never follows a symlink.

mod audible;
mod case;
mod contents;
mod context;
mod copy_up;
mod data;
mod deposit;
mod dir;
mod file;
mod find;
mod link_search;
mod links;
mod list;
mod lock;
mod meta;
mod namespace;
mod object;
mod owner;
mod placeholder;
mod position;
mod private;
mod rename;
mod scan;
mod spelling;
mod stat;
mod stream;
mod unshare;

use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

pub use copy_up::CopyUp;
pub use data::{Open, Read, Write};
pub use deposit::{Deposit, Plan, Rewrite};
pub use dir::{ChildPath, Dir, EntryStat};
pub use file::{File, FilePaths};
pub use find::Find;
pub use link_search::LinkSearch;
pub use list::List;
pub use lock::{Lock, LockKind, Locker};
pub use meta::{Change, Changes, Fetched, Follow, Inspect};
pub use namespace::{Link, Make, New, Remove, Tmpfile};
pub use object::Object;
pub use owner::{Creator, ViewKind};
pub use placeholder::{Derive, Filling};
pub use position::descriptor_limit;
pub use rename::Rename;
pub use scan::Listed;
pub use stat::{Identity, Stat};
pub use stream::{ReadStream, WriteStream};
pub use unshare::Unshare;

use crate::load::git::RealLayout;

type Result<T> = rustix::io::Result<T>;

pub struct Store {
    shared: Arc<dir::Shared>,
    /// The mount of the upper layer.
    upper_mount: Option<u32>,
    drafts: copy_up::Drafts,
    owners: owner::Owners,
}

impl Store {
    pub fn new(
        kind: ViewKind,
        private: Option<OwnedFd>,
        drafts: PathBuf,
        layout: Arc<RealLayout>,
    ) -> Result<Self> {
        Ok(Self {
            upper_mount: private
                .as_ref()
                .map(Stat::of)
                .transpose()?
                .map(|stat| stat.identity.mount),
            shared: dir::Shared::new(private, layout),
            drafts: copy_up::Drafts::at(drafts),
            owners: owner::Owners::new(kind),
        })
    }

    /// Whether the real filesystem allows the server more than it would this caller.
    pub fn has_more_rights_than(&self, caller: Creator) -> bool {
        self.owners.has_more_rights_than(caller)
    }
}

fn errno(error: std::io::Error) -> rustix::io::Errno {
    rustix::io::Errno::from_io_error(&error).unwrap_or(rustix::io::Errno::IO)
}
