//! A report's contents, which the text, the JSON and the page all show.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;

use super::events::{Refusal, Step};
use super::files::Files;
use super::parties::Party;
use crate::decide::label::Label;
use crate::enforce::activity::{Activity, Kind};
use crate::enforce::audit::{self, Record};
use crate::enforce::changes::Change;
use crate::enforce::state::SessionDir;
use crate::os::text::printable;
use crate::tools::words;

/// What a report needs besides the session's directory.
pub struct Inputs<'a> {
    pub since: Option<Timestamp>,
    pub home: Option<&'a Path>,
    /// The held changes, or why they cannot be listed.
    pub held: Result<Vec<Change>, String>,
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub session: String,
    pub project: Option<String>,
    pub time: Timestamp,
    pub since: Option<Timestamp>,
    /// The first and last moment that anything is known of.
    pub period: Option<(Timestamp, Timestamp)>,
    #[serde(flatten, with = "crate::decide::label_fields::taint")]
    pub taint: Label,
    /// Whether both chains hold, and the activity record is complete.
    pub intact: bool,
    pub faults: Vec<String>,
    /// What is missing from the report, or not exact.
    pub notes: Vec<String>,
    /// The hashes of the last line of the log and of the activity record.
    pub log_hash: Option<String>,
    pub activity_hash: Option<String>,
    pub read: Vec<Files>,
    pub changed: Vec<Files>,
    pub held: Vec<Files>,
    pub private_read: Vec<Files>,
    pub private_changed: Vec<Files>,
    pub contacts: Vec<Party>,
    pub refusals: Vec<Refusal>,
    pub raises: Vec<Step>,
    pub awaiting_apply: Vec<String>,
    pub applied: Vec<String>,
    #[serde(skip)]
    pub project_label: Option<Label>,
    #[serde(skip)]
    home: Option<String>,
}

impl Report {
    pub fn of(dir: &SessionDir, Inputs { since, home, held }: Inputs) -> io::Result<Self> {
        let start = since.map_or(0, |since| since.as_second().try_into().unwrap_or(0));
        let activity = dir.activity(start)?;
        let mut log = dir.log_reader()?;
        let (mut records, mut faults) = (log.read()?, Vec::new());
        faults.extend(log.verify().err().map(|fault| format!("the log: {fault}")));
        let damage = activity.all.damage.as_ref();
        faults.extend(damage.map(|fault| format!("the activity record: {fault}")));
        if activity.all.lost > 0 {
            faults.push("the activity record: it is incomplete, because its disk was full".into());
        }
        let taint = dir.load().map(|stored| stored.taint).unwrap_or_else(|error| {
            faults.push(error.to_string());
            Label::TOP.level.into()
        });
        let mut notes = notes(&activity, &records, start);
        notes.extend(
            held.as_ref().err().map(|why| format!("Held changes cannot be listed: {why}.")),
        );
        let log_hash = records.iter().max_by_key(|it| it.seq).map(|it| it.hash.clone());
        records.retain(|record| Some(record.event.time) >= since);

        let project = dir.project()?;
        let groups = &activity.all.groups;
        let awaiting = held.unwrap_or_default().into_iter().filter(|it| !it.is_new_directory());
        let applied = records.iter().filter(|record| record.event.kind == audit::Kind::Apply);
        Ok(Self {
            session: dir.name().to_owned(),
            project: project.as_ref().map(|project| printable(&project.root)),
            time: Timestamp::now(),
            since,
            period: period(&activity, &records, since),
            taint,
            intact: faults.is_empty(),
            faults,
            notes,
            log_hash,
            activity_hash: activity.last.as_ref().map(|(_, hash)| hash.clone()),
            read: Files::of(groups, Kind::Read, start),
            changed: Files::of(groups, Kind::Change, start),
            held: Files::of(groups, Kind::HeldChange, start),
            private_read: Files::of(groups, Kind::PrivateRead, start),
            private_changed: Files::of(groups, Kind::PrivateChange, start),
            contacts: Party::all(groups),
            refusals: Refusal::all(&records),
            raises: Step::all(&records),
            awaiting_apply: awaiting.map(|change| printable(change.path)).collect(),
            applied: applied.map(|record| record.event.path.clone()).collect(),
            project_label: project.map(|project| project.label),
            home: home.map(|home| printable(home.components().as_path())),
        })
    }

    /// The rest of a path in the project, from its `/` on.
    pub fn in_project<'p>(&self, path: &'p str) -> Option<&'p str> {
        below(path, self.project.as_deref()?)
    }

    /// A path from the project, or else as [`Self::home_relative`].
    pub fn short(&self, path: &str) -> String {
        match self.in_project(path).map(|rest| rest.trim_start_matches('/')) {
            Some(rest) if rest.is_empty() || rest.starts_with('~') => format!("./{rest}"),
            Some(rest) => rest.to_owned(),
            None => self.home_relative(path),
        }
    }

    pub fn home_relative(&self, path: &str) -> String {
        let rest = self.home.as_deref().and_then(|home| below(path, home));
        rest.map_or(path.to_owned(), |rest| format!("~{rest}"))
    }

    /// The taint as the period began.
    pub fn first_taint(&self) -> Label {
        self.raises.first().map_or(self.taint, |step| step.before)
    }

    pub fn highest_taint(&self) -> Label {
        self.raises.iter().map(|step| step.taint).fold(self.first_taint(), Label::join)
    }

    /// The join of the labels of all that the report names, apart from refusals.
    pub fn label(&self) -> Label {
        let files = [&self.read, &self.changed].into_iter().flatten();
        let parties = self.contacts.iter().filter_map(|party| party.label);
        let named = files.filter_map(|files| files.label).fold(self.highest_taint(), Label::join);
        let compartments = parties.fold(named, Label::join).compartments;
        Label { compartments, ..named }
    }

    pub fn refused(&self) -> u64 {
        self.refusals.iter().map(|refusal| refusal.count).sum()
    }

    pub fn period_text(&self) -> String {
        let Some((first, last)) = self.period else { return "nothing has happened".to_owned() };
        let is_one_day = words::local(first, "%F") == words::local(last, "%F");
        let end = words::local(last, if is_one_day { "%H:%M %Z" } else { "%F %H:%M %Z" });
        match words::minute(first) {
            start if start == words::minute(last) => words::local(last, "%F %H:%M %Z"),
            start => format!("{start} to {end}"),
        }
    }

    /// What went no further than the session's own copies.
    pub fn private_text(&self) -> Option<String> {
        let all = [(&self.private_read, "read"), (&self.private_changed, "changed")];
        let counts = all.map(|(files, verb)| (super::files::total(files), verb));
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let counts =
            counts.map(|(count, verb)| format!("{} {verb}", words::counted(*count, "file")));
        Some(Vec::from_iter(counts).join(", ")).filter(|text| !text.is_empty())
    }
}

fn below<'p>(path: &'p str, directory: &str) -> Option<&'p str> {
    path.strip_prefix(directory).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn period(
    activity: &Activity,
    records: &[Record],
    since: Option<Timestamp>,
) -> Option<(Timestamp, Timestamp)> {
    let times = || {
        let used = activity.all.groups.counts().flat_map(|counts| [counts.first, counts.last]);
        used.map(words::timestamp).chain(records.iter().map(|record| record.event.time))
    };
    let last = times().max()?;
    Some((times().min().max(since)?.min(last), last))
}

fn notes(activity: &Activity, records: &[Record], start: u64) -> Vec<String> {
    let groups = &activity.all.groups;
    let has_run = records.iter().any(|record| record.event.kind == audit::Kind::Start);
    let began = activity.all.began.map(words::timestamp);
    let is_older = |record: &Record| {
        record.event.kind == audit::Kind::Start
            && Some(record.event.time) < began
            && record.event.time >= words::timestamp(start)
    };
    let notes = [
        (has_run && !activity.exists).then(|| {
            "The session has no activity record. It ran under an earlier release, or the record was deleted."
                .to_owned()
        }),
        began.filter(|_| records.iter().any(is_older)).map(|began| {
            format!("The activity record begins at {}, later than the log.", words::minute(began))
        }),
        groups.0.values().any(|group| group.dropped.is_some()).then(|| {
            "The record reached its size limit and dropped some names. They are still counted, perhaps more than once."
                .to_owned()
        }),
        (records.last().is_some_and(|last| last.origin() > records.len() as u64))
            .then(|| "The log has dropped older refusals.".to_owned()),
        groups.counts().any(|counts| counts.first < start).then(|| {
            "What was used both before and in this period may be counted with its earlier uses."
                .to_owned()
        }),
        (activity.unsealed > 0).then(|| {
            let entries = words::counted(activity.unsealed, "entry");
            format!("The hash chain does not yet cover the latest {entries}.")
        }),
    ];
    notes.into_iter().flatten().collect()
}
