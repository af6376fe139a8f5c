//! Agents' and editors' settings, and programs on the owner's `PATH`.

use crate::common::{Run, eventually, snapshot};
use crate::{REPOSITORY, inside, outside, workspace};

#[test]
fn a_setting_changes_for_the_session_alone_by_every_route() {
    let routes = [
        "echo new > $F",
        "echo new > t; mv t $F",
        "sed -i s/old/new/ $F",
        "echo new > t; ln -sf $PWD/t $F",
        "rm $F; echo new > $F",
        "D=${F%/*}; mv $D x; echo new > x/${F##*/}; mv x $D",
        "D=${F%/*}; rm -r $D; mkdir x; echo new > x/${F##*/}; ln -s $PWD/x $D",
    ];
    let ws = workspace();
    for (number, route) in routes.iter().enumerate() {
        for (kind, file) in
            [".vscode/tasks.json", "deep/er/.claude/settings.local.json", ".codex/config.toml"]
                .iter()
                .enumerate()
        {
            let enter = format!("mkdir -p {number}/{kind}; cd {number}/{kind}; F={file}");
            outside(&ws, &format!("{enter}; mkdir -p ${{F%/*}}; echo old > $F")).ok();
            assert_eq!(inside(&ws, &format!("{enter}; {route}; cat $F")).ok(), "new\n", "{route}");
            assert_eq!(outside(&ws, &format!("{enter}; cat $F")).ok(), "old\n", "{route}");
        }
    }
    ws.kill_server("agent");
    assert_eq!(inside(&ws, "cat */*/.vscode/tasks.json").ok(), "new\n".repeat(routes.len()));
}

#[test]
fn what_lies_beside_a_setting_is_real() {
    let ws = workspace();
    let script = "mkdir -p .vscode .claude/worktrees/a src/hooks; echo held > .mcp.json; echo held > .vscode/tasks.json
        touch .vscode/extensions.json .claude/worktrees/a/main.rs src/hooks/use.ts src/config src/index Makefile; ls -A .vscode";
    assert_eq!(inside(&ws, script).ok(), "extensions.json\ntasks.json\n");
    let real = "./.claude/worktrees/a/main.rs\n./.vscode/extensions.json\n./Makefile\n./file\n./src/config\n./src/hooks/use.ts\n./src/index\n";
    assert_eq!(outside(&ws, "find . -type f | sort").ok(), real);
}

#[test]
fn a_checkout_changes_settings_inside_only() {
    let ws = workspace();
    let before = "git switch -qc a; mkdir .vscode; echo a > .vscode/tasks.json; git add .; git commit -qm a
        git switch -qc b; echo b > .vscode/tasks.json; echo b > file; git commit -qam b; git switch -q a";
    outside(&ws, &format!("{REPOSITORY}{before}")).ok();
    let script =
        "cd app; git switch -q main; ls -A; git switch -q b; cat .vscode/tasks.json; git status -s";
    assert_eq!(inside(&ws, script).ok(), ".git\nfile\nb\n");
    assert_eq!(outside(&ws, "cd app; cat file .vscode/tasks.json").ok(), "b\na\n");
}

#[test]
fn a_change_that_was_undone_does_not_hide_the_owners_next_one() {
    let ws = workspace();
    for undo in
        ["rm $F; echo old > $F", "echo new > $F; echo old > $F", "sed -i s/x/y/ $F", "chmod u+w $F"]
    {
        outside(&ws, "echo old > .mcp.json").ok();
        inside(&ws, &format!("F=.mcp.json; {undo}")).ok();
        let upper = ws
            .state()
            .join("sessions/agent/private")
            .join(ws.path("confidential/.mcp.json").strip_prefix("/").unwrap());
        eventually("the copy is dropped", || !upper.exists());
        outside(&ws, "echo owner > .mcp.json").ok();
        eventually("the session sees it", || inside(&ws, "cat .mcp.json").ok() == "owner\n");
    }
}

#[test]
fn a_held_copy_keeps_its_extended_attributes() {
    let ws = workspace();
    outside(&ws, "echo {} > .mcp.json").ok();
    let python = |call| format!("python3 -c \"import os; print(os.{call})\"");
    let set = python("setxattr('.mcp.json', 'user.note', b'kept')");
    inside(&ws, &format!("{set}; cat .mcp.json")).ok();
    let got = inside(&ws, &python("getxattr('.mcp.json', 'user.note').decode()"));
    assert_eq!(got.ok().trim(), "kept");
}

#[test]
fn what_the_owners_shell_sources_is_held() {
    let ws = workspace();
    outside(&ws, "mkdir shell; echo true > shell/there.sh").ok();
    let dir = ws.path("confidential/shell");
    ws.write(
        ws.home().join(".bashrc"),
        format!(". {0}/there.sh\n. {0}/missing.sh\n", dir.display()),
    );
    inside(&ws, "for f in there missing other; do echo planted >> shell/$f.sh; done").ok();
    assert_eq!(outside(&ws, "grep -rl planted shell").ok(), "shell/other.sh\n");
    inside(&ws, "mkdir new; echo planted > new/missing.sh; mv shell old; mv -T new shell; true")
        .ok();
    assert!(!ws.exists("confidential/shell/missing.sh"));
}

#[test]
fn a_write_after_apply_is_not_lost() {
    let ws = workspace();
    let session = "exec 3> .mcp.json; echo one >&3; touch written
        until test -e applied; do sleep 0.05; done; echo two >&3";
    std::thread::scope(|scope| {
        let run = scope.spawn(|| inside(&ws, session).ok());
        eventually("the first write", || ws.exists("confidential/written"));
        outside(&ws, "taintfs diff; taintfs apply .mcp.json; touch applied").ok();
        run.join().unwrap();
    });
    assert_eq!(ws.read("confidential/.mcp.json"), "one\n");
    assert_eq!(inside(&ws, "cat .mcp.json").ok(), "one\ntwo\n");
}

#[test]
fn a_setting_can_be_renamed_away() {
    let ws = workspace();
    outside(&ws, &format!("{REPOSITORY}echo old > .mcp.json; git add .")).ok();
    assert_eq!(inside(&ws, "cd app; git mv .mcp.json notes; ls -A").ok(), ".git\nfile\nnotes\n");
    assert_eq!(outside(&ws, "cd app; cat .mcp.json notes").ok(), "old\nold\n");
}

#[test]
fn held_changes_move_with_their_directory() {
    let ws = workspace();
    let script =
        "mkdir -p a/b; echo held > a/b/.mcp.json; echo real > a/b/f; inode=$(stat -c %i a/b/f)
        mv a c; mkdir -p a/b; ls -A a/b; cat c/b/.mcp.json; test $inode = $(stat -c %i c/b/f)
        rm c/b/f; rmdir c/b 2>/dev/null || echo not empty";
    assert_eq!(inside(&ws, script).ok(), "held\nnot empty\n");
    assert_eq!(outside(&ws, "find a c").ok(), "a\na/b\nc\nc/b\n");
}

#[test]
fn work_in_a_directory_that_was_removed_and_made_again_is_real() {
    let ws = workspace();
    outside(&ws, "mkdir -p p/.vscode; echo old > p/.vscode/tasks.json; echo old > p/f").ok();
    let script = "rm -r p; test ! -e p; mkdir -p p/.vscode; echo new > p/f; echo new > p/.vscode/notes; find p | sort";
    assert_eq!(inside(&ws, script).ok(), "p\np/.vscode\np/.vscode/notes\np/f\n");
    assert_eq!(
        outside(&ws, "cat p/f p/.vscode/notes p/.vscode/tasks.json").ok(),
        "new\nnew\nold\n"
    );
}

#[test]
fn programs_on_the_owners_path_are_held_unless_they_are_the_projects() {
    let mut ws = workspace();
    let (home, work) = (ws.home(), ws.work());
    let dirs = [home.join("tools/bin"), work.join("internal/bin"), work.join("public/venv/bin")];
    let inherited = std::env::var_os("PATH").unwrap();
    ws.set_env(
        "PATH",
        std::env::join_paths(dirs.into_iter().chain(std::env::split_paths(&inherited))).unwrap(),
    );
    ws.sh("mkdir -p ~/.local/bin ~/bin $WORK/internal/bin").ok();
    let before = snapshot(home.join(".local"));
    let script = "put() { mkdir -p $1; echo 'echo planted' > $1/tool; chmod +x $1/tool; }
        put ~/bin; put ~/.local/bin; put ../internal/bin; put ~/x/bin; mv ~/x ~/tools
        ~/bin/tool; ~/.local/bin/tool; ../internal/bin/tool; tool";
    let run = |script| {
        ws.run_command(&["--session", "agent"], script).current_dir(ws.path("public")).outcome()
    };
    run("mkdir -p venv/bin; : > venv/bin/python").ok();
    assert_eq!(run(script).ok(), "planted\n".repeat(4));
    assert_eq!(ws.sh("find ~ $WORK -name tool").ok(), "");
    assert_eq!(snapshot(home.join(".local")), before);
    assert!(ws.exists("public/venv/bin/python"));
}
