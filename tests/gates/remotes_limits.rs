//! What a session cannot get from the gate for git by input that git would not send.

use crate::client::{assert_has, assert_lacks};
use crate::common::Run;
use crate::developer::{APP, Developer};
use crate::forge::Forge;

#[test]
fn a_planted_git_file_does_not_select_another_repositorys_settings() {
    let dev = Developer::new(Forge::https_url);
    dev.outside(
        "",
        "git init -q clients/beta/app; mkdir clients/acme/app/src
         for name in acme beta; do
             git config -f .gitconfig-$name http.extraHeader X-For:$name
             git config --global includeIf.gitdir:~/clients/$name/.path ~/.gitconfig-$name
         done",
    );
    let script = "cd ..; echo ready; read _; git fetch";
    let mut run = dev.command(&format!("{APP}/src"), &["enter"], script).background();
    assert_eq!(run.hear(), "ready");
    dev.outside(APP, "echo gitdir: ~/clients/beta/app/.git >src/.git");
    run.say("go");
    assert_eq!(run.finish(), Some(0));
    let received = dev.forge.take_received();
    assert_has(&received, "X-For: acme");
    assert_lacks(&received, "X-For: beta");
}

#[test]
fn the_requests_to_a_mirror_have_a_limit() {
    let dev = Developer::new(Forge::ssh_url);
    let want = |count: u32| {
        let script = format!(
            r#"(yes "0032want {}" | head -n {count}; printf '00000009done\n') |
               $GIT_SSH_COMMAND work "git-upload-pack 'oss/lib'" >/tmp/answer; grep -ac PACK /tmp/answer"#,
            dev.forge.sh("oss/lib", "git rev-parse main").trim()
        );
        dev.enter(APP, &script)
    };
    want(1000).ok();
    assert_has(&want(1_400_000).fails(), "over 64 MiB");
}

#[test]
fn the_report_has_a_push_without_refs_and_each_ref_of_a_long_list() {
    let dev = Developer::new(Forge::ssh_url);
    let script = r#"(yes "0035shallow $(git rev-parse HEAD)" | head -n 100; printf 0000) |
        $GIT_SSH_COMMAND work "git-receive-pack 'acme/app'""#;
    dev.enter(APP, script).ok();
    let push = dev.contact(APP, "push");
    assert!(push["calls"] == 1 && push["sent"] == 5304, "{push}");

    let padding = "$(seq -f HEAD:refs/heads/a%0200g 30)";
    dev.enter(APP, &format!("git push -q origin {padding} HEAD:refs/heads/release")).ok();
    assert!(dev.contact(APP, "push")["details"].get("refs/heads/release").is_some());
}
