//! Accepting a run's connections.

use std::collections::btree_map::{BTreeMap, Entry};
use std::io::{self, BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::net::{bind, listen, sockopt};

use super::connection::Connection;
use super::listener::Listener;
use super::route::{Failure, Network, Protocol, Reader};
use super::socks::{self, Reply};
use super::{BUFFER, PROXY_PORT, Sockets, Upstream, head, http};
use crate::decide::monitor::gate::host::local_services;
use crate::enforce::session::Session;

const BACKLOG: i32 = 1024;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a refusal waits for the client's request. In some protocols the server sends first.
const REFUSAL_DELAY: Duration = Duration::from_secs(2);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// Serves one network namespace until dropped. After a reset it refuses everything.
pub struct Proxy {
    network: Arc<Network>,
    sockets: Sockets,
    listeners: Mutex<BTreeMap<u16, Listener>>,
}

impl Proxy {
    /// `pid` stands for the namespace's processes in the record.
    pub fn serve(
        session: Arc<Session>,
        sockets: Sockets,
        upstream: Upstream,
        pid: u32,
    ) -> io::Result<Self> {
        let network = Network::new(&session, pid);
        let proxy = Self { network, sockets, listeners: Mutex::default() };
        proxy.listeners.lock().insert(PROXY_PORT, proxy.listen(PROXY_PORT)?);
        proxy.refresh(upstream);
        Ok(proxy)
    }

    /// Follows the owner's proxy settings, and the loopback ports that the policy now names.
    pub fn refresh(&self, upstream: Upstream) {
        *self.network.upstream.lock() = upstream;
        let policy = self.network.pass.policy();
        let ports: Vec<_> = local_services(&policy).map(|service| service.port()).collect();
        let mut listeners = self.listeners.lock();
        listeners.retain(|port, _| *port == PROXY_PORT || ports.contains(port));
        for port in ports {
            if let Entry::Vacant(entry) = listeners.entry(port) {
                match self.listen(port) {
                    Ok(listener) => drop(entry.insert(listener)),
                    Err(error) => log::warn!("the host's port {port} is not in the run: {error}"),
                }
            }
        }
    }

    /// Gives what the runs have already sent some time to go out. For a server that is about to exit.
    pub fn drain(self) {
        let connections = Arc::downgrade(&self.network);
        drop(self);
        let start = Instant::now();
        while connections.strong_count() > 0 && start.elapsed() < DRAIN_TIMEOUT {
            thread::sleep(Duration::from_millis(1));
        }
    }

    fn listen(&self, port: u16) -> io::Result<Listener> {
        let socket = (self.sockets)(false)?;
        sockopt::set_socket_reuseaddr(&socket, true)?;
        bind(&socket, &SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
        listen(&socket, BACKLOG)?;
        let network = self.network.clone();
        Listener::serve(socket.into(), move |connection| serve(&network, connection))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.network.stop_receiving();
    }
}

fn serve(network: &Network, connection: &Connection) -> io::Result<()> {
    let client = &connection.client;
    client.set_nodelay(true)?;
    let timeout = if connection.is_over_limit { REFUSAL_DELAY } else { REQUEST_TIMEOUT };
    client.set_read_timeout(Some(timeout))?;
    let mut input = BufReader::with_capacity(BUFFER, client);
    let served = match client.local_addr()?.port() {
        PROXY_PORT => match input.fill_buf()?.first() {
            None => return Ok(()),
            Some(&socks::VERSION) => return serve_socks(network, connection, input),
            Some(_) => http::serve(network, connection, input),
        },
        port => serve_local(network, connection, input, port),
    };
    served.or_else(|failure| http::report(client, &failure))
}

fn serve_socks(network: &Network, connection: &Connection, mut input: Reader) -> io::Result<()> {
    let client = &connection.client;
    let target = socks::accept(&mut input, client).map_err(Failure::Malformed);
    match target.and_then(|target| network.open(connection, target, Protocol::Tunnel)) {
        Ok(route) => socks::reply(client, Reply::Connected).map(|()| route.tunnel(input)),
        Err(Failure::Refused(_)) => socks::reply(client, Reply::NotAllowed),
        Err(Failure::Unreachable(..)) => socks::reply(client, Reply::Unreachable),
        Err(Failure::TooManyConnections) => socks::reply(client, Reply::GeneralFailure),
        Err(Failure::Malformed(_)) => socks::reply(client, Reply::Unsupported),
    }
}

/// A connection to one of the host's loopback services, at its own port.
fn serve_local(
    network: &Network,
    connection: &Connection,
    input: Reader,
    port: u16,
) -> Result<(), Failure> {
    let client = &connection.client;
    let service = local_services(&network.pass.policy()).find(|service| service.port() == port);
    let gone = || Failure::Malformed(head::invalid("the policy no longer names this port"));
    let route = service
        .ok_or_else(gone)
        .and_then(|service| network.open(connection, service, Protocol::Tunnel));
    // HTTP clients take an answer that comes before their request for a broken connection.
    let await_request = |_: &Failure| {
        let _ = client.set_read_timeout(Some(REFUSAL_DELAY)).and_then(|()| client.peek(&mut [0]));
    };
    route.inspect_err(await_request)?.tunnel(input);
    Ok(())
}
