//! Locking a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What our locks guard is whole at every step, so a panic leaves it usable.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
