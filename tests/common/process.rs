//! Running programs and judging how they ended.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Output, Stdio};
use std::{env, thread};

/// The binary under test: `TAINTFS_TEST_BINARY`, else the one that cargo built.
pub fn binary() -> PathBuf {
    env::var_os("TAINTFS_TEST_BINARY")
        .map_or_else(|| env!("CARGO_BIN_EXE_taintfs").into(), PathBuf::from)
}

/// How a program ended. `code` is `None` after a signal.
#[derive(Debug)]
pub struct Outcome {
    pub command: String,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    fn new(command: &Command, output: &Output) -> Self {
        Self {
            command: format!(
                "{:?} {:?}",
                command.get_program(),
                command.get_args().collect::<Vec<_>>()
            ),
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// Asserts success and gives standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(
            self.succeeded(),
            "{} ended with {:?}\n{}{}",
            self.command,
            self.code,
            self.stdout,
            self.stderr
        );
        self.stdout
    }

    /// Asserts failure and gives standard error.
    #[track_caller]
    pub fn fails(self) -> String {
        assert!(
            !self.succeeded(),
            "{} should have failed\n{}{}",
            self.command,
            self.stdout,
            self.stderr
        );
        self.stderr
    }
}

/// Ways to run a [`Command`].
pub trait Run {
    fn outcome(&mut self) -> Outcome;
    fn with_input(&mut self, input: &[u8]) -> Outcome;
    fn background(&mut self) -> Background;
}

impl Run for Command {
    #[track_caller]
    fn outcome(&mut self) -> Outcome {
        let output = self
            .output()
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", self.get_program()));
        Outcome::new(self, &output)
    }

    fn with_input(&mut self, input: &[u8]) -> Outcome {
        let mut child = self
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = thread::scope(|scope| {
            // The program is free to exit without reading it all.
            scope.spawn(move || stdin.write_all(input).is_ok());
            child.wait_with_output().unwrap()
        });
        Outcome::new(self, &output)
    }

    fn background(&mut self) -> Background {
        let mut child = self.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Background { child, stdout }
    }
}

/// A program to talk with line by line. It is killed when dropped.
pub struct Background {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Background {
    pub fn say(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// The next line of output, without its end.
    #[track_caller]
    pub fn hear(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.stdout.read_line(&mut line).unwrap(), 0, "the program closed its output");
        line.trim_end_matches('\n').to_owned()
    }

    /// Closes its input and gives its exit code.
    pub fn finish(mut self) -> Option<i32> {
        self.child.wait().unwrap().code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
