//! The bytes of a file as a session is shown them.

use rustix::io::{self, Errno};

use super::Result;
use super::file::{File, FilePaths};
use crate::decide::monitor::Monitor;
use crate::decide::policy::key_files::KeyFile;
use crate::decide::secret;

/// A start-up file is read whole for each request, because a secret may start in another page.
const MAX_MASKED_SIZE: u64 = 2 << 20;

/// How far before a part of an agent's settings the name of a key in that part may be.
const KEY_REACH: u64 = 64 << 10;

/// Only a permit calls this. `None` if the file is no longer where `paths` say.
pub(super) fn read(
    file: &File,
    paths: &FilePaths,
    monitor: &Monitor,
    offset: u64,
    buffer: &mut [u8],
) -> Result<Option<usize>> {
    let filled = match monitor.masks_keys_of(paths.links()) {
        Some(settings) => read_without_keys(file, settings, offset, buffer)?,
        None if monitor.masks(paths.links()) => read_masked(file, paths, monitor, offset, buffer)?,
        None => fill(file, offset, buffer)?,
    };
    Ok((file.paths()?.position == paths.position).then_some(filled))
}

fn read_masked(
    file: &File,
    paths: &FilePaths,
    monitor: &Monitor,
    offset: u64,
    buffer: &mut [u8],
) -> Result<usize> {
    let size = file.links_and_size()?.1;
    if size > MAX_MASKED_SIZE {
        return Err(Errno::FBIG);
    }
    let mut text = vec![0; size as usize];
    let length = fill(file, 0, &mut text)?;
    text.truncate(length);
    let text = monitor.policy.environment().mask(paths.path(), &text);
    let mut rest = text.get(offset as usize..).unwrap_or_default();
    std::io::Read::read(&mut rest, buffer).map_err(|_| Errno::IO)
}

fn read_without_keys(
    file: &File,
    settings: &KeyFile,
    offset: u64,
    buffer: &mut [u8],
) -> Result<usize> {
    let before = offset.min(KEY_REACH);
    let mut text = vec![0; before as usize + buffer.len()];
    let length = fill(file, offset - before, &mut text)?;
    text.truncate(length);
    secret::mask_fields(&mut text, settings.names(), settings.is_json());
    let mut rest = text.get(before as usize..).unwrap_or_default();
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
