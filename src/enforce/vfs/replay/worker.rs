//! The thread that decides which changes to replay, and has the helper make the calls.

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{io, thread};

use foldhash::{HashMap, HashSet};
use rustix::fs::FileType;

use super::backlog::{Batch, Change, Edit};
use super::script::{Before, Name, Script};
use crate::enforce::vfs::Vfs;
use crate::enforce::vfs::store::{ChildPath, EntryStat, Stat};
use crate::enforce::vfs::tables::Dentry;
use crate::os::fsnotify::{Call, Helper};

/// After a search for watches the thread rests for three times as long, up to this.
const MAX_REST: Duration = Duration::from_millis(40);

impl Vfs {
    /// From now on the run's watchers hear of outside changes.
    pub fn replay_through(self: &Arc<Self>, helper: Helper) -> io::Result<()> {
        self.replay.helper.get_or_init(|| helper.pid);
        self.backlog.open();
        let vfs = Arc::clone(self);
        let work = move || {
            while vfs.backlog.take().is_some_and(|batch| vfs.replay_batch(&helper, batch).is_ok()) {
            }
            vfs.backlog.close();
        };
        thread::Builder::new().name("replay".into()).spawn(work).map(drop)
    }

    fn replay_batch(&self, helper: &Helper, mut batch: Batch) -> io::Result<()> {
        batch.changes.retain(|change| match change {
            Change::Edited(at, edit) => self.is_edited_outside(at, *edit),
            _ => true,
        });
        if batch.changes.is_empty() && batch.overflowed.is_empty() {
            return Ok(());
        }
        let start = Instant::now();
        let marks = HashSet::from_iter(helper.marks()?);
        let rest = MAX_REST.min(3 * start.elapsed());
        let mut marked_at = HashMap::<_, Vec<_>>::default();
        for &node in &marks {
            for dentry in self.nodes.lock().dentries(node) {
                marked_at.entry(dentry.clone()).or_default().push(node);
            }
        }
        let mut round = Round { vfs: self, helper, marks, marked_at };
        batch.changes.iter().try_for_each(|change| round.replay(change))?;
        for dir in batch.overflowed {
            let at = self.nodes.lock().dentries(dir).next().cloned();
            at.map_or(Ok(()), |at| round.edit(&at, Edit::Data))?;
        }
        thread::sleep(rest);
        Ok(())
    }

    /// A name's path, and what is there now.
    fn look_at(&self, at: &Dentry) -> Option<(ChildPath, Option<EntryStat>)> {
        let guard = self.lock_dentry(at.parent, &at.name);
        let child = self.dir(&guard, at.parent).ok()?.dir.child(&at.name).ok()?;
        let found = self.find(&child).ok()?;
        Some((child, found))
    }

    /// The kernel has already told the watchers of the session's own writes. A write to a device or a
    /// named pipe edits nothing, and every program on the machine writes to `/dev/null`.
    fn is_edited_outside(&self, at: &Dentry, edit: Edit) -> bool {
        let Some((_, Some(found))) = self.look_at(at) else { return false };
        if edit != Edit::Attributes && found.stat.file_type != FileType::RegularFile {
            return false;
        }
        let mut nodes = self.nodes.lock();
        let Some(node) = nodes.find(&found.stat.identity) else { return true };
        let handles = nodes.handles(node).iter();
        let writers = handles.filter(|handle| handle.has_written.swap(false, SeqCst)).count();
        let Ok(known) = nodes.get_mut(node) else { return true };
        if writers > 0 {
            known.cache.note_written(found.stat.version());
        }
        !known.cache.is_sessions_work(found.stat.version())
    }
}

/// A name that the session may hear of.
struct Audible<'a> {
    at: &'a Dentry,
    path: OsString,
    now: Option<Stat>,
}

/// The replay of one batch.
struct Round<'a> {
    vfs: &'a Vfs,
    helper: &'a Helper,
    /// The nodes that are watched.
    marks: HashSet<u64>,
    marked_at: HashMap<Dentry, Vec<u64>>,
}

impl Round<'_> {
    fn replay(&mut self, change: &Change) -> io::Result<()> {
        match *change {
            Change::Edited(ref at, edit) => self.edit(at, edit),
            Change::Appeared { ref at, is_dir, by_move } => self.appear(at, is_dir, by_move),
            Change::Vanished { ref at, is_dir, by_move } => self.vanish(at, is_dir, by_move),
            Change::Moved { ref from, ref to, is_dir } => {
                if (self.is_watched(from) || self.is_watched(to))
                    && !self.rename(from, to, is_dir)?
                {
                    self.vanish(from, is_dir, true)?;
                    self.appear(to, is_dir, true)?;
                }
                Ok(())
            }
        }
    }

    fn is_watched(&self, at: &Dentry) -> bool {
        self.marks.contains(&at.parent) || self.marked_at.contains_key(at)
    }

    fn audible<'a>(&self, at: &'a Dentry, is_dir: bool) -> Option<Audible<'a>> {
        let (child, found) = self.vfs.look_at(at)?;
        let path = child.path().into();
        self.vfs
            .consult(|monitor| child.is_name_audible(monitor, found.as_ref(), is_dir))
            .then_some(Audible { at, path, now: found.map(|found| found.stat) })
    }

    fn edit(&self, at: &Dentry, edit: Edit) -> io::Result<()> {
        if self.is_watched(at)
            && let Some((child, Some(found))) = self.vfs.look_at(at)
            && self.vfs.consult(|monitor| child.are_contents_audible(monitor, &found))
        {
            let call = match edit {
                Edit::Data => Call::Modify,
                Edit::Attributes => Call::Attrib,
                Edit::Close => Call::CloseWrite,
            };
            self.helper.call(call(child.path().into()))?;
        }
        Ok(())
    }

    fn appear(&mut self, at: &Dentry, is_dir: bool, by_move: bool) -> io::Result<()> {
        let name = self.is_watched(at).then(|| self.audible(at, is_dir)).flatten();
        let Some(name) = name.filter(|name| name.now.is_some()) else { return Ok(()) };
        if by_move && matches!(self.former(&name, is_dir), Before::Node(_)) {
            self.vanish(at, is_dir, true)?;
        }
        if self.marks.contains(&at.parent) {
            let call = Call::Create { path: name.path.clone(), is_dir };
            self.perform(call, &[(&name, Before::Absent)], is_dir)?;
        }
        if by_move && !is_dir {
            // A watcher takes a created file to be empty until it hears of a write.
            self.edit(at, Edit::Data)?;
            self.edit(at, Edit::Close)?;
        }
        Ok(())
    }

    fn vanish(&mut self, at: &Dentry, is_dir: bool, by_move: bool) -> io::Result<()> {
        if let Some(name) = self.is_watched(at).then(|| self.audible(at, is_dir)).flatten() {
            // A directory that lives on elsewhere must not be marked dead.
            let before =
                if is_dir && by_move { Before::StandIn } else { self.former(&name, is_dir) };
            let call = Call::Delete { path: name.path.clone(), is_dir };
            self.perform(call, &[(&name, before)], is_dir)?;
        }
        Ok(())
    }

    /// Says whether the watchers have heard of both ends.
    fn rename(&mut self, from: &Dentry, to: &Dentry, is_dir: bool) -> io::Result<bool> {
        let Some((from, to)) = self.audible(from, is_dir).zip(self.audible(to, is_dir)) else {
            return Ok(false);
        };
        let replaced = match self.former(&to, is_dir) {
            node @ Before::Node(_) if !is_dir => node,
            _ => Before::Absent,
        };
        let call = Call::Move { from: from.path.clone(), to: to.path.clone() };
        self.perform(call, &[(&from, self.former(&from, is_dir)), (&to, replaced)], is_dir)
    }

    /// The watched file that the name no longer leads to, or else a stand-in.
    fn former(&self, name: &Audible, is_dir: bool) -> Before {
        let nodes = self.vfs.nodes.lock();
        let is_former = |node: &&u64| {
            nodes.get(**node).is_ok_and(|node| {
                node.file_type.is_dir() == is_dir
                    && name.now.is_none_or(|now| !node.is(&now) || node.is_superseded_by(&now))
            })
        };
        let mut marked = self.marked_at.get(name.at).into_iter().flatten();
        marked.rfind(is_former).map_or(Before::StandIn, |node| Before::Node(*node))
    }

    /// Makes a call that changes names, with each of them shown to the helper as it was before.
    fn perform(
        &mut self,
        call: Call,
        names: &[(&Audible, Before)],
        is_dir: bool,
    ) -> io::Result<bool> {
        let vfs = self.vfs;
        let parent = names.first().and_then(|(name, _)| {
            let cached = vfs.dir(&vfs.lock_node(name.at.parent), name.at.parent).ok()?;
            vfs.store.stat_dir(&cached.dir, &vfs.session.policy()).ok()
        });
        let Some(parent) = parent else { return Ok(false) };
        let file_type = if is_dir { FileType::Directory } else { FileType::RegularFile };
        let scripted = |&(name, before): &(&Audible, Before)| {
            vfs.expire(name.at, is_dir);
            Name { dentry: name.at.clone(), before, is_answered: false }
        };
        let script = Script {
            names: names.iter().map(scripted).collect(),
            stat: parent.stand_in(file_type),
            is_removal: matches!(call, Call::Delete { .. }),
        };
        *vfs.replay.script.lock() = Some(script);
        let is_done = self.helper.call(call);
        *vfs.replay.script.lock() = None;
        let is_done = is_done?;
        for &(name, before) in names {
            if let (true, Before::Node(node)) = (is_done, before) {
                self.marked_at.entry(name.at.clone()).or_default().retain(|other| *other != node);
                if !is_dir {
                    vfs.nodes.lock().remove_dentry(node, name.at);
                }
            }
            if name.now.is_some_and(|now| now.is_dir()) {
                // The call has unhashed its dentry, which `getcwd` in it would take for a removal.
                self.helper.call(Call::LookUp(name.path.clone()))?;
            }
        }
        Ok(is_done)
    }
}
