//! Ctrl-C stops the work in hand. With none, or pressed a second time, it ends the program.

use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use llama_hip::Cancel;

type Stop = Box<dyn FnOnce() + Send>;

fn pending() -> MutexGuard<'static, Option<Stop>> {
    static PENDING: Mutex<Option<Stop>> = Mutex::new(None);
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the program, whatever its other threads are doing.
pub fn end_now() -> ! {
    ggml_hip_sys::end_process(1)
}

/// Runs `work`, during which Ctrl-C calls `stop`.
pub fn stopping<T>(stop: impl FnOnce() + Send + 'static, work: impl FnOnce() -> T) -> T {
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        let handled = ctrlc::set_handler(|| match pending().take() {
            Some(stop) => stop(),
            None => end_now(),
        });
        if let Err(error) = handled {
            tracing::warn!("Ctrl-C will end the program at once: {error}");
        }
    });
    *pending() = Some(Box::new(stop));
    let result = work();
    *pending() = None;
    result
}

/// Runs `work`, during which Ctrl-C raises the flag that it is given.
pub fn cancelling<T>(work: impl FnOnce(&Cancel) -> T) -> T {
    let cancel = Cancel::new();
    let flag = cancel.clone();
    stopping(move || flag.cancel(), || work(&cancel))
}
