//! The sections for MCP servers, channels, hosts and variables.

use std::collections::BTreeMap;
use std::net::Ipv6Addr;

use super::Loader;
use super::sections::{Others, Sections, entries, items, keys};
use super::yaml::{Fault, Field};
use crate::decide::level::Level;
use crate::decide::policy::{Channel, HostPattern, McpServer, Rule, Transport};
use crate::decide::secret::shell;
use crate::os::text::printable;

type Classified = Vec<(HostPattern, Level)>;

impl Loader<'_> {
    pub(super) fn add_gates(&mut self, sections: &Sections<'_>) -> Result<(), Fault> {
        for entry in &sections.mcp_servers {
            let server = self.server(entry)?;
            if self.builder.gates().mcp_servers.insert(entry.key.to_owned(), server).is_some() {
                return Err(
                    entry.fault("both mcp_servers and mcp.servers have this server; keep one")
                );
            }
        }
        for entry in &sections.channels {
            let channel = self.channel(entry)?;
            self.builder.gates().channels.insert(entry.key.to_owned(), channel);
        }
        sections.deliver.iter().try_for_each(|entry| self.add_delivery(entry))?;
        sections.sockets.iter().try_for_each(|entry| self.add_socket(entry))?;
        sections.env.iter().try_for_each(|entry| self.add_variable(entry))?;

        let list = |name: &str, items: &[Field<'_>]| -> Result<Vec<_>, Fault> {
            items.iter().map(|item| self.host(item, item.text()?, &name)).collect()
        };
        let allowlist = list("in web.domains.allowlist", &sections.allowlist)?;
        let denylist = list("in web.domains.denylist", &sections.denylist)?;
        let domains = self.classified(&sections.domains, |item| {
            match keys(Some(item), ["pattern", "classification"], Others::Ignored)? {
                [Some(pattern), Some(level)] => Ok((pattern.text()?, level.level()?)),
                _ => Err(item.fault("each entry needs a `pattern` and a `classification`")),
            }
        })?;
        let hosts = self.listed_hosts(&sections.hosts)?;
        let tables = self.builder.gates();
        (tables.allowlist, tables.denylist) = (allowlist, denylist);
        (tables.domains, tables.hosts) = (domains, hosts);
        Ok(())
    }

    fn server(&mut self, entry: &Field<'_>) -> Result<McpServer, Fault> {
        let names = ["command", "args", "env", "url", "classification", "enabled"];
        let [command, args, env, url, level, enabled] = keys(Some(entry), names, Others::Ignored)?;
        let is_untrusted = |level: &Field<'_>| {
            level.text().is_ok_and(|text| text.eq_ignore_ascii_case("UNTRUSTED"))
        };
        let level =
            level.filter(|level| !is_untrusted(level)).map(|level| level.level()).transpose()?;
        let env = table(env, |value| {
            Ok(value.clone().stated().map_or(Ok(""), |value| value.text())?.to_owned())
        })?;
        let transport = match (command, url) {
            (Some(_), Some(url)) => return Err(url.fault("give `command` or `url`, not both")),
            (Some(command), None) => {
                let mut command = self.command(&command, &items(args)?)?;
                for (name, value) in &env {
                    self.freeze_search_path(name, value, &mut command);
                }
                Some(Transport::Stdio(command))
            }
            (None, Some(url)) => Some(Transport::Url(url.text()?.to_owned())),
            (None, None) => None,
        };
        Ok(McpServer {
            level,
            enabled: enabled.map_or(Ok(true), |enabled| enabled.flag())?,
            transport,
            is_shared: false,
            env,
            rule: self.describe(
                entry,
                "MCP server",
                entry.key,
                &level.map_or("UNTRUSTED", Level::name),
            ),
        })
    }

    fn channel(&self, entry: &Field<'_>) -> Result<Channel, Fault> {
        let [level, recipients] =
            keys(Some(entry), ["classification", "user_classifications"], Others::Ignored)?;
        let level = level.map_or(Ok(Level::Public), |level| level.level())?;
        Ok(Channel {
            level,
            recipients: table(recipients, Field::level)?,
            deliver: None,
            is_shared: false,
            rule: self.describe(entry, "channel", entry.key, &level),
        })
    }

    /// A channel that only `taintfs.deliver` names is PUBLIC.
    fn add_delivery(&mut self, entry: &Field<'_>) -> Result<(), Fault> {
        let words = entry.items()?;
        let (program, args) =
            words.split_first().ok_or_else(|| entry.fault("the command is empty"))?;
        let command = self.command(program, args)?;
        let unlisted = Channel {
            level: Level::Public,
            recipients: BTreeMap::new(),
            deliver: None,
            is_shared: false,
            rule: self.describe(entry, "channel", entry.key, &Level::Public),
        };
        let channels = &mut self.builder.gates().channels;
        channels.entry(entry.key.to_owned()).or_insert(unlisted).deliver = Some(command);
        Ok(())
    }

    fn add_variable(&mut self, entry: &Field<'_>) -> Result<(), Fault> {
        if !shell::is_name(entry.key.as_bytes()) {
            return Err(entry.fault("write one variable's whole name, such as NPM_TOKEN"));
        }
        let rule = Rule::new(entry.key, entry.level()?, self.origin(entry));
        self.builder.environment().variables.insert(entry.key.into(), rule);
        Ok(())
    }

    pub(super) fn classified<'d>(
        &self,
        fields: &[Field<'d>],
        read: impl Fn(&Field<'d>) -> Result<(&'d str, Level), Fault>,
    ) -> Result<Classified, Fault> {
        let mut seen = BTreeMap::new();
        let one = |field| {
            let (written, level) = read(field)?;
            let pattern = self.host(field, written, &level)?;
            match seen.insert((pattern.host().to_owned(), pattern.port()), (level, field.line())) {
                Some((other, line)) if other != level => Err(field
                    .fault(format!("two levels for one host: line {line} has {other}; keep one"))),
                _ => Ok((pattern, level)),
            }
        };
        fields.iter().map(one).collect()
    }

    pub(super) fn host(
        &self,
        field: &Field<'_>,
        written: &str,
        verdict: &dyn std::fmt::Display,
    ) -> Result<HostPattern, Fault> {
        let (host, port) = host_and_port(written).ok_or_else(|| {
            field.fault(format!(
                "\"{}\" is no host; write it in ASCII, with no scheme or path, \
                 like \"api.example.com\", \"*.example.com\" or \"localhost:8080\"",
                printable(written)
            ))
        })?;
        Ok(HostPattern::new(host, port, self.describe(field, "host", written, verdict)))
    }

    pub(super) fn describe(
        &self,
        field: &Field<'_>,
        kind: &str,
        name: &str,
        verdict: &dyn std::fmt::Display,
    ) -> String {
        format!("{kind} \"{}\": {verdict}{}", printable(name), self.origin(field))
    }
}

fn table<'d, V>(
    mapping: Option<Field<'d>>,
    value: impl Fn(&Field<'d>) -> Result<V, Fault>,
) -> Result<BTreeMap<String, V>, Fault> {
    entries(mapping)?.iter().map(|entry| Ok((entry.key.to_owned(), value(entry)?))).collect()
}

fn host_and_port(written: &str) -> Option<(&str, Option<u16>)> {
    let is_ipv6 = |host: &str| host.trim_matches(['[', ']']).parse::<Ipv6Addr>().is_ok();
    let is_name = |host: &str| {
        host.starts_with(|first| first != '.')
            && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.*".contains(c))
    };
    let (host, port) = match written.rsplit_once(':').filter(|_| !is_ipv6(written)) {
        Some((host, port)) => (host, Some(port.parse().ok()?)),
        None => (written, None),
    };
    (is_name(host) || is_ipv6(host)).then_some((host, port))
}
