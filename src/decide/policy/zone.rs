//! How a run shows a path. The deepest [`Area`] above the path decides.

use super::Node;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Zone {
    #[default]
    Ordinary,
    /// Read-only. The monitor counts what is world-readable here as PUBLIC.
    System,
    /// Read-only, since the owner's shell runs it later.
    Dot,
    /// A copy-on-write view that belongs to the session.
    Private,
}

/// What a place is, with all below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// [`Zone::System`], except where a `**/` rule, or a rule at or below this place, covers the path.
    System,
    /// A shell start-up file: [`Zone::System`], or [`Zone::Dot`] if any rule covers it.
    StartUp,
    /// [`Zone::Ordinary`], and each of its `.*` entries is a [`Area::Dot`].
    Home,
    /// [`Zone::Dot`], unless it lies in a system, private or writable place.
    Dot,
    Private,
    /// [`Zone::Ordinary`].
    Writable,
}

/// The area in force while a path is walked from the root.
#[derive(Default)]
pub(super) struct Walk {
    area: Option<Area>,
    depth: usize,
    at_stem: bool,
}

impl Walk {
    /// Steps from `parent` to its entry `name`. Either node is `None` when off the trail.
    pub(super) fn enter(
        &mut self,
        parent: Option<&Node>,
        name: &[u8],
        node: Option<&Node>,
        depth: usize,
    ) {
        self.at_stem = false;
        let mut area = node.and_then(|node| node.area);
        if let Some(parent) = parent {
            let stems = parent.private_stems.iter().filter(|stem| name.starts_with(stem));
            let longest = stems.map(|stem| stem.len()).max();
            // The stems that take in every entry, or every dot entry, name none of them.
            self.at_stem = longest > Some(1);
            let is_dot = parent.area == Some(Area::Home) && name.starts_with(b".");
            area = area.or(longest.map(|_| Area::Private)).or(is_dot.then_some(Area::Dot));
        }
        let is_ordinary = matches!(self.area, None | Some(Area::Home));
        if area.is_some_and(|area| area != Area::Dot || is_ordinary) {
            (self.area, self.depth) = (area, depth);
        }
        let is_classified = |node: &Node| {
            node.rule.is_some() || node.has_compartment_children || !node.compartments.is_empty()
        };
        if self.area == Some(Area::System) && node.is_some_and(is_classified) {
            (self.area, self.depth) = (None, depth);
        }
    }

    pub(super) fn is_at_stem(&self) -> bool {
        self.at_stem
    }

    /// The zone and the depth of its root, given which kinds of rule cover the path.
    pub(super) fn finish(self, by_prefix: bool, by_name: bool) -> (Zone, usize) {
        let zone = match self.area {
            Some(Area::System) if by_name => Zone::Ordinary,
            Some(Area::StartUp) if by_prefix || by_name => Zone::Dot,
            Some(Area::System | Area::StartUp) => Zone::System,
            Some(Area::Dot) => Zone::Dot,
            Some(Area::Private) => Zone::Private,
            Some(Area::Home | Area::Writable) | None => Zone::Ordinary,
        };
        (zone, self.depth)
    }
}
