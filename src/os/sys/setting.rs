//! Kernel settings, by their `sysctl` names.

/// `None` where the kernel has no such setting.
pub fn number(name: &str) -> Option<u64> {
    let path = format!("/proc/sys/{}", name.replace('.', "/"));
    std::fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// The command that changes a setting, for use in a message.
pub fn command(name: &str, value: u64) -> String {
    format!("`sudo sysctl {name}={value}`, and the same setting in /etc/sysctl.d to keep it")
}

/// Where core dumps go. A kernel without them has no such setting.
pub fn core_pattern() -> Vec<u8> {
    std::fs::read("/proc/sys/kernel/core_pattern").unwrap_or_default()
}
