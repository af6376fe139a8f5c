//! The activity record, as `taintfs report` shows it.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::time::Duration;

use serde_json::{Value, json};

use crate::assert_contains;
use crate::common::{Level, Mapping, Run, Workspace, eventually, names, within};

const SESSION: [&str; 2] = ["--session", "s"];

fn report(ws: &Workspace, flags: &[&str]) -> String {
    ws.ok(&[&["report"], &SESSION[..], flags].concat())
}

fn json_report(ws: &Workspace) -> Value {
    serde_json::from_str(&report(ws, &["--json"])).unwrap()
}

/// For each entry of a section that lies in the workspace and is no listing: `PATH LEVEL`, then how it changed.
fn entries(ws: &Workspace, section: &str) -> Vec<String> {
    let (report, mut lines) = (json_report(ws), Vec::new());
    for files in report[section].as_array().unwrap() {
        for entry in files["entries"].as_array().unwrap() {
            let path = entry["path"].as_str().unwrap();
            let Some(path) = path.strip_prefix(ws.root().to_str().unwrap()) else { continue };
            let words = [&files["level"], &entry["outcome"]].into_iter();
            let words = words.chain(entry["how"].as_array().into_iter().flatten());
            let words = Vec::from_iter(words.filter_map(Value::as_str)).join(" ");
            if entry["directory"] == false || section != "read" {
                lines.push(format!("{} {words}", path.trim_start_matches("/work/")));
            }
        }
    }
    lines.sort();
    lines
}

#[test]
fn every_kind_of_change_is_listed_once_in_a_mount_and_in_a_run() {
    let script = "cd confidential; echo a >new; echo b >>new; echo c >>appended; truncate -s 1 cut
        mv old moved; rm gone; ln target link; ln -s file symlink; chmod 600 mode; mkdir dir
        echo d >lock; mv lock replaced; touch dated; ! rmdir full; cat file; ! echo >../public/file";
    for is_run in [false, true] {
        let ws = Workspace::new();
        for name in "appended cut old gone target mode replaced dated full/x untouched".split(' ') {
            ws.write(format!("confidential/{name}"), "text");
        }
        match is_run {
            true => ws.run(&SESSION, script).ok(),
            false => ws.mount("s").sh(script).ok(),
        };
        let expected = [
            "appended modified written",
            "cut modified truncated",
            "dated modified attributes",
            "dir created created",
            "gone removed removed",
            "link created linked",
            "lock temporary created written renamed-away",
            "mode modified mode",
            "moved created renamed-here",
            "new created created written",
            "old removed renamed-away",
            "replaced modified renamed-here",
            "symlink created created",
        ];
        let expected =
            expected.map(|it| format!("confidential/{}", it.replacen(' ', " CONFIDENTIAL ", 1)));
        assert_eq!(entries(&ws, "changed"), expected);
        assert_eq!(entries(&ws, "read"), ["confidential/file CONFIDENTIAL"]);
        assert_eq!(json_report(&ws)["refusals"][0]["reason"], "write-down");
    }
}

#[test]
fn reads_from_the_kernels_cache_mappings_and_programs_are_all_counted() {
    let ws = Workspace::new();
    ws.sh("cp /bin/true work/public/program; head -c 4096 /dev/zero >work/public/mapped").ok();
    let mount = ws.mount("s");
    mount.sh("for n in 1 2 3 4 5; do cat public/file; done; public/program").ok();
    let file = File::options().read(true).write(true).open(mount.path("public/mapped")).unwrap();
    let mut mapping = Mapping::new(&file, 4096).unwrap();
    assert!(entries(&ws, "changed").is_empty());
    mapping.store(0, b"x").unwrap();
    mapping.sync().unwrap();

    let read = ["file", "mapped", "program"].map(|name| format!("public/{name} PUBLIC"));
    assert_eq!(entries(&ws, "read"), read);
    assert_eq!(entries(&ws, "changed"), ["public/mapped PUBLIC modified written"]);
    let report = json_report(&ws);
    let all = report["read"][0]["entries"].as_array().unwrap();
    let file = all.iter().find(|it| it["path"].as_str().unwrap().ends_with("public/file"));
    assert_eq!(file.unwrap()["count"], 5);
}

#[test]
fn an_open_file_is_recorded_again_when_it_is_moved_or_reclassified() {
    let ws = Workspace::new();
    let mount = ws.mount("s");
    let file = File::open(mount.path("public/file")).unwrap();
    let reread = || {
        let mut start = [0; 3];
        file.read_exact_at(&mut start, 0).map(|()| start).unwrap()
    };
    reread();
    ws.extend_policy("    $WORK/public/file: INTERNAL\n");
    ws.ok(&["reload"]);
    reread();
    fs::rename(ws.real("public/file"), ws.real("restricted/moved")).unwrap();
    fs::write(ws.real("restricted/moved"), "new contents").unwrap();
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
    assert_eq!((&reread(), mount.taint()), (b"new", Level::Restricted));
    let expected = ["public/file INTERNAL", "public/file PUBLIC", "restricted/moved RESTRICTED"];
    assert_eq!(entries(&ws, "read"), expected);

    let mut log = File::create(mount.path("restricted/log")).unwrap();
    log.write_all(b"a").unwrap();
    fs::rename(ws.real("restricted/log"), ws.real("restricted/log.1")).unwrap();
    log.write_all(b"b").unwrap();
    assert_eq!(entries(&ws, "changed")[1], "restricted/log.1 RESTRICTED modified written");
}

#[test]
fn private_and_held_changes_and_streams_are_told_apart() {
    let ws = Workspace::new();
    ws.sh("cd work/internal; git init -q; mkdir ~/.cache; echo old >~/.cache/tool").ok();
    let script = "cat; echo new >>~/.cache/tool; echo x >internal/.git/hooks/pre-push";
    let (input, output) = (ws.path("internal/file"), ws.path("confidential/out"));
    let mut run = ws.run_command(&SESSION, script);
    run.stdin(File::open(input).unwrap()).stdout(File::create(output).unwrap());
    assert!(run.status().unwrap().success());

    assert_eq!(entries(&ws, "changed"), ["confidential/out CONFIDENTIAL modified written"]);
    assert_eq!(entries(&ws, "read"), ["/home/.cache/tool INTERNAL", "internal/file INTERNAL"]);
    assert_eq!(entries(&ws, "private_changed"), ["/home/.cache/tool INTERNAL modified written"]);
    let hook = ws.path("internal/.git/hooks/pre-push");
    assert_eq!(
        entries(&ws, "held"),
        ["internal/.git/hooks/pre-push INTERNAL created created written"]
    );
    assert_eq!(json_report(&ws)["awaiting_apply"], json!([hook]));

    ws.ok(&["diff", "--session", "s"]);
    ws.ok(&["apply", "--session", "s", hook.to_str().unwrap()]);
    let report = json_report(&ws);
    assert_eq!((&report["awaiting_apply"], &report["applied"]), (&json!([]), &json!([hook])));
}

#[test]
fn the_record_outlives_a_kill_and_a_reset() {
    let ws = Workspace::new();
    let mut run = ws.run_command(&SESSION, "cat restricted/file; read line").background();
    run.hear();
    ws.kill_server("s");
    run.finish();
    assert_eq!(entries(&ws, "read"), ["restricted/file RESTRICTED"]);
    ws.reset("s");
    ws.run(&SESSION, "cat public/file").ok();
    assert_eq!(entries(&ws, "read"), ["public/file PUBLIC", "restricted/file RESTRICTED"]);
    assert!(within(Duration::from_secs(30), || json_report(&ws)["notes"] == json!([])));
    let text = report(&ws, &[]);
    for part in ["Verified", "to RESTRICTED: ", "to PUBLIC: reset"] {
        assert_contains(&text, part);
    }
}

#[test]
fn an_edited_or_deleted_record_is_reported_and_no_run_can_read_it() {
    let mut ws = Workspace::new();
    ws.set_env("TAINTFS_IDLE_SECONDS", "0");
    let dir = ws.state().join("sessions/s");
    let script = format!("cat internal/file; ! cat {}/activity*; ! taintfs report", dir.display());
    assert_eq!(ws.run(&SESSION, &script).ok(), "INTERNAL data\n");
    ws.await_server_exit("s");
    assert_eq!(json_report(&ws)["intact"], true);

    let segment = dir.join("activity-000000000001.jsonl");
    let stored = fs::read_to_string(&segment).unwrap();
    assert!(!stored.contains("INTERNAL data"));
    fs::write(&segment, stored.replace("\"file\"", "\"life\"")).unwrap();
    let outcome = ws.taintfs(&["report", "--session", "s"]).outcome();
    assert_eq!(outcome.code, Some(1));
    assert_contains(&outcome.stdout, "DAMAGED: the activity record");

    for name in names(&dir).iter().filter(|name| name.starts_with("activity")) {
        fs::remove_file(dir.join(name)).unwrap();
    }
    assert_contains(&report(&ws, &[]), "has no activity record");
}

#[test]
fn since_leaves_out_what_is_older() {
    let ws = Workspace::new();
    ws.run(&SESSION, "cat internal/file; ! echo >public/file; echo >internal/kept").ok();
    let start = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 1).unwrap();
    // The record's clock may be a tick behind.
    eventually("a second has passed", || {
        jiff::Timestamp::now() > start + jiff::SignedDuration::from_millis(50)
    });
    ws.run(&SESSION, "rm internal/kept; cat confidential/file").ok();
    // Sealing adds up the uses of a name at one taint.
    assert!(within(Duration::from_secs(30), || json_report(&ws)["notes"] == json!([])));
    let (all, recent) =
        (report(&ws, &["--since", "2h"]), report(&ws, &["--since", &start.to_string()]));
    for (name, is_recent) in
        [("internal/file", false), ("public/file", false), ("confidential/file", true)]
    {
        assert_eq!((all.contains(name), recent.contains(name)), (true, is_recent), "{name}");
    }
    assert!(recent.contains("internal/kept") && !all.contains("internal/kept"), "{recent}{all}");
    assert_contains(&ws.fails(&["report", "--since", "soon"]), "2027-01-04");
}

#[test]
fn hostile_names_stay_text() {
    let ws = Workspace::new();
    let name = b"<script>&\"'\x1b[2J\n\xe2\x80\xae\xff<img src=x>";
    let path = std::path::Path::new("confidential").join(OsStr::from_bytes(name));
    ws.write(&path, "");
    let mount = ws.mount("s");
    mount.read(&path);
    mount.write(&path, "changed");
    assert_contains(&report(&ws, &[]), r#"<script>&"'\u{1b}[2J\n\u{202e}\xff<img src=x>"#);
    let page = report(&ws, &["--html", "-"]);
    assert_contains(
        &page,
        r"&lt;script&gt;&amp;&quot;&apos;\u{1b}[2J\n\u{202e}\xff&lt;img src=x&gt;",
    );
    assert_contains(&page, "default-src 'none'");
    for part in ["<script", "<img", "\x1b", "\u{202e}", "href=", "url(", "style="] {
        assert!(!page.contains(part), "{part}");
    }
}

#[test]
fn a_page_names_nothing_of_another_client_and_follows_no_symlink() {
    for compartments in ["", "taintfs: {compartments: [\"~/clients/*\"]}"] {
        let ws = Workspace::new();
        ws.write_policy(&format!(
            "filesystem: {{paths: {{\"~/clients\": CONFIDENTIAL}}}}\n{compartments}"
        ));
        let project = ws.home().join("clients/acme/app");
        ws.write(project.join("plan"), "");
        ws.write(project.join(".env"), "KEY=secret");
        ws.write(ws.home().join("clients/globex/merger"), "");
        let in_project = |args: &[&str]| ws.taintfs(args).current_dir(&project).outcome();
        let script = "cat plan .env; echo A=1 >.env; ! echo >~/clients/globex/merger; ln -s plan planted.html";
        in_project(&["enter", "--", "sh", "-ec", script]).ok();
        assert_contains(&in_project(&["report"]).ok(), "globex");

        in_project(&["report", "--html", "page.html"]).ok();
        let page = ws.read(project.join("page.html"));
        assert_contains(&page, ">plan<");
        // The session had only a placeholder.
        assert!(!page.contains(".env") && !page.contains("badge restricted"));
        assert_contains(&in_project(&["report", "--json"]).ok(), "\"held\":[]");
        assert_contains(&page, "<i>(a file)</i>");
        assert!(!page.contains("globex") && !page.contains(ws.root().to_str().unwrap()));
        assert_contains(&in_project(&["report", "--html", "planted.html"]).fails(), "symlink");
        assert_eq!(ws.read(project.join("plan")), "");
    }
}

#[test]
fn a_file_is_listed_although_its_name_was_also_a_directorys() {
    let ws = Workspace::new();
    ws.write("internal/seen", "");
    let script = "cd internal; cat file seen; echo >>file; mkdir made; rmdir made; echo >made
        rm seen; mkdir seen; ls seen";
    ws.run(&SESSION, script).ok();
    assert_eq!(entries(&ws, "read"), ["internal/file INTERNAL", "internal/seen INTERNAL"]);
    let text = report(&ws, &[]);
    assert_contains(&text, "internal/made");
    assert_eq!(text.matches("internal/seen").count(), 2, "{text}");
}

#[test]
fn a_lasting_change_is_not_taken_for_a_temporary_file() {
    let ws = Workspace::new();
    ws.write("internal/src/edited", "");
    let script = "cd internal; flash() { mkdir t; touch t/$1; rm -r t; }
        flash edited; mv src t; echo >>t/edited; mv t src; flash edited
        mkdir t; echo >t/added; mv t new; flash added
        touch lock owners; rm lock owners
        exec 3>unlinked; rm unlinked; echo >&3";
    ws.run(&SESSION, script).ok();
    ws.write("internal/owners", "the owner's work");
    ws.run(&SESSION, "rm internal/owners").ok();
    let text = report(&ws, &[]);
    for name in ["t/edited", "t/added", "internal/owners"] {
        assert_contains(&text, name);
    }
    assert!(!text.contains("internal/lock") && !text.contains("unlinked"), "{text}");
}

#[test]
fn a_page_is_a_new_private_file_in_the_directory_that_was_named() {
    let ws = Workspace::new();
    ws.run(&SESSION, "cat confidential/file").ok();
    let save = |name| {
        ws.taintfs(&["report", "--session", "s", "--html", name]).current_dir(ws.work()).outcome()
    };
    symlink("../public", ws.path("confidential/out")).unwrap();
    assert_contains(&save("confidential/out/page").fails(), "symlink");
    assert_eq!(names(ws.path("public")), ["file"]);

    fs::hard_link(ws.path("public/file"), ws.path("confidential/page")).unwrap();
    save("confidential/page").ok();
    assert_eq!(ws.read("public/file"), "PUBLIC data\n");
    assert_contains(&ws.read("confidential/page"), "confidential/file");
    assert_eq!(ws.path("confidential/page").metadata().unwrap().mode() & 0o777, 0o600);
    assert_contains(&save("confidential").fails(), "not a regular file");
}
