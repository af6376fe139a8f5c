//! Signing a commit or a tag with the owner's key.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::outside::{Condition, Programs};
use super::owner::Setup;
use crate::decide::monitor::Setting;
use crate::decide::monitor::gate::signing::{self, Format, literal_ssh_key};
use crate::enforce::activity::{Contact, Peer, Traffic};

/// Long enough for the owner to touch a hardware key.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, Serialize, Deserialize)]
pub struct Sign {
    pub format: Format,
    /// What git asked for: gpg's name for the key, the path of an ssh key, or a public ssh key. It only
    /// tells whether the owner's key is meant.
    pub key: OsString,
    pub length: usize,
}

/// The owner's `user.signingKey`, if that is what git has asked for.
pub fn owners_key(setup: &Setup, request: &Sign) -> Option<String> {
    let (format, key) = signing::owners_key(&setup.with_signing_of_repository())?;
    let is_meant = match (format, literal_ssh_key(&key)) {
        (Format::OpenPgp, _) => request.key == *key,
        (Format::Ssh, Some(literal)) => request.key == literal,
        (Format::Ssh, None) => setup.path(&key) == Path::new(&request.key),
    };
    (format == request.format && is_meant).then_some(key)
}

/// `dir` is the gate's own directory.
pub fn sign(
    (setup, programs, condition): (&Setup, &Programs, &Condition),
    (format, key): (Format, &str),
    payload: &[u8],
    dir: &Path,
) -> Result<String, Error> {
    let kind = signing::kind_of(payload).ok_or_else(|| {
        Error::Other("only a commit or a tag is signed with the owner's key".into())
    })?;
    let dir = tempfile::tempdir_in(dir)?;
    let (file, signature) = (dir.path().join("payload"), dir.path().join("payload.sig"));
    fs::write(&file, payload)?;

    let mut command = setup.command(setup.path(program(setup.settings(), format)))?;
    match (format, literal_ssh_key(key)) {
        (Format::OpenPgp, _) => {
            command.args(["--batch", "--no-tty", "--pinentry-mode=error", "--output"]);
            command.arg(&signature).args(["-bsau", key]);
        }
        (Format::Ssh, Some(literal)) => {
            let public = dir.path().join("key.pub");
            fs::write(&public, literal)?;
            command.args(["-Y", "sign", "-n", "git", "-f"]).arg(public).arg("-U");
        }
        (Format::Ssh, None) => {
            // Whoever can replace a public key chooses among all that the agent holds.
            setup.require_out_of_reach("user.signingKey", &setup.path(key))?;
            command.args(["-Y", "sign", "-n", "git", "-f"]).arg(setup.path(key));
        }
    }
    programs.run(command.arg(file), format!("signing the {kind}"), condition, TIMEOUT)?;
    let signature = fs::read_to_string(signature)?;
    let contact = Contact { peer: Peer::Signature, name: key, detail: kind, label: None };
    condition.pass.record(contact, Traffic::CALL);
    Ok(signature)
}

fn program(settings: &[Setting], format: Format) -> &str {
    let (subsections, usual): (&[_], _) = match format {
        Format::OpenPgp => (&[None, Some("openpgp")], "gpg"),
        Format::Ssh => (&[Some("ssh")], "ssh-keygen"),
    };
    let chosen = settings.iter().rfind(|Setting { key, .. }| {
        key.section == "gpg"
            && key.name == "program"
            && subsections.contains(&key.subsection.as_deref())
    });
    chosen.map_or(usual, |setting| &setting.value)
}
