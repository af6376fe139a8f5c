//! What `filesystem` means, and which file is loaded.

use std::fmt::Write;

use taintfs::decide::policy::Guard;

use crate::Level::{Confidential, Internal, Public, Restricted};
use crate::*;

fn paths(rules: &str) -> String {
    format!("filesystem:\n  default: internal\n  paths: {{{rules}}}\n")
}

#[test]
fn the_guide_loads_as_it_is() {
    let ws = Workspace::new();
    let policy = load(&ws, GUIDE);
    let expected = [
        ("/home/you/public/a", Public),
        ("/home/you/clients", Confidential),
        ("/home/you/legal/a/b", Restricted),
        ("/home/you/legal-notes", Internal),
    ];
    assert_levels(&ws, &policy, &expected);
    let rule = policy.classify("/home/you/legal".as_ref()).rule.to_string();
    assert_eq!(rule, "\"/home/you/legal\": RESTRICTED (policy.yaml:13)");
    assert_eq!(policy.mcp_server("postgres").unwrap().level, Some(Restricted));
    assert_eq!(policy.channel("email").unwrap().level, Confidential);
}

#[test]
fn a_file_as_editors_save_it_gives_the_same_policy() {
    let ws = Workspace::new();
    let clean = load(&ws, GUIDE);
    let variants = [
        format!("\u{feff}{GUIDE}"),
        GUIDE.replace('\n', "\r\n"),
        format!("\u{feff}{}", GUIDE.replace('\n', "  \r\n")),
        GUIDE.trim_end().to_owned(),
        GUIDE.replace("RESTRICTED", "Restricted").replace('"', "'"),
        format!("{GUIDE}web:\ntaintfs:\n  private:\n  hosts: ~\nmcp: {{}}\n---\n"),
    ];
    for variant in variants {
        assert!(load(&ws, &variant) == clean, "{variant:?}");
    }
}

#[test]
fn with_no_default_it_is_confidential() {
    let ws = Workspace::new();
    for text in ["", "# nothing\n", "---\n", "filesystem:\n", "filesystem:\n  default:\n  paths:\n"]
    {
        assert_eq!(load(&ws, text).default_level(), Confidential, "{text:?}");
    }
}

#[test]
fn every_spelling_of_a_directory_covers_the_same() {
    let ws = Workspace::new();
    let spellings = [
        "~/契約 é",
        "~/契約 é/",
        "~/契約 é/*",
        "~/契約 é/**",
        "home/契約 é",
        "./work/../home//契約 é/.",
        "$ROOT/home/契約 é",
    ];
    for key in spellings {
        let policy = load(&ws, &paths(&format!("'{key}': RESTRICTED")));
        let expected = [
            ("home/契約 é", Restricted),
            ("home/契約 é/a/b", Restricted),
            ("home/契約 éa", Internal),
        ];
        assert_levels(&ws, &policy, &expected);
        assert_eq!(policy.topmost(), [at(&ws, "home/契約 é")]);
    }
    assert_levels(&ws, &load(&ws, &paths("~: PUBLIC")), &[("home/a", Public), ("work", Internal)]);
    assert_levels(&ws, &load(&ws, &paths("'/**': PUBLIC")), &[("/", Public), ("work", Public)]);
}

#[test]
fn a_backslash_makes_a_glob_character_literal() {
    let ws = Workspace::new();
    let policy =
        load(&ws, &paths(r"'app/\[id]': PUBLIC, 'a\*': PUBLIC, 'b\c': PUBLIC, '{x}': PUBLIC"));
    let expected = [
        ("app/[id]/f", Public),
        ("a*", Public),
        ("ab", Internal),
        (r"b\c", Public),
        ("{x}", Public),
    ];
    assert_levels(&ws, &policy, &expected);
}

#[test]
fn a_name_rule_only_raises() {
    let ws = Workspace::new();
    let rules =
        "'**/*.pem': CONFIDENTIAL, '**/open/**': PUBLIC, legal: RESTRICTED, a.pem/sub: PUBLIC";
    let expected = [
        ("x/a.pem", Confidential),
        ("a.pem/sub/f", Confidential),
        ("x/a.pem2", Internal),
        ("legal/a.pem", Restricted),
        ("x/open/f", Internal),
    ];
    assert_levels(&ws, &load(&ws, &paths(rules)), &expected);
}

#[test]
fn anchors_and_merge_keys_work() {
    let ws = Workspace::new();
    let text = "shared: &s {a: &top RESTRICTED, b: PUBLIC}\nfilesystem:\n  paths:\n    <<: *s\n    b: *top\n";
    assert_levels(
        &ws,
        &load(&ws, text),
        &[("a", Restricted), ("b", Restricted), ("c", Confidential)],
    );
}

#[test]
fn a_rule_through_symlinks_covers_the_real_place_and_freezes_the_way() {
    let ws = Workspace::new();
    link(&ws, "home/first", "../hop/second");
    link(&ws, "hop/second", ws.work());
    link(&ws, "home/dangling", "../later/../not/yet");
    let policy = load(&ws, &paths("~/first/public/new: RESTRICTED, ~/dangling/sub: PUBLIC"));
    let expected =
        [("work/public/new/f", Restricted), ("work/public", Internal), ("not/yet/sub/f", Public)];
    assert_levels(&ws, &policy, &expected);
    for name in ["home/first", "hop/second", "home/dangling"] {
        let class = policy.classify(&at(&ws, name));
        assert!(class.followed_link && class.named && class.guard == Guard::Frozen, "{name}");
    }
    assert_eq!(policy.classify(&at(&ws, "hop")).guard, Guard::Pinned);
    assert!(policy.classify(&at(&ws, "later")).on_rule_path);
    assert!(!policy.classify(&at(&ws, "work/internal")).on_rule_path);
}

#[test]
fn some_files_are_restricted_whatever_the_rules() {
    let ws = Workspace::new();
    let rules = ".: PUBLIC, policy.yaml: PUBLIC, a/SPINE.md: PUBLIC, '**/TRIGGER.md': PUBLIC";
    let policy = load(&ws, &paths(rules));
    let always = [
        "policy.yaml",
        "a/SPINE.md",
        "b/TRIGGER.md",
        "c/triggerfish.yaml",
        "home/.triggerfish/secrets.json",
    ];
    assert_levels(&ws, &policy, &always.map(|path| (path, Restricted)));
    assert_levels(&ws, &policy, &[("a/policy.yaml", Public)]);
}

#[test]
fn the_first_place_that_has_a_policy_wins() {
    let ws = Workspace::new();
    let located = |more: &[(&str, &str)]| {
        config::locate(&sources(&ws, &[more, &[("TAINTFS_CONFIG", "")]].concat())).unwrap()
    };
    let (data, xdg) = (("TRIGGERFISH_DATA_DIR", "$ROOT/data"), ("XDG_CONFIG_HOME", "$ROOT/xdg"));
    assert_eq!(located(&[]), None);
    let steps: [(&str, &[(&str, &str)]); 5] = [
        ("home/.triggerfish/triggerfish.yaml", &[]),
        ("data/triggerfish.yaml", &[data]),
        ("home/.config/taintfs/policy.yaml", &[data, ("XDG_CONFIG_HOME", "relative")]),
        ("xdg/taintfs/policy.yaml", &[data, xdg]),
        ("chosen.yaml", &[data, xdg, ("TAINTFS_CONFIG", "$ROOT/chosen.yaml")]),
    ];
    for (file, variables) in steps {
        ws.write(at(&ws, file), "");
        assert_eq!(located(variables), Some(at(&ws, file)));
    }
}

#[test]
fn relative_rules_start_beside_the_real_file() {
    let ws = Workspace::new();
    ws.write_policy(&paths("docs: PUBLIC"));
    link(&ws, "home/linked.yaml", ws.policy());
    let policy =
        config::load(&sources(&ws, &[("TAINTFS_CONFIG", "$ROOT/home/linked.yaml")])).unwrap();
    assert_levels(
        &ws,
        &policy,
        &[("docs", Public), ("home/docs", Internal), ("policy.yaml", Restricted)],
    );
}

#[test]
fn the_built_in_policy_covers_credentials_but_not_what_builds_and_agents_read() {
    let ws = Workspace::new();
    link(&ws, "home/.aws", "../dotfiles/aws");
    let variables = [("TAINTFS_CONFIG", ""), ("CARGO_HOME", "$ROOT/cargo")];
    let policy = config::load(&sources(&ws, &variables)).unwrap();
    let secret = [
        "home/.ssh/id_ed25519",
        "dotfiles/aws/credentials",
        "cargo/credentials.toml",
        "work/a/.env",
    ];
    assert_levels(&ws, &policy, &secret.map(|path| (path, Restricted)));
    let everyday = [
        "work/a",
        "cargo/config.toml",
        "home/.npmrc",
        "home/.gitconfig",
        "home/.config/git/config",
        "home/.claude/.credentials.json",
        "home/.codex/auth.json",
        "home/.gemini/oauth_creds.json",
    ];
    assert_levels(&ws, &policy, &everyday.map(|path| (path, Internal)));
}

#[test]
fn a_hundred_thousand_rules_load() {
    let ws = Workspace::new();
    let mut text = "filesystem:\n  default: PUBLIC\n  paths:\n".to_owned();
    let level = |n: usize| Level::ALL[n % 4];
    for n in 0..100_000 {
        writeln!(text, "    \"work/d{}/f{n}\": {}", n % 300, level(n)).unwrap();
        if n % 10 == 3 {
            writeln!(text, "    \"**/*.e{n}\": {}", level(n)).unwrap();
        }
    }
    let policy = load(&ws, &text);
    for n in (3..100_000).step_by(970) {
        let (path, name) = (format!("work/d{}/f{n}/x", n % 300), format!("x/y.e{n}"));
        assert_levels(
            &ws,
            &policy,
            &[(&path, level(n)), (&name, level(n)), ("work/d3/f4", Public)],
        );
    }
}

#[test]
fn the_reference_s_example_loads_and_it_lists_every_credential_store() {
    let page = include_str!("../../docs/policy.md");
    let example = page.split("```").nth(1).unwrap().strip_prefix("yaml").unwrap();
    let ws = Workspace::new();
    assert_levels(
        &ws,
        &load(&ws, example),
        &[("home/clients/a", Confidential), ("home/a", Internal)],
    );
    let names = config::defaults::CREDENTIAL_NAMES.iter().copied();
    for store in config::defaults::credential_stores().chain(names) {
        assert!(page.contains(&format!("`{}`", store.trim_start_matches("~/"))), "{store}");
    }
}
