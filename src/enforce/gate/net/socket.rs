//! A connected stream socket that several tasks share, and that may ask before each block passes.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, RecvFlags, SendFlags, Shutdown, connect_unspec, sockopt};
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};

use crate::os::sys::reactor::Registered;

const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
/// The most that one call reads into memory that must be cleared first.
const MAX_CLEARED: usize = 128 << 10;

/// Judges the traffic of a socket that leads out of the session.
pub trait Checkpoint: Send + Sync {
    /// Called with the bytes in hand, before each attempt to write them.
    fn before_send(&self) -> io::Result<()>;
    fn sent(&self, count: usize);
    /// Called before the bytes are passed on.
    fn received(&self, count: usize) -> io::Result<()>;
    /// Whether the peer may still learn anything of the session, even that it has closed the socket.
    fn is_open(&self) -> bool;
}

#[derive(Clone)]
pub struct Socket(Arc<Shared>);

#[derive(Clone, Default)]
pub struct WeakSocket(Weak<Shared>);

struct Shared {
    fd: Registered,
    checkpoint: Option<Box<dyn Checkpoint>>,
    /// Bytes that were read with a handshake and belong after it.
    unread: Mutex<Bytes>,
    last_active: Mutex<Instant>,
    /// The kernel reports a reset once. If a write got it, a read would see a clean end.
    was_reset: AtomicBool,
}

impl WeakSocket {
    pub fn upgrade(&self) -> Option<Socket> {
        self.0.upgrade().map(Socket)
    }
}

impl Socket {
    /// Call it within the runtime.
    pub fn new(
        fd: impl Into<OwnedFd>,
        checkpoint: Option<Box<dyn Checkpoint>>,
    ) -> io::Result<Self> {
        let fd = fd.into();
        rustix::io::ioctl_fionbio(&fd, true)?;
        // A Unix socket has no such option.
        sockopt::set_tcp_nodelay(&fd, true).ok();
        let (unread, last_active) = (Mutex::default(), Mutex::new(Instant::now()));
        Ok(Self(Arc::new(Shared {
            fd: Registered::new(fd)?,
            checkpoint,
            unread,
            last_active,
            was_reset: false.into(),
        })))
    }

    pub fn downgrade(&self) -> WeakSocket {
        WeakSocket(Arc::downgrade(&self.0))
    }

    pub fn put_back(&self, bytes: Bytes) {
        *self.0.unread.lock() = bytes;
    }

    pub fn take_unread(&self) -> Bytes {
        std::mem::take(&mut self.0.unread.lock())
    }

    pub fn is_open(&self) -> bool {
        self.0.checkpoint.as_ref().is_none_or(|checkpoint| checkpoint.is_open())
    }

    /// The next byte that the kernel holds, which stays there. `None` at the end.
    pub async fn peek(&self) -> io::Result<Option<u8>> {
        if let Some(&first) = self.0.unread.lock().first() {
            return Ok(Some(first));
        }
        let mut first = [0];
        let peek = |fd: &OwnedFd| Ok(net::recv(fd, &mut first, RecvFlags::PEEK)?.0);
        let count = self.0.fd.async_io(Interest::READABLE, peek).await?;
        Ok((count > 0).then_some(first[0]))
    }

    /// Runs `read` when there is something to read, and has its result judged.
    pub fn poll_receive(
        &self,
        context: &mut Context,
        mut read: impl FnMut(BorrowedFd) -> rustix::io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        loop {
            let mut ready = ready!(self.0.fd.poll_read_ready(context))?;
            if let Ok(result) = ready.try_io(|fd| Ok(read(fd.as_fd())?)) {
                let count = result?;
                if count == 0 && self.0.was_reset.load(Relaxed) {
                    return Poll::Ready(Err(io::ErrorKind::ConnectionReset.into()));
                }
                *self.0.last_active.lock() = Instant::now();
                self.0.checkpoint.iter().try_for_each(|it| it.received(count))?;
                return Poll::Ready(Ok(count));
            }
        }
    }

    /// Runs `write` when there is room, if the checkpoint allows it then.
    pub fn poll_send(
        &self,
        context: &mut Context,
        mut write: impl FnMut(BorrowedFd) -> rustix::io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        loop {
            let mut ready = ready!(self.0.fd.poll_write_ready(context))?;
            self.0.checkpoint.iter().try_for_each(|it| it.before_send())?;
            if let Ok(result) = ready.try_io(|fd| Ok(write(fd.as_fd())?)) {
                let count = result.inspect_err(|error| {
                    self.0
                        .was_reset
                        .fetch_or(error.kind() == io::ErrorKind::ConnectionReset, Relaxed);
                })?;
                *self.0.last_active.lock() = Instant::now();
                self.0.checkpoint.iter().for_each(|it| it.sent(count));
                return Poll::Ready(Ok(count));
            }
        }
    }

    pub fn shut(&self, how: Shutdown) {
        net::shutdown(self, how).ok();
    }

    /// Resets the connection, so that neither end can mistake that for success.
    pub fn abort(&self) {
        sockopt::set_socket_linger(self, Some(Duration::ZERO)).ok();
        connect_unspec(self).ok();
        self.shut(Shutdown::Both);
    }

    /// Returns when a peer that has finished sending can receive no more either. TCP does not tell
    /// the two apart, so this sends keepalive probes.
    pub async fn gone(&self) {
        sockopt::set_tcp_keepidle(self, KEEPALIVE_INTERVAL).ok();
        sockopt::set_tcp_keepintvl(self, KEEPALIVE_INTERVAL).ok();
        sockopt::set_socket_keepalive(self, true).ok();
        if !self.is_ready(PollFlags::empty()) {
            self.0.fd.ready(Interest::ERROR).await.ok();
        }
    }

    /// How long the socket has been idle, if its peer has finished sending.
    pub fn idle_time_if_half_closed(&self) -> Option<Duration> {
        self.is_ready(PollFlags::RDHUP).then(|| self.0.last_active.lock().elapsed())
    }

    /// `poll` always reports POLLHUP and POLLERR too.
    fn is_ready(&self, events: PollFlags) -> bool {
        let mut fds = [PollFd::new(self, events)];
        rustix::io::retry_on_intr(|| poll(&mut fds, Some(&Timespec::default()))) == Ok(1)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.fd.as_fd()
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let mut unread = self.take_unread();
        if !unread.is_empty() {
            buffer.put_slice(&unread.split_to(unread.len().min(buffer.remaining())));
            self.put_back(unread);
            return Poll::Ready(Ok(()));
        }
        let count = ready!(self.poll_receive(context, |fd| {
            rustix::io::read(fd, buffer.initialize_unfilled_to(buffer.remaining().min(MAX_CLEARED)))
        }))?;
        buffer.advance(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_send(context, |fd| net::send(fd, bytes, SendFlags::NOSIGNAL))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[io::IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.poll_send(context, |fd| {
            net::sendmsg(fd, slices, &mut Default::default(), SendFlags::NOSIGNAL)
        })
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        self.shut(Shutdown::Write);
        Poll::Ready(Ok(()))
    }
}
