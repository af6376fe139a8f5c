//! The command's end of a control connection.

use std::io::{self, ErrorKind};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::address::{INSIDE_RUN, address, socket_name};
use super::protocol::{Greeting, PROTOCOL, Request};
use super::run::RunSummary;
use crate::enforce::state::{Name, Store};
use crate::os::ipc::Link;
use crate::os::mounts::Source;

const GREETING_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server's own words.
    #[error("{0}")]
    Refused(String),
    #[error("the session's server did not answer: {0}")]
    Link(io::Error),
    #[error("cannot start the session's server: {0}")]
    Launch(io::Error),
    #[error("the session is served by another version of taintfs: end its mounts and runs first")]
    Protocol,
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Link(error)
    }
}

/// A connection that the server has accepted. The server does not exit while it is open.
#[derive(Debug)]
pub struct Client {
    link: Link,
    server_pid: u32,
}

impl Client {
    /// `None` when no server runs for the session.
    pub fn connect(store: &Store, session: &Name) -> Result<Option<Self>, Error> {
        let uid = rustix::process::geteuid().as_raw();
        Link::connect(&address(store, session), uid)?.map_or(Ok(None), Self::greeted)
    }

    /// The server of the session that a mount belongs to.
    pub fn of_mount(source: &Source) -> Result<Option<Self>, Error> {
        let name = socket_name(source.uid, &source.store, &source.session);
        Link::connect(&name, source.uid)?.map_or(Ok(None), Self::greeted)
    }

    /// Connects to the restricted listener of the run that this process is in. `None` outside a run.
    pub fn inside_run() -> Result<Option<Self>, Error> {
        if !Self::is_inside_run() {
            return Ok(None);
        }
        let client = Self::greeted(UnixStream::connect(INSIDE_RUN)?.into())?;
        client.map(Some).ok_or_else(|| Error::Link(ErrorKind::ConnectionReset.into()))
    }

    pub fn is_inside_run() -> bool {
        Path::new(INSIDE_RUN).exists()
    }

    /// Waits for the greeting. `None` when the server exited before it came to this connection.
    pub fn greeted(link: Link) -> Result<Option<Self>, Error> {
        link.set_timeout(Some(GREETING_TIMEOUT))?;
        link.await_server(Some(GREETING_TIMEOUT))?;
        let greeting: Greeting = match receive(&link) {
            Err(Error::Link(error))
                if matches!(
                    error.kind(),
                    ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset
                ) =>
            {
                return Ok(None);
            }
            greeting => greeting?.0,
        };
        if greeting.protocol != PROTOCOL {
            return Err(Error::Protocol);
        }
        link.set_timeout(None)?;
        Ok(Some(Self { link, server_pid: greeting.pid }))
    }

    pub fn server_pid(&self) -> u32 {
        self.server_pid
    }

    pub fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Error> {
        Ok(self.call(request, &[])?.0)
    }

    /// As [`ask`](Self::ask), with descriptors both ways.
    pub fn call<T: DeserializeOwned>(
        &self,
        request: &Request,
        fds: &[BorrowedFd<'_>],
    ) -> Result<(T, Vec<OwnedFd>), Error> {
        self.link.send(request, fds)?;
        receive(&self.link)
    }

    /// Tells the server that the command of the run on this connection is over.
    pub fn end_run(&self) -> Result<RunSummary, Error> {
        self.link.send(&(), &[])?;
        Ok(receive(&self.link)?.0)
    }

    /// Sends the bytes that the last request announced, and waits for the answer to them.
    pub fn upload<T: DeserializeOwned>(self, bytes: &[u8]) -> Result<T, Error> {
        let mut stream = self.link.into_stream();
        io::Write::write_all(&mut stream, bytes)?;
        Ok(receive(&stream.into())?.0)
    }

    pub fn link(&self) -> &Link {
        &self.link
    }

    /// For a request that turns the connection into a stream.
    pub fn into_link(self) -> Link {
        self.link
    }
}

fn receive<T: DeserializeOwned>(link: &Link) -> Result<(T, Vec<OwnedFd>), Error> {
    link.await_server(None)?;
    let (answer, fds) = link.receive::<Result<T, String>>()?;
    Ok((answer.map_err(Error::Refused)?, fds))
}
