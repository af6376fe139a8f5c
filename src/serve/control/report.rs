//! What `status` and `why` report, whether a server gives it or it is read from a stopped session.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::decide::cure::{Cure, Refusal};
use crate::decide::label::{Ceiling, Label};
use crate::decide::monitor::Subject;
use crate::decide::policy::{Guard, Policy, Zone};
use crate::enforce::audit::{Event, Kind};
use crate::enforce::state::{self, SessionDir};
use crate::os::text::printable;

const PLACES_LISTED: usize = 12;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub session: String,
    #[serde(flatten, with = "crate::decide::label_fields::taint")]
    pub taint: Label,
    #[serde(flatten, with = "crate::decide::label_fields::ceiling")]
    pub ceiling: Ceiling,
    /// The raise that brought the taint to its level.
    pub cause: Option<Event>,
    /// The server's process id, while one runs.
    pub pid: Option<u32>,
    /// Refusals since the server started.
    pub refusals: u64,
    pub mounts: Vec<Mounted>,
}

/// A live mount. Its paths are printable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mounted {
    pub id: String,
    pub point: String,
    pub directory: String,
    #[serde(flatten, with = "crate::decide::label_fields::ceiling")]
    pub ceiling: Ceiling,
    pub allow_other: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Why {
    pub session: String,
    #[serde(flatten, with = "crate::decide::label_fields::taint")]
    pub taint: Label,
    #[serde(flatten, with = "crate::decide::label_fields::ceiling")]
    pub ceiling: Ceiling,
    /// The last refusal since the last reset.
    pub refusal: Option<Event>,
    /// The same process's first refusal, where that had another rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_refusal: Option<Event>,
    pub cause: Option<Event>,
    /// The first few places that the session may still write to, printable.
    pub writable: Vec<String>,
    /// The project that the session belongs to, printable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The rule to offer for the last refusal, or why there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cure: Option<Cure>,
}

pub fn cure_of(policy: &Policy, refusal: &Event) -> Option<Cure> {
    let Event { operation, path: target, taint, ceiling, reason, .. } = refusal;
    let subject = Subject { taint: *taint, ceiling: *ceiling };
    Some(Cure::of(policy, Refusal { operation, target, reason: (*reason)?, subject }))
}

impl Status {
    pub fn of_stopped(dir: &SessionDir) -> Result<Self, state::Error> {
        let (stored, project) = (dir.load()?, dir.project().ok().flatten());
        Ok(Self {
            session: dir.name().to_owned(),
            taint: stored.taint,
            ceiling: project.map_or(Ceiling::NONE, |project| Ceiling(project.label)),
            cause: stored.cause,
            pid: None,
            refusals: 0,
            mounts: Vec::new(),
        })
    }
}

impl Why {
    pub fn new(status: Status, refusal: Option<Event>, policy: &Policy) -> Self {
        let Status { session, taint, ceiling, cause, .. } = status;
        // A ceiling goes with its run, and the refusal cannot be understood without it.
        let then =
            refusal.as_ref().map(|refusal| refusal.ceiling).filter(|then| then.allows(taint));
        let ceiling = then.map_or(ceiling, |then| then.meet(ceiling));
        let is_open = |label: Label| taint.flows_to(label) && ceiling.allows(label);
        // Rules that taintfs adds itself cover credentials: no place to send an agent to.
        let rules = policy.path_rules().into_iter().filter(|(path, rule)| {
            let class = policy.classify(path);
            is_open(class.label())
                && matches!(class.guard, Guard::None | Guard::Pinned)
                && rule.origin.is_stated()
        });
        // Dot entries are mostly credential stores too, and read-only inside a run.
        let is_likely = |(path, _): &(PathBuf, _)| policy.classify(path).zone == Zone::Ordinary;
        let mut writable: Vec<_> =
            rules.filter(is_likely).take(PLACES_LISTED).map(|(path, _)| printable(path)).collect();
        // A compartment's own directory has no rule, and is where such a session belongs.
        for (path, own) in
            policy.compartment_places().into_iter().filter(|_| !taint.compartments.is_empty())
        {
            let children = taint.compartments.names().iter().map(|name| path.join(name));
            let places: Vec<_> =
                if own.is_some() { vec![path.clone()] } else { children.collect() };
            let places = places
                .iter()
                .filter(|place| is_open(policy.classify(place).label()))
                .map(printable);
            writable.extend(places.filter(|place| !writable.contains(place)).collect::<Vec<_>>());
        }
        if is_open(policy.default_level().into()) {
            writable.push("any path that no rule covers".to_owned());
        }
        if let Some(project) = policy.project() {
            writable = project.places.iter().map(printable).collect();
        }
        let project = policy.project().map(|project| printable(&project.root));
        let cure = refusal.as_ref().and_then(|refusal| cure_of(policy, refusal));
        Self {
            session,
            taint,
            ceiling,
            refusal,
            first_refusal: None,
            cause,
            writable,
            project,
            cure,
        }
    }

    /// A program that has been refused often looks for other paths, to word its error. Git does after it
    /// has been refused an object, and then the last refusal is not the one that stopped it.
    #[must_use]
    pub fn with_first_refusal(self, dir: &SessionDir) -> Self {
        let first = |last: &Event| {
            let newest_first =
                dir.log_reader().ok()?.read().ok()?.into_iter().rev().map(|record| record.event);
            let refusals = newest_first
                .take_while(|event| event.kind != Kind::Reset)
                .filter(|event| event.kind == Kind::Refusal);
            refusals
                .take_while(|event| event.pid == last.pid)
                .last()
                .filter(|first| first.rule != last.rule)
        };
        let lookup = self.refusal.as_ref().filter(|last| last.operation == "lookup");
        Self { first_refusal: lookup.and_then(first), ..self }
    }

    /// The last refusal in a session's log, unless a reset came after it.
    pub fn logged_refusal(dir: &SessionDir) -> io::Result<Option<Event>> {
        let newest_first = dir.log_reader()?.read()?.into_iter().rev().map(|record| record.event);
        let mut since_reset = newest_first.take_while(|event| event.kind != Kind::Reset);
        Ok(since_reset.find(|event| event.kind == Kind::Refusal))
    }
}
