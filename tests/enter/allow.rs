//! `taintfs allow`, and the commands that lead to it from a refusal.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;

use crate::common::{Outcome, Owner, PROMPT, Run};
use crate::{APP, Home, TOOL};

impl Home {
    fn policy(&self) -> String {
        fs::read_to_string(self.0.policy()).unwrap()
    }

    fn with_compartments(more: &str) -> Self {
        let home = Self::new();
        let own = format!("taintfs:\n  compartments: [\"~/clients/*\"]\n{more}");
        home.set_levels_and("CONFIDENTIAL", &own);
        home
    }

    fn allow(&self, dir: &str, args: &[&str]) -> Outcome {
        self.taintfs(dir, &[&["allow", "--yes"], args].concat()).outcome()
    }

    /// The lines that `allow` adds to the policy.
    #[track_caller]
    fn added_by(&self, dir: &str, args: &[&str]) -> Vec<String> {
        let old = self.policy();
        self.allow(dir, args).ok();
        let new = self.policy();
        let added = new.lines().filter(|line| !old.lines().any(|old| old == *line));
        added.map(|line| line.trim().to_owned()).collect()
    }

    /// What the run says as it ends. `why` and the hook must give the same cure.
    #[track_caller]
    fn cure(&self, dir: &str, script: &str) -> String {
        let hook = r#"echo '{"hook_event_name": "PostToolUse"}' | taintfs hook"#;
        let run = self.enter(dir, &format!("({script}) >/dev/null 2>&1 || true; {hook}"));
        let cure = run.stderr.lines().last().unwrap().trim().to_owned();
        let hook: serde_json::Value = serde_json::from_str(&run.stdout).unwrap();
        assert_has(hook["hookSpecificOutput"]["additionalContext"].as_str().unwrap(), &cure);
        assert_has(&self.taintfs(dir, &["why"]).outcome().ok(), &cure);
        cure
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
fn command_in(cure: &str) -> &str {
    cure.split_once("outside: ").unwrap_or_else(|| panic!("no command in {cure:?}")).1
}

#[test]
fn the_command_for_a_refused_file_opens_that_file_alone_whatever_its_name() {
    let home = Home::new();
    for name in ["plain", "*", "it's $(touch ran) `touch ran` \"#: [a]"] {
        home.write(&format!("notes/{name}"), "WANTED\n");
        home.write(&format!("{TOOL}/name"), name);
        let read = r#"cat "$HOME/notes/$(cat name)""#;
        home.outside(TOOL, &format!("{} --yes", command_in(&home.cure(TOOL, read)))).ok();
        assert_has(&home.outside(TOOL, "taintfs why").ok(), "Try again");
        assert_eq!(home.enter(TOOL, read).ok(), "WANTED\n");
        home.enter(TOOL, "cat ~/notes/todo").fails();
    }
    assert!(!home.exists(&format!("{TOOL}/ran")));
    assert!(!home.policy().contains("pin"));
}

#[test]
fn no_command_is_offered_where_a_rule_would_be_no_cure_or_too_wide() {
    let home = Home::with_compartments(
        "web: {domains: {denylist: [paste.example], \
         classifications: [{pattern: wiki.example, classification: INTERNAL}]}}",
    );
    home.write("notes/a\u{202e}b", "");
    let before = home.policy();
    for (dir, script, why) in [
        (APP, "cat ~/.ssh/id_ed25519", "credential store"),
        (APP, "cat ~/legal/will", "whole directory"),
        (APP, "cat ~/clients/globex/site/src/main", "another compartment"),
        (APP, "touch ~/oss/tool/copy", "No rule in the policy would cure"),
        (APP, "taintfs connect paste.example 443", "denylist"),
        (APP, "taintfs connect wiki.example 443", "less protected"),
        (APP, "taintfs connect forge.example 22", "ssh can carry anything"),
        (TOOL, "ls ~/notes", "whole directory"),
        (TOOL, "cat ~/notes/a\u{202e}b", "disguise"),
    ] {
        assert_has(&home.cure(dir, script), why);
        assert_has(&home.allow(dir, &[]).fails(), why);
    }
    for (what, why) in [
        ("paste.example", "denylist"),
        ("wiki.example", "classifications"),
        ("host:*.example", "one host"),
        ("*", "this is no path"),
    ] {
        assert_has(&home.allow(APP, &[what]).fails(), why);
    }
    assert_eq!(home.policy(), before);
}

#[test]
fn each_kind_of_name_becomes_its_narrowest_line() {
    let home = Home::with_compartments("  hosts:\n  remotes:\n  env:\n  private:");
    for (args, lines) in [
        (&["docs.example"][..], &[r#""docs.example:443": {level: CONFIDENTIAL, kind: read}"#][..]),
        (
            &["https://b.example/x", "internal"],
            &[r#""b.example:443": {level: INTERNAL, kind: read}"#],
        ),
        (&["api.anthropic.com"], &[r#""api.anthropic.com": CONFIDENTIAL"#]),
        (
            &["--kind", "any", "c.example:81"],
            &[r#""c.example:81": {level: CONFIDENTIAL, kind: any}"#],
        ),
        (
            &["docs.example", "restricted"],
            &[r#""docs.example:443": {level: RESTRICTED, kind: read}"#],
        ),
        (&["pypi"], &[r#""pypi.org": CONFIDENTIAL"#, r#""files.pythonhosted.org": CONFIDENTIAL"#]),
        (&["pypi"], &[]),
        (
            &["git@forge.example:acme/app.git"],
            &[r#""git@forge.example:acme/app.git": {level: CONFIDENTIAL, compartment: acme}"#],
        ),
        (
            &["https://a:pw@forge.example/lib.git", "public"],
            &[r#""https://forge.example/lib.git": PUBLIC"#],
        ),
        (&["NPM_TOKEN"], &["NPM_TOKEN: CONFIDENTIAL"]),
        (&["./.env.test"], &[r#""~/clients/acme/app/.env.test": CONFIDENTIAL"#]),
        (&["~/legal/", "confidential"], &[r#""~/legal": CONFIDENTIAL"#]),
        (&["private:~/.toolrc"], &[r#"- "~/.toolrc""#]),
    ] {
        assert_eq!(home.added_by(APP, args), lines, "{args:?}");
    }
    assert_has(&home.allow(APP, &["c.example:81", "restricted"]).fails(), "full tunnel");
}

#[test]
fn a_refused_host_is_offered_by_its_kind() {
    let home = Home::with_compartments(
        "web: {domains: {classifications: [{pattern: wiki.example, classification: CONFIDENTIAL}]}}",
    );
    for (host, line) in [
        ("docs.example", r#""docs.example:443": {level: CONFIDENTIAL, kind: read}"#),
        ("wiki.example", r#"- "host:wiki.example:443""#),
    ] {
        let cure = home.cure(APP, &format!("taintfs connect {host} 443"));
        home.outside(APP, &format!("{} --yes", command_in(&cure))).ok();
        assert_has(&home.policy(), line);
    }
}

#[test]
fn a_registrys_name_lowers_no_host_and_a_hosts_own_name_warns() {
    let keyed = "{level: RESTRICTED, kind: npm, key: \"env:KEY\"}";
    let home = Home::with_compartments(&format!(
        "  hosts:\n    registry.npmjs.org: {keyed}\n    nexus.example: {keyed}"
    ));
    home.write(".config/pip/pip.conf", "[global]\nindex-url = https://nexus.example/pypi/simple\n");
    assert_eq!(home.added_by(APP, &["npm", "internal"]), [r#""registry.yarnpkg.com": INTERNAL"#]);
    assert_has(&home.allow(APP, &["pypi", "internal"]).ok(), "already has that");
    assert_eq!(home.policy().matches(keyed).count(), 2);
    let shown = home.allow(APP, &["nexus.example", "internal"]).ok();
    assert_has(
        &shown,
        "lowers nexus.example from RESTRICTED. What its key fetches becomes INTERNAL",
    );
}

#[test]
fn an_entry_that_tls_does_not_protect_says_where_its_name_could_lead() {
    let home =
        Home::with_compartments("  hosts:\n    every-port.example: {level: PUBLIC, kind: read}");
    for (args, warns) in [
        (&["a.example"][..], false),
        (&["host:b.example:443"], false),
        (&["npm"], false),
        (&["https://forge.example/a.git"], false),
        (&["host:c.example:80"], true),
        (&["https://d.example:8443/"], true),
        (&["host:every-port.example:443"], true),
        (&["--kind", "any", "e.example:443"], true),
        (&["http://forge.example/b.git"], true),
    ] {
        let shown = home.allow(APP, args).ok();
        let warning = "could point it at this machine or the local network";
        assert_eq!(shown.contains(warning), warns, "{shown}");
    }
}

#[test]
fn no_entry_shadows_a_classified_host_outside_the_allowlist_or_on_another_port() {
    let home = Home::with_compartments(
        "web: {domains: {allowlist: [other.example], classifications: [\
         {pattern: vault.example, classification: RESTRICTED}, \
         {pattern: \"wiki.example:8443\", classification: RESTRICTED}]}}",
    );
    for args in [&["vault.example"][..], &["--kind", "any", "wiki.example"]] {
        assert_has(&home.allow(APP, args).fails(), "classifications");
    }
    home.write(".npmrc", "registry=https://wiki.example/\n");
    home.allow(APP, &["npm"]).ok();
    assert_has(&home.policy(), r#""wiki.example:443": {level: CONFIDENTIAL, kind: npm}"#);
}

#[test]
fn the_command_for_a_refused_socket_connects_it_unless_it_grants_the_machine() {
    let home = Home::with_compartments("");
    home.write(".db/empty", "");
    let listen = |name| UnixListener::bind(home.path(".db").join(name)).unwrap();
    let (_database, _powerful) = (listen("db.sock"), listen("docker.sock"));
    let connect = |name| {
        format!(
            "python3 -c 'import socket, sys; socket.socket(1).connect(sys.argv[1])' ~/.db/{name}"
        )
    };
    assert_has(&home.cure(APP, &connect("docker.sock")), "this socket grants");
    let cure = home.cure(APP, &connect("db.sock"));
    home.outside(APP, &format!("{} --yes", command_in(&cure))).ok();
    home.enter(APP, &connect("db.sock")).ok();
}

#[test]
fn a_refused_push_is_offered_only_for_a_repository_that_has_no_label() {
    let home = Home::with_compartments("  remotes:\n    git@forge.example:oss/tool: PUBLIC");
    assert_has(&home.cure(APP, "git push git@forge.example:oss/tool main"), "No rule is offered");
    let cure = home.cure(APP, "git push https://forge.example/acme/app main");
    home.outside(APP, &format!("{} --yes", command_in(&cure))).ok();
    let line = r#""https://forge.example/acme/app": {level: CONFIDENTIAL, compartment: acme}"#;
    assert_has(&home.policy(), line);
}

#[test]
fn on_a_terminal_only_a_yes_allows_the_refusal_that_was_shown_and_a_live_run_gets_it() {
    let home = Home::new();
    home.write("notes/other", "");
    let script = "cat ~/notes/todo; echo refused; read _; cat ~/notes/other; echo again; read _
        cat ~/notes/todo; cat ~/notes/other || echo refused";
    let mut run = home.taintfs(TOOL, &["enter", "--", "sh", "-c", script]).background();
    assert_eq!(run.hear(), "refused");
    let before = home.policy();
    assert_has(&home.allow(TOOL, &[]).fails(), "only a yes on a terminal");
    assert_has(&home.taintfs(TOOL, &["allow", "~/notes/todo"]).outcome().fails(), "give --yes");

    let mut owner = Owner::new(&home.0);
    owner.output("cd ~/oss/tool");
    owner.enter("taintfs allow");
    assert_has(&owner.expect("[y/N] "), "\"~/notes/todo\": PUBLIC");
    assert_has(&owner.output(""), "Nothing was changed");
    assert_eq!(home.policy(), before);

    owner.enter("taintfs allow");
    owner.expect("[y/N] ");
    run.say("");
    assert_eq!(run.hear(), "again");
    assert_has(&owner.output("y"), "in force in 1 live session");
    run.say("");
    assert_eq!([run.hear(), run.hear()], ["NOTES-MARK", "refused"]);
}

#[test]
fn a_symlink_never_redirects_the_rule_even_one_that_appears_during_the_question() {
    let home = Home::new();
    home.write(&format!("{TOOL}/dir/will"), "");
    let before = home.policy();
    let mut owner = Owner::new(&home.0);
    owner.enter("taintfs allow ~/oss/tool/dir/will internal");
    owner.expect("[y/N] ");
    home.enter(TOOL, "rm -r dir; ln -s ~/legal dir").ok();
    assert_has(&owner.output("y"), "legal/will; if you mean that place");
    assert_has(&home.allow(TOOL, &["dir/will", "public"]).fails(), "leads to");
    assert_eq!(home.policy(), before);
}

#[test]
fn an_edit_made_during_the_question_is_not_lost() {
    let home = Home::new();
    let mut owner = Owner::new(&home.0);
    owner.enter("taintfs allow docs.example");
    owner.expect("[y/N] ");
    home.set_levels("RESTRICTED");
    let edited = home.policy();
    owner.enter("y");
    assert_has(&owner.expect(PROMPT), "changed meanwhile");
    assert_eq!(home.policy(), edited);
}

#[test]
fn a_missing_policy_keeps_its_default_and_a_linked_one_its_link_and_mode() {
    let mut home = Home::new();
    home.0.unset_env("TAINTFS_CONFIG");
    home.allow(TOOL, &["~/oss", "public"]).ok();
    let levels = home.outside(TOOL, "taintfs classify . ~/notes | cut -f1").ok();
    assert_eq!(levels, "PUBLIC\nINTERNAL\n");

    let (link, real) = (home.path(".config/taintfs/policy.yaml"), home.path("notes/p.yaml"));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&link), 0o600);
    fs::rename(&link, &real).unwrap();
    symlink(&real, &link).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o440)).unwrap();
    home.allow(TOOL, &["docs.example"]).ok();
    assert!(link.is_symlink() && home.read("notes/p.yaml").contains("docs.example"));
    assert_eq!(mode(&real), 0o440);
    assert_eq!(crate::common::names(home.path("notes")), ["p.yaml", "todo"]);
}

#[test]
fn a_session_cannot_allow_anything() {
    let home = Home::new();
    assert_has(&home.enter(APP, "taintfs allow --yes npm").fails(), "inside a run");
}

#[test]
fn a_refused_work_tree_beside_the_project_names_the_command_that_admits_it() {
    let (home, add) = (Home::new(), "git worktree add --detach '../my topic'");
    let cure = home.cure(APP, add);
    home.outside(APP, &format!("{} -- {add}", command_in(&cure))).ok();
    assert!(home.exists("clients/acme/my topic/src/main"));
}

#[test]
fn after_a_run_why_has_its_ceiling_and_the_next_runs_hook_is_silent() {
    let home = Home::new();
    let flags = ["--session", "s", "--start", "confidential", "--ceiling", "confidential"];
    home.0.run(&flags, "cat ~/legal/will").fails();
    let why = home.0.ok(&["why", "--session", "s"]);
    assert_has(&why, "its ceiling is CONFIDENTIAL");
    assert!(!why.contains(&format!("  {}\n", home.path("legal").display())), "{why}");
    let hook = r#"echo '{"hook_event_name": "PostToolUse"}' | taintfs hook"#;
    assert_eq!(home.0.run(&flags, hook).ok(), "");
}
