//! The kernel's side of a connection: requests in, error numbers out. Only this module uses fuser.

mod adapter;
mod caches;
mod convert;
mod pace;
mod pool;
mod reply;
mod resume;
mod root;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use fuser::SessionACL;

use crate::enforce::session::Session;
use crate::enforce::vfs::{Caches, ROOT, Vfs};
pub use crate::enforce::vfs::{View, ViewKind};

pub struct Connection {
    serving: JoinHandle<()>,
    /// The file operations behind it.
    pub vfs: Arc<Vfs>,
}

/// Serves a device that has been mounted. Returns once the kernel's `INIT` has its reply.
pub fn serve(session: Arc<Session>, device: OwnedFd, view: View) -> io::Result<Connection> {
    let kind = view.kind;
    let vfs = Vfs::new(session, view)?;
    let pool = pool::Pool::new(device.try_clone()?);
    let mut config = fuser::Config::default();
    config.n_threads = Some(pool.size());
    let root = root::Root::of(kind);
    let adapter =
        adapter::Adapter { vfs: Arc::clone(&vfs), pool, root, is_system: kind.is_system() };
    // The mount's options decide who may use it, and the kernel enforces them.
    let handshake = |device| fuser::Session::from_fd(adapter, device, SessionACL::All, config);
    let is_resumed = kind.predecessors() > 0;
    let connection =
        if is_resumed { resume::resume(&device, handshake)? } else { handshake(device)? };
    let caches = caches::Kernel::new(connection.notifier(), root);
    if is_resumed {
        // The root is the one node that this server shares with the last.
        caches.invalidate_data(ROOT);
    }
    vfs.connect(Arc::new(caches))?;
    let served = Arc::clone(&vfs);
    let serving = thread::Builder::new().name("connection".into()).spawn(move || {
        if let Err(error) = connection.run() {
            log::error!("a connection to the kernel failed: {error}");
        }
        served.disconnect();
    })?;
    Ok(Connection { serving, vfs })
}

impl Connection {
    /// Returns when the kernel has ended the connection.
    pub fn wait(self) {
        if self.serving.join().is_err() {
            log::error!("a connection's thread panicked");
        }
    }
}
