//! Where a request is sent, and which redirects the gate follows.

use http::{HeaderValue, Uri};
use iri_string::types::{UriAbsoluteStr, UriReferenceStr};

use crate::decide::level::Level;
use crate::decide::monitor::gate::Target;
use crate::decide::policy::{ListedHost, Policy};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub target: Target,
    pub is_tls: bool,
}

impl Origin {
    /// The value of `Host`.
    pub fn authority(&self) -> String {
        let authority = self.target.to_string();
        authority
            .strip_suffix(if self.is_tls { ":443" } else { ":80" })
            .unwrap_or(&authority)
            .to_owned()
    }

    /// The rule that keeps a request for a provider or a private registry from going here, if there is
    /// one. The session chooses the port and whether a request is encrypted, so only the host's entry can
    /// allow more than HTTPS. For a request with no key, naming a port that is not TLS's own is enough.
    pub fn rule_against(&self, host: &ListedHost, has_key: bool) -> Option<&'static str> {
        let port = self.target.port();
        if host.pattern.port().is_none() {
            return (!self.is_tls || port != 443).then_some(
                "this goes only over HTTPS to port 443, unless the host is listed with its port",
            );
        }
        let may_be_plain =
            self.target.is_loopback() || host.plain_http || port == 80 || (!has_key && port != 443);
        (!self.is_tls && !may_be_plain).then_some(
            "this goes to this port only over HTTPS, unless the host's entry has `plain_http: true`",
        )
    }
}

/// Where the answer to a request for `path` leads, or the rule that forbids going there.
pub fn redirect(
    policy: &Policy,
    from: &Origin,
    path: &Uri,
    location: &HeaderValue,
) -> Result<(Origin, Uri), String> {
    let parse = || {
        let scheme = if from.is_tls { "https" } else { "http" };
        let base = format!("{scheme}://{}{path}", from.target);
        let reference = UriReferenceStr::new(location.to_str().ok()?).ok()?;
        let url: Uri =
            reference.resolve_against(UriAbsoluteStr::new(&base).ok()?).to_string().parse().ok()?;
        let is_tls = url.scheme_str()? == "https";
        let target =
            Target::new(url.host()?, url.port_u16().unwrap_or(if is_tls { 443 } else { 80 }))
                .ok()?;
        let path = Uri::from(url.path_and_query()?.clone());
        (is_tls || url.scheme_str()? == scheme).then_some((Origin { target, is_tls }, path))
    };
    let (origin, path) =
        parse().ok_or("the host redirects to no usable URL, or from https to http")?;
    let host = policy.host(origin.target.host(), origin.target.port());
    // The answer is judged as the first host's, so it must come from one whose answers raise nothing.
    let raises_nothing =
        host.listed.map_or(host.level == Some(Level::Public), |it| it.key.is_none());
    if raises_nothing || origin.target == from.target {
        Ok((origin, path))
    } else {
        Err(format!("the host redirects to {}: {}", origin.target, host.rule))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decide::policy::HostPattern;

    fn origin(host: &str, port: u16, is_tls: bool) -> Origin {
        Origin { target: Target::new(host, port).unwrap(), is_tls }
    }

    #[test]
    fn a_redirect_is_followed_unless_it_drops_tls_or_leads_to_a_denied_or_higher_host() {
        let mut builder = Policy::builder(Level::Internal, "/home/a");
        builder.gates().denylist.push(HostPattern::new("denied.example", None, "denied".into()));
        builder
            .gates()
            .domains
            .push((HostPattern::new("wiki.example", None, "wiki".into()), Level::Internal));
        let policy = builder.build();
        for (is_tls, location, expected) in [
            (true, "c?d=1#e", Some("a.example true /b/c?d=1")),
            (true, "//cdn.example:8443/x", Some("cdn.example:8443 true /x")),
            (false, "https://cdn.example/x", Some("cdn.example true /x")),
            (false, "http://cdn.example/x", Some("cdn.example false /x")),
            (true, "http://cdn.example/x", None),
            (false, "ftp://cdn.example/x", None),
            (true, "https://denied.example/x", None),
            (true, "https://wiki.example/x", None),
        ] {
            let (from, path) = (origin("a.example", 443, is_tls), Uri::from_static("/b/a"));
            let found = redirect(&policy, &from, &path, &HeaderValue::from_static(location));
            let found = found.map(|(to, path)| format!("{} {} {path}", to.authority(), to.is_tls));
            assert_eq!(found.ok().as_deref(), expected, "{location}");
        }
    }

    #[test]
    fn a_credential_goes_to_another_port_or_in_the_clear_only_where_the_owner_said() {
        for (name, named_port, port, is_tls, allowed) in [
            ("a.example", None, 443, true, true),
            ("a.example", None, 80, false, false),
            ("a.example", None, 443, false, false),
            ("a.example", Some(443), 443, false, false),
            ("a.example", Some(4000), 4000, false, false),
            ("a.example", Some(80), 80, false, true),
            ("a.example", None, 8443, true, false),
            ("a.example", Some(8443), 8443, true, true),
            ("localhost", None, 80, false, false),
            ("localhost", Some(80), 80, false, true),
            ("localhost", Some(443), 443, false, true),
            ("a.example", Some(443), 443, true, true),
        ] {
            let host =
                ListedHost::new(HostPattern::new(name, named_port, String::new()), Level::Public);
            let allows = |host| origin(name, port, is_tls).rule_against(host, true).is_none();
            let without_key = origin(name, port, is_tls).rule_against(&host, false).is_none();
            assert_eq!(without_key, allowed || named_port == Some(4000), "{name} {port}");
            assert_eq!(allows(&host), allowed, "{name} {port}");
            let plain = ListedHost { plain_http: true, ..host.clone() };
            assert_eq!(allows(&plain), allowed || named_port.is_some(), "{name} {port}");
        }
    }
}
