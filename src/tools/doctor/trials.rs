//! Really mounting and really confining, which finds what no setting shows.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, io};

use anyhow::{Context, Result, anyhow, ensure};

use crate::enforce::state;
use crate::os::mounts::{self, CONTAINER_CURE, Detached, Kind, Source};
use crate::os::text::printable;

/// Mounts an empty filesystem that no server answers, and removes it.
pub fn mount() -> Result<&'static str> {
    let mounted = if mounts::privileged() {
        Detached::new("taintfs", false).map(drop)
    } else {
        let id = state::random_id()?;
        let point = env::temp_dir().join(format!("taintfs-doctor-{id}"));
        DirBuilder::new().mode(0o700).create(&point).map_err(|error| {
            anyhow!(
                "cannot make {}: {error}\nSet TMPDIR to a directory of yours.",
                printable(&point)
            )
        })?;
        let mounted = as_ordinary_user(&point, id);
        let removed = fs::remove_dir(&point);
        mounted.and(removed)
    };
    mounted.map(|()| "a trial mount works").map_err(|error| {
        anyhow!(
            "{error}\n{CONTAINER_CURE}\nOn a host, `sudo dmesg` shows whether AppArmor or SELinux refused."
        )
    })
}

fn as_ordinary_user(point: &Path, id: String) -> io::Result<()> {
    let uid = rustix::process::geteuid().as_raw();
    let source =
        Source { kind: Kind::Beside, session: "doctor".into(), uid, store: id.clone(), id };
    drop(mounts::fusermount(point, &source, false)?);
    mounts::unmount(point, true)
}

/// Starts taintfs itself in an unnamed run.
pub fn run(config: Option<&Path>) -> Result<&'static str> {
    let mut command = Command::new(env::current_exe()?);
    if let Some(config) = config {
        command.arg("--config").arg(config);
    }
    command.args(["run", "--", "taintfs", "--version"]).stdin(Stdio::null());
    let output = command.output().context("cannot start a trial run")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{}",
        match complaint.trim().trim_start_matches("taintfs: ") {
            "" => format!("a trial run ended with {}", output.status),
            said => said.to_owned(),
        }
    );
    Ok("a trial run works")
}
