//! Git's ssh command and its helper for HTTP.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::process::{Command, ExitCode};

use anyhow::{Context as _, Result, anyhow, bail};

use super::ask::{self, configured, exit_code};
use super::environment::OWNERS_SSH_COMMAND;
use super::real;
use crate::decide::monitor::gate::remote::Service;
use crate::decide::policy::RemoteUrl;
use crate::enforce::gate::git::Connect;
use crate::serve::control::GitAsk;
use crate::tools::cli::streams;

/// The exit status of ssh when it fails by itself.
const SSH_FAILURE: i32 = 255;

/// `git-remote-https REMOTE URL`. See gitremote-helpers(7).
pub fn http(name: &str, args: &[OsString]) -> Result<ExitCode> {
    let url = args.last().and_then(|url| url.to_str()).unwrap_or_default();
    if !is_the_gates(url)? {
        return real::exec(name, args);
    }
    loop {
        let mut line = String::new();
        io::stdin().read_line(&mut line)?;
        match line.trim_end() {
            "" => return Ok(ExitCode::SUCCESS),
            "capabilities" => io::stdout().write_all(b"connect\n\n")?,
            command => {
                let service = command.strip_prefix("connect ").and_then(Service::of_program);
                let Some(service) = service else {
                    bail!("a listed remote can be fetched from and pushed to, and no more")
                };
                io::stdout().write_all(b"\n")?;
                return connect(Connect { url: url.to_owned(), service, speaks_v2: true });
            }
        }
    }
}

pub fn ssh(args: &[OsString]) -> Result<ExitCode> {
    let words: Option<Vec<_>> = args.iter().map(|arg| arg.to_str()).collect();
    let request = words.and_then(|words| parse_ssh(&words));
    if let Some((url, service)) = request.clone()
        && is_the_gates(&url)?
    {
        let speaks_v2 = env::var("GIT_PROTOCOL").is_ok_and(|it| it.contains("version=2"));
        return connect(Connect { url, service, speaks_v2 });
    }
    let chosen = env::var_os(OWNERS_SSH_COMMAND).filter(|command| !command.is_empty());
    let program = || env::var_os("GIT_SSH").map(|_| r#""$GIT_SSH""#.into());
    let chosen = chosen.or_else(|| configured(r"^core\.sshcommand$")).or_else(program);
    let mut script = chosen.unwrap_or_else(|| "ssh".into());
    script.push(r#" -o ProxyCommand='taintfs connect %h %p' "$@""#);
    let status = Command::new("sh").arg("-c").arg(script).arg("sh").args(args).status()?;
    if status.code() == Some(SSH_FAILURE)
        && let Some(Ok(url)) = request.map(|(url, _)| url.parse::<RemoteUrl>())
    {
        bail!(
            "{url} is not in `taintfs.remotes`, so the gate did not log in for it. The owner can list it there"
        );
    }
    Ok(exit_code(status))
}

/// The URL and the service, if these are the arguments that git gives ssh for a fetch or a push.
fn parse_ssh(mut words: &[&str]) -> Option<(String, Service)> {
    let mut port = None;
    let (login, command) = loop {
        words = match words {
            ["-p", number, rest @ ..] => {
                port = Some(number.parse::<u16>().ok()?);
                rest
            }
            ["-o", _, rest @ ..] | ["-4" | "-6" | "--", rest @ ..] => rest,
            [login, command] => break (login, command),
            _ => return None,
        };
    };
    let (program, quoted) = command.split_once(' ')?;
    let path = quoted.strip_prefix('\'')?.strip_suffix('\'')?;
    let (user, host) = login.split_at(login.rfind('@').map_or(0, |at| at + 1));
    let host = if host.contains(':') { &format!("[{host}]") } else { host };
    let url = match port {
        Some(port) => format!("ssh://{user}{host}:{port}/{}", path.trim_start_matches('/')),
        None => format!("{user}{host}:{path}"),
    };
    Some((url, Service::of_program(program)?))
}

fn is_the_gates(url: &str) -> Result<bool> {
    let (client, request) = ask::server(GitAsk::Handles(url.to_owned()))?;
    Ok(client.ask(&request)?)
}

fn connect(request: Connect) -> Result<ExitCode> {
    let (client, request) = ask::server(GitAsk::Connect(request))?;
    let ((), mut sockets) = client.call(&request, &[])?;
    let socket = sockets.pop().context("the server sent no socket")?;
    // The gate may close the socket while git still writes, and its reason must be printed then.
    crate::os::sys::disposition::ignore(nix::sys::signal::Signal::SIGPIPE);
    streams::join(socket).ok();
    client.link().receive::<Result<(), String>>()?.0.map_err(|cause| anyhow!(cause))?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_url_is_put_back_together_from_sshs_arguments() {
        let parsed = |words: &[&str]| parse_ssh(words).map(|(url, it)| format!("{url} {it:?}"));
        let fetch = ["-o", "SendEnv=GIT_PROTOCOL", "git@h", "git-upload-pack 'a/b.git'"];
        assert_eq!(parsed(&fetch).unwrap(), "git@h:a/b.git Fetch");
        let push = ["-6", "-p", "2222", "::1", "git-receive-pack '/a b'"];
        assert_eq!(parsed(&push).unwrap(), "ssh://[::1]:2222/a b Push");
        assert_eq!(parsed(&["h", "git-lfs-authenticate 'a' upload"]), None);
        assert_eq!(parsed(&["-i", "key", "h", "git-upload-pack 'a'"]), None);
    }

    proptest! {
        #[test]
        fn only_gits_two_services_are_recognised(
            words in prop::collection::vec("-[po46]|22|git-(upload|receive)-pack '?\\PC{0,4}'?|\\PC{0,6}", 0..5),
        ) {
            let words: Vec<_> = words.iter().map(String::as_str).collect();
            if let Some((_, service)) = parse_ssh(&words) {
                prop_assert!(words.last().unwrap().starts_with(service.program()));
            }
        }
    }
}
