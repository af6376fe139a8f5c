//! The paths that git would read from an index. See gitformat-index(5).
//!
//! This reads bytes that a session chose, in the server, and must agree with git on every one of them.
//! A general parser would also build the extensions' trees, to any depth, and would accept entries
//! that git reads differently.

use std::borrow::Cow;
use std::ffi::CStr;

use gix_hash::Kind as Hash;

const HEADER: usize = 12;
/// Times, device, inode, mode, owner and size.
const STAT: usize = 40;
const LONG_NAME: usize = 0xfff;
/// With these two extensions git starts reading entries at offsets that they give.
const OFFSETS: [&[u8]; 2] = [b"EOIE", b"IEOT"];

fn number(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// The index, if `accepts` holds for each of its paths. Its offset tables are taken out, so that git
/// reads the entries that were checked.
pub fn checked(index: &[u8], hash: Hash, accepts: impl Fn(&[u8]) -> bool) -> Option<Cow<'_, [u8]>> {
    let body = index.get(..index.len().checked_sub(hash.len_in_bytes())?)?;
    let mut has_unnamed = false;
    let end = each_path(body, hash, |path| {
        has_unnamed |= path.is_empty();
        path.is_empty() || accepts(path)
    })?;
    let (entries, mut rest) = body.split_at_checked(end)?;
    let mut extensions = Vec::new();
    while !rest.is_empty() {
        let extension;
        (extension, rest) = rest.split_at_checked(number(rest, 4)? + 8)?;
        extensions.push(extension);
    }
    // In a split index, an entry with no name takes that of the one that it replaces.
    if has_unnamed && !extensions.iter().any(|extension| extension.starts_with(b"link")) {
        return None;
    }
    if !points_to_offsets(body, hash) {
        return Some(index.into());
    }
    extensions.retain(|extension| !OFFSETS.iter().any(|name| extension.starts_with(name)));
    let mut plain = [entries, &extensions.concat()].concat();
    if points_to_offsets(&plain, hash) {
        return None;
    }
    let mut hasher = gix_hash::hasher(hash);
    hasher.update(&plain);
    plain.extend(hasher.try_finalize().ok()?.as_slice());
    Some(plain.into())
}

/// The index without its extensions, which a general parser can then read safely.
pub fn entries_only(mut index: Vec<u8>, hash: Hash) -> Option<Vec<u8>> {
    let end = each_path(&index, hash, |_| true)?;
    index.truncate(end);
    if points_to_offsets(&index, hash) {
        return None;
    }
    index.extend(hash.null().as_slice());
    Some(index)
}

/// Git looks for `EOIE` at a fixed distance from the end, wherever the extensions really start.
fn points_to_offsets(body: &[u8], hash: Hash) -> bool {
    [Hash::Sha1, hash].iter().any(|hash| {
        let start = body.len().checked_sub(12 + hash.len_in_bytes());
        start.and_then(|start| body.get(start..)).is_some_and(|tail| tail.starts_with(b"EOIE"))
    })
}

/// Gives the offset of the end of the entries.
fn each_path(index: &[u8], hash: Hash, mut accepts: impl FnMut(&[u8]) -> bool) -> Option<usize> {
    let version = number(index, 4)
        .filter(|version| index.starts_with(b"DIRC") && (2..=4).contains(version))?;
    let (mut start, mut path) = (HEADER, Vec::new());
    for _ in 0..number(index, 8)? {
        let mut at = start + STAT + hash.len_in_bytes();
        let flags = usize::from(u16::from_be_bytes(*index.get(at..)?.first_chunk()?));
        at += if flags & 0x4000 == 0 { 2 } else { 4 };
        // Version 4 says how much of the previous path to drop, and has no padding.
        let dropped = if version == 4 { variable_width(index, &mut at)? } else { path.len() };
        path.truncate(path.len().checked_sub(dropped)?);
        let tail = CStr::from_bytes_until_nul(index.get(at..)?).ok()?.to_bytes();
        path.extend(tail);
        // Git believes the stated length. The limit keeps a run of shared prefixes from taking long.
        if flags & LONG_NAME != path.len() || path.len() >= LONG_NAME || !accepts(&path) {
            return None;
        }
        let size = at + tail.len() + 1 - start;
        start += if version == 4 { size } else { size.next_multiple_of(8) };
    }
    Some(start)
}

/// Git's variable-width number, in which each continued byte also adds one.
fn variable_width(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn index(name: &[u8], stated_length: u16, extensions: &[u8]) -> Vec<u8> {
        let mut entry = [&[0; 60], &stated_length.to_be_bytes()[..], name, b"\0"].concat();
        entry.resize(entry.len().next_multiple_of(8), 0);
        [b"DIRC\0\0\0\x02\0\0\0\x01", &entry[..], extensions, &[0; 20]].concat()
    }

    fn accepted(index: &[u8]) -> Option<Vec<u8>> {
        checked(index, Hash::Sha1, |path| path != b"bad").map(Cow::into_owned)
    }

    #[test]
    fn only_entries_that_git_reads_the_same_way_pass() {
        assert_eq!(accepted(&index(b"good", 4, b"")), Some(index(b"good", 4, b"")));
        assert!(accepted(&index(b"", 0, b"link\0\0\0\0")).is_some());
        for refused in [
            index(b"bad", 3, b""),
            index(b"badx", 3, b""),
            index(b"", 0, b""),
            index(b"a", 1, b"TREE"),
        ] {
            assert_eq!(accepted(&refused), None);
        }
    }

    #[test]
    fn offset_tables_are_taken_out_and_one_in_disguise_is_refused() {
        let end = [&b"EOIE\0\0\0\x18"[..], &[0; 24]].concat();
        let plain = accepted(&index(b"a", 1, &[b"IEOT\0\0\0\0", &end[..]].concat())).unwrap();
        assert_eq!(plain.len(), index(b"a", 1, b"").len());
        assert_eq!(accepted(&index(b"a", 1, &[b"Xxxx\0\0\0\x20", &end[..]].concat())), None);
    }

    proptest! {
        #[test]
        fn damage_never_lets_a_refused_path_through(at in 0..100_usize, byte: u8, version in 2..=4_u8) {
            let mut bytes = index(b"good", 4, b"TREE\0\0\0\0");
            (bytes[7], bytes[at]) = (version, byte);
            let has_entries = bytes[8..12] != [0; 4] && bytes[74] != 0;
            prop_assert!(!has_entries || checked(&bytes, Hash::Sha1, |_| false).is_none());
        }
    }
}
