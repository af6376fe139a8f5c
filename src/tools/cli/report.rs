//! `taintfs report`.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail, ensure};
use jiff::{Timestamp, Zoned};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use tempfile::NamedTempFile;

use super::changes::diff::without_placeholders;
use super::context::{Context, existing};
use crate::decide::label::Compartments;
use crate::enforce::changes::Scope;
use crate::enforce::state::Name;
use crate::os::real;
use crate::os::text::printable;
use crate::tools::report::{Inputs, Report, html, since, text};

/// Show what a session read, changed and sent, what was refused, and what awaits `apply`
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs report
  taintfs report --since yesterday
  taintfs report --since 2027-01-04 --html report.html
  taintfs report --session agent --json | jq -r '.read[].entries[].path'")]
pub struct Args {
    /// The session [default: the project's, else "default"]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
    /// Leave out what is older: a date, a time, an age such as 2h, or today, yesterday or a weekday
    #[arg(long, value_name = "TIME", value_parser = |text: &str| since::parse(text, &Zoned::now()))]
    since: Option<Timestamp>,
    /// Print one JSON object, which names every file
    #[arg(long, conflicts_with = "html")]
    json: bool,
    /// Write one self-contained page that could go to a client; `-` is standard output
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("report")?;
    let dir = existing(&context.store()?, &context.or_project(args.session)?.unwrap_or_default())?;
    let home = context.sources().home().ok().and_then(|home| real::canonical(home).ok());
    let held = without_placeholders(&dir, Scope::held(&["/".into()]), context);
    let held = held.map_err(|error| printable(error.to_string()));
    let report = Report::of(&dir, Inputs { since: args.since, home: home.as_deref(), held })?;

    let mut out = BufWriter::new(anstream::stdout().lock());
    match &args.html {
        Some(file) if file == Path::new("-") => {
            io::stdout().write_all(html::page(&report).as_bytes())?
        }
        Some(file) => {
            save(file, &html::page(&report))
                .with_context(|| format!("cannot write {}", printable(file)))?;
            writeln!(out, "wrote {}, which names what is {}", printable(file), report.label())?;
        }
        None if args.json => {
            let mut out = BufWriter::new(io::stdout().lock());
            serde_json::to_writer(&mut out, &report)?;
            writeln!(out)?;
            out.flush()?;
        }
        None => text::write(&mut out, &report)?,
    }
    out.flush()?;
    if args.html.is_some() {
        warn_about_page(&report)?;
    }
    Ok(if report.intact { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The page often goes into the project, where the session may have left a symlink on the way to it, or
/// a file of its name that others can read.
fn save(file: &Path, page: &str) -> Result<()> {
    let name = file.file_name().context("it is a directory")?;
    let parent = Path::new(".").join(file.parent().unwrap_or(file));
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let dir = match openat2(CWD, parent, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Err(Errno::LOOP) => {
            bail!("its path has a symlink, which a session may have made; name the real directory")
        }
        dir => dir.map_err(io::Error::from)?,
    };
    let file = real::proc_path(&dir).join(name);
    if let Ok(old) = file.symlink_metadata() {
        ensure!(!old.is_symlink(), "it is a symlink, which a session may have made");
        ensure!(old.is_file(), "it is not a regular file");
    }
    // The error's own text would name the draft.
    let mut draft =
        NamedTempFile::new_in(real::proc_path(&dir)).map_err(|it| io::Error::from(it.kind()))?;
    draft.as_file_mut().write_all(page.as_bytes())?;
    draft.persist(file).map_err(io::Error::from)?;
    Ok(())
}

fn warn_about_page(report: &Report) -> io::Result<()> {
    let mut errors = io::stderr().lock();
    let compartments = report.label().compartments;
    if compartments.names().len() > 1 || compartments == Compartments::ALL {
        writeln!(
            errors,
            "taintfs: the page names files of several compartments, {compartments}: it is not for one client"
        )?;
    }
    report.faults.iter().try_for_each(|fault| writeln!(errors, "taintfs: DAMAGED: {fault}"))
}
