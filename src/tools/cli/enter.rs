//! `taintfs enter`: finds a directory's project and its session, and starts a run there.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail, ensure};

use super::run::{self, Launch, Options};
use super::{Context, agents, offer};
use crate::decide::label::{Ceiling, Label};
use crate::decide::monitor::is_writable_in_project;
use crate::decide::policy::Policy;
use crate::enforce::state::{Name, ProjectRecord, ProjectSession, Store};
use crate::load::config::{self, ProjectSource, Sources};
use crate::load::git::work_tree_of;
use crate::os::real;
use crate::os::text::printable;
use crate::serve::project;

/// Work in a project, at its label, in a session that lasts
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs enter
  taintfs enter -- claude
  taintfs enter ~/clients/acme/app --also ~/clients/acme/lib -- make test

The project is the git work tree that holds DIR, else DIR. Only it is really written. Inside,
TAINTFS_PROJECT holds its path and TAINTFS_LABEL its label. Exits as `taintfs run` does.")]
pub struct Args {
    /// Where to start [default: the working directory]
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    dir: Option<PathBuf>,
    /// Another directory of the same label that the run may write
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    also: Vec<PathBuf>,
    /// A further session of the project, with private files of its own [default: the project's]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
    #[command(flatten)]
    options: Options,
    /// The program and its arguments [default: $SHELL]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: Args, context: &Context) -> ExitCode {
    run::start(prepare(args, context), context)
}

/// A project and its session, before anything is stored.
struct Entry {
    name: Name,
    record: ProjectRecord,
    sources: Sources,
    policy: Policy,
    /// The session that the project was last entered in, if that has another label.
    superseded: Option<ProjectSession>,
}

fn prepare(args: Args, context: &Context) -> Result<Launch> {
    context.refuse_inside_run("enter")?;
    let sources = context.sources();
    let home = config::real_place(sources.home()?).path;
    let workdir = directory(args.dir.as_deref().unwrap_or(".".as_ref()), &home)?;
    let also = args.also.iter().map(|dir| directory(dir, &home)).collect::<Result<Vec<_>>>()?;

    let store = context.store()?;
    // Two terminals that enter a new project together must make one session.
    let lock = store.lock_mounts()?;
    let root = root_of(&workdir, &home, &store)?;
    let entry = choose_session(&store, args.session, &root, &also, sources, context)?;
    for place in [&root].into_iter().chain(&also) {
        check_place(&entry, place)?;
    }
    store.find_or_create(&entry.name)?.set_project(&entry.record)?;
    drop(lock);
    announce(&entry, &also);
    // With --channel, the terminal may lead to someone other than the owner.
    if !args.options.is_for_channel() {
        offer::needs_of(&root, &entry.sources, context);
    }

    let Entry { name, record: ProjectRecord { root, label, .. }, sources, policy, .. } = entry;
    let mut variables =
        vec![("TAINTFS_PROJECT", root), ("TAINTFS_LABEL", label.to_string().into())];
    variables.extend(args.dir.map(|_| ("PWD", workdir.clone().into())));
    let shell = || env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or("sh".into());
    let mut launch = Launch {
        session: Some(name),
        start: label,
        ceiling: Ceiling(label),
        options: args.options,
        command: if args.command.is_empty() { vec![shell()] } else { args.command },
        workdir,
        sources,
        variables,
        files: Vec::new(),
    };
    agents::prepare(&mut launch, &policy)?;
    Ok(launch)
}

/// A directory that has been a project stays one. Otherwise its session could remove its `.git`, and be
/// given the work tree around it.
fn root_of(workdir: &Path, home: &Path, store: &Store) -> Result<PathBuf> {
    let top = work_tree_of(workdir, home).unwrap_or(workdir);
    for dir in workdir.ancestors().take_while(|dir| *dir != top) {
        if !store.project_sessions(dir)?.is_empty() {
            return Ok(dir.to_owned());
        }
    }
    Ok(top.to_owned())
}

/// The real path of a directory that may be part of a project.
fn directory(written: &Path, home: &Path) -> Result<PathBuf> {
    let shown = printable(written);
    let open = || -> io::Result<_> {
        let path = config::shown_path(written)?;
        Ok((std::fs::File::from(real::open(&path)?).metadata()?.is_dir(), path))
    };
    let (is_dir, path) = open().with_context(|| {
        format!("cannot enter {shown}; if that is a command, write `taintfs enter -- {shown}`")
    })?;
    ensure!(is_dir, "{shown} is not a directory; a command comes after `--`");
    ensure!(
        !home.starts_with(&path),
        "{} is or holds your home directory, so it is no project; enter a directory in it, or use \
         `taintfs run`",
        printable(&path)
    );
    Ok(path)
}

fn choose_session(
    store: &Store,
    named: Option<Name>,
    root: &Path,
    also: &[PathBuf],
    sources: Sources,
    context: &Context,
) -> Result<Entry> {
    let sessions = match &named {
        Some(name) => Vec::from_iter(named_session(store, name, root)?),
        None => store.project_sessions(root)?,
    };
    let kept = sessions.first().and_then(|last| Some((&last.name, last.record.policy.clone()?)));
    let file = match kept {
        Some((name, file)) => {
            if context.config().is_some() && config::locate(&sources)? != Some((&file).into()) {
                let keeps = project::keeps_policy(name.as_str());
                bail!("{keeps}: {}; leave out --config", printable(&file));
            }
            Some(file)
        }
        None => config::locate(&sources)?.map(Into::into),
    };

    // The label is not known before the policy is loaded, and is nearly always the last one.
    let guess = sessions.first().map_or(Label::PUBLIC, |last| last.record.label);
    let load = |label| {
        let record = ProjectRecord { root: root.into(), label, policy: file.clone() };
        let others = also.iter().map(Into::into).collect();
        let wanted = ProjectSource { root: root.into(), label, others };
        let sources = project::sources_under(&record, sources.clone().with_project(Some(wanted)));
        let policy = match sessions.first() {
            Some(last) => project::load(last.name.as_str(), &sources)?,
            None => config::load(&sources)?,
        };
        anyhow::Ok((policy.classify_entry(root, true).label(), record, sources, policy))
    };
    let (label, record, sources, policy) = match load(guess)? {
        (label, ..) if label != guess => load(label)?,
        loaded => loaded,
    };

    let name = match (named, sessions.iter().find(|session| session.record.label == label)) {
        (_, Some(session)) => session.name.clone(),
        (None, None) => store.unused_project_name(root)?,
        (Some(name), None) if sessions.is_empty() => name,
        (Some(name), None) => bail!(
            "session {name} was made when {} was {guess}, and it is now {label}; use another --session",
            printable(root)
        ),
    };
    let superseded = sessions.into_iter().next().filter(|last| last.name != name);
    Ok(Entry { name, record, sources, policy, superseded })
}

fn named_session(store: &Store, name: &Name, root: &Path) -> Result<Option<ProjectSession>> {
    let Some(dir) = store.find(name)? else { return Ok(None) };
    match dir.project()? {
        Some(record) if record.root == root => {
            Ok(Some(ProjectSession { name: name.clone(), record }))
        }
        _ => bail!("session {name} is not one of {}; use another --session", printable(root)),
    }
}

fn check_place(Entry { record, policy, .. }: &Entry, place: &Path) -> Result<()> {
    let (class, shown) = (policy.classify_entry(place, true), printable(place));
    ensure!(
        class.label() == record.label,
        "--also {shown} is {} by {}, and the project is {}; it takes only places of the same label",
        class.label(),
        class.rule,
        record.label
    );
    ensure!(
        is_writable_in_project(policy, place),
        "no session may really write in {shown}, so it cannot be part of a project; to change that, name \
         it in the policy: a system directory under `filesystem.paths`, a place in home under \
         `taintfs.writable`"
    );
    Ok(())
}

fn announce(Entry { name, record, superseded, .. }: &Entry, also: &[PathBuf]) {
    let mut text = String::new();
    if let Some(ProjectSession { name: old, record: was }) = superseded {
        text += &format!(
            "taintfs: this project was {}. Its conversations and other private files from then stay in \
             session {old}: see `taintfs diff --session {old}`, or delete them with `taintfs reset \
             --session {old}`\n",
            was.label
        );
    }
    let also: String = also.iter().map(|dir| format!(" and {}", printable(dir))).collect();
    text += &format!(
        "taintfs: in {}{also} at {}, session {name}\n",
        printable(&record.root),
        record.label
    );
    let _ = io::stderr().write_all(text.as_bytes());
}
