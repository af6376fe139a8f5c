//! `taintfs generate`: the files that go with the program.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context as _, Result};
use clap::builder::PossibleValuesParser;
use clap::{Arg, Command, CommandFactory, Subcommand};
use clap_complete::Shell;

use super::Cli;
use crate::decide::level::Level;
use crate::os::text::printable;

const PROFILE: &str = include_str!("../../../scripts/package/taintfs.apparmor");
const UNIT: &str = include_str!("../../../scripts/package/taintfs.service");
/// The program's path in the profile and the unit.
const PACKAGED: &str = "/usr/bin/taintfs";

/// Make shell completions, manual pages, the AppArmor profile or the systemd unit
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs generate completions bash > ~/.local/share/bash-completion/completions/taintfs
  taintfs generate man ~/.local/share/man/man1
  taintfs generate apparmor | sudo tee /etc/apparmor.d/taintfs
  taintfs generate systemd > ~/.config/systemd/user/taintfs.service")]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(Subcommand)]
enum What {
    /// Print completions for a shell
    Completions {
        /// The shell to complete in
        shell: Shell,
    },
    /// Write a manual page for each command
    Man {
        /// Where they go; it is made if it is missing
        dir: PathBuf,
    },
    /// Print the profile that lets this executable make user namespaces
    Apparmor,
    /// Print a user unit that keeps the policy's directories mounted
    Systemd,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let mut text = Vec::new();
    match args.what {
        What::Completions { shell } => {
            clap_complete::generate(shell, &mut public_commands(), "taintfs", &mut text);
        }
        What::Man { dir } => fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(public_commands(), &dir))
            .with_context(|| format!("cannot write to {}", printable(&dir)))?,
        What::Apparmor => text = for_this_executable(PROFILE)?.into(),
        What::Systemd => text = for_this_executable(UNIT)?.into(),
    }
    io::stdout().write_all(&text)?;
    Ok(ExitCode::SUCCESS)
}

/// The command line without the hidden commands, which completions would offer, and with the levels spelled out.
fn public_commands() -> Command {
    let with_levels = |arg: Arg| match arg.get_value_names() {
        Some([name]) if name == "LEVEL" => {
            arg.value_parser(PossibleValuesParser::new(Level::ALL.map(Level::name)))
        }
        _ => arg,
    };
    let all = Cli::command();
    let public = all.get_subcommands().filter(|command| !command.is_hide_set());
    Command::new("taintfs")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .after_help(super::AFTER_HELP)
        .subcommand_required(true)
        .args(all.get_arguments())
        .subcommands(public.map(|command| command.clone().mut_args(with_levels)))
}

/// Both formats give a meaning to most punctuation, even between quotes.
fn for_this_executable(template: &str) -> Result<String> {
    let program = env::current_exe()?;
    let is_plain = |path: &&str| path.chars().all(|c| c.is_alphanumeric() || " /._-+".contains(c));
    let path = program.to_str().filter(is_plain).with_context(|| {
        format!(
            "cannot name {} in this file; move it to a path of letters, digits, spaces and `._-+`",
            printable(&program)
        )
    })?;
    Ok(template.replace(PACKAGED, path))
}
