//! The little of the FUSE protocol that it takes to fail a dead server's requests.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

const NOTIFY_RESEND: i32 = 7;
const NOTIFY_INC_EPOCH: i32 = 8;
/// FORGET, INTERRUPT, NOTIFY_REPLY and BATCH_FORGET.
const UNANSWERED: [u32; 4] = [2, 36, 41, 42];
/// The kernel refuses a read into less than the largest write request.
const BUFFER_SIZE: usize = (16 << 20) + 4096;

pub(super) struct Device {
    fd: OwnedFd,
    connection: u32,
}

impl Device {
    pub fn new(fd: OwnedFd, connection: u32) -> Self {
        Self { fd, connection }
    }

    /// Ends the connection through the `fusectl` filesystem. False where that is not mounted.
    pub fn abort(&self) -> bool {
        let path = format!("/sys/fs/fuse/connections/{}/abort", self.connection);
        let Ok(mut switch) = OpenOptions::new().write(true).open(path) else { return false };
        // Checked after opening: once a connection has ended, its number may be another's.
        self.has_ended() || switch.write_all(b"1").is_ok()
    }

    /// Has the kernel queue again the requests that the server took and never answered.
    pub fn resend(&self) -> io::Result<()> {
        self.write(NOTIFY_RESEND, 0)
    }

    /// Makes the kernel look every cached name up again. It takes no lock. Linux 6.16 and later.
    pub fn expire_names(&self) -> io::Result<()> {
        self.write(NOTIFY_INC_EPOCH, 0)
    }

    /// Answers each queued request with `ENOTCONN`. An error when the connection has ended.
    pub fn refuse_waiting(&self) -> io::Result<()> {
        rustix::io::ioctl_fionbio(&self.fd, true)?;
        let mut buffer = Vec::with_capacity(BUFFER_SIZE);
        loop {
            buffer.clear();
            match rustix::io::read(&self.fd, rustix::buffer::spare_capacity(&mut buffer)) {
                Ok(_) => {}
                Err(Errno::AGAIN) => return Ok(()),
                Err(Errno::INTR | Errno::NOENT) => continue,
                Err(errno) => return Err(errno.into()),
            }
            let (opcode, unique) = header(&buffer).ok_or(Errno::BADMSG)?;
            if !UNANSWERED.contains(&opcode) {
                // This fails when the caller has given up meanwhile, which is as good.
                let _ = self.write(-Errno::NOTCONN.raw_os_error(), unique);
            }
        }
    }

    fn write(&self, code: i32, unique: u64) -> io::Result<()> {
        let header = [&16_u32.to_ne_bytes()[..], &code.to_ne_bytes(), &unique.to_ne_bytes()];
        rustix::io::write(&self.fd, &header.concat())?;
        Ok(())
    }

    fn has_ended(&self) -> bool {
        let mut fds = [PollFd::new(&self.fd, PollFlags::empty())];
        poll(&mut fds, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// A request's opcode and number.
fn header(request: &[u8]) -> Option<(u32, u64)> {
    let opcode = u32::from_ne_bytes(*request.get(4..)?.first_chunk()?);
    Some((opcode, u64::from_ne_bytes(*request.get(8..)?.first_chunk()?)))
}
