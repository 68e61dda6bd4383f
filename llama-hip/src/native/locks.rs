//! The process-wide locks, and the order of all of this crate's. A thread takes them from the top down:
//!
//! 1. a model's `Templates`, while one is compiled, or its `Guidance`, while that is built;
//! 2. [`fitting`], or a model's `creating_context`;
//! 3. the registry, for the length of one native call.
//!
//! A cache file's lock is taken before any of these, and the engine's thread holds none between steps.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock};

/// Loading a module changes ggml's registry, which any other call may be reading.
static REGISTRY: RwLock<()> = RwLock::new(());

thread_local! {
    /// Set while this thread holds `REGISTRY`, so that a callback may use the API too.
    static IN_CALL: Cell<bool> = const { Cell::new(false) };
}

/// Upstream builds its override patterns in unguarded statics.
pub(super) fn fitting() -> MutexGuard<'static, ()> {
    static FITTING: Mutex<()> = Mutex::new(());
    FITTING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `call`, which must not panic, while no module is being loaded.
pub(super) fn using_registry<T>(call: impl FnOnce() -> T) -> T {
    let nested = IN_CALL.replace(true);
    let _registry = (!nested).then(|| REGISTRY.read().unwrap_or_else(PoisonError::into_inner));
    let result = call();
    IN_CALL.set(nested);
    result
}

/// Runs `change` while no other native call does. `None` inside a callback, where one is running.
pub(super) fn changing_registry<T>(change: impl FnOnce() -> T) -> Option<T> {
    if IN_CALL.get() {
        return None;
    }
    let _registry = REGISTRY.write().unwrap_or_else(PoisonError::into_inner);
    IN_CALL.set(true);
    let result = change();
    IN_CALL.set(false);
    Some(result)
}
