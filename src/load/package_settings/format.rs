//! Reads the repositories out of each tool's settings.

use toml_edit::{DocumentMut, Item, TableLike};

use super::url::Url;
use super::xml;
use crate::decide::policy::Ecosystem;
use crate::decide::policy::registries::Format;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::load) enum Role {
    /// It takes the public registry's place.
    Mirror,
    /// It is searched as well.
    Extra,
    /// It serves what asks for it by name: an npm scope, a cargo registry, a uv index, or the
    /// repositories in the `mirrorOf` of a Maven mirror.
    Named(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::load) struct Repository {
    pub role: Role,
    pub url: Url,
}

impl Repository {
    pub fn replaces_public(&self, ecosystem: Ecosystem) -> bool {
        match &self.role {
            Role::Named(of) if ecosystem == Ecosystem::Maven => {
                let has = |pattern| of.split(',').any(|it| it == pattern);
                ["*", "external:*", "central"].into_iter().any(has) && !has("!central")
            }
            role => *role == Role::Mirror,
        }
    }
}

type Found = Vec<(Role, String)>;

impl Format {
    /// A file that its tool could not read names none.
    pub(in crate::load) fn repositories(self, file: &[u8]) -> Vec<Repository> {
        let text = &*text_of(file);
        let toml =
            |read: fn(&Item) -> Found| text.parse().ok().map(|it: DocumentMut| read(it.as_item()));
        let found = match self {
            Self::Npmrc | Self::Yarn1 => Some(npmrc(text)),
            Self::Yarn2 => yarn2(text),
            Self::Bun => toml(bun),
            Self::Pip => Some(pip(text)),
            Self::Uv => toml(uv),
            Self::Cargo => toml(cargo),
            Self::GoEnv => Some(go(text)),
            Self::Maven => maven(text),
            Self::Gradle => None,
        };
        let parse = |(role, url): (Role, String)| Some(Repository { role, url: Url::parse(&url)? });
        found.into_iter().flatten().filter_map(parse).collect()
    }
}

pub(super) fn text_of(file: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(file))
}

/// The key and the rest of a line, which `=` or white space parts.
pub(super) fn setting(line: &str) -> (&str, &str) {
    let is_separator = |c: char| c == '=' || c.is_whitespace();
    let (key, value) = line.trim().split_once(is_separator).unwrap_or((line.trim(), ""));
    (key.trim_matches(['"', '\'']), value.trim_start_matches(is_separator))
}

fn npmrc(text: &str) -> Found {
    let entry = |(key, value): (&str, &str)| {
        let role = match key.strip_prefix('@').and_then(|key| key.strip_suffix(":registry")) {
            Some(scope) => Role::Named(scope.to_owned()),
            None => (key == "registry").then_some(Role::Mirror)?,
        };
        Some((role, value.split_whitespace().next()?.to_owned()))
    };
    text.lines().map(setting).filter_map(entry).collect()
}

/// The parser's time grows with the square of the nesting.
pub(super) fn yaml(text: &str) -> Option<serde_yaml::Value> {
    (text.matches(['[', '{']).count() <= 1000).then(|| serde_yaml::from_str(text).ok())?
}

fn yarn2(text: &str) -> Option<Found> {
    let settings = yaml(text)?;
    let server = |of: &serde_yaml::Value| Some(of.get("npmRegistryServer")?.as_str()?.to_owned());
    let scopes = settings.get("npmScopes").and_then(|it| it.as_mapping()).into_iter().flatten();
    let scopes = scopes
        .filter_map(|(name, scope)| Some((Role::Named(name.as_str()?.into()), server(scope)?)));
    Some(server(&settings).map(|url| (Role::Mirror, url)).into_iter().chain(scopes).collect())
}

pub(super) fn at<'i>(item: &'i Item, keys: &[&str]) -> Option<&'i Item> {
    keys.iter().try_fold(item, |item, key| item.get(key))
}

fn entries(table: Option<&Item>) -> impl Iterator<Item = (&str, &Item)> {
    table.and_then(Item::as_table_like).into_iter().flat_map(TableLike::iter)
}

fn elements(array: Option<&Item>) -> impl Iterator<Item = &Item> {
    (0_usize..).map_while(move |index| array?.get(index))
}

/// A string, or a table's `url`.
fn url_of(item: &Item) -> Option<String> {
    item.get("url").unwrap_or(item).as_str().map(str::to_owned)
}

fn bun(settings: &Item) -> Found {
    let mirror = at(settings, &["install", "registry"]).map(|it| (Role::Mirror, it));
    let scopes = entries(at(settings, &["install", "scopes"]))
        .map(|(scope, it)| (Role::Named(scope.trim_start_matches('@').into()), it));
    mirror.into_iter().chain(scopes).filter_map(|(role, it)| Some((role, url_of(it)?))).collect()
}

fn pip(text: &str) -> Found {
    let (mut found, mut role) = (Vec::new(), None);
    for line in text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])) {
        let (key, mut urls) = setting(line);
        match key.trim_end_matches(':').trim_start_matches('-').replace('_', "-").as_str() {
            "index-url" | "i" => role = Some(Role::Mirror),
            "extra-index-url" => role = Some(Role::Extra),
            _ if line.starts_with(char::is_whitespace) && key.contains("://") => urls = line,
            _ => role = None,
        }
        found.extend(urls.split_whitespace().filter_map(|url| Some((role.clone()?, url.into()))));
    }
    found
}

fn uv(file: &Item) -> Found {
    let settings = at(file, &["tool", "uv"]).unwrap_or(file);
    let mut found = Vec::new();
    for table in [Some(settings), settings.get("pip")].into_iter().flatten() {
        found.extend(table.get("index-url").map(|it| (Role::Mirror, it)));
        found.extend(elements(table.get("extra-index-url")).map(|it| (Role::Extra, it)));
    }
    for index in
        elements(settings.get("index")).chain(elements(at(file, &["tool", "poetry", "source"])))
    {
        let is = |flag| index.get(flag).and_then(Item::as_bool) == Some(true);
        let role = match index.get("name").and_then(Item::as_str) {
            Some(name) if is("explicit") => Role::Named(name.to_owned()),
            _ if is("default") => Role::Mirror,
            _ => Role::Extra,
        };
        found.push((role, index));
    }
    found.into_iter().filter_map(|(role, it)| Some((role, url_of(it)?))).collect()
}

/// An index in git is no registry to the gate.
fn cargo(settings: &Item) -> Found {
    let text = |keys: &[&str]| at(settings, keys)?.as_str();
    let index = |name: &str| {
        let url = text(&["source", name, "registry"]).or(text(&["registries", name, "index"]))?;
        url.strip_prefix("sparse+").map(str::to_owned)
    };
    let replacement = |name: &&str| text(&["source", name, "replace-with"]);
    // Sources may replace each other in a circle.
    let mirror = std::iter::successors(replacement(&"crates-io"), replacement).take(16).last();
    let named =
        entries(settings.get("registries")).map(|(name, _)| (Role::Named(name.into()), name));
    let all = mirror.map(|name| (Role::Mirror, name)).into_iter().chain(named);
    all.filter_map(|(role, name)| Some((role, index(name)?))).collect()
}

fn go(text: &str) -> Found {
    let proxies = text.lines().map(setting).filter(|(key, _)| *key == "GOPROXY");
    let with_scheme = |proxy: &str| match proxy.contains("://") {
        true => Some(proxy.to_owned()),
        false => proxy.contains(['.', ':']).then(|| format!("https://{proxy}")),
    };
    let proxies = proxies.flat_map(|(_, list)| list.split([',', '|'])).filter_map(with_scheme);
    proxies.map(|url| (Role::Mirror, url)).collect()
}

fn maven(text: &str) -> Option<Found> {
    let all = xml::elements(text)?;
    let entry = |element: &xml::Element| {
        let child = |name| {
            let mut children = element.children.iter().map(|index| &all[*index]);
            children.find(|it| it.name == name).map(|it| it.content)
        };
        let role = match (element.name.as_str(), child("mirrorOf")) {
            ("mirror", _) if child("blocked") == Some("true") => return None,
            ("mirror", Some(of)) => {
                Role::Named(Vec::from_iter(of.split(',').map(str::trim)).join(","))
            }
            ("repository" | "pluginRepository", _) => Role::Extra,
            _ => return None,
        };
        Some((role, child("url")?.to_owned()))
    };
    let uploads = all.iter().find(|it| it.name == "distributionManagement");
    let is_for_downloads =
        |it: &&xml::Element| uploads.is_none_or(|uploads| !uploads.span.contains(&it.span.start));
    Some(all.iter().filter(is_for_downloads).filter_map(entry).collect())
}
