//! SOCKS5 (RFC 1928), CONNECT only: as a server to a run, and as a client of the host's proxy.

use std::io;
use std::net::IpAddr;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::{Target, invalid};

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
pub async fn accept(input: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<Target> {
    let [_version] = bytes(input).await?;
    if !counted(input).await?.contains(&NO_LOGIN) {
        input.write_all(&[VERSION, 0xff]).await?;
        return Err(invalid("this proxy takes no login"));
    }
    input.write_all(&[VERSION, NO_LOGIN]).await?;
    let [_version, command, _] = bytes(input).await?;
    let (host, port) = address(input).await?;
    if command != CONNECT {
        return Err(invalid("only CONNECT is supported"));
    }
    Target::new(&host, port).map_err(invalid)
}

pub async fn reply(client: &mut (impl AsyncWrite + Unpin), reply: Reply) -> io::Result<()> {
    client.write_all(&[VERSION, reply as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]).await
}

/// Asks the SOCKS5 server at the other end of `proxy` for a connection.
pub async fn request(
    proxy: &mut (impl AsyncRead + AsyncWrite + Unpin),
    target: &Target,
    login: Option<&[Vec<u8>; 2]>,
) -> io::Result<()> {
    proxy.write_all(&[VERSION, 2, NO_LOGIN, PASSWORD]).await?;
    match (bytes(proxy).await?, login) {
        ([VERSION, NO_LOGIN], _) => {}
        ([VERSION, PASSWORD], Some([user, password])) => {
            proxy.write_all(&[vec![1], with_count(user)?, with_count(password)?].concat()).await?;
            if !matches!(bytes(proxy).await?, [_, 0]) {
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
    proxy.write_all(&[&[VERSION, CONNECT, 0, kind], &host[..], &port].concat()).await?;
    match bytes(proxy).await? {
        [VERSION, 0, _] => address(proxy).await.map(drop),
        [_, code, _] => Err(io::Error::other(format!("the proxy answered with code {code}"))),
    }
}

async fn address(input: &mut (impl AsyncRead + Unpin)) -> io::Result<(String, u16)> {
    let host = match bytes(input).await? {
        [IPV4] => IpAddr::from(bytes::<4>(input).await?).to_string(),
        [IPV6] => IpAddr::from(bytes::<16>(input).await?).to_string(),
        [NAME] => String::from_utf8(counted(input).await?).map_err(invalid)?,
        _ => return Err(invalid("unknown kind of address")),
    };
    Ok((host, u16::from_be_bytes(bytes(input).await?)))
}

async fn bytes<const N: usize>(input: &mut (impl AsyncRead + Unpin)) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).await?;
    Ok(bytes)
}

async fn counted(input: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let [count] = bytes(input).await?;
    let mut field = vec![0; count.into()];
    input.read_exact(&mut field).await?;
    Ok(field)
}

fn with_count(field: &[u8]) -> io::Result<Vec<u8>> {
    let count = u8::try_from(field.len()).map_err(|_| invalid("a field is over 255 bytes"))?;
    Ok([&[count], field].concat())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_request_gives_a_canonical_host_or_an_error(kind in 0u8..6, rest in prop::collection::vec(any::<u8>(), 0..300)) {
            let said = [&[VERSION, 1, NO_LOGIN, VERSION, CONNECT, 0, kind], &rest[..]].concat();
            let mut client = tokio::io::join(&said[..], tokio::io::sink());
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            if let Ok(target) = runtime.block_on(accept(&mut client)) {
                prop_assert!([IPV4, NAME, IPV6].contains(&kind));
                prop_assert_eq!(Target::new(target.host(), target.port()), Ok(target));
            }
        }
    }
}
