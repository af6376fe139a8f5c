//! The commands that reach a remote. They are made from the policy's URL and the owner's settings.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::process::Command;

use parking_lot::Mutex;

use super::error::Error;
use super::owner::Setup;
use crate::decide::monitor::gate::remote::Service;
use crate::decide::policy::{Remote, RemoteUrl, Scheme};

/// How a command's standard streams carry git's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// As it is.
    Plain,
    /// As `stateless-connect` in gitremote-helpers(7).
    HttpFetch,
    /// As `git send-pack --stateless-rpc` and its parent speak.
    HttpPush,
}

/// Git's HTTP helper knows the owner's proxies, certificates and logins. It can relay a fetch, but for a
/// push it starts `git send-pack`, which needs the repository. So it finds this `git` first, which joins
/// it to descriptors 3 and 4, and through them to the `send-pack` in the run.
const STAND_IN: &str = r#"#!/bin/sh
case $1 in
send-pack) cat <&3 4>&- & exec cat >&4 ;;
http-push) exit 1 ;;
*) PATH=${PATH#*:} exec git "$@" 3<&- 4>&- ;;
esac
"#;
const HTTP_PUSH: &str = r#"core=$(git --exec-path) && exec 3<&0 4>&1 >/dev/null &&
printf 'push refs/heads/any:refs/heads/any\n\n\n' |
PATH=$STAND_IN:$core:$PATH "$core/git-remote-http" "$1" "$1""#;

/// The policy's URL, after the owner's `insteadOf`. The text may hold a token.
pub fn address(
    setup: &Setup,
    remote: &Remote,
    service: Service,
) -> Result<(String, RemoteUrl), Error> {
    let text = setup.spellings().rewrite(&remote.written, service == Service::Push);
    match text.parse::<RemoteUrl>() {
        Ok(url) if url.scheme != Scheme::Git => Ok((text, url)),
        _ => Err(Error::Other(format!(
            "the owner's insteadOf turns {} into something other than an ssh or https URL",
            remote.url
        ))),
    }
}

/// `dir` is the gate's own directory.
pub fn command(
    setup: &Setup,
    remote: &Remote,
    (service, speaks_v2): (Service, bool),
    dir: &Path,
) -> Result<(Command, Framing), Error> {
    let (text, url) = address(setup, remote, service)?;
    if url.scheme == Scheme::Ssh {
        return Ok((ssh(setup, &url, service, speaks_v2)?, Framing::Plain));
    }
    if service == Service::Fetch {
        let mut command = setup.command("git")?;
        command.args(["remote-http", &text, &text]);
        return Ok((command, Framing::HttpFetch));
    }
    let stand_in = dir.join("bin");
    place_stand_in(&stand_in)?;
    let mut command = setup.command("sh")?;
    command.args(["-c", HTTP_PUSH, "sh", &text]).env("STAND_IN", stand_in);
    Ok((command, Framing::HttpPush))
}

fn ssh(
    setup: &Setup,
    url: &RemoteUrl,
    service: Service,
    speaks_v2: bool,
) -> Result<Command, Error> {
    let mut command = setup.command_for(url, "sh")?;
    command.args(["-c", r#"eval "$GIT_SSH_COMMAND" '"$@"'"#, "sh"]);
    if speaks_v2 && service == Service::Fetch {
        command.args(["-o", "SendEnv=GIT_PROTOCOL"]).env("GIT_PROTOCOL", "version=2");
    }
    if let Some(port) = url.port {
        command.arg("-p").arg(port.to_string());
    }
    command.arg(url.user.as_ref().map_or(url.host.clone(), |user| format!("{user}@{}", url.host)));
    command.arg(format!("{} '{}'", service.program(), url.path));
    Ok(command)
}

fn place_stand_in(dir: &Path) -> io::Result<()> {
    static PLACING: Mutex<()> = Mutex::new(());
    let (_alone, path) = (PLACING.lock(), dir.join("git"));
    if fs::read(&path).is_ok_and(|text| text == STAND_IN.as_bytes()) {
        return Ok(());
    }
    fs::create_dir_all(dir)?;
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true).mode(0o700);
    options.open(path)?.write_all(STAND_IN.as_bytes())
}
