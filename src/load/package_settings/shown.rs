//! The versions of the owner's settings that a run sees. Neither has a credential.

use toml_edit::DocumentMut;

use super::format::{Repository, Role};
use super::strip;
use super::url::Url;
use crate::decide::level::Level;
use crate::decide::policy::registries::{Base, Format};
use crate::decide::policy::{HostKind, ListedHost, Policy};

/// The longest name of a scope or a registry that is passed to a lower project.
const MAX_NAME: usize = 256;

/// Cargo asks a registry for nothing without a token of its own. The gate replaces it.
const CARGO_STAND_INS: [(&str, &str); 2] =
    [("token", "placeholder"), ("credential-provider", "cargo:token")];

/// For a session that may read the file: all but its credentials and comments. `None` if it is malformed.
pub fn without_credentials(policy: &Policy, format: Format, file: &[u8]) -> Option<String> {
    with_stand_ins(policy, format, strip::credentials(format, file)?)
}

/// The same for a run with no project, which sees a file as it is unless that has a credential.
pub fn for_plain_run(policy: &Policy, format: Format, file: &[u8]) -> Option<String> {
    match strip::holds_credential(format, file) {
        true => without_credentials(policy, format, file),
        false => Some(String::from_utf8_lossy(file).into_owned()),
    }
}

/// For a session that may not: only the addresses of the repositories that the policy lists. `None` if
/// there is none.
pub fn addresses(policy: &Policy, format: Format, file: &[u8]) -> Option<String> {
    let is_public = policy.project().is_some_and(|project| project.label.level == Level::Public);
    // A PUBLIC project could get nothing from a private mirror, and needs no entry for the public registry.
    let is_usable =
        |host: &ListedHost| !is_public || host.key.is_none() || host.level == Level::Public;
    // The policy has stated the address, so only the name is news to the project.
    let serves = |host: &ListedHost, url: &Url| {
        let bases = host.bases(url.target.host(), format.ecosystem());
        Base::new(&url.path, format.ecosystem()).is_some_and(|base| bases.contains(&base))
    };
    let is_plain = |name: &str| {
        name.len() <= MAX_NAME
            && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.,*!:".contains(&it))
    };
    let mut found = format.repositories(file);
    found.retain(|Repository { role, url }| {
        listed(policy, url).is_some_and(|host| is_usable(host) && serves(host, url))
            && !matches!(role, Role::Named(name) if !is_plain(name))
    });
    with_stand_ins(policy, format, (!found.is_empty()).then(|| write(format, &found))?)
}

fn listed<'p>(policy: &'p Policy, url: &Url) -> Option<&'p ListedHost> {
    policy.host(url.target.host(), url.target.port()).listed
}

fn with_stand_ins(policy: &Policy, format: Format, text: String) -> Option<String> {
    if format != Format::Cargo {
        return Some(text);
    }
    let mut document: DocumentMut = text.parse().ok()?;
    let has_key =
        |host: &ListedHost| host.key.is_some() && matches!(host.kind, HostKind::Registry(_));
    for Repository { role, url } in format.repositories(text.as_bytes()) {
        let Role::Named(name) = role else { continue };
        if listed(policy, &url).is_some_and(has_key) {
            let registry = document.get_mut("registries")?.get_mut(&name)?.as_table_like_mut()?;
            for (setting, value) in CARGO_STAND_INS {
                registry.insert(setting, toml_edit::value(value));
            }
        }
    }
    Some(document.to_string())
}

/// A file that names these repositories and nothing else.
fn write(format: Format, all: &[Repository]) -> String {
    let urls =
        |role| Vec::from_iter(all.iter().filter(|it| it.role == role).map(|it| it.url.to_string()));
    let (mirrors, extras) = (urls(Role::Mirror), urls(Role::Extra));
    let named = all.iter().filter_map(|it| {
        if let Role::Named(name) = &it.role { Some((name, &it.url)) } else { None }
    });
    let each = |line: &dyn Fn(&String, &Url) -> String| {
        String::from_iter(named.clone().map(|(name, url)| line(name, url)))
    };
    let mirror = |line: &dyn Fn(&String) -> String| mirrors.last().map(line).unwrap_or_default();
    match format {
        Format::Npmrc => {
            mirror(&|url| format!("registry={url}\n"))
                + &each(&|name, url| format!("@{name}:registry={url}\n"))
        }
        Format::Yarn1 => {
            mirror(&|url| format!("registry \"{url}\"\n"))
                + &each(&|name, url| format!("\"@{name}:registry\" \"{url}\"\n"))
        }
        Format::Yarn2 => {
            let scopes =
                each(&|name, url| format!("\"{name}\": {{npmRegistryServer: \"{url}\"}}, "));
            mirror(&|url| format!("npmRegistryServer: \"{url}\"\n"))
                + &format!("npmScopes: {{{scopes}}}\n")
        }
        Format::Bun => {
            mirror(&|url| format!("install.registry = \"{url}\"\n"))
                + &each(&|name, url| format!("install.scopes.\"{name}\" = \"{url}\"\n"))
        }
        Format::Pip => {
            format!(
                "[global]\n{}extra-index-url = {}\n",
                mirror(&|url| format!("index-url = {url}\n")),
                extras.join(" ")
            )
        }
        Format::Uv => {
            String::from_iter(extras.iter().map(|url| format!("[[index]]\nurl = \"{url}\"\n")))
                + &mirror(&|url| format!("[[index]]\nurl = \"{url}\"\ndefault = true\n"))
                + &each(&|name, url| {
                    format!("[[index]]\nname = \"{name}\"\nurl = \"{url}\"\nexplicit = true\n")
                })
        }
        Format::Cargo => {
            let is_mirror = |(_, url): &(_, &Url)| mirrors.contains(&url.to_string());
            let source = |url: &String| match named.clone().find(is_mirror) {
                Some((name, _)) => format!("\"{name}\"\n"),
                None => format!("\"mirror\"\n[source.mirror]\nregistry = \"sparse+{url}\"\n"),
            };
            mirror(&|url| format!("[source.crates-io]\nreplace-with = {}", source(url)))
                + &each(&|name, url| format!("[registries.\"{name}\"]\nindex = \"sparse+{url}\"\n"))
        }
        Format::GoEnv => format!("GOPROXY={}\n", mirrors.join(",")),
        Format::Maven => {
            let element = |of: &str, url: &str| {
                let id = of.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
                format!(
                    "<mirror><id>for-{id}</id><mirrorOf>{of}</mirrorOf><url>{url}</url></mirror>\n"
                )
            };
            format!(
                "<settings><mirrors>\n{}</mirrors></settings>\n",
                each(&|of, url| element(of, &url.to_string()))
            )
        }
        Format::Gradle => String::new(),
    }
}
