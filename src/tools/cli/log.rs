//! `taintfs log`.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::Context;
use super::context::existing;
use super::why::local_time;
use crate::decide::label::Label;
use crate::enforce::audit::{Kind, Reader, Record};
use crate::enforce::state::{Name, Store};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

/// Show the record of starts, raises, refusals, resets, reloads and applied or discarded changes
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs log --follow
  taintfs log --session agent --json | jq 'select(.kind == \"refusal\")'
  taintfs log --verify")]
pub struct Args {
    /// Only this session [default: the project's, else every session]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Keep printing records as they come
    #[arg(long, short)]
    follow: bool,
    /// Check that no record was edited, removed, reordered or cut off
    #[arg(long, conflicts_with = "follow")]
    verify: bool,
}

type Readers = BTreeMap<Name, Reader>;

pub fn run(mut args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("log")?;
    let store = context.store()?;
    args.session = context.or_project(args.session)?;
    if let (Some(name), false) = (&args.session, args.follow) {
        existing(&store, name)?;
    }
    let mut readers = Readers::new();
    let mut out = BufWriter::new(io::stdout().lock());
    loop {
        update(&mut readers, &store, args.session.as_ref())?;
        if args.verify {
            return verify(&readers, args.json, &mut out);
        }
        for record in timeline(&mut readers)? {
            let line = if args.json { serde_json::to_string(&record)? } else { describe(&record) };
            writeln!(out, "{line}")?;
        }
        out.flush()?;
        if !args.follow {
            return Ok(ExitCode::SUCCESS);
        }
        std::thread::sleep(FOLLOW_INTERVAL);
    }
}

/// Follows sessions as they come and go.
fn update(readers: &mut Readers, store: &Store, only: Option<&Name>) -> Result<()> {
    let mut names = store.names()?;
    names.retain(|name| only.is_none_or(|only| only == name));
    readers.retain(|name, _| names.binary_search(name).is_ok());
    for name in names {
        if !readers.contains_key(&name)
            && let Some(dir) = store.find(&name)?
        {
            readers.insert(name, dir.log_reader()?);
        }
    }
    Ok(())
}

/// All sessions' new records by time, but each session's in its own order even if the clock jumped.
fn timeline(readers: &mut Readers) -> io::Result<impl Iterator<Item = Record>> {
    let mut merged = Vec::new();
    for reader in readers.values_mut() {
        let mut latest = jiff::Timestamp::MIN;
        for record in reader.read()? {
            latest = latest.max(record.event.time);
            merged.push((latest, record));
        }
    }
    merged.sort_by_key(|(time, _)| *time);
    Ok(merged.into_iter().map(|(_, record)| record))
}

fn describe(Record { session, event, count, .. }: &Record) -> String {
    let (taint, level) =
        (event.taint, event.label.map_or("no level".into(), |label| label.to_string()));
    let action = format!("{} {}", event.operation, event.path);
    let what = match event.kind {
        Kind::Start => format!("{action}, at {taint} with ceiling {}", event.ceiling),
        Kind::Raise => format!("{taint} -> {level}: {action}"),
        Kind::Refusal => {
            let reason = event.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
            let times = if *count > 1 { format!(", {count} times") } else { String::new() };
            format!("{action} ({level}) at {taint}{times}{reason}")
        }
        Kind::Reset => format!("{taint} -> {}", Label::PUBLIC),
        Kind::Reload => "the policy changed".to_owned(),
        Kind::Apply => format!("{action} ({level}) at {taint}"),
        Kind::Discard => event.path.clone(),
    };
    let time = local_time(event.time);
    format!("{time}  {session}  {:7}  {what}  [{} {}]", event.kind, event.process, event.pid)
}

fn verify(readers: &Readers, json: bool, out: &mut impl Write) -> Result<ExitCode> {
    let mut code = ExitCode::SUCCESS;
    for (name, reader) in readers {
        let outcome = reader.verify().map_err(|fault| fault.to_string());
        if outcome.is_err() {
            code = ExitCode::FAILURE;
        }
        let session = name.as_str();
        let line = match (outcome, json) {
            (Ok(records), false) => format!("{session}: intact, {records} records"),
            (Err(fault), false) => format!("{session}: DAMAGED: {fault}"),
            (Ok(records), true) => {
                json!({"session": session, "intact": true, "records": records}).to_string()
            }
            (Err(fault), true) => {
                json!({"session": session, "intact": false, "fault": fault}).to_string()
            }
        };
        writeln!(out, "{line}")?;
    }
    out.flush()?;
    Ok(code)
}
