//! Guards, and the zones of a run.

use std::os::unix::fs::MetadataExt;

use taintfs::decide::policy::{Guard, Zone};

use crate::common::Run;
use crate::*;

#[track_caller]
fn assert_zones(ws: &Workspace, policy: &Policy, zone: Zone, paths: &str) {
    for path in paths.split_whitespace() {
        assert_eq!(policy.classify(&at(ws, path)).zone, zone, "{path}");
    }
}

#[track_caller]
pub fn assert_guards(ws: &Workspace, policy: &Policy, guard: Guard, paths: &str) {
    for path in paths.split_whitespace() {
        assert_eq!(policy.classify(&at(ws, path)).guard, guard, "{path}");
    }
}

#[test]
fn every_place_for_a_policy_is_frozen_and_the_state_is_hidden() {
    let ws = Workspace::new();
    link(&ws, "home/.config", "../dotfiles/config");
    let variables = [("XDG_CONFIG_HOME", "$ROOT/xdg"), ("TRIGGERFISH_DATA_DIR", "$ROOT/data")];
    let policy = config::load(&sources(&ws, &variables)).unwrap();
    let frozen = "policy.yaml xdg/taintfs/policy.yaml data/triggerfish.yaml home/.triggerfish/triggerfish.yaml
                  home/.config dotfiles/config/taintfs/policy.yaml xdg/taintfs/policy.yaml/below";
    assert_guards(&ws, &policy, Guard::Frozen, frozen);
    assert_guards(&ws, &policy, Guard::Pinned, "/ home xdg xdg/taintfs dotfiles home/.local/state");
    assert_guards(&ws, &policy, Guard::Hidden, "state state/a/b home/.local/state/taintfs");
    assert_guards(&ws, &policy, Guard::None, "work xdg/taintfs/other state2 policy.yaml~");
}

#[test]
fn a_second_hard_link_of_the_policy_is_known_by_its_inode() {
    let ws = Workspace::new();
    fs::hard_link(ws.policy(), ws.path("public/alias")).unwrap();
    let policy = config::load(&sources(&ws, &[])).unwrap();
    let is_frozen = |name| {
        let file = fs::metadata(ws.path(name)).unwrap();
        policy.is_frozen_inode(file.dev(), file.ino())
    };
    assert!(is_frozen("public/alias") && !is_frozen("public/file"));
}

#[test]
fn tools_and_agents_have_private_places_with_no_set_up() {
    let ws = Workspace::new();
    fs::create_dir(at(&ws, "home/go")).unwrap();
    let policy =
        config::load(&sources(&ws, &[("GOPATH", "$ROOT/gopath"), ("CODEX_HOME", "$ROOT/codex")]))
            .unwrap();
    let private = "home/.cargo/registry/a home/.rustup/tmp home/.npm/_logs home/.local/share/pnpm/store home/.yarn/berry
                   home/.cache/pip home/.local/share/uv home/go/pkg/mod gopath/pkg/mod home/.gradle home/.m2/repository
                   home/.viminfo home/.viminfo.tmp home/.viminfz.tmp home/.bash_history home/.bash_history-1.tmp
                   home/.claude/projects home/.claude.json home/.claude.json.lock/x home/.claude.json.tmp.1
                   home/.codex codex/log home/.gemini/tmp home/.aider/caches";
    assert_zones(&ws, &policy, Zone::Private, private);
    assert_zones(
        &ws,
        &policy,
        Zone::Dot,
        "home/.gitconfig home/.local/bin/x home/.config/autostart/a home/.ssh/a",
    );
    assert_zones(
        &ws,
        &policy,
        Zone::Ordinary,
        "home home/src/.hidden home/go/src gopath/src work/.cache",
    );
    let class = |path| policy.classify(&at(&ws, path));
    assert_eq!(class("home/.cache/pip").zone_depth, ws.home().components().count());
    assert!(class("home/.local").leads_to_private && !class("home/.local/bin").leads_to_private);
}

#[test]
fn the_longest_of_private_and_writable_wins() {
    let ws = Workspace::new();
    let text = "taintfs:\n  private: [~/.app/cache, ~/.tool.db*, work/build]\n  writable: [~/.app, ~/.cache/shared, ~/.npm]";
    let policy = load(&ws, text);
    assert_zones(
        &ws,
        &policy,
        Zone::Private,
        "home/.app/cache/a home/.tool.db-wal work/build/a home/.cache/a",
    );
    assert_zones(&ws, &policy, Zone::Ordinary, "home/.app/a home/.cache/shared/a home/.npm/a");
}

#[test]
fn system_places_give_way_only_to_rules_that_name_them() {
    let ws = Workspace::new();
    let policy = load(
        &ws,
        "filesystem:\n  paths: {/: INTERNAL, /etc/app: RESTRICTED, '**/*.key': RESTRICTED}",
    );
    assert_zones(
        &ws,
        &policy,
        Zone::System,
        "/usr/bin/sh /bin /lib64 /etc /etc/passwd /var/lib/a /opt/a",
    );
    assert_zones(&ws, &policy, Zone::Ordinary, "/etc/app/a /etc/ssl/a.key /var/log /srv /usr2");
    assert_zones(&ws, &policy, Zone::Dot, "home/.bashrc");
}

#[test]
fn what_a_dot_link_leads_to_is_as_protected_as_the_link() {
    let ws = Workspace::new();
    for name in ["bashrc", "vimrc", "cache"] {
        link(&ws, &format!("home/.{name}"), format!("dotfiles/{name}"));
    }
    link(&ws, "home/.up", "..");
    let policy = load(&ws, "");
    assert_zones(&ws, &policy, Zone::System, "home/.bashrc home/dotfiles/bashrc home/.profile");
    assert_zones(&ws, &policy, Zone::Dot, "home/.vimrc home/dotfiles/vimrc");
    assert_zones(&ws, &policy, Zone::Private, "home/dotfiles/cache/a");
    assert_zones(&ws, &policy, Zone::Ordinary, "home/dotfiles/README work");
}

#[test]
fn a_run_cannot_swap_the_way_to_what_a_dot_link_leads_to() {
    let ws = Workspace::new();
    link(&ws, "home/dotfiles", "data/dots");
    for name in ["gitconfig", "bashrc"] {
        link(&ws, &format!("home/.{name}"), format!("dotfiles/{name}"));
        ws.write(at(&ws, &format!("home/data/dots/{name}")), "own");
    }
    link(&ws, "home/vim", "data/vim");
    link(&ws, "home/.vimrc", "vim/rc");
    ws.write(at(&ws, "home/data/vim/rc"), "own");
    let attempts = "cd; for name in dotfiles vim data/dots data/vim data; do
                        mv $name $name.old || echo refused; done; echo new >data/dots/README";
    assert_eq!(ws.run(&[], attempts).ok(), "refused\n".repeat(5));
    for name in ["home/.gitconfig", "home/.bashrc", "home/.vimrc"] {
        assert_eq!(ws.read(at(&ws, name)), "own");
    }
    assert_eq!(ws.read(at(&ws, "home/dotfiles/README")), "new\n");
}

#[test]
fn a_bind_mount_does_not_show_a_directory_lower() {
    let ws = Workspace::new();
    let script = "mount --bind work/restricted work/public; mount --bind work mnt
                  taintfs classify work/public/file mnt/confidential/file mnt/other";
    let lines = ws
        .command("unshare")
        .args(["--map-root-user", "--mount", "sh", "-ec", script])
        .outcome()
        .ok();
    let levels: Vec<_> = lines.lines().map(|line| line.split('\t').next().unwrap()).collect();
    assert_eq!(levels, ["RESTRICTED", "CONFIDENTIAL", "INTERNAL"]);
    assert_holds(&lines, &["a mount also shows it as"]);
}

#[test]
fn looking_up_the_user_leaves_a_run_public() {
    let ws = Workspace::new();
    ws.run(&["--session", "s"], "id -un; readlink /var/run /var/lock || true").ok();
    assert_eq!(ws.taint("s"), Level::Public);
}

#[test]
fn tools_write_their_state_in_an_empty_home_at_any_taint() {
    let ws = Workspace::new();
    let script = "cat restricted/file; cd
        for d in .cache/pip .local/share/pnpm .local/state/pnpm go/pkg/mod .config/go .m2 .codex .claude.json.lock
        do mkdir -p $d; echo x > $d/f; done
        for f in .viminfo .bash_history .claude.json; do echo x > $f.tmp; mv $f.tmp $f; done
        ! echo x > notes";
    ws.run(&[], script).ok();
    assert_eq!(common::names(ws.home()), [""; 0]);
}
