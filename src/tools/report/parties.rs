//! The hosts, remotes, servers and channels of a report, each once.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::decide::label::Label;
use crate::enforce::activity::{Counts, Kind, Peer, Tally, Traffic};
use crate::tools::words;

#[derive(Clone, Debug, Serialize)]
pub struct Party {
    pub kind: Peer,
    /// Empty for those that lost their names to the bound on size.
    pub name: String,
    #[serde(flatten, with = "crate::decide::label_fields::object")]
    pub label: Option<Label>,
    /// The join of the taints at which anything was sent.
    #[serde(flatten, with = "crate::decide::label_fields::taint")]
    pub taint: Label,
    #[serde(flatten)]
    pub traffic: Traffic,
    pub first: Timestamp,
    pub last: Timestamp,
    /// By tool, package, refs or recipient.
    pub details: BTreeMap<String, Traffic>,
    /// At most how many more details there were.
    pub dropped: u64,
    /// Some of the times at which it was used.
    #[serde(skip)]
    pub times: Vec<Timestamp>,
}

impl Party {
    /// Those that were sent the highest taint come first.
    pub fn all(tally: &Tally) -> Vec<Self> {
        let mut parties = BTreeMap::new();
        for (key, group) in &tally.0 {
            let Kind::Gate(kind) = key.kind else { continue };
            let party = parties.entry((kind, &key.name, words::descending(key.label)));
            let party = party.or_insert_with(|| Self {
                kind,
                name: key.name.clone(),
                label: key.label,
                taint: Label::PUBLIC,
                traffic: Traffic::default(),
                first: Timestamp::MAX,
                last: Timestamp::MIN,
                details: BTreeMap::new(),
                dropped: 0,
                times: Vec::new(),
            });
            let taint = key.taint.unwrap_or(Label::PUBLIC);
            for (detail, counts) in &group.items {
                party.add(taint, counts);
                if !detail.is_empty() {
                    *party.details.entry(detail.to_string()).or_default() += counts.traffic;
                }
            }
            if let Some((count, counts)) = &group.dropped {
                party.add(taint, counts);
                party.dropped += count;
            }
        }
        let mut parties = Vec::from_iter(parties.into_values());
        parties.sort_by_key(|party| words::descending(Some(party.taint)));
        parties
    }

    /// The same with each registry once: its host takes the list of its packages.
    pub fn merge_registries(all: &[Self]) -> Vec<Self> {
        let other = |party: &Self, own, kind| {
            let is_other =
                |it: &&Self| (it.kind, &it.name, it.label) == (kind, &party.name, party.label);
            (party.kind == own && !party.name.is_empty()).then(|| all.iter().find(is_other))?
        };
        let rest = all.iter().filter(|party| other(party, Peer::Package, Peer::Host).is_none());
        let merge = |party: &Self| match other(party, Peer::Host, Peer::Package) {
            Some(Self { details, dropped, .. }) => {
                Self { details: details.clone(), dropped: *dropped, ..party.clone() }
            }
            None => party.clone(),
        };
        rest.map(merge).collect()
    }

    /// An answer that arrives after a raise tells the party nothing.
    fn add(&mut self, taint: Label, counts: &Counts) {
        let [first, last] = [counts.first, counts.last].map(words::timestamp);
        (self.first, self.last) = (self.first.min(first), self.last.max(last));
        self.times.extend([first, last]);
        self.traffic += counts.traffic;
        if counts.traffic.calls > 0 || counts.traffic.sent > 0 {
            self.taint = self.taint.join(taint);
        }
    }

    pub fn shown_name(&self) -> &str {
        if self.name.is_empty() { "(names dropped)" } else { &self.name }
    }

    /// What it is, and what one call to it is.
    pub fn nouns(&self) -> (&'static str, &'static str) {
        match self.kind {
            Peer::Host if !self.details.is_empty() => ("registry", "request"),
            Peer::Host => ("host", "request"),
            Peer::Socket => ("socket", "connection"),
            Peer::Package => ("registry", "download"),
            Peer::Fetch => ("git remote", "fetch"),
            Peer::Push => ("git remote", "push"),
            Peer::Signature => ("signing key", "signature"),
            Peer::Mcp => ("MCP server", "call"),
            Peer::Channel => ("channel", "message"),
        }
    }

    pub fn calls(&self) -> String {
        words::counted(self.traffic.calls, self.nouns().1)
    }

    /// Such as `3 requests, 1.2 kB sent, 40 B received`.
    pub fn amount(&self) -> String {
        let bytes = [(self.traffic.sent, "sent"), (self.traffic.received, "received")];
        let bytes = bytes.into_iter().filter(|(count, _)| *count > 0);
        bytes.fold(self.calls(), |text, (count, way)| {
            format!("{text}, {} {way}", words::bytes(count))
        })
    }

    /// The first `limit` details, and how many more there are.
    pub fn listed_details(&self, limit: usize) -> String {
        let named = self.details.iter().take(limit).map(|(detail, traffic)| match traffic.calls {
            0 | 1 => detail.clone(),
            calls => format!("{detail} ({})", words::number(calls)),
        });
        let dropped = if self.name.is_empty() { 0 } else { self.dropped };
        let more = self.details.len().saturating_sub(limit) as u64 + dropped;
        let more = (more > 0).then(|| format!("{} more", words::number(more)));
        Vec::from_iter(named.chain(more)).join(", ")
    }
}
