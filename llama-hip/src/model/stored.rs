//! RAM that holds a state, and counts in the plan.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::ledger::Ledger;

/// How much of the RAM that the contexts leave may go to states.
#[derive(Clone, Copy)]
pub(crate) enum Thrift {
    /// Half. Nobody asked for the states, and other programs and later contexts need room too.
    LeaveAsMuch,
    TakeAll,
}

pub(crate) struct Stored {
    /// Its capacity is what counts, and never changes.
    bytes: Vec<u8>,
    ledger: Arc<Ledger>,
}

impl Stored {
    /// Empty, with room for `capacity` bytes.
    pub(super) fn new(ledger: &Arc<Ledger>, capacity: usize) -> Option<Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(capacity).ok()?;
        (ledger.stored).fetch_add(bytes.capacity() as u64, Ordering::Relaxed);
        Some(Self {
            bytes,
            ledger: Arc::clone(ledger),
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

impl Drop for Stored {
    fn drop(&mut self) {
        (self.ledger.stored).fetch_sub(self.capacity() as u64, Ordering::Relaxed);
    }
}
