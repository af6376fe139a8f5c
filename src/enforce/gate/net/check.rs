//! Asking the session about one host. Each question looks the host up again, so that a reload reaches
//! open connections.

use std::io;
use std::net::{SocketAddr, UdpSocket};

use super::socket::Checkpoint;
use super::{Target, forward};
use crate::decide::monitor::gate::Scope;
use crate::decide::monitor::gate::host::{self, Address};
use crate::decide::policy::HostKind;
use crate::enforce::activity::{Contact, Peer, Traffic};
use crate::enforce::gate::{Pass, Refusal};
use crate::enforce::session::{Flow, Outlet};

#[derive(Clone)]
pub struct HostCheck {
    pub pass: Pass,
    pub target: Target,
    /// The kind whose rules the connection's bytes have passed.
    pub kind: HostKind,
    name: String,
    /// What traffic is recorded under: this host, or where it has redirected to.
    place: String,
}

/// A verdict that needs a raise or a record may wait for the disk and the kernel, so it leaves the
/// runtime's thread to others.
pub fn cross(pass: &Pass, flow: Flow, outlet: &Outlet) -> Result<(), Refusal> {
    match pass.allows(|subject| subject.cross(flow, outlet)) {
        true => Ok(()),
        false => tokio::task::block_in_place(|| pass.cross(flow, outlet)),
    }
}

impl HostCheck {
    pub fn of(pass: &Pass, target: Target) -> Self {
        let kind = host::kind(&pass.policy(), &target);
        let name = target.to_string();
        Self { pass: pass.clone(), place: name.clone(), name, target, kind }
    }

    /// The same check, for traffic that goes to `place`.
    pub fn at(&self, place: &Target) -> Self {
        Self { place: place.to_string(), ..self.clone() }
    }

    pub fn cross(&self, operation: &str, flow: Flow) -> Result<(), Refusal> {
        let policy = self.pass.policy();
        if let Some(rule) = host::changed_kind_rule(&policy, &self.target, self.kind) {
            return self.forbid(operation, rule);
        }
        host::crossing(&policy, &self.target, &self.name, operation, flow)
            .map_or(Ok(()), |(flow, outlet)| cross(&self.pass, flow, &outlet))
    }

    /// Judges a request whose answer has the host's level, as a private registry's has.
    pub fn call(&self) -> Result<(), Refusal> {
        let policy = self.pass.policy();
        cross(&self.pass, Flow::Call, &host::outlet(&policy, &self.target, &self.name, "download"))
    }

    /// Refuses `place` if the monitor forbids any of its addresses. It is this host, or where this
    /// host redirects to.
    pub fn check_addresses(&self, place: &Target, addresses: &[SocketAddr]) -> Result<(), Refusal> {
        let policy = self.pass.policy();
        let rule = |&address| host::forbidding_rule(&policy, place, examine(address));
        addresses.iter().find_map(rule).map_or(Ok(()), |rule| self.forbid("connect", &rule))
    }

    /// Records a refusal that no taint would change, and returns it.
    pub fn forbid(&self, operation: &str, rule: &str) -> Result<(), Refusal> {
        let outlet = Outlet { operation, target: &self.name, level: None, is_shared: false, rule };
        cross(&self.pass, Flow::Send, &outlet)
    }

    pub fn record(&self, peer: Peer, detail: &str, traffic: Traffic) {
        let level = self.pass.policy().host(self.target.host(), self.target.port()).level;
        let contact = Contact { peer, name: &self.place, detail, label: level.map(Into::into) };
        self.pass.record(contact, traffic);
    }
}

impl Checkpoint for HostCheck {
    fn before_send(&self) -> io::Result<()> {
        self.cross("send", Flow::Call).map_err(io::Error::other)
    }

    fn sent(&self, count: usize) {
        self.record(Peer::Host, "", Traffic::sent(count as u64));
    }

    fn received(&self, count: usize) -> io::Result<()> {
        self.cross("receive", Flow::Receive).map_err(io::Error::other)?;
        self.record(Peer::Host, "", Traffic::received(count as u64));
        Ok(())
    }

    fn is_open(&self) -> bool {
        self.cross("send", Flow::Send).is_ok()
    }
}

pub fn examine(address: SocketAddr) -> Address {
    let ip = address.ip();
    Address {
        ip,
        // Only an address of this machine can be bound. Other scopes are restricted anyway.
        is_assigned_here: Scope::of(ip) == Scope::Internet && UdpSocket::bind((ip, 0)).is_ok(),
        port_is_forwarded: forward::is_forwarded(address.port()),
    }
}
