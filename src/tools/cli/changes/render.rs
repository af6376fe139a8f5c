//! One change as text that is safe to print.
//!
//! The session chose the names and the contents. Each name is one printable line. Each line of contents
//! follows a `+`, a `-` or a space, which no heading begins with, and holds nothing that a terminal
//! would act on.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use serde::Serialize;
use similar::udiff::UnifiedHunkHeader;
use similar::{Algorithm, ChangeTag};

use crate::enforce::changes::{Change, Fingerprint, Kind, Layers, Version};
use crate::os::text::printable;

const MAX_TEXT: usize = 16 << 20;
const MAX_LINES: usize = 500_000;
/// The limits for a private copy that the owner has not asked for by name.
const BRIEF_SIZE: u64 = 256 << 10;
const BRIEF_LINES: usize = 100;
/// After this long the search for a shortest diff gives way to a longer one, which is still exact.
const DIFF_TIMEOUT: Duration = Duration::from_millis(500);
const CONTEXT_LINES: usize = 3;

/// How long a change may be and still be shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Brief,
    /// No file is read that is too large to be text.
    Readable,
    Any,
}

#[derive(Clone, Copy)]
pub struct Detail {
    pub length: Length,
    /// Show binary files as text.
    pub text: bool,
}

#[derive(Serialize)]
pub struct Rendered {
    pub path: String,
    pub held: bool,
    /// The owner has changed the file since the session copied it.
    pub outdated: bool,

    pub change: &'static str,
    pub old: Option<Side>,
    pub new: Option<Side>,
    /// The contents are identified by their digests, and `diff` is empty.
    pub binary: bool,
    /// The lines of a unified diff.
    pub diff: Vec<String>,
    /// Why the change is not shown in full, and so cannot be applied.
    pub omitted: Option<String>,
}

#[derive(Serialize)]
pub struct Side {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub mode: String,
    pub size: u64,
    /// A symlink's target.
    pub target: Option<String>,
    pub sha256: String,
    #[serde(skip)]
    pub fingerprint: Fingerprint,
    #[serde(skip)]
    contents: Head,
}

/// The first [`MAX_TEXT`] bytes of a file, and its length.
#[derive(Default)]
struct Head(Vec<u8>, u64);

impl Write for Head {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend(&bytes[..bytes.len().min(MAX_TEXT - self.0.len())]);
        self.1 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Side {
    fn read(version: Version) -> io::Result<Self> {
        let mut contents = Head::default();
        let fingerprint = version.copy_to(&mut contents)?;
        let size = contents.1;
        let is_link = version.kind == Kind::Symlink;
        let target =
            is_link.then(|| printable(OsStr::from_bytes(&std::mem::take(&mut contents).0)));
        let (mode, sha256) = (format!("{:03o}", version.mode), fingerprint.sha256.clone());
        Ok(Self { kind: version.kind, mode, size, target, sha256, fingerprint, contents })
    }
}

pub fn render(layers: &Layers, change: &Change, detail: Detail) -> Rendered {
    let mut rendered = Rendered {
        path: printable(&change.path),
        held: change.held,
        outdated: layers.is_outdated(&change.path),
        change: match (change.old, change.new) {
            (_, None) => "removed",
            (None, _) => "added",
            _ => "modified",
        },
        old: None,
        new: None,
        binary: false,
        diff: Vec::new(),
        omitted: change.problem.clone(),
    };
    if rendered.omitted.is_none() {
        rendered.omitted = rendered.fill(layers, change, detail).err().map(|why| why.to_string());
    }
    rendered
}

impl Rendered {
    fn fill(&mut self, layers: &Layers, change: &Change, detail: Detail) -> io::Result<()> {
        let too_long = || io::Error::other("it is long; name the file, or add --all");
        let (old, new) =
            (layers.owners_version(&change.path)?, layers.sessions_version(&change.path)?);
        let kind = |version: &Option<Version>| version.as_ref().map(|version| version.kind);
        if (kind(&old), kind(&new)) != (change.old, change.new) {
            return Err(io::Error::other("it is being changed; look again"));
        }
        let max_size = match detail.length {
            Length::Brief => BRIEF_SIZE,
            Length::Readable => MAX_TEXT as u64,
            Length::Any => u64::MAX,
        };
        if old.iter().chain(&new).any(|version| version.size > max_size) {
            return Err(too_long());
        }
        self.old = old.map(Side::read).transpose()?;
        self.new = new.map(Side::read).transpose()?;

        let take = |side: &mut Option<Side>| {
            side.as_mut().map(|side| std::mem::take(&mut side.contents)).unwrap_or_default()
        };
        let (Head(old, old_size), Head(new, new_size)) = (take(&mut self.old), take(&mut self.new));
        // A NUL added to a text file must not keep the rest of the change from the owner.
        let mut sides = [&old, &new].into_iter().filter(|contents| !contents.is_empty()).peekable();
        self.binary = !detail.text && sides.peek().is_some() && sides.all(|side| is_binary(side));
        if self.binary {
            return Ok(());
        }
        if old_size.max(new_size) > MAX_TEXT as u64 {
            return Err(io::Error::other(format!(
                "it is more than {} MiB of text",
                MAX_TEXT >> 20
            )));
        }
        if [&old, &new].iter().any(|text| memchr::memchr_iter(b'\n', text).count() > MAX_LINES) {
            return Err(io::Error::other(format!("it has more than {MAX_LINES} lines")));
        }
        let diff = unified(&old, &new);
        if detail.length == Length::Brief && diff.len() > BRIEF_LINES {
            return Err(too_long());
        }
        self.diff = diff;
        Ok(())
    }
}

/// Shells skip a NUL after the first line, so only one in the first line makes a file binary.
fn is_binary(contents: &[u8]) -> bool {
    let is_text = |line: &[u8]| {
        !line.contains(&0) && (str::from_utf8(line).is_ok() || !contents.contains(&0))
    };
    !contents.starts_with(b"#!") && !contents.split(|&byte| byte == b'\n').take(1).all(is_text)
}

fn unified(old: &[u8], new: &[u8]) -> Vec<String> {
    // The library's own splitter also ends a line at a carriage return.
    let lines = |bytes| <[u8]>::split_inclusive(bytes, |&byte| byte == b'\n').collect::<Vec<_>>();
    let (old, new) = (lines(old), lines(new));
    let deadline = Some(Instant::now() + DIFF_TIMEOUT);
    let edits = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    let mut text = Vec::new();
    for hunk in similar::group_diff_ops(edits, CONTEXT_LINES) {
        text.push(UnifiedHunkHeader::new(&hunk).to_string());
        for line in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            let (tag, bytes): (ChangeTag, &[u8]) = (line.tag(), line.value());
            text.push(format!("{tag}{}", escape(bytes.strip_suffix(b"\n").unwrap_or(bytes))));
            if !bytes.ends_with(b"\n") {
                text.push(r"\ No newline at end of file".to_owned());
            }
        }
    }
    text
}

/// As [`printable`], but tabs and backslashes stay, since scripts are full of them.
fn escape(line: &[u8]) -> String {
    let mut text = String::new();
    for part in line.split_inclusive(|byte| b"\t\\".contains(byte)) {
        let kept = part.last().filter(|byte| b"\t\\".contains(byte));
        text += &printable(OsStr::from_bytes(&part[..part.len() - usize::from(kept.is_some())]));
        text.extend(kept.map(|&byte| char::from(byte)));
    }
    text
}
