//! `run --forward`: a port on the host's loopback that leads to a server in the run.
//!
//! Like the standard streams, it is the owner's and so carries any level. It admits no other user.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream};
use std::num::NonZeroU16;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixDatagram};
use std::str::FromStr;
use std::sync::Arc;
use std::{fs, io};

use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

use super::connection::Connection;
use super::listener::Listener;
use super::relay::relay;
use super::socket::Socket;
use super::{MAX_CONNECTIONS, Sockets};
use crate::decide::monitor::gate::host::may_use_forwarded_port;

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
    _marker: UnixDatagram,
}

/// An abstract socket that is bound while a port is forwarded, so that every session's server knows.
fn marker_name(port: u16) -> io::Result<unix::SocketAddr> {
    let owner = geteuid().as_raw();
    unix::SocketAddr::from_abstract_name(format!("taintfs/{owner}/forward/{port}"))
}

/// Whether a run of any of this user's sessions forwards the port. An error counts as yes.
pub(super) fn is_forwarded(port: u16) -> bool {
    // Connecting a datagram socket only asks whether the name is bound, and queues nothing.
    let asked = marker_name(port).and_then(|name| UnixDatagram::unbound()?.connect_addr(&name));
    !asked.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}

impl Forward {
    pub fn serve(ports: Ports, sockets: Sockets) -> io::Result<Self> {
        let bound = UnixDatagram::bind_addr(&marker_name(ports.host)?)
            .and_then(|marker| Ok((marker, TcpListener::bind((Ipv4Addr::LOCALHOST, ports.host))?)));
        let (marker, socket) = bound.map_err(|error| {
            let advice = "choose another with --forward HOST_PORT:PORT";
            io::Error::new(error.kind(), format!("port {}: {error}: {advice}", ports.host))
        })?;
        let listener =
            Listener::serve(socket, move |connection| forward(connection, ports, sockets.clone()))?;
        Ok(Self { _listener: listener, _marker: marker })
    }
}

async fn forward(connection: Arc<Connection>, ports: Ports, sockets: Sockets) -> io::Result<()> {
    if connection.is_over_limit {
        connection.client.abort();
        log::warn!("port {} already has {MAX_CONNECTIONS} connections", ports.host);
        return Ok(());
    }
    let inner = tokio::task::block_in_place(|| {
        if !may_use_forwarded_port(peer_uid(&connection.client)?, geteuid().as_raw()) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it is another user's"));
        }
        connect(&sockets, (Ipv4Addr::LOCALHOST, ports.inside).into())
            .or_else(|_| connect(&sockets, (Ipv6Addr::LOCALHOST, ports.inside).into()))
    })?;
    relay(&connection, &Socket::new(inner, None)?).await;
    Ok(())
}

fn connect(sockets: &Sockets, address: SocketAddr) -> io::Result<TcpStream> {
    let socket = sockets(address.is_ipv6())?;
    rustix::net::connect(&socket, &address)?;
    Ok(socket.into())
}

/// Finds the other end of a loopback connection in the kernel's tables, which name its user.
fn peer_uid(socket: &Socket) -> io::Result<Option<u32>> {
    let stream = TcpStream::from(socket.as_fd().try_clone_to_owned()?);
    let (from, to) = (as_listed(stream.peer_addr()?), as_listed(stream.local_addr()?));
    let uid_in = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        // A socket that has been closed is listed as root's, with no inode.
        [_, local, remote, _, _, _, _, uid, _, inode, ..]
            if local.ends_with(&from) && remote.ends_with(&to) && inode != "0" =>
        {
            uid.parse().ok()
        }
        _ => None,
    };
    let mut tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(fs::read_to_string);
    Ok(tables.find_map(|table| table.lines().find_map(uid_in)))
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
