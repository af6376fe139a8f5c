//! The FUSE adapter's interface. It serves nothing yet.

use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use crate::session::Session;

pub struct View {
    pub root: OwnedFd,
    pub path: PathBuf,
    pub kind: ViewKind,
}

pub enum ViewKind {
    Mount { allow_other: bool },
    Run { all_ids_mapped: bool },
}

pub struct Connection;

impl Connection {
    pub fn wait(self) {}
}

pub fn serve(_session: Arc<Session>, _device: OwnedFd, _view: View) -> io::Result<Connection> {
    Err(io::ErrorKind::Unsupported.into())
}
