//! `taintfs sessions`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::context::Found;
use super::{Context, status};
use crate::decide::label::{Compartments, Label};
use crate::decide::level::Level;
use crate::enforce::state::{Name, Store};
use crate::os::mounts::{self, Mount};
use crate::os::text::printable;

/// List the sessions, with their taint and mounts
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs sessions
  taintfs sessions --all --json")]
pub struct Args {
    /// Include unnamed runs that are over and are kept only for their logs
    #[arg(long)]
    all: bool,
    /// Print one JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Row {
    session: String,
    /// Unknown when `error` is set.
    taint: Option<Level>,
    compartments: Compartments,
    ceiling: Option<Level>,
    #[serde(skip)]
    whole_ceiling: Option<String>,
    pid: Option<u32>,
    mounts: Vec<String>,
    dead_mounts: Vec<String>,
    error: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("sessions")?;
    let store = context.store()?;
    let table = mounts::table()?;
    let mut rows = Vec::new();
    for name in store.names()? {
        if store.find(&name)?.is_some_and(|dir| args.all || !dir.is_retired()) {
            rows.push(Row::new(&store, &name, &table));
        }
    }
    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string(&rows)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let width = rows.iter().map(|row| row.session.len()).fold("SESSION".len(), usize::max);
    let taint_width =
        rows.iter().map(|row| row.label().len()).fold("CONFIDENTIAL".len(), usize::max);
    let ceilings = rows.iter().flat_map(|row| &row.whole_ceiling);
    let ceiling_width = ceilings.map(String::len).fold("CONFIDENTIAL".len(), usize::max);
    let mut line = |[session, taint, ceiling, server, mounts]: [&str; 5]| {
        let text = format!(
            "{session:width$}  {taint:taint_width$}  {ceiling:ceiling_width$}  {server:8}  {mounts}"
        );
        writeln!(out, "{}", text.trim_end())
    };
    line(["SESSION", "TAINT", "CEILING", "SERVER", "MOUNTS"])?;
    for row in &rows {
        let (taint, ceiling) = (&row.label(), row.whole_ceiling.as_deref().unwrap_or("unknown"));
        let server = row.pid.map_or_else(|| "stopped".to_owned(), |pid| pid.to_string());
        let dead = row.dead_mounts.iter().map(|point| format!("{point} (dead)"));
        let mounts: Vec<_> = row.mounts.iter().cloned().chain(dead).collect();
        line([&row.session, taint, ceiling, &server, &mounts.join(", ")])?;
    }
    for error in rows.iter().filter_map(|row| row.error.as_ref()) {
        writeln!(io::stderr(), "taintfs: {error}")?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Row {
    fn label(&self) -> String {
        self.taint.map_or("unknown".into(), |level| {
            Label { level, compartments: self.compartments }.to_string()
        })
    }

    fn new(store: &Store, name: &Name, table: &[Mount]) -> Self {
        let mut row = Self { session: name.to_string(), ..Self::default() };
        let mut live = Vec::new();
        match Found::in_store(store, name).and_then(|found| status::of(&found)) {
            Ok(status) => {
                (row.taint, row.ceiling) = (Some(status.taint.level), Some(status.ceiling.0.level));
                row.whole_ceiling = Some(status.ceiling.to_string());
                row.compartments = status.taint.compartments;
                (row.pid, live) = (status.pid, status.mounts);
            }
            Err(error) => row.error = Some(format!("{error:#}")),
        }
        for mount in table {
            let Some(source) = mount.source.as_ref() else { continue };
            let is_ours = source.session == row.session && source.store == store.id();
            if is_ours && !live.iter().any(|live| live.id == source.id) {
                row.dead_mounts.push(printable(&mount.point));
            }
        }
        row.mounts = live.into_iter().map(|mount| mount.point).collect();
        row
    }
}
