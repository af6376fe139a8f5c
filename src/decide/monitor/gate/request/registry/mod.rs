//! What a package registry may be asked for: one package, by its name and perhaps its version.
//!
//! The request is built anew from a route's pattern. The session's headers only choose among fixed ones.

mod field;
mod origins;
mod route;
mod table;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, HeaderName, USER_AGENT};
use http::{Method, Request, StatusCode};
use percent_encoding::percent_decode_str;
use route::Fields;
use table::{Routes, Serves};

use super::provider::Credential;
use super::{Asked, Outgoing, Ruling, error};
use crate::decide::monitor::gate::Flow;
use crate::decide::policy::Ecosystem;
use crate::decide::policy::registries::{self, Base};

const MAX_PATH: usize = 1024;
const MALFORMED: &str = "the path is malformed";

/// A request that fits a route.
struct Download<'p> {
    base: &'p Base,
    routes: &'static Routes,
    pattern: &'static str,
    fields: Fields<'p>,
}

pub fn judge(ecosystem: Ecosystem, asked: Asked) -> Ruling {
    let Asked { request, host, .. } = asked;
    if request.uri().path().len() > MAX_PATH {
        return Ruling::refuse(format!("a registry takes a path of at most {MAX_PATH} bytes"));
    }
    let path = decoded(request.uri().path());
    let bases = host.bases(asked.target.host(), ecosystem);
    let below = |base: &Base| path.strip_prefix(&decoded(base.path()));
    // Of two repositories, one may lie in the other.
    let base = bases.iter().filter_map(|base| Some((base, below(base)?)));
    let base = base.filter(|(_, rest)| rest.starts_with('/')).min_by_key(|(_, rest)| rest.len());

    if base.is_some_and(|(base, rest)| is_side_request(base, rest)) {
        let message = "taintfs sends a registry no audit, since that is an upload";
        return Ruling::Answer(error(host.kind, StatusCode::FORBIDDEN, message));
    }
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        return Ruling::refuse(
            "a registry takes only downloads: nothing can be published or uploaded",
        );
    }
    match base.and_then(|(base, rest)| Download::find(base, rest, !host.paths.is_empty())) {
        Some(download) => download.judge(asked),
        None if is_public(asked) => Ruling::refuse("a registry takes only downloads of a package"),
        None => Ruling::refuse(
            "a registry takes only downloads of a package, from the repositories in its entry's `paths`",
        ),
    }
}

fn decoded(path: &str) -> String {
    percent_decode_str(path).decode_utf8_lossy().into_owned()
}

fn is_public(asked: Asked) -> bool {
    registries::ecosystem_of(asked.target.host()).is_some()
}

fn is_side_request(base: &Base, path: &str) -> bool {
    base.ecosystem == Ecosystem::Npm
        && table::NPM_SIDE_REQUESTS.iter().any(|it| path.starts_with(it))
}

impl<'p> Download<'p> {
    /// `is_stated` is whether the owner gave the base.
    fn find(base: &'p Base, path: &'p str, is_stated: bool) -> Option<Self> {
        // A group cannot be told from a prefix, so near a host's root it could lead to the server's own API.
        let is_management = |segment| table::MANAGEMENT.contains(&segment);
        let near_root = 3_usize.saturating_sub(base.path().matches('/').count());
        if base.ecosystem == Ecosystem::Maven && path.split('/').take(near_root).any(is_management)
        {
            return None;
        }
        let all = table::of(base.ecosystem)
            .iter()
            .filter(|it| is_stated || it.serves != Serves::MirrorIndex);
        let patterns = all.flat_map(|routes| routes.patterns.iter().map(move |it| (routes, *it)));
        let mut found = patterns.filter_map(|(routes, pattern)| {
            Some(Self { base, routes, pattern, fields: Fields::of(pattern, path)? })
        });
        found.find(|Self { fields, .. }| {
            let shard = fields.get("shard");
            shard.is_none() || shard == fields.get("name").and_then(table::cargo_shard).as_deref()
        })
    }

    fn judge(&self, asked: Asked) -> Ruling {
        let Asked { request, host, .. } = asked;
        let kind = (self.base.ecosystem, self.routes.serves);
        // uv asks whether it may read a wheel in ranges. Offsets would be the session's own data.
        if kind == (Ecosystem::Pypi, Serves::File) && request.method() == Method::HEAD {
            return Ruling::Answer(error(host.kind, StatusCode::METHOD_NOT_ALLOWED, "use GET"));
        }
        let mut sent = Request::builder()
            .method(request.method())
            .uri(self.path())
            .header(USER_AGENT, "taintfs")
            .header(ACCEPT, self.accept(request))
            .header(ACCEPT_ENCODING, self.accept_encoding(request));
        let mut only_if = None;
        if let Some(module) =
            self.fields.get("module").filter(|it| !origins::is_allowed(it, &host.origins))
        {
            // Only the public proxy is known to obey the header. The checksum database has what it has.
            if !is_public(asked) && !origins::is_well_known(module) {
                return Ruling::refuse(
                    "the mirror would fetch this module from the host in its path, \
                     which is not in its entry's `origins`",
                );
            }
            if is_public(asked) && kind.1 == Serves::Checksum {
                let url = self.fields.fill(table::GO_CACHED, |_, text| text.to_owned());
                let Ok(url) = url.try_into() else { return Ruling::refuse(MALFORMED) };
                only_if = Some(url);
            }
            sent = sent.header("disable-module-fetch", "true");
        }
        let Ok(request) = sent.body(Bytes::new()) else {
            return Ruling::refuse(MALFORMED);
        };
        let has_key = self.takes_key(asked);
        Ruling::Send(Box::new(Outgoing {
            credential: has_key.then_some(Credential::OfRegistry(kind.0)),
            flow: if has_key { Flow::Call } else { Flow::Send },
            // The links in a Python index are relative to where it is found.
            follows_redirects: kind.0 != Ecosystem::Pypi || kind.1 == Serves::File,
            package: self.package(),
            only_if,
            ..Outgoing::new(request)
        }))
    }

    /// A public registry's private packages all have a scope. It gets the key only when that raises
    /// nothing, so a lower session still installs its public ones.
    fn takes_key(&self, asked: Asked) -> bool {
        let may_be_private =
            self.fields.get("scope").is_some() && asked.taint.level >= asked.host.level;
        asked.host.key.is_some() && (!is_public(asked) || may_be_private)
    }

    fn path(&self) -> String {
        let pattern = match (self.base.ecosystem, self.routes.serves) {
            (Ecosystem::Npm, Serves::Index) => &self.pattern.replace("{scope}/", "{scope}%2f"),
            _ => self.pattern,
        };
        // Object stores read a plus as a space, and Python's indexes link to them.
        let write = |_: &str, text: &str| match self.base.ecosystem {
            Ecosystem::Pypi => text.replace('+', "%2B"),
            _ => text.to_owned(),
        };
        self.base.path().to_owned() + &self.fields.fill(pattern, write)
    }

    fn package(&self) -> Option<String> {
        let write = |field: &str, text: &str| match field {
            "group" => text.replace('/', "."),
            _ => text.to_owned(),
        };
        Some(self.fields.fill(self.routes.package, write)).filter(|name| !name.is_empty())
    }

    fn accept(&self, request: &Request<Bytes>) -> &'static str {
        let offers = |form| mentions(request, ACCEPT, form);
        match self.base.ecosystem {
            _ if self.routes.serves == Serves::File => "*/*",
            Ecosystem::Npm if offers("application/vnd.npm.install-v1+json") => {
                "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*"
            }
            Ecosystem::Npm => "application/json",
            Ecosystem::Pypi if offers("application/vnd.pypi.simple.v1+json") => {
                "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html; q=0.2, text/html; q=0.01"
            }
            _ => "*/*",
        }
    }

    fn accept_encoding(&self, request: &Request<Bytes>) -> &'static str {
        if mentions(request, ACCEPT_ENCODING, "gzip") { "gzip" } else { "identity" }
    }
}

fn mentions(request: &Request<Bytes>, header: HeaderName, word: &str) -> bool {
    request.headers().get_all(header).iter().any(|it| it.to_str().is_ok_and(|it| it.contains(word)))
}
