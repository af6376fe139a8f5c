//! What may go into a placeholder, and when the owner's file takes the place of a session's copy.

use std::path::{Path, PathBuf};

use super::gate::signing::is_signing_setting;
use super::project::is_public;
use super::{Key, Monitor, Objection, Place, Presence, Verdict, presence};
use crate::decide::label::Label;
use crate::decide::policy::key_files::Role;
use crate::decide::policy::{Origin, Policy, Purpose, TEMPLATE_ENDINGS, Zone};

/// The keys of git's configuration that say who the owner is or how git should behave, and that can
/// hold no address, command or secret.
const HARMLESS_SETTINGS: [(&str, &[&str]); 13] = [
    ("user", &["name", "email", "useconfigonly"]),
    ("author", &["name", "email"]),
    ("committer", &["name", "email"]),
    ("init", &["defaultbranch"]),
    ("core", &["autocrlf", "eol", "safecrlf", "quotepath", "whitespace"]),
    ("color", &["ui"]),
    ("diff", &["algorithm", "colormoved", "renames"]),
    ("fetch", &["prune"]),
    ("merge", &["conflictstyle", "ff"]),
    ("pull", &["ff", "rebase"]),
    ("push", &["autosetupremote", "default", "followtags"]),
    ("rebase", &["autosquash", "autostash", "updaterefs"]),
    ("rerere", &["enabled"]),
];

/// Whether a session of any label may have this setting of the owner's.
pub fn is_harmless_user_setting(key: &Key) -> bool {
    let is_listed = |(section, names): &(&str, &[&str])| {
        *section == key.section && names.contains(&key.name.as_str())
    };
    is_signing_setting(key) || (key.subsection.is_none() && HARMLESS_SETTINGS.iter().any(is_listed))
}

/// Whether a session of any label may have the contents of this file.
pub fn is_harmless_file(policy: &Policy, path: &Path) -> bool {
    let class = policy.classify(path);
    is_public(&class) || class.label() == Label::PUBLIC
}

/// Whether taintfs may follow these symlinks to one of the owner's files. The session could have made
/// any that lies in its project.
pub fn are_owners_links(policy: &Policy, links: &[PathBuf]) -> bool {
    policy.project().is_none_or(|project| !links.iter().any(|link| project.holds(link)))
}

/// The patterns of the names that have placeholders, each with whether its templates are exempt.
pub fn placeholder_names(policy: &Policy) -> Vec<(&[u8], bool)> {
    let Some(project) = policy.project() else { return Vec::new() };
    let above =
        policy.name_rules().into_iter().filter(|(_, rule)| rule.level > project.label.level);
    above.map(|(name, rule)| (name, rule.origin == Origin::BuiltIn)).collect()
}

/// Where the template of a file may be, the most usual place first.
pub fn templates_of(path: &Path) -> Vec<PathBuf> {
    let appended = [".", "-", "_"].into_iter().flat_map(|separator| {
        TEMPLATE_ENDINGS.iter().map(move |ending| {
            let mut template = path.as_os_str().to_owned();
            template.extend([separator, ending].map(std::ffi::OsStr::new));
            PathBuf::from(template)
        })
    });
    // Such as `secrets.example.toml`
    let inserted = path.extension().into_iter().flat_map(|extension| {
        ["example.", "sample.", "template."].map(|word| {
            let mut both = std::ffi::OsString::from(word);
            both.push(extension);
            path.with_extension(both)
        })
    });
    appended.chain(inserted).collect()
}

/// Whether what a run finds at a file's path may change with no event for that name. It then depends
/// on other files, or on whether the owner has changed the file under the session's copy.
pub fn is_derived(policy: &Policy, path: &Path) -> bool {
    let class = policy.classify(path);
    // Tools replace their settings by renaming a file that they have made beside them.
    let is_beside_settings =
        || path.parent().is_some_and(|dir| policy.classify_entry(dir, true).leads_to_named);
    (class.zone == Zone::Private && (class.purpose == Purpose::Settings || is_beside_settings()))
        || matches!(presence(policy, Place::real(path)), Presence::Placeholder(_))
}

impl Monitor<'_> {
    /// Whether the session may read all of these without a raise. The error is only ever `Unread`.
    pub fn reads_freely<'p>(
        &self,
        mut places: impl Iterator<Item = Place<'p>>,
    ) -> Result<bool, Objection> {
        match places.try_for_each(|place| self.read(place)) {
            Ok(()) => Ok(true),
            Err(Objection::Deny(..) | Objection::Raise(_)) => Ok(false),
            Err(unread) => Err(unread),
        }
    }

    /// Whether the owner's settings or login at `real` take the place of the session's copy. The later
    /// change wins, as it would if both had written one file.
    pub fn supersedes(&self, real: Place, is_newer: bool) -> bool {
        let key_file = || self.policy.environment().key_file_at(real.path);
        is_newer
            && match self.object(real).class.purpose {
                Purpose::Keys => key_file().is_some_and(|file| file.role != Role::Index),
                Purpose::Settings => {
                    presence(self.policy, real) == Presence::Real
                        && !matches!(self.read(real), Err(Objection::Deny(..)))
                }
                _ => false,
            }
    }

    /// taintfs's own change to the upper layer, which is allowed at any taint.
    pub fn derive(&self, place: Place) -> Verdict {
        self.write(Place { upper: true, ..place })
    }

    /// Whether a run in `workdir` is better off without the owner's git configuration at `file`. Reading
    /// it would be refused, or would leave the run unable to commit where it stands.
    pub fn is_cut_off_by(&self, file: &Path, workdir: &Path) -> bool {
        let label = self.policy.classify(file).label();
        let here = self.policy.classify_entry(workdir, true).label();
        self.policy.project().is_none()
            && !self.policy.has_stated_rule(file)
            && !(self.subject.ceiling.allows(label)
                && label.flows_to(here.join(self.subject.taint)))
    }
}
