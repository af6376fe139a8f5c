//! Relaying an input, taking from the caller only what the command has read.
//!
//! `while read line; do taintfs run -- ...; done < list` depends on that. The relay looks at the next
//! bytes without consuming them, and offers them in a pipe of one page, which polls as writable only
//! when the command has emptied it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::PollFlags;
use rustix::fs::{self, FileType, OFlags, SeekFrom};
use rustix::io::{Errno, ioctl_fionread, pread, read, write};
use rustix::net::{RecvFlags, recv};
use rustix::pipe::{PIPE_BUF, SpliceFlags, fcntl_setpipe_size, tee};

use crate::enforce::sandbox::poll::{is_ready, ready};
use crate::enforce::vfs::Stream;

/// A command that has read this much is streaming. It gets a large pipe, and the relay reads ahead.
const STREAMING_AFTER: usize = 1 << 20;
const STREAMING_CHUNK: usize = 1 << 17;

pub struct Input {
    source: OwnedFd,
    kind: FileType,
    pipe: OwnedFd,
    /// What reads a source that is a file with a place, and judges each read.
    judged: Option<Stream>,
}

impl Input {
    pub fn new(source: OwnedFd, pipe: OwnedFd) -> io::Result<Self> {
        fcntl_setpipe_size(&pipe, PIPE_BUF)?;
        fs::fcntl_setfl(&pipe, OFlags::NONBLOCK)?;
        let kind = match FileType::from_raw_mode(fs::fstat(&source)?.st_mode) {
            FileType::RegularFile if fs::tell(&source).is_err() => FileType::Unknown,
            kind => kind,
        };
        Ok(Self { source, kind, pipe, judged: None })
    }

    pub fn through(self, stream: Stream) -> Self {
        Self { judged: Some(stream), ..self }
    }

    /// Returns at the end of the input, when nobody can read it any more, or once `ended` is readable.
    pub fn relay(self, ended: BorrowedFd<'_>) -> io::Result<()> {
        let (source, pipe) = (self.source.as_fd(), self.pipe.as_fd());
        let ended = Some((ended, PollFlags::IN));
        let mut buffer = vec![0; PIPE_BUF];
        let mut total = 0;
        loop {
            let watched = [Some((source, PollFlags::IN)), Some((pipe, PollFlags::empty())), ended];
            let [_, unread, over] = ready(watched, None)?;
            if !(unread | over).is_empty() {
                return Ok(());
            }
            let offered = match self.offer(&mut buffer)? {
                Ok(0) | Err(Errno::PIPE | Errno::CONNRESET) => return Ok(()),
                Err(Errno::AGAIN | Errno::INTR) => 0,
                offered => offered?,
            };
            let [room, over] = ready([Some((pipe, PollFlags::OUT)), ended], None)?;
            if room != PollFlags::OUT || !over.is_empty() {
                let left = ioctl_fionread(pipe)? as usize;
                return self.consume(&mut buffer[..offered.saturating_sub(left)]);
            }
            self.consume(&mut buffer[..offered])?;
            total += offered;
            if total >= STREAMING_AFTER && buffer.len() < STREAMING_CHUNK {
                let _ = fcntl_setpipe_size(pipe, 2 * STREAMING_CHUNK);
                buffer.resize(STREAMING_CHUNK, 0);
            }
        }
    }

    /// Copies the source's next bytes into the pipe, and returns how many. None means the end.
    /// The outer error is the source's, and the inner one may be the pipe's.
    fn offer(&self, buffer: &mut [u8]) -> io::Result<Result<usize, Errno>> {
        let source = &self.source;
        let count = match (self.kind, &self.judged) {
            (FileType::Fifo, _) => {
                return Ok(tee(source, &self.pipe, buffer.len(), SpliceFlags::NONBLOCK));
            }
            (_, Some(stream)) => Ok(stream.read_at(fs::tell(source)?, buffer)?),
            (FileType::RegularFile, _) => pread(source, &mut *buffer, fs::tell(source)?),
            (FileType::Socket, _) => {
                recv(source, &mut *buffer, RecvFlags::PEEK | RecvFlags::DONTWAIT).map(|got| got.0)
            }
            // A device cannot be looked into. This much always fits in a writable pipe.
            _ => read(source, &mut buffer[..PIPE_BUF]),
        };
        Ok(count.and_then(|count| write(&self.pipe, &buffer[..count])))
    }

    /// Takes as many bytes from the source as `room` holds.
    fn consume(&self, room: &mut [u8]) -> io::Result<()> {
        match self.kind {
            FileType::RegularFile => {
                fs::seek(&self.source, SeekFrom::Current(room.len() as i64))?;
            }
            // Another reader may have taken them meanwhile.
            FileType::Fifo | FileType::Socket if is_ready(self.source.as_fd(), PollFlags::IN)? => {
                read(&self.source, room)?;
            }
            _ => {}
        }
        Ok(())
    }
}
