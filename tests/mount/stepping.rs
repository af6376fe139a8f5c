//! A server that a test can stop at each of its file system calls, so that a race is tried at every point
//! instead of by luck. The server inherits a seccomp filter that reports those calls to the test.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io, mem, thread};

use rustix::event::{PollFd, PollFlags, poll};

use crate::common::*;

const CALLS: &[libc::c_long] = &[
    libc::SYS_statx,
    libc::SYS_readlinkat,
    libc::SYS_openat,
    libc::SYS_openat2,
    libc::SYS_getdents64,
    libc::SYS_getxattr,
    libc::SYS_fgetxattr,
    libc::SYS_listxattr,
    libc::SYS_flistxattr,
    libc::SYS_pread64,
    libc::SYS_preadv2,
    libc::SYS_pwrite64,
    libc::SYS_pwritev2,
    libc::SYS_flock,
    libc::SYS_fsync,
    libc::SYS_fdatasync,
    // The server's answers and notifications to the kernel.
    libc::SYS_writev,
];

/// Filters the calling thread and all that it starts, and gives the descriptor that reports their calls.
fn install_filter() -> OwnedFd {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let instruction = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    // The call's number is the first word of the filter's input.
    let mut code = vec![instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for &call in CALLS {
        code.push(instruction(BPF_JMP | BPF_JEQ, 1, call as u32));
        code.push(instruction(BPF_RET, 0, libc::SECCOMP_RET_USER_NOTIF));
    }
    code.push(instruction(BPF_RET, 0, libc::SECCOMP_RET_ALLOW));
    let program = libc::sock_fprog { len: code.len() as u16, filter: code.as_mut_ptr() };
    let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
    // SAFETY: `program` and its code outlive the call, which returns a new descriptor.
    unsafe {
        let fd = libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program);
        assert!(fd >= 0, "no seccomp listener: {}", io::Error::last_os_error());
        OwnedFd::from_raw_fd(fd as i32)
    }
}

/// A system call that waits until this is dropped.
pub struct StoppedCall {
    listener: Arc<OwnedFd>,
    id: u64,
    thread: u32,
}

impl StoppedCall {
    /// `None` if the caller has gone in the meantime.
    fn receive(listener: &Arc<OwnedFd>) -> Option<Self> {
        // SAFETY: the structure holds only integers, and the kernel requires it to be zeroed.
        unsafe {
            let mut call: libc::seccomp_notif = mem::zeroed();
            let result =
                libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call);
            (result == 0).then(|| Self {
                listener: Arc::clone(listener),
                id: call.id,
                thread: call.pid,
            })
        }
    }

    /// The thread that follows inotify's events makes calls at any time, which would shift the points.
    fn is_in_background(&self) -> bool {
        fs::read(format!("/proc/{}/comm", self.thread)).is_ok_and(|name| name == b"coherence\n")
    }
}

impl Drop for StoppedCall {
    fn drop(&mut self) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let answer = libc::seccomp_notif_resp { id: self.id, val: 0, error: 0, flags };
        // SAFETY: the kernel only reads `answer`.
        unsafe { libc::ioctl(self.listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &answer) };
    }
}

pub struct SteppedMount<'w> {
    pub m: Mount<'w>,
    /// Where stopped calls go. Without one they go on at once.
    observer: Arc<Mutex<Option<Sender<StoppedCall>>>>,
}

impl<'w> SteppedMount<'w> {
    /// Needs [`with_right_to_mount`].
    pub fn new(ws: &'w Workspace, flags: &[&str]) -> Self {
        let observer = Arc::<Mutex<Option<Sender<_>>>>::default();
        let (to_supervisor, from_filtered) = mpsc::channel();
        let shared = Arc::clone(&observer);
        thread::spawn(move || {
            let listener = Arc::new(from_filtered.recv().unwrap());
            let mut ready = [PollFd::new(&listener, PollFlags::IN)];
            // It hangs up when the last filtered process has gone.
            while poll(&mut ready, None).is_err() || !ready[0].revents().contains(PollFlags::HUP) {
                if let Some(call) = StoppedCall::receive(&listener)
                    && let Some(observer) = &*shared.lock().unwrap()
                    && !call.is_in_background()
                {
                    let _ = observer.send(call);
                }
            }
        });
        let mount = || {
            to_supervisor.send(install_filter()).unwrap();
            ws.mount_with("agent", flags)
        };
        Self { m: thread::scope(|scope| scope.spawn(mount).join().unwrap()), observer }
    }

    /// Runs `operation`, and hands `each` the server's calls in the meantime.
    pub fn step_through<T: Send>(
        &self,
        operation: impl FnOnce() -> T + Send,
        mut each: impl FnMut(StoppedCall),
    ) -> T {
        let (sender, calls) = mpsc::channel();
        *self.observer.lock().unwrap() = Some(sender);
        thread::scope(|scope| {
            let operation = scope.spawn(|| {
                let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(operation));
                *self.observer.lock().unwrap() = None;
                result.unwrap()
            });
            calls.into_iter().for_each(&mut each);
            operation.join().unwrap()
        })
    }

    /// Runs `operation`, with `interference` just before the server's call number `point`. Gives `None` if the
    /// operation took fewer calls. The interference must not wait for the server.
    pub fn interleave<T: Send>(
        &self,
        point: usize,
        operation: impl FnOnce() -> T + Send,
        interference: impl FnOnce(),
    ) -> Option<T> {
        let (mut points, mut interference) = (0.., Some(interference));
        let result = self.step_through(operation, |_call| {
            if let Some(interference) = interference.take_if(|_| points.next() == Some(point)) {
                interference();
            }
        });
        interference.is_none().then_some(result)
    }

    /// The same for a second request, which may have to wait for the first. It gets a head start on the stopped call.
    pub fn overlap(
        &self,
        point: usize,
        first: impl FnOnce() + Send,
        second: impl FnOnce() + Send,
    ) -> Option<()> {
        let (mut points, mut second) = (0.., Some(second));
        thread::scope(|scope| {
            self.step_through(first, |call| {
                if let Some(second) = second.take_if(|_| points.next() == Some(point)) {
                    let second = scope.spawn(second);
                    scope.spawn(move || {
                        within(Duration::from_millis(50), || second.is_finished());
                        drop(call);
                    });
                }
            });
        });
        second.is_none().then_some(())
    }
}

/// Calls `trial` with a new name and each point in turn, until it gives `None`, and returns the results. A request
/// that the kernel sends by itself, such as RELEASE, can shift the points of a trial, so there are three passes.
pub fn at_every_point<T>(mut trial: impl FnMut(&str, usize) -> Option<T>) -> Vec<T> {
    let mut results = Vec::new();
    for pass in ["a", "b", "c"] {
        results.extend((0..).map_while(|point| trial(&format!("{pass}{point}"), point)));
    }
    assert!(results.len() >= 6, "the server was stopped at only {} points", results.len());
    results
}
