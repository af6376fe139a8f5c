//! The mount table of the calling thread.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::{fs, io};

use rustix::fs::{AtFlags, StatxFlags};

use super::{FS_TYPE, Source};

/// One line of `mountinfo`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    pub id: u64,
    pub parent: u64,
    /// Major and minor number of the filesystem.
    pub device: (u32, u32),
    /// The directory of that filesystem which the mount shows.
    pub root: PathBuf,
    pub point: PathBuf,
    pub fs_type: String,
    /// `Some` for a mount that `taintfs mount` made.
    pub source: Option<Source>,
}

impl Mount {
    pub fn is_taintfs(&self) -> bool {
        self.fs_type == FS_TYPE
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let text = |field| str::from_utf8(field).ok();
        let mut fields = line.split(|&byte| byte == b' ');
        let id = text(fields.next()?)?.parse().ok()?;
        let parent = text(fields.next()?)?.parse().ok()?;
        let (major, minor) = text(fields.next()?)?.split_once(':')?;
        let device = (major.parse().ok()?, minor.parse().ok()?);
        let (root, point) = (unescape(fields.next()?), unescape(fields.next()?));
        let mut fields = fields.skip_while(|field| field != b"-");
        let fs_type = String::from_utf8_lossy(fields.nth(1)?).into_owned();
        let source = text(fields.next()?).filter(|_| fs_type == FS_TYPE).and_then(Source::parse);
        Some(Self { id, parent, device, root, point, fs_type, source })
    }
}

pub fn table() -> io::Result<Vec<Mount>> {
    let text = fs::read("/proc/thread-self/mountinfo")?;
    Ok(text.split(|&byte| byte == b'\n').filter_map(Mount::parse).collect())
}

/// The device number of a descriptor's filesystem. Sends no FUSE request, and works on dead mounts
/// and on other users'.
pub fn device_of(fd: impl AsFd) -> io::Result<(u32, u32)> {
    let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let status = rustix::fs::statx(fd, "", flags, StatxFlags::empty())?;
    Ok((status.stx_dev_major, status.stx_dev_minor))
}

/// The kernel writes a space, tab, newline or backslash as a backslash and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut bytes = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte, digit| (byte << 3) | (digit & 7)));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_the_mount_point_and_the_session() {
        let source = "taintfs:over:work:1000:ab:cd";
        let line = format!(r"36 35 0:52 / /a\040b\134c rw shared:1 - fuse.taintfs {source} rw");
        let mount = Mount::parse(line.as_bytes()).unwrap();
        assert_eq!((mount.id, mount.parent, mount.device), (36, 35, (0, 52)));
        assert_eq!(mount.point, PathBuf::from(r"/a b\c"));
        assert_eq!(mount.source.unwrap().to_string(), source);
    }

    #[test]
    fn another_filesystem_cannot_pass_for_taintfs_by_its_source() {
        let mount = Mount::parse(b"1 1 0:5 / /a rw - tmpfs taintfs:over:w:0:a:b rw").unwrap();
        assert_eq!(mount.source, None);
    }
}
