//! What keeps a model's memory alive, and must give it up when that is unloaded.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use crate::lock::lock;
use crate::{Error, Result};

/// A value that lasts until it is dropped or its model is unloaded. Clones share it.
pub(crate) struct Held<T> {
    value: Arc<Mutex<Option<T>>>,
    is_released: Arc<AtomicBool>,
}

trait Release: Send + Sync {
    fn release(&self);
}

/// All that is held of one model.
#[derive(Default)]
pub(super) struct Holders {
    all: Mutex<Vec<Weak<dyn Release>>>,
    is_released: Arc<AtomicBool>,
}

impl<T> Held<T> {
    /// Unloading waits for `work`.
    pub(crate) fn with<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        // Without this, a caller in a loop could keep the lock from the thread that unloads.
        if self.is_released.load(Ordering::Relaxed) {
            return Err(Error::Unloaded);
        }
        lock(&self.value)
            .as_mut()
            .map_or(Err(Error::Unloaded), work)
    }
}

impl<T> Clone for Held<T> {
    fn clone(&self) -> Self {
        Self {
            value: Arc::clone(&self.value),
            is_released: Arc::clone(&self.is_released),
        }
    }
}

impl<T: Send> Release for Mutex<Option<T>> {
    fn release(&self) {
        let value = lock(self).take();
        drop(value);
    }
}

impl Holders {
    pub(super) fn hold<T: Send + 'static>(&self, value: T) -> Result<Held<T>> {
        let mut all = lock(&self.all);
        if self.is_released() {
            return Err(Error::Unloaded);
        }
        let value = Arc::new(Mutex::new(Some(value)));
        all.retain(|holder| holder.strong_count() > 0);
        all.push(Arc::downgrade(&value) as _);
        Ok(Held {
            value,
            is_released: Arc::clone(&self.is_released),
        })
    }

    pub(super) fn is_released(&self) -> bool {
        self.is_released.load(Ordering::Relaxed)
    }

    pub(super) fn release(&self) {
        self.is_released.store(true, Ordering::Relaxed);
        let all = std::mem::take(&mut *lock(&self.all));
        (all.iter().rev().filter_map(Weak::upgrade)).for_each(|holder| holder.release());
    }
}
