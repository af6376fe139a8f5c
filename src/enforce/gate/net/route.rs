//! One connection from a run to a host: a decision to connect, then one for each block of data.

use std::io::{self, BufReader, ErrorKind, Write};
use std::net::{Shutdown, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::sync::{Arc, Weak};
use std::thread;

use parking_lot::Mutex;
use rustix::net::sockopt::set_socket_keepalive;

use super::connection::{Connection, abort};
use super::listener::MAX_CONNECTIONS;
use super::upstream::{self, Upstream};
use super::{BUFFER, Target, forward};
use crate::decide::label::Label;
use crate::decide::monitor::gate::Scope;
use crate::decide::monitor::gate::host::{self, Address};
use crate::enforce::gate::{Pass, Refusal};
use crate::enforce::session::{Attachment, Flow, Outlet, Session};

pub type Reader<'s> = BufReader<&'s TcpStream>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("taintfs cannot read this request: {0}")]
    Malformed(io::Error),
    #[error("taintfs cannot reach {0}: {1}")]
    Unreachable(Target, io::Error),
    #[error(
        "taintfs allows a session {MAX_CONNECTIONS} open connections: close some and try again"
    )]
    TooManyConnections,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Tunnel,
    PlainHttp,
}

/// The outgoing connections of a session's runs.
pub struct Network {
    pub pass: Pass,
    pub upstream: Mutex<Upstream>,
    remotes: Mutex<Vec<(Weak<TcpStream>, Target)>>,
}

impl Network {
    pub fn new(session: &Arc<Session>, pid: u32) -> Arc<Self> {
        let pass = Pass::new(Arc::clone(session), pid);
        let network =
            Arc::new(Self { pass, upstream: Mutex::default(), remotes: Mutex::default() });
        session.attach(Arc::downgrade(&network) as Weak<dyn Attachment>);
        network
    }

    fn open_remotes(&self) -> Vec<(Arc<TcpStream>, Target)> {
        let remotes = self.remotes.lock();
        remotes
            .iter()
            .filter_map(|(remote, target)| Some((remote.upgrade()?, target.clone())))
            .collect()
    }

    /// When a connection is closed, and how fast it is read, would tell a host as much as bytes do.
    /// So one that may no longer be sent to ends at once.
    fn reset_forbidden(&self) {
        for (remote, target) in self.open_remotes() {
            if HostCheck::of(&self.pass, target).cross("send", Flow::Send).is_err() {
                abort(&remote);
            }
        }
    }

    /// Stops waiting for hosts to answer. What the run has already sent still goes out.
    pub fn stop_receiving(&self) {
        for (remote, _) in self.open_remotes() {
            remote.shutdown(Shutdown::Read).ok();
        }
    }

    pub fn open<'c>(
        &'c self,
        connection: &'c Connection,
        target: Target,
        protocol: Protocol,
    ) -> Result<Route<'c>, Failure> {
        if connection.is_over_limit {
            log::warn!("{}", Failure::TooManyConnections);
            return Err(Failure::TooManyConnections);
        }
        let check = HostCheck::of(&self.pass, target);
        let target = &check.target;
        let unreachable = |error| Failure::Unreachable(target.clone(), error);

        if let Some(address) = target.literal() {
            // This comes first, so that the refusal does not suggest that a lower taint would help.
            check.check_addresses(&[(address, target.port()).into()])?;
        }
        // A name can carry data to a name server, so the decision comes before any look-up.
        check.cross("connect", Flow::Call)?;
        let proxy = self
            .upstream
            .lock()
            .proxy_for(target, protocol == Protocol::PlainHttp)
            .map_err(unreachable)?;
        let mut proxy_headers = None;
        let remote = if let Some(proxy) = proxy {
            // The upstream proxy could reach this machine too, so the addresses are checked here. Behind
            // a proxy, outside names often do not resolve, and those are passed on.
            if host::reach(&self.pass.policy(), target) < Scope::Platform {
                check.check_addresses(&resolve(target).unwrap_or_default())?;
            }
            if protocol == Protocol::PlainHttp && !proxy.is_socks {
                proxy_headers = Some(proxy.headers());
                proxy.connect()
            } else {
                proxy.tunnel(target)
            }
        } else {
            let addresses = resolve(target).map_err(unreachable)?;
            check.check_addresses(&addresses)?;
            upstream::connect_to_any(&addresses)
        };
        let remote = Arc::new(remote.map_err(unreachable)?);
        set_socket_keepalive(&remote, true).ok();

        {
            let mut remotes = self.remotes.lock();
            remotes.retain(|(remote, _)| remote.strong_count() > 0);
            remotes.push((Arc::downgrade(&remote), target.clone()));
        }
        // The taint may have risen, or the port have been forwarded, while the connection was made.
        check.cross("connect", Flow::Send)?;
        if let Some(rule) = remote.peer_addr().ok().map(examine).and_then(host::forwarded_port_rule)
        {
            check.forbid(rule)?;
        }
        Ok(Route { check, connection, remote, proxy_headers })
    }
}

impl Attachment for Network {
    fn raised(&self, _: Label) {
        self.reset_forbidden();
    }

    fn reloaded(&self) {
        self.reset_forbidden();
    }
}

fn resolve(target: &Target) -> io::Result<Vec<SocketAddr>> {
    Ok((target.host(), target.port()).to_socket_addrs()?.collect())
}

struct HostCheck<'c> {
    pass: &'c Pass,
    target: Target,
    name: String,
}

impl<'c> HostCheck<'c> {
    fn of(pass: &'c Pass, target: Target) -> Self {
        Self { pass, name: target.to_string(), target }
    }

    /// Looks the host up each time, so that a reload reaches open connections.
    fn cross(&self, operation: &str, flow: Flow) -> Result<(), Refusal> {
        let policy = self.pass.policy();
        host::crossing(&policy, &self.target, &self.name, operation, flow)
            .map_or(Ok(()), |(flow, outlet)| self.pass.cross(flow, &outlet))
    }

    /// Refuses the host if the monitor forbids any of its addresses.
    fn check_addresses(&self, addresses: &[SocketAddr]) -> Result<(), Refusal> {
        let policy = self.pass.policy();
        let rule = |&address| host::forbidding_rule(&policy, &self.target, examine(address));
        addresses.iter().find_map(rule).map_or(Ok(()), |rule| self.forbid(&rule))
    }

    fn forbid(&self, rule: &str) -> Result<(), Refusal> {
        self.pass.cross(
            Flow::Send,
            &Outlet {
                operation: "connect",
                target: &self.name,
                level: None,
                is_shared: false,
                rule,
            },
        )
    }
}

fn examine(address: SocketAddr) -> Address {
    let ip = address.ip();
    Address {
        ip,
        // Only an address of this machine can be bound. Other scopes are restricted anyway.
        is_assigned_here: Scope::of(ip) == Scope::Internet && UdpSocket::bind((ip, 0)).is_ok(),
        port_is_forwarded: forward::is_forwarded(address.port()),
    }
}

pub struct Route<'c> {
    check: HostCheck<'c>,
    connection: &'c Connection,
    remote: Arc<TcpStream>,
    proxy_headers: Option<String>,
}

impl Route<'_> {
    /// `Some` when the other end is an HTTP proxy that expects a plain request.
    pub fn proxy_headers(&self) -> Option<&str> {
        self.proxy_headers.as_deref()
    }

    /// Carries bytes both ways, unchanged.
    pub fn tunnel(self, mut input: Reader) {
        self.relay(
            |output| io::copy(&mut input, output).map(drop),
            |input, output| io::copy(input, output).map(drop),
        );
    }

    /// Runs both directions to their ends. Neither is given anything but a judged writer.
    pub fn relay(
        self,
        upload: impl FnOnce(&mut dyn Write) -> io::Result<()>,
        download: impl FnOnce(&mut Reader, &mut dyn Write) -> io::Result<()> + Send,
    ) {
        let (client, remote) = (&self.connection.client, &*self.remote);
        let checked = |operation, flow, to| CheckedWriter {
            route: &self,
            operation,
            flow,
            to,
            failed: false,
        };
        let (mut up, mut down) =
            (checked("send", Flow::Call, remote), checked("receive", Flow::Receive, client));
        client.set_read_timeout(None).ok();
        thread::scope(|scope| {
            let downloading = thread::Builder::new().spawn_scoped(scope, move || {
                let ended = download(&mut BufReader::with_capacity(BUFFER, remote), &mut down);
                // A download that broke off must not look whole.
                let kinds =
                    [ErrorKind::ConnectionReset, ErrorKind::NotConnected, ErrorKind::TimedOut];
                let broke = !down.failed
                    && ended.as_ref().is_err_and(|error| kinds.contains(&error.kind()));
                if broke || down.route.check.cross("send", Flow::Send).is_err() {
                    down.reset();
                }
                down.finish(ended);
            });
            if downloading.is_ok() {
                self.connection.upload(&self.remote, || {
                    let ended = upload(&mut up);
                    up.finish(ended);
                });
            }
        });
    }
}

/// A socket that asks the session before each write.
struct CheckedWriter<'r> {
    route: &'r Route<'r>,
    operation: &'static str,
    flow: Flow,
    to: &'r TcpStream,
    /// Whether the last write to `to` failed, as opposed to a read from the other socket.
    failed: bool,
}

impl CheckedWriter<'_> {
    fn finish(self, ended: io::Result<()>) {
        if let Err(error) = ended {
            log::debug!("{} {}: {error}", self.operation, self.route.check.name);
        }
        self.to.shutdown(Shutdown::Write).ok();
    }

    fn reset(&self) {
        abort(&self.route.connection.client);
        self.route.remote.shutdown(Shutdown::Both).ok();
    }
}

impl Write for CheckedWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Err(refusal) = self.route.check.cross(self.operation, self.flow) {
            self.reset();
            return Err(io::Error::other(refusal));
        }
        let written = self.to.write(bytes);
        self.route.connection.mark_active();
        self.failed = written.is_err();
        written
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
