//! A session's state, and the locks that guard it.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::attachment::Attachment;
use super::error::Error;
use super::rcu::Rcu;
use super::record::{Caller, Refused, event_about};
use crate::decide::label::{Ceiling, Label};
use crate::decide::monitor::{Cause, Reason, Subject};
use crate::decide::policy::Policy;
use crate::enforce::activity::{Contact, Recorder, Traffic};
use crate::enforce::audit::{Event, Kind, Log};
use crate::enforce::state::{SessionDir, Stored};
use crate::load::git::RealLayout;
use crate::load::history::Repositories;

pub struct Session {
    pub(super) dir: SessionDir,
    pub(super) log: Log,
    pub(super) activity: Recorder,
    /// What decisions read. A permit holds the version that it was judged under, so a change can wait
    /// for exactly the requests that were under way when it began.
    pub(super) live: Rcu<Live>,
    /// Held to replace the taint on disk, or to keep it as it is. The only requests that take it are
    /// those that cannot go on until a higher taint has been stored.
    pub(super) storing: Mutex<()>,
    /// Keeps resets, reloads and admissions apart. No request takes it. Taken before `storing`.
    pub(super) changing: Mutex<()>,
    pub(super) refusals: Mutex<(u64, Option<Event>)>,
    attachments: Mutex<Vec<Weak<dyn Attachment>>>,
}

#[derive(Clone)]
pub(super) struct Live {
    pub policy: Arc<Policy>,
    pub layout: Arc<RealLayout>,
    pub history: Arc<Repositories>,
    pub taint: Label,
    /// While this is above `taint`, a raise is waiting for earlier requests. New writes are already
    /// judged at this level, and new reads at this level still wait.
    pub rising_to: Label,
    /// What is on disk. Its taint is never below `taint` or `rising_to`.
    pub stored: Stored,
    /// One for each live mount and run.
    pub ceilings: Vec<Ceiling>,
    pub workdirs: Vec<PathBuf>,
    /// The taint that each reset removed, oldest first.
    pub resets: Vec<Label>,
    /// The taint that a reset is still clearing out of the kernel's caches.
    pub pre_reset_taint: Label,
    pub reloads: u64,
}

impl Live {
    pub fn subject(&self) -> Subject {
        let widest = self.policy.project().map_or(Ceiling::NONE, |it| Ceiling(it.label));
        let ceiling = self.ceilings.iter().copied().fold(widest, Ceiling::meet);
        Subject { taint: self.taint, ceiling }
    }
}

impl Session {
    /// Resumes the session stored in `dir`. Damaged state is an error.
    pub fn open(dir: SessionDir, log: Log, policy: Policy) -> Result<Arc<Self>, Error> {
        let stored = dir.load()?;
        let activity = dir.recorder()?;
        let live = Live {
            policy: Arc::new(policy),
            history: Arc::new(Repositories::new(dir.state_dir())),
            layout: Arc::new(RealLayout::new(dir.git_pins()?)),
            taint: stored.taint,
            rising_to: Label::PUBLIC,
            stored,
            ceilings: Vec::new(),
            workdirs: Vec::new(),
            resets: Vec::new(),
            pre_reset_taint: Label::PUBLIC,
            reloads: 0,
        };
        Ok(Arc::new(Self {
            dir,
            log,
            activity,
            live: Rcu::new(live),
            storing: Mutex::default(),
            changing: Mutex::default(),
            refusals: Mutex::default(),
            attachments: Mutex::default(),
        }))
    }

    pub fn name(&self) -> &str {
        self.dir.name()
    }

    pub fn dir(&self) -> &SessionDir {
        &self.dir
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.live.get(|live| Arc::clone(&live.policy))
    }

    /// What the session has learned of the owner's repositories and `PATH`.
    pub fn layout(&self) -> Arc<RealLayout> {
        self.live.get(|live| Arc::clone(&live.layout))
    }

    /// What the session has learned of the copies that repositories hold.
    pub fn history(&self) -> Arc<Repositories> {
        self.live.get(|live| Arc::clone(&live.history))
    }

    pub fn subject(&self) -> Subject {
        self.live.get(Live::subject)
    }

    /// How many resets there have been since the session was opened. It changes as the taint drops.
    pub fn resets(&self) -> u64 {
        self.live.get(|live| live.resets.len() as u64)
    }

    /// The raise that brought the taint to where it is.
    pub fn cause(&self) -> Option<Event> {
        self.live.get(|live| live.stored.cause.clone())
    }

    /// How many requests were refused since the session was opened, and the last since a reset.
    pub fn refusals(&self) -> (u64, Option<Event>) {
        self.refusals.lock().clone()
    }

    /// Adds to the activity record, with the taint as it is now. Call it once the gate has allowed the data,
    /// and before that is passed on. It is cheap enough for each chunk of a stream.
    pub fn record(&self, contact: Contact, traffic: Traffic) {
        self.activity.contact(self.live.get(|live| live.taint), contact, traffic);
    }

    /// Writes out the refusals that the log has only counted so far, and closes the activity record.
    pub fn flush(&self) -> io::Result<()> {
        self.activity.close();
        self.log.flush()
    }

    pub fn attach(&self, attachment: Weak<dyn Attachment>) {
        let mut attachments = self.attachments.lock();
        attachments.retain(|known| known.strong_count() > 0);
        attachments.push(attachment);
    }

    pub(super) fn notify(&self, hook: impl Fn(&dyn Attachment)) {
        let attached: Vec<_> = self.attachments.lock().iter().filter_map(Weak::upgrade).collect();
        for attachment in attached {
            hook(&*attachment);
        }
    }

    pub(super) fn refuse(
        &self,
        caller: Caller,
        subject: Subject,
        reason: Reason,
        cause: Cause,
    ) -> Refused {
        let mut event = event_about(cause, Kind::Refusal, caller, subject);
        event.reason = Some(reason);
        event.label = event.label.filter(|_| reason != Reason::Forbidden);
        {
            let mut refusals = self.refusals.lock();
            *refusals = (refusals.0 + 1, Some(event.clone()));
        }
        // The refusal stands whether or not it can be written down.
        if let Err(error) = self.log.append(event.clone()) {
            log::debug!("cannot record a refusal: {error}");
        }
        Refused { reason, event: Box::new(event) }
    }
}
