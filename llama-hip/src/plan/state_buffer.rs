//! RAM that holds a state, and counts in the plan.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::tracker::MemoryTracker;
use crate::lock::lock;
use crate::native;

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
    /// All of them count, and the first `size` are in use.
    bytes: Vec<u8>,
    size: usize,
    capacity: usize,
    tracker: Arc<MemoryTracker>,
}

impl StateBuffer {
    /// With room for `capacity` bytes.
    pub(super) fn new(tracker: &Arc<MemoryTracker>, capacity: usize) -> Option<Self> {
        let recycled = std::mem::take(&mut *lock(&tracker.recycled));
        let bytes = (Some(recycled).filter(|it| it.len() == capacity))
            .or_else(|| native::zeroed(capacity))?;
        (tracker.stored).fetch_add(capacity as u64, Ordering::Relaxed);
        Some(Self {
            bytes,
            size: 0,
            capacity,
            tracker: Arc::clone(tracker),
        })
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.size]
    }

    /// Lends `size` bytes to be overwritten, or all if there are fewer.
    pub(crate) fn resized(&mut self, size: usize) -> &mut [u8] {
        self.size = size.min(self.capacity);
        &mut self.bytes[..self.size]
    }

    /// The same for an owner, with what makes this again of the bytes.
    pub(crate) fn lend(mut self, size: usize) -> (Vec<u8>, impl FnOnce(Vec<u8>) -> Self) {
        self.resized(size);
        (std::mem::take(&mut self.bytes), |bytes| {
            self.bytes = bytes;
            self
        })
    }
}

impl Drop for StateBuffer {
    fn drop(&mut self) {
        (self.tracker.stored).fetch_sub(self.capacity as u64, Ordering::Relaxed);
        if self.tracker.layout.speed.is_some() && self.capacity <= MOST_RECYCLED {
            *lock(&self.tracker.recycled) = std::mem::take(&mut self.bytes);
        }
    }
}
