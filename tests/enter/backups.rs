//! Backups of credentials that lie where a run cannot hide them.

use taintfs::load::config::defaults;

use crate::common::{Run, eventually};
use crate::settings_secrets::{assert_only_kept, start};
use crate::{APP, Home};

const BELOW_RESTRICTED: [&str; 3] = ["run", "--ceiling", "confidential"];

/// A home whose `.netrc`, `.aws` and `.ssh` lead into `notes`.
fn with_linked_stores() -> Home {
    let home = Home::new();
    ["netrc", "aws/a", "ssh/a"].iter().for_each(|it| home.write(&format!("notes/{it}"), "MARK\n"));
    home.outside("", "for it in netrc aws ssh; do rm -rf .$it; ln -s notes/$it .$it; done").ok();
    home
}

#[test]
fn no_store_has_a_backup_that_a_run_can_read() {
    let home = Home::new();
    let stores = defaults::credential_stores().map(|key| key.trim_start_matches("~/"));
    let mut script = String::from("cd; cat notes/cluster.md");
    for store in stores.chain(["notes/cluster"]) {
        home.write(&format!("{store}.bak"), "MARK\n");
        script += &format!("; cat '{store}.bak' || true");
    }
    home.write("notes/cluster.md", "kept\n");
    let mut run = start(&home, &BELOW_RESTRICTED, &script);
    assert_only_kept(&run.env("KUBECONFIG", home.path("notes/cluster")).outcome().ok(), 1);
}

#[test]
fn a_copy_beside_a_linked_store_has_its_level_and_other_files_do_not() {
    let copies = ["netrc~", "netrc.bak.2", "aws-2025-01-31/credentials", "ssh.tar.gz"];
    let others = ["netrc.md", "ssh-copy-id", "aws-backup.sh", "aws-backup-notes/a"];
    let home = with_linked_stores();
    copies.iter().for_each(|file| home.write(&format!("notes/{file}"), "MARK\n"));
    others.iter().for_each(|file| home.write(&format!("notes/{file}"), "kept\n"));
    // A placeholder beside them, which lets a run hide names there, changes nothing.
    home.write("notes/npmrc", "_authToken=MARK\n");
    home.outside("", "ln -sf notes/npmrc .npmrc").ok();
    let script = format!(
        "cd ~/notes; cat {}; cat {} || true; mv netrc~ moved && cat moved || true",
        others.join(" "),
        copies.join(" ")
    );
    assert_only_kept(&start(&home, &BELOW_RESTRICTED, &script).outcome().ok(), others.len());
    assert_eq!(home.read("notes/netrc~"), "MARK\n");

    home.write("notes/out", "");
    let script = "cd ~/notes; cat netrc~; cat netrc~ >>out || true";
    assert_eq!(start(&home, &["run"], script).outcome().ok(), "MARK\n");
    assert_eq!(home.read("notes/out"), "");
}

#[test]
fn an_editors_backup_that_is_made_during_a_run_has_the_level_too() {
    let home = with_linked_stores();
    let script = "touch started; for _ in $(seq 600); do test -e ~/notes/done || sleep 0.05; done
                  cd ~/notes; cat done; cat netrc~ .netrc.swp '#netrc#' || true";
    std::thread::scope(|scope| {
        let run = scope.spawn(|| start(&home, &BELOW_RESTRICTED, script).outcome());
        eventually("the run starts", || home.exists(&format!("{APP}/started")));
        for file in ["netrc~", ".netrc.swp", "#netrc#"] {
            home.write(&format!("notes/{file}"), "MARK\n");
        }
        home.outside("notes", "echo kept >draft; mv draft done").ok();
        assert_only_kept(&run.join().unwrap().ok(), 1);
    });
}

#[test]
fn linked_settings_are_really_edited_unless_a_backup_has_a_credential() {
    for (backup, text, is_real) in [
        ("rc~", "_authToken=MARK\n", false),
        ("rc.backup", "_authToken=MARK\n", false),
        (".rc.swp", "b0VIM\0\0tag=x\0_authToken=MARK\0", false),
        ("rc~", "tag=kept\n", true),
    ] {
        let home = Home::new();
        home.write("dotfiles/rc", "tag=kept\n");
        home.write(&format!("dotfiles/{backup}"), text);
        home.outside("", "mkdir -p .config/pnpm; ln -s ~/dotfiles/rc .config/pnpm/rc").ok();
        let script = format!("cat rc; cat {backup} || true; echo a=b >>rc");
        let seen = home.taintfs("dotfiles", &["run", "--", "sh", "-ec", &script]).outcome().ok();
        assert_only_kept(&seen, 1 + usize::from(is_real));
        assert_eq!(home.read("dotfiles/rc") != "tag=kept\n", is_real, "{backup}");
    }
}
