//! Entries for files, directories and sockets.

use std::fs::{File, Metadata};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::proposal::Proposal;
use super::{Wish, shared};
use crate::decide::cure;
use crate::decide::label::Label;
use crate::decide::level::Level;
use crate::decide::policy::{Guard, Origin};
use crate::load::config::{self, Entry, PATHS, written_path};
use crate::os::real;
use crate::os::text::printable;

impl Wish<'_> {
    pub(super) fn path(self, path: &Path) -> Result<Proposal> {
        let (written, shown, found) = (self.written(path)?, printable(path), metadata(path));
        let is_dir = found.as_ref().is_some_and(Metadata::is_dir);
        let class = self.policy.classify_entry(path, is_dir);
        let (now, rule, level) = (class.label(), class.rule, self.level());
        ensure!(
            self.given.is_some() || level < now.level,
            "{shown} is {now} by {rule}; to change that, give a level"
        );
        ensure!(
            !matches!(rule.origin, Origin::Implied(_)) && class.guard != Guard::Hidden,
            "{shown} is {now} whatever the rules say: {rule}"
        );
        // The owner's rule for this place may be spelled another way, and two would conflict.
        let own = self.policy.path_rules().into_iter().find(|(place, _)| place == path);
        let own = own.map(|(_, rule)| rule).filter(|rule| rule.origin.is_stated());
        let key = own.and_then(|rule| rule.key.as_deref()).map_or(written, str::to_owned);

        let what = match found {
            Some(_) if is_dir => format!("The directory {shown}, with all below it,"),
            Some(_) => format!("The file {shown}"),
            None => format!("{shown} does not exist yet. It"),
        };
        let new = Label { level, ..now };
        let effect = if level < now.level {
            format!("Sessions at {new} can then read it, and send it wherever {new} data may go.")
        } else {
            format!("Sessions can then put {new} data there.")
        };
        let is_credential = rule.origin == Origin::BuiltIn && rule.key.is_some();
        let warning = if level < now.level && is_credential {
            Some("such a place holds keys or passwords, and an agent can print what it can read.")
        } else if level > now.level && now.level == Level::Public {
            Some("a program that publishes what is there knows nothing of this rule.")
        } else {
            None
        };
        let opens = format!("{what} becomes {new}. It is now {now}, by {rule}.\n{effect}");
        let proposal = Proposal::new(Entry::new(PATHS, key, level), opens);
        Ok(Proposal { place: Some(path.into()), ..proposal }.warn(warning.map(Into::into)))
    }

    pub(super) fn area(self, path: &Path, is_private: bool) -> Result<Proposal> {
        let (written, shown) = (self.written(path)?, printable(path));
        ensure!(
            !written.ends_with('*'),
            "a final `*` is a pattern here, so no entry names {shown}"
        );
        let (section, opens, warning) = if is_private {
            let opens = "in a copy that belongs to the session. Yours stays as it is.";
            ("private", opens, None)
        } else {
            let opens = "itself, by the usual rules of level. Under `enter` it stays private.";
            (
                "writable",
                opens,
                Some("your own programs may run or obey what a session puts there."),
            )
        };
        let entry = Entry::item(["taintfs", section], written);
        let proposal = Proposal::new(entry, format!("A run may write {shown} {opens}"));
        Ok(Proposal { place: Some(path.into()), ..proposal }.warn(warning.map(Into::into)))
    }

    pub(super) fn socket(self, path: &Path) -> Result<Proposal> {
        let (written, level) = (self.written(path)?, self.level());
        let opens = format!(
            "Sessions may send {level} data to this socket, with your rights, and what it answers \
             counts as {level}."
        );
        let warning = cure::granted_by(path).map(|grant| {
            format!(
                "this socket grants {grant}, so no rule would hold. `taintfs check` will object."
            )
        });
        let mut proposal =
            Proposal::new(Entry::new(["taintfs", "sockets"], &written, level), opens);
        if !self.here.compartments.is_empty() {
            let Proposal { entries, opens, .. } = shared(&format!("socket:{written}"));
            proposal.entries.extend(entries);
            proposal.warnings.push(opens);
        }
        Ok(Proposal { place: Some(path.into()), ..proposal }.warn(warning))
    }

    fn written(self, path: &Path) -> Result<String> {
        ensure_no_symlink(path)?;
        written_path(path, self.policy.home())
            .with_context(|| format!("a policy is UTF-8, and {} is not", printable(path)))
    }
}

pub(super) fn metadata(path: &Path) -> Option<Metadata> {
    File::from(real::open(path).ok()?).metadata().ok()
}

/// A rule covers what a symlink leads to, and a session may have made the symlink.
pub fn ensure_no_symlink(path: &Path) -> Result<()> {
    let shown = printable(path);
    let real = config::shown_path(path).with_context(|| format!("cannot examine {shown}"))?;
    if real != path {
        bail!("{shown} leads to {}; if you mean that place, name it", printable(real));
    }
    Ok(())
}

/// A rule that gives nothing a level. While it is in force, no session can put a symlink at or above `path`.
pub fn pin(path: &Path, home: &Path) -> Option<Entry> {
    Some(Entry::new(PATHS, written_path(&path.join(".taintfs-pin"), home)?, Level::Restricted))
}
