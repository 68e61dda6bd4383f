//! Freeing a model or an engine waits for its threads and its device, which async code must not do.

use std::ffi::c_int;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Once};

use crate::background::SerialExecutor;

static FREEING: LazyLock<SerialExecutor> = LazyLock::new(SerialExecutor::default);

// SAFETY: this is C's own declaration, and any function may be registered.
unsafe extern "C" {
    safe fn atexit(callback: extern "C" fn()) -> c_int;
}

/// Waits until all that was dropped is freed. Whatever plans memory does this first.
pub(crate) extern "C" fn finish_teardown() {
    FREEING.wait_until_idle();
}

/// A value that is dropped in place, or on another thread once async code has used it.
pub(crate) struct Teardown<T: Send + 'static> {
    /// `None` only while dropping.
    value: Option<T>,
    is_async: Arc<AtomicBool>,
}

impl<T: Send + 'static> Teardown<T> {
    pub(crate) fn new(value: T) -> Self {
        Self {
            value: Some(value),
            is_async: Arc::default(),
        }
    }

    /// A use of either in async code counts for both.
    #[cfg(feature = "engine")]
    pub(crate) fn sibling<U: Send + 'static>(&self, value: U) -> Teardown<U> {
        Teardown {
            value: Some(value),
            is_async: Arc::clone(&self.is_async),
        }
    }

    pub(crate) fn mark_async(&self) {
        self.is_async.store(true, Ordering::Relaxed);
    }
}

impl<T: Send + 'static> Deref for Teardown<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.value.as_ref().expect("it is not being dropped")
    }
}

impl<T: Send + 'static> Drop for Teardown<T> {
    fn drop(&mut self) {
        if self.is_async.load(Ordering::Relaxed) {
            // Nothing may still compute when the libraries' own destructors run.
            static AT_EXIT: Once = Once::new();
            AT_EXIT.call_once(|| _ = atexit(finish_teardown));
            let value = self.value.take();
            // With no thread to be had, it is dropped here after all.
            let _ = FREEING.push(move || drop(value));
        }
    }
}
