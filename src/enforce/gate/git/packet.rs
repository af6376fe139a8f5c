//! Git's pkt-line framing. See gitprotocol-common(5).

use std::io::{self, BufRead, ErrorKind, Write};

pub const FLUSH: &[u8] = b"0000";
pub const RESPONSE_END: &[u8] = b"0002";
const HEADER: usize = 4;
const MAX_PACKET: usize = 65520;

/// The next packet with its header, or `None` if the stream ends before it.
pub fn read(from: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    if from.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut packet = vec![0; HEADER];
    from.read_exact(&mut packet)?;
    let mut length = [0; 2];
    hex::decode_to_slice(&packet, &mut length).map_err(|_| malformed())?;
    match usize::from(u16::from_be_bytes(length)) {
        0..=2 => {}
        length @ HEADER..=MAX_PACKET => {
            packet.resize(length, 0);
            from.read_exact(packet.split_at_mut(HEADER).1)?;
        }
        _ => return Err(malformed()),
    }
    Ok(Some(packet))
}

pub fn contents(packet: &[u8]) -> &[u8] {
    packet.get(HEADER..).unwrap_or_default()
}

/// Writes `bytes` in as many packets as they need.
pub fn write(to: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    bytes.chunks(MAX_PACKET - HEADER).try_for_each(|part| {
        to.write_all(&[format!("{:04x}", part.len() + HEADER).as_bytes(), part].concat())
    })
}

pub fn malformed() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "this is not git's protocol")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn what_is_written_is_read_back(length in 0..200_000_usize, byte: u8) {
            let (bytes, mut framed, mut back) = (vec![byte; length], Vec::new(), Vec::new());
            write(&mut framed, &bytes).unwrap();
            let mut stream = framed.as_slice();
            while let Some(packet) = read(&mut stream).unwrap() {
                back.extend_from_slice(contents(&packet));
            }
            prop_assert!(back == bytes);
        }

        #[test]
        fn the_packets_of_any_stream_are_a_prefix_of_it(text in "(000[0-9]|[0-9a-g+ ]){0,30}") {
            let (mut stream, mut seen) = (text.as_bytes(), Vec::new());
            while let Ok(Some(packet)) = read(&mut stream) {
                seen.extend(packet);
            }
            prop_assert!(text.as_bytes().starts_with(&seen));
        }
    }
}
