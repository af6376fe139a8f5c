//! A proxy for MCP servers that judges each message.
//!
//! The gate is the real server's only client. It makes the handshake and lists the tools with fixed
//! requests ([`catalog`]), so a client's start-up sends the server nothing and raises nothing. All else
//! is judged on the way to the server ([`frontend`]) and on the way back ([`instance`]).

mod catalog;
mod client;
mod frontend;
mod http;
mod instance;
mod link;
mod message;
mod outbox;
mod sse;
mod stdio;

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;

use super::Pass;
use crate::decide::level::Level;
use crate::decide::monitor::gate::mcp as rules;
use crate::decide::policy::{McpServer, Policy};
use crate::enforce::session::Outlet;
use crate::os::text::printable;
use instance::Instance;

/// What a client asks of the gate when it connects.
pub struct ClientOptions {
    pub server: String,
    /// How long a call may go without an answer or a progress notification.
    pub timeout: Duration,
    /// A reset kills a client inside a run. One outside may carry on.
    pub outlives_reset: bool,
}

/// One session's servers, each started at its first use.
#[derive(Default)]
pub struct Servers(Mutex<HashMap<String, Arc<Instance>>>);

impl Servers {
    /// Speaks MCP on `stream` until the client is done.
    pub fn serve(&self, pass: Pass, options: &ClientOptions, stream: UnixStream) -> io::Result<()> {
        frontend::serve(self, pass, options, stream)
    }

    /// Ends the servers. Calls that await an answer fail with `why`.
    pub fn end_all(&self, why: &str) {
        self.end_if(why, |_| true);
    }

    /// Ends each server whose entry in the policy is no longer the one it was started from.
    pub fn follow(&self, policy: &Policy) {
        self.end_if("its entry in the policy changed", |instance| {
            !Entry::find(policy, &instance.entry.name).is_ok_and(|now| now.same_as(&instance.entry))
        });
    }

    fn end_if(&self, why: &str, ends: impl Fn(&Instance) -> bool) {
        let ending: Vec<_> = self.0.lock().extract_if(|_, instance| ends(instance)).collect();
        // In parallel, since each may take its time to exit.
        thread::scope(|scope| {
            for (_, instance) in &ending {
                if thread::Builder::new().spawn_scoped(scope, || instance.end(why)).is_err() {
                    instance.end(why);
                }
            }
        });
    }

    fn instance(&self, entry: &Entry, pass: &Pass) -> Arc<Instance> {
        let mut instances = self.0.lock();
        let current =
            |instance: &&Arc<Instance>| instance.is_live() && instance.entry.same_as(entry);
        if let Some(instance) = instances.get(&entry.name).filter(current) {
            return instance.clone();
        }
        let instance = Arc::new(Instance::new(entry.clone(), pass.clone()));
        let replaced = instances.insert(entry.name.clone(), instance.clone());
        drop(instances);
        if let Some(replaced) = replaced {
            replaced.end("its entry in the policy changed");
        }
        instance
    }
}

/// A server as the policy gives it.
#[derive(Clone)]
pub struct Entry {
    name: String,
    label: String,
    server: McpServer,
    rule: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the policy has no MCP server named `{0}`: add it under `mcp_servers`")]
pub struct UnknownServer(String);

impl Entry {
    pub fn find(policy: &Policy, name: &str) -> Result<Self, UnknownServer> {
        let server = policy.mcp_server(name).ok_or_else(|| UnknownServer(printable(name)))?.clone();
        let label = format!("MCP server {}", printable(name));
        let rule = match (server.enabled, server.level) {
            (false, _) => format!("{label} has `enabled: false` in the policy"),
            (true, None) => {
                format!("{label} is UNTRUSTED until the policy gives it a `classification`")
            }
            (true, Some(_)) => server.rule.clone(),
        };
        Ok(Self { name: name.to_owned(), label, server, rule })
    }

    /// Why the server is never started, if that is so.
    pub fn disabled_reason(&self) -> Option<&str> {
        self.level().is_none().then_some(&self.rule)
    }

    fn level(&self) -> Option<Level> {
        rules::level(&self.server)
    }

    /// The rule's text holds a line number, which may move without harm.
    fn same_as(&self, other: &Self) -> bool {
        let (this, others) = (&self.server, &other.server);
        self.level() == other.level()
            && this.is_shared == others.is_shared
            && this.transport == others.transport
            && this.env == others.env
    }

    fn outlet<'e>(&'e self, operation: &'e str) -> Outlet<'e> {
        Outlet {
            operation,
            target: &self.label,
            level: self.level(),
            is_shared: self.server.is_shared,
            rule: &self.rule,
        }
    }
}
