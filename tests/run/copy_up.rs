//! When and how a run gets its own copy of a file in a private place.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::common::*;
use crate::python;

/// Kibibytes on disk in the session's directory, without the activity record's preallocated journal.
fn stored(ws: &Workspace) -> u64 {
    ws.sh("du -sk --exclude='*.journal' state/sessions/agent | cut -f1")
        .ok()
        .trim()
        .parse()
        .unwrap()
}

fn has_open(server: u32, file: &Path) -> bool {
    let mut descriptors = fs::read_dir(format!("/proc/{server}/fd")).unwrap().flatten();
    descriptors.any(|fd| fs::read_link(fd.path()).is_ok_and(|target| target == file))
}

#[test]
fn opening_copies_nothing_and_the_first_write_keeps_the_holes() {
    let ws = Workspace::new();
    ws.sh("mkdir ~/.cache; cd ~/.cache; head -c 4M /dev/urandom > f; truncate -s 200M f; echo end >> f").ok();
    let sum = ws.sh("cksum < ~/.cache/f").ok();
    let inside = |script| ws.run(&["--session", "agent"], script).ok();
    inside("exec 3<> ~/.cache/f 4>> ~/.cache/f; head -c 1 <&3 > /dev/null");
    assert!(stored(&ws) < 1024);
    let script =
        "exec 3< ~/.cache/f; echo more >> ~/.cache/f; tail -c 9 <&3; head -c -5 ~/.cache/f | cksum";
    assert_eq!(inside(script), format!("end\nmore\n{sum}"));
    assert!(stored(&ws) < 8 * 1024);
    assert_eq!(ws.sh("cksum < ~/.cache/f").ok(), sum);
}

#[test]
fn every_kind_of_change_through_an_open_descriptor_goes_to_the_copy() {
    let ws = Workspace::new();
    for (change, expected) in [
        ("os.pwrite(fd, b'X', 1)", "oXiginal"),
        ("os.ftruncate(fd, 4)", "orig"),
        ("m = mmap.mmap(fd, 8); m[0:1] = b'M'; m.flush()", "Mriginal"),
        ("os.posix_fallocate(fd, 0, 9)", "original\0"),
        ("os.copy_file_range(other, fd, 2, 0, 4)", "origoral"),
        ("os.unlink(path); os.pwrite(fd, b'X', 1)", "oXiginal"),
        ("os.unlink(path); os.fchmod(fd, 0o600); os.ftruncate(fd, 4)", "orig"),
        ("os.rename(path, path + '2'); os.pwrite(fd, b'X', 1)", "oXiginal"),
    ] {
        ws.sh("mkdir -p ~/.cache; printf original > ~/.cache/f").ok();
        let program = format!(
            "import mmap, os; path = os.path.expanduser('~/.cache/f')\n\
             fd, other = os.open(path, os.O_RDWR), os.open(path, os.O_RDONLY)\n\
             {change}\nos.write(1, os.pread(other, 20, 0))"
        );
        assert_eq!(ws.run(&[], &python(&program)).ok(), expected, "{change}");
        assert_eq!(
            ws.sh("cd ~/.cache; ls; cat f; stat -c %a f").ok(),
            "f\noriginal644\n",
            "{change}"
        );
    }
}

/// The owner moves the file up and fills its end as soon as the server has it open. The run may get the
/// old bytes or a refusal, whichever step that falls in.
#[test]
fn a_file_that_moves_up_during_its_copy_is_not_released() {
    const SIZE: u64 = 64 << 20;
    let ws = Workspace::new();
    let (low, high) = (ws.home().join(".cache/big"), ws.path("confidential/big"));
    for (round, (moved, to)) in
        [(".cache/big", "big"), (".cache", "cache")].repeat(2).into_iter().enumerate()
    {
        let session = format!("agent{round}");
        ws.write(&low, vec![b'.'; SIZE as usize]);
        let script = "echo ready; read go
            (exec 3<> ~/.cache/big; printf x >&3; tail -c 6 <&3) 2>/dev/null || :; echo";
        let mut run =
            ws.run_command(&["--session", &session, "--ceiling", "internal"], script).background();
        assert_eq!(run.hear(), "ready");
        let server = ws.server(&session).unwrap();
        let file = File::options().write(true).open(&low).unwrap();
        run.say("go");
        let copy = ws.state().join(format!("sessions/{session}/private{}", low.display()));
        eventually("the copy starts", || has_open(server, &low) || copy.exists());
        fs::rename(ws.home().join(moved), high.with_file_name(to)).unwrap();
        file.write_all_at(b"secret", SIZE - 6).unwrap();
        let read = run.hear();
        assert!(["", "......"].contains(&read.as_str()), "{read}");
        assert_eq!(run.finish(), Some(0));
        ws.sh("grep -rq secret state").fails();
        ws.sh("rm -rf work/confidential/big work/confidential/cache state/sessions/*/private").ok();
    }
}
