//! Keeping the kernel's caches true to the real tree, the policy and the taint.
//!
//! A notice to the kernel can wait for a request to be answered, so nothing waits for one without
//! limit while it holds a lock of the [`Vfs`], and those that wait on a directory come from a thread of their own.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use rustix::fs::FileType;

use super::handle::Handle;
use super::nodes::Name;
use super::store::Names;
use super::{ROOT, Vfs};
use crate::decide::level::Level;
use crate::enforce::session::Attachment;
use crate::os::sys;

/// An answer that was on its way can undo a notice, so each is sent again after this long.
const ECHO: Duration = Duration::from_millis(40);
const SETTLING: Duration = Duration::from_millis(30);
/// Events gather for this long after a round, so that a stream of writes wakes nobody.
const PAUSE: Duration = Duration::from_millis(8);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Job {
    /// This name may lead elsewhere now.
    Name(Name),
    /// The file of this name has new attributes, or new data too.
    Changed {
        name: Name,
        data: bool,
    },
    Attributes(u64),
    /// A watched directory has new attributes.
    Directory(u64),
    /// A file's pages, a symlink's target or a directory's listing, and the attributes.
    Contents(u64),
    /// The contents of a directory that is not watched, when they have been kept long enough.
    Later(u64),
    /// All that the kernel has of a node and of those below it.
    Tree(u64),
    /// The names that the kernel remembers as missing.
    Absent,
    /// An open file may have been moved or removed.
    OpenFiles,
    Trim,
}

impl Vfs {
    pub(super) fn keep_coherent(&self) {
        let mut echoes: VecDeque<(Instant, HashSet<Job>)> = VecDeque::new();
        loop {
            let timeout =
                echoes.front().map(|(due, _)| due.saturating_duration_since(Instant::now()));
            let Some(jobs) = self.watcher.next(timeout) else { return };
            let again: HashSet<_> =
                jobs.into_iter().filter_map(|job| self.carry_out(job)).collect();
            if !again.is_empty() {
                echoes.push_back((Instant::now() + ECHO, again));
            }
            while echoes.front().is_some_and(|(due, _)| *due <= Instant::now()) {
                for job in echoes.pop_front().into_iter().flat_map(|(_, jobs)| jobs) {
                    self.carry_out(job);
                }
            }
            thread::sleep(PAUSE);
        }
    }

    /// Gives what to do again in a moment.
    fn carry_out(&self, job: Job) -> Option<Job> {
        match &job {
            Job::Attributes(node) | Job::Contents(node) if self.was_just_opened(*node) => {
                self.watcher.queue(job);
                return None;
            }
            Job::Name(name) => self.expire(name),
            Job::Changed { name, data } => match self.outdated_by(name, *data) {
                Ok(Some(unknown @ Job::Changed { .. })) => return Some(unknown),
                outdated => return self.carry_out(outdated.ok()??),
            },
            Job::Attributes(node) => self.tell_kernel(|caches| caches.invalidate_attributes(*node)),
            Job::Directory(node) => return self.carry_out(self.check_directory(*node)?),
            Job::Contents(node) => self.tell_kernel(|caches| caches.invalidate_data(*node)),
            Job::Later(node) => return Some(Job::Contents(*node)),
            Job::Tree(node) => self.forget_tree(*node),
            Job::Absent => self.watcher.take_absent().for_each(|name| self.expire(&name)),
            Job::OpenFiles => {
                for handle in self.all_handles() {
                    if handle.file().follow() != Ok(false) {
                        self.tell_kernel(|caches| caches.invalidate_data(handle.node));
                    }
                }
            }

            Job::Trim => {
                sys::memory::trim();
                return None;
            }
        }
        Some(job)
    }

    /// A notice makes the kernel discard the size that an answer on its way carries. The first read
    /// after an open depends on that size, and the open has checked the file anyway.
    fn was_just_opened(&self, node: u64) -> bool {
        let is_settling =
            |handle: &Arc<Handle>| !handle.is_write_only() && handle.opened.elapsed() < SETTLING;
        self.nodes.lock().handles(node).iter().any(is_settling)
    }

    /// The kernel has one entry for a directory, and cannot move it to another parent in the middle of
    /// a rename: the rename would fail with `ESTALE`. So the old entry goes before the new is given.
    pub(super) fn drop_old_name(&self, name: &Name) {
        let successor =
            || self.find(&self.dir(name.parent).ok()?.dir.child(&name.name).ok()?).ok()?;
        let is_taken =
            successor().is_some_and(|found| self.nodes.lock().find(&found.stat.identity).is_some());
        let Some(caches) = self.caches.get().filter(|_| !is_taken).cloned() else { return };
        let (name, (done, finished)) = (name.clone(), mpsc::channel::<()>());
        // The caller may hold the old parent's lock, so this must not wait for long.
        let dropping = thread::Builder::new().spawn(move || {
            caches.drop_entry(name.parent, &name.name);
            drop(done);
        });
        if dropping.is_ok() {
            let _ = finished.recv_timeout(ECHO);
        }
    }

    fn expire(&self, name: &Name) {
        self.tell_kernel(|caches| caches.expire_entry(name.parent, &name.name));
    }

    fn check_directory(&self, node: u64) -> Option<Job> {
        let Some(held) = self.held.dir(node) else { return Some(Job::Attributes(node)) };
        let stat = self.store.stat_dir(&held.dir, &self.session.policy()).ok();
        if stat.is_none_or(|stat| stat.permissions != held.dir.permissions()) {
            // Whether every user may read what is below was noted when those were opened.
            self.held.drop_below(held.dir.path());
        }
        let told = self.nodes.lock().get(node).ok()?.told;
        stat.is_none_or(|stat| stat.stamp() != told).then_some(Job::Attributes(node))
    }

    pub(super) fn invalidate_data_below(&self, top: u64) {
        let below = self.nodes.lock().below(top);
        for node in below {
            self.tell_kernel(|caches| caches.invalidate_data(node));
        }
    }

    fn forget_all(&self) {
        self.forget_tree(ROOT);
        // For answers that were on their way.
        thread::sleep(PAUSE);
        self.forget_tree(ROOT);
    }

    fn forget_tree(&self, top: u64) {
        let mut below = self.nodes.lock().below(top);
        // Names first, since they are quick and decide what an open finds.
        for &node in &below {
            let names: Vec<_> = self.nodes.lock().names(node).cloned().collect();
            names.iter().for_each(|name| self.expire(name));
        }
        let is_file = |node| {
            self.nodes.lock().get(node).is_ok_and(|node| node.file_type == FileType::RegularFile)
        };
        below.sort_by_cached_key(|&node| is_file(node));
        for node in below {
            self.tell_kernel(|caches| caches.invalidate_data(node));
        }
    }
}

impl Attachment for Vfs {
    fn flush(&self, level: Option<Level>) {
        let policy = self.session.policy();
        let is_lower = |names: Names| {
            !names.place().upper
                && level.is_none_or(|level| policy.classify(names.path()).level < level)
        };
        let handles = self.all_handles();
        let mut nodes: HashSet<_> = handles
            .iter()
            // A file with other names may have a lower one.
            .filter(|handle| {
                handle.is_read_write()
                    && !handle.file().is_copy_on_write()
                    && (handle.file().names().is_ok_and(is_lower)
                        || handle.file().links_and_size().is_ok_and(|(links, _)| links > 1))
            })
            .map(|handle| handle.node)
            .collect();
        // Waiting for the pages of a read that waits for a raise would never end.
        for handle in handles.iter().filter(|handle| handle.raising.load(SeqCst) > 0) {
            nodes.remove(&handle.node);
        }
        for node in nodes {
            self.tell_kernel(|caches| caches.invalidate_data(node));
        }
    }

    fn reloaded(&self) {
        // Which directories have a private part depends on the policy.
        self.held.shed();
        self.forget_all();
        self.watcher.queue(Job::Absent);
    }

    fn lowered(&self) {
        // A mapping that may never be written again must not share pages with one that may.
        for handle in self.all_handles().into_iter().filter(|handle| handle.is_read_write()) {
            let names = handle.file().last_names();
            if self.consult(|monitor| monitor.write(names.place())).is_err() {
                let names = self.nodes.lock().retire(handle.node);
                names.iter().for_each(|name| self.expire(name));
            }
        }
        self.forget_all();
    }
}
