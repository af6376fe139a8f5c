//! The allocator.

/// Gives freed memory back to the kernel.
pub fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: malloc_trim may be called at any time from any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Sets glibc's allocator up for a server. Call it before any thread starts.
///
/// A fixed `M_MMAP_THRESHOLD` has each large block mapped, so that it costs nothing until it is used.
/// Otherwise glibc raises the threshold once a large policy has been loaded. There is one arena, because
/// [`trim`] leaves the free top of every other.
pub fn configure() {
    #[cfg(target_env = "gnu")]
    for (setting, value) in [
        (libc::M_MMAP_THRESHOLD, 4 << 20),
        (libc::M_TRIM_THRESHOLD, 4 << 20),
        (libc::M_ARENA_MAX, 1),
    ] {
        // SAFETY: mallopt only stores the number.
        unsafe { libc::mallopt(setting, value) };
    }
}
