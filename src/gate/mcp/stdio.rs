//! A server given by `command`.

use std::io::{self, BufReader, Write};
use std::process::{ChildStdout, Command};
use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;

use super::link::{Event, Events, Link, QUEUE, backed_up};
use super::message::read_line;
use crate::gate::helper::{self, Helper};
use crate::gate::secrets::Secrets;
use crate::gate::spawn;

pub struct Stdio {
    server: Arc<Helper>,
    queue: SyncSender<Vec<u8>>,
}

impl Stdio {
    pub fn start(
        mut command: Command,
        label: &str,
        secrets: Secrets,
        events: Events,
    ) -> io::Result<Self> {
        let (server, mut pipes) = Helper::start(&mut command)?;
        let (queue, queued) = mpsc::sync_channel::<Vec<u8>>(QUEUE);
        let link = Self { server: Arc::new(server), queue };
        let server = link.server.clone();
        let write = move || drop(queued.iter().try_for_each(|line| pipes.input.write_all(&line)));
        let read = move || events(Event::Ended(listen(&server, pipes.output, &events)));
        helper::log_output(label.to_owned(), pipes.errors, secrets)
            .and_then(|()| spawn("gate-mcp-write", write))
            .and_then(|()| spawn("gate-mcp-read", read))
            .inspect_err(|_| link.close())?;
        Ok(link)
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
    fn send(&self, line: Vec<u8>, _: Option<u64>) -> io::Result<()> {
        self.queue.try_send(line).map_err(|_| backed_up())
    }

    fn close(&self) {
        self.server.end().ok();
    }
}
