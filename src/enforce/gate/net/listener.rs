//! A listening socket. One thread accepts, and each connection is a task of the runtime.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{io, thread};

use rustix::net::{Shutdown, SocketFlags, accept_with, shutdown};

use super::connection::Connection;
use super::socket::Socket;
use super::{MAX_CONNECTIONS, runtime};
use crate::enforce::gate::spawn;

/// How many connections over the limit are told so at one time. Further ones are reset.
const MAX_REFUSALS: usize = 64;
/// A half-closed connection that has been idle for less than this may still be at work.
const MIN_IDLE_TIME: Duration = Duration::from_secs(1);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(20);

/// Stops listening when dropped. Open connections run to their ends.
pub struct Listener(Arc<OwnedFd>);

impl Listener {
    pub fn serve<F: Future<Output = io::Result<()>> + Send + 'static>(
        socket: impl Into<OwnedFd>,
        serve: impl Fn(Arc<Connection>) -> F + Send + 'static,
    ) -> io::Result<Self> {
        let socket = Arc::new(socket.into());
        let shared = Arc::downgrade(&socket);
        spawn("gate-accept", move || {
            let mut open = OpenConnections::default();
            while let Some(accepted) =
                shared.upgrade().map(|it| accept_with(it, SocketFlags::CLOEXEC))
            {
                let started = accepted.map_err(io::Error::from).and_then(|client| {
                    let _entered = runtime::get()?.enter();
                    let connection = open.add(Socket::new(client, None)?)?;
                    tokio::spawn(until_evicted(serve(connection.clone()), connection));
                    Ok(())
                });
                match started {
                    Ok(()) => {}
                    // The socket has been shut down.
                    Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
                    Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => {}
                    Err(error) => {
                        log::debug!("cannot accept a connection: {error}");
                        thread::sleep(ACCEPT_RETRY_DELAY);
                    }
                }
            }
        })?;
        Ok(Self(socket))
    }
}

async fn until_evicted(served: impl Future<Output = io::Result<()>>, connection: Arc<Connection>) {
    tokio::select! {
        served = served => served.unwrap_or_else(|error| log::debug!("a connection ended early: {error}")),
        () = connection.evicted() => {}
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // This frees the port at once, and wakes the thread that waits in `accept`.
        shutdown(&self.0, Shutdown::Both).ok();
    }
}

#[derive(Default)]
struct OpenConnections {
    served: Vec<Weak<Connection>>,
    refused: Vec<Weak<Connection>>,
}

impl OpenConnections {
    fn add(&mut self, client: Socket) -> io::Result<Arc<Connection>> {
        self.served.retain(|connection| connection.strong_count() > 0);
        self.refused.retain(|connection| connection.strong_count() > 0);
        let is_over_limit = self.served.len() >= MAX_CONNECTIONS && !self.make_room();
        if is_over_limit && self.refused.len() >= MAX_REFUSALS {
            client.abort();
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let connection = Arc::new(Connection::new(client, is_over_limit));
        let list = if is_over_limit { &mut self.refused } else { &mut self.served };
        list.push(Arc::downgrade(&connection));
        Ok(connection)
    }

    /// Evicts the half-closed connection that has been idle for longest, if it stays idle.
    fn make_room(&mut self) -> bool {
        let idle_time = |connection: &Weak<Connection>| {
            connection
                .upgrade()
                .map_or(Some(Duration::MAX), |it| it.client.idle_time_if_half_closed())
        };
        let idle = self.served.iter().enumerate().filter_map(|(at, it)| Some((idle_time(it)?, at)));
        let Some((longest, at)) = idle.max() else { return false };
        thread::sleep(MIN_IDLE_TIME.saturating_sub(longest));
        if self.served.get(at).and_then(idle_time) < Some(MIN_IDLE_TIME) {
            return false;
        }
        self.served.swap_remove(at).upgrade().inspect(|connection| connection.evict());
        true
    }
}
