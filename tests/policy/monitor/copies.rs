//! Git's objects as copies, over repositories whose names say what is known of them.

use std::path::Path;

use taintfs::decide::level::Level::{self, Confidential, Internal, Public, Restricted};
use taintfs::decide::monitor::{
    Contents, History, Links, Monitor, NoHistory, Original, Place, Question, Repository, Role,
    Scope, StorePath, Subject, copy_shows_credential, is_credential_file, rule_for_copy,
};
use taintfs::decide::policy::{Area, Origin, Policy, Rule};

use super::world::{kind, place, shown};

struct Known;

fn copy(level: Level) -> Contents {
    Contents::Copy(Original {
        path: Some("/w/nda".into()),
        level,
        compartments: Default::default(),
        rule: "its rule".into(),
        others: 0,
    })
}

impl History for Known {
    fn was_created_here(&self, inode: (u64, u64)) -> bool {
        inode == (1, 2)
    }

    fn is_repository(&self, git_dir: &Path) -> bool {
        git_dir.ends_with("g") || git_dir.ends_with(".git")
    }

    fn repository_of(&self, work_tree: &Path) -> Option<Repository> {
        Some(Repository { git_dir: work_tree.join("g"), work_tree: Some(work_tree.into()) })
    }

    fn repositories_at(&self, dir: &Path) -> Vec<Repository> {
        Vec::from_iter(self.repository_of(&dir.iter().take(3).collect::<std::path::PathBuf>()))
    }

    fn contents(&self, _: &Policy, question: &Question) -> Option<Contents> {
        let name = question.repository.git_dir.iter().nth(2)?.to_str()?;
        match (name, &question.scope) {
            ("clean", _) | ("staged", Scope::Every) | ("grown", Scope::Every | Scope::Any) => {
                Some(Contents::Plain)
            }
            ("stale", _) => (!question.before_change).then_some(Contents::Plain),
            ("committed", _) => Some(copy(Confidential)),
            ("level", _) => Some(copy(Internal)),
            ("staged", _) => Some(copy(Restricted)),
            ("damaged", _) => Some(Contents::Unreadable("of damage".into())),
            _ => None,
        }
    }
}

fn policy() -> Policy {
    let mut builder = Policy::builder(Internal, "/h")
        .rule("/w/named/g", Internal)
        .rule("/w/named/legal", Restricted)
        .rule("/w/objects-named/g/objects", Internal)
        .rule("/w/new/legal", Restricted)
        .rule("/w/stale/legal", Restricted)
        .rule("/w/secret", Confidential)
        .rule("/w/open/legal", Restricted)
        .area("/h/.cache", Area::Private);
    builder.add_built_in_name_rule(b".env", Rule::new("**/.env", Restricted, Origin::BuiltIn));
    builder.build()
}

/// `#` marks a file that the session created, `~` one that is not there, and `LOOSE` a loose object's path.
const TABLE: &str = "
    read /w/clean/g/LOOSE => ok
    read /w/level/g/LOOSE => ok
    read /w/committed/g/LOOSE => raise CONFIDENTIAL
    read ~/w/committed/g/LOOSE => raise CONFIDENTIAL
    read #/w/committed/g/LOOSE => ok
    read ^/w/committed/g/LOOSE => ok
    read /w/committed/g/LOOSE/ => ok
    read /w/committed/g/index => ok
    read /w/committed/g/objects/pack/a.idx => ok
    read /w/staged/g/LOOSE => raise RESTRICTED
    read /w/damaged/g/LOOSE => raise RESTRICTED
    read /w/new/g/LOOSE => Unread
    read /w/stale/g/LOOSE => ok
    read /w/named/g/LOOSE => ok
    read /w/objects-named/g/LOOSE => ok
    read /w/clean/g/objects/ab/tmp_obj_a => raise RESTRICTED
    read ~/w/clean/g/objects/ab/tmp_obj_a => ok
    read /w/new/src/objects/ab/tmp_obj_a => ok
    read /w/new/.git => Unread
    read /w/new/.git/ => ok
    read ~/w/new/.git => ok
    read /w/stale/.git => ok
    read /w/named/.git => ok
    capped /w/secret/g/LOOSE => AboveCeiling
    capped /w/committed/g/LOOSE => AboveCeiling
    tainted /w/new/g/LOOSE => ok

    read-ahead /w/new/.git/index => true
    read-ahead /w/new/.git/HEAD => false
    read-ahead /w/clean/.git/index => false
    read-ahead-tainted /w/new/.git/index => false

    classify /w/committed/g/objects/ => CONFIDENTIAL
    classify /w/committed/g/objects/info/packs => CONFIDENTIAL
    classify /w/committed/src/objects/ => none
    classify /w/committed/g/index => none
    classify /w/level/g/LOOSE => none
    classify /w/staged/g/objects/ => none
    classify /w/staged/g/LOOSE => RESTRICTED

    write /w/committed/g/LOOSE => ok
    write /w/grown/g/LOOSE => Unread
    write /w/grown/g/objects/pack/a.idx => Unread
    write /w/grown/g/index => ok
    write /w/stale/g/index => Unread
    write #/w/stale/g/index => ok
    write ^/w/stale/g/index => ok
    write /w/stale/g/index/ => ok
    write /w/stale/g/objects => ok
    write /w/stale/src/index => ok
    write /w/named/g/index => ok
    write /w/damaged/g/index => Guarded
    remove /w/damaged/g/index => Guarded
    remove ~/w/damaged/g/index => ok
    remove /w/damaged/g/objects/ab/tmp_obj_a => ok
    remove /w/stale/.git => Unread
    remove /w/stale/.git/ => ok
    create ~/w/damaged/g/LOOSE => ok
    create ~/w/grown/g/LOOSE => ok
    create ~/w/stale/g/LOOSE => Unread
    create ~@/w/clean/g/objects/ab => Guarded
    create ~/w/clean/g/objects/ab/ => ok
    create ~@/w/clean/g/index => ok
    create ~@/w/clean/src/objects => ok
    create ~^@/w/clean/g/objects/ab => ok
    replace /w/damaged/g/index => Guarded

    rename /w/clean/g/LOOSE ~/w/out => ok
    rename /w/committed/g/LOOSE ~/w/out => MovesDown
    rename /w/committed/g/LOOSE ~/w/secret/out => ok
    rename /w/clean/g/objects/ ~/w/out/ => Guarded
    rename ^/w/new/ ~^/w/out/ => ok
    rename /w/out/ ~/w/clean/g/objects/ab/ => Guarded
    rename /w/new/ ~/w/out/ => Unread
    rename /w/stale/ ~/w/out/ => Unread
    rename /w/named/ ~/w/secret/out/ => ok
    rename /w/other/ ~/w/out/ => ok
    rename /w/other/ ~/w/open/ => Unread
    rename /w/other/.git/modules/ ~/w/out/ => Unread
    rename /w/staged/.git/modules/ ~/w/out/ => ok
    rename /w/staged/ ~/w/open/ => MovesDown
    rename /w/clean/ ~/w/open/ => ok
    classify /w/level/g/objects/ => none
    unshare /w/committed/g/LOOSE => LinkAcrossLevels
    link /w/clean/g/LOOSE ~/w/out => ok
    link /w/committed/g/LOOSE ~/w/out => LinkAcrossLevels
    link /w/stale/g/index ~/w/out => Unread
    link /w/damaged/g/index ~/w/out => Guarded
    link ^/w/new/g/LOOSE ~^/w/out => ok
";

#[test]
fn reads_changes_and_moves() {
    fn at(text: &str) -> Place<'_> {
        Place { inode: place(text).inode.filter(|_| !text.contains('~')), ..place(text) }
    }
    let (policy, mut wrong) = (policy(), Vec::new());
    let monitor = |taint, ceiling| Monitor {
        history: &Known,
        run: Some(&[]),
        ..Monitor::new(&policy, Subject::new(taint, ceiling))
    };
    let usual = monitor(Internal, Restricted);
    for line in TABLE.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let line = line.replace("LOOSE", &format!("objects/ab/{}", "c".repeat(38)));
        let (question, expected) = line.split_once(" => ").unwrap();
        let answer = match question.split(' ').collect::<Vec<_>>()[..] {
            ["read", path] => shown(usual.read(at(path))),
            ["capped", path] => shown(monitor(Public, Internal).read(at(path))),
            ["tainted", path] => shown(monitor(Restricted, Restricted).read(at(path))),
            ["classify", path] => usual
                .copies_at(at(path).path)
                .unwrap()
                .map_or("none".into(), |cause| cause.label.to_string()),
            ["read-ahead", path] => usual.questions_after(path.as_ref()).is_some().to_string(),
            ["read-ahead-tainted", path] => {
                monitor(Restricted, Restricted).questions_after(path.as_ref()).is_some().to_string()
            }
            ["write", path] => shown(usual.write(at(path))),
            ["remove", path] => shown(usual.remove(at(path))),
            ["create", path] => shown(usual.create(at(path), kind(path))),
            ["replace", path] => shown(usual.replace_git_file(at(path), true)),
            ["rename", from, to] => shown(usual.rename(at(from), at(to), kind(from))),
            ["unshare", path] => shown(usual.unshare(Links {
                place: at(path),
                last_seen: None,
                others: &[],
                incomplete: false,
            })),
            ["link", from, to] => shown(usual.link(at(from), at(to), kind(from), false)),
            _ => panic!("{question}"),
        };
        if answer != expected {
            wrong.push(format!("{line}, but got {answer}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn git_s_names_have_roles_and_a_project_s_own_do_not() {
    let table = [
        (
            Some(Role::Object),
            "objects/ab/H38 objects/ab/H62 objects/pack/a.pack objects/info/alternates lfs/objects/ab/cd/H64",
        ),
        (Some(Role::PackIndex), "objects/pack/a.idx"),
        (
            Some(Role::Temporary),
            "objects/ab/tmp_obj_a objects/tmp_obj_a objects/pack/tmp_pack_a objects/pack/.tmp-1-a.pack lfs/tmp/a \
             objects/tmp_objdir-a/ab/H38 objects/incoming-a/ab/tmp_obj_a objects/incoming-a/pack/a.pack",
        ),
        (
            Some(Role::Directory),
            "objects lfs objects/ab objects/pack objects/info objects/incoming-a objects/incoming-a/ab \
             objects/incoming-a/pack lfs/objects lfs/tmp lfs/objects/ab lfs/objects/ab/cd",
        ),
        (
            Some(Role::Metadata),
            "index index.lock config config.worktree config.worktree sharedindex.a worktrees/w/gitdir",
        ),
        (
            None,
            "objects/ab/H64 objects/abc/H38 objects/xy objects/a objects/pack/mod.rs objects/pack/.tmp-1-a.idx \
             objects/a/ab/H38 objects/a/ab objects/incoming-a/ab/a objects/incoming-a/a lfs/objects/ab/cd/a \
             lfs/objects/ab/a lfs/objects/a worktrees/w/HEAD index.js",
        ),
    ];
    for (role, names) in table {
        for name in names.split(' ') {
            let name = [38, 62, 64]
                .iter()
                .fold(name.to_owned(), |name, &n| name.replace(&format!("H{n}"), &"c".repeat(n)));
            for git_dir in ["/", "/w/g"].map(Path::new) {
                let expected = role.map(|role| StorePath { git_dir, name: name.as_ref(), role });
                assert_eq!(StorePath::of(&git_dir.join(&name)), expected, "{name}");
            }
        }
    }
}

#[test]
fn a_built_in_name_counts_only_with_a_credential() {
    let policy = policy();
    let level = |path: &str, shows| rule_for_copy(&policy, path.as_ref(), shows).level;
    assert_eq!(
        [level("/w/.env", true), level("/w/.env", false), level("/w/secret/.env", false)],
        [Restricted, Internal, Confidential]
    );
    let key = format!("-----BEGIN PRIVATE {}-----\nMIIEvQ==\n", "KEY");
    // Whether it shows a credential, and whether that is known without its name.
    for (text, expected) in [
        ("DEBUG=1\n", (false, false)),
        ("DB_PASSWORD=Zq81xWm4-hunter\n", (true, true)),
        ("# local\n\nexport A=1\nDB_PASSWORD=Zq81xWm4-hunter\n", (true, true)),
        ("password = \"Zq81xWm4-hunter\"\n", (true, false)),
        ("A=1\nprint(A)\nDB_PASSWORD=Zq81xWm4-hunter\n", (true, false)),
        ("# local\npassword = \"Zq81xWm4-hunter\"\n", (true, false)),
        ("=\nDB_PASSWORD=Zq81xWm4-hunter\n", (true, false)),
        ("0123456789abcdef0123456789abcdef\n", (true, false)),
        ("0123456789abcdef0123456789abcde\n", (false, false)),
        ("use flake and watch all of these files\n", (false, false)),
        (&key, (true, true)),
    ] {
        assert_eq!(
            (copy_shows_credential(text.as_bytes()), is_credential_file(text.as_bytes())),
            expected,
            "{text}"
        );
    }
}

#[test]
fn without_a_history_nothing_is_a_repository() {
    assert!(!NoHistory.was_created_here((1, 2)) && !NoHistory.is_repository("/w/.git".as_ref()));
}
