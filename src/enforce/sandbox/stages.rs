//! The way from the host to a confined command. Each stage consumes the one before, and only the
//! last can start anything.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use nix::sched::setns;
use rustix::process::{self, DumpableBehavior, Pid};

use super::accounts::Accounts;
use super::error::{Error, Step};
use super::namespaces::NAMESPACES;
use super::streams::Descriptors;
use super::{Namespaces, Places, cgroups, cores, environment, filter, ids, tree};
use crate::os::sys::{child, inherited};
use crate::os::text::printable;

/// What to run, and where.
pub struct Invocation {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub variables: Vec<(OsString, OsString)>,
    /// A real path.
    pub workdir: PathBuf,
    pub places: Places,
    /// Each file's path below [`tree::PROVIDED`], and its contents.
    pub files: Vec<(String, String)>,
    pub accounts: Accounts,
}

/// In the session's namespaces, with every capability there.
pub struct Entered(Invocation);
/// With the run's own mounts, in its working directory.
pub struct Placed(Invocation);
/// With no capability, and behind the system call filter.
pub struct Sealed(Invocation);

impl Entered {
    pub fn new(namespaces: Namespaces, invocation: Invocation) -> Result<Self, Error> {
        cores::forbid()?;
        let own_cgroup = cgroups::exposed(namespaces.ids);
        for (namespace, (name, kind)) in namespaces.fds.iter().zip(NAMESPACES) {
            setns(namespace, kind).step(format_args!("enter the {name} namespace"))?;
        }
        namespaces.ids.assume()?;
        if own_cgroup {
            cgroups::forbid_namespaces()?;
        }
        Ok(Self(invocation))
    }

    pub fn place(self) -> Result<Placed, Error> {
        let Invocation { places, workdir, accounts, files, .. } = &self.0;
        if !files.is_empty() {
            tree::provide(files).step("provide the agents' settings")?;
        }
        accounts.mount()?;
        places.mount(workdir)?;
        process::chdir(workdir).step(format_args!("enter {}", printable(workdir)))?;
        Ok(Placed(self.0))
    }
}

impl Placed {
    pub fn seal(self) -> Result<Sealed, Error> {
        // The reaper and the leader are in sight of the command, and have the caller's whole
        // environment in memory. Only a capability on the host can now reach that.
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .step("protect the launcher")?;
        ids::drop_privileges()?;
        filter::install()?;
        Ok(Sealed(self.0))
    }
}

impl Sealed {
    /// Starts the command on `streams`. The child calls `prepare` first.
    pub fn spawn(
        self,
        Descriptors { standard: [input, output, errors], others }: Descriptors,
        prepare: impl FnOnce() -> io::Result<()>,
    ) -> Result<Pid, Error> {
        let Invocation { program, arguments, variables, places, files, .. } = self.0;
        let mut command = Command::new(&program);
        command
            .args(arguments)
            .envs(environment::variables(&places, !files.is_empty()))
            .envs(variables);
        command.stdin(input).stdout(output).stderr(errors);
        let execute = move || {
            let pass = |(number, fd): &(_, OwnedFd)| inherited::pass_as(fd.as_fd(), *number);
            let prepared = prepare().and_then(|()| others.iter().try_for_each(pass));
            let error = prepared.err().unwrap_or_else(|| command.exec());
            let _ = writeln!(io::stderr(), "taintfs: cannot run {}: {error}", printable(program));
            if error.kind() == ErrorKind::NotFound { 127 } else { 126 }
        };
        child::fork(execute).step("start the command")
    }
}
