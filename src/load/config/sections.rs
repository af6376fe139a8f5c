//! Which keys a policy may hold. A misspelt key must not silently leave something unprotected.

use super::yaml::{Fault, Field, Node};

/// The parts of a document that taintfs reads.
#[derive(Default)]
pub(super) struct Sections<'d> {
    pub default: Option<Field<'d>>,
    pub paths: Vec<Field<'d>>,
    pub mcp_servers: Vec<Field<'d>>,
    pub channels: Vec<Field<'d>>,
    pub allowlist: Vec<Field<'d>>,
    pub denylist: Vec<Field<'d>>,
    pub domains: Vec<Field<'d>>,
    pub private: Vec<Field<'d>>,
    pub writable: Vec<Field<'d>>,
    pub hosts: Vec<Field<'d>>,
    pub deliver: Vec<Field<'d>>,
    pub env: Vec<Field<'d>>,
    pub compartments: Vec<Field<'d>>,
    pub acknowledged: Vec<Field<'d>>,
    pub shared: Vec<Field<'d>>,
    pub remotes: Vec<Field<'d>>,
    pub sockets: Vec<Field<'d>>,
}

/// What becomes of a key that taintfs does not read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Others {
    Refused,
    /// It may be Triggerfish's, so it is ignored unless it is a near miss of one of ours.
    Ignored,
}

const FILESYSTEM: [&str; 2] = ["default", "paths"];
const TAINTFS: [&str; 10] = [
    "private",
    "writable",
    "hosts",
    "deliver",
    "compartments",
    "env",
    "acknowledged",
    "shared",
    "remotes",
    "sockets",
];
const DOMAINS: [&str; 3] = ["allowlist", "denylist", "classifications"];

pub(super) fn split<'d>(document: &'d Node<'d>) -> Result<Sections<'d>, Fault> {
    let document = Field::document(document);
    refuse_strays(&document, "filesystem", &FILESYSTEM)?;
    // A file may use the later names for its own ends. Overlooking one allows nothing.
    refuse_strays(&document, "taintfs", &TAINTFS[..5])?;
    refuse_strays(&document, "web", &["domains"])?;
    refuse_strays(&document, "web.domains", &DOMAINS[..2])?;
    let names = ["filesystem", "mcp_servers", "mcp.servers", "mcp", "channels", "web", "taintfs"];
    let [filesystem, mcp_servers, dotted, mcp, channels, web, taintfs] =
        keys(Some(&document), names, Others::Ignored)?;

    let [default, paths] = keys(filesystem.as_ref(), FILESYSTEM, Others::Refused)?;
    let [
        private,
        writable,
        hosts,
        deliver,
        compartments,
        env,
        acknowledged,
        shared,
        remotes,
        sockets,
    ] = keys(taintfs.as_ref(), TAINTFS, Others::Refused)?;
    let [nested] = keys(mcp.as_ref(), ["servers"], Others::Ignored)?;
    web.iter().try_for_each(|web| refuse_strays(web, "web.domains", &DOMAINS))?;
    let [domains] = keys(web.as_ref(), ["domains"], Others::Ignored)?;
    let [allowlist, denylist, domains] = keys(domains.as_ref(), DOMAINS, Others::Ignored)?;
    Ok(Sections {
        default,
        paths: entries(paths)?,
        mcp_servers: [entries(mcp_servers)?, entries(dotted)?, entries(nested)?].concat(),
        channels: entries(channels)?,
        allowlist: items(allowlist)?,
        denylist: items(denylist)?,
        domains: items(domains)?,
        private: items(private)?,
        writable: items(writable)?,
        hosts: entries(hosts)?,
        deliver: entries(deliver)?,
        env: entries(env)?,
        compartments: items(compartments)?,
        acknowledged: items(acknowledged)?,
        shared: items(shared)?,
        remotes: entries(remotes)?,
        sockets: entries(sockets)?,
    })
}

pub(super) fn entries(field: Option<Field<'_>>) -> Result<Vec<Field<'_>>, Fault> {
    field.map_or(Ok(Vec::new()), |field| field.entries())
}

pub(super) fn items(field: Option<Field<'_>>) -> Result<Vec<Field<'_>>, Fault> {
    field.map_or(Ok(Vec::new()), |field| field.items())
}

/// The value of each of `names` in a mapping. A key with no value counts as absent.
pub(super) fn keys<'d, const N: usize>(
    mapping: Option<&Field<'d>>,
    names: [&str; N],
    others: Others,
) -> Result<[Option<Field<'d>>; N], Fault> {
    let mut values = [const { None }; N];
    for entry in entries(mapping.cloned())? {
        if let Some((_, value)) =
            names.iter().zip(&mut values).find(|(name, _)| **name == entry.key)
        {
            *value = entry.stated();
        } else if let Some(name) = names.iter().find(|name| is_near(entry.key, name)) {
            return Err(entry.fault(format!("unknown key; did you mean `{name}`?")));
        } else if others == Others::Refused {
            return Err(entry.fault(format!("unknown key; the keys here are {}", names.join(", "))));
        }
    }
    Ok(values)
}

/// Refuses keys that belong under `section` and have lost their indentation.
fn refuse_strays(mapping: &Field<'_>, section: &str, names: &[&str]) -> Result<(), Fault> {
    let is_rule = |key: &str| section == "filesystem" && (key.contains('/') || key == "~");
    match mapping.entries()?.iter().find(|entry| names.contains(&entry.key) || is_rule(entry.key)) {
        Some(stray) => Err(stray.fault(format!("this belongs under `{section}`; indent it"))),
        None => Ok(()),
    }
}

/// Whether `key` is `name` but for case, punctuation and a slip or two.
fn is_near(key: &str, name: &str) -> bool {
    let letters = |text: &str| -> String {
        text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
    };
    let (key, name) = (letters(key), letters(name));
    let slips = if name.len() <= 4 { 1 } else { 2 };
    key.chars().count().abs_diff(name.len()) <= slips && strsim::osa_distance(&key, &name) <= slips
}
