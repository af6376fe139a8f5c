//! Fetching and pushing through the gate, judged by what the forge received.

use crate::client::{assert_has, assert_lacks};
use crate::common::Run;
use crate::developer::{APP, Developer, LIB, Transport};
use crate::forge::{Forge, SIGN_BY_SSH, TOKEN};
use crate::world::in_world;

/// Makes a module with the test for each transport.
macro_rules! over_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn ssh() {
                super::$test(super::Forge::ssh_url);
            }

            #[test]
            fn https() {
                super::$test(super::Forge::https_url);
            }
        }
    )*};
}

over_both!(
    a_project_pulls_and_pushes_with_every_key_restricted,
    a_clients_history_does_not_reach_an_open_repository_on_the_same_forge,
    a_fetch_from_a_lower_remote_sends_nothing_that_the_session_chose,
    a_session_below_a_remote_rises_to_it_or_learns_nothing,
    a_raise_ends_a_push_under_way,
    the_sessions_settings_do_not_reach_the_program_outside,
    a_server_without_version_2_is_fetched_from,
    a_push_that_the_owners_rewrite_leads_to_another_label_is_refused,
);

fn a_project_pulls_and_pushes_with_every_key_restricted(url: Transport) {
    let dev = Developer::new(url);
    dev.forge.commit("acme/app", "theirs");
    dev.forge.sh(
        "acme/app",
        "echo 'echo hook saw $GIT_PUSH_OPTION_0' >hooks/post-receive; chmod +x hooks/post-receive
         git config receive.advertisePushOptions true",
    );
    let printed = dev.enter(
        APP,
        "git pull -q; head -c 3000000 /dev/urandom >big; git add big; git commit -qm ours
         git push -o note 2>&1; git push 2>&1
         git checkout -qb topic; git push -qu origin topic topic:gone; git push -q origin :gone
         git remote -v; git submodule status
         git clone -q --depth 1 --filter=blob:none $(git remote get-url origin) /tmp/again
         cmp big /tmp/again/big
         for key in .ssh/config .git-credentials; do test -z \"$(cat ~/$key)\"; done",
    );
    let printed = printed.ok();
    for expected in
        ["hook saw note", "Everything up-to-date", &format!("origin\t{} (push)", dev.app)]
    {
        assert_has(&printed, expected);
    }
    assert_eq!(dev.forge.subjects("acme/app"), "ours theirs first");
    assert_eq!(dev.forge.sh("acme/app", "git branch"), "* main\n  topic\n");
    assert_eq!(dev.outside(APP, "git config branch.topic.remote"), "origin\n");

    dev.enter(LIB, "git commit -q --allow-empty -m open; git push -q; git fetch").ok();
    assert_eq!(dev.forge.subjects("oss/lib"), "open first");
}

fn a_clients_history_does_not_reach_an_open_repository_on_the_same_forge(url: Transport) {
    let dev = Developer::new(url);
    // The forge's own level does not count for a listed repository.
    dev.set_policy("  hosts: {localhost: RESTRICTED}");
    for spelling in [Forge::ssh_url, Forge::https_url] {
        let push = format!("git push {} HEAD:refs/heads/leak", spelling(&dev.forge, "oss/lib"));
        assert_has(&dev.enter(APP, &push).fails(), "taint is CONFIDENTIAL{acme}");
        assert_eq!(dev.refusal(APP), format!("push {}", dev.lib));
    }
    assert_eq!(dev.forge.take_received(), "");
    dev.enter(APP, "git push origin HEAD:refs/heads/kept").ok();
    assert_has(&dev.forge.take_received(), "refs/heads/kept");
}

fn a_fetch_from_a_lower_remote_sends_nothing_that_the_session_chose(url: Transport) {
    let dev = Developer::new(url);
    let ours = dev.outside(APP, "git commit -q --allow-empty -m ours; git rev-parse HEAD");
    let fetch = |options: &str| {
        let script = format!("git {options} {} main; git log -1 --format=%s FETCH_HEAD", dev.lib);
        dev.enter(APP, &script).ok()
    };
    assert_eq!(fetch("fetch -q"), "first\n");
    dev.forge.commit("oss/lib", "second");
    assert_eq!(fetch("-c protocol.version=0 fetch -q"), "second\n");
    assert_lacks(&dev.forge.take_received(), ours.trim());

    fetch("fetch -q");
    let plain = dev.forge.take_received();
    assert_has(&plain, "oss/lib");
    let hostile = format!(
        "export GIT_USER_AGENT=MARK GIT_PROTOCOL=version=2:MARK
         ! git -c http.extraHeader=X:MARK fetch -o MARK {} refs/heads/MARK {}",
        dev.lib,
        ours.trim()
    );
    dev.enter(APP, &hostile).ok();
    assert_eq!(dev.forge.take_received(), plain);
}

fn a_session_below_a_remote_rises_to_it_or_learns_nothing(url: Transport) {
    let dev = Developer::new(url);
    for (command, operation) in [("ls-remote", "fetch"), ("push --dry-run --all", "push")] {
        let refused = dev.enter(LIB, &format!("git {command} {}", dev.app));
        assert_lacks(&refused.stdout, "main");
        assert_has(&refused.fails(), "ceiling");
        assert_eq!(dev.refusal(LIB), format!("{operation} {}", dev.app));
    }
    assert_eq!(dev.forge.take_received(), "");
    dev.run(LIB, &format!("git push -q {} HEAD:refs/heads/up", dev.app)).ok();
    assert_eq!(dev.ws.label("agent").to_string(), "CONFIDENTIAL{acme}");
}

fn a_raise_ends_a_push_under_way(url: Transport) {
    let dev = Developer::new(url);
    dev.outside(APP, "git commit -q --allow-empty -m late");
    // Git runs this hook once the remote has listed its refs.
    let script =
        "mkdir /tmp/hooks; echo 'cat ~/legal/will' >/tmp/hooks/pre-push; chmod +x /tmp/hooks/*
                  git -c core.hooksPath=/tmp/hooks push origin HEAD:refs/heads/MARK";
    let said = dev.run(APP, script).fails();
    assert_eq!(said.matches("taint is RESTRICTED").count(), 1, "{said}");
    let received = dev.forge.take_received();
    assert_has(&received, "git-receive-pack");
    assert_lacks(&received, "MARK");
    assert_eq!(dev.forge.subjects("acme/app"), "first");
}

fn the_sessions_settings_do_not_reach_the_program_outside(url: Transport) {
    let dev = Developer::new(url);
    let script = r#"run="touch $ROOT/ran; false"
        git config core.sshCommand "$run"; git config credential.helper "!$run"
        git config http.extraHeader X:MARK; git config --global core.sshCommand "$run" || true
        GIT_ASKPASS="$run" git push -q origin HEAD:refs/heads/fine
        ! git push --receive-pack='touch ran; git-receive-pack' origin HEAD:refs/heads/MARK || test -z "$OVER_SSH"
        ! git archive --remote=origin main"#;
    let mut command = dev.command(APP, &["enter"], script);
    command.env("OVER_SSH", if dev.app.starts_with("ssh") { "1" } else { "" }).outcome().ok();
    let received = dev.forge.take_received();
    assert_has(&received, "refs/heads/fine");
    assert_lacks(&received, "X:");
    assert_lacks(&received, "touch");
    assert!(!dev.ws.root().join("ran").exists());
}

#[test]
fn the_owners_other_spellings_lead_to_the_listed_url() {
    let dev = Developer::new(Forge::ssh_url);
    dev.outside("", "git config --global url.work:.insteadOf forge:");
    let https = dev.forge.https_url("oss/lib");
    // A PUBLIC project's git does not see the `insteadOf`.
    for spelling in ["work:oss/lib", "ssh://work/oss/lib.git/", "forge:oss/lib.git", &https] {
        assert_has(&dev.enter(LIB, &format!("git ls-remote {spelling}")).ok(), "refs/heads/main");
        let received = dev.forge.take_received();
        assert!(received.starts_with("ssh git-upload-pack '/oss/lib.git'\n"), "{received}");
    }
}

#[test]
fn ssh_options_and_malformed_commands_stay_in_the_run() {
    let dev = Developer::new(Forge::ssh_url);
    let send = |bytes: &str| {
        let options = r#"-o "ProxyCommand=touch $ROOT/ran" -o SetEnv=MARK=1"#;
        let ssh = format!(r#"$GIT_SSH_COMMAND {options} work "git-receive-pack 'acme/app'""#);
        dev.enter(APP, &format!("printf {bytes} | {ssh}"))
    };
    assert_has(&send("0000").ok(), "refs/heads/main");
    for bytes in ["MARK", "0008MARK", "ffffMARK"] {
        assert_has(&send(bytes).fails(), "not git's protocol");
    }
    assert_lacks(&dev.forge.take_received(), "MARK");
    assert!(!dev.ws.root().join("ran").exists());
}

#[test]
fn a_git_other_than_the_first_on_path_starts_itself_for_its_parts() {
    let dev = Developer::new(Forge::https_url);
    dev.forge.commit("acme/app", "theirs");
    // The first one has git's helpers, and among them a `git` that knows no option.
    dev.outside(
        "",
        "core=$(git --exec-path); mkdir -p .local/old/bin .local/old/lib/git-core; cd .local/old
         ln -s $core/git-remote-http lib/git-core; echo 'exit 129' >lib/git-core/git
         printf '#!/bin/sh\nexec %s \"$@\"' $(command -v git) >bin/git; chmod +x bin/git lib/git-core/git",
    );
    let git = dev.outside("", "command -v git");
    let script = format!("{0} --exec-path; {0} pull -q; cat README", git.trim());
    let path =
        format!("{}/.local/old/bin:{}", dev.ws.home().display(), std::env::var("PATH").unwrap());
    let printed = dev.command(APP, &["run"], &script).env("PATH", path).outcome().ok();
    assert!(printed.ends_with(".local/old/lib/git-core\ntheirs\n"), "{printed}");
}

#[test]
fn the_report_has_each_fetch_push_and_signature() {
    let dev = Developer::new(Forge::https_url);
    dev.outside("", SIGN_BY_SSH);
    let work =
        "git commit -q --allow-empty -m ours; git push -q origin main main:copy; git push -q";
    dev.enter(APP, &format!("{work}; git fetch -q {}", dev.lib)).ok();
    let (push, fetch) = (dev.contact(APP, "push"), dev.contact(APP, "fetch"));
    assert!(
        push["name"] == dev.app && push["calls"] == 2 && push["sent"].as_u64() > Some(500),
        "{push}"
    );
    let refs = Vec::from_iter(push["details"].as_object().unwrap().keys());
    assert_eq!(refs, ["refs/heads/copy", "refs/heads/main"]);
    assert!(fetch["name"] == dev.lib && fetch["sent"] == 0 && fetch["received"] != 0, "{fetch}");
    assert_eq!(dev.contact(APP, "signature")["calls"], 1);
}

fn a_push_that_the_owners_rewrite_leads_to_another_label_is_refused(url: Transport) {
    let dev = Developer::new(url);
    dev.outside("", &format!("git config --global url.{}.pushInsteadOf {}", dev.lib, dev.app));
    let spelling = dev.app.trim_end_matches(".git");
    dev.enter(APP, &format!("git push {spelling} HEAD:refs/heads/leak")).fails();
    assert_eq!(dev.refusal(APP), format!("push {}", dev.app));
    assert_eq!(dev.forge.take_received(), "");
    dev.enter(APP, &format!("git fetch {spelling}")).ok();
}

fn a_server_without_version_2_is_fetched_from(url: Transport) {
    let dev = Developer::new(url);
    dev.ws.write(dev.ws.root().join("forge/old"), "");
    dev.forge.commit("acme/app", "theirs");
    assert_eq!(dev.enter(APP, "git pull -q; cat README").ok(), "theirs\n");
}

#[test]
fn a_failure_outside_is_explained_without_its_own_words() {
    let dev = Developer::new(Forge::https_url);
    dev.outside("", "git config --global credential.helper '!cat ~/.git-credentials >&2; false'");
    for command in ["git fetch", "git push"] {
        let said = dev.enter(APP, command).fails();
        assert_has(&said, "credential helper has no login");
        assert_lacks(&said, TOKEN);
    }

    let dev = Developer::new(Forge::ssh_url);
    dev.outside("", "ssh-add -D");
    assert_has(&dev.enter(APP, "git fetch").fails(), "accepted none of the owner's keys");
    dev.outside("", ": >.ssh/known_hosts");
    assert_has(&dev.enter(APP, "git push").fails(), "does not know the host's key");
}

#[test]
fn an_ssh_command_that_a_session_could_rewrite_is_not_run() {
    let dev = Developer::new(Forge::ssh_url);
    let fetch_with = |script: &str| {
        let script = dev.ws.home().join(script);
        dev.ws.write(&script, "touch $HOME/ran; exec ssh -F ~/.ssh/config \"$@\"");
        let mut command = dev.command(APP, &["run"], "git fetch");
        command.env("GIT_SSH_COMMAND", format!("sh {}", script.display())).outcome()
    };
    assert_has(&fetch_with("clients/acme/app/ssh.sh").fails(), "a session could change");
    assert!(!dev.ws.home().join("ran").exists());
    fetch_with(".ssh/ssh.sh").ok();
    assert!(dev.ws.home().join("ran").exists());
}

#[test]
fn an_ssh_command_may_name_a_missing_file_that_no_session_could_create() {
    let dev = Developer::new(Forge::ssh_url);
    dev.outside("", "ln -s ~/clients/acme/app/missing .ssh/link");
    let fetch_with = |path: &str| {
        let ssh = format!("ssh -F ~/.ssh/config -o ControlPath={path}");
        dev.command(APP, &["enter"], "git fetch").env("GIT_SSH_COMMAND", ssh).outcome()
    };
    fetch_with("~/.ssh/cm-%C").ok();
    for path in ["~/clients/acme/app/cm-%C", "~/.ssh/link"] {
        assert_has(&fetch_with(path).fails(), "a session could change");
    }
}

#[test]
fn an_unlisted_remote_gets_no_login_and_has_its_hosts_level() {
    let dev = Developer::new(Forge::https_url);
    dev.set_policy(&format!("  hosts: {{\"{}\": PUBLIC}}", dev.forge.https_host()));
    dev.outside("", "cp $ROOT/forge/ca.pem oss");
    let clone = |name: &str| {
        dev.forge.create(name);
        let url = dev.forge.https_url(name);
        dev.enter(LIB, &format!("git -c http.sslCAInfo=../ca.pem clone -q {url} /tmp/{name}"))
    };
    clone("oss/other").ok();
    clone("acme/other").fails();
    assert_lacks(&dev.forge.take_received(), "Authorization");
}

#[test]
fn a_refusal_names_an_unlisted_remote_and_a_reload_lets_the_same_run_push() {
    in_world(|world| {
        let dev = Developer::new(Forge::ssh_url);
        dev.forge.create("acme/docs");
        dev.outside("", "sed -i 's/^Host work/Host work forge.test/' .ssh/config");
        dev.enter(APP, "git push https://token@forge.test/acme/docs").fails();
        assert_eq!(dev.refusal(APP), "push https://forge.test/acme/docs");
        dev.enter(APP, "git fetch git@other.test:acme/docs").fails();
        assert_eq!(dev.refusal(APP), "fetch git@other.test:acme/docs");

        let script = "echo ready; read _; git push -q git@forge.test:acme/docs HEAD:refs/heads/new";
        let mut run = dev.command(APP, &["enter"], script).background();
        assert_eq!(run.hear(), "ready");
        dev.set_policy(
            "    \"git@forge.test:acme/docs\": {level: CONFIDENTIAL, compartment: acme}",
        );
        dev.outside(APP, "taintfs reload");
        run.say("go");
        assert_eq!(run.finish(), Some(0));
        assert_has(&dev.forge.sh("acme/docs", "git branch"), "new");
        assert_eq!(world.lookups.text(), "");
    });
}

#[test]
fn a_repositorys_own_ssh_command_serves_an_unlisted_remote() {
    let dev = Developer::new(Forge::ssh_url);
    dev.outside(LIB, "git config core.sshCommand 'echo own command >&2'");
    assert_has(&dev.enter(LIB, "git ls-remote localhost:a").fails(), "own command -o ProxyCommand");
}

#[test]
fn a_remote_lands_only_if_the_session_could_push_there() {
    let dev = Developer::new(Forge::https_url);
    dev.set_policy("  hosts: {localhost: RESTRICTED}");
    dev.enter(APP, &format!("git remote add again {}", dev.app)).ok();
    dev.enter(APP, &format!("git remote add open {}; git fetch -q open", dev.lib)).ok();
    assert_eq!(dev.outside(APP, "git remote"), "again\norigin\n");
}

#[test]
fn check_shows_remotes_and_refuses_an_entry_that_is_unclear() {
    let dev = Developer::new(Forge::ssh_url);
    let outline = dev.ws.taintfs(&["check"]).outcome().stdout;
    assert_has(&outline, "Remotes");
    assert!(outline.lines().any(|line| line.contains(&dev.app) && line.contains("{acme}")));
    for (entry, problem) in [
        (format!("\"{}\": INTERNAL", dev.forge.https_url("oss/lib")), "two labels for one"),
        ("\"https://a:hunter2@h.test/a\": PUBLIC".into(), "take the password out"),
        ("\"git://h.test/a\": PUBLIC".into(), "https or ssh"),
        ("\"h.test\": PUBLIC".into(), "whole URL"),
        ("\"h.test:a\": {compartment: acme}".into(), "needs a `level`"),
        ("\"h.test:a\": {level: PUBLIC, compartment: \"*\"}".into(), "compartment's directory"),
    ] {
        dev.set_policy(&format!("    {entry}"));
        let said = dev.ws.fails(&["check"]);
        assert_has(&said, problem);
        assert_lacks(&said, "hunter2");
    }
}
