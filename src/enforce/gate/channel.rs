//! Channels: a message is judged, then handed to the channel's `taintfs.deliver` command.

use std::io::{self, Write};
use std::process::ExitStatus;
use std::time::Duration;

use super::helper::{self, Helper};
use super::{Pass, Refusal};
use crate::decide::monitor::gate::channel::{self as rules, MAX_RECIPIENT};
use crate::enforce::activity::{Contact, Peer, Traffic};
use crate::enforce::session::{Flow, Outlet};
use crate::os::text::printable;

pub const MAX_MESSAGE: usize = 16 << 20;
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    // The command line puts the program's name in front.
    #[error("{}", .0.to_string().trim_start_matches("taintfs "))]
    Refused(Refusal),
    #[error("the policy has no command for channel `{0}`: add one under `taintfs.deliver`")]
    NoCommand(String),
    #[error(
        "a recipient is one name of at most {MAX_RECIPIENT} ASCII letters, digits and `@#!+-_.:=`"
    )]
    Recipient,
    #[error("the channel's command failed ({0}). {advice}", advice = helper::TO_SEE_OUTPUT)]
    Failed(ExitStatus),
    #[error("the channel's command did not finish within {} seconds", DELIVERY_TIMEOUT.as_secs())]
    Slow,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Delivers a message that has been read in full.
pub fn send(pass: &Pass, name: &str, to: Option<&str>, message: Vec<u8>) -> Result<(), Error> {
    if !to.is_none_or(rules::is_one_recipient) {
        return Err(Error::Recipient);
    }
    let policy = pass.policy();
    let no_command = || Error::NoCommand(printable(name));
    let channel = policy.channel(name).ok_or_else(no_command)?;

    let source = format!("channel {}", printable(name));
    let target = to.map_or(source.clone(), |to| format!("{source}, recipient {to}"));
    let (level, lowered_by) = rules::level(channel, to);
    let rule = lowered_by.map_or(channel.rule.clone(), |listed| {
        format!("user_classifications of {source}: {}: {level}", printable(listed))
    });
    let outlet = Outlet {
        operation: "send",
        target: &target,
        level: Some(level),
        is_shared: channel.is_shared,
        rule: &rule,
    };
    pass.cross(Flow::Send, &outlet).map_err(Error::Refused)?;

    let mut command = helper::named(&policy, channel.deliver.as_ref().ok_or_else(no_command)?)?;
    // The agent chose the recipient, so it is never an argument.
    command.env("TAINTFS_CHANNEL", name).envs(to.map(|to| ("TAINTFS_TO", to)));
    let (deliver, mut pipes) = Helper::start(&mut command)?;
    let contact = Contact {
        peer: Peer::Channel,
        name,
        detail: to.unwrap_or_default(),
        label: Some(level.into()),
    };
    pass.record(contact, Traffic { sent: message.len() as u64, ..Traffic::CALL });
    let started = helper::log_output(source.clone(), pipes.output, str::to_owned)
        .and_then(|()| helper::log_output(source, pipes.errors, str::to_owned))
        // The exit status tells whether the command has read enough.
        .and_then(|()| super::spawn("gate-send", move || drop(pipes.input.write_all(&message))));
    if started.is_err() || !deliver.exits_within(DELIVERY_TIMEOUT) {
        deliver.end()?;
        return Err(started.err().map_or(Error::Slow, Error::Io));
    }
    match deliver.status()? {
        status if status.success() => Ok(()),
        status => Err(Error::Failed(status)),
    }
}
