//! Relaying an output.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::io::{Errno, ioctl_fionread, read};

use crate::enforce::sandbox::poll::{is_ready, ready, write_all};

const CHUNK: usize = 1 << 16;

pub struct Output {
    source: OwnedFd,
    /// `None` discards.
    sink: Option<OwnedFd>,
}

impl Output {
    pub fn new(source: OwnedFd, sink: Option<OwnedFd>) -> io::Result<Self> {
        // The command can open the pipe for reading too, and take what a poll has just seen.
        rustix::io::ioctl_fionbio(&source, true)?;
        Ok(Self { source, sink })
    }

    pub fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        [&self.source].into_iter().chain(&self.sink).map(AsFd::as_fd)
    }

    pub fn silence(&mut self) {
        self.sink = None;
    }

    /// Relays until either end closes. Once `ended` is readable, delivers what is in the pipe at that
    /// moment, and gives itself back if more may come.
    pub fn relay(self, ended: Option<BorrowedFd<'_>>) -> io::Result<Option<Self>> {
        match self.relay_until(ended) {
            Ok(open) => Ok(open.then_some(self)),
            // Closing the pipe passes this on to the writer.
            Err(e) if matches!(e.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    fn relay_until(&self, ended: Option<BorrowedFd<'_>>) -> io::Result<bool> {
        let source = self.source.as_fd();
        let watched = [
            Some((source, PollFlags::IN)),
            self.sink.as_ref().map(|sink| (sink.as_fd(), PollFlags::empty())),
            ended.map(|ended| (ended, PollFlags::IN)),
        ];
        let mut buffer = vec![0; CHUNK];
        loop {
            let [written, unread, over] = ready(watched, None)?;
            if !over.is_empty() {
                // Asked first: with no writer left, the count below is final.
                let open = !is_ready(source, PollFlags::empty())?;
                buffer.resize(ioctl_fionread(source)? as usize, 0);
                self.copy(&mut buffer)?;
                return Ok(open);
            }
            if (written.is_empty() && !unread.is_empty()) || !self.copy(&mut buffer)? {
                return Ok(false);
            }
        }
    }

    /// False at the end of the stream.
    fn copy(&self, buffer: &mut [u8]) -> io::Result<bool> {
        let count = match read(&self.source, &mut *buffer) {
            Err(Errno::AGAIN | Errno::INTR) => return Ok(true),
            count => count?,
        };
        self.sink.iter().try_for_each(|sink| write_all(sink.as_fd(), &buffer[..count]))?;
        Ok(count > 0)
    }
}
