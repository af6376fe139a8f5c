//! What a signal does to this process.

use nix::sys::signal::{SigHandler, Signal, signal};

pub fn ignore(which: Signal) {
    // SAFETY: no handler is installed, so no code runs in signal context.
    let _ = unsafe { signal(which, SigHandler::SigIgn) };
}

pub fn restore_default(which: Signal) {
    // SAFETY: as above.
    let _ = unsafe { signal(which, SigHandler::SigDfl) };
}
