//! `taintfs reload`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;

use super::context::existing;
use super::{Context, report};
use crate::enforce::state::{Name, Store};
use crate::load::config;
use crate::serve::control::{Client, Request};

/// Apply an edited policy to live sessions; a broken edit changes nothing
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs reload                                      each session rereads its own policy file
  taintfs --config strict.yaml reload --session a     one session changes to another file")]
pub struct Args {
    /// Only this session [default: every live session]
    #[arg(long, value_name = "NAME")]
    session: Option<Name>,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("reload")?;
    let store = context.store()?;
    let names = match args.session {
        Some(name) => existing(&store, &name).map(|_| vec![name])?,
        None => store.names()?,
    };
    let request = Request::Reload(context.config().map(|_| Box::new(context.sources())));
    let (mut live, mut code) = (0, ExitCode::SUCCESS);
    for name in names {
        match reload(&store, &name, &request) {
            Ok(None) => continue,
            Ok(Some(true)) => writeln!(io::stdout(), "session {name}: reloaded")?,
            Ok(Some(false)) => writeln!(io::stdout(), "session {name}: unchanged")?,
            Err(error) => {
                report(&error.context(format!("session {name} keeps its old policy")));
                code = ExitCode::FAILURE;
            }
        }
        live += 1;
    }
    if live == 0 {
        config::load(&context.sources())?;
        writeln!(
            io::stdout(),
            "no live session; the policy is valid and applies from the next start"
        )?;
    }
    Ok(code)
}

/// Whether the policy changed, or `None` for a session without a server.
fn reload(store: &Store, name: &Name, request: &Request) -> Result<Option<bool>> {
    Ok(Client::connect(store, name)?.map(|client| client.ask(request)).transpose()?)
}
