//! The paths that git follows to a remote, a git directory or a work tree.
//!
//! Such a path was judged by where it led when it was written. It must go on leading there, so no session
//! may put a symlink on it. A session can do that without entering the repository, so all sessions share
//! a record of these paths.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileExt;
use std::path::{Component, Path, PathBuf};

use crate::decide::monitor::Reference;

pub type Pin = (PathBuf, Reference);

/// The most that is read of the record at once, in bytes. A path takes about a hundred.
const MAX_SIZE: u64 = 64 << 20;

/// What must stay as it is for `written` to go on leading from `base` to the same place.
pub fn pins(base: &Path, written: &Path) -> Vec<Pin> {
    let (mut here, mut pins) = (base.to_owned(), Vec::new());
    for part in written.components() {
        if part == Component::ParentDir {
            pins.push((here.clone(), Reference::Base));
            here.pop();
        } else {
            here.push(part);
            pins.push((here.clone(), Reference::Destination));
        }
    }
    pins
}

/// The shared record. Each entry of format 1 is a NUL, `1B` or `1D`, the path and another NUL. Entries
/// are only ever appended, each group by one write, so a torn one spoils no other.
pub struct PinFile {
    file: File,
    read_to: u64,
}

impl PinFile {
    /// `file` is open for reading and appending.
    pub fn new(file: File) -> Self {
        Self { file, read_to: 0 }
    }

    /// The entries that any session has added since the last call.
    pub fn read_new(&mut self) -> io::Result<Vec<Pin>> {
        let size = self.file.metadata()?.len().saturating_sub(self.read_to);
        let mut bytes = vec![0; size.min(MAX_SIZE) as usize];
        self.file.read_exact_at(&mut bytes, self.read_to)?;
        bytes.truncate(memchr::memrchr(0, &bytes).unwrap_or(0));
        self.read_to += bytes.len() as u64 + u64::from(!bytes.is_empty());
        let parse = |entry: &[u8]| match entry {
            [b'1', b'B', path @ ..] => Some((path.to_vec(), Reference::Base)),
            [b'1', b'D', path @ ..] => Some((path.to_vec(), Reference::Destination)),
            _ => None,
        };
        let entries = bytes.split(|&byte| byte == 0).filter_map(parse);
        Ok(entries.map(|(path, reference)| (OsString::from_vec(path).into(), reference)).collect())
    }

    pub fn append(&mut self, pins: &[Pin]) -> io::Result<()> {
        let entry = |(path, reference): &Pin| {
            let kind = if *reference == Reference::Destination { b"\x001D" } else { b"\x001B" };
            [kind, path.as_os_str().as_bytes(), b"\0"].concat()
        };
        self.file.write_all(&pins.iter().flat_map(entry).collect::<Vec<_>>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Reference::{Base, Destination};

    #[test]
    fn a_relative_path_pins_what_it_leaves_and_what_it_enters() {
        let expected =
            [("/a/b/c", Base), ("/a/b", Base), ("/a/x", Destination), ("/a/x/y", Destination)];
        assert_eq!(
            pins("/a/b/c".as_ref(), "../../x/y".as_ref()),
            expected.map(|(path, it)| (path.into(), it))
        );
    }

    #[test]
    fn one_session_reads_what_another_appends() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let open =
            || PinFile::new(File::options().read(true).append(true).open(file.path()).unwrap());
        let (mut writer, mut reader) = (open(), open());
        for pins in [
            vec![],
            vec![("/a\n".into(), Base), ("/b".into(), Destination)],
            vec![("/c".into(), Base)],
        ] {
            writer.append(&pins).unwrap();
            assert_eq!(reader.read_new().unwrap(), pins);
        }
    }
}
