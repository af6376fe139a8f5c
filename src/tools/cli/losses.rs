//! What the owner loses with a session's private files, for `reset` and `prune` to say beforehand.

use std::path::Path;
use std::{fmt, io};

use anyhow::Result;

use crate::enforce::changes::Listing;
use crate::enforce::session;
use crate::enforce::state::SessionDir;
use crate::load::agents::AGENTS;
use crate::load::config::{self, Sources};
use crate::tools::words::{bytes, counted};

pub struct Losses {
    /// Each agent that has files in the session, and how many.
    agents: Vec<(&'static str, u64)>,
    pub held: io::Result<Listing>,
    /// Of all the private files.
    files: u64,
    bytes: u64,
}

impl Losses {
    pub fn of(dir: &SessionDir, sources: &Sources) -> Result<Self> {
        let home = sources.home()?;
        let files_in = |key| -> u64 {
            let places = sources.spellings(key, home).into_iter();
            places.map(|place| dir.private_usage(&config::real_place(&place).path).files).sum()
        };
        let agents = AGENTS.iter().map(|agent| {
            (agent.name, agent.state.iter().map(|(key, _)| files_in(key)).sum::<u64>())
        });
        let all = dir.private_usage(Path::new("/"));
        Ok(Self {
            agents: agents.filter(|(_, files)| *files > 0).collect(),
            held: session::held_changes(dir),
            files: all.files,
            bytes: all.bytes,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.files == 0 && self.held.as_ref().is_ok_and(|held| held.count == 0)
    }
}

/// Whole lines, indented.
impl fmt::Display for Losses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for &(agent, files) in &self.agents {
            writeln!(f, "  {agent}'s conversations and memory there ({})", counted(files, "file"))?;
        }
        match &self.held {
            Ok(held) if held.count == 0 => {}
            Ok(held) => {
                let paths = held.to_string().replace('\n', "\n  ");
                writeln!(f, "  {}, not yet applied:{paths}", held.counted("held change"))?;
            }
            Err(error) => writeln!(f, "  any held changes, which cannot be listed: {error}")?,
        }
        let (files, size) = (counted(self.files, "file"), bytes(self.bytes));
        writeln!(f, "  all its private files ({files}, {size}), and its /tmp")
    }
}
