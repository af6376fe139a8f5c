//! Offering a project's registries and remotes to an owner at a terminal, each once.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use rustix::process::getpgrp;
use rustix::termios::tcgetpgrp;

use super::policy_file::PolicyFile;
use super::{Context, ask, report};
use crate::decide::policy::Policy;
use crate::enforce::state::Offers;
use crate::load::config::Sources;
use crate::os::text::printable;
use crate::tools::allow::Wish;

/// A failure is reported and ends the questions. The command goes on.
pub fn needs_of(project: &Path, sources: &Sources, context: &Context) {
    // A question would stop a job in the background.
    let is_in_foreground = || tcgetpgrp(io::stdin()).is_ok_and(|group| group == getpgrp());
    if ask::is_possible()
        && is_in_foreground()
        && let Err(error) = offer(project, sources, context)
    {
        report(&error);
    }
}

fn offer(project: &Path, sources: &Sources, context: &Context) -> Result<()> {
    let mut file = PolicyFile::open(sources.clone())?;
    let here = file.policy.classify_entry(project, true).label();
    let needs_by = |policy: &Policy| {
        Wish { policy, given: None, here, kind: None }.needs_of(project).into_iter()
    };
    let (mut needs, offers) = (needs_by(&file.policy), Offers::open(sources.state_dir())?);
    while let Some((why, proposal)) = needs.next() {
        let lines: String = proposal.entries.iter().map(|entry| format!("{entry}\n")).collect();
        if offers.has(project, &lines) {
            continue;
        }
        let question = format!("\n{why} For {}:\n\n{proposal}\nAdd it?", printable(&file.path));
        let is_wanted = ask::agrees(&question)?;
        offers.add(project, &lines)?;
        if is_wanted {
            file.add(&proposal, &context.store()?)?;
            needs = needs_by(&file.policy);
        } else {
            writeln!(io::stderr(), "Not added. `taintfs allow` can add it later.")?;
        }
    }
    Ok(())
}
