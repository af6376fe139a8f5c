//! Reading a repository's history while git is still busy with its work tree.
//!
//! This raises nothing and records nothing. The open of an object waits for the same reader, and is
//! judged by what that has found.

use std::path::Path;
use std::sync::Arc;

use super::Vfs;

impl Vfs {
    /// Call it when a file has been opened. It does nothing while another repository is being read ahead.
    pub(super) fn read_history_ahead(&self, opened: &Path) {
        if let Some(questions) = self.consult(|monitor| monitor.questions_after(opened))
            && Arc::strong_count(&self.readers_ahead) == 1
        {
            let (session, reader) = (Arc::clone(&self.session), Arc::clone(&self.readers_ahead));
            // With no thread to be had, the first open of an object starts the reader.
            let _ = std::thread::Builder::new().name("read-ahead".into()).spawn(move || {
                session.history().read(&session.policy(), &questions);
                drop(reader);
            });
        }
    }
}
