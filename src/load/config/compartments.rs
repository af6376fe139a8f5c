//! `taintfs.compartments` and `taintfs.shared`.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Loader;
use super::yaml::{Fault, Field};
use crate::decide::label::Compartments;

impl Loader<'_> {
    pub(super) fn add_compartments(&mut self, item: &Field<'_>) -> Result<(), Fault> {
        let written = item.text()?.trim_end_matches('/');
        if written.ends_with("/**") {
            return Err(item.fault("end it with `/*` to make each child a compartment, or with its name to make it one"));
        }
        let parent = written.strip_suffix("/*");
        let place = self.place(item, parent.unwrap_or(written))?;
        if self.home.starts_with(&place.path) {
            return Err(item.fault("home cannot be a compartment or lie in one; name a directory in it, as in \"~/clients/*\""));
        }
        if parent.is_none() {
            let named = self.absolute(written);
            let name = named.file_name().or(place.path.file_name()).unwrap_or_default();
            self.builder.add_compartments(&place, Compartments::named(name.as_bytes()));
            return Ok(());
        }
        self.builder.add_compartment_parent(&place);
        Ok(())
    }

    /// A client that a symlink keeps on another disk is still that client.
    pub(super) fn add_linked_compartments(&mut self, item: &Field<'_>) -> Result<(), Fault> {
        let Some(parent) = item.text()?.trim_end_matches('/').strip_suffix("/*") else {
            return Ok(());
        };
        let place = self.place(item, parent)?;
        let links = self
            .resolver
            .links(&place.path)
            .map_err(|error| item.fault(format!("cannot list it: {error}")))?;
        links.iter().try_for_each(|link| self.add_linked_compartment(item, link))
    }

    fn add_linked_compartment(&mut self, item: &Field<'_>, link: &Path) -> Result<(), Fault> {
        let place = self.resolver.resolve(link).map_err(|stuck| item.fault(stuck))?;
        let name = Compartments::named(link.file_name().unwrap_or_default().as_bytes());
        // A link such as `current -> acme` is another name for a compartment, and not a second one.
        let of = |path: &Path| self.builder.policy().classify(path).compartments;
        let is_beside = link.parent().is_some_and(|dir| place.path.starts_with(dir));
        let is_alias = place.path.parent().is_some_and(|dir| of(dir) != of(&place.path))
            || (is_beside && !of(&place.path).is_empty());
        if !is_alias && !self.home.starts_with(&place.path) {
            self.builder.add_compartments(&place, name);
        } else {
            self.builder.freeze_links(&place);
        }
        Ok(())
    }

    /// Call it once the gates are there.
    pub(super) fn add_shared(&mut self, item: &Field<'_>) -> Result<(), Fault> {
        let unknown = |what: &str| item.fault(format!("the policy has no {what} of that name"));
        match item.text()?.split_once(':').map(|(kind, name)| (kind, name.trim())) {
            Some(("mcp", name)) => {
                self.builder
                    .gates()
                    .mcp_servers
                    .get_mut(name)
                    .ok_or_else(|| unknown("MCP server"))?
                    .is_shared = true;
            }
            Some(("channel", name)) => {
                self.builder
                    .gates()
                    .channels
                    .get_mut(name)
                    .ok_or_else(|| unknown("channel"))?
                    .is_shared = true;
            }
            Some(("socket", path)) => {
                let path = self.place(item, path)?.path;
                self.builder
                    .gates()
                    .sockets
                    .get_mut(&path)
                    .ok_or_else(|| unknown("socket"))?
                    .is_shared = true;
            }
            Some(("host", name)) => {
                let pattern = self.host(item, name, &"in taintfs.shared")?;
                self.builder.gates().shared_hosts.push(pattern);
            }
            _ => {
                return Err(item.fault(
                    "write \"mcp:NAME\", \"channel:NAME\", \"host:NAME\" or \"socket:PATH\", with the quotes",
                ));
            }
        }
        Ok(())
    }
}
