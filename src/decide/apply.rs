//! The rule for `taintfs apply`, which writes a session's data to the real tree on the owner's word.
//!
//! The owner's word lifts what only keeps a run from planting code: holds, and read-only or private
//! places. It never lifts the lattice or a guard. No ceiling applies, since the session reads nothing.

use std::path::Path;

use crate::decide::label::Label;
use crate::decide::monitor::{
    Cause, Kind, Objection, Place, Presence, Reason, Subject, Verdict, is_masked_version,
    is_public, presence,
};
use crate::decide::policy::{Class, Guard, Policy, Zone};
use crate::os::text::printable;

/// What is at a real path before and after. `None` stands for nothing.
#[derive(Clone, Copy, Debug)]
pub struct Replacement<'a> {
    pub path: &'a Path,
    pub old: Option<Kind>,
    pub new: Option<Kind>,
}

impl Subject {
    pub fn apply(self, policy: &Policy, Replacement { path, old, new }: Replacement) -> Verdict {
        let is_dir = |kind| kind == Some(Kind::Directory);
        let class = policy.classify_entry(path, is_dir(old) || is_dir(new));
        let guarded = match class.guard {
            Guard::Frozen | Guard::Hidden => true,
            Guard::Pinned => old.is_some() || !is_dir(new),
            // A symlink here would change what a rule covers at the next load.
            Guard::None => class.on_rule_path && new == Some(Kind::Symlink),
        };
        if guarded {
            return Err(Objection::Deny(Reason::Guarded, cause(path, class.label(), &class)));
        }
        let is_seen = presence(policy, Place { is_dir: is_dir(old), ..Place::real(path) })
            == Presence::Real
            && !is_masked_version(policy, path);
        if old.is_some() && !is_seen {
            return Err(Objection::Deny(Reason::Unseen, cause(path, class.label(), &class)));
        }
        self.write_real(path, &class)?;
        match path.parent() {
            // Adding or removing a name is a write to its directory too.
            Some(dir) if old != new => self.write_real(dir, &policy.classify_entry(dir, true)),
            _ => Ok(()),
        }
    }

    fn write_real(self, path: &Path, class: &Class) -> Verdict {
        if class.zone != Zone::System && !is_public(class) {
            return self.write(class.label(), || cause(path, class.label(), class));
        }
        let rule = "sessions read installed programs and the system's files as PUBLIC";
        self.write(Label::PUBLIC, || Cause {
            rule: rule.into(),
            ..cause(path, Label::PUBLIC, class)
        })
    }
}

fn cause(path: &Path, label: Label, class: &Class) -> Cause {
    Cause { object: printable(path), label, rule: class.rule.to_string() }
}

#[cfg(test)]
mod tests {
    use crate::decide::level::Level::{Confidential, Internal, Public, Restricted};

    use super::*;
    use crate::decide::policy::{Area, Purpose};

    #[test]
    fn the_lattice_and_the_guards_hold() {
        let mut builder = Policy::builder(Internal, Path::new("/home/u"))
            .rule("/public", Public)
            .rule("/public/key", Restricted)
            .rule("/clients", Confidential)
            .guard(Path::new("/conf/policy"), Guard::Frozen)
            .guard(Path::new("/state"), Guard::Hidden)
            .area(Path::new("/usr"), Area::System)
            .area(Path::new("/dot"), Area::Dot);
        builder.set_purpose(&"/tools".into(), Purpose::Public);
        let policy = builder.build();
        let (file, dir, link) = (Some(Kind::Other), Some(Kind::Directory), Some(Kind::Symlink));
        let (down, guarded) = (Some(Reason::WriteDown), Some(Reason::Guarded));
        for (taint, path, old, new, refusal) in [
            (Public, "/public/f", None, file, None),
            (Internal, "/public/f", file, file, down),
            (Internal, "/public/f", file, None, down),
            (Internal, "/clients/f", None, link, None),
            (Restricted, "/public/key", file, file, None),
            (Restricted, "/public/key", None, file, down),
            (Restricted, "/public/key", file, None, down),
            (Internal, "/dot/f", file, file, None),
            (Public, "/usr/bin/f", None, file, None),
            (Internal, "/usr/bin/f", None, file, down),
            (Public, "/tools/f", None, file, None),
            (Internal, "/tools/f", None, file, down),
            (Public, "/conf/policy", file, file, guarded),
            (Public, "/state/f", None, file, guarded),
            (Public, "/conf", None, dir, None),
            (Public, "/conf", None, file, guarded),
            (Public, "/conf", dir, None, guarded),
            (Public, "/clients", None, link, guarded),
        ] {
            let replacement = Replacement { path: Path::new(path), old, new };
            let reason = match Subject::new(taint, Public).apply(&policy, replacement) {
                Ok(()) => None,
                Err(Objection::Deny(reason, _)) => Some(reason),
                Err(other) => panic!("{other:?}"),
            };
            assert_eq!(reason, refusal, "{taint} {replacement:?}");
        }
    }
}
