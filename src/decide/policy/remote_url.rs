//! The URL of a git repository on another machine. See "GIT URLS" in git-fetch(1).

use std::fmt;
use std::net::Ipv6Addr;
use std::str::FromStr;

use percent_encoding::percent_decode_str;

use super::host_pattern::canonical_host;

const MAX_LENGTH: usize = 2048;
/// Forges whose repositories have the same name in any letter case.
const CASELESS_HOSTS: [&str; 4] = ["github.com", "gitlab.com", "bitbucket.org", "codeberg.org"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Ssh,
    Https,
    Http,
    Git,
}

impl Scheme {
    const ALL: [Self; 4] = [Self::Ssh, Self::Https, Self::Http, Self::Git];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Ssh => "ssh",
            Self::Https => "https",
            Self::Http => "http",
            Self::Git => "git",
        }
    }

    const fn usual_port(self) -> u16 {
        match self {
            Self::Ssh => 22,
            Self::Https => 443,
            Self::Http => 80,
            Self::Git => 9418,
        }
    }
}

/// No part of it can be taken for an option, a quote or a second host. It prints without a login, which
/// over HTTP may be a token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RemoteUrl {
    pub scheme: Scheme,
    pub user: Option<String>,
    /// The password itself is not kept.
    pub has_password: bool,
    /// As written, less the brackets of an IPv6 address.
    pub host: String,
    pub port: Option<u16>,
    /// As the server gets it. Over ssh, one that does not start with `/` starts at a home directory.
    pub path: String,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "write a repository's whole URL, like \"git@github.com:acme/app.git\" or \
     \"https://github.com/acme/app.git\""
)]
pub struct BadUrl;

impl FromStr for RemoteUrl {
    type Err = BadUrl;

    fn from_str(text: &str) -> Result<Self, BadUrl> {
        let url = match text.split_once("://") {
            _ if text.len() > MAX_LENGTH => None,
            Some((scheme, rest)) => with_scheme(scheme, rest),
            None => like_scp(text),
        };
        url.filter(Self::is_plain).ok_or(BadUrl)
    }
}

fn with_scheme(scheme: &str, rest: &str) -> Option<RemoteUrl> {
    let name = if matches!(scheme, "git+ssh" | "ssh+git") { "ssh" } else { scheme };
    let scheme = Scheme::ALL.into_iter().find(|known| known.name() == name)?;
    let (authority, path) = rest.split_at(rest.find('/')?);
    let (login, place) = split_login(authority);
    let (host, port) = split_host(place)?;
    let port = match port {
        Some(digits) if digits.starts_with('+') => return None,
        Some(digits) => Some(digits.parse().ok()?),
        None => None,
    };
    let path = match scheme {
        Scheme::Ssh => {
            let path = percent_decode_str(path).decode_utf8().ok()?;
            path.strip_prefix("/~").map_or_else(|| path.to_string(), |rest| format!("~{rest}"))
        }
        _ => path.to_owned(),
    };
    let user = login.map(|login| login.split(':').next().unwrap_or_default().to_owned());
    let has_password = login.is_some_and(|login| login.contains(':'));
    let is_ambiguous = login.is_some_and(|login| login.contains(['?', '#', '\\']));
    (!is_ambiguous).then(|| RemoteUrl { scheme, user, has_password, host: host.into(), port, path })
}

fn like_scp(text: &str) -> Option<RemoteUrl> {
    let (login, _) = split_login(&text[..text.find([':', '['])?]);
    let (host, path) = split_host(&text[login.map_or(0, |login| login.len() + 1)..])?;
    Some(RemoteUrl {
        scheme: Scheme::Ssh,
        user: login.map(str::to_owned),
        has_password: false,
        host: host.into(),
        port: None,
        path: path?.into(),
    })
}

fn split_login(authority: &str) -> (Option<&str>, &str) {
    authority.split_once('@').map_or((None, authority), |(login, place)| (Some(login), place))
}

/// The host, and what follows its colon.
fn split_host(text: &str) -> Option<(&str, Option<&str>)> {
    let Some(bracketed) = text.strip_prefix('[') else {
        return Some(text.split_once(':').map_or((text, None), |(host, rest)| (host, Some(rest))));
    };
    let (address, rest) = bracketed.split_once(']')?;
    address.parse::<Ipv6Addr>().ok()?;
    Some((address, if rest.is_empty() { None } else { Some(rest.strip_prefix(':')?) }))
}

impl RemoteUrl {
    fn is_plain(&self) -> bool {
        let is_word = |text: &str, more: &str| {
            !text.is_empty()
                && !text.starts_with('-')
                && text.chars().all(|letter| letter.is_alphanumeric() || more.contains(letter))
        };
        let (in_user, in_path) = match self.scheme {
            Scheme::Ssh => ("._-+", "._-/~+@=, "),
            _ => ("._-+%", "._-/~+@=,%"),
        };
        let path = percent_decode_str(&self.path).decode_utf8_lossy();
        self.user.as_ref().is_none_or(|user| user.is_ascii() && is_word(user, in_user))
            && self.host.is_ascii()
            && is_word(&self.host, "._-:")
            && is_word(&self.path, in_path)
            && !path.trim_matches('/').is_empty()
            && !path.split('/').any(|name| name == "..")
    }

    pub fn port_or_usual(&self) -> u16 {
        self.port.unwrap_or(self.scheme.usual_port())
    }

    /// The host and the path, in one spelling for every way to reach the repository.
    pub fn repository(&self) -> (String, String) {
        let host = canonical_host(&self.host);
        let path = percent_decode_str(&self.path).decode_utf8_lossy();
        let path = path.strip_prefix("~/").unwrap_or(&path).trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path).trim_end_matches('/');
        let (host, path) = match host.as_str() {
            "ssh.github.com" => ("github.com", path.to_owned()),
            "altssh.gitlab.com" => ("gitlab.com", path.to_owned()),
            "ssh.dev.azure.com" => ("dev.azure.com", path.trim_start_matches("v3/").to_owned()),
            "dev.azure.com" => ("dev.azure.com", path.replacen("/_git/", "/", 1)),
            host => (host, path.to_owned()),
        };
        (host.to_owned(), if CASELESS_HOSTS.contains(&host) { path.to_lowercase() } else { path })
    }

    /// Whether people would take the two for one repository. Two ports of one protocol are two
    /// servers, and two ssh users have a home directory each.
    pub fn is_same_repository(&self, other: &Self) -> bool {
        let is_same_way = self.scheme == other.scheme
            && canonical_host(&self.host) == canonical_host(&other.host);
        let users = self.user.as_ref().zip(other.user.as_ref());
        let is_elsewhere = self.port_or_usual() != other.port_or_usual()
            || (self.scheme == Scheme::Ssh && users.is_some_and(|(one, other)| one != other));
        self.repository() == other.repository() && !(is_same_way && is_elsewhere)
    }

    /// Whether git, left to itself, would reach the repository of `listed` by this URL and no other
    /// party's server or account: it differs only as a forge's own spellings do.
    pub fn leads_to(&self, listed: &Self) -> bool {
        let is_forges = |url: &Self| {
            url.port_or_usual() == url.scheme.usual_port()
                && match url.scheme {
                    Scheme::Ssh => url.user.as_deref() == Some("git"),
                    scheme => scheme == Scheme::Https,
                }
        };
        let way = |url: &Self| {
            let user = url.user.clone().filter(|_| url.scheme == Scheme::Ssh);
            (url.scheme, user, url.port_or_usual(), url.path.starts_with('/'))
        };
        self.is_same_repository(listed)
            && (way(self) == way(listed) || (is_forges(self) && is_forges(listed)))
    }
}

impl fmt::Display for RemoteUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { scheme, user, host, port, path, .. } = self;
        let user = user.as_ref().filter(|_| *scheme == Scheme::Ssh);
        let user = user.map(|user| format!("{user}@")).unwrap_or_default();
        let host = if host.contains(':') { &format!("[{host}]") } else { host };
        let slash = if path.starts_with('/') { "" } else { "/" };
        match port {
            None if !slash.is_empty() => write!(f, "{user}{host}:{path}"),
            None => write!(f, "{}://{user}{host}{path}", scheme.name()),
            Some(port) => write!(f, "{}://{user}{host}:{port}{slash}{path}", scheme.name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn url(text: &str) -> RemoteUrl {
        text.parse().expect(text)
    }

    #[test]
    fn the_usual_spellings_are_one_repository() {
        let listed = url("git@github.com:acme/app.git");
        for text in [
            "git@github.com:acme/app",
            "git@GitHub.com:/Acme/App.git/",
            "ssh://git@github.com:22/acme/app.git",
            "git+ssh://git@github.com/acme/%61pp",
            "https://github.com/acme/app",
            "https://ann@github.com:443/acme/app.git",
        ] {
            assert!(url(text).is_same_repository(&listed) && url(text).leads_to(&listed), "{text}");
        }
        let azure = url("git@ssh.dev.azure.com:v3/acme/web/app");
        assert!(url("https://acme@dev.azure.com/acme/web/_git/app").leads_to(&azure));
    }

    #[test]
    fn another_path_host_port_or_account_is_another_repository() {
        let listed = url("git@forge.example:acme/app.git");
        for text in [
            "git@forge.example:acme/app2",
            "git@forge.example:acme/App",
            "git@forge.example:acme/app/x",
            "git@forge.example.org:acme/app",
            "eve@forge.example:acme/app",
            "ssh://git@forge.example:2222/acme/app",
        ] {
            assert!(!url(text).is_same_repository(&listed), "{text}");
        }
        for text in ["http://forge.example/acme/app", "https://forge.example:8443/acme/app"] {
            assert!(
                url(text).is_same_repository(&listed) && !url(text).leads_to(&listed),
                "{text}"
            );
        }
    }

    #[test]
    fn what_another_program_could_read_differently_is_no_url() {
        for text in [
            "",
            "/srv/app.git",
            "./a:b",
            "host:",
            "-oProxyCommand=x:a",
            "-l@host:a",
            "host:-a",
            "host:a'b",
            "host:a\nb",
            "ext::sh",
            "file:///a",
            "ssh://host/a%27b",
            "ssh://host:+22/a",
            "ssh://a%40b@host/a",
            "https://host",
            "https://host/",
            "https://a@b@host/a",
            "https://a:1#@host/a",
            "https://host/a?b",
            "https://host/a/%2e%2e/b",
            "https://host/acme/*",
        ] {
            assert_eq!(text.parse::<RemoteUrl>(), Err(BadUrl), "{text:?}");
        }
    }

    #[test]
    fn a_login_over_http_is_never_printed() {
        assert_eq!(url("https://ann:hunter2@[::1]:8443/a").to_string(), "https://[::1]:8443/a");
        assert_eq!(url("ssh://git@host:2222/~ann/a").to_string(), "ssh://git@host:2222/~ann/a");
    }

    proptest! {
        #[test]
        fn what_parses_is_plain_and_prints_as_the_same_repository(
            text in r"(ssh://|https://)?([a:%-]{0,3}@)?([ab.\-]{1,3}|\[::1\])(:|:22|:x)?[/~a.%2e7' @é-]{0,8}|\PC{0,20}",
        ) {
            if let Ok(parsed) = text.parse::<RemoteUrl>() {
                let printed = parsed.to_string();
                prop_assert!(!printed.contains(['\'', '"', '\\', '\n']) && !printed.starts_with('-'));
                prop_assert!(url(&printed).is_same_repository(&parsed));
            }
        }
    }
}
