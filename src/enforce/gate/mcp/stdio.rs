//! A server given by `command`.

use std::io::{self, BufReader, Write};
use std::process::{ChildStdout, Command};
use std::sync::Arc;
use std::time::Duration;

use super::link::{Event, Events, Link, Queue};
use super::message::read_line;
use crate::enforce::gate::helper::{self, Helper};
use crate::enforce::gate::secrets::Secrets;
use crate::enforce::gate::spawn;

pub struct Stdio {
    server: Arc<Helper>,
    queue: Queue,
}

impl Stdio {
    pub fn start(
        mut command: Command,
        label: &str,
        secrets: Secrets,
        events: Events,
    ) -> io::Result<Self> {
        let (server, mut pipes) = Helper::start(&mut command)?;
        let server = Arc::new(server);
        let shared = server.clone();
        let read = move || events(Event::Ended(listen(&shared, pipes.output, &events)));
        // A server that takes no more input is about to be reported as ended, or as silent.
        let write = move |line: Vec<u8>, _| drop(pipes.input.write_all(&line));
        let queue =
            helper::log_output(label.to_owned(), pipes.errors, move |line| secrets.hide(line))
                .and_then(|()| spawn("gate-mcp-read", read))
                .and_then(|()| Queue::start(write))
                .inspect_err(|_| drop(server.end()))?;
        Ok(Self { server, queue })
    }
}

/// Reports each line of output, and then gives the reason that there are no more.
fn listen(server: &Helper, output: ChildStdout, events: &Events) -> String {
    let mut output = BufReader::with_capacity(64 << 10, output);
    loop {
        match read_line(&mut output, &mut Vec::new()) {
            Ok(Some(line)) => events(Event::Message(line)),
            Ok(None) => break,
            Err(error) => return error.to_string(),
        }
    }
    let exited = server.exits_within(Duration::from_secs(1));
    match server.end() {
        Ok(status) if exited => {
            format!("it stopped ({status}). {}", helper::TO_SEE_OUTPUT)
        }
        _ => "it closed its output".into(),
    }
}

impl Link for Stdio {
    fn send(&self, line: Vec<u8>, request: Option<u64>) -> io::Result<()> {
        self.queue.push(line, request)
    }

    fn close(&self) {
        self.server.end().ok();
    }
}
