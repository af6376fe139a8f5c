//! `taintfs.sockets`.

use std::fs::File;
use std::os::unix::fs::FileTypeExt;

use super::Loader;
use super::yaml::{Fault, Field};
use crate::decide::policy::NamedSocket;
use crate::os::real;

impl Loader<'_> {
    /// The path is frozen, so that no session can put a link to another socket there.
    pub(super) fn add_socket(&mut self, entry: &Field<'_>) -> Result<(), Fault> {
        if entry.key.starts_with('@') {
            return Err(entry.fault("an abstract socket cannot be named; give a socket's path"));
        }
        let (place, level) = (self.place(entry, entry.key)?, entry.level()?);
        let found = real::open(&place.path).and_then(|entry| File::from(entry).metadata());
        if found.is_ok_and(|found| !found.file_type().is_socket()) {
            return Err(entry.fault("this is no socket; name the socket itself, as in \"/run/postgresql/.s.PGSQL.5432\""));
        }
        self.freeze(&place);
        let socket = NamedSocket {
            level,
            is_shared: false,
            rule: self.describe(entry, "socket", entry.key, &level),
        };
        match self.builder.gates().sockets.insert(place.path, socket) {
            Some(earlier) if earlier.level != level => Err(entry.fault(format!(
                "two levels for one socket: it is also {}; keep one",
                earlier.rule
            ))),
            _ => Ok(()),
        }
    }
}
