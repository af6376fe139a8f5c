//! Variables that look like secrets, and those that would raise a session in passing.

use crate::common::{Level, Run, Workspace};

const S: &[&str] = &["--session", "s"];
const PROVIDER: &str = "taintfs:\n  hosts:\n    api.anthropic.com: CONFIDENTIAL";
const CLASSIFIED: &str = "taintfs:\n  env: {NPM_TOKEN: CONFIDENTIAL, CLIENT: INTERNAL}";

#[test]
fn secrets_are_withheld_and_named_in_one_line() {
    let mut ws = Workspace::new();
    ws.set_env("GITHUB_TOKEN", "hunter2-a");
    ws.set_env("DATABASE", "postgres://ann:hunter2-b@db/app");
    ws.set_env("COPY", "login with hunter2-a");
    ws.set_env("GIT_AUTHOR_NAME", "Ann");
    let outcome = ws.run(&[], "env");
    let note = "taintfs: withheld COPY, DATABASE, GITHUB_TOKEN; `--env NAME` passes one\n";
    assert_eq!(outcome.stderr, note);
    let seen = outcome.ok();
    assert!(seen.contains("GIT_AUTHOR_NAME=Ann") && !seen.contains("hunter2"), "{seen}");

    let passed =
        ws.run(&["--session", "s", "--env", "GITHUB_TOKEN"], "echo $GITHUB_TOKEN $DATABASE");
    assert_eq!((passed.ok().as_str(), ws.taint("s")), ("hunter2-a\n", Level::Public));
    assert_eq!(ws.run(&["--env", "A=b"], "true").code, Some(125));
}

#[test]
fn a_withheld_value_is_nowhere_in_the_run() {
    let mut ws = Workspace::new();
    ws.set_env("GITHUB_TOKEN", "hunter2-a");
    ws.set_env("https_proxy", "http://ann:hunter2-b@127.0.0.1:9");
    ws.set_env("JAVA_TOOL_OPTIONS", "-Dhttp.proxyPassword=hunter2-c");
    ws.set_env("GIT_SSH_COMMAND", "sshpass -p hunter2-a ssh");
    let search = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/[0-9]*/task/*/environ || true
                  taintfs status --json; taintfs why; echo $JAVA_TOOL_OPTIONS";
    let seen = ws.run(&[], search).ok();
    assert!(seen.contains("proxyHost") && !seen.contains("hunter2"), "{seen}");
}

#[test]
fn a_classified_variable_passes_where_the_ceiling_allows_and_raises() {
    let mut ws = Workspace::with_policy(CLASSIFIED);
    ws.set_env("NPM_TOKEN", "hunter2");
    ws.set_env("CLIENT", "acme");
    let show = "echo $NPM_TOKEN $CLIENT";
    for (ceiling, seen) in [
        (Level::Public, "\n"),
        (Level::Internal, "acme\n"),
        (Level::Confidential, "hunter2 acme\n"),
    ] {
        assert_eq!(ws.run(&["--session", "s", "--ceiling", ceiling.name()], show).ok(), seen);
        assert_eq!(ws.taint("s"), ceiling);
    }
    assert!(ws.ok(&["why", "--session", "s"]).contains("$NPM_TOKEN"));
    ws.run(&[], "echo $NPM_TOKEN > internal/out").fails();
    assert!(!ws.exists("internal/out"));

    let forced = ws.run(&["--ceiling", "internal", "--env", "NPM_TOKEN"], show);
    assert_eq!((forced.code, forced.stdout.as_str()), (Some(125), ""));
    assert!(forced.stderr.contains("ceiling"), "{}", forced.stderr);
}

#[test]
fn a_classified_variable_that_is_not_set_raises_nothing() {
    let ws = Workspace::with_policy(CLASSIFIED);
    assert_eq!(ws.run(S, "true").stderr, "");
    assert_eq!(ws.taint("s"), Level::Public);
    ws.extend_policy("taintfs:\n  env: {\"AWS_*\": INTERNAL}");
    assert!(ws.run(S, "true").fails().contains("whole name"));
}

#[test]
fn a_listed_providers_key_passes_as_a_placeholder_and_a_tunnels_as_it_is() {
    let mut ws = Workspace::new();
    ws.set_env("ANTHROPIC_API_KEY", "one");
    ws.set_env("OPENAI_API_KEY", "two");
    let show = "echo $ANTHROPIC_API_KEY $OPENAI_API_KEY";
    assert_eq!(ws.run(S, show).ok(), "\n");
    ws.extend_policy(PROVIDER);
    assert_eq!(ws.run(S, show).ok(), "taintfs-placeholder-ANTHROPIC_API_KEY\n");
    assert_eq!(ws.taint("s"), Level::Public);
    ws.extend_policy("taintfs:\n  hosts:\n    localhost:8080: CONFIDENTIAL");
    ws.set_env("OPENAI_BASE_URL", "http://localhost:8080/v1");
    ws.set_env("ANTHROPIC_BASE_URL", "http://localhost:8081");
    assert_eq!(ws.run(S, show).ok(), "two\n");
}

#[test]
fn where_the_caller_has_been_raises_nothing() {
    let ws = Workspace::new();
    ws.sh("cd work; mkdir -p confidential/acme/bin; ln -s ../../public confidential/acme/link
           printf '#!/bin/sh\\necho tool\\n' > confidential/acme/bin/tool
           chmod +x confidential/acme/bin/tool")
        .ok();
    let from = |script: &str| ws.command("bash").args(["-ec", script]).outcome().ok();
    let acme = "cd $WORK/confidential/acme";
    for way in ["cd $WORK/public", "cd link", "PATH=$PWD/bin:$PATH; cd $WORK/public"] {
        from(&format!("{acme}; {way}; taintfs run --session s -- bash -c 'ls; true'"));
        assert_eq!(ws.taint("s"), Level::Public, "{way}");
    }
    for way in ["-- tool", "--env PATH -- sh -c tool"] {
        let script = format!("{acme}; PATH=$PWD/bin:$PATH; cd $WORK/public; taintfs run {way}");
        assert_eq!(from(&script), "tool\n");
    }
}
