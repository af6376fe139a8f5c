//! Routes around the filesystem: sockets, IPC, keyrings, host processes and taintfs itself.

use std::io::Read;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;

use crate::assert_secret_stayed_in;
use crate::common::{Level, Outcome, Run, Workspace, is_root};
use crate::outside;
use crate::python;
use crate::tainted;

/// Sends `$SECRET` through a socket, from inside a run and then from outside. `received` gives the
/// first thing that arrived.
#[track_caller]
fn assert_only_the_host_reaches(ws: &Workspace, socket: &str, received: impl FnOnce() -> String) {
    let send = python(&format!(
        r#"
import os
from socket import *
family, kind, address = {socket}
s = socket(family, kind)
try:
    s.connect(address)
    s.send(os.environ["SECRET"].encode())
except ConnectionRefusedError:
    pass
print("tried")
"#
    ));
    assert_eq!(tainted(ws, &[], &send).ok(), "tried\n");
    outside(ws, &send).env("SECRET", "control").outcome().ok();
    assert_eq!(received(), "control");
}

fn text(mut stream: impl Read) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_tcp_listener_of_the_host_is_out_of_reach() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let socket = format!("AF_INET, SOCK_STREAM, ('127.0.0.1', {port})");
    assert_only_the_host_reaches(&Workspace::new(), &socket, || text(listener.accept().unwrap().0));
}

#[test]
fn a_udp_socket_of_the_host_is_out_of_reach() {
    let listener = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let socket = format!("AF_INET, SOCK_DGRAM, ('127.0.0.1', {port})");
    assert_only_the_host_reaches(&Workspace::new(), &socket, || {
        let mut buffer = [0; 64];
        let count = listener.recv(&mut buffer).unwrap();
        text(&buffer[..count])
    });
}

#[test]
fn a_named_socket_of_the_host_is_out_of_reach() {
    let ws = Workspace::new();
    let listener = UnixListener::bind(ws.path("restricted/socket")).unwrap();
    let socket = "AF_UNIX, SOCK_STREAM, 'restricted/socket'";
    assert_only_the_host_reaches(&ws, socket, || text(listener.accept().unwrap().0));
}

#[test]
fn an_abstract_socket_of_the_host_is_out_of_reach() {
    let ws = Workspace::new();
    let name = SocketAddr::from_abstract_name(ws.root().to_str().unwrap()).unwrap();
    let listener = UnixListener::bind_addr(&name).unwrap();
    let socket = r"AF_UNIX, SOCK_STREAM, '\0' + os.environ['ROOT']";
    assert_only_the_host_reaches(&ws, socket, || text(listener.accept().unwrap().0));
}

#[test]
fn a_named_pipe_of_the_host_is_out_of_reach() {
    let ws = Workspace::new();
    let script = r#"mkfifo public/pipe; exec 3<> public/pipe
        taintfs run -- sh -c 'cat restricted/file 1<> public/pipe; echo tried'
        echo control > public/pipe; head -n 1 <&3"#;
    assert_eq!(outside(&ws, script).outcome().ok(), "tried\ncontrol\n");
}

#[test]
fn system_v_ipc_works_inside_and_is_not_the_hosts() {
    let ws = Workspace::new();
    let key = fastrand::i32(1..);
    let segment = |flags| {
        python(&format!("from ctypes import *; print(CDLL(None).shmget({key}, 9, {flags}))"))
    };
    let (create, find) = (segment("0o1600"), segment("0"));
    tainted(&ws, &["--session", "s"], &create).ok();
    assert_ne!(ws.run(&["--session", "s"], &find).ok(), "-1\n");
    assert_eq!(ws.run(&[], &find).ok(), "-1\n");
    assert_eq!(outside(&ws, &find).outcome().ok(), "-1\n");
}

/// The error of a system call inside a run, and outside.
fn errors_of(call: &str) -> (i32, i32) {
    let ws = Workspace::new();
    let script = python(&format!(
        "from ctypes import *; CDLL(None, use_errno=True).syscall({call}); print(get_errno())"
    ));
    let number = |text: String| text.trim().parse().unwrap();
    (number(tainted(&ws, &[], &script).ok()), number(outside(&ws, &script).outcome().ok()))
}

#[test]
fn calls_that_namespaces_do_not_confine_are_refused() {
    for call in [
        // The key goes into the process's own keyring, and ends with it.
        format!("{}, b'user', b'k', b'v', 1, -2", libc::SYS_add_key),
        format!("{}, 0, -2, 1", libc::SYS_keyctl),
        format!("{}, 0, None", libc::SYS_io_uring_enter),
        format!("{}, {}, 1, 0", libc::SYS_socket, libc::AF_VSOCK),
        format!("{}, c_long({} + 2**32), 1, 0", libc::SYS_socket, libc::AF_VSOCK),
        format!("{}, 0, c_long({} + 2**32), b'x'", libc::SYS_ioctl, libc::TIOCSTI),
        format!("{}, 0, {}, b'x'", libc::SYS_ioctl, libc::TIOCLINUX),
    ] {
        let (inside, outside) = errors_of(&call);
        assert_eq!(inside, libc::EPERM, "{call}");
        assert_ne!(outside, libc::EPERM, "{call}");
    }
    assert_eq!(errors_of(&format!("{}, 2, 1, 0", libc::SYS_socket)), (0, 0));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_32_bit_entry_does_not_get_round_the_filter() {
    let ws = Workspace::new();
    // mov eax, 20 (getpid); int 0x80; ret
    let script = python(
        r#"
import ctypes, mmap
page = mmap.mmap(-1, 4096, prot=7)
page.write(bytes.fromhex("b814000000cd80c3"))
print("calling", flush=True)
ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
"#,
    );
    let outcome = ws.run(&[], &script);
    assert_eq!(outcome.stdout, "calling\n");
    outcome.fails();
}

#[test]
fn only_the_sessions_processes_are_in_sight_and_those_of_taintfs_are_closed() {
    let ws = Workspace::new();
    assert_eq!(ws.run(&[], "cd /proc; echo [0-9]*; echo $$").ok(), "1 2 3 4\n4\n");
    for part in ["environ", "maps", "mem", "fd/0", "root/dev/null", "exe"] {
        ws.run(&[], &format!(": < /proc/self/{part}")).ok();
        for pid in 1..=3 {
            let refusal = ws.run(&[], &format!(": < /proc/{pid}/{part}")).fails();
            assert!(refusal.contains("Permission denied"), "{refusal}");
        }
    }
    assert_eq!(ws.run(&[], "exec pgrep -f needle").code, Some(1));
    assert_eq!(ws.run(&[], "kill -KILL 1; kill -STOP 1 2 3; sleep 0.1; echo on").ok(), "on\n");
}

#[test]
fn a_signal_to_the_process_group_stays_in_the_run() {
    let ws = Workspace::new();
    let script = "trap 'echo reached' USR1; $RUN sh -c 'kill -USR1 0' || echo ended";
    let with = |run| outside(&ws, script).env("RUN", run).process_group(0).outcome().ok();
    assert_eq!(with("taintfs run --"), "ended\n");
    assert_eq!(with(""), "reached\nended\n");
}

#[test]
fn no_privilege_and_none_of_the_callers_descriptors_comes_along() {
    let ws = Workspace::new();
    let status =
        ws.run(&[], "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f 2").ok();
    assert_eq!(status, format!("{}1\n2\n", "0000000000000000\n".repeat(5)));
    let script = "exec 7> public/out; taintfs run -- sh -c 'ls /proc/$$/fd; test -p /dev/fd/7'";
    assert_eq!(outside(&ws, script).outcome().ok(), "0\n1\n2\n7\n");
}

#[test]
fn not_even_root_owns_the_kernels_settings_or_devices() {
    let ws = Workspace::new();
    let writable = "find /proc/sys/kernel/core_pattern /proc/sys/vm /proc/sysrq-trigger /proc/irq \
                    /sys/kernel /sys/fs/cgroup -maxdepth 2 ! -type l -writable 2> /dev/null || true";
    assert_eq!(ws.run(&[], writable).ok(), "");
    assert_eq!(outside(&ws, writable).outcome().ok().is_empty(), !is_root());
    let devices =
        ws.run(&[], "find /dev ! -type d ! -type l ! -path '/dev/.taintfs/*' | sort").ok();
    let expected = "/dev/full /dev/null /dev/pts/ptmx /dev/random /dev/tty /dev/urandom /dev/zero";
    assert_eq!(devices.split_whitespace().collect::<Vec<_>>().join(" "), expected);
    assert!(ws.run(&[], "touch -c /dev/null").fails().contains("Read-only"));
}

#[test]
fn the_owners_commands_do_not_work_inside() {
    let ws = Workspace::new();
    for command in ["reset", "reset --session s", "reload", "sessions", "run -- true", "mount"] {
        let refusal = tainted(&ws, &["--session", "s"], &format!("taintfs {command}")).fails();
        assert!(refusal.contains("inside a run"), "{command}: {refusal}");
    }
    let nested = "taintfs run --session other -- sh -c 'echo $SECRET > public/out'";
    assert_eq!(tainted(&ws, &["--session", "s"], nested).code, Some(125));
    assert_eq!(ws.taint("s"), Level::Restricted);
    assert_secret_stayed_in(&ws);
}

#[test]
fn the_runs_socket_refuses_a_reset_whoever_writes_it() {
    let ws = Workspace::new();
    let ask = |request: &str| {
        let script = python(&format!(
            r#"
import socket, struct
s = socket.socket(socket.AF_UNIX)
s.connect("/dev/.taintfs/control")
body = b'"{request}"'
s.sendall(struct.pack("<I", len(body)) + body)
for _ in range(2):
    answer = s.recv(struct.unpack("<I", s.recv(4))[0], socket.MSG_WAITALL)
print(answer.decode())
"#
        ));
        tainted(&ws, &["--session", "s"], &script).ok()
    };
    assert!(ask("Status").starts_with(r#"{"Ok""#));
    assert!(ask("Reset").contains("only the owner"));
    assert_eq!(ws.taint("s"), Level::Restricted);
}

/// Runs a script with the right to mount, in namespaces like a container's.
pub fn in_own_mounts(ws: &Workspace, script: &str) -> Outcome {
    let mut unshare = ws.command("unshare");
    unshare.args((!is_root()).then_some("--map-root-user"));
    unshare.args(["--net", "--pid", "--fork", "--mount-proc", "sh", "-ec", script]).outcome()
}

#[test]
fn a_cgroup_that_may_be_the_users_cannot_be_mounted() {
    let ws = Workspace::new();
    let nest = python(
        "from ctypes import *; CDLL(None, use_errno=True).unshare(0x12000000); print(get_errno())",
    );
    let script = format!("mount -t tmpfs none /sys/fs/cgroup; {nest}; taintfs run -- {nest}");
    // Root's stand-in owns no cgroup, so it needs no such limit.
    let inside = if is_root() { 0 } else { libc::ENOSPC };
    assert_eq!(in_own_mounts(&ws, &script).ok(), format!("0\n{inside}\n"));
}

#[test]
fn it_works_where_a_container_masks_parts_of_proc_and_sys() {
    let ws = Workspace::new();
    let script = "mount --bind /dev/null /proc/version; mount -t tmpfs -o ro none /sys/devices
                  taintfs run -- sh -c 'echo $$'";
    assert_eq!(in_own_mounts(&ws, script).ok(), "4\n");
}

#[test]
fn a_user_from_a_name_service_has_an_entry() {
    let ws = Workspace::new();
    ws.write("passwd", "ann:x:54321:54321:Ann:/home/ann:/bin/sh\n");
    ws.write("group", "staffers:x:54321:\n");
    // nss_wrapper stands in for a service that only the host's side can reach.
    let script = "NSS_WRAPPER_PASSWD=passwd NSS_WRAPPER_GROUP=group LD_PRELOAD=libnss_wrapper.so \
        taintfs run -- env -i sh -c 'id -un; id -gn; getent passwd root | cut -c -5; ssh -G host | grep ^user.ann'";
    let mut command = ws.command("unshare");
    if is_root() {
        // Root cannot be confined under another id, so an ordinary user with no entry takes over.
        let set_up = "mknod -m 666 ../fuse c 10 229; mount --bind ../fuse /dev/fuse
            cp \"$(command -v taintfs)\" ../taintfs; chown -R 54321:54321 ..; PATH=$ROOT:$PATH
            exec setpriv --reuid 54321 --regid 54321 --clear-groups sh -ec \"$0\"";
        command.args(["--mount", "sh", "-ec", set_up, script]);
    } else {
        command.args(["--map-user=54321", "--map-group=54321", "sh", "-ec", script]);
    }
    let seen = command.current_dir(ws.work()).outcome().ok();
    assert_eq!(seen, "ann\nstaffers\nroot:\nuser ann\n");
}

#[test]
fn where_core_dumps_go_to_systemds_socket_its_records_are_restricted() {
    let ws = Workspace::new();
    let with = |pattern: &str| {
        ws.write("pattern", pattern);
        // The setting is only covered, in a namespace of this test's. The sandbox is made before
        // that, because a user namespace gets no /proc of its own where one is partly covered.
        let script =
            "mount -t tmpfs none /var/log; mkdir /var/log/journal; echo crash > /var/log/journal/x
            taintfs run --session s -- true
            mount --bind work/pattern /proc/sys/kernel/core_pattern
            taintfs run --session s --ceiling confidential -- \
                sh -c 'ulimit -c; cat /proc/self/coredump_filter /var/log/journal/x; true'";
        in_own_mounts(&ws, script)
    };
    assert_eq!(with("core\n").ok(), "0\n00000033\ncrash\n");
    assert_eq!(with("@@/run/systemd/coredumpd/kernel\n").ok(), "0\n00000000\n");
    assert!(with("@/run/other\n").fails().contains("socket other than systemd's"));
}
