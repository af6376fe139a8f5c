//! Reading a request's whole body, decoded, in bounded time and memory.

use std::io::{self, Read};
use std::time::Duration;

use bytes::Bytes;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use http::HeaderValue;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use ruzstd::decoding::StreamingDecoder;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::server::describe;
use crate::enforce::gate::net::failure::Failure;
use crate::enforce::gate::net::invalid;

/// The client is on this machine, and has its request ready.
const TIMEOUT: Duration = Duration::from_secs(20);
/// The most that RFC 9659 lets an HTTP client use.
const MAX_ZSTD_WINDOW: u64 = 8 << 20;

/// Each may fill a body of the largest size before that is counted.
static DECODERS: Semaphore = Semaphore::const_new(2);

/// The body, and its share of `memory`. `encoding` is its `Content-Encoding`.
pub async fn read<'m>(
    body: Incoming,
    encoding: Option<HeaderValue>,
    limit: usize,
    memory: &'m Semaphore,
) -> Result<(Bytes, SemaphorePermit<'m>), Failure> {
    let reading = async {
        let (bytes, share) = collect(body, limit, memory).await?;
        let Some(encoding) = encoding.filter(|it| !bytes.is_empty() && it != "identity") else {
            return Ok((bytes.into(), share));
        };
        let _turn = DECODERS.acquire().await;
        let decoded = tokio::task::block_in_place(|| decode(encoding.as_bytes(), &bytes, limit))?;
        drop(share);
        let share = take(memory, decoded.len())?;
        Ok((decoded.into(), share))
    };
    tokio::time::timeout(TIMEOUT, reading).await.map_err(|_| Failure::TooSlow)?
}

fn take(memory: &Semaphore, count: usize) -> Result<SemaphorePermit<'_>, Failure> {
    memory.try_acquire_many(count as u32).map_err(|_| Failure::Busy)
}

async fn collect(
    mut body: Incoming,
    limit: usize,
    memory: &Semaphore,
) -> Result<(Vec<u8>, SemaphorePermit<'_>), Failure> {
    let announced = usize::try_from(body.size_hint().lower()).ok().filter(|size| *size <= limit);
    let announced = announced.ok_or(Failure::TooLarge(limit))?;
    let mut share = take(memory, announced)?;
    let mut bytes = Vec::with_capacity(announced);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| Failure::Malformed(describe(&error)))?;
        let Some(data) = frame.data_ref() else { continue };
        let total = bytes.len() + data.len();
        if total > limit {
            return Err(Failure::TooLarge(limit));
        }
        share.merge(take(memory, total.saturating_sub(share.num_permits()))?);
        bytes.extend_from_slice(data);
    }
    Ok((bytes, share))
}

fn decode(encoding: &[u8], bytes: &[u8], limit: usize) -> Result<Vec<u8>, Failure> {
    let decode = || -> io::Result<_> {
        let rest = &mut &*bytes;
        let decoder: Box<dyn Read> = match &*encoding.to_ascii_lowercase() {
            b"gzip" | b"x-gzip" => Box::new(MultiGzDecoder::new(&mut *rest)),
            b"deflate" => Box::new(ZlibDecoder::new(&mut *rest)),
            b"zstd" => Box::new(
                StreamingDecoder::new_with_max_window_size(&mut *rest, MAX_ZSTD_WINDOW)
                    .map_err(invalid)?,
            ),
            _ => return Err(invalid("its Content-Encoding is not gzip, deflate or zstd")),
        };
        let mut decoded = Vec::new();
        decoder.take(limit as u64 + 1).read_to_end(&mut decoded)?;
        match rest.is_empty() || decoded.len() > limit {
            true => Ok(decoded),
            false => Err(invalid("more follows the end of its compressed body")),
        }
    };
    Some(decode().map_err(Failure::Malformed)?)
        .filter(|it| it.len() <= limit)
        .ok_or(Failure::TooLarge(limit))
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::read::GzEncoder;
    use proptest::prelude::*;
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    fn encoded(plain: &[u8]) -> [(&'static [u8], Vec<u8>); 2] {
        let mut gzip = Vec::new();
        GzEncoder::new(plain, Compression::fast()).read_to_end(&mut gzip).unwrap();
        [(b"gzip", gzip), (b"zstd", compress_to_vec(plain, CompressionLevel::Fastest))]
    }

    #[test]
    fn the_limit_holds_for_the_decoded_size() {
        for (encoding, bytes) in encoded(&[0; 1000]) {
            assert_eq!(decode(encoding, &bytes, 1000).unwrap(), [0; 1000]);
            assert!(decode(encoding, &bytes.repeat(2), 2000).map_or(true, |it| it.len() == 2000));
            assert!(matches!(decode(encoding, &bytes, 999), Err(Failure::TooLarge(999))));
        }
    }

    proptest! {
        #[test]
        fn a_damaged_body_stays_within_the_limit(plain in "[ab ]{0,400}", at: usize, byte: u8) {
            for (encoding, mut bytes) in encoded(plain.as_bytes()) {
                let at = at % bytes.len();
                bytes[at] = byte;
                prop_assert!(decode(encoding, &bytes, 300).map_or(true, |decoded| decoded.len() <= 300));
            }
        }
    }
}
