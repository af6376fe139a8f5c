//! Whether this machine can run taintfs. The causes and cures are those that `run` and `mount` give.

mod limits;
mod trials;

use std::fmt::Display;

use serde::Serialize;

use crate::enforce::sandbox;
use crate::enforce::state::Store;
use crate::load::config::{self, Sources};
use crate::os::mounts;
use crate::os::text::printable;

/// The first with `mount_setattr`.
const OLDEST_KERNEL: (u32, u32) = (5, 12);
/// The oldest that `scripts/test-kernels.sh` boots. It is also the first with `FUSE_TMPFILE`.
const OLDEST_TESTED_KERNEL: (u32, u32) = (6, 1);
/// The first on which a new server can take over a dead one's connection.
const TAKES_OVER: (u32, u32) = (6, 16);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// taintfs works, but slower or with less room.
    Warning,
    Problem,
    /// It depends on something that has a problem.
    Skipped,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub detail: String,
    pub cure: Option<String>,
}

impl Check {
    /// The first line of an error is the cause, and the rest is the cure.
    fn new(name: &'static str, result: Result<impl Display, impl Display>) -> Self {
        let (status, text) = match result {
            Ok(found) => (Status::Ok, found.to_string()),
            Err(error) => (Status::Problem, error.to_string()),
        };
        let (detail, cure) = text.split_once('\n').unzip();
        let detail = detail.unwrap_or(&text).to_owned();
        Self { name, status, detail, cure: cure.map(str::to_owned) }
    }

    fn advice(name: &'static str, result: Result<String, String>) -> Self {
        let status = if result.is_ok() { Status::Ok } else { Status::Warning };
        Self { status, ..Self::new(name, result) }
    }

    /// A trial with a known obstacle would only repeat it.
    fn trial(
        name: &'static str,
        needs: &[&Self],
        attempt: impl FnOnce() -> anyhow::Result<&'static str>,
    ) -> Self {
        match needs.iter().find(|need| need.status == Status::Problem) {
            None => Self::new(name, attempt().map_err(|error| format!("{error:#}"))),
            Some(need) => {
                let detail = format!("not tried until `{}` is cured", need.name);
                Self { name, status: Status::Skipped, detail, cure: None }
            }
        }
    }
}

/// `config` is the `--config` flag.
pub fn examine(config: Option<&std::path::Path>) -> Vec<Check> {
    let sources = Sources::from_env(config.map(Into::into));
    let release = rustix::system::uname().release().to_string_lossy().into_owned();

    let kernel = kernel(&release);
    let fuse = Check::new("fuse", mounts::open_device().map(|_| "/dev/fuse opens"));
    let helper = Check::new("fusermount3", helper());
    let namespaces = Check::new("namespaces", sandbox::check_namespaces().map(|()| "switched on"));
    let apparmor = Check::new("apparmor", sandbox::check_apparmor().map(|()| "not in the way"));
    let cores = Check::new("core-dumps", sandbox::check_core_dumps().map(|()| "can be kept in"));
    let policy = Check::new("policy", policy(&sources));
    let state_dir = sources.state_dir();
    let state = Check::new("state", Store::open(state_dir).map(|_| printable(state_dir)));

    let mount = Check::trial("mount", &[&kernel, &fuse, &helper], trials::mount);
    let needs = [&kernel, &fuse, &namespaces, &apparmor, &cores, &policy, &state];
    let run = Check::trial("run", &needs, || trials::run(config));
    vec![
        kernel,
        fuse,
        helper,
        namespaces,
        apparmor,
        cores,
        Check::advice("fusectl", limits::fusectl(version(&release))),
        Check::advice("recovery", Ok(recovery(version(&release), mounts::privileged()).to_owned())),
        Check::advice("open-files", limits::open_files()),
        Check::advice("inotify", limits::inotify()),
        policy,
        state,
        mount,
        run,
    ]
}

fn version(release: &str) -> (u32, u32) {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|n| n.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}

fn kernel(release: &str) -> Check {
    let lacking = |status, detail: &str, (major, minor): (u32, u32)| Check {
        name: "kernel",
        status,
        detail: format!("Linux {release} {detail}"),
        cure: Some(format!("Boot Linux {major}.{minor} or later.")),
    };
    if version(release) < OLDEST_KERNEL {
        lacking(Status::Problem, "is too old", OLDEST_KERNEL)
    } else if version(release) < OLDEST_TESTED_KERNEL {
        let detail = "is older than any that is tested, and has no O_TMPFILE in a mount or run";
        lacking(Status::Warning, detail, OLDEST_TESTED_KERNEL)
    } else {
        Check::advice("kernel", Ok(format!("Linux {release}")))
    }
}

/// What brings back a mount whose server has died.
fn recovery(kernel: (u32, u32), privileged: bool) -> &'static str {
    if privileged || kernel >= TAKES_OVER {
        "after a crash, mount again"
    } else {
        "after a crash, unmount and then mount again; from Linux 6.16, mounting again is enough"
    }
}

fn helper() -> std::io::Result<String> {
    if mounts::privileged() {
        return Ok("not needed with the right to mount".to_owned());
    }
    mounts::usable_helper().map(printable)
}

fn policy(sources: &Sources) -> Result<String, config::Error> {
    config::load(sources)?;
    let built_in = || "built-in; `taintfs init` writes one for this machine".to_owned();
    Ok(config::locate(sources)?.map_or_else(built_in, printable))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_compare_by_number() {
        for (status, releases) in [
            (Status::Problem, ["4.18.0-553.el8", "5.4.0-216-generic", "5.11"]),
            (Status::Warning, ["5.12-rc1", "5.15.167.4-microsoft-standard-WSL2", "6.0.19"]),
            (Status::Ok, ["6.1.0-37-amd64", "6.12.9+deb12-amd64", "10.0+"]),
        ] {
            assert_eq!(releases.map(|release| kernel(release).status), [status; 3]);
        }
    }

    #[test]
    fn only_an_ordinary_user_on_an_older_kernel_must_unmount_first() {
        let cases = [((6, 12), false), ((6, 12), true), ((6, 16), false)];
        let must =
            cases.map(|(kernel, privileged)| recovery(kernel, privileged).contains("unmount"));
        assert_eq!(must, [true, false, false]);
    }
}
