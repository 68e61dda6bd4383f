//! RAM that holds a state, and counts in the plan.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::tracker::MemoryTracker;
use crate::lock::lock;

/// It counts in no plan.
const MOST_RECYCLED: usize = 256 << 20;

/// How much of the RAM that the contexts leave may go to states.
#[derive(Clone, Copy)]
pub(crate) enum CachePolicy {
    /// Half. Nobody asked for the states, and other programs and later contexts need room too.
    LeaveAsMuch,
    TakeAll,
}

pub(crate) struct StateBuffer {
    /// Its capacity is what counts, and never changes.
    bytes: Vec<u8>,
    tracker: Arc<MemoryTracker>,
}

impl StateBuffer {
    /// With room for `capacity` bytes.
    pub(super) fn new(tracker: &Arc<MemoryTracker>, capacity: usize) -> Option<Self> {
        let mut bytes = std::mem::take(&mut *lock(&tracker.recycled));
        if bytes.capacity() != capacity {
            bytes = Vec::new();
            bytes.try_reserve_exact(capacity).ok()?;
        }
        (tracker.stored).fetch_add(bytes.capacity() as u64, Ordering::Relaxed);
        Some(Self {
            bytes,
            tracker: Arc::clone(tracker),
        })
    }

    pub(crate) fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Lends `size` bytes to be overwritten, or all if there are fewer.
    pub(crate) fn resized(&mut self, size: usize) -> &mut [u8] {
        self.bytes.resize(size.min(self.capacity()), 0);
        &mut self.bytes
    }
}

impl Drop for StateBuffer {
    fn drop(&mut self) {
        (self.tracker.stored).fetch_sub(self.capacity() as u64, Ordering::Relaxed);
        if self.tracker.layout.speed.is_some() && self.capacity() <= MOST_RECYCLED {
            *lock(&self.tracker.recycled) = std::mem::take(&mut self.bytes);
        }
    }
}
