//! How each kind of result becomes a reply.

use std::time::Duration;

use fuser::{
    Errno, FileHandle, Generation, INodeNo, LockType, ReplyAttr, ReplyCopyFileRange, ReplyCreate,
    ReplyData, ReplyDirectoryPlus, ReplyEmpty, ReplyEntry, ReplyLock, ReplyLseek, ReplyOpen,
    ReplyStatfs, ReplyWrite, ReplyXattr,
};
use rustix::fs::StatVfs;

use super::convert;
use crate::enforce::vfs::{Attributes, Buffer, Entry, Item, Lock, Opened, Result};

pub trait Respond<T>: Send + 'static {
    fn respond(self, result: Result<T>);
}

macro_rules! replies {
    ($($reply:ty, $value:ty: |$this:ident, $pattern:pat_param| $send:expr;)*) => {$(
        impl Respond<$value> for $reply {
            fn respond(self, result: Result<$value>) {
                let $this = self;
                match result {
                    Ok($pattern) => $send,
                    Err(error) => $this.error(convert::errno(&error)),
                }
            }
        }
    )*};
}

/// An extended attribute or the list of them, and the room that the caller has for it.
pub struct Xattr(pub Vec<u8>, pub u32);

replies! {
    ReplyEmpty, (): |reply, ()| reply.ok();
    ReplyDirectoryPlus, (): |reply, ()| reply.ok();
    ReplyData, Vec<u8>: |reply, bytes| reply.data(&bytes);
    ReplyData, Buffer: |reply, bytes| reply.data(&bytes);
    ReplyWrite, usize: |reply, count| reply.written(count as u32);
    ReplyCopyFileRange, u64: |reply, count| reply.copied(count);
    ReplyLseek, u64: |reply, offset| reply.offset(offset);
    ReplyAttr, Attributes: |reply, found| reply.attr(&found.ttl, &convert::attr(&found));
    ReplyOpen, Opened: |reply, opened| reply.opened(FileHandle(opened.handle), convert::open_reply(&opened));
    ReplyEntry, Entry: |reply, Entry { attributes, ttl }| {
        reply.entry_with_ttls(&attributes.ttl, &ttl, &convert::attr(&attributes), Generation(0));
    };
    ReplyEntry, std::result::Result<Entry, Duration>: |reply, found| match found {
        Ok(entry) => reply.respond(Ok(entry)),
        Err(ttl) => reply.entry(&ttl, &convert::ABSENT, Generation(0)),
    };
    ReplyCreate, (Entry, Opened): |reply, (Entry { attributes, ttl }, opened)| {
        let attr = convert::attr(&attributes);
        let (handle, flags) = (FileHandle(opened.handle), convert::open_reply(&opened));
        reply.created_with_ttls(&attributes.ttl, &ttl, &attr, Generation(0), handle, flags);
    };
    ReplyXattr, Xattr: |reply, Xattr(bytes, room)| match room {
        0 => reply.size(bytes.len() as u32),
        _ if bytes.len() > room as usize => reply.error(Errno::ERANGE),
        _ => reply.data(&bytes),
    };
    ReplyLock, Option<Lock>: |reply, conflict| match conflict {
        Some(lock) => reply.locked(lock.start, lock.end, convert::lock_type(lock.kind), lock.pid),
        None => reply.locked(0, 0, LockType::Unlock, 0),
    };
    ReplyStatfs, StatVfs: |reply, of| {
        let (block, name, fragment) = (of.f_bsize as u32, of.f_namemax as u32, of.f_frsize as u32);
        reply.statfs(of.f_blocks, of.f_bfree, of.f_bavail, of.f_files, of.f_ffree, block, name, fragment);
    };
}

/// Says whether it fitted.
pub fn add_item(
    reply: &mut ReplyDirectoryPlus,
    Item { name, inode, file_type, next, entry }: Item,
) -> bool {
    let is_full = match entry {
        Some(Entry { attributes, ttl }) => reply.add_with_ttls(
            next,
            name,
            &attributes.ttl,
            &ttl,
            &convert::attr(&attributes),
            Generation(0),
        ),
        None => reply.add_without_attr(INodeNo(inode), next, convert::file_type(file_type), name),
    };
    !is_full
}
