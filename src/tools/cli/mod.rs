//! The command line: a file for each command, with its `Args` and `run(Args, &Context)`.

mod advice;
mod agents;
mod allow;
mod ask;
mod changes;
mod check;
mod classify;
mod connect;
mod context;
mod doctor;
mod enter;
mod generate;
mod git;
mod hook;
mod init;
mod log;
mod losses;
mod mcp;
mod mount;
mod offer;
mod policy_file;
mod prune;
mod reload;
mod report;
mod reset;
mod run;
mod send;
mod serve;
mod sessions;
mod status;
mod streams;

mod unmount;
mod why;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use nix::sys::signal::Signal;

pub use context::Context;

use crate::load::history;
use crate::os::sys;

/// The variable that turns diagnostics on, with a value such as `debug`.
const LOG_VARIABLE: &str = "TAINTFS_LOG";

const AFTER_HELP: &str = "\
Examples:
  taintfs doctor                   check this machine
  taintfs init                     write a policy for this machine
  taintfs enter -- claude          work in this project, at its label
  taintfs run -- bash              a shell whose whole process tree is one session
  taintfs mount ~/work             filter a directory in place
  taintfs why                      explain the last refusal
  taintfs allow                    turn it into a line of the policy

Exit status:
  0    success
  1    failure, a refusal, or a finding of `check`, `doctor`, `report` or `log --verify`
  2    wrong usage
  `run` and `enter` exit as their command does, or with 125 when they cannot start it.

Environment:
  TAINTFS_CONFIG       the policy file
  TAINTFS_STATE_DIR    where sessions are kept [default: ~/.local/state/taintfs]
  TAINTFS_LOG          diagnostics: error, warn, info, debug or trace
  NO_COLOR             turns colour off";

/// Keeps an agent from moving what it has read to a less protected place.
#[derive(Parser)]
#[command(name = "taintfs", version, after_help = AFTER_HELP)]
pub struct Cli {
    /// The policy file [default: $TAINTFS_CONFIG, then the usual places]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Enter(enter::Args),
    Run(run::Args),
    Mount(mount::Args),
    Unmount(unmount::Args),
    Status(status::Args),
    Why(why::Args),
    Allow(allow::Args),
    Hook(hook::Args),
    Log(log::Args),
    Report(report::Args),
    Mcp(mcp::Args),
    Send(send::Args),
    Connect(connect::Args),
    Sessions(sessions::Args),
    Diff(changes::diff::Args),
    Apply(changes::decide::ApplyArgs),
    Discard(changes::decide::DiscardArgs),
    Reset(reset::Args),
    Prune(prune::Args),
    Classify(classify::Args),
    Init(init::Args),
    Check(check::Args),
    Reload(reload::Args),
    Doctor(doctor::Args),
    Generate(generate::Args),
    #[command(hide = true)]
    Serve(serve::Args),
    #[command(hide = true)]
    Warden(serve::WardenArgs),
    #[command(hide = true)]
    Enclose,
    #[command(hide = true)]
    ReadHistory,
}

impl Command {
    fn run(self, context: &Context) -> anyhow::Result<ExitCode> {
        match self {
            Self::Enter(args) => Ok(enter::run(args, context)),
            Self::Run(args) => Ok(run::run(args, context)),
            Self::Enclose => run::enclose(),
            Self::ReadHistory => history::serve_reader().map(|()| ExitCode::SUCCESS),
            Self::Mount(args) => mount::run(args, context),
            Self::Unmount(args) => unmount::run(args, context),
            Self::Status(args) => status::run(args, context),
            Self::Why(args) => why::run(args, context),
            Self::Allow(args) => allow::run(args, context),
            Self::Hook(args) => hook::run(args, context),
            Self::Log(args) => log::run(args, context),
            Self::Report(args) => report::run(args, context),
            Self::Mcp(args) => mcp::run(args, context),
            Self::Send(args) => send::run(args, context),
            Self::Connect(args) => connect::run(args, context),
            Self::Sessions(args) => sessions::run(args, context),
            Self::Diff(args) => changes::diff::run(args, context),
            Self::Apply(args) => changes::decide::apply(args, context),
            Self::Discard(args) => changes::decide::discard(args, context),
            Self::Reset(args) => reset::run(args, context),
            Self::Prune(args) => prune::run(args, context),
            Self::Classify(args) => classify::run(args, context),
            Self::Init(args) => init::run(args, context),
            Self::Check(args) => check::run(args, context),
            Self::Reload(args) => reload::run(args, context),
            Self::Doctor(args) => doctor::run(args, context),
            Self::Generate(args) => generate::run(args),
            Self::Serve(args) => serve::run(args, context),
            Self::Warden(args) => serve::run_warden(args),
        }
    }
}

pub fn main() -> ExitCode {
    // Like other filters, exit silently when the reader of standard output has gone.
    sys::disposition::restore_default(Signal::SIGPIPE);
    env_logger::Builder::from_env(
        env_logger::Env::new().filter_or(LOG_VARIABLE, "warn,fuser=error"),
    )
    .init();
    if let Some(ended) = git::run() {
        return ended.unwrap_or_else(failure);
    }
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // `run` exits with 125, since any other status could be that of the command it runs.
        Err(usage) if usage.use_stderr() && is_run() => {
            let _ = usage.print();
            return ExitCode::from(run::OWN_FAILURE);
        }
        Err(usage) => usage.exit(),
    };
    cli.command.run(&Context::new(cli.config)).unwrap_or_else(failure)
}

fn failure(error: anyhow::Error) -> ExitCode {
    report(&error);
    ExitCode::FAILURE
}

fn is_run() -> bool {
    let matches = Cli::command().ignore_errors(true).try_get_matches();
    matches.is_ok_and(|matches| matches!(matches.subcommand_name(), Some("run" | "enter")))
}

/// Prints an error with its causes.
pub fn report(error: &anyhow::Error) {
    let _ = io::stderr().write_all(format!("taintfs: {error:#}\n").as_bytes());
}
