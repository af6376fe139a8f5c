//! The threads that serve connections. They start with the first one, so a session that uses no
//! network has none.

use std::sync::OnceLock;
use std::time::Duration;
use std::{io, thread};

use tokio::runtime::{Builder, Runtime};

const MAX_WORKERS: usize = 4;

pub fn get() -> io::Result<&'static Runtime> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime);
    }
    let workers = thread::available_parallelism()?.get().min(MAX_WORKERS);
    let runtime = Builder::new_multi_thread()
        .worker_threads(workers)
        .thread_name("gate-net")
        .enable_all()
        .build()?;
    Ok(RUNTIME.get_or_init(|| runtime))
}

/// Fails with `TimedOut` if `work` takes longer than `limit`.
pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    tokio::time::timeout(limit, work).await.map_err(|_| io::Error::from(io::ErrorKind::TimedOut))?
}
