//! The programs that git starts in a run to fetch, push and sign. Each is this binary by another name.
//!
//! They hand the work to the session's gate. Whatever is not the gate's goes to the program that git
//! would have started.

mod ask;
mod environment;
mod real;
mod remote;
mod sign;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

pub use environment::environment;

use crate::decide::monitor::gate::signing::Format;

/// `None` if the binary was not started as one of them.
pub fn run() -> Option<Result<ExitCode>> {
    let mut words = env::args_os();
    let program = words.next()?;
    let args: Vec<OsString> = words.collect();
    Some(match Path::new(&program).file_name()?.to_str()? {
        name @ ("git-remote-http" | "git-remote-https") => remote::http(name, &args),
        "git" => real::exec("git", &args),
        "taintfs-ssh" => remote::ssh(&args),
        "taintfs-gpg" => sign::run(Format::OpenPgp, &args),
        "taintfs-ssh-keygen" => sign::run(Format::Ssh, &args),
        "taintfs-gpgsm" => sign::x509(&args),
        "taintfs-default-key" => sign::default_key(),
        _ => return None,
    })
}
