//! A listening socket, served with a thread for each connection.

use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use rustix::net::sockopt::set_socket_linger;
use rustix::net::{Shutdown, connect_unspec, shutdown};

use crate::enforce::gate::spawn;

/// Further connections wait to be accepted.
const MAX_CONNECTIONS: usize = 512;
const PAUSE: Duration = Duration::from_millis(20);

/// Stops listening when dropped. Open connections run to their ends.
pub struct Listener(Arc<TcpListener>);

impl Listener {
    pub fn serve(
        socket: TcpListener,
        serve: impl Fn(&TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let socket = Arc::new(socket);
        let (shared, serve) = (Arc::downgrade(&socket), Arc::new(serve));
        spawn("gate-accept", move || {
            while let Some(socket) = shared.upgrade() {
                match accept(&socket, &serve) {
                    Ok(()) => {}
                    // The socket has been shut down.
                    Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
                    Err(error) => {
                        log::debug!("cannot accept a connection: {error}");
                        thread::sleep(PAUSE);
                    }
                }
            }
        })?;
        Ok(Self(socket))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // This frees the port at once, and wakes the thread that waits in `accept`.
        shutdown(&self.0, Shutdown::Both).ok();
    }
}

fn accept(
    socket: &TcpListener,
    serve: &Arc<impl Fn(&TcpStream) -> io::Result<()> + Send + Sync + 'static>,
) -> io::Result<()> {
    if Arc::strong_count(serve) > MAX_CONNECTIONS {
        return Err(io::Error::other("too many are open"));
    }
    let (client, _) = socket.accept()?;
    let serve = serve.clone();
    spawn("gate-net", move || {
        if let Err(error) = serve(&client) {
            log::debug!("a connection ended early: {error}");
        }
    })
}

/// Resets a connection, so that neither end can mistake that for success.
pub fn abort(socket: &TcpStream) {
    set_socket_linger(socket, Some(Duration::ZERO)).ok();
    connect_unspec(socket).ok();
    shutdown(socket, Shutdown::Both).ok();
}
