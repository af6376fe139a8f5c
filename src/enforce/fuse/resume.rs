//! Serving a connection that an earlier server initialised.
//!
//! The kernel sends INIT once, and fuser serves nothing before it has seen one. So fuser's handshake
//! runs on a socket that delivers a made-up INIT, and the device then takes that socket's place. The
//! answer is dropped: the terms stay those that the first server, of this same version, agreed.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

use crate::os::sys;

const INIT: u32 = 26;
const INIT_LENGTH: usize = 104;
/// The protocol of Linux 6.16, the first on which a warden keeps a connection.
const PROTOCOL: [u32; 2] = [7, 44];

/// Runs `handshake`, whose result must hold the descriptor that it is given and no copy of it.
pub(super) fn resume<T: AsFd>(
    device: &OwnedFd,
    handshake: impl FnOnce(OwnedFd) -> io::Result<T>,
) -> io::Result<T> {
    let header = [INIT_LENGTH as u32, INIT, 0, 0, 0, 0, 0, 0, 0, 0];
    let (readahead, every_flag) = (128 << 10, u32::MAX);
    let words = header.into_iter().chain(PROTOCOL).chain([readahead, every_flag, every_flag]);
    let mut init: Vec<u8> = words.flat_map(u32::to_ne_bytes).collect();
    init.resize(INIT_LENGTH, 0);

    let (kernel, stand_in) = UnixDatagram::pair()?;
    kernel.send(&init)?;
    let session = handshake(stand_in.into())?;
    rustix::io::ioctl_fionbio(device, false)?;
    sys::redirect::redirect(session.as_fd(), device.as_fd())?;
    Ok(session)
}
