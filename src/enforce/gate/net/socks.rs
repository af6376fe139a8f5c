//! SOCKS5 (RFC 1928), CONNECT only: as a server to a run, and as a client of the host's proxy.

use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpStream};

use super::Target;
use super::head::invalid;

pub const VERSION: u8 = 5;
const NO_LOGIN: u8 = 0;
const PASSWORD: u8 = 2;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

#[derive(Clone, Copy)]
pub enum Reply {
    Connected = 0,
    GeneralFailure = 1,
    NotAllowed = 2,
    Unreachable = 4,
    Unsupported = 7,
}

/// Greets a client and reads where it wants to go.
pub fn accept(input: &mut impl Read, mut client: &TcpStream) -> io::Result<Target> {
    let [_version] = bytes(input)?;
    if !counted(input)?.contains(&NO_LOGIN) {
        client.write_all(&[VERSION, 0xff])?;
        return Err(invalid("this proxy takes no login"));
    }
    client.write_all(&[VERSION, NO_LOGIN])?;
    let [_version, command, _] = bytes(input)?;
    let (host, port) = address(input)?;
    if command != CONNECT {
        return Err(invalid("only CONNECT is supported"));
    }
    Target::new(&host, port).map_err(invalid)
}

pub fn reply(mut client: &TcpStream, reply: Reply) -> io::Result<()> {
    client.write_all(&[VERSION, reply as u8, 0, IPV4, 0, 0, 0, 0, 0, 0])
}

/// Asks the SOCKS5 server at the other end of `proxy` for a connection.
pub fn request(
    mut proxy: &TcpStream,
    target: &Target,
    login: Option<&[Vec<u8>; 2]>,
) -> io::Result<()> {
    proxy.write_all(&[VERSION, 2, NO_LOGIN, PASSWORD])?;
    match (bytes(&mut proxy)?, login) {
        ([VERSION, NO_LOGIN], _) => {}
        ([VERSION, PASSWORD], Some([user, password])) => {
            proxy.write_all(&[vec![1], with_count(user)?, with_count(password)?].concat())?;
            if !matches!(bytes(&mut proxy)?, [_, 0]) {
                return Err(io::Error::other("the proxy rejected the login"));
            }
        }
        _ => return Err(io::Error::other("the proxy wants a login")),
    }
    let (kind, host) = match target.literal() {
        Some(IpAddr::V4(address)) => (IPV4, address.octets().to_vec()),
        Some(IpAddr::V6(address)) => (IPV6, address.octets().to_vec()),
        None => (NAME, with_count(target.host().as_bytes())?),
    };
    let port = target.port().to_be_bytes();
    proxy.write_all(&[&[VERSION, CONNECT, 0, kind], &host[..], &port].concat())?;
    match bytes(&mut proxy)? {
        [VERSION, 0, _] => address(&mut proxy).map(drop),
        [_, code, _] => Err(io::Error::other(format!("the proxy answered with code {code}"))),
    }
}

fn address(input: &mut impl Read) -> io::Result<(String, u16)> {
    let host = match bytes(input)? {
        [IPV4] => IpAddr::from(bytes::<4>(input)?).to_string(),
        [IPV6] => IpAddr::from(bytes::<16>(input)?).to_string(),
        [NAME] => String::from_utf8(counted(input)?).map_err(invalid)?,
        _ => return Err(invalid("unknown kind of address")),
    };
    Ok((host, u16::from_be_bytes(bytes(input)?)))
}

fn bytes<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn counted(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let [count] = bytes(input)?;
    let mut field = vec![0; count.into()];
    input.read_exact(&mut field)?;
    Ok(field)
}

fn with_count(field: &[u8]) -> io::Result<Vec<u8>> {
    let count = u8::try_from(field.len()).map_err(|_| invalid("a field is over 255 bytes"))?;
    Ok([&[count], field].concat())
}
