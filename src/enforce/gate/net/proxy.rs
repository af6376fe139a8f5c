//! Accepting a run's connections, and choosing how each is served.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::Mutex;
use rustix::net::{bind, listen, sockopt};

use super::check::HostCheck;
use super::connection::Connection;
use super::failure::Failure;
use super::http::{self, Destination};
use super::listener::Listener;
use super::network::Network;
use super::runtime::within;
use super::socks::{self, Reply};
use super::{PROXY_PORT, Sockets, Trust, Upstream, invalid, unix};
use crate::decide::monitor::gate::host::local_services;
use crate::enforce::gate::keys::Keys;
use crate::enforce::session::{Attachment, Session};
use crate::load::config::roots::Roots;

const BACKLOG: i32 = 1024;
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves one network namespace until dropped. After a reset it refuses everything.
pub struct Proxy(Arc<Entrances>);

/// Where a run can connect. They follow the policy.
struct Entrances {
    network: Arc<Network>,
    sockets: Sockets,
    listeners: Mutex<BTreeMap<Entrance, Listener>>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Entrance {
    /// On the run's loopback: the proxy's own, or that of one of the host's services.
    Port(u16),
    /// For the host's Unix socket at this path.
    Socket(PathBuf),
}

impl Proxy {
    /// `pid` stands for the namespace's processes in the record.
    pub fn serve(
        session: &Arc<Session>,
        sockets: Sockets,
        keys: Arc<Keys>,
        trust: Trust,
        pid: u32,
    ) -> io::Result<Self> {
        let network = Network::new(session, pid, keys, trust);
        let entrances = Arc::new(Entrances { network, sockets, listeners: Mutex::default() });
        let own = Entrance::Port(PROXY_PORT);
        let listener = entrances.listen(&own)?;
        entrances.listeners.lock().insert(own, listener);
        session.attach(Arc::downgrade(&entrances) as Weak<dyn Attachment>);
        Ok(Self(entrances))
    }

    /// Follows the owner's proxy settings and roots, and tries again any port that was in use.
    pub fn refresh(&self, upstream: &Upstream, roots: &Roots) -> io::Result<()> {
        self.0.network.trust.refresh(roots)?;
        self.0.network.upstream.lock().clone_from(upstream);
        self.0.reloaded();
        Ok(())
    }

    /// Gives what the runs have already sent some time to go out. For a server that is about to exit.
    pub fn drain(self) {
        let connections = Arc::downgrade(&self.0.network);
        drop(self);
        let start = Instant::now();
        while connections.strong_count() > 0 && start.elapsed() < DRAIN_TIMEOUT {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Attachment for Entrances {
    fn reloaded(&self) {
        let mut listeners = self.listeners.lock();
        let policy = self.network.pass.policy();
        let ports = local_services(&policy).map(|service| service.port()).chain([PROXY_PORT]);
        let paths = policy.gates().sockets.keys().cloned().map(Entrance::Socket);
        let wanted = BTreeSet::from_iter(ports.map(Entrance::Port).chain(paths));
        listeners.retain(|entrance, _| wanted.contains(entrance));
        for entrance in wanted {
            if let Entry::Vacant(entry) = listeners.entry(entrance) {
                match self.listen(entry.key()) {
                    Ok(listener) => drop(entry.insert(listener)),
                    Err(error) => {
                        log::warn!("the host's {:?} is not in the run: {error}", entry.key())
                    }
                }
            }
        }
    }
}

impl Entrances {
    fn listen(&self, entrance: &Entrance) -> io::Result<Listener> {
        let port = match *entrance {
            Entrance::Port(port) => port,
            Entrance::Socket(ref path) => {
                return unix::listen(&self.network, &self.network.trust.dir, path);
            }
        };
        let socket = (self.sockets)(false)?;
        sockopt::set_socket_reuseaddr(&socket, true)?;
        bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
        listen(&socket, BACKLOG)?;
        let network = self.network.clone();
        Listener::serve(socket, move |connection| serve(network.clone(), connection, port))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.0.network.stop_receiving();
    }
}

async fn serve(network: Arc<Network>, connection: Arc<Connection>, port: u16) -> io::Result<()> {
    if port != PROXY_PORT {
        return serve_local(&network, &connection, port).await;
    }
    match within(http::head_timeout(&connection), connection.client.peek()).await? {
        None => Ok(()),
        Some(socks::VERSION) => serve_socks(&network, &connection).await,
        Some(_) => http::serve_proxy(&network, &connection).await,
    }
}

async fn serve_socks(network: &Network, connection: &Connection) -> io::Result<()> {
    let client = &mut connection.client.clone();
    let destination = match within(http::head_timeout(connection), socks::accept(client)).await {
        Ok(target) => {
            Destination::open(network, connection, HostCheck::of(&network.pass, target)).await
        }
        Err(error) => Err(Failure::Malformed(error)),
    };
    let reply = match &destination {
        Ok(_) => Reply::Connected,
        Err(Failure::Refused(_)) => Reply::NotAllowed,
        Err(Failure::Unreachable(..)) => Reply::Unreachable,
        Err(Failure::Malformed(_)) => Reply::Unsupported,
        Err(_) => Reply::GeneralFailure,
    };
    socks::reply(client, reply).await?;
    destination.map_err(io::Error::other)?.serve(network, connection).await
}

/// A connection to one of the host's loopback services, at its own port.
async fn serve_local(network: &Network, connection: &Connection, port: u16) -> io::Result<()> {
    let service = local_services(&network.pass.policy()).find(|service| service.port() == port);
    let destination = match service {
        Some(target) => {
            Destination::open(network, connection, HostCheck::of(&network.pass, target)).await
        }
        None => Err(Failure::Malformed(invalid("the policy no longer names this port"))),
    };
    match destination {
        Ok(destination) => destination.serve(network, connection).await,
        Err(failure) => http::report(connection, &failure).await,
    }
}
