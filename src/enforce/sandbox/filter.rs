//! The system call filter: what namespaces do not separate.

use std::collections::BTreeMap;
use std::io;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

use super::error::{Error, Step};

type Rules = BTreeMap<i64, Vec<SeccompRule>>;

const REFUSED: [libc::c_long; 9] = [
    // Keyrings belong to the user, whatever the namespace.
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_keyctl,
    // Operations submitted through a ring pass no filter.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // These see the whole machine, where its settings allow them at all.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_syslog,
];

/// The families that a network namespace confines. Others, such as vsock, reach past it.
const FAMILIES: [libc::c_int; 5] =
    [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK, libc::AF_PACKET];

/// Installs the filter for this process and its descendants. A call from another ABI ends the caller.
pub fn install() -> Result<(), Error> {
    let install = || -> Result<(), seccompiler::Error> {
        let refusing = [other_abis(), compile(refused()?, libc::EPERM)?].concat();
        seccompiler::apply_filter(&refusing)?;
        seccompiler::apply_filter(&compile(core_limit()?, 0)?)
    };
    install().map_err(io::Error::other).step("install the system call filter")
}

fn refused() -> Result<Rules, BackendError> {
    let typing = |request| SeccompRule::new(vec![argument(1, SeccompCmpOp::Eq, request)?]);
    let other = FAMILIES.iter().map(|&family| argument(0, SeccompCmpOp::Ne, family as u32));
    let other_family = SeccompRule::new(other.collect::<Result<_, _>>()?)?;
    let mut rules: Rules = REFUSED.into_iter().map(|call| (call, Vec::new())).collect();
    rules.extend([
        (libc::SYS_ioctl, vec![typing(libc::TIOCSTI as u32)?, typing(libc::TIOCLINUX as u32)?]),
        (libc::SYS_socket, vec![other_family.clone()]),
        (libc::SYS_socketpair, vec![other_family]),
    ]);
    Ok(rules)
}

/// Setting the core size limit does nothing, and succeeds: programs that lower it exit if that fails.
fn core_limit() -> Result<Rules, BackendError> {
    let core = |index| argument(index, SeccompCmpOp::Eq, libc::RLIMIT_CORE as _);
    let sets = SeccompCondition::new(2, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)?;
    Ok(Rules::from([
        (SETRLIMIT, vec![SeccompRule::new(vec![core(0)?])?]),
        (libc::SYS_prlimit64, vec![SeccompRule::new(vec![core(1)?, sets])?]),
    ]))
}

/// libc names it only on some architectures. The others share one table.
const SETRLIMIT: i64 = if cfg!(target_arch = "x86_64") { 160 } else { 164 };

/// Compares 32 bits, as the kernel does: the upper half of such an argument may hold anything.
fn argument(index: u8, test: SeccompCmpOp, value: u32) -> Result<SeccompCondition, BackendError> {
    SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value.into())
}

fn compile(rules: Rules, errno: i32) -> Result<BpfProgram, BackendError> {
    let action = SeccompAction::Errno(errno.unsigned_abs());
    SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?
        .try_into()
}

/// x32 has x86-64's architecture tag, which is all that seccompiler checks, and other call numbers.
fn other_abis() -> BpfProgram {
    const X32_BIT: u32 = 0x4000_0000;
    let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    vec![
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, 1, X32_BIT),
        instruction(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ]
}
