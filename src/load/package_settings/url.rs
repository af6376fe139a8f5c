//! A repository's URL, as tools' settings write it.

use std::fmt;

use crate::decide::monitor::gate::Target;

/// It has no login, query or fragment, and is safe between quotes in any file of settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::load) struct Url {
    is_https: bool,
    pub target: Target,
    pub path: String,
}

impl Url {
    pub fn parse(written: &str) -> Option<Self> {
        let written = written.trim().trim_matches(['"', '\'']);
        let uri: http::Uri = without_logins(written).parse().ok()?;
        let is_https = uri.scheme_str().filter(|it| matches!(*it, "http" | "https"))? == "https";
        let port = uri.port_u16().unwrap_or(if is_https { 443 } else { 80 });
        let target = Target::new(uri.host()?, port).ok()?;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~@+%".contains(&byte);
        uri.path().bytes().all(is_plain).then(|| Self { is_https, target, path: uri.path().into() })
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, usual_port) = if self.is_https { ("https", ":443") } else { ("http", ":80") };
        let target = self.target.to_string();
        write!(f, "{scheme}://{}{}", target.strip_suffix(usual_port).unwrap_or(&target), self.path)
    }
}

/// The text with the `user:password@` taken out of each URL in it.
pub(super) fn without_logins(text: &str) -> String {
    let parts = text.split("://").enumerate().map(|(index, part)| {
        let end = part.find(|c: char| c == '/' || c.is_whitespace()).unwrap_or(part.len());
        part[..end].rfind('@').filter(|_| index > 0).map_or(part, |at| &part[at + 1..])
    });
    parts.collect::<Vec<_>>().join("://")
}

/// The same for the value of `GOPROXY`, whose URLs need no scheme.
pub(super) fn proxies_without_logins(list: &str) -> String {
    let stripped = |proxy: &str| match proxy.contains("://") {
        true => without_logins(proxy),
        false => without_logins(&format!("://{proxy}")).split_off("://".len()),
    };
    list.split_inclusive([',', '|']).map(stripped).collect()
}
