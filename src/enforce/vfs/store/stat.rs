//! A file's attributes and identity.

use std::ffi::OsStr;
use std::hash::BuildHasher;
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime};

use foldhash::quality::FixedState;
use rustix::fs::{self, AtFlags, FileType, StatxAttributes, StatxFlags, StatxTimestamp};

use super::Result;
use crate::decide::monitor::Kind;
use crate::enforce::state::{Disk, Sighting, moves_so_far};

/// The times of some filesystems, such as FAT, change only this often.
pub(super) const COARSE_CLOCK_TICK: Duration = Duration::from_secs(2);

/// Which file this is, seen through which mount.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub mount: u32,
    pub device: (u32, u32),
    /// Sets apart the hard links of an original in a private place, which are copied one by one.
    pub salt: u32,
    pub inode: u64,
}

impl Identity {
    pub fn same_file(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }

    pub(super) fn device_and_inode(&self) -> (u64, u64) {
        (fs::makedev(self.device.0, self.device.1), self.inode)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Stat {
    pub identity: Identity,
    pub file_type: FileType,
    pub permissions: u16,
    pub links: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    pub blocks: u64,
    pub block_size: u32,
    pub rdev: (u32, u32),
    pub accessed: SystemTime,
    pub modified: SystemTime,
    pub changed: SystemTime,
    pub born: Option<SystemTime>,
    /// How many moves to a higher level there had been just before these were fetched.
    pub(super) moves_up: u64,
    pub(super) mount_root: bool,
}

impl Stat {
    pub(super) fn of(fd: impl AsFd) -> Result<Self> {
        Self::at(fd, OsStr::new(""), AtFlags::EMPTY_PATH)
    }

    pub(super) fn at(dir: impl AsFd, name: &OsStr, flags: AtFlags) -> Result<Self> {
        let flags = flags | AtFlags::SYMLINK_NOFOLLOW | AtFlags::NO_AUTOMOUNT;
        let wanted = StatxFlags::BASIC_STATS | StatxFlags::BTIME | StatxFlags::MNT_ID;
        let moves_up = moves_so_far();
        let raw = fs::statx(dir, name, flags, wanted)?;
        let has_birth = StatxFlags::from_bits_retain(raw.stx_mask).contains(StatxFlags::BTIME);
        Ok(Self {
            identity: Identity {
                mount: raw.stx_mnt_id as u32,
                device: (raw.stx_dev_major, raw.stx_dev_minor),
                salt: 0,
                inode: raw.stx_ino,
            },
            file_type: FileType::from_raw_mode(raw.stx_mode.into()),
            permissions: raw.stx_mode & 0o7777,
            links: raw.stx_nlink,
            uid: raw.stx_uid,
            gid: raw.stx_gid,
            size: raw.stx_size,
            blocks: raw.stx_blocks,
            block_size: raw.stx_blksize,
            rdev: (raw.stx_rdev_major, raw.stx_rdev_minor),
            accessed: time(raw.stx_atime),
            modified: time(raw.stx_mtime),
            changed: time(raw.stx_ctime),
            born: has_birth.then(|| time(raw.stx_btime)),
            moves_up,
            mount_root: raw.stx_attributes.contains(StatxAttributes::MOUNT_ROOT),
        })
    }

    pub fn is_dir(&self) -> bool {
        self.file_type == FileType::Directory
    }

    /// Attributes for an empty file that does not exist, with this one's owner and times.
    pub fn stand_in(&self, file_type: FileType) -> Self {
        Self { file_type, permissions: 0o700, links: 1, size: 0, blocks: 0, ..*self }
    }

    /// A change to a file with no name, or through another link or mount, sends its directory no event.
    pub fn is_reported_by_its_directory(&self) -> bool {
        self.links == 1 && !self.mount_root
    }

    pub fn has_other_links(&self) -> bool {
        self.links > 1 && !self.is_dir()
    }

    pub fn sighting(&self) -> Sighting {
        Sighting {
            inode: self.identity.inode,
            moves: self.moves_up,
            had_other_links: self.links > 1,
        }
    }

    pub(super) fn kind(&self) -> Kind {
        match self.file_type {
            FileType::Directory => Kind::Directory,
            FileType::Symlink => Kind::Symlink,
            _ => Kind::Other,
        }
    }

    /// A number that changes when the file's contents or attributes do.
    pub fn version(&self) -> u64 {
        let state = (self.identity.inode, self.size, self.links, self.modified, self.changed);
        FixedState::default().hash_one(state)
    }

    /// How long ago it last changed.
    pub fn age(&self) -> Duration {
        self.changed.elapsed().unwrap_or_default()
    }
}

#[cfg(test)]
impl Stat {
    pub fn example(inode: u64, file_type: FileType, links: u32) -> Self {
        let root = Self::of(std::fs::File::open("/").unwrap()).unwrap();
        let born = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1));
        Self { identity: Identity { inode, ..root.identity }, file_type, links, born, ..root }
    }
}

fn time(stamp: StatxTimestamp) -> SystemTime {
    let seconds = Duration::from_secs(stamp.tv_sec.unsigned_abs());
    let whole = match stamp.tv_sec {
        0.. => SystemTime::UNIX_EPOCH.checked_add(seconds),
        _ => SystemTime::UNIX_EPOCH.checked_sub(seconds),
    };
    whole
        .and_then(|whole| whole.checked_add(Duration::from_nanos(stamp.tv_nsec.into())))
        .unwrap_or(SystemTime::UNIX_EPOCH)
}

/// What a filesystem can be relied on for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Volume {
    /// Every change goes through this kernel, so inotify sees it.
    Disk,
    /// As a disk, but a store to a mapping need not change the file's times.
    Memory,
    /// As a disk, but a file's birth time changes when it is first written.
    Overlay,
    /// It can change without an event.
    Remote,
    /// A view of the kernel and its processes, which is never served.
    Pseudo,
}

impl Volume {
    /// Which namespace lock covers a file on it. A local filesystem with no block device, such as btrfs
    /// or overlayfs, may show several device numbers.
    pub fn disk(self, file: &Stat) -> Disk {
        let device = file.identity.device;
        (self == Self::Remote || (self == Self::Disk && device.0 != 0)).then_some(device)
    }

    /// The flag that makes `statx` give the attributes as they are now.
    pub fn sync(self) -> AtFlags {
        if self == Self::Remote { AtFlags::STATX_FORCE_SYNC } else { AtFlags::empty() }
    }

    pub fn of(fd: impl AsFd) -> Result<Self> {
        // The numbers are those of linux/magic.h.
        Ok(match fs::fstatfs(fd)?.f_type as u32 {
            // ext2-4, xfs, btrfs, f2fs, zfs, bcachefs, squashfs, erofs, vfat, exfat
            0xef53 | 0x5846_5342 | 0x9123_683e | 0xf2f5_2010 | 0x2fc1_2fc1 | 0xca45_1a4e
            | 0x7371_7368 | 0xe0f5_e1e2 | 0x4d44 | 0x2011_bab0 => Self::Disk,
            // tmpfs, ramfs
            0x0102_1994 | 0x8584_58f6 => Self::Memory,
            0x794c_7630 => Self::Overlay,
            // proc, sysfs, cgroup, cgroup2, debugfs, tracefs, securityfs, bpf, fusectl, configfs,
            // pstore, efivarfs, mqueue, binfmt_misc, selinuxfs, nsfs, devpts, resctrl
            0x9fa0 | 0x6265_6572 | 0x0027_e0eb | 0x6367_7270 | 0x6462_6720 | 0x7472_6163
            | 0x7363_6673 | 0xcafe_4a11 | 0x6573_5543 | 0x6265_6570 | 0x6165_676c | 0xde5e_81e4
            | 0x1980_0202 | 0x4249_4e4d | 0xf97c_ff8c | 0x6e73_6673 | 0x1cd1 | 0x0765_5821 => {
                Self::Pseudo
            }
            _ => Self::Remote,
        })
    }
}
