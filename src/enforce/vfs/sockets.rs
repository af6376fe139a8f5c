//! Explaining a run's attempt to connect to one of the host's Unix sockets.
//!
//! The kernel asks nothing about a connection. It only looks the name up, and finds no listener on the
//! filter's inode.

use std::fs;

use rustix::fs::FileType;

use super::Vfs;
use super::store::{ChildPath, EntryStat};
use super::types::{Error, Request, Result};
use crate::decide::monitor::gate::socket;
use crate::enforce::session::Flow;
use crate::os::text::printable;

impl Vfs {
    /// Whether each lookup of this entry must reach [`Self::refuse_connection`].
    pub(super) fn is_closed_socket(&self, child: &ChildPath, found: &EntryStat) -> bool {
        found.stat.file_type == FileType::Socket
            && self.is_confined()
            && !child.place(found).upper
            && socket::is_refused(&self.session.policy(), child.path())
    }

    /// Records a refusal if the caller is in `connect`.
    pub(super) fn refuse_connection(&self, request: &Request, child: &ChildPath) -> Result<()> {
        let pid = request.caller.pid;
        let call = fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap_or_default();
        if call.split(' ').next().and_then(|number| number.parse().ok()) != Some(libc::SYS_connect)
        {
            return Ok(());
        }
        let (policy, name) = (self.session.policy(), printable(child.path()));
        let outlet = socket::outlet(&policy, child.path(), &name);
        self.session
            .cross(pid, Flow::Send, &outlet)
            .map_err(|refused| Error::Refused(refused.reason))
    }
}
