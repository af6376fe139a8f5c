//! `taintfs run`, and `taintfs enclose`, which a session's server starts for it.

mod notes;
mod variables;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result};

use super::Context;
use crate::decide::label::{Ceiling, Label};
use crate::enforce::gate::git;
use crate::enforce::gate::net::{self, Ports, Upstream};
use crate::enforce::sandbox::{self, Accounts, Ended, FileStream, Invocation, Namespaces, Status};
use crate::enforce::state::Name;
use crate::load::config::Sources;
use crate::load::registries;
use crate::os::real;
use crate::os::sys;
use crate::serve::control::{Admitted, Client, Request, Run, RunSummary};

/// The exit status of a failure of `run` itself.
pub const OWN_FAILURE: u8 = 125;

/// Run a command, and all that it starts, as one session with every way out governed
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs run -- bash
  taintfs run --session agent --ceiling confidential -- make test
  taintfs run --channel webchat -- ./answer.sh
  taintfs run --env NPM_TOKEN -- npm install
  taintfs run --forward 5173 -- npm run dev

Exits as COMMAND does: with 126 if it cannot be executed and 127 if it is not found.
125 is a failure of taintfs itself.")]
pub struct Args {
    /// Join or resume this session, with its taint, scratch space and private files [default: a fresh one]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
    /// Raise the taint to this level first
    #[arg(long, value_name = "LEVEL", default_value = "PUBLIC")]
    start: Label,
    /// Refuse to read anything above this level until all that the command starts has ended
    #[arg(long, value_name = "LEVEL", default_value = "RESTRICTED")]
    ceiling: Ceiling,
    #[command(flatten)]
    options: Options,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// The options that `enter` has too.
#[derive(clap::Args)]
pub(super) struct Options {
    /// The standard streams lead to this channel, so its level is the ceiling
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
    /// Let the owner reach this port of the run on the host's loopback
    #[arg(long, value_name = "[HOST_PORT:]PORT")]
    forward: Vec<Ports>,
    /// Pass this variable although it looks like a secret
    #[arg(long, value_name = "NAME", value_parser = variables::parse_name)]
    env: Vec<String>,
}

impl Options {
    pub fn is_for_channel(&self) -> bool {
        self.channel.is_some()
    }
}

/// A run to start, as `run` or `enter` has worked it out.
pub(super) struct Launch {
    pub session: Option<Name>,
    pub start: Label,
    pub ceiling: Ceiling,
    pub options: Options,
    pub command: Vec<OsString>,
    /// A real path.
    pub workdir: PathBuf,
    pub sources: Sources,
    /// Variables to set for the command.
    pub variables: Vec<(&'static str, OsString)>,
    /// Files to show the command, by their paths below [`sandbox::PROVIDED`].
    pub files: Vec<(String, String)>,
}

pub fn run(args: Args, context: &Context) -> ExitCode {
    start(prepare(args, context), context)
}

fn prepare(args: Args, context: &Context) -> Result<Launch> {
    context.refuse_inside_run("run")?;
    let Args { session, start, ceiling, options, command } = args;
    let workdir = env::current_dir().and_then(|dir| real::canonical(&dir));
    let workdir = workdir.context("cannot start in this working directory")?;
    let (sources, variables, files) = (context.sources(), Vec::new(), Vec::new());
    Ok(Launch { session, start, ceiling, options, command, workdir, sources, variables, files })
}

pub(super) fn start(launch: Result<Launch>, context: &Context) -> ExitCode {
    match launch.and_then(|launch| confine(launch, context)) {
        Ok(ended) => ended.exit(),
        Err(error) => {
            super::report(&error);
            ExitCode::from(OWN_FAILURE)
        }
    }
}

pub fn enclose() -> Result<ExitCode> {
    sys::inherited::close_all_but_standard();
    rustix::thread::set_name(c"taintfs")?;
    sandbox::enclose()?;
    Ok(ExitCode::SUCCESS)
}

fn confine(args: Launch, context: &Context) -> Result<Ended> {
    let inherited = sys::inherited::take_descriptors().context("cannot list open descriptors")?;
    let mut command = args.command.into_iter();
    let program = command.next().context("give a command")?;
    let workdir = args.workdir;
    context.read_history_ahead(&workdir);
    let (named, to_channel) = (args.session.is_some(), args.options.channel.is_some());
    let session = args.session.map_or_else(Name::fresh, Ok)?;
    variables::drop_mirrors_logins(&args.options.env);
    let request = Request::Run(Box::new(Run {
        sources: args.sources.clone(),
        named,
        program: program.clone(),
        workdir: workdir.clone().into(),
        runtime: env::var_os("XDG_RUNTIME_DIR")
            .filter(|dir| dir.as_encoded_bytes().starts_with(b"/")),
        start: args.start,
        ceiling: args.ceiling,
        channel: args.options.channel,
        upstream: Upstream::from_env(),
        git: git::Owner::from_env(),
        forwards: args.options.forward,
        variables: variables::describe(&args.options.env),
        keys: variables::offer(),
    }));

    let server = context.server(Some(&session))?;
    let (Admitted { ids, places, own_loopback, withheld, login_note, git_config }, mut fds) =
        server.call(&request, &[])?;
    let tracker = UnixStream::from(fds.pop().context("the server sent no descriptor")?).into();
    login_note.inspect(|line| note(line));
    if let Some(line) = variables::withhold(&args.options.env, withheld, &program, &workdir) {
        note(&line);
    }
    let mut variables =
        net::environment(&own_loopback, registries::npm_has_own_roots(&args.sources, &workdir));
    variables.extend(super::git::environment());
    variables.extend(args.variables.into_iter().map(|(name, value)| (name.into(), value)));
    let git_config = git_config.filter(|_| env::var_os("GIT_CONFIG_GLOBAL").is_none());
    variables.extend(git_config.map(|file| ("GIT_CONFIG_GLOBAL".into(), file)));
    let invocation = Invocation {
        program,
        arguments: command.collect(),
        variables,
        workdir,
        places,
        files: args.files,
        accounts: Accounts::find_missing(),
    };
    let relay = |stream, fds: [BorrowedFd<'_>; 2]| {
        server.link().send(&Some(stream), &fds)?;
        server.link().receive::<Result<(), String>>()?.0.map_err(|cause| {
            io::Error::other(format!("{cause}\n         See `taintfs why --session {session}`."))
        })
    };
    let link = sandbox::Server { pid: server.server_pid(), tracker, relay: &relay };
    let mut ended = sandbox::run(Namespaces::new(ids, fds)?, invocation, inherited, link)
        .map_err(|error| explain_failure(&server, error))?;

    // Another run's process may have got hold of the pipes, and outlive this run's ceiling.
    if to_channel {
        ended.leftovers.silence();
    }
    let (mut notes, mut failures) = match finish(&server, &session, &ended) {
        Ok(summary) => (notes::of(&summary, &session), summary.failed_streams),
        Err(problem) => (vec![problem], Vec::new()),
    };
    if named && let Err(error) = ended.leftovers.keep_open() {
        notes.push(format!("cannot keep the output of background processes open: {error}"));
    }
    failures.extend(ended.lost.as_ref().map(|error| format!("a stream failed: {error}")));
    // A failed stream's pipe is closed, which its writer takes for a reader that has had enough.
    let broken_pipe = [Status::Signal(libc::SIGPIPE), Status::Code(128 + libc::SIGPIPE as u8)];
    if !failures.is_empty()
        && (ended.status == Status::Code(0) || broken_pipe.contains(&ended.status))
    {
        ended.status = Status::Code(OWN_FAILURE);
    }
    notes.iter().chain(&failures).for_each(|line| note(line));
    Ok(ended)
}

/// A reset takes the sandbox apart under a run that is starting, which then fails at any step.
fn explain_failure(server: &Client, error: sandbox::Error) -> anyhow::Error {
    match server.end_run().ok().and_then(|summary| summary.cut_short) {
        Some(why) => anyhow::anyhow!("the command was cut short because {why}; try again"),
        None => error.into(),
    }
}

fn note(line: &str) {
    let _ = writeln!(io::stderr(), "taintfs: {line}");
}

/// Tells the server that the command has ended, and returns what the owner should know.
fn finish(server: &Client, session: &Name, ended: &Ended) -> Result<RunSummary, String> {
    let link = server.link();
    let sent = link.send(&None::<FileStream>, &[]);
    if !ended.await_server(link, server.server_pid()) {
        let pid = server.server_pid();
        return Err(format!("the server of session {session} is stopped; `kill -CONT {pid}`"));
    }
    let answer = sent.and_then(|()| link.receive::<Result<RunSummary, String>>());
    let Ok((Ok(summary), _)) = answer else {
        return Err(format!("the server of session {session} died, which ended its processes"));
    };
    Ok(summary)
}
