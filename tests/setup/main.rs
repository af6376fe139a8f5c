//! `doctor`, the conventions that all commands share, and the files that ship with the program.

#[path = "../common/mod.rs"]
mod common;

mod conventions;
mod doctor;
mod generated;
mod layering;

use clap::{Command, CommandFactory};

/// The commands that `--help` lists.
fn commands() -> Vec<Command> {
    let all = taintfs::tools::cli::Cli::command();
    all.get_subcommands().filter(|command| !command.is_hide_set()).cloned().collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
