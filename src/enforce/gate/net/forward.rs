//! `run --forward`: a port on the host's loopback that leads to a server in the run.
//!
//! Like the standard streams, it is the owner's and so carries any level. It admits no other user.

use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::num::NonZeroU16;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixDatagram};
use std::str::FromStr;
use std::{fs, io, ptr, thread};

use serde::{Deserialize, Serialize};

use super::Sockets;
use super::listener::{Listener, abort};

/// `[HOST_PORT:]PORT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ports {
    pub host: u16,
    pub inside: u16,
}

impl FromStr for Ports {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let port = |text: &str| {
            text.parse()
                .map(NonZeroU16::get)
                .or(Err("give PORT or HOST_PORT:PORT, from 1 to 65535"))
        };
        let (host, inside) = text.split_once(':').unwrap_or((text, text));
        Ok(Self { host: port(host)?, inside: port(inside)? })
    }
}

/// Holds the host's port until dropped.
pub struct Forward {
    _listener: Listener,
    _claim: UnixDatagram,
}

/// The name by which the servers of all this user's sessions know that a port is forwarded.
fn claim_name(port: u16) -> io::Result<unix::SocketAddr> {
    let owner = rustix::process::geteuid().as_raw();
    unix::SocketAddr::from_abstract_name(format!("taintfs/{owner}/forward/{port}"))
}

pub(super) fn leads_into_a_run(address: &SocketAddr) -> bool {
    let ip = address.ip().to_canonical();
    // Connecting a datagram socket only asks whether the name is bound, and queues nothing.
    let is_claimed = || {
        let asked = claim_name(address.port())
            .and_then(|name| UnixDatagram::unbound()?.connect_addr(&name));
        !asked.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    };
    (ip.is_loopback() || ip.is_unspecified()) && is_claimed()
}

impl Forward {
    pub fn serve(ports: Ports, sockets: Sockets) -> io::Result<Self> {
        let bound = UnixDatagram::bind_addr(&claim_name(ports.host)?)
            .and_then(|claim| Ok((claim, TcpListener::bind((Ipv4Addr::LOCALHOST, ports.host))?)));
        let (claim, socket) = bound.map_err(|error| {
            let advice = "choose another with --forward HOST_PORT:PORT";
            io::Error::new(error.kind(), format!("port {}: {error}: {advice}", ports.host))
        })?;
        let listener = Listener::serve(socket, move |outer| {
            check_owner(outer)?;
            let inner = connect(&sockets, (Ipv4Addr::LOCALHOST, ports.inside).into())
                .or_else(|_| connect(&sockets, (Ipv6Addr::LOCALHOST, ports.inside).into()))?;
            join(outer, &inner)
        })?;
        Ok(Self { _listener: listener, _claim: claim })
    }
}

fn connect(sockets: &Sockets, address: SocketAddr) -> io::Result<TcpStream> {
    let socket = sockets(address.is_ipv6())?;
    rustix::net::connect(&socket, &address)?;
    Ok(socket.into())
}

/// Finds the other end of a loopback connection in the kernel's tables, which name its user.
fn check_owner(stream: &TcpStream) -> io::Result<()> {
    let (from, to) = (as_listed(stream.peer_addr()?), as_listed(stream.local_addr()?));
    let owner = rustix::process::geteuid().as_raw().to_string();
    // A socket that has been closed is listed as root's, with no inode.
    let is_owners = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, remote, _, _, _, _, uid, _, inode, ..] => {
            local.ends_with(&from) && remote.ends_with(&to) && uid == owner && inode != "0"
        }
        _ => false,
    };
    let mut tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(fs::read_to_string);
    if tables.any(|table| table.lines().any(is_owners)) {
        return Ok(());
    }
    Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is another user's"))
}

/// How an IPv4 address ends in the kernel's socket tables.
fn as_listed(address: SocketAddr) -> String {
    match address {
        SocketAddr::V4(address) => {
            format!("{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port())
        }
        SocketAddr::V6(_) => address.to_string(),
    }
}

fn join(outer: &TcpStream, inner: &TcpStream) -> io::Result<()> {
    let carry = |mut from: &TcpStream, mut to: &TcpStream| {
        to.set_nodelay(true).ok();
        if io::copy(&mut from, &mut to).is_err() && ptr::eq(to, outer) {
            abort(to);
        }
        to.shutdown(Shutdown::Write).ok();
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || carry(outer, inner))?;
        carry(inner, outer);
        Ok(())
    })
}
