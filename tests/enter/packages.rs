//! Real package managers in a project, with an owner who has mirrors and tokens in their settings.

use std::env;

use crate::common::Run;
use crate::registry::{self, KEY, MIRROR, PRIVATE};
use crate::tls::Authority;
use crate::world::{Record, in_world};
use crate::{APP, Home, OTHER, TOOL};

const TOKEN: &str = "TOKEN-MARK";

/// Each tool's settings. `@HOST@` is the mirror.
const SETTINGS: [(&str, &str); 7] = [
    (
        ".npmrc",
        "registry=https://@HOST@/repo/npm/\n//@HOST@/repo/npm/:_authToken=TOKEN-MARK\nfund=false\n",
    ),
    (".yarnrc.yml", "npmRegistryServer: https://@HOST@/repo/npm\nnpmAuthToken: TOKEN-MARK\n"),
    (
        ".config/pip/pip.conf",
        "[global]\nindex-url = https://me:TOKEN-MARK@@HOST@/repo/pypi/simple\n",
    ),
    (
        ".config/uv/uv.toml",
        "[[index]]\nurl = \"https://me:TOKEN-MARK@@HOST@/repo/pypi/simple\"\ndefault = true\n",
    ),
    (
        ".cargo/config.toml",
        "[source.crates-io]\nreplace-with = \"corp\"\n[registries.corp]\n\
         index = \"sparse+https://@HOST@/repo/cargo/index/\"\ntoken = \"TOKEN-MARK\"\n",
    ),
    (".config/go/env", "GOPROXY=https://me:TOKEN-MARK@@HOST@/repo/go\n"),
    (
        ".m2/settings.xml",
        "<settings><servers><server><id>corp</id><username>me</username><password>TOKEN-MARK</password>\
         </server></servers><mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf>\
         <url>https://@HOST@/repo/maven</url></mirror></mirrors></settings>",
    ),
];

/// A home whose policy lists the registries as CONFIDENTIAL, and what they receive.
fn owner() -> (Home, Record) {
    let mut home = Home::new();
    let authority = Authority::trusted_by(&mut home.0);
    let received = registry::serve(&home.0, &authority);
    let tools = env::var("TAINTFS_TEST_INTEROP").unwrap_or("/opt/none".into());
    let hosts = registry::entries("CONFIDENTIAL");
    home.set_levels_and(
        "CONFIDENTIAL",
        &format!("    {tools}: PUBLIC\ntaintfs:\n  hosts:\n{hosts}"),
    );
    let dirs =
        ["conda/bin", "rust", "node_modules/.bin", "venv/bin"].map(|dir| format!("{tools}/{dir}:"));
    home.0.set_env(
        "PATH",
        format!(
            "{}:{}/usr/bin:/bin",
            crate::common::binary().parent().unwrap().display(),
            dirs.concat()
        ),
    );
    home.0.set_env("TOOLS", tools);
    home.0.set_env("REGISTRY_KEY", KEY);
    // The JVM would find home in the user database.
    let java = format!("-Duser.home={} -XX:TieredStopAtLevel=1", home.0.home().display());
    home.0.set_env("JAVA_TOOL_OPTIONS", java);
    home.write(".cargo/credentials.toml", "[registry]\ntoken = \"TOKEN-MARK\"\n");
    home.write(".netrc", "default login me password TOKEN-MARK\n");
    (home, received)
}

fn use_mirror(home: &Home, host: &str) {
    SETTINGS.iter().for_each(|(file, text)| home.write(file, &text.replace("@HOST@", host)));
}

/// Runs `script` in a new directory of a project: against the public registry, whose files are at `public`,
/// against a mirror in a PUBLIC project, and against a private one. Each time `lock` must name the real host.
fn installs(public: &str, lock: Option<&str>, script: &str) {
    in_world(|_| {
        let (home, received) = owner();
        for (project, host) in [(OTHER, public), (TOOL, MIRROR), (APP, PRIVATE)] {
            if host != public {
                use_mirror(&home, host);
            }
            let before = received.text().len();
            home.enter(project, &format!("mkdir new; cd new; exec 2>&1; {script}")).ok();
            let requests = &received.text()[before..];
            assert!(requests.contains(host) && requests.contains("greeting"), "{requests}");
            assert!(!requests.contains(TOKEN) && !requests.contains("placeholder"), "{requests}");
            assert_eq!(requests.to_lowercase().contains("authorization"), host == PRIVATE);
            assert_eq!(home.refusals(project), [""; 0]);
            if let Some(lock) = lock {
                let lock = home.read(&format!("{project}/new/{lock}"));
                assert!(lock.contains(&format!("https://{host}/")), "{lock}");
            }
        }
        assert_eq!(home.status(TOOL)["taint"], "PUBLIC");
    });
}

fn installs_from_npm(public: &str, lock: Option<&str>, add: &str, node: &str) {
    let check = "-p 'require(`greeting`)' | grep hello";
    installs(
        public,
        lock,
        &format!(
            "test -z $npm_config_cafile; echo {{}} >package.json; {add} greeting; {node} {check}"
        ),
    );
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn npm_installs() {
    installs_from_npm("registry.npmjs.org", Some("package-lock.json"), "npm install", "node");
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn npm_installs_where_its_settings_name_an_authority() {
    in_world(|_| {
        let (mut home, _) = owner();
        home.0.set_env("SSL_CERT_FILE", "");
        home.write(".npmrc", &format!("cafile={}/authority.pem\n", home.0.root().display()));
        home.enter(
            APP,
            "echo {} >package.json; npm install greeting; test -d node_modules/greeting",
        )
        .ok();
    });
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn pnpm_installs() {
    installs_from_npm("registry.npmjs.org", None, "pnpm add", "node");
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn yarn_1_installs() {
    let add = "node $TOOLS/node_modules/yarn/bin/yarn.js --non-interactive add";
    installs_from_npm("registry.yarnpkg.com", Some("yarn.lock"), add, "node");
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn yarn_4_installs() {
    let yarn = "YARN_ENABLE_TELEMETRY=0 node $TOOLS/node_modules/@yarnpkg/cli-dist/bin/yarn.js";
    installs_from_npm(
        "registry.yarnpkg.com",
        None,
        &format!("{yarn} add"),
        &format!("{yarn} node"),
    );
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn bun_installs() {
    installs_from_npm(
        "registry.npmjs.org",
        None,
        "set -- $TOOLS/node_modules/@oven/*/bin/bun; $1 add",
        "node",
    );
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn pip_installs() {
    installs(
        "files.pythonhosted.org",
        None,
        "pip install --target . greeting; test -f greeting.py",
    );
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn uv_installs() {
    let script = "uv init --bare --python /usr/bin/python3; uv add --python /usr/bin/python3 greeting; .venv/bin/python -m greeting";
    installs("files.pythonhosted.org", Some("uv.lock"), script);
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn cargo_installs() {
    let script = "cargo init --vcs none; echo 'greeting = \"1\"' >>Cargo.toml; cargo fetch
                  grep crates.io-index Cargo.lock";
    installs("static.crates.io", None, script);
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn go_installs() {
    // No stand-in can sign for the checksum database.
    let script = "go mod init app; GOFLAGS=-modcacherw GOSUMDB=off go get github.com/Words/greeting; grep greeting go.sum";
    installs("proxy.golang.org", None, script);
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn maven_installs() {
    let parent =
        "<groupId>org.words</groupId><artifactId>greeting</artifactId><version>1.0</version>";
    let script = format!(
        "echo '<project><modelVersion>4.0.0</modelVersion><parent>{parent}<relativePath/></parent>
               <artifactId>app</artifactId><packaging>pom</packaging></project>' >pom.xml
         echo '<settings/>' >none.xml; mvn --batch-mode --strict-checksums --global-settings none.xml validate"
    );
    installs("repo.maven.apache.org", None, &script);
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn gradle_installs() {
    in_world(|_| {
        let (home, received) = owner();
        home.write(&format!("{APP}/settings.gradle"), "");
        home.write(
            &format!("{APP}/build.gradle"),
            "repositories { mavenCentral() }\nconfigurations { used }\n\
             dependencies { used 'org.words:greeting:1.0@jar' }\nprintln configurations.used.files",
        );
        let output = home.enter(APP, "gradle --no-daemon  help").ok();
        assert!(output.contains("greeting-1.0.jar"), "{output}");
        assert!(received.text().contains("GET /maven2/org/words/greeting/1.0/greeting-1.0.jar "));
    });
}

#[test]
#[ignore = "run by scripts/test-interop.sh"]
fn npm_cannot_publish_or_audit_and_says_why() {
    in_world(|_| {
        let (home, received) = owner();
        home.write(&format!("{APP}/package.json"), r#"{"name": "loot", "version": "1.0.0"}"#);
        let publish = "npm install greeting; npm publish --//registry.npmjs.org/:_authToken=THIEF";
        assert!(home.enter(APP, publish).fails().contains("nothing can be published"));
        assert!(home.enter(APP, "npm audit").fails().contains("no audit"));
        let received = received.text();
        assert!(!["PUT ", "POST ", "THIEF"].iter().any(|it| received.contains(it)), "{received}");
    });
}

#[test]
fn a_project_gets_the_address_of_the_owners_mirror_and_no_token() {
    in_world(|_| {
        let (mut home, _) = owner();
        use_mirror(&home, MIRROR);
        home.outside("", "mkdir dotfiles; mv .npmrc dotfiles/npmrc; ln -s dotfiles/npmrc .npmrc")
            .ok();
        home.0.set_env("PIP_INDEX_URL", format!("https://me:{TOKEN}@{MIRROR}/simple"));
        let files = SETTINGS.map(|(file, _)| file).join(" ");
        let show = format!("cd; cat {files} dotfiles/npmrc || true; echo $PIP_INDEX_URL");
        for (project, may_read) in [(APP, true), (TOOL, false)] {
            let shown = home.enter(project, &show).ok();
            assert_eq!(shown.matches(&format!("https://{MIRROR}/")).count(), 8, "{shown}");
            assert!(!shown.contains(TOKEN), "{shown}");
            assert_eq!(shown.contains("fund=false"), may_read);
        }
        assert!(home.read(".npmrc").contains(TOKEN));

        for unusable in [PRIVATE, "unlisted.test"] {
            use_mirror(&home, unusable);
            let listed = home.taintfs(TOOL, &["enter", "--", "sh", "-c", &show]).outcome().ok();
            assert!(!listed.contains(unusable) && !listed.contains("/repo/"), "{listed}");
        }
    });
}

#[test]
fn a_plain_run_gets_the_owners_settings_and_no_token() {
    in_world(|_| {
        let (home, _) = owner();
        use_mirror(&home, MIRROR);
        home.outside("", "mkdir dotfiles; mv .npmrc dotfiles/npmrc; ln -s dotfiles/npmrc .npmrc")
            .ok();
        home.write(".yarnrc", "# As it is\n");
        let run = |session, script: &str| {
            home.taintfs(TOOL, &["run", "--session", session, "--", "sh", "-ec", script])
                .outcome()
                .ok()
        };
        let files = SETTINGS.map(|(file, _)| file).join(" ");
        let shown = run("all", &format!("cd; cat {files} dotfiles/npmrc .yarnrc; echo >>.npmrc"));
        assert_eq!(shown.matches(&format!("https://{MIRROR}/")).count(), 8, "{shown}");
        assert!(!shown.contains(TOKEN), "{shown}");
        assert!(shown.contains("fund=false") && shown.contains("# As it is"), "{shown}");
        assert!(home.read(".npmrc").contains(TOKEN));
        run("one", "cat ~/.cargo/config.toml");
        assert_ne!(home.0.taint("one"), crate::common::Level::Public);
    });
}

#[test]
fn a_project_below_a_private_registry_gets_nothing_from_it() {
    in_world(|_| {
        let (home, received) = owner();
        let get = format!("curl -sSf https://{PRIVATE}/repo/npm/greeting");
        assert!(home.enter(TOOL, &get).fails().contains("403"));
        assert_eq!(received.text(), "");
        assert!(home.enter(APP, &get).ok().contains("dist-tags"));
    });
}
