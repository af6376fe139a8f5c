//! The credential rules that hold under every policy file, and the ways to make an exception.

use crate::Level::{Confidential, Internal, Public, Restricted};
use crate::common::Run;
use crate::*;

const CEILING: &[&str] = &["--ceiling", "confidential"];

fn with_rules(ws: &Workspace, rules: &str) -> Policy {
    load(ws, &format!("filesystem: {{default: INTERNAL, paths: {{{rules}}}}}"))
}

#[test]
fn no_policy_file_drops_them() {
    let ws = Workspace::new();
    ws.write(at(&ws, "home/.ssh/id_ed25519"), "secret");
    ws.write(at(&ws, "home/notes"), "plain");
    ws.write("public/.env", "secret");
    let broad = "filesystem: {default: PUBLIC, paths: {~: PUBLIC, /: PUBLIC, '**/.e*': PUBLIC}}";
    for text in ["", GUIDE, broad] {
        ws.write_policy(text);
        let script = "cat ~/notes; ! cat ~/.ssh/id_ed25519 && ! cat public/.env";
        assert_eq!(ws.run(CEILING, script).ok(), "plain", "{text}");
    }
}

#[test]
fn variants_are_covered_and_templates_are_not() {
    let ws = Workspace::new();
    let secret = ".env .env.local .env.production .env.development.local .env.example.local .env-prod \
                  .env~ .envrc .dev.vars .dev.vars.staging secrets.env .env.nosample";
    let plain = ".env.example .env.local.example .env.sample .env.template .env.dist .env-example \
                 .env.EXAMPLE .dev.vars.example .envrc.sample .environment env.py go.env";
    for name in secret.split(' ').chain(plain.split(' ')) {
        ws.write(format!("internal/{name}"), format!("{name} "));
    }
    let script = format!("cd internal; for name in {secret} {plain}; do cat $name || true; done");
    assert_eq!(ws.run(CEILING, &script).ok().trim_end(), plain);
}

#[test]
fn the_same_key_replaces_one_and_a_longer_path_beats_one() {
    let ws = Workspace::new();
    let rules = "~/.aws/*: CONFIDENTIAL, ~/.ssh/config: INTERNAL, ~/.config: PUBLIC, \
                 '**/.envrc': PUBLIC, '**/.env.*': CONFIDENTIAL, a/.env/etc: PUBLIC";
    let expected = [
        ("home/.aws/credentials", Confidential),
        ("home/.ssh/config", Internal),
        ("home/.ssh/id_rsa", Restricted),
        ("home/.config/gcloud/a", Restricted),
        ("a/.envrc", Internal),
        ("a/.env.local", Confidential),
        ("a/.env.example", Confidential),
        ("a/.env/etc/f", Public),
        ("a/.env/f", Restricted),
    ];
    assert_levels(&ws, &with_rules(&ws, rules), &expected);
}

#[test]
fn an_exact_rule_beats_a_name_rule_for_that_entry_alone() {
    let ws = Workspace::new();
    let rules = "'**/*.pem': RESTRICTED, a/ca.pem: PUBLIC, a/.env: INTERNAL, a/SPINE.md: PUBLIC";
    let expected = [
        ("a/ca.pem", Public),
        ("a/ca.pem/key.pem", Restricted),
        ("b/ca.pem", Restricted),
        ("a/.env", Internal),
        ("a/.env/.env", Restricted),
        ("a/.env.local", Restricted),
        ("a/SPINE.md", Restricted),
    ];
    assert_levels(&ws, &with_rules(&ws, rules), &expected);
}

#[test]
fn no_secret_can_be_moved_into_an_exception() {
    let ws = Workspace::with_policy("    $WORK/internal/open/.env: INTERNAL");
    ws.write("internal/app/.env", "secret");
    ws.run(&[], "cd internal; ! mv app open; mkdir open; ! mv app/.env open/; ! ln app/.env open/")
        .ok();
    assert!(ws.exists("internal/app/.env") && !ws.exists("internal/open/.env"));
    ws.run(&[], "cd internal; mv app other; echo A=1 > open/.env; cat open/.env > copy").ok();
    assert_eq!(ws.read("internal/copy"), "A=1\n");
}

#[test]
fn check_objects_to_an_exception_only_if_the_file_shows_a_credential() {
    let ws = Workspace::with_policy("    $WORK/public/.env.test: PUBLIC");
    ws.write("public/.env.test", "DEBUG=1\n");
    ws.ok(&["check"]);
    ws.write("public/.env.test", "DB_PASSWORD=Zq81xWm4-hunter\n");
    ws.fails(&["check"]);
}

#[test]
fn a_python_environment_called_dot_env_can_be_made_used_and_removed() {
    for rules in ["", "    '**/.env': RESTRICTED"] {
        let ws = Workspace::with_policy(rules);
        let script = "cd internal; /usr/bin/python3 -m venv --without-pip .env; . .env/bin/activate
            echo 'word = \"ok\"' > \"$(echo .env/lib/python3*/site-packages)/installed.py\"
            python -c 'import installed; print(installed.word)' > result
            grep -r . .env > /dev/null; chmod 700 .env; rm -r .env";
        ws.run(&["--ceiling", "internal"], script).ok();
        assert_eq!(ws.read("internal/result"), "ok\n");
    }
}

#[test]
fn secrets_in_a_directory_called_dot_env_stay_restricted_whatever_is_put_beside_them() {
    let ws = Workspace::new();
    ws.write("internal/.env/production", "secret");
    ws.write("internal/other/.env", "secret");
    let script = "cd internal; /usr/bin/python3 -m venv --without-pip .env
        mv .env/production .env/bin/ || mv .env plain || ln .env/production .env/lib/ || echo kept
        mv other/.env .env/bin/x || mv other/.env .env/share || echo kept";
    assert_eq!(ws.run(&[], script).ok(), "kept\nkept\n");
    assert!(ws.exists("internal/.env/pyvenv.cfg"));
    assert_eq!(ws.run(CEILING, "cat internal/.env/production").stdout, "");
    assert_eq!(ws.run(&[], "cat internal/.env/production").ok(), "secret");
}

#[test]
fn mount_with_no_directory_and_why_keep_to_the_owner_s_rules() {
    let ws = Workspace::new();
    ws.write(at(&ws, "home/.ssh/id_rsa"), "key");
    assert_eq!(with_rules(&ws, "work: PUBLIC").topmost(), [ws.work()]);
    let without_file = config::load(&sources(&ws, &[("TAINTFS_CONFIG", "")])).unwrap();
    assert!(without_file.topmost().contains(&at(&ws, "home/.ssh")));

    ws.run(&["--session", "s"], "cat ~/.ssh/id_rsa; echo > leak").fails();
    let why = ws.taintfs(&["why", "--session", "s", "--json"]).outcome().ok();
    let why: serde_json::Value = serde_json::from_str(&why).unwrap();
    assert_eq!(why["writable"], serde_json::json!([]));
}
