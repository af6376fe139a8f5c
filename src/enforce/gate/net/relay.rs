//! Carrying bytes both ways, unchanged.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::pin;

use rustix::buffer::spare_capacity;
use rustix::net::Shutdown;
use tokio::io::AsyncWriteExt;

use super::connection::Connection;
use super::socket::{Socket, WeakSocket};

/// The buffer for one direction. The monitor is asked each time it is emptied.
const BUFFER: usize = 512 << 10;

/// Runs both directions to their ends.
pub async fn relay(connection: &Connection, remote: &Socket) {
    let client = &connection.client;
    let reset = || {
        client.abort();
        remote.shut(Shutdown::Both);
    };
    let mut upload = pin!(async {
        *connection.uploading_to.lock() = remote.downgrade();
        match carry(client, remote).await {
            // Neither direction may look whole once it has broken off.
            Err(Broken::Source) => remote.abort(),
            Err(Broken::Destination) if !remote.is_open() => reset(),
            _ => {}
        }
        *connection.uploading_to.lock() = WeakSocket::default();
        remote.shut(Shutdown::Write);
    });
    let mut download = pin!(async {
        if matches!(carry(remote, client).await, Err(Broken::Source)) || !remote.is_open() {
            reset();
        }
        client.shut(Shutdown::Write);
    });
    tokio::select! {
        () = &mut download => upload.await,
        () = &mut upload => tokio::select! {
            () = download => {}
            () = client.gone() => {}
        },
    }
}

enum Broken {
    Source,
    Destination,
}

async fn carry(from: &Socket, to: &Socket) -> Result<(), Broken> {
    let log = |side| {
        move |error: io::Error| {
            log::debug!("a connection broke: {error}");
            side
        }
    };
    let (mut to, mut buffer) = (to.clone(), Vec::with_capacity(BUFFER));
    to.write_all(&from.take_unread()).await.map_err(log(Broken::Destination))?;
    loop {
        buffer.clear();
        let read = poll_fn(|context| {
            from.poll_receive(context, |fd| rustix::io::read(fd, spare_capacity(&mut buffer)))
        });
        match read.await {
            Ok(0) => return Ok(()),
            Ok(_) => to.write_all(&buffer).await.map_err(log(Broken::Destination))?,
            // The peer had sent everything before it refused more.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            Err(error) => return Err(log(Broken::Source)(error)),
        }
    }
}
