//! Commits and tags that are signed outside the run, judged by the owner's git.

use crate::client::{assert_has, assert_lacks};
use crate::common::Run;
use crate::developer::{APP, Developer, LIB};
use crate::forge::{Forge, SIGN_BY_SSH};

const SIGN: &str = "git commit -q --allow-empty -m signed; git tag -sm release v1";
const VERIFY: &str = "git verify-commit HEAD 2>&1; git verify-tag v1 2>&1";
const COMMIT: &str = "git cat-file commit HEAD | sed '/^gpgsig/d; /^ /d'";
const GPG_KEYS: &str = "for who in 'Owner <owner@example.org>' 'Other <other@example.org>'; do
    gpg -q --batch --passphrase '' --quick-gen-key \"$who\" ed25519 sign; done
    git config --global commit.gpgSign true";

fn developer(set_up: &str) -> Developer {
    let dev = Developer::new(Forge::https_url);
    dev.outside("", set_up);
    dev
}

/// In a client's project and in a PUBLIC one, which sees only part of the owner's configuration.
#[track_caller]
fn assert_signs(dev: &Developer, signer: &str) {
    for project in [APP, LIB] {
        dev.enter(project, SIGN).ok();
        assert_has(&dev.outside(project, VERIFY), signer);
    }
}

#[test]
fn ssh_signs_with_a_key_in_the_agent() {
    assert_signs(&developer(SIGN_BY_SSH), "Good \"git\" signature");
}

#[test]
fn ssh_signs_with_a_public_key_in_the_configuration() {
    let literal = "git config --global user.signingKey \"key::$(cat .ssh/forge.pub)\"";
    assert_signs(&developer(&format!("{SIGN_BY_SSH}\n{literal}")), "Good \"git\" signature");
}

#[test]
fn gpg_signs_with_the_committers_key_or_the_one_for_the_directory() {
    let dev = developer(GPG_KEYS);
    assert_signs(&dev, "Good signature from \"Owner");
    dev.outside(
        "",
        "git config -f .gitconfig-acme user.signingKey other@example.org
         git config --global includeIf.gitdir:~/clients/acme/.path '~/.gitconfig-acme'",
    );
    dev.enter(APP, "git commit -q --allow-empty -m again").ok();
    assert_has(&dev.outside(APP, VERIFY), "Good signature from \"Other");
}

#[test]
fn a_plain_run_signs_with_the_repositorys_key_and_does_not_rise() {
    let dev = developer("");
    dev.outside(APP, &SIGN_BY_SSH.replace("--global", ""));
    dev.run(APP, SIGN).ok();
    dev.outside(APP, VERIFY);
    assert_eq!(dev.ws.label("agent").to_string(), "CONFIDENTIAL{acme}");
}

#[test]
fn a_session_cannot_choose_the_key() {
    let dev = developer(GPG_KEYS);
    for script in [
        "git commit --allow-empty -m x -Sother@example.org",
        "git config user.name Other; git config user.email other@example.org; git commit --allow-empty -m x",
        "git config user.signingKey other@example.org; git commit --allow-empty -m x",
    ] {
        assert_has(&dev.enter(APP, script).fails(), "failed to sign");
    }
    assert_eq!(dev.outside(APP, "git log --format=%s"), "first\n");

    let dev = developer(SIGN_BY_SSH);
    dev.outside(APP, "cp ~/.ssh/forge.pub .; git config user.signingKey $PWD/forge.pub");
    assert_has(&dev.enter(APP, SIGN).fails(), "a session could change");
}

#[test]
fn only_commits_and_tags_are_signed_and_only_for_git() {
    let dev = developer(SIGN_BY_SSH);
    let sign = |payload: &str, namespace: &str| {
        let signer = "$(git config gpg.ssh.program) -Y sign";
        let script = format!(
            "{payload} >/tmp/it; rm -f /tmp/it.sig
             {signer} -n {namespace} -f ~/.ssh/forge.pub /tmp/it; cat /tmp/it.sig"
        );
        dev.enter(APP, &script)
    };
    assert_has(&sign(COMMIT, "git").ok(), "BEGIN SSH SIGNATURE");
    assert_has(&sign("echo pay Eve", "git").fails(), "only a commit or a tag");
    assert_has(&sign(&format!("({COMMIT}; yes | head -c 5000000)"), "git").fails(), "over 4 MiB");
    sign(COMMIT, "file").fails();
    dev.enter(APP, "ssh-add -L").fails();

    dev.forge.sh("acme/app", "git config receive.certNonceSeed seed");
    let key = "key::$(cat .ssh/forge.pub)";
    dev.outside("", &format!("git config --global user.signingKey \"{key}\""));
    let said = dev.enter(APP, "git push --signed origin HEAD:refs/heads/new").fails();
    assert_has(&said, "only a commit or a tag");
    assert_lacks(&dev.forge.take_received(), "SIGNATURE");
}

#[test]
fn a_key_that_the_session_made_signs_and_verifies_in_the_run() {
    let script = "cd /tmp; ssh-keygen -qt ed25519 -N '' -f key; git init -q own; cd own
        echo \"* $(cat ../key.pub)\" >signers; git config gpg.ssh.allowedSignersFile signers
        git config user.signingKey /tmp/key; git commit -q --allow-empty -m own; git verify-commit HEAD";
    developer(SIGN_BY_SSH).enter(APP, script).ok();
}

#[test]
fn a_locked_key_fails_without_a_prompt() {
    let dev = developer(
        "printf '#!/bin/sh\ntouch ~/prompted\n' >pinentry; chmod +x pinentry; mkdir -m 700 .gnupg
         printf 'pinentry-program %s\ns2k-count 65536\n' ~/pinentry >.gnupg/gpg-agent.conf
         gpg -q --batch --pinentry-mode loopback --passphrase word --quick-gen-key owner@example.org ed25519 sign
         gpgconf --reload gpg-agent; git config --global user.signingKey owner@example.org",
    );
    // Older versions of git do not show what their signer said.
    let sign =
        format!("{COMMIT} | $(git config gpg.program) --status-fd=2 -bsau owner@example.org");
    assert_has(&dev.enter(APP, &sign).fails(), "the key is locked");
    assert!(!dev.ws.home().join("prompted").exists());
}

#[test]
fn a_way_of_signing_that_the_gate_lacks_fails_and_says_so() {
    let dev = developer("git config --global commit.gpgSign true");
    for (settings, message) in [
        ("gpg.format x509", "cannot sign with the owner's X.509 key"),
        (
            "gpg.ssh.defaultKeyCommand 'ssh-add -L'; git config --global gpg.format ssh",
            "can name it in user.signingKey",
        ),
    ] {
        dev.outside("", &format!("git config --global {settings}"));
        for project in [APP, LIB] {
            assert_has(&dev.enter(project, "git commit --allow-empty -m x").fails(), message);
            assert_eq!(dev.outside(project, "git log --format=%s"), "first\n");
        }
    }
    dev.enter(LIB, "git commit -q --allow-empty --no-gpg-sign -m x").ok();
}

#[test]
fn an_ssh_command_that_a_session_could_rewrite_does_not_stop_signing_or_https() {
    let dev = developer(SIGN_BY_SSH);
    let mut command = dev.command(APP, &["enter"], &format!("{SIGN}; git push -q"));
    command.env("GIT_SSH_COMMAND", "~/clients/acme/app/ssh.sh").outcome().ok();
    assert_eq!(dev.forge.subjects("acme/app"), "signed first");
}
