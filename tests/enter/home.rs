//! What a project sees of the home directory, and what tools can keep there.

use crate::common::{Run, snapshot};
use crate::{APP, Home, TOOL};

#[test]
fn installed_programs_are_public_but_not_their_credentials_or_what_a_rule_names() {
    let home = Home::new();
    home.set_levels_and("CONFIDENTIAL", "    \"~/.volta\": INTERNAL");
    let programs = [
        ".cargo/bin",
        ".rustup/toolchains/stable/bin",
        ".nvm/versions/node/v22/bin",
        ".local/share/fnm/node-versions/v22/bin",
        ".pyenv/shims",
        ".local/share/uv/python/cpython/bin",
        "miniconda3/bin",
        ".local/share/mise/shims",
        ".sdkman/candidates/java/21/bin",
        "sdk/go1.24/bin",
        "go/bin",
        ".local/bin",
        ".local/share/claude/versions",
        ".claude/local",
    ];
    let others = [
        ".cargo/credentials.toml",
        ".cargo/registry/src/private/lib.rs",
        ".nvm/versions/node/v22/etc/npmrc",
        "miniconda3/.condarc",
        ".pyenv/.env",
        "sdk/acme/key",
        ".volta/bin/tool",
    ];
    for dir in programs {
        home.write(&format!("{dir}/tool"), "#!/bin/sh\necho ran\n");
        home.outside(dir, "chmod +x tool").ok();
    }
    others.iter().for_each(|file| home.write(file, "MARK\n"));
    let run: String =
        programs.iter().map(|dir| format!("ls ~/{dir} >/dev/null; ~/{dir}/tool\n")).collect();
    assert_eq!(home.enter(TOOL, &run).ok(), "ran\n".repeat(programs.len()));
    assert_eq!(home.refusals(TOOL), [""; 0]);
    for file in others {
        home.enter(TOOL, &format!("cat ~/{file}")).fails();
    }
}

#[test]
fn no_session_can_put_anything_where_projects_read_it_as_public() {
    let home = Home::new();
    home.write("miniconda3/bin/tool", "");
    home.write(".nvm/nvm.sh", "");
    let attempts = "cd; cp notes/todo miniconda3/bin/leak; cp notes/todo .nvm/leak; mkdir -p box/go1.9
                    cp notes/todo box/go1.9; mv -T box sdk; cp -r notes anaconda3; cp notes/todo notes/copy";
    home.taintfs(".nvm", &["run", "--", "sh", "-c", attempts]).outcome().ok();
    let point = home.0.mount_point();
    home.taintfs("", &["mount", ".", "--at", point.to_str().unwrap()]).outcome().ok();
    home.0.command("sh").args(["-c", attempts]).env("HOME", &point).outcome().ok();
    home.0.ok(&["unmount", point.to_str().unwrap()]);
    for leak in ["miniconda3/bin/leak", ".nvm/leak", "sdk/go1.9/todo", "anaconda3/todo"] {
        assert!(!home.exists(leak), "{leak}");
    }
    assert!(home.exists("notes/copy"));
}

#[test]
fn home_lists_only_what_the_label_may_know() {
    let home = Home::new();
    home.write(".local/bin/tool", "");
    home.write(".vimrc", "");
    assert_eq!(
        home.enter(TOOL, "ls -A ~ ~/.local").ok().replace(home.0.home().to_str().unwrap(), "~"),
        "~:\n.gitconfig\n.local\noss\n\n~/.local:\nbin\n"
    );
    assert_eq!(
        home.enter(APP, "ls -A ~").ok(),
        ".gitconfig\n.local\n.vimrc\nclients\nnotes\noss\n"
    );
    home.enter(TOOL, "grep -r MARK ~ || test $? = 1").ok();
    assert_eq!(home.refusals(TOOL), [""; 0]);
    for higher in ["notes/todo", ".ssh/id_ed25519"] {
        home.enter(TOOL, &format!("cat ~/{higher}")).fails();
        let why = home.taintfs(TOOL, &["why"]).outcome().ok();
        assert!(
            why.contains(higher.split('/').next().unwrap()) && why.contains("ceiling"),
            "{why}"
        );
    }
}

#[test]
fn state_above_the_label_starts_empty_and_any_tool_keeps_its_own() {
    let home = Home::new();
    let places =
        [".cache/pip", ".config/chromium/Default", ".newtool", ".config/tool", ".local/share/tool"];
    places.iter().for_each(|dir| home.write(&format!("{dir}/owners"), "MARK\n"));
    home.write(".netrc", "MARK\n");
    let before = snapshot(home.0.home());
    let each = |step: &str| places.map(|dir| format!("d=~/{dir}; {step}\n")).concat();
    home.enter(TOOL, &each("test ! -e ~/.netrc; mkdir -p $d; echo own > $d/new")).ok();
    assert_eq!(home.enter(TOOL, &each("ls $d")).ok(), "new\n".repeat(places.len()));
    assert_eq!(home.refusals(TOOL), [""; 0]);
    let seen =
        home.enter(APP, "echo own >> ~/.newtool/owners; cat ~/.newtool/owners ~/.cache/pip/owners");
    assert_eq!(seen.ok(), "MARK\nown\nMARK\n");
    home.enter(APP, "echo key >> ~/.ssh/authorized_keys").fails();
    assert_eq!(snapshot(home.0.home()), before);
    assert!(!home.taintfs(TOOL, &["diff"]).outcome().ok().contains("owners"));
}

const GIT_CONFIG: &str =
    "[user]\nname = Owner\nemail = work@example.org\n[core]\nexcludesFile = ~/.gitignore_global
[url \"https://MARK@git.acme.example/\"]\ninsteadOf = acme:\n[alias]\nship = !deploy MARK
[includeIf \"gitdir:~/oss/\"]\npath = .gitconfig-oss\n";

/// Commits in the PUBLIC project with the command that `start` begins.
fn commits_with_the_harmless_settings(start: &str) {
    let home = Home::new();
    home.write(".gitconfig", GIT_CONFIG);
    home.write(".gitconfig-oss", "[user]\nemail = oss@example.org\n[github]\ntoken = MARK\n");
    home.write(".gitignore_global", "*.swp\n");
    home.write(".config/git/attributes", "# MARK\n");
    let script =
        "echo x | tee a.swp > new; git add -A; git commit -qm new; git config -l; taintfs status";
    let seen = home.taintfs(TOOL, &[start, "--", "sh", "-ec", script]).outcome().ok();
    assert!(!seen.contains("MARK") && seen.contains("taint    PUBLIC"), "{seen}");
    let commit = home.outside(TOOL, "git show --format='%an %ae' --name-only").ok();
    assert_eq!(commit, "Owner oss@example.org\n\nnew\n");
    let alias = home.taintfs(APP, &[start, "--", "git", "config", "alias.ship"]).outcome();
    assert_eq!(alias.ok(), "!deploy MARK\n");
}

#[test]
fn a_public_project_commits_with_the_harmless_settings() {
    commits_with_the_harmless_settings("enter");
}

#[test]
fn so_does_a_plain_run_there() {
    commits_with_the_harmless_settings("run");
}

#[test]
fn no_project_sees_conversations_or_histories_from_elsewhere() {
    let home = Home::new();
    for file in [
        ".claude/projects/-home-globex/1.jsonl",
        ".claude/history.jsonl",
        ".claude/kind-of-a-later-release/x",
        ".claude.json.backup",
        ".codex/sessions/2026/1.jsonl",
        ".codex/state_5.sqlite",
        ".gemini/tmp/1/chats/1.json",
        ".local/share/opencode/storage/1",
        ".local/share/fish/fish_history",
        ".bash_history",
        ".zsh_history",
        ".viminfo",
    ] {
        home.write(file, "ELSEWHERE\n");
    }
    let app = home.path(APP).display().to_string();
    let json = serde_json::json!({"theme": "dark", "githubRepoPaths": {"ELSEWHERE": []}, "projects": {
        "/ELSEWHERE": {}, &app: {"hasTrustDialogAccepted": true, "history": ["ELSEWHERE"]}}});
    home.write(".claude.json", &json.to_string());
    home.write(
        ".codex/config.toml",
        "model = \"m\"\n[projects.\"/ELSEWHERE\"]\ntrust_level = \"trusted\"\n",
    );
    home.write(".claude/CLAUDE.md", "Be brief.\n");

    let search = "grep -r ELSEWHERE ~ || test $? = 1; test ! -e ~/.claude/projects/-home-globex";
    home.enter(APP, search).ok();
    let seen = home.enter(APP, "cat ~/.claude/CLAUDE.md ~/.codex/config.toml ~/.claude.json").ok();
    for kept in ["Be brief.", "model = \"m\"", "\"dark\"", "hasTrustDialogAccepted"] {
        assert!(seen.contains(kept), "{kept} in {seen}");
    }
    home.enter(APP, "mkdir -p ~/.claude/projects/app; echo own | tee ~/.claude/projects/app/1 >> ~/.bash_history").ok();
    assert_eq!(home.enter(APP, "cat ~/.claude/projects/*/* ~/.bash_history").ok(), "own\nown\n");
    let harmless = home.enter(TOOL, "cat ~/.claude.json; test ! -e ~/.claude/CLAUDE.md").ok();
    assert_eq!(harmless, "{\n  \"theme\": \"dark\"\n}");
    home.taintfs(APP, &["diff", "--all"]).outcome().ok();
    let history = home.path(".bash_history");
    home.taintfs(APP, &["apply", history.to_str().unwrap()]).outcome().fails();
    assert_eq!(home.read(".bash_history"), "ELSEWHERE\n");
}

#[test]
fn gits_configuration_can_be_changed_privately_behind_a_symlink() {
    let home = Home::new();
    home.outside("", "mkdir dotfiles; mv .gitconfig dotfiles/git; ln -s dotfiles/git .gitconfig")
        .ok();
    for project in [APP, TOOL] {
        let seen =
            home.enter(project, "git config --global a.b c; git config a.b; git config user.name");
        assert_eq!(seen.ok(), "c\nOwner\n");
    }
    assert!(!home.read("dotfiles/git").contains("[a]"));
}
