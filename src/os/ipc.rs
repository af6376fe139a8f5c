//! Bounded JSON messages, with descriptors, over Unix stream sockets.
//!
//! A message is a four-byte little-endian length and that many bytes of JSON. Nothing is read ahead,
//! so a connection can become a plain byte stream after any message.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::process;

pub const MAX_MESSAGE: usize = 1 << 20;
pub const MAX_DESCRIPTORS: usize = 32;
const CONTROL_SPACE: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));

/// Binds an abstract socket name. `AddrInUse` when another process holds it.
pub fn listen(name: &str) -> io::Result<UnixListener> {
    UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)
}

/// Makes this process the one that [`Link::peer`] names to those who connect to an inherited listener.
pub fn adopt(listener: &UnixListener) -> io::Result<()> {
    Ok(net::listen(listener, i32::MAX)?)
}

/// The process at the other end, as the kernel recorded it when it connected or began to listen.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub uid: u32,
    /// Zero when the process is outside this one's PID namespace.
    pub pid: u32,
}

#[derive(Debug, thiserror::Error)]
#[error("pid {0} is stopped; continue it with `kill -CONT {0}`, or end it with `kill -KILL {0}`")]
pub struct Stopped(u32);

#[derive(Debug)]
pub struct Link(UnixStream);

impl Link {
    /// Connects to an abstract socket, which anyone can bind, and checks that `uid` did.
    /// `None` when nobody listens there.
    pub fn connect(name: &str, uid: u32) -> io::Result<Option<Self>> {
        let link = match UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?) {
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => return Ok(None),
            stream => Self(stream?),
        };
        match link.peer()?.uid {
            holder if holder == uid => Ok(Some(link)),
            holder => Err(io::Error::new(
                ErrorKind::PermissionDenied,
                format!("the socket @{name} is held by user {holder}, not by user {uid}"),
            )),
        }
    }

    pub fn pair() -> io::Result<(Self, Self)> {
        UnixStream::pair().map(|(one, other)| (Self(one), Self(other)))
    }

    pub fn peer(&self) -> io::Result<Peer> {
        let peer = nix::sys::socket::getsockopt(self, nix::sys::socket::sockopt::PeerCredentials)?;
        Ok(Peer { uid: peer.uid(), pid: peer.pid().unsigned_abs() })
    }

    /// Sets the timeout for each later send and receive.
    pub fn set_timeout(&self, limit: Option<Duration>) -> io::Result<()> {
        self.0.set_read_timeout(limit)?;
        self.0.set_write_timeout(limit)
    }

    /// Sets the timeout for each later send.
    pub fn set_send_timeout(&self, limit: Duration) -> io::Result<()> {
        self.0.set_write_timeout(Some(limit))
    }

    pub fn send(&self, message: &impl Serialize, fds: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut frame = vec![0; 4];
        serde_json::to_writer(&mut frame, message)?;
        let length = bounded(frame.len() - 4)? as u32;
        frame[..4].copy_from_slice(&length.to_le_bytes());

        let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !fds.is_empty() && !control.push(SendAncillaryMessage::ScmRights(fds)) {
            return Err(too_many_descriptors());
        }
        let mut rest = frame.as_slice();
        while !rest.is_empty() {
            let bytes = [IoSlice::new(rest)];
            let send = || net::sendmsg(self, &bytes, &mut control, SendFlags::NOSIGNAL);
            rest = &rest[retry_on_intr(send)?..];
            control.clear();
        }
        Ok(())
    }

    /// Waits until the peer sends something or hangs up. Fails with [`ErrorKind::TimedOut`] after
    /// `limit`, and with [`Stopped`] if the peer, which is a server, is stopped for about a second.
    pub fn await_server(&self, limit: Option<Duration>) -> io::Result<()> {
        const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000_000 };
        let (start, mut stopped_ticks) = (Instant::now(), 0);
        while retry_on_intr(|| poll(&mut [PollFd::new(self, PollFlags::IN)], Some(&TICK)))? == 0 {
            let pid = self.peer()?.pid;
            stopped_ticks = if process::is_stopped(pid) { stopped_ticks + 1 } else { 0 };
            if stopped_ticks == 4 {
                return Err(io::Error::other(Stopped(pid)));
            }
            if let Some(limit) = limit.filter(|limit| start.elapsed() > *limit) {
                let problem = format!("pid {pid} was silent for {} seconds", limit.as_secs());
                return Err(io::Error::new(ErrorKind::TimedOut, problem));
            }
        }
        Ok(())
    }

    /// The next message. `UnexpectedEof` when the peer has hung up.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        self.receive_at_most(MAX_DESCRIPTORS)
    }

    /// The same, but it fails as soon as more than this many descriptors have come.
    pub fn receive_at_most<T: DeserializeOwned>(
        &self,
        limit: usize,
    ) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut fds = Vec::new();
        let mut length = [0; 4];
        self.fill(&mut length, &mut fds, limit)?;
        let mut body = vec![0; bounded(u32::from_le_bytes(length) as usize)?];
        self.fill(&mut body, &mut fds, limit)?;
        let message = serde_json::from_slice(&body);
        Ok((message.map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?, fds))
    }

    /// Blocks until the peer hangs up or sends anything.
    pub fn wait_for_hangup(&self) {
        let _ = self.fill(&mut [0], &mut Vec::new(), 0);
    }

    pub fn into_stream(self) -> UnixStream {
        self.0
    }

    fn fill(&self, mut rest: &mut [u8], fds: &mut Vec<OwnedFd>, limit: usize) -> io::Result<()> {
        while !rest.is_empty() {
            let mut space = [MaybeUninit::uninit(); CONTROL_SPACE];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let got = retry_on_intr(|| {
                let bytes = &mut [IoSliceMut::new(rest)];
                net::recvmsg(self, bytes, &mut control, RecvFlags::CMSG_CLOEXEC)
            })?;
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(received) = message {
                    fds.extend(received);
                }
            }
            if got.flags.contains(ReturnFlags::CTRUNC) || fds.len() > limit {
                return Err(too_many_descriptors());
            }
            if got.bytes == 0 {
                return Err(io::Error::new(ErrorKind::UnexpectedEof, "the peer hung up"));
            }
            rest = &mut rest[got.bytes..];
        }
        Ok(())
    }
}

impl From<UnixStream> for Link {
    fn from(stream: UnixStream) -> Self {
        Self(stream)
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn bounded(length: usize) -> io::Result<usize> {
    if length > MAX_MESSAGE {
        let problem = format!("a message of {length} bytes is over the limit of {MAX_MESSAGE}");
        return Err(io::Error::new(ErrorKind::InvalidData, problem));
    }
    Ok(length)
}

fn too_many_descriptors() -> io::Error {
    let problem = format!("too many descriptors: a message carries at most {MAX_DESCRIPTORS}");
    io::Error::new(ErrorKind::InvalidData, problem)
}
