//! The programs that git signs with.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context as _, Result, ensure};

use super::ask::{self, configured, exit_code};
use crate::decide::monitor::gate::signing::{Format, MAX_PAYLOAD};
use crate::enforce::gate::git::Sign;
use crate::serve::control::GitAsk;

/// How git names the file in which it puts a `user.signingKey` that is a public key.
const LITERAL_KEY_FILE: &str = ".git_signing_key_tmp";
const NOT_THE_OWNERS: &str = "taintfs: only the key that the owner's git uses where this run started \
                              is used outside the run, and git asked for another";

pub fn run(format: Format, args: &[OsString]) -> Result<ExitCode> {
    let words: Vec<_> = args.iter().map(|arg| arg.to_str().unwrap_or_default()).collect();
    match (format, &words[..]) {
        (Format::OpenPgp, ["--status-fd=2", "-bsau", key]) => {
            let payload = read(io::stdin())?;
            let Some(signature) = by_gate(format, key, &payload)? else {
                return in_run(format, args, &payload);
            };
            io::stdout().write_all(signature.as_bytes())?;
            io::stderr().write_all(b"\n[GNUPG:] SIG_CREATED \n")?;
        }
        (
            Format::Ssh,
            ["-Y", "sign", "-n", "git", "-f", key, file]
            | ["-Y", "sign", "-n", "git", "-f", key, "-U", file],
        ) => {
            let name = Path::new(key).file_name().unwrap_or_default().to_string_lossy();
            let key =
                if name.starts_with(LITERAL_KEY_FILE) { &fs::read_to_string(key)? } else { *key };
            let Some(signature) = by_gate(format, key, &read(File::open(file)?)?)? else {
                return in_run(format, args, b"");
            };
            fs::write(format!("{file}.sig"), signature)?;
        }
        _ => {
            return Err(real_program(format).args(args).exec())
                .context("cannot start git's signer");
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// `gpg.x509.program`. The gate has no part in it, so it has only the keys that the session can read.
pub fn x509(args: &[OsString]) -> Result<ExitCode> {
    let mut program =
        Command::new(configured(r"^gpg\.x509\.program$").unwrap_or_else(|| "gpgsm".into()));
    if !args.iter().any(|arg| arg == "-bsau") {
        return Err(program.args(args).exec()).context("cannot start git's signer");
    }
    ensure!(
        program.args(args).status().is_ok_and(|status| status.success()),
        "a run cannot sign with the owner's X.509 key. The owner can sign outside the run, or set up \
         signing by ssh or gpg"
    );
    Ok(ExitCode::SUCCESS)
}

/// `gpg.ssh.defaultKeyCommand`. The gate has no part in this either.
pub fn default_key() -> Result<ExitCode> {
    let run = |script| Command::new("sh").arg("-c").arg(script).status();
    let status = configured(r"^gpg\.ssh\.defaultkeycommand$").map(run).transpose()?;
    ensure!(
        status.is_some_and(|status| status.success()),
        "a run cannot find the owner's key by gpg.ssh.defaultKeyCommand. The owner can name it in \
         user.signingKey"
    );
    Ok(ExitCode::SUCCESS)
}

/// One byte more than the gate takes, so that it says what is wrong.
fn read(from: impl Read) -> io::Result<Vec<u8>> {
    let mut payload = Vec::new();
    from.take(MAX_PAYLOAD as u64 + 1).read_to_end(&mut payload).map(|_| payload)
}

/// `None` if the key is not the owner's.
fn by_gate(format: Format, key: &str, payload: &[u8]) -> Result<Option<String>> {
    let sign = Sign { format, key: key.into(), length: payload.len() };
    let (client, request) = ask::server(GitAsk::Sign(sign))?;
    Ok(if client.ask(&request)? { Some(client.upload(payload)?) } else { None })
}

/// Signs with a key that the session has itself, such as one that a test has made.
fn in_run(format: Format, args: &[OsString], input: &[u8]) -> Result<ExitCode> {
    let mut signer = real_program(format).args(args).stdin(Stdio::piped()).spawn()?;
    crate::os::sys::disposition::ignore(nix::sys::signal::Signal::SIGPIPE);
    signer.stdin.take().map(|mut stdin| stdin.write_all(input));
    let status = signer.wait()?;
    if !status.success() {
        writeln!(io::stderr(), "{NOT_THE_OWNERS}")?;
    }
    Ok(exit_code(status))
}

fn real_program(format: Format) -> Command {
    let (pattern, usual) = match format {
        Format::OpenPgp => (r"^gpg\.(openpgp\.)?program$", "gpg"),
        Format::Ssh => (r"^gpg\.ssh\.program$", "ssh-keygen"),
    };
    Command::new(configured(pattern).unwrap_or_else(|| usual.into()))
}
