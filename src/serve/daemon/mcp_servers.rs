//! The session's MCP servers, which follow its reloads and resets.

use std::sync::{Arc, Weak};

use crate::enforce::gate::mcp::Servers;
use crate::enforce::session::{Attachment, Session};

pub struct McpServers {
    session: Weak<Session>,
    pub servers: Servers,
}

impl McpServers {
    pub fn attach(session: &Arc<Session>) -> Arc<Self> {
        let servers =
            Arc::new(Self { session: Arc::downgrade(session), servers: Servers::default() });
        session.attach(Arc::<Self>::downgrade(&servers));
        servers
    }

    pub fn close(&self) {
        self.servers.end_all("the session's server is exiting");
    }
}

impl Attachment for McpServers {
    fn reloaded(&self) {
        if let Some(session) = self.session.upgrade() {
            self.servers.follow(&session.policy());
        }
    }

    fn resetting(&self) {
        self.servers.end_all("the session was reset");
    }

    /// For a server that was started while the reset was under way.
    fn lowered(&self) {
        self.resetting();
    }
}
