//! The outgoing connections of a session's runs.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rustix::net::Shutdown;
use rustix::net::sockopt::set_socket_keepalive;
use tokio::sync::Semaphore;

use super::check::{HostCheck, examine};
use super::failure::Failure;
use super::socket::{Socket, WeakSocket};
use super::upstream::{self, Upstream, UpstreamProxy};
use super::{Target, Trust};

use crate::decide::monitor::gate::{Scope, host};
use crate::enforce::activity::{Peer, Traffic};
use crate::enforce::gate::Pass;
use crate::enforce::gate::keys::Keys;
use crate::enforce::session::{Attachment, Flow, Session};

/// How many bytes of requests a session may have waiting in memory.
const MAX_HELD_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Tunnel,
    PlainHttp,
}

pub struct Network {
    pub pass: Pass,
    pub keys: Arc<Keys>,
    pub trust: Trust,
    pub upstream: Mutex<Upstream>,
    /// One permit for each byte.
    pub memory: Semaphore,
    remotes: Mutex<Vec<WeakSocket>>,
}

/// A connection to a host.
pub struct Remote {
    pub socket: Socket,
    /// The other end is this HTTP proxy, which expects plain requests in absolute form.
    pub proxy: Option<UpstreamProxy>,
}

impl Network {
    pub fn new(session: &Arc<Session>, pid: u32, keys: Arc<Keys>, trust: Trust) -> Arc<Self> {
        let network = Arc::new(Self {
            pass: Pass::new(Arc::clone(session), pid),
            keys,
            trust,
            upstream: Mutex::default(),
            memory: Semaphore::new(MAX_HELD_BYTES),
            remotes: Mutex::default(),
        });
        session.attach(Arc::downgrade(&network) as Weak<dyn Attachment>);
        network
    }

    /// Has a raise or a reload reach this connection.
    pub fn track(&self, remote: &Socket) {
        let mut remotes = self.remotes.lock();
        remotes.retain(|remote| remote.upgrade().is_some());
        remotes.push(remote.downgrade());
    }

    fn open_remotes(&self) -> Vec<Socket> {
        self.remotes.lock().iter().filter_map(WeakSocket::upgrade).collect()
    }

    /// When a connection is closed, and how fast it is read, would tell a host as much as bytes do.
    /// So one that may no longer be sent to ends at once.
    fn reset_forbidden(&self) {
        self.open_remotes().iter().filter(|remote| !remote.is_open()).for_each(Socket::abort);
    }

    /// Stops waiting for hosts to answer. What the run has already sent still goes out.
    pub fn stop_receiving(&self) {
        self.open_remotes().iter().for_each(|remote| remote.shut(Shutdown::Read));
    }

    /// Connects to `place`, which is the checked host or one that it has redirected to. The attempt is
    /// recorded as a call, since its look-up reaches others even if it fails.
    pub async fn open(
        &self,
        check: &HostCheck,
        place: &Target,
        protocol: Protocol,
    ) -> Result<Remote, Failure> {
        let check = check.at(place);
        let unreachable = |error| Failure::Unreachable(place.clone(), error);
        if let Some(address) = place.literal() {
            // This comes first, so that the refusal does not suggest that a lower taint would help.
            check.check_addresses(place, &[(address, place.port()).into()])?;
        }
        // A name can carry data to a name server, so the decision comes before any look-up.
        check.cross("connect", Flow::Call)?;
        check.record(Peer::Host, "", Traffic::CALL);
        let proxy = self.upstream.lock().proxy_for(place, protocol == Protocol::PlainHttp);
        let proxy = proxy.map_err(unreachable)?;
        let stream = if let Some(proxy) = &proxy {
            // The upstream proxy could reach this machine too, so the addresses are checked here. Behind
            // a proxy, outside names often do not resolve, and those are passed on.
            if host::reach(&self.pass.policy(), place) < Scope::Platform {
                check.check_addresses(place, &resolve(place).await.unwrap_or_default())?;
            }
            proxy.connect().await
        } else {
            let addresses = resolve(place).await.map_err(unreachable)?;
            check.check_addresses(place, &addresses)?;
            upstream::connect_to_any(&addresses).await
        };
        let stream = stream.map_err(unreachable)?;
        let peer = stream.peer_addr();
        let socket = Socket::new(stream, Some(Box::new(check.clone()))).map_err(unreachable)?;
        set_socket_keepalive(&socket, true).ok();
        self.track(&socket);

        // The taint may have risen, or the port have been forwarded, while the connection was made.
        check.cross("connect", Flow::Send)?;
        if let Some(rule) = peer.ok().map(examine).and_then(host::forwarded_port_rule) {
            check.forbid("connect", rule)?;
        }
        match proxy {
            Some(proxy) if protocol == Protocol::Tunnel || proxy.is_socks => {
                proxy.tunnel(&socket, place).await.map_err(unreachable)?;
                Ok(Remote { socket, proxy: None })
            }
            proxy => Ok(Remote { socket, proxy }),
        }
    }
}

impl Attachment for Network {
    fn rising(&self) {
        self.reset_forbidden();
    }

    fn reloaded(&self) {
        self.reset_forbidden();
    }
}

async fn resolve(target: &Target) -> io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((target.host(), target.port())).await?.collect())
}
