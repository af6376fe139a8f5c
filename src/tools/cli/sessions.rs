//! `taintfs sessions`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::context::Found;
use super::{Context, status, why};
use crate::decide::label::{Compartments, Label};
use crate::decide::level::Level;
use crate::enforce::state::{Name, SessionDir, Store};
use crate::os::mounts::{self, Mount};
use crate::os::text::printable;
use crate::tools::words;

const HEADINGS: [&str; 7] =
    ["SESSION", "TAINT", "CEILING", "SERVER", "SIZE", "LAST USED", "PROJECT OR MOUNTS"];
const LEVEL_WIDTH: usize = "CONFIDENTIAL".len();

/// List the sessions, with their label, size, last use, and project or mounts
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
    project: Option<String>,
    /// On the disk.
    bytes: u64,
    last_used: Option<Timestamp>,
    error: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("sessions")?;
    let store = context.store()?;
    let table = mounts::table()?;
    let mut rows = Vec::new();
    for name in store.names()? {
        if let Some(dir) = store.find(&name)?.filter(|dir| args.all || !dir.is_retired()) {
            rows.push(Row::new(&store, &name, &dir, &table));
        }
    }
    let mut out = io::stdout().lock();
    if args.json {
        writeln!(out, "{}", serde_json::to_string(&rows)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let lines: Vec<_> =
        [HEADINGS.map(String::from)].into_iter().chain(rows.iter().map(Row::cells)).collect();
    let mut widths = [0, LEVEL_WIDTH, LEVEL_WIDTH, 0, 0, 0, 0];
    for (column, cell) in lines.iter().flat_map(|line| line.iter().enumerate()) {
        widths[column] = widths[column].max(cell.chars().count());
    }
    for line in &lines {
        let cells = line.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    for error in rows.iter().filter_map(|row| row.error.as_ref()) {
        writeln!(io::stderr(), "taintfs: {error}")?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Row {
    fn cells(&self) -> [String; 7] {
        let dead = self.dead_mounts.iter().map(|point| format!("{point} (dead)"));
        let places: Vec<_> = self.project.iter().chain(&self.mounts).cloned().chain(dead).collect();
        [
            self.session.clone(),
            self.label(),
            self.whole_ceiling.clone().unwrap_or("unknown".into()),
            self.pid.map_or("stopped".into(), |pid| pid.to_string()),
            words::bytes(self.bytes),
            self.last_used.map_or("never".into(), |time| why::local_time(time).to_string()),
            places.join(", "),
        ]
    }

    fn label(&self) -> String {
        self.taint.map_or("unknown".into(), |level| {
            Label { level, compartments: self.compartments }.to_string()
        })
    }

    fn new(store: &Store, name: &Name, dir: &SessionDir, table: &[Mount]) -> Self {
        let mut row = Self {
            session: name.to_string(),
            project: dir.project().ok().flatten().map(|record| printable(record.root)),
            bytes: dir.usage().bytes,
            last_used: dir.last_used().and_then(|time| time.try_into().ok()),
            ..Self::default()
        };
        let mut live = Vec::new();
        match Found::in_store(store, name).and_then(|found| status::of(&found)) {
            Ok(status) => {
                (row.taint, row.ceiling) = (Some(status.taint.level), Some(status.ceiling.0.level));
                row.whole_ceiling = Some(status.ceiling.to_string().replace("{}", ""));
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
