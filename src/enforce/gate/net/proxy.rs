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
use super::route::{Caller, Failure, Reader, Use};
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
    caller: Arc<Caller>,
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
        let caller = Caller::new(&session, pid);
        let proxy = Self { caller, sockets, listeners: Mutex::default() };
        proxy.listeners.lock().insert(PROXY_PORT, proxy.listen(PROXY_PORT)?);
        proxy.refresh(upstream);
        Ok(proxy)
    }

    /// Follows the owner's proxy settings, and the loopback ports that the policy now names.
    pub fn refresh(&self, upstream: Upstream) {
        *self.caller.upstream.lock() = upstream;
        let policy = self.caller.pass.policy();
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
        let connections = Arc::downgrade(&self.caller);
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
        let caller = self.caller.clone();
        Listener::serve(socket.into(), move |connection| serve(&caller, connection))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.caller.hang_up();
    }
}

fn serve(caller: &Caller, connection: &Connection) -> io::Result<()> {
    let client = &connection.client;
    client.set_nodelay(true)?;
    let timeout = if connection.is_over_limit { REFUSAL_DELAY } else { REQUEST_TIMEOUT };
    client.set_read_timeout(Some(timeout))?;
    let mut input = BufReader::with_capacity(BUFFER, client);
    let served = match client.local_addr()?.port() {
        PROXY_PORT => match input.fill_buf()?.first() {
            None => return Ok(()),
            Some(&socks::VERSION) => return serve_socks(caller, connection, input),
            Some(_) => http::serve(caller, connection, input),
        },
        port => serve_local(caller, connection, input, port),
    };
    served.or_else(|failure| http::report(client, &failure))
}

fn serve_socks(caller: &Caller, connection: &Connection, mut input: Reader) -> io::Result<()> {
    let client = &connection.client;
    let target = socks::accept(&mut input, client).map_err(Failure::Malformed);
    match target.and_then(|target| caller.open(connection, target, Use::Tunnel)) {
        Ok(route) => socks::reply(client, Reply::Connected).map(|()| route.tunnel(input)),
        Err(Failure::Refused(_)) => socks::reply(client, Reply::NotAllowed),
        Err(Failure::Unreachable(..)) => socks::reply(client, Reply::Unreachable),
        Err(Failure::TooManyConnections) => socks::reply(client, Reply::GeneralFailure),
        Err(Failure::Malformed(_)) => socks::reply(client, Reply::Unsupported),
    }
}

/// A connection to one of the host's loopback services, at its own port.
fn serve_local(
    caller: &Caller,
    connection: &Connection,
    input: Reader,
    port: u16,
) -> Result<(), Failure> {
    let client = &connection.client;
    let service = local_services(&caller.pass.policy()).find(|service| service.port() == port);
    let gone = || Failure::Malformed(head::invalid("the policy no longer names this port"));
    let route =
        service.ok_or_else(gone).and_then(|service| caller.open(connection, service, Use::Tunnel));
    // HTTP clients take an answer that comes before their request for a broken connection.
    let await_request = |_: &Failure| {
        let _ = client.set_read_timeout(Some(REFUSAL_DELAY)).and_then(|()| client.peek(&mut [0]));
    };
    route.inspect_err(await_request)?.tunnel(input);
    Ok(())
}
