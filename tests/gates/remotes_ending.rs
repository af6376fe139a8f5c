//! What ends a transfer, and what ends the gate's use of a run's logins.

use crate::client::assert_has;
use crate::common::{Background, Run, eventually, is_alive};
use crate::developer::{APP, Developer};
use crate::forge::Forge;

#[test]
fn no_push_can_be_completed_after_a_raise() {
    let dev = Developer::new(Forge::ssh_url);
    // It is slow to end, and notes the end of its input.
    let ssh = r#"trap "" TERM; echo open; cat >/dev/null; echo closed >>~/completed #"#;
    dev.outside("", &format!(": >completed; git config --global core.sshCommand '{ssh}'"));
    let stage = |then: &str| {
        let script = format!(
            r#"cd $(mktemp -d); for n in 1 2 3 4; do
                   {{ printf '000e0 1 refs/a0000PACK'; until test -e go; do sleep .05; done; }} |
                       $GIT_SSH_COMMAND work "git-receive-pack 'acme/app'" >$n &
                   until test -s $n; do sleep .05; done
               done; {then}; touch go; wait"#
        );
        dev.run(APP, &script).ok();
        dev.outside("", "grep -c closed completed || true; : >completed")
    };
    assert_eq!(stage("true"), "4\n");
    // The first reader waits for the raise, and the second finds it made.
    assert_eq!(stage("cat ~/legal/will & sleep .3; cat ~/.ssh/config"), "0\n");
}

/// One update of a mirror hangs, and another waits for it. `change` must end both.
fn updates_of_a_mirror_end(change: impl Fn(&Developer, Background)) {
    let dev = Developer::new(Forge::ssh_url);
    let ssh = "test ! -e ~/hang || { echo $$ >>~/pids; exec sleep 600; }; ssh -F ~/.ssh/config";
    dev.outside("", &format!("touch hang pids; git config --global core.sshCommand '{ssh}'"));
    let fetch = format!("git ls-remote {}", dev.lib);
    let run = dev.command(APP, &["enter"], &format!("{fetch} & {fetch} & wait")).background();
    let pids = || dev.outside("", "cat pids");
    eventually("both have begun", || !pids().is_empty() && dev.contact(APP, "fetch")["calls"] == 2);
    change(&dev, run);
    eventually("the update ends", || !is_alive(pids().trim().parse().unwrap()));
    dev.outside("", "rm hang");
    assert_has(&dev.enter(APP, &fetch).ok(), "refs/heads/main");
    assert_eq!(pids().lines().count(), 1);
}

#[test]
fn a_reset_ends_the_updates_of_a_mirror() {
    updates_of_a_mirror_end(|dev, run| {
        dev.outside(APP, "taintfs reset");
        run.finish();
    });
}

#[test]
fn a_reload_that_removes_a_remote_ends_the_updates_of_its_mirror() {
    updates_of_a_mirror_end(|dev, run| {
        dev.outside(
            APP,
            &format!("sed -i '/oss.lib/d' {}; taintfs reload", dev.ws.policy().display()),
        );
        assert_eq!(run.finish(), Some(0));
        dev.set_policy("");
    });
}

#[test]
fn a_run_lends_its_logins_only_until_it_ends() {
    let dev = Developer::new(Forge::ssh_url);
    dev.outside(APP, "mkdir other");
    let start = |dir: &str, script| dev.command(dir, &["run", "--session", "agent"], script);
    let mut with_key = start(&format!("{APP}/other"), "echo ready; read _").background();
    assert_eq!(with_key.hear(), "ready");
    let script = r#"cd other
        while read _; do
            printf 0000 | $GIT_SSH_COMMAND work "git-upload-pack 'acme/app'" >/dev/null && echo yes || echo no
        done"#;
    let mut without = start(APP, script).env_remove("SSH_AUTH_SOCK").background();
    without.say("fetch");
    assert_eq!(without.hear(), "yes");
    with_key.say("end");
    assert_eq!(with_key.finish(), Some(0));
    without.say("fetch");
    assert_eq!(without.hear(), "no");
}
