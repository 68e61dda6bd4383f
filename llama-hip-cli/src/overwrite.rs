//! What to say when a model's file is written to while it is mapped into memory, as `cp` over it does.

/// From here on, touching a page that its file has lost ends the program with a message and status 1.
#[cfg(unix)]
#[allow(unsafe_code, reason = "a fault's handler has no safe wrapper")]
pub fn explain_lost_pages() {
    use std::sync::atomic::{AtomicBool, Ordering};

    extern "C" fn handle(_: libc::c_int) {
        static IS_REPORTED: AtomicBool = AtomicBool::new(false);
        // Every computing thread faults at once. The others return, and fault again until the end.
        if IS_REPORTED.swap(true, Ordering::Relaxed) {
            return;
        }
        let cause = "bus error: the model's file was overwritten while in use, or cannot be read";
        let fix = "replace a model by moving the new file over it, or load it with --no-mmap; then start again";
        for text in ["\nerror: ", cause, "\nfix: ", fix, "\n"] {
            // SAFETY: `write` is async-signal-safe, and the pointer and length are a static string's.
            unsafe { libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len()) };
        }
        // SAFETY: `_exit` is async-signal-safe, and runs no destructor.
        unsafe { libc::_exit(1) }
    }

    let handler: extern "C" fn(libc::c_int) = handle;
    // SAFETY: the handler has the signature that `signal` expects, and is async-signal-safe.
    unsafe { libc::signal(libc::SIGBUS, handler as libc::sighandler_t) };
}

/// Windows lets nobody shorten a mapped file.
#[cfg(not(unix))]
pub fn explain_lost_pages() {}
