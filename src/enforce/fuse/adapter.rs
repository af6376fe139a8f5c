//! Each request of the FUSE protocol, as a call on the [`Vfs`].

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::sync::Arc;

use fuser::*;
use rustix::fs::{self, SeekFrom};

use super::convert;
use super::pool::{Pool, Turn};
use super::reply::{Respond, Xattr, add_item};
use super::root::{Root, inward};
use crate::enforce::session::Caller;
use crate::enforce::vfs::{self, Lock, New, Vfs, WriteMode};

const MAX_WRITE: u32 = 1 << 20;

pub struct Adapter {
    pub vfs: Arc<Vfs>,
    pub pool: Arc<Pool>,
    pub root: Root,
    /// The kernel is to open, lock and close files by itself. `ENOSYS` tells it to stop asking.
    pub is_system: bool,
}

fn request(req: &Request, operation: &'static str) -> vfs::Request {
    vfs::Request {
        caller: Caller { pid: req.pid(), operation },
        id: req.request_id().0,
        may_wait: false,
    }
}

impl Adapter {
    /// Answers a request. One that must wait for others moves to a thread of its own, so that any
    /// number can wait and the pool still serves what they wait for.
    fn serve<T, R: Respond<T>>(
        &self,
        request: vfs::Request,
        mut reply: R,
        operation: impl Fn(&Vfs, &vfs::Request, &mut R) -> vfs::Result<T> + Send + 'static,
    ) {
        let mut turn = self.pool.turn(request.caller.pid);
        let result =
            self.attempt(&mut turn, &request, || operation(&self.vfs, &request, &mut reply));
        if !matches!(result, Err(vfs::Error::Wait)) {
            log::trace!(
                "{} by {}: {:?}",
                request.caller.operation,
                request.caller.pid,
                result.as_ref().err()
            );
            return reply.respond(result);
        }
        self.serve_on_new_thread(request, reply, operation);
    }

    /// The pool's last free thread serves nothing itself, since the request may hang as the others' did.
    fn attempt<T>(
        &self,
        turn: &mut Turn,
        request: &vfs::Request,
        operation: impl FnMut() -> vfs::Result<T>,
    ) -> vfs::Result<T> {
        let result =
            if turn.is_last { Err(vfs::Error::Wait) } else { self.vfs.attempt(request, operation) };
        turn.note_result();
        result
    }

    fn serve_on_new_thread<T, R: Respond<T>>(
        &self,
        request: vfs::Request,
        mut reply: R,
        operation: impl Fn(&Vfs, &vfs::Request, &mut R) -> vfs::Result<T> + Send + 'static,
    ) {
        let (vfs, request) = (Arc::clone(&self.vfs), vfs::Request { may_wait: true, ..request });
        // If there is no thread to be had, dropping the reply sends `EIO`.
        let spawned = std::thread::Builder::new().spawn(move || {
            let result = vfs.attempt(&request, || operation(&vfs, &request, &mut reply));
            reply.respond(result);
        });
        if let Err(error) = spawned {
            log::error!("no thread for a request that must wait: {error}");
        }
    }

    fn make(
        &self,
        request: vfs::Request,
        parent: INodeNo,
        name: &OsStr,
        new: New,
        creator: vfs::Creator,
        reply: ReplyEntry,
    ) {
        let name = name.to_owned();
        self.serve(request, reply, move |vfs, request, _| {
            if vfs.is_replay(request) {
                return vfs.replay_change();
            }
            vfs.make(request, inward(parent), &name, &new, creator)
        });
    }
}

impl Filesystem for Adapter {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // The writeback cache stays off: it would accept a forbidden write, then drop it along with
        // the allowed bytes in the same page.
        let needed = InitFlags::FUSE_DO_READDIRPLUS
            | InitFlags::FUSE_POSIX_LOCKS
            | InitFlags::FUSE_FLOCK_LOCKS
            | InitFlags::FUSE_ATOMIC_O_TRUNC
            | InitFlags::FUSE_DONT_MASK
            | InitFlags::FUSE_NO_OPENDIR_SUPPORT
            | InitFlags::FUSE_HANDLE_KILLPRIV_V2
            | InitFlags::FUSE_PARALLEL_DIROPS
            | InitFlags::FUSE_CACHE_SYMLINKS;
        config.add_capabilities(needed).map_err(|missing| {
            log::error!("this kernel lacks {missing:?}; taintfs needs Linux 5.11 or later");
            io::Error::from_raw_os_error(libc::EPROTO)
        })?;
        let wanted = InitFlags::FUSE_POSIX_ACL
            | InitFlags::FUSE_HAS_SYNCFS
            | InitFlags::FUSE_NO_EXPORT_SUPPORT;
        let _ = config.add_capabilities(wanted & config.capabilities());
        // Its requests could be answered out of order, which would scramble an append.
        config.remove_capabilities(InitFlags::FUSE_ASYNC_DIO);
        if self.is_system {
            // No close would release a lock, and no open would notice a change in a directory that has
            // no watch. The real filesystem checks ACLs, at the read.
            config.remove_capabilities(
                InitFlags::FUSE_POSIX_LOCKS
                    | InitFlags::FUSE_FLOCK_LOCKS
                    | InitFlags::FUSE_POSIX_ACL,
            );
            let _ = config.add_capabilities(InitFlags::FUSE_AUTO_INVAL_DATA);
        }
        let _ = config.set_max_write(MAX_WRITE);
        let _ = config.set_max_background(64);
        Ok(())
    }

    fn interrupt(&self, _: &Request, request: RequestId) -> Result<(), Errno> {
        // fuser offers it again later, from a thread that is not the pool's. By then the request
        // may have begun to wait.
        if self.vfs.interrupt(request.0) { Ok(()) } else { Err(Errno::EAGAIN) }
    }

    fn lookup(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        if self.root.is_held_by(parent) {
            return self.serve(request(req, "lookup"), reply, |vfs, request, _| {
                vfs.attributes(request, vfs::ROOT).map(Root::entry)
            });
        }
        let name = name.to_owned();
        self.serve(request(req, "lookup"), reply, move |vfs, request, _| {
            if vfs.is_replay(request) {
                return vfs.replay_lookup(request, inward(parent), &name);
            }
            vfs.lookup(request, inward(parent), &name)
        });
    }

    fn forget(&self, _: &Request, node: INodeNo, lookups: u64) {
        let _turn = self.pool.turn(0);
        self.vfs.forget(inward(node), lookups);
    }

    fn batch_forget(&self, _: &Request, nodes: &[Forget]) {
        let _turn = self.pool.turn(0);
        nodes.iter().for_each(|node| self.vfs.forget(inward(node.ino()), node.nlookup()));
    }

    fn getattr(&self, req: &Request, node: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        self.serve(request(req, "getattr"), reply, move |vfs, request, _| {
            vfs.attributes(request, inward(node))
        });
    }

    fn statx(
        &self,
        _: &Request,
        _: INodeNo,
        _: Option<FileHandle>,
        _: StatxMask,
        reply: ReplyStatx,
    ) {
        // Birth times would cost a request for each file that a listing has already described.
        reply.error(Errno::ENOSYS);
    }

    fn setattr(
        &self,
        req: &Request,
        node: INodeNo,
        set: SetAttr,
        handle: Option<FileHandle>,
        kill: bool,
        reply: ReplyAttr,
    ) {
        let changes = convert::changes(set, kill);
        let operation = if changes.size.is_some() { "truncate" } else { "setattr" };
        self.serve(request(req, operation), reply, move |vfs, request, _| {
            if vfs.is_replay(request) {
                return vfs.attributes(request, inward(node));
            }
            vfs.set_attributes(request, inward(node), handle.map(|handle| handle.0), &changes)
        });
    }

    fn readlink(&self, req: &Request, node: INodeNo, reply: ReplyData) {
        self.serve(request(req, "readlink"), reply, move |vfs, request, _| {
            vfs.read_link(request, inward(node))
        });
    }

    fn mknod(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        kind: FileType,
        mode: Mode,
        umask: Mode,
        device: u32,
        owner: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyEntry,
    ) {
        let new = New::Node(convert::requested_type(kind), convert::mode(mode), device.into());
        self.make(request(req, "mknod"), parent, name, new, convert::creator(owner, umask), reply);
    }

    fn mkdir(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        umask: Mode,
        owner: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyEntry,
    ) {
        let new = New::Directory(convert::mode(mode));
        self.make(request(req, "mkdir"), parent, name, new, convert::creator(owner, umask), reply);
    }

    fn symlink(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        target: &Path,
        owner: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyEntry,
    ) {
        let creator = convert::creator(owner, Mode::empty());
        self.make(
            request(req, "symlink"),
            parent,
            name,
            New::Symlink(target.to_owned()),
            creator,
            reply,
        );
    }

    fn unlink(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let name = name.to_owned();
        self.serve(request(req, "unlink"), reply, move |vfs, request, _| {
            if vfs.is_replay(request) {
                return vfs.replay_change().map(drop);
            }
            vfs.remove(request, inward(parent), &name, false)
        });
    }

    fn rmdir(&self, req: &Request, parent: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let name = name.to_owned();
        self.serve(request(req, "rmdir"), reply, move |vfs, request, _| {
            if vfs.is_replay(request) {
                return vfs.replay_change().map(drop);
            }
            vfs.remove(request, inward(parent), &name, true)
        });
    }

    fn rename(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        new_parent: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        // A whiteout would be a new entry that nobody has judged.
        if flags.contains(RenameFlags::RENAME_WHITEOUT) {
            return reply.error(Errno::EINVAL);
        }
        let (name, new_name) = (name.to_owned(), new_name.to_owned());
        let flags = fs::RenameFlags::from_bits_retain(flags.bits());
        self.serve(request(req, "rename"), reply, move |vfs, request, _| {
            if vfs.is_replay(request) {
                return vfs.replay_change().map(drop);
            }
            vfs.rename(request, (inward(parent), &name), (inward(new_parent), &new_name), flags)
        });
    }

    fn link(&self, req: &Request, node: INodeNo, parent: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let name = name.to_owned();
        self.serve(request(req, "link"), reply, move |vfs, request, _| {
            vfs.link(request, inward(node), inward(parent), &name)
        });
    }

    fn open(&self, req: &Request, node: INodeNo, flags: OpenFlags, kill: bool, reply: ReplyOpen) {
        if self.is_system {
            return reply.error(Errno::ENOSYS);
        }
        self.serve(request(req, "open"), reply, move |vfs, request, _| {
            if vfs.is_replay(request) {
                return Ok(vfs.replay_open());
            }
            vfs.open(request, inward(node), convert::open_flags(flags), kill)
        });
    }

    fn create(
        &self,
        req: &Request,
        parent: INodeNo,
        name: &OsStr,
        mode: Mode,
        umask: Mode,
        flags: OpenFlags,
        _: bool,
        owner: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyCreate,
    ) {
        let (name, creator) = (name.to_owned(), convert::creator(owner, umask));
        self.serve(request(req, "create"), reply, move |vfs, request, _| {
            vfs.create(
                request,
                (inward(parent), &name),
                convert::mode(mode),
                convert::open_flags(flags),
                creator,
            )
        });
    }

    fn tmpfile(
        &self,
        req: &Request,
        parent: INodeNo,
        mode: Mode,
        umask: Mode,
        flags: OpenFlags,
        _: bool,
        owner: Owner,
        _: &[SecurityContext<'_>],
        reply: ReplyCreate,
    ) {
        let creator = convert::creator(owner, umask);
        self.serve(request(req, "create"), reply, move |vfs, request, _| {
            vfs.create_nameless(
                request,
                inward(parent),
                convert::mode(mode),
                convert::open_flags(flags),
                creator,
            )
        });
    }

    fn read(
        &self,
        req: &Request,
        node: INodeNo,
        handle: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let is_system = self.is_system;
        self.serve(request(req, "read"), reply, move |vfs, request, _| match is_system {
            true => vfs.read_unopened(request, inward(node), offset, size as usize),
            false => vfs.read(request, handle.0, offset, size as usize),
        });
    }

    fn write(
        &self,
        req: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        data: &[u8],
        how: WriteFlags,
        flags: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let mut turn = self.pool.turn(req.pid());
        let mode = WriteMode {
            append: flags.0 & libc::O_APPEND != 0,
            from_mapping: how.contains(WriteFlags::FUSE_WRITE_CACHE),
            drop_privileges: how.contains(WriteFlags::FUSE_WRITE_KILL_SUIDGID),
        };
        // Most writes do not wait, and so can borrow their bytes.
        let request = request(req, "write");
        match self
            .attempt(&mut turn, &request, || self.vfs.write(&request, handle.0, offset, data, mode))
        {
            Err(vfs::Error::Wait) => {
                let data = data.to_vec();
                self.serve_on_new_thread(request, reply, move |vfs, request, _| {
                    vfs.write(request, handle.0, offset, &data, mode)
                });
            }
            written => reply.respond(written),
        }
    }

    fn flush(
        &self,
        req: &Request,
        _: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        reply: ReplyEmpty,
    ) {
        if self.is_system {
            return reply.error(Errno::ENOSYS);
        }
        self.serve(request(req, "flush"), reply, move |vfs, request, _| {
            vfs.close(request, handle.0, owner.0)
        });
    }

    fn release(
        &self,
        req: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        self.serve(request(req, "release"), reply, move |vfs, request, _| {
            vfs.release(request, handle.0)
        });
    }

    fn fsync(
        &self,
        req: &Request,
        _: INodeNo,
        handle: FileHandle,
        data_only: bool,
        reply: ReplyEmpty,
    ) {
        if self.is_system {
            return reply.error(Errno::ENOSYS);
        }

        self.serve(request(req, "fsync"), reply, move |vfs, request, _| {
            vfs.sync(request, handle.0, data_only)
        });
    }

    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        // The kernel then opens directories by itself and caches their listings.
        reply.error(Errno::ENOSYS);
    }

    fn readdirplus(
        &self,
        req: &Request,
        node: INodeNo,
        _: FileHandle,
        offset: u64,
        reply: ReplyDirectoryPlus,
    ) {
        self.serve(request(req, "list"), reply, move |vfs, request, reply| {
            vfs.list(request, inward(node), offset, |item| add_item(reply, item))
        });
    }

    fn fsyncdir(&self, req: &Request, node: INodeNo, _: FileHandle, _: bool, reply: ReplyEmpty) {
        self.serve(request(req, "fsync"), reply, move |vfs, _, _| vfs.sync_dir(inward(node)));
    }

    fn syncfs(&self, req: &Request, _: INodeNo, reply: ReplyEmpty) {
        self.serve(request(req, "syncfs"), reply, |vfs, _, _| vfs.sync_filesystem());
    }

    fn statfs(&self, req: &Request, node: INodeNo, reply: ReplyStatfs) {
        self.serve(request(req, "statfs"), reply, move |vfs, _, _| vfs.statfs(inward(node)));
    }

    fn setxattr(
        &self,
        req: &Request,
        node: INodeNo,
        name: &OsStr,
        value: &[u8],
        flags: XattrFlags,
        _: u32,
        kill_sgid: bool,
        reply: ReplyEmpty,
    ) {
        let (name, value) = (name.to_owned(), value.to_owned());
        let flags = fs::XattrFlags::from_bits_retain(flags.bits() as u32);
        self.serve(request(req, "setxattr"), reply, move |vfs, request, _| {
            vfs.set_xattr(request, inward(node), &name, Some((&value, flags)), kill_sgid)
        });
    }

    fn removexattr(&self, req: &Request, node: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        let name = name.to_owned();
        self.serve(request(req, "removexattr"), reply, move |vfs, request, _| {
            vfs.set_xattr(request, inward(node), &name, None, false)
        });
    }

    fn getxattr(&self, req: &Request, node: INodeNo, name: &OsStr, room: u32, reply: ReplyXattr) {
        let name = name.to_owned();
        self.serve(request(req, "getxattr"), reply, move |vfs, request, _| {
            Ok(Xattr(vfs.xattr(request, inward(node), &name)?, room))
        });
    }

    fn listxattr(&self, req: &Request, node: INodeNo, room: u32, reply: ReplyXattr) {
        let is_root = req.uid() == Some(0);
        self.serve(request(req, "listxattr"), reply, move |vfs, request, _| {
            Ok(Xattr(vfs.xattr_names(request, inward(node), is_root)?, room))
        });
    }

    fn getlk(
        &self,
        req: &Request,
        _: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: LockType,
        reply: ReplyLock,
    ) {
        let lock = Lock::new(convert::lock_kind(kind), start, end);
        self.serve(request(req, "lock"), reply, move |vfs, _, _| {
            vfs.conflict(handle.0, owner.0, lock)
        });
    }

    fn setlk(
        &self,
        req: &Request,
        _: INodeNo,
        handle: FileHandle,
        owner: LockOwner,
        start: u64,
        end: u64,
        kind: LockType,
        pid: u32,
        wait: bool,
        reply: ReplyEmpty,
    ) {
        let lock = Lock { pid, ..Lock::new(convert::lock_kind(kind), start, end) };
        self.serve(request(req, "lock"), reply, move |vfs, request, _| {
            vfs.lock(request, handle.0, Some(owner.0), lock, wait)
        });
    }

    fn flock(
        &self,
        req: &Request,
        _: INodeNo,
        handle: FileHandle,
        _: LockOwner,
        kind: LockType,
        _: u32,
        wait: bool,
        reply: ReplyEmpty,
    ) {
        let lock = Lock::new(convert::lock_kind(kind), 0, Lock::LAST_BYTE);
        self.serve(request(req, "lock"), reply, move |vfs, request, _| {
            vfs.lock(request, handle.0, None, lock, wait)
        });
    }

    fn fallocate(
        &self,
        req: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        length: u64,
        mode: FallocateFlags,
        reply: ReplyEmpty,
    ) {
        let mode = fs::FallocateFlags::from_bits_retain(mode.bits() as u32);
        self.serve(request(req, "allocate"), reply, move |vfs, request, _| {
            vfs.allocate(request, handle.0, mode, offset, length)
        });
    }

    fn lseek(
        &self,
        req: &Request,
        _: INodeNo,
        handle: FileHandle,
        offset: u64,
        whence: Whence,
        reply: ReplyLseek,
    ) {
        if self.is_system {
            return reply.error(Errno::ENOSYS);
        }
        let to =
            if whence == Whence::Data { SeekFrom::Data(offset) } else { SeekFrom::Hole(offset) };
        self.serve(request(req, "seek"), reply, move |vfs, request, _| {
            vfs.seek(request, handle.0, to)
        });
    }

    fn copy_file_range(
        &self,
        req: &Request,
        _: INodeNo,
        from: FileHandle,
        from_offset: u64,
        _: INodeNo,
        to: FileHandle,
        to_offset: u64,
        length: u64,
        _: CopyFileRangeFlags,
        reply: ReplyCopyFileRange,
    ) {
        self.serve(request(req, "copy"), reply, move |vfs, request, _| {
            vfs.copy(request, (from.0, from_offset), (to.0, to_offset), length)
        });
    }

    fn ioctl(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        _: IoctlFlags,
        _: u32,
        _: &[u8],
        _: u32,
        reply: ReplyIoctl,
    ) {
        // An ioctl can move data in ways that cannot be judged.
        let _turn = self.pool.turn(0);
        reply.error(Errno::ENOTTY);
    }

    fn poll(
        &self,
        _: &Request,
        _: INodeNo,
        _: FileHandle,
        _: PollEvents,
        _: Option<PollNotifier>,
        reply: ReplyPoll,
    ) {
        reply.error(Errno::ENOSYS);
    }
}
