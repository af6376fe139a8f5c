//! The server's side: it starts the warden, and registers each connection with it.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::handover::MountHandover;
use super::order::Order;
use crate::os::ipc::Link;
use crate::serve::daemon::thread::spawn;

const ORDER_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Warden(Mutex<State>);

#[derive(Default)]
struct State {
    link: Option<Link>,
    issued: u64,
    /// Kept for a new warden, should this one be killed.
    registered: BTreeMap<u64, (Order, Vec<OwnedFd>)>,
}

/// One connection under watch, until this is dropped.
pub struct Registration {
    warden: Arc<Warden>,
    number: u64,
}

impl Warden {
    /// Does not wait for the warden to start: the order, with its descriptors, waits in the socket.
    pub fn watch(
        self: &Arc<Self>,
        device: &OwnedFd,
        connection: u32,
        handover: Option<&MountHandover>,
    ) -> io::Result<Registration> {
        let mut fds = vec![device.try_clone()?];
        for fd in handover.into_iter().flat_map(MountHandover::fds) {
            fds.push(fd.try_clone_to_owned()?);
        }
        let mut state = self.0.lock();
        if state.link.is_none() {
            let (warden, socket) = (Arc::clone(self), state.connect()?);
            spawn("warden", move || warden.supervise(socket))?;
        }
        state.issued += 1;
        let number = state.issued;
        let info = handover.map(|handover| handover.info.clone());
        let order = Order::Watch { id: number, connection, info };
        state.send(&order, &fds);
        state.registered.insert(number, (order, fds));
        Ok(Registration { warden: Arc::clone(self), number })
    }

    /// Starts the warden, and again whenever it is killed. The kernel tells the warden when the thread
    /// that started it ends, so this one does nothing else and lasts as long as the server.
    fn supervise(&self, mut socket: OwnedFd) {
        let ids = [std::process::id(), rustix::thread::gettid().as_raw_pid().unsigned_abs()];
        loop {
            let mut command = Command::new("/proc/self/exe");
            command.arg0("taintfs").arg("warden").args(ids.map(|id| id.to_string()));
            let ended = command.stdin(socket).stdout(Stdio::null()).stderr(Stdio::null()).status();
            drop(command);
            log::warn!("the warden ended ({ended:?}); starting another");
            socket = loop {
                std::thread::sleep(Duration::from_millis(200));
                if let Ok(socket) = self.0.lock().connect() {
                    break socket;
                }
            };
        }
    }
}

impl State {
    /// Returns the socket for a new warden, with every current registration in it.
    fn connect(&mut self) -> io::Result<OwnedFd> {
        let (ours, theirs) = Link::pair()?;
        ours.set_timeout(Some(ORDER_TIMEOUT))?;
        self.link = Some(ours);
        self.registered.values().for_each(|(order, fds)| self.send(order, fds));
        Ok(theirs.into_stream().into())
    }

    fn send(&self, order: &Order, fds: &[OwnedFd]) {
        let fds: Vec<_> = fds.iter().map(AsFd::as_fd).collect();
        if let Some(Err(error)) = self.link.as_ref().map(|link| link.send(order, &fds)) {
            log::warn!("cannot reach the warden: {error}");
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut state = self.warden.0.lock();
        state.registered.remove(&self.number);
        state.send(&Order::Release { id: self.number }, &[]);
        // Waiting for the answer means that, after an unmount, nothing keeps the real disk busy.
        let _ = state.link.as_ref().map(Link::receive::<()>);
    }
}
