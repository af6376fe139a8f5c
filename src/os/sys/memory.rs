//! The allocator.

/// Gives freed memory back to the kernel.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: malloc_trim may be called at any time from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Fixes `M_MMAP_THRESHOLD`, so that each large block is mapped and costs nothing until it is used.
/// Otherwise glibc raises the threshold once a large policy has been loaded.
pub fn map_large_blocks() {
    #[cfg(target_env = "gnu")]
    for setting in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: mallopt only stores the number.
        unsafe { libc::mallopt(setting, 4 << 20) };
    }
}
