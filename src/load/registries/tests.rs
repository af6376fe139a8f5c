use std::fs;

use proptest::prelude::*;

use super::*;
use crate::decide::level::Level;
use crate::decide::policy::{HostPattern, ListedHost};
use crate::load::config::{self, PACKAGE_SETTINGS};
use crate::load::package_settings::{addresses, holds_credential, without_credentials};

fn policy_in(home: &Path) -> Policy {
    config::load(&Sources::from_variables(None, |name| (name == "HOME").then(|| home.into())))
        .unwrap()
}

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
            let hosts = Owner::new(&policy_in(home.path()), |_| None).hosts(ecosystem);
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
        shown(Ecosystem::Npm, &Owner::new(&policy_in(home.path()), variable).hosts(Ecosystem::Npm)),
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
    let found = Owner::new(&policy_in(home.path()), |_| None).registries_of(project.path());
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

#[test]
fn settings_that_a_session_can_write_only_suggest_hosts_and_name_no_authority() {
    let text = "[global]\nindex-url = https://evil.example/simple\ncert = /opt/evil.pem\n";
    for (file, is_linked) in
        [("app/pip.conf", false), ("app/pip.conf", true), (".dotfiles/pip/pip.conf", true)]
    {
        let home = tree(&[
            (file, text),
            (".dotfiles/.git/HEAD", ""),
            (".config/pip/a", ""),
            ("app/setup.py", ""),
        ]);
        let file = home.path().join(file);
        if is_linked {
            std::os::unix::fs::symlink(&file, home.path().join(".config/pip/pip.conf")).unwrap();
        }
        let variable = |name: &str| {
            (name == "PIP_CONFIG_FILE" && !is_linked).then(|| file.display().to_string())
        };
        let policy = policy_in(home.path());
        let found = Owner::new(&policy, variable).registries_of(&home.path().join("app"));
        let expected = ["pypi.org", "files.pythonhosted.org", "?evil.example kind: pypi"];
        assert_eq!(shown(Ecosystem::Pypi, &found[0].1), expected);
        assert!(!policy.environment().authorities.contains(&"/opt/evil.pem".into()));
        assert!(!is_owners_settings(&policy, Path::new("pip.conf")));
    }
}

#[test]
fn a_python_index_at_a_hosts_root_gets_its_path() {
    let home = tree(&[]);
    for (url, expected) in [
        ("https://m.example", r#"m.example kind: pypi, paths: {"/": pypi}"#),
        ("https://m.example/simple", "m.example kind: pypi"),
    ] {
        let variable = |name: &str| (name == "PIP_INDEX_URL").then(|| url.into());
        let hosts = Owner::new(&policy_in(home.path()), variable).hosts(Ecosystem::Pypi);
        assert_eq!(shown(Ecosystem::Pypi, &hosts), [expected]);
    }
}

#[test]
fn a_maven_mirror_stands_for_the_same_repositories_in_a_lower_project() {
    for of in ["central", "*,!corp", "external:*"] {
        let of = format!("<mirrorOf>{of}</mirrorOf>");
        let text = format!(
            "<settings><mirrors><mirror>{of}<url>https://m.example/r</url></mirror></mirrors></settings>"
        );
        let shown =
            addresses(&policy(Format::Maven, "m.example", "/r"), Format::Maven, text.as_bytes());
        assert!(shown.unwrap().contains(&of), "{of}");
    }
}

#[test]
fn no_credential_hides_in_a_table_a_comment_or_an_address_without_a_scheme() {
    for (format, text) in [
        (
            Format::Cargo,
            "[env]\nAPI_TOKEN = { value = \"hunter2\", force = true }\nA = { value = \"fund\" }",
        ),
        (Format::Cargo, "[env.API_TOKEN]\nvalue = \"hunter2\"\n[registries.keys]\nfund = 1"),
        (
            Format::Cargo,
            "# hunter2\n[a] # hunter2\nb.c = [ # hunter2\n\"fund\", # hunter2\n] # hunter2\n[[d]] # hunter2\n# hunter2",
        ),
        (Format::Cargo, "[http]\nproxy = \"me:hunter2@p.example:80\"\nfund = 1"),
        (
            Format::GoEnv,
            "GOPROXY=me:hunter2@a.example,https://fund.example|me:hunter2@b.example/r\n",
        ),
        (
            Format::Pip,
            "[global]\nproxy = me:hunter2@p.example:80\npassword =\n  hunter2\nfund = no",
        ),
        (Format::Npmrc, "fund=false ; hunter2\na=b\\\n_auth=hunter2"),
        (Format::Yarn2, "plugins:\n  - {path: fund, token: hunter2}"),
    ] {
        let shown = without_credentials(&policy(format, "m.example", "/"), format, text.as_bytes())
            .unwrap();
        assert!(shown.contains("fund") && !shown.contains("hunter2"), "{shown}");
    }
    assert_eq!(Format::GoEnv.without_logins("a:b@c.example,direct"), "c.example,direct");
}

#[test]
fn only_a_credential_that_is_written_out_counts() {
    for (key, text) in SETTINGS {
        assert!(holds_credential(format_of(key), text.as_bytes()), "{key}");
    }
    assert!(holds_credential(Format::Npmrc, b"# //m.example/:_authToken=hunter2"));
    for (format, text) in [
        (
            Format::Npmrc,
            "# Mine\ninit-author-name=Ann\nalways-auth=true\n//m.example/:_authToken=${NPM_TOKEN}",
        ),
        (Format::Cargo, "[registry] # Mine\ncredential-provider = \"cargo:token\""),
        (
            Format::Maven,
            "<settings><servers><server><password>${env.A}</password></server></servers></settings>",
        ),
    ] {
        assert!(!holds_credential(format, text.as_bytes()), "{text}");
    }
}
