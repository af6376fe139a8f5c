//! The questions that `init`, `enter`, `reset`, `apply` and `prune` put to an owner, and what `sessions` shows.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use crate::allow::assert_has;
use crate::common::{Owner, PROMPT, Run};
use crate::{APP, Home, OTHER, TOOL};

const CONVERSE: &str = "mkdir -p ~/.claude/projects ~/.cache; echo talk > ~/.claude/projects/c
    head -c 3000000 /dev/urandom > ~/.cache/big";
const LEFT: &str = "cd; ls .claude/projects/c .cache/big 2> /dev/null || true";

fn owner_in(home: &Home, dir: &str) -> Owner {
    let mut owner = Owner::new(&home.0);
    owner.output(&format!("cd ~/{dir}"));
    owner
}

/// Answers the next question, and returns what was shown up to it.
#[track_caller]
fn answer(owner: &mut Owner, prompt: &str, line: &str) -> String {
    let shown = owner.expect(prompt);
    owner.enter(line);
    shown
}

#[test]
fn a_newcomer_with_two_clients_and_an_open_project_writes_no_line_by_hand() {
    let mut home = Home::new();
    home.0.unset_env("TAINTFS_CONFIG");
    home.write(&format!("{APP}/package.json"), "{}");
    home.outside(APP, "git remote add origin git@forge.example:acme/app.git").ok();
    let mut owner = owner_in(&home, APP);
    owner.enter("taintfs init");
    answer(&mut owner, "Level [INTERNAL]: ", "confidential");
    answer(&mut owner, "Directory: ", "~/cleints");
    answer(&mut owner, "does not exist. List it all the same? [y/N] ", "");
    for line in ["~", "~/clients/*", "", "'$HOME/oss/'", "", "", "~/legal", ""] {
        answer(&mut owner, "Directory: ", line);
    }
    assert_has(&answer(&mut owner, "[y/N] ", "y"), "\"registry.npmjs.org\": CONFIDENTIAL");
    assert_has(&answer(&mut owner, "[y/N] ", "y"), "{level: CONFIDENTIAL, compartment: acme}");
    owner.expect(PROMPT);
    assert!(!owner.output("taintfs enter -- true").contains("Add it?"));

    let labels = home.outside("", "taintfs classify clients/*/* legal oss notes | cut -f1").ok();
    assert_eq!(labels, "CONFIDENTIAL{acme}\nCONFIDENTIAL{globex}\nRESTRICTED\nPUBLIC\nINTERNAL\n");
    home.enter(APP, "cat ~/clients/globex/site/src/main").fails();
    let review = home.outside("", "taintfs check").ok();
    for part in ["registry.npmjs.org", "git@forge.example:acme/app.git", "no problems and no notes"]
    {
        assert_has(&review, part);
    }
}

#[test]
fn a_script_gives_init_its_directories_as_options() {
    let mut home = Home::new();
    home.0.unset_env("TAINTFS_CONFIG");
    assert_has(
        &home.outside("", "taintfs init --public oss --restricted oss/").fails(),
        "given already",
    );
    home.outside("", "taintfs init --clients clients --public ~/oss --confidential 'a [*]'").ok();
    let labels = home.outside("", "taintfs classify clients/acme oss 'a [*]' 'a b' | cut -f1").ok();
    assert_eq!(labels, "CONFIDENTIAL{acme}\nPUBLIC\nCONFIDENTIAL\nINTERNAL\n");
}

#[test]
fn enter_offers_each_registry_and_remote_once_on_a_terminal_and_lists_none_without_a_yes() {
    let home = Home::new();
    let policy = || fs::read_to_string(home.0.policy()).unwrap();
    let before = policy();
    home.enter(APP, "echo {} > package.json; echo registry=https://packages.example/ > .npmrc")
        .ok();
    home.outside(APP, "git remote add origin https://ann:TOKEN@forge.example/acme/app.git").ok();
    home.taintfs(APP, &["enter", "--", "true"]).with_input(b"y\ny\ny\n").ok();
    assert_eq!(policy(), before);

    let mut owner = owner_in(&home, APP);
    assert_has(&owner.output("taintfs enter -- true & wait $!; echo status $?"), "status 0");
    owner.enter("taintfs enter -- echo ran");
    answer(&mut owner, "[y/N] ", "yes");
    for name in ["packages.example", "https://forge.example/acme/app.git"] {
        let shown = answer(&mut owner, "[y/N] ", "");
        assert_has(&shown, name);
        assert_has(&shown, "A session may have written that");
        assert!(!shown.contains("TOKEN"));
    }
    assert_has(&owner.expect(PROMPT), "ran\r\n");
    assert!(!policy().contains(".example") && policy().matches(": CONFIDENTIAL").count() > 1);
    assert!(!owner.output("taintfs enter -- true").contains("Add it?"));
}

/// Only offers are made here. Nothing connects to the addresses.
#[test]
fn a_projects_files_get_no_offer_for_a_metadata_address_or_a_listed_host() {
    let home = Home::new();
    home.set_levels_and(
        "CONFIDENTIAL",
        "taintfs:\n  hosts:\n    low.example: {level: PUBLIC, kind: read}",
    );
    home.write(".npmrc", "registry=https://nexus.example/npm/\n");
    let npmrc = "@a:registry=http://169.254.169.254/a/\n@b:registry=https://low.example/\n";
    let pom = "<project><repositories><repository><id>a</id><url>https://nexus.example/other/</url>\
               </repository></repositories></project>";
    for (name, text) in [("package.json", "{}"), (".npmrc", npmrc), ("pom.xml", pom)] {
        home.write(&format!("{APP}/{name}"), text);
    }
    home.outside(APP, "git remote add a http://169.254.169.254/a.git").ok();
    let mut owner = owner_in(&home, APP);
    owner.enter("taintfs enter -- echo ran");
    assert_has(&answer(&mut owner, "[y/N] ", "y"), "{\"/npm/\": npm}");
    assert_has(&answer(&mut owner, "[y/N] ", "y"), "repo.maven.apache.org");
    assert_eq!(owner.expect(PROMPT), "ran\r\n");
}

#[test]
fn a_question_is_legible_and_takes_no_answer_that_was_typed_before_it() {
    let home = Home::new();
    home.write(&format!("{APP}/package.json"), "{}");
    home.write(&format!("{APP}/.npmrc"), "registry=https://packages.example/\n");
    let mut owner = owner_in(&home, APP);
    owner.enter(r"printf '\33[8m'; taintfs enter -- true");
    let shown = owner.expect("[y/N] ");
    assert_has(shown.split_once("\x1b[0m").unwrap().1, "This project installs");
    owner.keys("y\ry\r");
    assert_has(&answer(&mut owner, "[y/N] ", "n"), "packages.example");
    owner.expect(PROMPT);
    let policy = fs::read_to_string(home.0.policy()).unwrap();
    assert!(policy.contains("registry.npmjs.org") && !policy.contains("packages.example"));
}

#[test]
fn a_session_whose_held_changes_cannot_be_listed_is_not_taken_to_have_none() {
    let mut home = Home::new();
    home.0.set_env("TAINTFS_IDLE_SECONDS", "0");
    home.enter(APP, "echo x > .git/hooks/pre-commit").ok();
    home.0.await_server_exit(&home.session(APP));
    let session = home.0.state().join("sessions").join(home.session(APP));
    fs::rename(session.join("private"), session.join("moved")).unwrap();
    symlink("moved", session.join("private")).unwrap();
    assert_has(&home.0.ok(&["prune", "--older-than", "0s", "--yes"]), "kept, as its held changes");
    let mut owner = owner_in(&home, APP);
    owner.enter("taintfs reset");
    assert_has(&answer(&mut owner, "[y/N] ", "n"), "any held changes, which cannot be listed");
    owner.expect(PROMPT);
}

#[test]
fn on_a_terminal_reset_says_what_it_would_delete_and_asks() {
    let home = Home::new();
    home.enter(APP, &format!("{CONVERSE}; echo x > .git/hooks/pre-commit")).ok();
    let mut owner = owner_in(&home, APP);
    owner.enter("taintfs reset");
    let shown = answer(&mut owner, "[y/N] ", "");
    for part in ["Claude Code's conversations", "1 held change", "hooks/pre-commit", " MB)"] {
        assert_has(&shown, part);
    }
    owner.expect(PROMPT);
    assert_has(&home.enter(APP, LEFT).ok(), "projects/c");
    owner.enter("taintfs reset");
    answer(&mut owner, "[y/N] ", "y");
    assert_has(&owner.expect(PROMPT), "is PUBLIC");
    assert_eq!(home.enter(APP, &format!("{LEFT}; {CONVERSE}")).ok(), "");
    assert_has(&owner.output("taintfs reset --yes"), "is PUBLIC");
}

#[test]
fn prune_frees_caches_and_then_old_conversations_but_no_held_change_or_taint() {
    let mut home = Home::new();
    home.0.set_env("TAINTFS_IDLE_SECONDS", "0");
    let enter = |dir, script: &str| {
        let output = home.enter(dir, script).ok();
        home.0.await_server_exit(&home.session(dir));
        output
    };
    enter(APP, CONVERSE);
    enter(TOOL, CONVERSE);
    enter(OTHER, &format!("{CONVERSE}; echo x > .git/hooks/pre-commit"));
    let rows: serde_json::Value =
        serde_json::from_str(&home.0.ok(&["sessions", "--json"])).unwrap();
    assert_eq!(rows[0]["project"], home.path(APP).to_str().unwrap());
    assert!(rows[0]["bytes"].as_u64() > Some(3_000_000) && rows[0]["last_used"].is_string());
    assert_has(&home.0.ok(&["sessions"]), " MB ");

    let script = "echo up; read _; ls ~/.cache";
    let mut live = home.taintfs(TOOL, &["enter", "--", "sh", "-c", script]).background();
    live.hear();
    let pruned = home.0.ok(&["prune"]);
    assert!(pruned.contains(": in use") && pruned.ends_with(" MB\n"), "{pruned}");
    live.say("");
    assert_eq!(live.hear(), "big");
    live.finish();
    assert_eq!(enter(APP, LEFT), ".claude/projects/c\n");

    for dir in [APP, OTHER] {
        let session = home.0.state().join("sessions").join(home.session(dir));
        let head = File::open(session.join(taintfs::enforce::audit::HEAD)).unwrap();
        head.set_modified(SystemTime::now() - Duration::from_secs(40 * 86400)).unwrap();
    }
    assert_has(&home.0.fails(&["prune", "--older-than", "30d"]), "give --yes");
    let text = home.0.ok(&["prune", "--older-than", "30d", "--yes"]);
    assert_has(&text, "kept for its 1 held change");
    assert_eq!(home.status(APP)["taint"], "CONFIDENTIAL");
    let left = [APP, OTHER, TOOL].map(|dir| enter(dir, LEFT).contains("projects/c"));
    assert_eq!(left, [false, true, true]);
}

#[test]
fn diff_and_apply_warn_of_a_file_that_the_owner_changed_after_the_session_copied_it() {
    let home = Home::new();
    let hook = |name| format!("{APP}/.git/hooks/{name}");
    for name in ["pre-commit", "pre-push"] {
        home.write(&hook(name), "first\n");
    }
    home.enter(APP, "cd .git/hooks; echo session | tee -a pre-commit pre-push").ok();
    home.write(&hook("pre-push"), "first\nowner\n");
    // The kernel's clock for files is coarse.
    let file = File::open(home.path(&hook("pre-push"))).unwrap();
    file.set_modified(SystemTime::now() + Duration::from_secs(1)).unwrap();
    assert_eq!(home.outside(APP, "taintfs diff").ok().matches("warning: you changed").count(), 1);
    assert_eq!(home.outside(APP, "taintfs apply .git/hooks/pre-commit").stderr, "");

    let mut owner = owner_in(&home, APP);
    owner.enter("taintfs apply .git/hooks");
    assert_has(&answer(&mut owner, "[y/N] ", "n"), "hooks/pre-push");
    owner.expect(PROMPT);
    assert_eq!(home.read(&hook("pre-push")), "first\nowner\n");
    assert_has(&home.outside(APP, "taintfs apply .git/hooks").stderr, "warning");
    assert_eq!(home.read(&hook("pre-push")), "first\nsession\n");
}
