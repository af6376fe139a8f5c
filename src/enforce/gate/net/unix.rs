//! The host's Unix sockets that the policy names.
//!
//! A run connects to a socket of the gate's. Only bytes are carried, so no descriptor or credential of
//! either side reaches the other.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::UnixStream;

use super::check::cross;
use super::connection::Connection;
use super::listener::Listener;
use super::network::Network;
use super::relay::relay;
use super::runtime::within;
use super::socket::{Checkpoint, Socket};
use crate::decide::monitor::gate::socket;
use crate::enforce::activity::{Contact, Peer, Traffic};
use crate::enforce::gate::Pass;
use crate::enforce::session::Flow;
use crate::os::real;
use crate::os::text::printable;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_millis(5);

/// Listens in `dir`, which a run sees as [`socket::GATE`], on behalf of the socket at `path`.
pub fn listen(network: &Arc<Network>, dir: &Path, path: &Path) -> io::Result<Listener> {
    let stand_in = socket::stand_in(&network.pass.policy(), path).unwrap_or_default();
    let dir = real::open(dir)?;
    let address = real::proc_path(&dir).join(stand_in.file_name().ok_or(io::ErrorKind::NotFound)?);
    // An earlier sandbox may have left one.
    fs::remove_file(&address).ok();
    let listener = UnixListener::bind(&address)?;
    fs::set_permissions(&address, Permissions::from_mode(0o666))?;
    let check =
        SocketCheck { pass: network.pass.clone(), name: printable(path), path: path.into() };
    let network = Arc::clone(network);
    Listener::serve(listener, move |connection| serve(network.clone(), connection, check.clone()))
}

async fn serve(
    network: Arc<Network>,
    connection: Arc<Connection>,
    check: SocketCheck,
) -> io::Result<()> {
    if connection.is_over_limit {
        return Err(io::ErrorKind::QuotaExceeded.into());
    }
    check.cross(Flow::Call)?;
    // The policy holds a real path, so a symlink on the way is newer than the owner's word.
    let entry = real::open(&check.path)?;
    if real::path_of(&entry)? != check.path {
        return Err(io::Error::other(format!(
            "{} now leads elsewhere; reload the policy",
            check.name
        )));
    }
    let stream = within(CONNECT_TIMEOUT, connect(&real::proc_path(&entry))).await?.into_std()?;
    check.record(Traffic::CALL);
    let remote = Socket::new(stream, Some(Box::new(check)))?;
    network.track(&remote);
    // The taint may have risen while the connection was made.
    if remote.is_open() {
        relay(&connection, &remote).await;
    }
    Ok(())
}

/// The kernel does not say when a full backlog has room again.
async fn connect(address: &Path) -> io::Result<UnixStream> {
    loop {
        match UnixStream::connect(address).await {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                tokio::time::sleep(RETRY_DELAY).await
            }
            connected => return connected,
        }
    }
}

#[derive(Clone)]
struct SocketCheck {
    pass: Pass,
    path: PathBuf,
    name: String,
}

impl SocketCheck {
    fn cross(&self, flow: Flow) -> io::Result<()> {
        let policy = self.pass.policy();
        cross(&self.pass, flow, &socket::outlet(&policy, &self.path, &self.name))
            .map_err(io::Error::other)
    }

    fn record(&self, traffic: Traffic) {
        let label = self.pass.policy().gates().sockets.get(&self.path).map(|it| it.level.into());
        self.pass
            .record(Contact { peer: Peer::Socket, name: &self.name, detail: "", label }, traffic);
    }
}

impl Checkpoint for SocketCheck {
    fn before_send(&self) -> io::Result<()> {
        self.cross(Flow::Call)
    }

    fn sent(&self, count: usize) {
        self.record(Traffic::sent(count as u64));
    }

    fn received(&self, count: usize) -> io::Result<()> {
        self.cross(Flow::Receive).map(|()| self.record(Traffic::received(count as u64)))
    }

    fn is_open(&self) -> bool {
        self.cross(Flow::Send).is_ok()
    }
}
