//! RAM for the next state, whose pages are mapped already. That takes longer than a GPU does to fill them.

use std::thread::{self, JoinHandle};

use crate::plan::StateBuffer;

/// More gain nothing, as they meet in the kernel.
const MOST_THREADS: usize = 4;

pub(super) struct SpareBuffer {
    pub(super) capacity: usize,
    /// It is in one of these until it is taken.
    mapped: Option<StateBuffer>,
    mapping: Option<JoinHandle<StateBuffer>>,
}

impl SpareBuffer {
    /// One that has held a state.
    pub(super) fn used(buffer: StateBuffer) -> Self {
        Self {
            capacity: buffer.capacity(),
            mapped: Some(buffer),
            mapping: None,
        }
    }

    /// Has up to `threads` others map the first `size` bytes of a new one.
    pub(super) fn map(mut buffer: StateBuffer, size: usize, threads: usize) -> Option<Self> {
        let (capacity, share) = (buffer.capacity(), size / threads.clamp(1, MOST_THREADS) + 1);
        let named = || thread::Builder::new().name("llama-hip pages".into());
        let mapping = named().spawn(move || {
            thread::scope(|scope| {
                for bytes in buffer.resized(size).chunks_mut(share) {
                    // Without a thread, those pages are mapped when they are written.
                    let _ = named().spawn_scoped(scope, || bytes.fill(0));
                }
            });
            buffer
        });
        Some(Self {
            capacity,
            mapped: None,
            mapping: Some(mapping.ok()?),
        })
    }

    /// Whether it holds a state of `size`, and wastes less than that.
    pub(super) fn suits(&self, size: usize) -> bool {
        (size..=2 * size).contains(&self.capacity)
    }

    pub(super) fn take(mut self) -> Option<StateBuffer> {
        self.wait()
    }

    fn wait(&mut self) -> Option<StateBuffer> {
        (self.mapped.take()).or_else(|| self.mapping.take()?.join().ok())
    }
}

impl Drop for SpareBuffer {
    /// Whoever drops it may count on its RAM at once.
    fn drop(&mut self) {
        self.wait();
    }
}
