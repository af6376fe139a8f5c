//! Every mistake is refused, by file, line and key.

use crate::common::Run;
use crate::*;

#[track_caller]
fn assert_error(ws: &Workspace, text: &str, line: usize, parts: &[&str]) {
    let Err(error) = try_load(ws, text) else { panic!("this loaded:\n{text}") };
    let error = error.to_string();
    assert!(error.starts_with(&format!("{}:{line}: ", ws.policy().display())), "{error}\n{text}");
    assert_holds(&error, parts);
}

#[test]
fn bad_rules() {
    let ws = Workspace::new();
    link(&ws, "same", "first");
    link(&ws, "loop", "loop");
    let cases = [
        ("/a: SECRET", "unknown level \"SECRET\""),
        ("/a:", "unknown level"),
        ("/a: [PUBLIC]", "one value"),
        ("/a/*.pem: PUBLIC", "globs"),
        ("/a/*/b: PUBLIC", "globs"),
        ("/a/**/b: PUBLIC", "globs"),
        ("/a?: PUBLIC", "globs"),
        ("/a[bc]: PUBLIC", "globs"),
        ("/a/{b,c}: PUBLIC", "globs"),
        ("'*': PUBLIC", "globs"),
        ("'**': PUBLIC", "globs"),
        ("'**/a?': PUBLIC", "globs"),
        ("'**/a/b': PUBLIC", "one name"),
        ("$HOME/a: PUBLIC", "not expanded"),
        ("~root/a: PUBLIC", "in full"),
        ("“/a”: PUBLIC", "quotes"),
        ("' /a': PUBLIC", "space"),
        ("first: PUBLIC", "already on line 3"),
        ("first/*: PUBLIC", "also \"first\": RESTRICTED (policy.yaml:3)"),
        ("same: PUBLIC", "two levels"),
        ("loop/a: PUBLIC", "symbolic links"),
    ];
    for (rule, part) in cases {
        let text = format!("filesystem:\n  paths:\n    first: RESTRICTED\n    {rule}\n");
        let key = rule.split(':').next().unwrap().trim_matches('\'');
        assert_error(&ws, &text, 4, &["filesystem.paths.", key, part]);
    }
    load(&ws, "filesystem:\n  paths:\n    first: RESTRICTED\n    same/: restricted\n");
}

#[test]
fn bad_keys_and_values() {
    let ws = Workspace::new();
    let cases = [
        ("filesystem:\n  colour: red", "filesystem.colour: unknown key"),
        ("filesystem:\n  path: {}", "did you mean `paths`"),
        ("filesystem:\n  default: TOP", "filesystem.default: unknown level"),
        ("filesystem:\n  paths: [a]", "filesystem.paths: expected a mapping"),
        ("filesystem: {}\nfilesystem: {}", "already on line 1"),
        ("filesystem:\npaths: {}", "belongs under `filesystem`"),
        ("filesystem:\n/a: PUBLIC", "belongs under `filesystem`"),
        ("web:\n  denylist: [a]", "belongs under `web.domains`"),
        ("web:\n  domain: {}", "did you mean `domains`"),
        ("web:\n  domains: {deny_list: [a]}", "did you mean `denylist`"),
        ("web:\n  domains: {denylist: ['https://a.example/']}", "is no host"),
        ("web:\n  domains: {classifications: [{pattern: a}]}", "needs a `pattern` and"),
        ("taintfs:\n  host: {}", "taintfs.host: unknown key"),
        ("taintfs:\n  private: ~/a", "taintfs.private: expected a list"),
        ("taintfs:\n  private: ['~']", "all of home"),
        ("taintfs:\n  {private: [a], writable: [a/]}", "keep one"),
        ("taintfs:\n  hosts: {a.example: PUBLIC, A.example.: INTERNAL}", "two levels for one host"),
        ("taintfs:\n  hosts: {'a:99999': PUBLIC}", "is no host"),
        ("taintfs:\n  deliver: {chat: []}", "taintfs.deliver.chat: the command is empty"),
        ("channels:\n  a: {clasification: PUBLIC}", "did you mean `classification`"),
        ("channels:\n  a: {user_classifications: {U1: LOW}}", "channels.a.user_classifications.U1"),
        ("mcp_servers:\n  a: {enabled: nope}", "true or false"),
        ("mcp_servers:\n  a: {command: a, url: b}", "not both"),
        ("mcp_servers: {a: {}}\nmcp: {servers: {a: {}}}", "keep one"),
        ("filesystem:\n\tdefault: PUBLIC", "not tabs"),
        ("filesystem:\n  **/.env: RESTRICTED", "put quotes around"),
        ("filesystem:\n\0  default: PUBLIC", "NUL"),
        ("a: b\n--- {filesystem: {}}", "one YAML document"),
        ("channels:\n\u{a0}\u{a0}a: {}", "plain spaces"),
        ("a: &a\n  b: *a", "its own anchor"),
        ("a: &a PUBLIC\nb: &a RESTRICTED\nc: &c PUBLIC\nd: *a", "&a is already on line 1"),
        ("filesystem:\n  \"col\\x6fur\":\n    red", "filesystem.colour: unknown key"),
        ("filesystem:\r  colour: red", "filesystem.colour: unknown key"),
        ("filesystem:\n  \x1bdefault: PUBLIC", "control character"),
        ("web: {domains: {denylist: [a,\n  1e+3]}}", "\"1e+3\" is no host"),
        ("a: b\nc: *nowhere", "unknown anchor"),
    ];
    for (text, part) in cases {
        assert_error(&ws, text, 2, &[part]);
    }
}

#[test]
fn a_near_miss_of_a_section_is_refused_and_other_sections_are_not() {
    let ws = Workspace::new();
    for name in [
        "filesytem",
        "FileSystem",
        "file_system",
        "filesystems",
        "mcpServers",
        "mcp-server",
        "channel",
        "wbe",
        "tainfs",
    ] {
        assert_error(&ws, &format!("{name}: {{}}"), 1, &[name, "did you mean"]);
    }
    let others = "models classification sentinel google github notion x caldav scheduler plugins secrets tools logging daemon debug";
    let text: String =
        others.split(' ').map(|name| format!("{name}: {{paths: [1], a: 1, a: 2}}\n")).collect();
    assert_eq!(load(&ws, &text).default_level(), Level::Confidential);
}

#[test]
fn input_past_a_limit_is_refused() {
    let ws = Workspace::new();
    let laughs: String =
        (1..30).map(|n| format!("k{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    assert_error(&ws, &format!("k0: &a0 [x]\n{laughs}"), 8, &["aliases may add at most 1 MiB"]);
    let copies = format!("a: &a {}\nb: [{}]", "x".repeat(1000), "*a,".repeat(2000));
    assert_error(&ws, &copies, 2, &["aliases may add at most 1 MiB"]);
    for opening in ["[", "{a: ", "[']',"] {
        assert_error(&ws, &opening.repeat(1_000_000), 1, &["nest at most 64"]);
    }
    load(&ws, &format!("a: '{}'\nb: [{}]", "[".repeat(2000), "[x],".repeat(5000)));
    assert_error(
        &ws,
        &format!("a: {}{}", "[".repeat(100), "]".repeat(100)),
        1,
        &["nest at most 64"],
    );
    let chain: String = (1..99).map(|n| format!("k{n}: &a{n} [*a{}]\n", n - 1)).collect();
    assert_error(&ws, &format!("k0: &a0 x\n{chain}"), 65, &["nest at most 64"]);
    let many = format!("a:\n{}", "- x\n".repeat(config::MAX_ENTRIES + 1));
    assert_error(&ws, &many, config::MAX_ENTRIES + 2, &["at most 250000 entries"]);
    let long = format!("filesystem:\n  paths:\n    ? {}\n    : PUBLIC", "/a".repeat(3000));
    assert_error(&ws, &long, 3, &["too long"]);

    fs::File::create(ws.policy()).unwrap().set_len(1 << 40).unwrap();
    assert_holds(&config::load(&sources(&ws, &[])).unwrap_err().to_string(), &["at most 32 MiB"]);
}

#[test]
fn a_policy_that_cannot_be_read_never_gives_way_to_the_built_in_one() {
    let ws = Workspace::new();
    let error = |chosen| {
        config::load(&sources(&ws, &[("TAINTFS_CONFIG", chosen)])).unwrap_err().to_string()
    };
    assert_holds(&error("$ROOT/missing.yaml"), &["missing.yaml: cannot read"]);
    assert_holds(&error("$ROOT/work"), &["regular file"]);
    ws.sh("mkfifo pipe").ok();
    assert_holds(&error("$ROOT/pipe"), &["regular file"]);
    fs::write(ws.policy(), b"\xff\xfef\0i\0").unwrap();
    assert_holds(&error("$ROOT/policy.yaml"), &["save it as UTF-8"]);
    link(&ws, "home/.config/taintfs/policy.yaml", "gone.yaml");
    assert_holds(&error(""), &["taintfs/policy.yaml: cannot read"]);
}

#[test]
fn closing_a_directory_cannot_hide_a_link_from_the_load() {
    let ws = Workspace::new();
    link(&ws, "closed/link", "../work/public");
    let set_mode =
        |mode| fs::set_permissions(at(&ws, "closed"), fs::Permissions::from_mode(mode)).unwrap();
    set_mode(0o000);
    let loaded = try_load(&ws, "filesystem: {paths: {closed/link: RESTRICTED}}");
    set_mode(0o700);
    if common::is_root() {
        assert_levels(&ws, &loaded.unwrap(), &[("work/public/file", Level::Restricted)]);
    } else {
        assert_holds(&loaded.unwrap_err().to_string(), &["cannot resolve", "closed/link"]);
    }
}

#[test]
fn a_huge_key_or_value_gives_a_short_error_with_file_and_line() {
    let ws = Workspace::new();
    let (huge, long) = ("é".repeat(5 << 20), "é".repeat(5 << 10));
    for (text, part) in [
        (
            format!("filesystem:\n  paths:\n    ? /{huge}\n    : PUBLIC"),
            "key may hold at most 16 KiB",
        ),
        (format!("filesystem:\n  paths:\n    ? '**/{huge}'\n    : PUBLIC"), "at most 16 KiB"),
        (format!("filesystem:\n  paths:\n    /{huge}: PUBLIC"), "a key 1,024 characters"),
        (format!("filesystem:\n  paths:\n    /a: {huge}"), "value may hold at most 128 KiB"),
        (format!("filesystem:\n  paths:\n    /a: {long}"), "use PUBLIC, INTERNAL"),
        (format!("filesystem:\n  paths:\n    ? /{long}\n    : PUBLIC"), "too long"),
    ] {
        ws.write_policy(&text);
        for command in [&["classify", "work"][..], &["run", "--", "true"]] {
            let error = ws.taintfs(command).outcome().fails();
            assert!(error.len() < 1200, "{part}: {} bytes", error.len());
            assert_holds(&error, &["policy.yaml:3: ", part]);
        }
    }
}

#[test]
fn a_scalar_with_escapes_or_of_several_lines_has_its_own_line() {
    let ws = Workspace::new();
    for (text, place) in [
        ("filesystem:\n  paths:\n    '/it''s': PUBLIC\n\n    '/it''s': PUBLIC", ":5: "),
        ("taintfs:\n  private: [\n  '/it''s',\n\n  '$it''s'\n]", ":5: "),
        ("a: |\n  text\ntaintfs:\n  private:\n    # comment\n    - $a\n      b", ":6: "),
        ("a: &a {b: \"\\t\"}\nc: *a\nfilesystem:\r\n\r\n  \"col\\x6fur\": 1.10", ":5: "),
    ] {
        assert_holds(&try_load(&ws, text).unwrap_err().to_string(), &[place]);
    }
}
