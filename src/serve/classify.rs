//! The answers of `taintfs classify`, outside a run and inside one. Asking raises no taint.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::decide::label::{Ceiling, Label};
use crate::decide::level::Level;
use crate::decide::monitor::{Monitor, Objection, Place, Subject};
use crate::decide::policy::{Guard, Policy, Zone};
use crate::enforce::session::Session;
use crate::load::config;
use crate::load::history::Repositories;
use crate::os::mounts;
use crate::os::real;
use crate::os::text::printable;

/// The kernel's limit on symlinks in one path.
const MAX_LINKS: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Answer {
    #[serde(flatten)]
    pub label: Label,
    pub rule: String,
    /// Printable. Withheld inside a run, where it would give away the targets of symlinks.
    pub real_path: Option<String>,
    pub writes: Writes,
}

/// What becomes of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Writes {
    /// Allowed while the taint is no higher than the level.
    ByLevel,
    Refused,
    /// Allowed at any taint, and kept with the session.
    Private,
}

/// What the policy says of the place that `path` leads to, also by way of a `mount --at`.
pub fn outside_run(
    policy: &Arc<Policy>,
    history: &Repositories,
    path: &Path,
) -> io::Result<Answer> {
    let real = config::shown_path(path)?;
    let class = policy.classify_entry(&real, is_dir(&real));
    let (label, rule) =
        with_copies(policy, history, &real, (class.label(), class.rule.to_string()))?;
    Ok(Answer {
        label,
        rule,
        real_path: Some(printable(&real)),
        writes: if class.guard >= Guard::Frozen { Writes::Refused } else { Writes::ByLevel },
    })
}

/// The server's answer to a run: the level to which reading `path` would raise it.
///
/// Names that the session could not look up without a raise are not looked up for it either.
pub fn for_run(session: &Session, path: &Path) -> io::Result<Answer> {
    // Copied, so that no raise waits for the disk reads below.
    let (policy, subject) = (&*session.policy(), session.subject());
    let workdirs = &session.consult(true, |monitor| monitor.run.unwrap_or_default().to_vec());
    let layout = &*session.layout();
    let monitor = Monitor { run: Some(workdirs), layout, ..Monitor::new(policy, subject) };
    let may_see = |entry: &Path| {
        entry.parent().is_none_or(|dir| monitor.find(Place::real(dir), Place::real(entry)).is_ok())
    };
    let real = config::real_path(&Path::new("/").join(path), may_see)?;
    let is_dir = may_see(&real) && is_dir(&real);
    let class = policy.classify_entry(&real, is_dir);
    let world_readable = class.zone == Zone::System && is_world_readable(&real);
    let place = Place { world_readable, is_dir, ..Place::real(&real) };

    let fresh = Monitor { subject: Subject::new(Label::PUBLIC, Ceiling::NONE), ..monitor };
    let (label, rule) = match fresh.read(place) {
        Ok(()) if world_readable => {
            (Label::PUBLIC, "a world-readable system file: PUBLIC".to_owned())
        }
        Err(Objection::Deny(..)) => {
            (Level::Restricted.into(), "taintfs's own state: out of reach".to_owned())
        }
        _ => (class.label(), class.rule.to_string()),
    };
    let (label, rule) = match real.ancestors().all(may_see) {
        true => with_copies(&session.policy(), &session.history(), &real, (label, rule))?,
        false => (label, rule),
    };
    let writes = match fresh.write(place) {
        _ if fresh.writes_to_upper(place)
            && fresh.write(Place { upper: true, ..place }).is_ok() =>
        {
            Writes::Private
        }
        Err(_) => Writes::Refused,
        Ok(()) => Writes::ByLevel,
    };
    Ok(Answer { label, rule, real_path: None, writes })
}

/// The level and rule of a path, unless git's objects there are copies of something higher.
fn with_copies(
    policy: &Arc<Policy>,
    history: &Repositories,
    path: &Path,
    by_path: (Label, String),
) -> io::Result<(Label, String)> {
    let subject = Subject::new(Label::PUBLIC, Ceiling::NONE);
    let monitor = Monitor { history, ..Monitor::new(policy, subject) };
    let copies = history.settle(policy, || monitor.copies_at(path));
    let copies = copies.map_err(|_| io::Error::other("its repository keeps changing"))?;
    Ok(copies.map_or(by_path, |cause| (cause.label, cause.rule)))
}

fn is_dir(path: &Path) -> bool {
    real::open(path)
        .and_then(|entry| File::from(entry).metadata())
        .is_ok_and(|entry| entry.is_dir())
}

fn is_world_readable(path: &Path) -> bool {
    let allows = |path: &Path, bit: u32| {
        let metadata = real::open(path).and_then(|entry| File::from(entry).metadata());
        metadata.is_ok_and(|metadata| metadata.mode() & bit != 0)
    };
    allows(path, 0o004) && path.ancestors().skip(1).all(|dir| allows(dir, 0o001))
}

/// Inside a run: the absolute path to ask the server about, or `None` for a place that does not pass
/// through the filter, such as the session's `/tmp`. Only such places are looked at.
pub fn filtered_path(path: &Path) -> io::Result<Option<PathBuf>> {
    let table = mounts::table()?;
    let is_filtered = |path: &Path| {
        let above = table.iter().filter(|mount| path.starts_with(&mount.point));
        above
            .max_by_key(|mount| mount.point.as_os_str().len())
            .is_none_or(mounts::Mount::is_taintfs)
    };
    let mut path = std::path::absolute(path)?;
    'again: for _ in 0..MAX_LINKS {
        let mut here = PathBuf::new();
        let mut rest = path.iter();
        while let Some(name) = rest.next() {
            if name == ".." && !is_filtered(&here) {
                here.pop();
                continue;
            }
            here.push(name);
            if let Some(target) = (!is_filtered(&here)).then(|| fs::read_link(&here).ok()).flatten()
            {
                path = here.with_file_name(target).iter().chain(rest).collect();
                continue 'again;
            }
        }
        return Ok(is_filtered(&here).then_some(here));
    }
    Err(Errno::LOOP.into())
}

/// The answer for a place that is not filtered: it holds nothing above the session's taint.
pub fn unfiltered(taint: Label) -> Answer {
    let rule = "the session's own, so at its taint".to_owned();
    Answer { label: taint, rule, real_path: None, writes: Writes::Private }
}
