//! What `/proc` says about another process.

/// Whether a signal such as `SIGSTOP` has stopped the process.
pub fn is_stopped(pid: u32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
    status.lines().any(|line| line.starts_with("State:") && line.ends_with("(stopped)"))
}
