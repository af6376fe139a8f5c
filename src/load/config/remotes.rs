//! The entries of `taintfs.remotes`: a level, or a mapping that also gives a compartment.

use std::collections::BTreeMap;
use std::fmt::Display;

use super::Loader;
use super::sections::{Others, keys};
use super::yaml::{Fault, Field};
use crate::decide::label::{Compartments, Label};
use crate::decide::policy::{Remote, RemoteUrl, Scheme};

impl Loader<'_> {
    pub(super) fn add_remotes(&mut self, entries: &[Field<'_>]) -> Result<(), Fault> {
        let mut seen: BTreeMap<_, Vec<(RemoteUrl, Label, _)>> = BTreeMap::new();
        for entry in entries {
            let (url, label) = (url(entry)?, label(entry)?);
            let alike = seen.entry(url.repository()).or_default();
            let differs = |(other, its, _): &&(RemoteUrl, Label, _)| {
                *its != label && other.is_same_repository(&url)
            };
            if let Some((_, other, line)) = alike.iter().find(differs) {
                let problem = format!("two labels for one repository: line {line} has {other}");
                return Err(entry.fault(format!("{problem}; keep one")));
            }
            alike.push((url.clone(), label, entry.line()));
            let rule = format!("remote \"{url}\": {label}{}", self.origin(entry));
            self.builder.add_remote(Remote { written: entry.key.to_owned(), url, label, rule });
        }
        Ok(())
    }
}

fn url(entry: &Field<'_>) -> Result<RemoteUrl, Fault> {
    // An entry's own message repeats its key, which here may hold a password.
    let fault = |problem: &dyn Display| Fault {
        line: entry.line(),
        message: format!("taintfs.remotes: {problem}"),
    };
    let url: RemoteUrl = entry.key.parse().map_err(|error| fault(&error))?;
    if url.has_password {
        return Err(fault(&"take the password out, and give it to git's credential helper"));
    }
    if url.scheme == Scheme::Git {
        return Err(fault(&"the git:// protocol has no login; write the https or ssh URL"));
    }
    Ok(url)
}

fn label(entry: &Field<'_>) -> Result<Label, Fault> {
    if !entry.entries().is_ok_and(|entries| !entries.is_empty()) {
        return Ok(entry.level()?.into());
    }
    let [level, compartment] = keys(Some(entry), ["level", "compartment"], Others::Refused)?;
    let level = level.ok_or_else(|| entry.fault("the remote needs a `level`"))?.level()?;
    // A project in nested compartments has several.
    let names = compartment.map(|field| field.items().unwrap_or_else(|_| vec![field]));
    let mut compartments = Compartments::NONE;
    for field in names.unwrap_or_default() {
        let name = field.text()?;
        if name.is_empty() || name == "*" || name.contains('/') {
            return Err(field.fault("write the name of the compartment's directory, such as acme"));
        }
        compartments = compartments.union(Compartments::named(name.as_bytes()));
    }
    Ok(Label { level, compartments })
}
