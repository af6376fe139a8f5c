//! The bytes of a file as a session is shown them.

use rustix::io::{self, Errno};

use super::Result;
use super::file::{File, FilePaths};
use crate::decide::monitor::Monitor;
use crate::decide::secret;

/// A masked file is read whole for each request, because a secret may start in another page.
const MAX_MASKED_SIZE: u64 = 2 << 20;

/// Only a permit calls this. `None` if the file is no longer where `paths` say.
pub(super) fn read(
    file: &File,
    paths: &FilePaths,
    monitor: &Monitor,
    offset: u64,
    buffer: &mut [u8],
) -> Result<Option<usize>> {
    let filled = match monitor.masks_keys_of(paths.links()) {
        Some(settings) => read_masked(file, offset, buffer, |mut text| {
            secret::mask_fields(&mut text, settings.names(), settings.is_json());
            text
        })?,
        None if monitor.masks(paths.links()) => read_masked(file, offset, buffer, |text| {
            monitor.policy.environment().mask(paths.path(), &text)
        })?,
        None => fill(file, offset, buffer)?,
    };
    Ok((file.paths()?.position == paths.position).then_some(filled))
}

fn read_masked(
    file: &File,
    offset: u64,
    buffer: &mut [u8],
    mask: impl FnOnce(Vec<u8>) -> Vec<u8>,
) -> Result<usize> {
    let size = file.links_and_size()?.1;
    if size > MAX_MASKED_SIZE {
        return Err(Errno::FBIG);
    }
    let mut text = vec![0; size as usize];
    let length = fill(file, 0, &mut text)?;
    text.truncate(length);
    let text = mask(text);
    let mut rest = text.get(offset as usize..).unwrap_or_default();
    std::io::Read::read(&mut rest, buffer).map_err(|_| Errno::IO)
}

/// Fills `buffer` up to the end of the file.
fn fill(file: &File, offset: u64, buffer: &mut [u8]) -> Result<usize> {
    let mut filled = 0;
    while let Some(rest) = buffer.get_mut(filled..).filter(|rest| !rest.is_empty()) {
        let at = offset + filled as u64;
        match io::retry_on_intr(|| io::pread(&file.fd, &mut *rest, at))? {
            0 => break,
            read => filled += read,
        }
    }
    Ok(filled)
}
