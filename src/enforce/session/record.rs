//! Turning verdicts into audit records and messages.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::{fmt, fs};

use crate::decide::monitor::{Cause, Reason, Subject};
use crate::enforce::audit::{Event, Kind};
use crate::os::text::printable;

/// Who asks, and for what. It goes into the record and plays no part in the decision.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    pub pid: u32,
    pub operation: &'a str,
}

/// A refusal that has been recorded. It displays as one line that says why.
#[derive(Clone, Debug)]
pub struct Refused {
    pub reason: Reason,
    pub event: Box<Event>,
}

impl std::error::Error for Refused {}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Event { operation, path, label, taint, rule, .. } = &*self.event;
        write!(f, "taintfs refused {operation} {path}")?;
        if let Some(label) = label {
            write!(f, " ({label})")?;
        }
        write!(f, ": {}. The session's taint is {taint}. Rule: {rule}", self.reason)
    }
}

/// An event with no object.
pub(super) fn event(kind: Kind, caller: Caller, subject: Subject) -> Event {
    // Unlike the command line, this file is read without touching the memory of a process that may
    // be waiting for this very request in a page fault.
    let name = fs::read(format!("/proc/{}/comm", caller.pid)).unwrap_or_default();
    Event {
        time: jiff::Timestamp::now(),
        kind,
        pid: caller.pid,
        process: printable(OsStr::from_bytes(name.trim_ascii_end())),
        operation: caller.operation.to_owned(),
        path: String::new(),
        label: None,
        taint: subject.taint,
        ceiling: subject.ceiling,
        rule: String::new(),
        reason: None,
    }
}

pub(super) fn event_about(cause: Cause, kind: Kind, caller: Caller, subject: Subject) -> Event {
    let Cause { object: path, label, rule } = cause;
    Event { path, label: Some(label), rule, ..event(kind, caller, subject) }
}
