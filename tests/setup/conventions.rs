//! What holds for every command.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;

use clap::{Arg, Command};
use serde_json::Value;

use crate::assert_has;
use crate::commands;
use crate::common::{Run, Workspace};

/// A workspace whose default session has a raise and a refusal to tell of.
fn with_history() -> Workspace {
    let ws = Workspace::new();
    ws.run(&["--session", "default"], "cat restricted/file; echo >public/file").fails();
    ws
}

/// Each command that reports something.
const REPORTS: [&[&str]; 10] = [
    &["status"],
    &["why"],
    &["log"],
    &["log", "--verify"],
    &["report"],
    &["sessions"],
    &["classify", "work"],
    &["check", "work"],
    &["doctor"],
    &["--config", "new.yaml", "init"],
];

#[test]
fn every_command_has_examples_and_explains_each_argument_in_help_and_docs() {
    let ws = Workspace::new();
    let docs = include_str!("../../docs/commands.md");
    for command in commands() {
        let name = command.get_name();
        let help = ws.ok(&[name, "--help"]);
        assert_has(&help, "Example");
        assert_has(docs, &format!("`{name}`"));
        assert_eq!(unexplained(&command, name, docs), [""; 0]);
    }
}

/// The arguments of `command` and its subcommands that lack help, or are missing from `docs`. A
/// positional one must be in a synopsis of `taintfs TOP`.
fn unexplained(command: &Command, top: &str, docs: &str) -> Vec<String> {
    let synopses = docs.lines().filter(|line| line.starts_with(&format!("taintfs {top} ")));
    let synopses = synopses.collect::<Vec<_>>().join("\n");
    let has_word = |text: &str, word: &str| {
        text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)).any(|it| it == word)
    };
    let mut found = Vec::new();
    for argument in command.get_arguments() {
        let value = argument.get_value_names().and_then(<[_]>::first).map(ToString::to_string);
        let (name, text) = match argument.get_long() {
            Some(long) => (format!("--{long}"), docs),
            None => (value.unwrap_or(argument.get_id().to_string()), &*synopses),
        };
        if !argument.get_help().is_some_and(|help| help.to_string().starts_with(char::is_uppercase))
        {
            found.push(format!("{top} {name}: no help"));
        }
        if !has_word(text, &name) {
            found.push(format!("{top} {name}: not in the docs"));
        }
    }
    found.extend(command.get_subcommands().flat_map(|inner| unexplained(inner, top, docs)));
    found
}

#[test]
fn an_argument_that_the_docs_leave_out_is_noticed() {
    let command = Command::new("copy")
        .arg(Arg::new("from").value_name("FILE").help("What to copy"))
        .arg(Arg::new("all").long("all").help("Everything"));
    assert_eq!(unexplained(&command, "copy", "taintfs copy [--all] FILE..."), [""; 0]);
    assert_eq!(
        unexplained(&command, "copy", "taintfs copy [--allow] PROFILE\ntaintfs other FILE"),
        ["copy FILE: not in the docs", "copy --all: not in the docs"]
    );
}

#[test]
fn every_example_parses() {
    use clap::Parser;
    let mut parsed = 0;
    for command in commands() {
        let examples = command.get_after_help().unwrap().to_string();
        for example in examples.lines().filter(|line| line.starts_with("  taintfs ")) {
            let example = example.trim().split("  ").next().unwrap();
            let words = example.split(' ').take_while(|word| !["|", "<", ">"].contains(word));
            if let Err(error) = taintfs::tools::cli::Cli::try_parse_from(words) {
                panic!("{example}: {error}");
            }
            parsed += 1;
        }
    }
    assert!(parsed > commands().len());
}

#[test]
fn exit_statuses_are_as_documented() {
    let ws = Workspace::new();
    let code = |args: &[&str]| {
        let outcome = ws.taintfs(args).outcome();
        assert!(outcome.stdout.is_empty() && !outcome.stderr.is_empty(), "{outcome:?}");
        outcome.code.unwrap()
    };
    for command in commands() {
        let name = command.get_name();
        let expected = if matches!(name, "run" | "enter") { 125 } else { 2 };
        assert_eq!(code(&[name, "--no-such-flag"]), expected, "{name}");
    }
    assert_eq!(code(&[]), 2);
    for name in ["status", "why", "log", "report", "reset", "reload"] {
        assert_eq!(code(&[name, "--session", "nobody"]), 1, "{name}");
    }
}

#[test]
fn every_report_has_a_json_form() {
    let ws = with_history();
    for args in REPORTS {
        let output = ws.ok(&[args, &["--json"]].concat());
        assert!(!output.is_empty(), "{args:?}");
        for line in output.lines() {
            let value: Value = serde_json::from_str(line).unwrap();
            assert!(value.is_object() || value.is_array(), "{args:?}: {line}");
        }
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_an_error() {
    let ws = with_history();
    let others: [&[&str]; 5] = [
        &["reload"],
        &["init", "--print"],
        &["generate", "completions", "bash"],
        &["generate", "systemd"],
        &["reset"],
    ];
    for args in REPORTS.into_iter().chain(others) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = ws.taintfs(args).stdout(writer).output().unwrap();
        assert_eq!(output.status.signal(), Some(libc::SIGPIPE), "{args:?}");
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{args:?}");

        ws.sh("rm -f new.yaml").ok();
        let full = File::options().write(true).open("/dev/full").unwrap();
        let outcome = ws.taintfs(args).stdout(full).outcome();
        assert_eq!(outcome.code, Some(1), "{outcome:?}");
        assert_has(&outcome.stderr, "No space left");
    }
}

#[test]
fn colour_needs_a_terminal_and_yields_to_no_color() {
    let ws = Workspace::new();
    for command in ["--help", "check work", "doctor", "--no-such-flag"] {
        let on_terminal = |variables: &str| {
            ws.sh(&format!("TERM=xterm {variables} script -qc 'taintfs {command}' /dev/null")).ok()
        };
        assert!(on_terminal("").contains('\x1b'), "{command}");
        assert!(!on_terminal("NO_COLOR=1").contains('\x1b'), "{command}");
        let piped = ws.sh(&format!("TERM=xterm taintfs {command} 2>&1")).stdout;
        assert!(!piped.is_empty() && !piped.contains('\x1b'), "{command}");
    }
}
