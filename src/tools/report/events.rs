//! What a report takes from the log.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::decide::label::Label;
use crate::decide::monitor::Reason;
use crate::enforce::audit::{Event, Kind, Record};

/// Refusals that are alike.
#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    pub operation: String,
    /// A file, or a gate's target.
    pub path: String,
    #[serde(flatten, with = "crate::decide::label_fields::object")]
    pub label: Option<Label>,
    pub reason: Option<Reason>,
    pub count: u64,
    pub last: Timestamp,
}

impl Refusal {
    pub fn all(records: &[Record]) -> Vec<Self> {
        let refusals = records.iter().filter(|record| record.event.kind == Kind::Refusal);
        Self::merged(refusals.map(|Record { event, count, .. }| Self {
            operation: event.operation.clone(),
            path: event.path.clone(),
            label: event.label,
            reason: event.reason,
            count: *count,
            last: event.time,
        }))
    }

    /// The latest comes first.
    pub fn merged(refusals: impl Iterator<Item = Self>) -> Vec<Self> {
        let mut merged = BTreeMap::<_, Self>::new();
        for it in refusals {
            let reason = it.reason.map(|reason| reason as u8);
            let key = (
                it.operation.clone(),
                it.path.clone(),
                crate::tools::words::label(it.label),
                reason,
            );
            let add = |known: &mut Self| {
                (known.count, known.last) = (known.count + it.count, known.last.max(it.last));
            };
            merged.entry(key).and_modify(add).or_insert(it);
        }
        let mut merged = Vec::from_iter(merged.into_values());
        merged.sort_by_key(|refusal| std::cmp::Reverse(refusal.last));
        merged
    }

    pub fn why(&self) -> String {
        self.reason.map(|reason| reason.to_string()).unwrap_or_default()
    }
}

/// A raise or a reset.
#[derive(Debug, Serialize)]
pub struct Step {
    pub time: Timestamp,
    pub kind: Kind,
    /// The taint afterwards.
    #[serde(flatten, with = "crate::decide::label_fields::taint")]
    pub taint: Label,
    pub operation: String,
    pub path: String,
    #[serde(skip)]
    pub before: Label,
}

impl Step {
    pub fn all(records: &[Record]) -> Vec<Self> {
        let events = records.iter().map(|record| &record.event);
        let step = |event: &Event| Self {
            time: event.time,
            kind: event.kind,
            taint: event.label.unwrap_or(Label::PUBLIC),
            operation: event.operation.clone(),
            path: event.path.clone(),
            before: event.taint,
        };
        events.filter(|event| event.kind.changes_taint()).map(step).collect()
    }

    /// `path` is its own, as it is to be shown.
    pub fn cause(&self, path: &str) -> String {
        match (self.kind, &*self.operation) {
            (Kind::Reset, _) => "reset by the owner".to_owned(),
            (_, "run" | "mount") => format!("start of {path}"),
            (_, operation) => format!("{operation} {path}"),
        }
    }
}
