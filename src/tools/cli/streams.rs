//! Joining the standard streams to a socket.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc;
use std::thread;

use rustix::net::{Shutdown, shutdown};

/// Copies both ways until the socket ends. Returns whether standard input had ended by then.
pub fn join(socket: impl Into<OwnedFd>) -> io::Result<bool> {
    let socket = File::from(socket.into());
    let (input, sending) = (duplicate(io::stdin())?, socket.try_clone()?);
    let (report, input_ended) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        report.send(copy(&input, &sending).is_ok()).ok();
        shutdown(&sending, Shutdown::Write).ok();
    })?;
    copy(&socket, &duplicate(io::stdout())?)?;
    Ok(input_ended.try_recv().unwrap_or(false))
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

/// Not `io::copy`: its `splice` holds a pipe's lock while it waits, which stalls the pipe's other end.
fn copy(mut from: &File, mut to: &File) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => to.write_all(&buffer[..count])?,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
