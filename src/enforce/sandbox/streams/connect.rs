//! Choosing what the command gets in place of each of the caller's descriptors.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};

use rustix::fs::{self, FileType, OFlags, Stat};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::stdio;

use super::files::{FileStream, describe};
use super::input::Input;
use super::output::Output;
use super::relays::Streams;
use crate::enforce::sandbox::error::{Error, Step};
use crate::enforce::sandbox::ids::Ids;
use crate::enforce::sandbox::terminal::Terminal;
use crate::os::real;

/// Each takes a pipe and a thread.
const MAX_INHERITED: usize = 128;

pub type RelayFile<'a> = dyn Fn(FileStream, [BorrowedFd<'_>; 2]) -> io::Result<()> + 'a;

/// What the command starts with.
pub struct Descriptors {
    pub standard: [OwnedFd; 3],
    /// Each with the number that it is to have.
    pub others: Vec<(RawFd, OwnedFd)>,
}

pub struct Connector<'a> {
    ids: Ids,
    null: &'a OwnedFd,
    terminal: Option<&'a Terminal>,
    relay_file: &'a RelayFile<'a>,
    streams: Streams,
    /// The pipe for each output so far, by device and inode. One pipe for one file keeps the order.
    outputs: Vec<((u64, u64), OwnedFd)>,
}

impl<'a> Connector<'a> {
    pub fn new(
        ids: Ids,
        null: &'a OwnedFd,
        terminal: Option<&'a Terminal>,
        relay_file: &'a RelayFile<'a>,
    ) -> Self {
        Self { ids, null, terminal, relay_file, streams: Streams::default(), outputs: Vec::new() }
    }

    pub fn connect(mut self, inherited: &[OwnedFd]) -> Result<(Streams, Descriptors), Error> {
        if inherited.len() > MAX_INHERITED {
            let problem = format!("the caller left over {MAX_INHERITED} descriptors open");
            return Err(Error::new(problem).cure("Close those that the command does not need."));
        }
        let what = |fd: BorrowedFd<'_>| format!("relay {}", describe(fd.as_raw_fd()));
        let mut standard = |fd, is_input| self.replace(fd, is_input).step(what(fd));
        // Standard error comes first, so that the server knows a file that it shares by that name.
        let errors = standard(stdio::stderr(), false)?;
        let standard = [standard(stdio::stdin(), true)?, standard(stdio::stdout(), false)?, errors];
        let mut others = Vec::new();
        for fd in inherited.iter().map(AsFd::as_fd) {
            let replaced = self.replace_other(fd).step(what(fd))?;
            others.extend(replaced.map(|replaced| (fd.as_raw_fd(), replaced)));
        }
        Ok((self.streams, Descriptors { standard, others }))
    }

    /// Editors and terminals leak descriptors to their shells. A socket or device among them could
    /// control the host, so only what a redirection usually makes is passed on.
    fn replace_other(&mut self, fd: BorrowedFd<'_>) -> io::Result<Option<OwnedFd>> {
        let (status, flags) = (fs::fstat(fd)?, fs::fcntl_getfl(fd)?);
        let kind = FileType::from_raw_mode(status.st_mode);
        let is_input = match flags & OFlags::ACCMODE {
            _ if flags.contains(OFlags::PATH) => return Ok(None),
            // A pipe goes one way. A file with bytes still ahead is there to be read.
            OFlags::RDWR if kind == FileType::RegularFile && !flags.contains(OFlags::APPEND) => {
                fs::tell(fd).is_ok_and(|offset| offset < status.st_size.unsigned_abs())
            }
            mode => mode == OFlags::RDONLY,
        };
        match kind {
            FileType::RegularFile | FileType::Fifo => self.replace(fd, is_input).map(Some),
            FileType::CharacterDevice => self.counterpart(fd, &status),
            _ => Ok(None),
        }
    }

    fn replace(&mut self, fd: BorrowedFd<'_>, is_input: bool) -> io::Result<OwnedFd> {
        let status = fs::fstat(fd)?;
        if let Some(counterpart) = self.counterpart(fd, &status)? {
            return Ok(counterpart);
        }
        let identity = (status.st_dev, status.st_ino);
        if is_input && fs::fcntl_getfl(fd)?.intersects(OFlags::WRONLY | OFlags::PATH) {
            return self.null.try_clone();
        }
        if let Some((_, pipe)) =
            self.outputs.iter().find(|(known, _)| !is_input && *known == identity)
        {
            return pipe.try_clone();
        }
        let (read_end, write_end) = pipe_with(PipeFlags::CLOEXEC)?;
        // So that the command can open `/dev/stdout` and the like.
        self.ids.give(&read_end)?;
        let (ours, theirs) = if is_input { (write_end, read_end) } else { (read_end, write_end) };
        if is_file(fd, &status) {
            (self.relay_file)(FileStream { number: fd.as_raw_fd(), is_input }, [fd, ours.as_fd()])?;
        } else if is_input {
            self.streams.inputs.push(Input::new(fd.try_clone_to_owned()?, ours)?);
        } else {
            self.streams.outputs.push(Output::new(ours, Some(fd.try_clone_to_owned()?))?);
        }
        if !is_input {
            self.outputs.push((identity, theirs.try_clone()?));
        }
        Ok(theirs)
    }

    /// The run's terminal for the owner's, and its `/dev/null` for the host's or for a directory.
    fn counterpart(&self, fd: BorrowedFd<'_>, status: &Stat) -> io::Result<Option<OwnedFd>> {
        let is_void = match FileType::from_raw_mode(status.st_mode) {
            FileType::CharacterDevice => status.st_rdev == fs::fstat(self.null)?.st_rdev,
            kind => kind == FileType::Directory,
        };
        let terminal = self.terminal.and_then(|terminal| terminal.stand_in(fd));
        terminal.or(is_void.then_some(self.null)).map(OwnedFd::try_clone).transpose()
    }
}

/// A memfd is a regular file too, but has never had a place.
fn is_file(fd: BorrowedFd<'_>, status: &Stat) -> bool {
    let is_memfd =
        |path: std::path::PathBuf| path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:");
    FileType::from_raw_mode(status.st_mode) == FileType::RegularFile
        && !(status.st_nlink == 0 && real::path_of(fd).is_ok_and(is_memfd))
}
