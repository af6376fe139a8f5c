//! Which of the kernel's nodes is the view's root.
//!
//! The kernel makes node 1 before it knows that the server has ACLs, and so never caches that node's.
//! Each path through it then costs a request, unless the caller owns it. In a run that would be every
//! absolute path. So there node 1 only holds a second node for the same directory, under any name,
//! and the run makes that its root.

use std::time::Duration;

use fuser::INodeNo;

use crate::enforce::vfs::{Attributes, Entry, ROOT, ViewKind};

const SECOND: INodeNo = INodeNo(u64::MAX);

#[derive(Clone, Copy)]
pub struct Root(INodeNo);

impl Root {
    pub fn of(kind: ViewKind) -> Self {
        Self(if matches!(kind, ViewKind::Run { system: false, .. }) {
            SECOND
        } else {
            INodeNo::ROOT
        })
    }

    /// Whether every name in `parent` leads to the root.
    pub fn is_held_by(self, parent: INodeNo) -> bool {
        parent == INodeNo::ROOT && self.0 == SECOND
    }

    /// The entry that leads to the root. The kernel then asks for the attributes again, and gets the
    /// root's usual inode number.
    pub fn entry(attributes: Attributes) -> Entry {
        let attributes = Attributes { node: SECOND.0, ttl: Duration::ZERO, ..attributes };
        Entry { attributes, ttl: Duration::ZERO }
    }

    /// The kernel's number for a node.
    pub fn outward(self, node: u64) -> INodeNo {
        if node == ROOT { self.0 } else { INodeNo(node) }
    }
}

/// The node that the kernel means by a number.
pub fn inward(number: INodeNo) -> u64 {
    if number == SECOND { ROOT } else { number.0 }
}
