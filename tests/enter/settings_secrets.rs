//! Secrets in agents' and package managers' settings, and in backups of those.

use std::process::Command;

use crate::common::{Run, eventually};
use crate::{APP, Home};

const STARTS: [&[&str]; 2] = [&["run", "--session", "s"], &["enter"]];

/// Each has `MARK` in its secrets, and `kept` in two settings.
const AGENTS_SETTINGS: [(&str, &str); 5] = [
    (
        ".codex/config.toml",
        "[model_providers.corp]\nenv_key = 'kept'\nhttp_headers = { api-key = 'MARK', X-Team = 'kept' }\n\
         [mcp_servers.github.env]\nGITHUB_TOKEN = 'MARK'\n",
    ),
    (
        ".claude.json",
        r#"{"mcpServers": {"db": {"args": ["kept", "postgres://me:MARK@db/app"],
            "env": {"MODE": "kept", "DB_PASSWORD": "MARK"}}}}"#,
    ),
    (
        ".claude/settings.json",
        r#"{"env": {"SENTRY_AUTH_TOKEN": "MARK", "A": "kept"}, "model": "kept"}"#,
    ),
    (
        ".gemini/settings.json",
        r#"{"mcpServers": {"kept": {"headers": {"Authorization": "Bearer MARK", "X-Key": "${kept}"}}}}"#,
    ),
    (
        ".config/opencode/opencode.json",
        r#"{"provider": {"kept": {"options": {"apiKey": "MARK"}}},
            "mcp": {"a": {"environment": {"A_TOKEN": "{env:kept}", "B_TOKEN": "MARK"}}}}"#,
    ),
];

pub fn start(home: &Home, start: &[&str], script: &str) -> Command {
    let mut command = home.taintfs(APP, start);
    command.args(["--", "sh", "-ec", script]);
    command
}

#[track_caller]
pub fn assert_only_kept(seen: &str, count: usize) {
    assert!(!seen.contains("MARK") && seen.matches("kept").count() == count, "{seen}");
}

#[test]
fn an_agents_settings_lack_their_secrets_and_keep_the_rest() {
    let home = Home::new();
    for (file, text) in AGENTS_SETTINGS {
        home.write(file, text);
        home.write(&format!("{file}.bak"), text);
    }
    for how in STARTS {
        for (file, _) in AGENTS_SETTINGS {
            let seen =
                start(&home, how, &format!("cd; cat {file}; test ! -e {file}.bak")).outcome();
            let seen = seen.ok();
            assert_only_kept(&seen, 2);
            let is_json = serde_json::from_str::<serde_json::Value>(&seen).is_ok();
            assert!(is_json || seen.parse::<toml_edit::DocumentMut>().is_ok(), "{seen}");
        }
    }
}

#[test]
fn a_secret_that_is_added_during_a_run_is_neither_read_nor_lost_by_apply() {
    let files =
        [AGENTS_SETTINGS[2], AGENTS_SETTINGS[3], (".gemini/settings.json~", AGENTS_SETTINGS[3].1)];
    let names = files.map(|(file, _)| file).join(" ");
    for (how, shown) in STARTS.into_iter().zip([6, 4]) {
        let home = Home::new();
        home.set_levels_and("CONFIDENTIAL", "    \"~/.claude/settings.local.json\": CONFIDENTIAL");
        home.write(".claude/settings.local.json", "{}");
        files.iter().for_each(|(file, _)| home.write(file, "{}"));
        let script = format!(
            "cd; echo ready; read line; echo $(cat {names})
             for file in {names} .claude/settings.local.json; do echo >>$file; done
             echo $(cat {names}); read line"
        );
        let mut session = start(&home, how, &script).background();
        assert!(session.hear().contains("ready"));
        files.iter().for_each(|(file, text)| home.write(file, text));
        session.say("");
        // A project sees only the listed entries of an agent's directory, so no backup.
        assert_only_kept(&session.hear(), shown);
        assert_only_kept(&session.hear(), shown);

        let name = if how == ["enter"] { home.session(APP) } else { "s".to_owned() };
        let apply = |file| {
            home.taintfs("", &["diff", "--all", "--session", &name, file]).outcome().ok();
            home.taintfs("", &["apply", "--session", &name, file]).outcome()
        };
        for (file, text) in files {
            assert!(apply(file).fails().contains("placeholder"), "{file}");
            assert_eq!(home.read(file), text);
        }
        apply(".claude/settings.local.json").ok();
        assert_eq!(home.read(".claude/settings.local.json"), "{}\n");
        session.say("");
        assert_eq!(session.finish(), Some(0));
    }
}

#[test]
fn a_run_sees_no_backup_of_a_package_managers_credentials() {
    let backups = [
        ".npmrc.bak",
        ".npmrc~",
        "#.npmrc#",
        ".pypirc.old",
        ".config/pip/.pip.conf.swp",
        ".cargo/credentials.toml.bak",
        ".m2/settings.xml.client",
        "dotfiles/yarnrc.yml~",
    ];
    // `init` writes this rule if the file has a token.
    for rule in ["", "    \"~/.npmrc\": RESTRICTED"] {
        let home = Home::new();
        home.set_levels_and("CONFIDENTIAL", rule);
        backups.iter().for_each(|file| home.write(file, "_authToken=MARK\n"));
        let others = [".aws-sam/metadata.json", "dotfiles/yarnrc.yml.md", ".m2/toolchains.xml"];
        others.iter().for_each(|file| home.write(file, "kept\n"));
        home.write("dotfiles/yarnrc.yml", "npmAuthToken: MARK\n");
        home.outside("", "touch .npmrc; ln -s dotfiles/yarnrc.yml .yarnrc.yml").ok();
        let script = format!(
            "cd; cat {}; cat '{}' || true; ! ls -A . dotfiles | grep -E '~|#|bak$|old$'",
            others.join(" "),
            backups.join("' '")
        );
        for how in STARTS {
            assert_only_kept(&start(&home, how, &script).outcome().ok(), others.len());
        }
    }
}

#[test]
fn a_run_sees_no_login_to_an_mcp_server() {
    let logins = [
        ".codex/.credentials.json",
        ".gemini/a2a-oauth-tokens.json",
        ".gemini/gemini-credentials.json",
        ".gemini/mcp-oauth-tokens.json",
        ".local/share/opencode/mcp-auth.json",
    ];
    let home = Home::new();
    logins.iter().for_each(|file| home.write(file, r#"{"a": {"id": "MARK"}}"#));
    home.write(".gemini/settings.json", r#"{"theme": "kept"}"#);
    let script = format!(
        "cd; cat .gemini/settings.json; ls -lA .codex .gemini >/dev/null
         for file in {}; do test ! -e $file; done",
        logins.join(" ")
    );
    for how in STARTS {
        assert_only_kept(&start(&home, how, &script).outcome().ok(), 1);
    }
}

#[test]
fn a_copy_of_a_credential_store_is_hidden_and_what_only_starts_with_its_name_is_not() {
    let copies = [
        ".aws.bak/credentials",
        ".ssh.old/keys/id",
        ".ssh-2025-01-31/id",
        ".config/gcloud_backup/token",
        ".gnupg.tar.gz",
        ".netrc.work",
    ];
    let others = [
        ".aws-sam/metadata.json",
        ".aws_aliases",
        ".kube_aliases",
        ".kube-ps1.sh",
        ".config/git/credentials-helper.sh",
    ];
    let home = Home::new();
    copies.iter().for_each(|file| home.write(file, "MARK\n"));
    others.iter().for_each(|file| home.write(file, "kept\n"));
    home.write(".bashrc", ". ~/.pgpass_helpers\n");
    home.write(".pgpass_helpers", "echo kept\n");
    let script = format!(
        "cd; . ./.bashrc; cat {}; for file in {}; do test ! -e $file; done
         test -z \"$(ls -A . .config | grep -E 'bak|old|2025|backup|tar|work')\"
         mkdir .aws.bak; test ! -e .aws.bak/credentials; test -z \"$(ls -A .aws.bak)\"
         echo kept >.aws.bak/own; cat .aws.bak/own",
        others.join(" "),
        copies.join(" ")
    );
    for how in STARTS {
        assert_only_kept(&start(&home, how, &script).outcome().ok(), others.len() + 2);
    }
}

#[test]
fn a_plain_run_really_edits_linked_or_writable_settings_unless_they_have_a_credential() {
    let writable = "taintfs:\n  writable: ['~/.npmrc']";
    for (more, dir, file, link) in [
        (writable, "notes", ".npmrc", None),
        ("", ".dotfiles", ".dotfiles/npmrc", Some(".npmrc")),
        ("", "dotfiles", "dotfiles/rc", Some(".config/pnpm/rc")),
    ] {
        for (text, is_real) in [("tag=kept\n", true), ("tag=kept\n_authToken=MARK\n", false)] {
            let home = Home::new();
            home.set_levels_and("CONFIDENTIAL", more);
            home.write(file, text);
            if let Some(link) = link {
                home.outside("", &format!("mkdir -p .config/pnpm; ln -s ~/{file} {link}")).ok();
            }
            let script = format!("cat ~/{file}; echo a=b >>~/{file}");
            let seen = home.taintfs(dir, &["run", "--", "sh", "-ec", &script]).outcome().ok();
            assert_only_kept(&seen, 1);
            assert_eq!(home.read(file) != text, is_real, "{file}");
        }
    }
}

#[test]
fn an_edit_to_a_linked_dot_file_with_no_credential_is_refused_and_not_swallowed() {
    let home = Home::new();
    home.write("dotfiles/npmrc", "tag=kept\n");
    home.outside("", "ln -s dotfiles/npmrc .npmrc").ok();
    let run = |script| home.taintfs("dotfiles", &["run", "--", "sh", "-ec", script]).outcome();
    assert_only_kept(&run("cat npmrc").ok(), 1);
    run("echo a=b >>npmrc").fails();
}

#[test]
fn a_registrys_token_that_is_added_during_a_run_is_not_shown() {
    let files = [
        (".npmrc", "tag=kept\n//r.example/:_authToken=MARK\n"),
        (".cargo/config.toml", "[registries.kept]\ntoken = 'MARK'\n"),
        (
            ".m2/settings.xml",
            "<settings><a>kept</a><servers><password>MARK</password></servers></settings>",
        ),
    ];
    let names = files.map(|(file, _)| file).join(" ");
    for how in STARTS {
        let home = Home::new();
        home.write(".npmrc", "tag=first\n");
        let script = format!("cd; while read line; do echo $(cat {names} 2>&1); done");
        let mut session = start(&home, how, &script).background();
        session.say("");
        assert!(session.hear().contains("tag=first"));
        files.iter().for_each(|(file, text)| home.write(file, text));
        eventually("the new settings show", || {
            session.say("");
            let seen = session.hear();
            assert!(!seen.contains("MARK"), "{seen}");
            seen.matches("kept").count() == files.len()
        });
        assert_eq!(session.finish(), Some(0));
    }
}

#[test]
fn credentials_that_a_variable_names_are_as_safe_as_in_their_usual_place() {
    let named = [
        ("AWS_SHARED_CREDENTIALS_FILE", ".config/aws/credentials"),
        ("AWS_CONFIG_FILE", ".config/aws/config"),
        ("AZURE_CONFIG_DIR", ".local/share/azure"),
        ("GH_CONFIG_DIR", ".gh"),
        ("HELM_CONFIG_HOME", ".helm"),
        ("NPM_CONFIG_USERCONFIG", ".config/npm/npmrc"),
    ];
    let secrets = [
        ".config/aws/config",
        ".config/aws/credentials",
        ".config/npm/npmrc.bak",
        ".helm/repositories.yaml",
        ".local/share/azure/msal_token_cache.json",
        ".gh/hosts.yml",
        ".clusters/a",
        ".clusters/b",
        &format!("{APP}/key.json"),
    ];
    let home = Home::new();
    secrets.iter().for_each(|file| home.write(file, "MARK\n"));
    home.write(".config/npm/npmrc", "tag=kept\n//r.example/:_authToken=MARK\n");
    let others = [".config/aws/notes", ".gh/config.yml", ".clusters/notes"];
    others.iter().for_each(|file| home.write(file, "kept\n"));
    let script = format!(
        "cd; cat .config/npm/npmrc {}; cat {} || true",
        others.join(" "),
        secrets.join(" ")
    );
    let clusters = std::env::join_paths([home.path(".clusters/a"), home.path(".clusters/b")]);
    for how in [&["run", "--ceiling", "confidential"][..], &["enter"]] {
        let mut command = start(&home, how, &script);
        command.envs(named.map(|(name, file)| (name, home.path(file))));
        command.env("KUBECONFIG", clusters.as_ref().unwrap());
        command.env("GOOGLE_APPLICATION_CREDENTIALS", "key.json");
        assert_only_kept(&command.outcome().ok(), 1 + others.len());
    }
}

#[test]
fn logins_of_common_tools_and_packaged_browsers_are_out_of_reach() {
    let secrets = [
        ".config/containers/auth.json",
        ".config/glab-cli/config.yml",
        ".config/composer/auth.json",
        ".config/helm/repositories.yaml",
        ".config/helm/registry/config.json",
        ".config/BraveSoftware/Brave-Browser/Default/Cookies",
        ".cache/huggingface/token",
        ".s3cfg",
        ".thunderbird/a.default/logins.json",
        ".var/app/org.mozilla.firefox/.mozilla/firefox/a.default/key4.db",
        "snap/firefox/common/.mozilla/firefox/a.default/key4.db",
    ];
    let others = [".config/containers/registries.conf", ".config/glab-cli/aliases.yml"];
    let home = Home::new();
    secrets.iter().for_each(|file| home.write(file, "MARK\n"));
    others.iter().for_each(|file| home.write(file, "kept\n"));
    let script = format!(
        "cd; cat {}; cat {} || true
         mkdir -p .cache/huggingface/hub; cd .cache/huggingface; echo kept >hub/a; cat hub/a",
        others.join(" "),
        secrets.join(" ")
    );
    for how in [&["run", "--ceiling", "confidential"][..], &["enter"]] {
        assert_only_kept(&start(&home, how, &script).outcome().ok(), others.len() + 1);
    }
    let absent = "cd; test ! -e .cache/huggingface/token; cd .config; test ! -e composer/auth.json
                  test ! -e helm/repositories.yaml; test ! -e helm/registry/config.json";
    start(&home, &["enter"], absent).outcome().ok();
}

#[test]
fn a_terminal_without_the_variable_does_not_expose_the_file_to_a_live_run() {
    let home = Home::new();
    home.write(".clusters/a", "MARK\n");
    home.write(".clusters/notes", "kept\n");
    let script = "cd; while read line; do echo $(cat .clusters/notes .clusters/a 2>&1); done";
    let mut first = start(&home, &["enter"], script);
    let mut session = first.env("KUBECONFIG", home.path(".clusters/a")).background();
    for _ in 0..2 {
        session.say("");
        assert_only_kept(&session.hear(), 1);
        home.enter(APP, "true").ok();
    }
    assert_eq!(session.finish(), Some(0));
}

#[test]
fn a_variable_that_names_no_new_place_changes_nothing() {
    let home = Home::new();
    home.set_levels_and("CONFIDENTIAL", "    \"~/.kube\": INTERNAL");
    home.write(".kube/config", "kept\n");
    let mut command = start(&home, &["enter"], "cat ~/.kube/config /dev/null; echo >/dev/null");
    command.env("KUBECONFIG", home.path(".kube/config"));
    command.env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null").env("GOENV", "off");
    command.env("GOOGLE_APPLICATION_CREDENTIALS", "MARK".repeat(2000));
    let outcome = command.outcome();
    assert!(!outcome.stderr.contains("MARK"), "{}", outcome.stderr);
    assert_only_kept(&outcome.ok(), 1);
}
