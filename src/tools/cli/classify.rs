//! `taintfs classify`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context as _, Result};
use serde::Serialize;

use super::Context;
use crate::decide::policy::Policy;
use crate::load::config;
use crate::load::history::Repositories;
use crate::os::text::printable;
use crate::serve::classify::{self, Answer};
use crate::serve::control::{Client, Request, Status};

/// Show the level of paths, and the rule responsible
///
/// Prints a line for each: the level, a tab, the path, a tab, the rule. A path need not exist, and
/// asking raises no taint. Inside a run, the level is the one that applies there.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs classify ~/clients/acme .env
  taintfs classify --json notes.md | jq -r .level")]
pub struct Args {
    /// Files or directories
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print a JSON object on each line
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Line {
    path: String,
    #[serde(flatten)]
    answer: Answer,
}

enum Classifier {
    Policy(Arc<Policy>, Repositories),
    Run(Client),
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    let classifier = match context.own_run(None)? {
        Some(client) => Classifier::Run(client),
        None => {
            Classifier::Policy(config::load(&context.sources())?.into(), context.repositories())
        }
    };
    let mut out = io::stdout().lock();
    let mut code = ExitCode::SUCCESS;
    for path in &args.paths {
        let (answer, path) = (classifier.ask(path), printable(path));
        match answer.with_context(|| format!("cannot classify {path}")) {
            Ok(answer) if args.json => {
                writeln!(out, "{}", serde_json::to_string(&Line { path, answer })?)?
            }
            Ok(answer) => writeln!(out, "{}\t{path}\t{}", answer.label, answer.rule)?,
            Err(error) => {
                super::report(&error);
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}

impl Classifier {
    fn ask(&self, path: &Path) -> Result<Answer> {
        Ok(match self {
            Self::Policy(policy, history) => classify::outside_run(policy, history, path)?,
            Self::Run(client) => match classify::filtered_path(path)? {
                Some(path) => client.ask(&Request::Classify(path.into()))?,
                None => classify::unfiltered(client.ask::<Status>(&Request::Status)?.taint),
            },
        })
    }
}
