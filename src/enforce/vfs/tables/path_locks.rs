//! Keeping a request's paths still while it goes from node numbers to files.
//!
//! A rename changes a name on disk and then in the node table, and a request that ran between the two
//! would lose its file. So each request locks the nodes or dentries that it uses, and a rename or
//! copy-up locks its dentries exclusively, with all that lies below them. Nothing else conflicts, so a
//! request that hangs on one disk holds up only the renames of what is above it.
//!
//! These locks keep the table true. They are no part of enforcement, since anything outside can move a
//! file at any time.

use std::ffi::OsStr;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use parking_lot::{Condvar, Mutex};

use super::nodes::{Dentry, Nodes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Node(u64),
    /// A parent and the hash of a name in it, whether or not anything is there.
    Dentry(u64, u64),
}

impl Scope {
    pub fn dentry(parent: u64, name: &OsStr) -> Self {
        Self::Dentry(parent, FixedState::default().hash_one(name))
    }

    fn contains(self, other: Self, nodes: &Nodes) -> bool {
        let (Self::Node(start) | Self::Dentry(start, _)) = other;
        let Self::Dentry(parent, _) = self else { return self == other };
        let is_it =
            |dentry: &Dentry| dentry.parent == parent && Self::dentry(parent, &dentry.name) == self;
        self == other || nodes.dentries(start).any(|dentry| nodes.upwards_from(dentry).any(is_it))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Claim {
    scopes: [Scope; 2],
    exclusive: bool,
}

impl Claim {
    fn excludes(&self, other: &Self, nodes: &Nodes) -> bool {
        let contains =
            |outer: &Scope| other.scopes.iter().any(|inner| outer.contains(*inner, nodes));
        self.exclusive && self.scopes.iter().any(contains)
    }
}

/// Shared claims never wait for an exclusive one that is itself waiting.
#[derive(Default)]
pub struct PathLocks {
    claims: Mutex<Vec<Claim>>,
    released: Condvar,
}

/// Proof that a request's paths are locked.
#[must_use]
pub struct PathGuard<'a>(&'a PathLocks, Claim);

impl PathLocks {
    pub fn lock(&self, scopes: [Scope; 2], exclusive: bool, nodes: &Mutex<Nodes>) -> PathGuard<'_> {
        let claim = Claim { scopes, exclusive };
        let mut claims = self.claims.lock();
        self.released.wait_while(&mut claims, |claims| conflicts(claims, &claim, nodes));
        claims.push(claim);
        PathGuard(self, claim)
    }

    pub fn try_lock(
        &self,
        scopes: [Scope; 2],
        exclusive: bool,
        nodes: &Mutex<Nodes>,
    ) -> Option<PathGuard<'_>> {
        let claim = Claim { scopes, exclusive };
        let mut claims = self.claims.lock();
        (!conflicts(&claims, &claim, nodes)).then(|| {
            claims.push(claim);
            PathGuard(self, claim)
        })
    }
}

fn conflicts(claims: &[Claim], new: &Claim, nodes: &Mutex<Nodes>) -> bool {
    claims.iter().filter(|old| old.exclusive || new.exclusive).any(|old| {
        let nodes = nodes.lock();
        old.excludes(new, &nodes) || new.excludes(old, &nodes)
    })
}

impl Drop for PathGuard<'_> {
    fn drop(&mut self) {
        let mut claims = self.0.claims.lock();
        if let Some(index) = claims.iter().position(|claim| *claim == self.1) {
            claims.swap_remove(index);
        }
        self.0.released.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::super::nodes::tests::tree;
    use super::*;

    #[test]
    fn a_rename_conflicts_only_with_what_it_moves() {
        // Node 10 is /a, 11 is /a/b, 12 is /a/b/f and also /c/g, and 13 is /c.
        let nodes = Mutex::new(tree());
        let dentry = |parent, name: &str| Scope::dentry(parent, name.as_ref());
        for (renamed, used, exclusive, conflict) in [
            (dentry(1, "a"), Scope::Node(10), false, true),
            (dentry(1, "a"), Scope::Node(12), false, true),
            (dentry(1, "c"), Scope::Node(12), false, true),
            (dentry(1, "a"), dentry(11, "absent"), false, true),
            (dentry(11, "f"), dentry(11, "f"), false, true),
            (dentry(11, "f"), dentry(1, "a"), true, true),
            (Scope::Node(12), Scope::Node(12), false, true),
            (dentry(1, "a"), Scope::Node(13), false, false),
            (dentry(1, "a"), Scope::Node(1), false, false),
            (dentry(11, "f"), dentry(11, "other"), true, false),
            (dentry(11, "f"), dentry(1, "a"), false, false),
        ] {
            let locks = PathLocks::default();
            let claims = [([renamed; 2], true), ([used; 2], exclusive)];
            for [first, second] in [claims, [claims[1], claims[0]]] {
                let guard = locks.lock(first.0, first.1, &nodes);
                let refused = locks.try_lock(second.0, second.1, &nodes).is_none();
                assert_eq!(refused, conflict, "{first:?} then {second:?}");
                drop(guard);
                assert!(locks.try_lock(second.0, second.1, &nodes).is_some());
            }
        }
    }
}
