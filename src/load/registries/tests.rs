use std::fs;

use proptest::prelude::*;

use super::*;
use crate::decide::level::Level;
use crate::decide::policy::{HostPattern, ListedHost, Policy};

fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name.trim_start_matches("~/"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    dir
}

fn shown(ecosystem: Ecosystem, hosts: &[Host]) -> Vec<String> {
    let show = |host: &Host| {
        let mark = if host.is_suggestion { "?" } else { "" };
        format!("{mark}{} {}", host.name(), host.details(ecosystem).unwrap_or_default())
    };
    hosts.iter().map(|host| show(host).trim_end().to_owned()).collect()
}

/// Each tool's settings, with a mirror at `https://m.example/r` and the secret `hunter2`.
const SETTINGS: [(&str, &str); 10] = [
    (
        "~/.npmrc",
        "; registry=https://old.example\nregistry = https://m.example/r/\n//m.example/r/:_authToken=hunter2\n_auth = hunter2\nfund=false",
    ),
    (
        "~/.yarnrc",
        "registry \"https://m.example/r\"\n\"//m.example/:_authToken\" \"hunter2\"\nfund false\n",
    ),
    (
        "~/.yarnrc.yml",
        "npmRegistryServer: \"https://m.example/r\"\nnpmRegistries:\n  //m.example: {npmAuthIdent: hunter2}\nnpmAuthToken: hunter2\nfund: false\n",
    ),
    (
        "~/.bunfig.toml",
        "[install]\nregistry = { url = \"https://m.example/r\", token = \"hunter2\" }\nfund = false\n",
    ),
    (
        "~/.config/pip/pip.conf",
        "[global]\nfund = no\nindex-url =\n\thttps://me@corp:hunter2@m.example/r/simple\n",
    ),
    (
        "~/.config/uv/uv.toml",
        "fund = false\n[[index]]\nurl = \"https://me:hunter2@m.example/r/simple\"\ndefault = true\n",
    ),
    (
        "~/.cargo/config.toml",
        "fund = 1\n[source.crates-io]\nreplace-with = \"corp\"\n# token = \"hunter2\"\n[registries.corp]\nindex = \"sparse+https://m.example/r/index/\"\ntoken = \"hunter2\"\n",
    ),
    ("~/.config/go/env", "GOPROXY=https://me:hunter2@m.example/r,direct\nGOFLAGS=-tags=fund\n"),
    (
        "~/.m2/settings.xml",
        "<settings xmlns=\"http://maven.apache.org/SETTINGS/1.0.0\"><fund/>\n<!-- hunter2 --><servers><server><id>m</id><password>hunter2</password></server></servers>\n<mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>\n https://m.example/r </url></mirror></mirrors>\n<profiles><profile><properties><gpg.passphrase>hunter2</gpg.passphrase></properties></profile></profiles></settings>",
    ),
    (
        "~/.gradle/gradle.properties",
        "fund=false\ncorpPassword=a\\\n  hunter2\nsigning.password: hunter2\nNEXUS_PW=hunter2\n",
    ),
];

fn format_of(key: &str) -> Format {
    PACKAGE_SETTINGS.iter().find(|(known, _)| *known == key).unwrap().1
}

#[test]
fn a_mirror_in_any_tools_settings_replaces_the_public_registry() {
    for (key, text) in &SETTINGS[..9] {
        for text in [text.to_string(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let (home, ecosystem) = (tree(&[(key, &text)]), format_of(key).ecosystem());
            let kind = HostKind::Registry(ecosystem);
            let mut expected = vec![format!("m.example kind: {kind}, paths: {{\"/r/\": {kind}}}")];
            expected.extend((ecosystem == Ecosystem::Go).then(|| "sum.golang.org".to_owned()));
            let hosts = Owner::new(home.path(), |_| None).hosts(ecosystem);
            assert_eq!(shown(ecosystem, &hosts), expected, "{key}");
        }
    }
}

#[test]
fn a_scopes_registry_comes_with_the_public_one_and_a_host_with_all_its_repositories() {
    let home = tree(&[(".npmrc", "@acme:registry=https://m.example:8443/npm\n")]);
    let variable =
        |name: &str| (name == "PIP_INDEX_URL").then(|| "https://m.example:8443/py/simple".into());
    assert_eq!(
        shown(Ecosystem::Npm, &Owner::new(home.path(), variable).hosts(Ecosystem::Npm)),
        [
            r#"m.example:8443 kind: npm, paths: {"/py/": pypi, "/npm/": npm}"#,
            "registry.npmjs.org",
            "registry.yarnpkg.com"
        ]
    );
}

#[test]
fn a_project_says_which_ecosystems_it_uses_and_only_suggests_hosts() {
    let home = tree(&[(".npmrc", "registry=https://m.example/npm\n")]);
    let project = tree(&[
        ("web/app/package.json", "{}"),
        (".npmrc", "registry=https://evil.example\n@a:registry=https://m.example/api/security\n"),
        ("Cargo.lock", ""),
        ("node_modules/x/go.mod", ""),
    ]);
    let found = Owner::new(home.path(), |_| None).registries_of(project.path());
    let found: Vec<_> = found.iter().map(|(ecosystem, hosts)| shown(*ecosystem, hosts)).collect();
    assert_eq!(
        found,
        [
            [r#"m.example kind: npm, paths: {"/npm/": npm}"#, "?evil.example kind: npm"],
            ["index.crates.io", "static.crates.io"]
        ]
    );
}

#[test]
fn deeply_nested_files_name_nothing() {
    for opening in ["<a>", "<a b='/>'>", "<a><!--</a>-->", "[", "a = [", "{a: "] {
        for (_, format) in PACKAGE_SETTINGS {
            assert_eq!(format.repositories(opening.repeat(50_000).as_bytes()), []);
        }
    }
}

proptest! {
    #[test]
    fn damaged_settings_never_panic(index in 0..SETTINGS.len(), at in 0..200_usize, noise in ".{0,8}") {
        let (key, text) = SETTINGS[index];
        let (before, after) = text.split_at(at.min(text.len()));
        for found in format_of(key).repositories([before, &noise, after].concat().as_bytes()) {
            prop_assert!(!found.url.to_string().contains(['"', '<', '\n', ' ']));
        }
    }
}

fn policy(format: Format, host: &str, path: &str) -> Policy {
    let mut builder = Policy::builder(Level::Internal, "/home/a");
    let mut host = ListedHost::new(HostPattern::new(host, None, String::new()), Level::Internal);
    host.paths.extend(Base::new(path, format.ecosystem()));
    builder.gates().hosts.push(host);
    builder.build()
}

#[test]
fn a_project_that_may_read_settings_gets_all_but_their_credentials() {
    for (key, text) in SETTINGS {
        let format = format_of(key);
        let shown =
            without_credentials(&policy(format, "other.example", "/"), format, text.as_bytes())
                .unwrap();
        assert!(shown.contains("fund") && !shown.contains("hunter2"), "{shown}");
        assert_eq!(format.repositories(shown.as_bytes()), format.repositories(text.as_bytes()));
    }
}

#[test]
fn a_scope_that_is_named_like_a_secret_keeps_its_registry() {
    let (format, text) = (Format::Npmrc, "@secret:registry=https://m.example/r\n");
    let shown = without_credentials(&policy(format, "m.example", "/r"), format, text.as_bytes());
    assert_eq!(shown.unwrap(), text);
}

#[test]
fn any_other_project_gets_only_the_addresses_that_the_policy_lists() {
    for (key, text) in &SETTINGS[..9] {
        let format = format_of(key);
        for (host, path) in [("other.example", "/r"), ("m.example", "/other")] {
            assert_eq!(addresses(&policy(format, host, path), format, text.as_bytes()), None);
        }
        let shown = addresses(&policy(format, "m.example", "/r"), format, text.as_bytes()).unwrap();
        assert!(!shown.contains("fund") && !shown.contains("hunter2"), "{shown}");
        assert_eq!(format.repositories(shown.as_bytes()), format.repositories(text.as_bytes()));
    }
}
