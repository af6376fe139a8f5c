//! Descriptors that this process was started with.

/// Closes all but the standard three. Call it before anything else has opened one.
pub fn close_all_but_standard() {
    // SAFETY: nothing in this process owns a descriptor above 2 yet, so none is left dangling.
    unsafe { libc::syscall(libc::SYS_close_range, 3_u32, u32::MAX, 0_u32) };
}
