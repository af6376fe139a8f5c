//! What `enter` does for ordinary tools, as far as a plain `run` can do it too.

use crate::common::{Level, Run, eventually, snapshot};
use crate::{APP, Home};

fn run(home: &Home, script: &str) -> String {
    home.taintfs(APP, &["run", "--session", "s", "--", "sh", "-ec", script]).outcome().ok()
}

#[test]
fn a_browsers_look_into_its_usual_profile_raises_nothing() {
    let home = Home::new();
    home.write(".config/chromium/Crash Reports/settings.dat", "MARK\n");
    home.write(".config/chromium/Default/Cookies", "MARK\n");
    let look = "cd ~/.config/chromium; mkdir -p 'Crash Reports/new'; echo own >> 'Crash Reports/settings.dat'
                cat 'Crash Reports/settings.dat'";
    assert_eq!(run(&home, look), "own\n");
    assert_eq!(home.0.taint("s"), Level::Confidential);
    run(&home, "cat ~/.config/chromium/Default/Cookies");
    assert_eq!(home.0.taint("s"), Level::Restricted);
}

#[test]
fn any_tool_keeps_private_state_in_its_dot_directory() {
    let home = Home::new();
    home.write(".oldtool/state", "owner\n");
    home.write(".config/oldtool/state", "owner\n");
    home.write(".tmux.conf", "owner\n");
    let before = snapshot(home.0.home());
    let script = "cd; for d in .oldtool .newtool .config/oldtool .config/newtool .local/share/t .local/state/t
                  do mkdir -p $d; echo own >> $d/state; done; cat .oldtool/state .local/state/t/state
                  for f in .tmux.conf .gitconfig .ssh/config; do ! echo x >> $f || exit 1; done";
    assert_eq!(run(&home, script), "owner\nown\nown\n");
    assert_eq!(snapshot(home.0.home()), before);
}

#[test]
fn the_owners_later_instructions_and_settings_supersede_a_sessions_copies() {
    for start in [&["run", "--session", "s"][..], &["enter"]] {
        let home = Home::new();
        let files = [".claude/CLAUDE.md", ".claude/keybindings.json", ".codex/AGENTS.md"];
        files.iter().for_each(|file| home.write(file, "first\n"));
        let inside = |script: &str| {
            home.taintfs(APP, start).args(["--", "sh", "-ec", script]).outcome().ok()
        };
        let show = "cd; cat .claude/CLAUDE.md .claude/keybindings.json .codex/AGENTS.md || true";
        let touch = "cd; echo own >> .claude/CLAUDE.md; echo own > .claude/t; rm .codex/AGENTS.md
                     mv .claude/t .claude/keybindings.json";
        inside(touch);
        assert_eq!(inside(show), "first\nown\nown\n");
        eventually("the owner's versions show", || {
            files.iter().for_each(|file| home.write(file, "second\n"));
            inside(show) == "second\n".repeat(3)
        });
        assert_eq!(inside("cat ~/.claude/CLAUDE.md.superseded-1"), "first\nown\n");
    }
}
