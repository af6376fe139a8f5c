//! Shell start-up files are shown without their secrets.

use std::fs;

use crate::common::{Level, Run, Workspace};
use crate::outside;

const S: &[&str] = &["--session", "s"];

const SH: &str = "export EDITOR=vi GITHUB_TOKEN='hunter2 a'
if true; then
    typeset -x DB_PASSWORD=\"hunter2
b\"
fi
# export OLD_TOKEN=hunter2
alias db='PGPASSWORD=hunter2 psql'
export LAST=end
";

const FISH: &str = "set -gx EDITOR vi; set -gx GITHUB_TOKEN 'hunter2 a'
if true
    set --export DB_PASSWORD \"hunter2
b\"
end
set -gx LAST end
";

#[test]
fn shells_start_cleanly_without_the_secrets() {
    let ws = Workspace::new();
    for (file, text, shell) in [
        (".bash_profile", SH, "bash -l"),
        (".zshenv", SH, "zsh"),
        (".config/fish/conf.d/mine.fish", FISH, "fish"),
    ] {
        ws.write(ws.home().join(file), text);
        let script = format!("{shell} -c 'echo $EDITOR $GITHUB_TOKEN $DB_PASSWORD $LAST'");
        assert!(outside(&ws, &script).outcome().ok().contains("hunter2 a"));
        let inside = ws.run(&[], &script);
        assert!(!inside.stderr.contains(file), "{}", inside.stderr);
        assert_eq!(inside.ok(), "vi end\n");
        let shown = ws.run(&[], &format!("cat ~/{file}")).ok();
        assert!(shown.len() == text.len() && !shown.contains("hunter2"), "{shown}");
        assert_eq!(ws.read(ws.home().join(file)), text);
    }
}

#[test]
fn a_variable_that_was_passed_is_not_overwritten() {
    let mut ws = Workspace::new();
    ws.write(ws.home().join(".bash_profile"), SH);
    ws.set_env("GITHUB_TOKEN", "given");
    let seen =
        ws.run(&["--session", "s", "--env", "GITHUB_TOKEN"], "bash -lc 'echo $GITHUB_TOKEN'");
    assert_eq!((seen.ok().as_str(), ws.taint("s")), ("given\n", Level::Public));
}

#[test]
fn no_other_way_to_the_file_shows_them() {
    let ws = Workspace::new();
    ws.write("public/dotfiles/bashrc", SH);
    ws.sh("ln -s $WORK/public/dotfiles/bashrc ~/.bashrc; ln $WORK/public/dotfiles/bashrc work/link
           cp work/link ~/.bashrc.bak; cp work/link ~/.zshrc; chmod 600 ~/.zshrc
           mkdir ~/.cache; ln work/link ~/.cache/link")
        .ok();
    let ways = "cat ~/.bashrc public/dotfiles/bashrc link ~/.bashrc.bak ~/.zshrc
                cp link /tmp/copy; cat /tmp/copy; dd if=link bs=1 iflag=direct
                mv public/dotfiles public/moved || true; mv link moved || true
                echo >> ~/.cache/link || true; mv ~/.cache/link ~/.cache/moved || true
                cat moved public/moved/bashrc ~/.cache/*; cat";
    let script = format!("taintfs run -- sh -c '{ways}' < ~/.bashrc");
    let seen = outside(&ws, &script).outcome().ok();
    assert!(seen.matches("LAST=end").count() >= 9 && !seen.contains("hunter2"), "{seen}");
}

#[test]
fn files_that_they_source_are_masked_and_cannot_lose_their_secrets() {
    let ws = Workspace::new();
    let rc = "[ -f ~/.tokens ] && . ~/.tokens
              for file in ~/.{extra,absent}; do [ -r \"$file\" ] && source \"$file\"; done
              DOTS=\"$HOME/dots\"; for f in \"$DOTS\"/*.sh; do . $f; done";
    ws.write(ws.home().join(".bashrc"), rc);
    ws.write(
        ws.home().join(".tokens"),
        format!("{SH}source ${{XDG_CONFIG_HOME:-$HOME/.config}}/more"),
    );
    for file in [".extra", "dots/a.sh", ".config/more", "unrelated.sh"] {
        ws.write(ws.home().join(file), SH);
    }
    ws.write(ws.home().join("dots/b.sh"), "alias l=ls\n");
    let seen = ws.run(S, "cd; cat .tokens .extra dots/a.sh .config/more").ok();
    assert!(seen.matches("LAST=end").count() == 4 && !seen.contains("hunter2"), "{seen}");
    assert_eq!(ws.run(S, "cat ~/unrelated.sh").ok(), SH);

    ws.run(S, "sed -i s/vi/ed/ ~/dots/a.sh").fails();
    assert_eq!(ws.read(ws.home().join("dots/a.sh")), SH);
    ws.run(S, "sed -i s/ls/dir/ ~/dots/b.sh").ok();
    // The owner's shell runs it, so the change is held.
    assert_eq!(ws.run(S, "cat ~/dots/b.sh").ok(), "alias l=dir\n");
    assert_eq!(ws.read(ws.home().join("dots/b.sh")), "alias l=ls\n");
}

#[test]
fn a_restricted_file_is_not_sourced_so_a_shell_starts_without_a_raise() {
    let ws = Workspace::new();
    ws.write(ws.home().join(".bash_profile"), "[ -f ~/.secrets ] && . ~/.secrets\nLAST=end\n");
    ws.write(ws.home().join(".secrets"), "PLAIN=hunter2\n");
    assert_eq!(ws.run(S, "bash -lc 'echo $PLAIN $LAST'").ok(), "end\n");
    assert_eq!(ws.taint("s"), Level::Public);
    assert_eq!(ws.run(S, ". ~/.secrets; echo $PLAIN").ok(), "hunter2\n");
    assert_eq!(ws.taint("s"), Level::Restricted);
}

#[test]
fn an_edit_during_a_run_and_a_secret_across_pages_are_masked_too() {
    let ws = Workspace::new();
    let rc = ws.home().join(".bashrc");
    ws.write(&rc, "# nothing yet\n");
    let script = "cat ~/.bashrc; read x; grep -c LAST=end ~/.bashrc; grep -c hunter2 ~/.bashrc";
    let mut run = ws.run_command(&[], script).background();
    assert_eq!(run.hear(), "# nothing yet");
    fs::write(&rc, SH.repeat(2000)).unwrap();
    run.say("go");
    assert_eq!([run.hear(), run.hear()], ["2000", "0"]);
}

#[test]
fn the_systems_files_are_masked() {
    let ws = Workspace::new();
    let script = "mount -t tmpfs -o mode=755 none /etc/profile.d
                  printf 'export A=1 NPM_TOKEN=hunter2\\r\\n' > /etc/profile.d/company.sh
                  taintfs run -- cat /etc/profile.d/company.sh";
    assert_eq!(crate::host::in_own_mounts(&ws, script).ok().trim_end(), "export A=1");
}
