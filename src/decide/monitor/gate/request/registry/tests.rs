use proptest::prelude::*;

use super::*;
use crate::decide::level::Level;
use crate::decide::monitor::gate::Target;
use crate::decide::policy::Ecosystem::{Cargo, Go, Maven, Npm, Pypi};
use crate::decide::policy::{HostKind, HostPattern, Key, ListedHost};

fn host(name: &str, ecosystem: Ecosystem, paths: &[&str]) -> ListedHost {
    let mut host =
        ListedHost::new(HostPattern::new(name, None, String::new()), Level::Confidential);
    host.kind = HostKind::Registry(ecosystem);
    host.paths = paths.iter().map(|path| Base::new(path, ecosystem).unwrap()).collect();
    host
}

fn rule(host: &ListedHost, taint: Level, request: http::request::Builder) -> Ruling {
    let request = &request.body(Bytes::from("SECRET")).unwrap();
    let target = &Target::new(host.pattern.host(), 443).unwrap();
    super::super::judge(Asked { request, wants_upgrade: false, target, host, taint: taint.into() })
}

fn sent(ruling: Ruling) -> Option<Box<Outgoing>> {
    if let Ruling::Send(outgoing) = ruling { Some(outgoing) } else { None }
}

fn get(host: &ListedHost, path: &str) -> Option<Box<Outgoing>> {
    sent(rule(host, Level::Confidential, Request::get(path)))
}

/// Paths as real clients send them, and the package of each.
const DOWNLOADS: &[(Ecosystem, &str, &str)] = &[
    (Npm, "/JSONStream", "JSONStream"),
    (Npm, "/@types%2fnode", "@types/node"),
    (Npm, "/pnpm/latest", "pnpm"),
    (Npm, "/a-1/-/a-1-2.0.0-rc.1.tgz", "a-1@2.0.0-rc.1"),
    (Npm, "/@types/node/-/node-20.1.0.tgz", "@types/node@20.1.0"),
    (Npm, "/@a/b/-/@a/b-1.0.0.tgz", "@a/b@1.0.0"),
    (Npm, "/-/npm/v1/keys", ""),
    (Pypi, "/simple/zope.interface/", "zope.interface"),
    (Pypi, "/packages/d9/5a/e7c31adbe875f2/six-1.16.0-py2.py3-none-any.whl.metadata", "six@1.16.0"),
    (Pypi, "/+f/8ab/b2f1d86890a2d/python-dateutil-2.8.2.tar.gz", "python-dateutil@2.8.2"),
    (
        Pypi,
        "/packages/torch/2.1%2Bcpu/torch-2.1%2Bcpu-cp311-cp311-linux_x86_64.whl",
        "torch@2.1+cpu",
    ),
    (Cargo, "/config.json", ""),
    (Cargo, "/2/cc", "cc"),
    (Cargo, "/3/s/syn", "syn"),
    (Cargo, "/index/io/-u/io-uring", "io-uring"),
    (Cargo, "/in/de/index", "index"),
    (
        Cargo,
        "/crates/wasi/0.11.0+wasi-snapshot-preview1/download",
        "wasi@0.11.0+wasi-snapshot-preview1",
    ),
    (Go, "/github.com/!burnt!sushi/toml/@v/list", "github.com/!burnt!sushi/toml"),
    (
        Go,
        "/golang.org/x/sys/@v/v0.0.0-20220715151400-c0bba94af5f8.zip",
        "golang.org/x/sys@v0.0.0-20220715151400-c0bba94af5f8",
    ),
    (Go, "/lookup/gopkg.in/yaml.v3@v3.0.1", "gopkg.in/yaml.v3"),
    (Go, "/github.com/a/b/@v/v1.0.0-!r!c1.mod", "github.com/a/b"),
    (Go, "/lookup/github.com/a/b@v1.0.0-!r!c1", "github.com/a/b"),
    (Go, "/sumdb/sum.golang.org/tile/8/0/x123/456.p/7", ""),
    (
        Maven,
        "/com/google/guava/guava/33.0-jre/guava-33.0-jre-sources.jar.sha1",
        "com.google.guava:guava@33.0-jre",
    ),
    (Maven, "/a/b/1.0-SNAPSHOT/b-1.0-20240101.120000-3.pom", "a:b@1.0"),
    (Maven, "/a/b/1.0-SNAPSHOT/maven-metadata.xml", "a:b"),
    (Maven, "/org/apache/maven/plugins/maven-metadata.xml.sha1", "org.apache.maven:plugins"),
];

#[test]
fn downloads_pass_at_the_root_and_below_a_stated_path_and_nowhere_else() {
    for &(ecosystem, path, package) in DOWNLOADS {
        for base in ["", "/artifactory/api/feed%40Local"] {
            let paths: Vec<_> = [base].into_iter().filter(|it| !it.is_empty()).collect();
            let outgoing =
                get(&host("m.example", ecosystem, &paths), &format!("{base}{path}")).expect(path);
            assert_eq!(outgoing.request.uri(), &*format!("{base}{path}"));
            assert_eq!(outgoing.package.as_deref(), Some(package).filter(|it| !it.is_empty()));
            assert_eq!((outgoing.flow, outgoing.credential), (Flow::Send, None));
        }
        for other in ["", "/repo2", "/other/repo", "/repo/..", "/repo/%2e%2e", "/repo/"] {
            let mirror = host("m.example", ecosystem, &["/repo"]);
            assert!(get(&mirror, &format!("{other}{path}")).is_none(), "{other}{path}");
        }
    }
}

#[test]
fn other_paths_are_refused() {
    for (ecosystem, path) in [
        (Npm, "/-/whoami"),
        (Npm, "/-/npm/v1/tokens"),
        (Npm, "/-/v1/search?text=a"),
        (Npm, "/-/latest"),
        (Npm, "/artifactory/api/security/apiKey"),
        (Npm, "/a/-/b-1.0.0.tgz"),
        (Npm, "/a/any-text"),
        (Npm, "/a%3fb"),
        (Npm, "/a%252fb"),
        (Pypi, "/simple/"),
        (Pypi, "/account/"),
        (Pypi, "/+e/https_evil.example_a/a-1.tar.gz/b"),
        (Cargo, "/aa/bb/serde"),
        (Cargo, "/api/v1/me"),
        (Go, "/evil/@v/list"),
        (Go, "/github.com/a/b/@v/any-text.info"),
        (Go, "/sumdb/evil.example/latest"),
        (Maven, "/a/b/1/c-1.jar"),
        (Maven, "/a/b/1/b-1.jar;note=x"),
        (Maven, "/a/b/1/b-1.jar!/x"),
        (Maven, "/artifactory/api/vcs/a/b/1/b-1.jar"),
    ] {
        let ruling = rule(&host("m.example", ecosystem, &[]), Level::Public, Request::get(path));
        assert!(matches!(ruling, Ruling::Refuse { .. }), "{path}");
    }
}

fn refusal(host: &ListedHost, request: http::request::Builder) -> String {
    match rule(host, Level::Public, request) {
        Ruling::Refuse { rule, .. } => rule,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_refusal_names_its_cause() {
    let [public, mirror] = ["registry.npmjs.org", "m.example"].map(|name| host(name, Npm, &[]));
    let names_paths = |host| refusal(host, Request::get("/-/whoami")).contains("`paths`");
    assert_eq!([&public, &mirror].map(names_paths), [false, true]);
    let is_too_long =
        |length| refusal(&mirror, Request::get(format!("{:a<length$}", "/"))).contains("at most");
    assert_eq!([MAX_PATH, MAX_PATH + 1].map(is_too_long), [false, true]);
    let audit = Request::post("/-/npm/v1/security/audits");
    assert!(refusal(&host("m.example", Pypi, &[]), audit).contains("only downloads"));
}

#[test]
fn a_python_index_is_not_followed_and_a_wheel_is_not_read_in_ranges() {
    let (wheel, pypi) = ("/a-1-py3-none-any.whl", host("m.example", Pypi, &[]));
    let head = |path| rule(&pypi, Level::Public, Request::head(path));
    assert!(matches!(head(wheel), Ruling::Answer(answer) if answer.status() == 405));
    assert!(sent(head("/simple/a/")).is_some());
    let follows = |host, path| get(host, path).unwrap().follows_redirects;
    let npm = host("m.example", Npm, &[]);
    assert!(follows(&pypi, wheel) && !follows(&pypi, "/simple/a/") && follows(&npm, "/a"));
    assert!(get(&host("m.example", Pypi, &["/index"]), "/index/a/").is_some());
}

#[test]
fn a_stated_path_does_not_open_a_maven_servers_own_api() {
    for base in ["/", "/artifactory"] {
        let mirror = host("m.example", Maven, &[base]);
        assert!(get(&mirror, "/artifactory/api/vcs/a/b/1/b-1.jar").is_none(), "{base}");
        assert!(get(&mirror, "/artifactory/libs/com/google/api/b/1/b-1.jar").is_some(), "{base}");
    }
}

#[test]
fn one_host_serves_each_path_as_its_own_kind() {
    let mut mirror = host("m.example", Maven, &["/r"]);
    mirror.paths.extend(Base::new("/r/api/npm", Npm));
    assert!(get(&mirror, "/r/api/npm/left-pad").is_some());
    assert!(get(&mirror, "/r/a/b/1/b-1.jar").is_some());
    assert!(get(&mirror, "/r/api/npm/a/b/1/b-1.jar").is_none());
    mirror.paths.extend(Base::new("/r/a", Npm));
    assert!(get(&mirror, "/r/ab/b/1/b-1.jar").is_some());
    assert!(get(&host("m.example", Npm, &[]), "/api").is_some());
    let central = host("repo1.maven.org", Maven, &[]);
    assert_eq!(get(&central, "/maven2/a/b/1/b-1.jar").unwrap().package.unwrap(), "a:b@1");
}

#[test]
fn an_audit_is_answered_with_a_failure_and_never_with_a_clean_result() {
    let audit = Request::post("/-/npm/v1/security/advisories/bulk");
    let ruling = rule(&host("registry.npmjs.org", Npm, &[]), Level::Public, audit);
    assert!(matches!(ruling, Ruling::Answer(answer) if answer.status() == 403));
}

#[test]
fn go_is_never_made_to_fetch_from_a_host_of_the_sessions_choice() {
    let fetches = |host: &ListedHost, path| {
        get(host, path).map(|it| !it.request.headers().contains_key("disable-module-fetch"))
    };
    let [proxy, checksums, mut mirror] =
        ["proxy.golang.org", "sum.golang.org", "m.example"].map(|name| host(name, Go, &[]));
    assert_eq!(fetches(&proxy, "/evil.example/data/@v/list"), Some(false));
    for (host, prefix) in [(&checksums, ""), (&proxy, "/sumdb/sum.golang.org")] {
        let lookup = get(host, &format!("{prefix}/lookup/evil.example/data@v1.0.0")).unwrap();
        assert_eq!(
            lookup.only_if.unwrap(),
            "https://proxy.golang.org/evil.example/data/@v/v1.0.0.mod"
        );
    }
    assert_eq!(fetches(&mirror, "/sumdb/sum.golang.org/lookup/evil.example/data@v1.0.0"), None);
    mirror.origins.push("git.corp.example/Team".into());
    assert_eq!(fetches(&mirror, "/git.corp.example/!team/a/@latest"), Some(true));
    assert_eq!(fetches(&mirror, "/git.corp.example/!team/@latest"), Some(true));
    assert_eq!(fetches(&mirror, "/github.com/a/b/@latest"), Some(false));
    assert_eq!(get(&proxy, "/github.com/a/b/@latest").unwrap().only_if, None);
    assert_eq!(get(&mirror, "/lookup/github.com/a/b@v1.0.0").unwrap().only_if, None);
    for path in [
        "/github.com.evil.example/@latest",
        "/data.github.com/@latest",
        "/git.corp.example/teams/@latest",
    ] {
        assert_eq!(fetches(&mirror, path), None, "{path}");
    }
    mirror.origins.push("*".into());
    assert_eq!(fetches(&mirror, "/any.example/a/@latest"), Some(true));
}

#[test]
fn what_the_key_fetches_has_the_hosts_level() {
    let key = |name, taint, path| {
        let mut host = host(name, Npm, &[]);
        host.key = Some(Key::Variable("TOKEN".into()));
        let outgoing = sent(rule(&host, taint, Request::get(path))).unwrap();
        assert_eq!(outgoing.credential.is_some(), outgoing.flow == Flow::Call);
        outgoing.credential.is_some()
    };
    assert!(key("m.example", Level::Public, "/a"));
    assert!(key("registry.npmjs.org", Level::Confidential, "/@a%2fb"));
    assert!(!key("registry.npmjs.org", Level::Confidential, "/a"));
    assert!(!key("registry.npmjs.org", Level::Public, "/@a%2fb"));
}

#[test]
fn abbreviated_metadata_and_compression_are_asked_for_only_if_the_client_does() {
    let headers = |ecosystem, request| {
        let host = host("m.example", ecosystem, &[]);
        let outgoing = sent(rule(&host, Level::Public, request)).unwrap();
        [ACCEPT, ACCEPT_ENCODING]
            .map(|name| outgoing.request.headers()[name].to_str().unwrap().to_owned())
    };
    assert_eq!(headers(Npm, Request::get("/a")), ["application/json", "identity"]);
    assert_eq!(headers(Npm, Request::get("/a/-/a-1.0.0.tgz"))[0], "*/*");
    let request = Request::get("/a").header(ACCEPT, "application/vnd.npm.install-v1+json");
    let [form, encoding] = headers(Npm, request.header(ACCEPT_ENCODING, "br, gzip"));
    assert!(form.starts_with("application/vnd.npm.install-v1+json") && encoding == "gzip");
    let (index, json) = (|| Request::get("/simple/a/"), "application/vnd.pypi.simple.v1+json");
    assert_eq!(headers(Pypi, index())[0], "*/*");
    assert!(headers(Pypi, index().header(ACCEPT, json))[0].starts_with(json));
}

proptest! {
    #[test]
    fn only_the_path_of_a_get_or_head_reaches_the_registry(
        (ecosystem, path, _) in proptest::sample::select(DOWNLOADS),
        method in "GET|HEAD|PUT|POST|DELETE|PATCH|[A-Z]{3,6}",
        header in "accept|accept-encoding|authorization|cookie|range|if-none-match|user-agent|x-[a-z]{1,8}",
    ) {
        let host = host("m.example", ecosystem, &[]);
        let plain = Request::builder().method(&*method).uri(path);
        let loaded = Request::builder().method(&*method).uri(format!("{path}?SECRET")).header(header, "SECRET");
        let [plain, loaded] = [plain, loaded].map(|it| sent(rule(&host, Level::Confidential, it)));
        prop_assert_eq!(format!("{plain:?}"), format!("{loaded:?}"));
        let is_download = ["GET", "HEAD"].contains(&&*method);
        prop_assert!(plain.is_none_or(|it| is_download && it.request.body().is_empty()));
    }

    #[test]
    fn a_path_that_is_sent_stays_below_the_base_and_is_plain(
        (ecosystem, path, _) in proptest::sample::select(DOWNLOADS),
        at in 0..80_usize,
        noise in r"(/|\.|\.\.|%2e|%2f|%5c|%25|%00|%0a|%3f|%23|%c3%a9|%ff|[-;:@!+=&a1]){0,5}",
    ) {
        let (before, after) = path.split_at(at.min(path.len()));
        let mirror = host("m.example", ecosystem, &["/repo"]);
        if let Some(outgoing) = get(&mirror, &format!("/repo{before}{noise}{after}")) {
            let uri = outgoing.request.uri().to_string();
            let path = decoded(&uri);
            prop_assert!(path.starts_with("/repo/") && !path.contains("//"));
            prop_assert!(path.split('/').all(|part| part != "." && part != ".."));
            prop_assert!(path.bytes().all(|it| it.is_ascii_alphanumeric() || b"/-._~@+!".contains(&it)));
            prop_assert_eq!(get(&mirror, &uri).unwrap().request.uri().to_string(), uri);
        }
    }
}
