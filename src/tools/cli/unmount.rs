//! `taintfs unmount`.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

use super::mount::resolve_point;
use super::{Context, report};
use crate::enforce::state::Name;
use crate::os::mounts::{self, Source};
use crate::os::text::printable;
use crate::serve::control::{Client, Request, Status};

const BUSY_RETRIES: usize = 3;
const BUSY_RETRY_DELAY: Duration = Duration::from_millis(20);

/// Remove mounts, live or dead; their sessions keep their taint
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  taintfs unmount            every mount of yours
  taintfs unmount ~/work")]
pub struct Args {
    /// What to remove [default: every mount that uses this state directory]
    #[arg(value_name = "MOUNTPOINT")]
    points: Vec<PathBuf>,
    /// Remove every mount of this session
    #[arg(long, value_name = "NAME", conflicts_with = "points")]
    session: Option<Name>,
    /// Remove a mount that is in use; those inside it stay filtered until they leave
    #[arg(long)]
    lazy: bool,
}

pub fn run(args: Args, context: &Context) -> Result<ExitCode> {
    context.refuse_inside_run("unmount")?;
    let points = if args.points.is_empty() {
        mount_points(context, args.session.as_ref())?
    } else {
        args.points
    };
    let mut code = ExitCode::SUCCESS;
    for point in points {
        if let Err(error) =
            resolve_point(&point).and_then(|point| remove_mounts_at(&point, args.lazy))
        {
            report(&error);
            code = ExitCode::FAILURE;
        }
    }
    Ok(code)
}

fn mount_points(context: &Context, session: Option<&Name>) -> Result<Vec<PathBuf>> {
    let store = context.store().context("name the mount point to remove")?.id();
    let uid = rustix::process::geteuid().as_raw();
    let in_upper_layer = |source: &Source| {
        source.uid == uid
            && source.store == store
            && session.is_none_or(|name| source.session == name.as_str())
    };
    let own = mounts::table()?
        .into_iter()
        .filter(|mount| mount.source.as_ref().is_some_and(in_upper_layer));
    let mut points: Vec<_> = own.map(|mount| mount.point).collect();
    points.sort_by(|one, other| other.cmp(one));
    points.dedup();
    Ok(points)
}

/// Removes the taintfs mount at `point`, and any dead one that recovery had to leave below it.
fn remove_mounts_at(point: &Path, lazy: bool) -> Result<()> {
    let shown = printable(point);
    ensure!(
        top_mount(point)?.is_some(),
        "{shown} is not a taintfs mount; `taintfs sessions` lists them"
    );
    while let Some(source) = top_mount(point)? {
        // A dead mount is detached lazily: files on it are unusable, and cannot be closed cleanly.
        let server = live_server(&source);
        match unmount_with_retries(point, lazy || matches!(server, Ok(None))) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy => bail!(
                "{shown} is in use; leave it and close its files (`fuser -vm {shown}` shows who), \
                 or add --lazy"
            ),
            removed => removed.with_context(|| format!("cannot unmount {shown}"))?,
        }
        if let (Ok(Some(server)), false) = (server, lazy) {
            // The mount is already gone. This only waits until the server has dropped its ceiling.
            let _ = server.ask::<bool>(&Request::Unmounted(source.id));
        }
    }
    Ok(())
}

/// Another taintfs process that resolves a path through the mount point keeps it busy for an instant.
fn unmount_with_retries(point: &Path, lazy: bool) -> io::Result<()> {
    for _ in 0..BUSY_RETRIES {
        match mounts::unmount(point, lazy) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                thread::sleep(BUSY_RETRY_DELAY)
            }
            done => return done,
        }
    }
    mounts::unmount(point, lazy)
}

fn top_mount(point: &Path) -> Result<Option<Source>> {
    let mut stack = mounts::table()?;
    stack.retain(|mount| mount.point == point);
    let top_mount = stack.iter().find(|mount| !stack.iter().any(|above| above.parent == mount.id));
    Ok(top_mount.and_then(|mount| mount.source.clone()))
}

fn live_server(source: &Source) -> Result<Option<Client>> {
    let Some(client) = Client::of_mount(source)? else { return Ok(None) };
    let status: Status = client.ask(&Request::Status)?;
    Ok(status.mounts.iter().any(|mount| mount.id == source.id).then_some(client))
}
