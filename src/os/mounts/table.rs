//! The mount table of the calling thread.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use rustix::fs::{AtFlags, Statx, StatxFlags};

use super::{FS_TYPE, Source};

/// Asks for a mount id that is never used again. Linux has it since 6.8.
const UNIQUE_ID: StatxFlags = StatxFlags::from_bits_retain(libc::STATX_MNT_ID_UNIQUE);

/// The unique ids of some mounts that are not taintfs. A home on btrfs or ZFS is crossed a hundred times at
/// each start, and the table can have hundreds of lines.
static OTHER_MOUNTS: [AtomicU64; 61] = [const { AtomicU64::new(0) }; _];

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
    let status = cached_status(fd, StatxFlags::empty())?;
    Ok((status.stx_dev_major, status.stx_dev_minor))
}

/// A mount of the descriptor's filesystem, if that is taintfs. Sends no FUSE request.
pub fn taintfs_mount_of(fd: impl AsFd) -> io::Result<Option<Mount>> {
    let device = device_of(&fd)?;
    // FUSE filesystems have anonymous device numbers.
    if device.0 != 0 {
        return Ok(None);
    }
    let id = |kind: StatxFlags| {
        let status = cached_status(&fd, kind).ok()?;
        (status.stx_mask & kind.bits() != 0).then_some(status.stx_mnt_id)
    };
    let slot = |id| Some((OTHER_MOUNTS.get(id as usize % OTHER_MOUNTS.len())?, id));
    let slot = id(UNIQUE_ID).and_then(slot);
    if slot.is_some_and(|(slot, id)| slot.load(Relaxed) == id) {
        return Ok(None);
    }
    let (table, listed_id) = (table()?, id(StatxFlags::MNT_ID));
    if let Some((slot, id)) = slot
        && table.iter().any(|mount| Some(mount.id) == listed_id && !mount.is_taintfs())
    {
        slot.store(id, Relaxed);
    }
    Ok(table.into_iter().find(|mount| mount.device == device && mount.is_taintfs()))
}

fn cached_status(fd: impl AsFd, wanted: StatxFlags) -> io::Result<Statx> {
    Ok(rustix::fs::statx(fd, "", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, wanted)?)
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
