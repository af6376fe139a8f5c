//! One fetch or push: git's protocol, relayed between the run and a program outside, and judged block by
//! block in both directions.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::process::{ChildStdin, Command};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::connect::Framing;
use super::error::Error;
use super::outside::{Condition, Program, Programs};
use super::packet::{self, FLUSH, RESPONSE_END};
use super::push::Commands;
use crate::decide::monitor::gate::remote::{Service, follow};
use crate::decide::monitor::gate::spelling::Spellings;
use crate::decide::monitor::{Flow, Subject};
use crate::decide::policy::{Policy, Remote};
use crate::enforce::activity::{Contact, Peer, Traffic};
use crate::enforce::gate::Pass;

const BLOCK: usize = 64 << 10;
/// What one fetch may ask of a mirror, whose server keeps it in memory. Room for a million objects.
const MAX_MIRROR_REQUESTS: usize = 64 << 20;
/// How often a silent transfer looks whether the session's git is still there.
const HANG_UP_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, PartialEq, Eq)]
pub enum Ended {
    Done,
    /// Nothing has passed: the server speaks an older protocol, which git cannot relay over HTTP.
    NeedsMirror,
}

pub struct Transfer<'a> {
    pass: &'a Pass,
    remote: &'a Remote,
    name: String,
    service: Service,
    /// `Receive` if the other side is a mirror.
    flow: Flow,
    run: &'a UnixStream,
    spellings: Arc<Spellings>,
}

impl<'a> Transfer<'a> {
    pub fn new(
        pass: &'a Pass,
        (remote, spellings): (&'a Remote, Spellings),
        service: Service,
        run: &'a UnixStream,
    ) -> Self {
        let (name, flow) = (remote.url.to_string(), service.flow(pass.taint(), remote));
        Self { pass, remote, name, service, flow, run, spellings: Arc::new(spellings) }
    }

    pub fn is_from_mirror(&self) -> bool {
        self.flow == Flow::Receive
    }

    pub fn use_mirror(&mut self) {
        self.flow = Flow::Receive;
    }

    /// What the transfer's programs run under: the rule for each block, and where the URL leads.
    pub fn condition(&self) -> Condition {
        let (remote, spellings) = (self.remote.clone(), Arc::clone(&self.spellings));
        let (service, flow) = (self.service, self.flow);
        let rule = move |policy: &Policy, subject: Subject| {
            follow(policy, &spellings, &remote, service)?;
            subject.cross_remote(policy, &remote, flow)
        };
        Condition { pass: self.pass.clone(), operation: service.operation(), rule: Arc::new(rule) }
    }

    fn judge(&self) -> Result<(), Error> {
        let verdict =
            |subject: Subject| subject.cross_remote(&self.pass.policy(), self.remote, self.flow);
        Ok(self.pass.judge(self.service.operation(), verdict)?)
    }

    /// `detail` is a ref that is pushed, or empty.
    pub fn record(&self, detail: &str, traffic: Traffic) {
        let peer = if self.service == Service::Push { Peer::Push } else { Peer::Fetch };
        let label = Some(self.remote.label);
        self.pass.record(Contact { peer, name: &self.name, detail, label }, traffic);
    }

    pub fn relay(
        &self,
        programs: &Programs,
        command: &mut Command,
        framing: Framing,
    ) -> Result<Ended, Error> {
        let direction = if self.service == Service::Push { "push to" } else { "fetch from" };
        let what = format!("the {direction} {}", self.name);
        let (program, input, output) = programs.start(command, what, &self.condition())?;

        let failure = OnceLock::new();
        let end_on_error = |result: Result<(), Error>| match result {
            // Whoever stopped reading has its own reason, which says more.
            Err(Error::Io(error))
                if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {}
            Err(error) => {
                failure.set(error).ok();
                program.helper.kill();
            }
            Ok(()) => {}
        };
        let (ended, has_succeeded) = thread::scope(|scope| {
            let watcher = thread::Builder::new().spawn_scoped(scope, || self.watch(&program))?;
            let (mut input, mut output) = (input, BufReader::with_capacity(BLOCK, output));
            let opened = open(framing, &mut input, &mut output);
            if matches!(opened, Ok(Ended::NeedsMirror)) {
                program.helper.end().ok();
                return Ok((Ended::NeedsMirror, true));
            }
            if opened.is_ok() {
                let send = || {
                    let mut input = input;
                    end_on_error(self.send(&mut input, framing));
                    // The end of its input can complete a push, so that is judged too, however it came.
                    if failure.get().is_none() {
                        end_on_error(self.judge());
                    }
                };
                let sender = thread::Builder::new().spawn_scoped(scope, send);
                let received =
                    sender.map_err(Error::from).and_then(|_| self.receive(output, framing));
                end_on_error(received);
            } else {
                drop(input);
            }
            let has_succeeded = watcher.join().unwrap_or(false) && opened.is_ok();
            self.run.shutdown(Shutdown::Both).ok();
            io::Result::Ok((Ended::Done, has_succeeded))
        })?;
        if let Some(error) = failure.into_inner() {
            return Err(error);
        }
        program.check(has_succeeded).map(|()| ended)
    }

    /// Waits for the program, and ends it if the session's git goes first. Says whether it succeeded.
    fn watch(&self, program: &Program) -> bool {
        let has_hung_up = || {
            let mut fds = [PollFd::new(self.run, PollFlags::empty())];
            poll(&mut fds, Some(&Timespec::default())) == Ok(1)
        };
        while !program.helper.exits_within(HANG_UP_INTERVAL) && !has_hung_up() {}
        program.helper.end().is_ok_and(|status| status.success())
    }

    /// From the run.
    fn send(&self, to: &mut ChildStdin, framing: Framing) -> Result<(), Error> {
        let mut from = BufReader::with_capacity(BLOCK, self.run);
        let mut total = 0;
        let mut pass_on = |bytes: &[u8]| {
            self.judge()?;
            total += bytes.len();
            if !self.is_from_mirror() {
                self.record("", Traffic::sent(bytes.len() as u64));
            } else if total > MAX_MIRROR_REQUESTS {
                let limit = MAX_MIRROR_REQUESTS >> 20;
                return Err(Error::Other(format!(
                    "the requests of this fetch are over {limit} MiB"
                )));
            }
            match framing {
                Framing::HttpPush => Ok(packet::write(to, bytes)?),
                _ => Ok(to.write_all(bytes)?),
            }
        };
        if framing == Framing::HttpFetch {
            return each_request_packet(&mut from, pass_on);
        }
        if self.service == Service::Fetch {
            return each_block(&mut from, pass_on);
        }
        let commands = Commands::read(&mut from)?;
        if !commands.refs.is_empty() {
            self.judge()?;
            commands.refs.iter().for_each(|name| self.record(name, Traffic::default()));
        }
        if !commands.refs.is_empty() || framing == Framing::Plain {
            pass_on(&commands.bytes)?;
        }
        if commands.has_pack {
            each_block(&mut from, pass_on)?;
        }
        if framing == Framing::HttpPush {
            self.judge()?;
            // One ends the request, and the next says that no other follows.
            to.write_all(&FLUSH.repeat(if commands.refs.is_empty() { 1 } else { 2 }))?;
        }
        Ok(())
    }

    /// To the run.
    fn receive(&self, mut from: impl BufRead, framing: Framing) -> Result<(), Error> {
        let pass_on = |bytes: &[u8]| {
            self.judge()?;
            self.record("", Traffic::received(bytes.len() as u64));
            Ok((&mut &*self.run).write_all(bytes)?)
        };
        if framing != Framing::HttpFetch {
            return each_block(&mut from, pass_on);
        }
        // A packet is cut short only when the program has failed, which is reported.
        while let Ok(Some(packet)) = packet::read(&mut from) {
            if packet != RESPONSE_END {
                pass_on(&packet)?;
            }
        }
        Ok(())
    }
}

/// Takes git's HTTP helper to where the server's first words come next.
fn open(framing: Framing, input: &mut ChildStdin, output: &mut impl BufRead) -> io::Result<Ended> {
    match framing {
        Framing::Plain => {}
        Framing::HttpFetch => {
            writeln!(input, "stateless-connect {}", Service::Fetch.program())?;
            let mut answer = String::new();
            output.take(16).read_line(&mut answer)?;
            match answer.as_str() {
                "\n" => {}
                "fallback\n" => return Ok(Ended::NeedsMirror),
                _ => return Err(packet::malformed()),
            }
        }
        // First comes the list of refs that the helper was told to push.
        Framing::HttpPush => while packet::read(output)?.ok_or_else(packet::malformed)? != FLUSH {},
    }
    Ok(Ended::Done)
}

fn each_block(
    from: &mut impl BufRead,
    mut pass_on: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    loop {
        let length = match from.fill_buf() {
            Ok([]) => return Ok(()),
            Ok(block) => pass_on(block).map(|()| block.len())?,
            Err(error) if error.kind() == ErrorKind::Interrupted => 0,
            Err(error) => return Err(error.into()),
        };
        from.consume(length);
    }
}

/// Stops at the empty request with which git says goodbye. Over HTTP nothing says that.
fn each_request_packet(
    from: &mut impl BufRead,
    mut pass_on: impl FnMut(&[u8]) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut is_in_request = false;
    while let Some(packet) = packet::read(from)?.filter(|it| is_in_request || it != FLUSH) {
        is_in_request = packet != FLUSH;
        pass_on(&packet)?;
    }
    Ok(())
}
