//! Stopping work from another thread.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::task::{Poll, Waker};

use crate::lock::lock;

/// A flag that stops a load, a generation or an embedding, also in the middle of a long prompt.
///
/// Clones share the flag. It stays raised until [`reset`](Self::reset).
///
/// ```
/// # use llama_hip::{Cancel, FinishReason, GenerateOptions};
/// # let model = llama_hip::Model::load(tests::Synthetic::llama().context_length(256).file())?;
/// let cancel = Cancel::new();
/// let reply = model.complete("Once upon a time", &GenerateOptions::new().cancel(&cancel))?;
/// std::thread::spawn(move || cancel.cancel()).join().unwrap();
/// assert_eq!(reply.finish()?.finish_reason, FinishReason::Cancelled);
/// # Ok::<(), llama_hip::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<Flag>);

#[derive(Debug, Default)]
struct Flag {
    is_raised: AtomicBool,
    parent: Option<Cancel>,
    /// Of the tasks that await this flag or one of its children.
    waiting: Mutex<Vec<Weak<Mutex<Waker>>>>,
}

impl Cancel {
    /// A flag that is not raised.
    pub fn new() -> Self {
        Self::default()
    }

    /// A flag that is raised whenever this one is, and can also be raised alone.
    #[must_use]
    pub fn child(&self) -> Self {
        Self(Arc::new(Flag {
            parent: Some(self.clone()),
            ..Flag::default()
        }))
    }

    /// Raises the flag.
    pub fn cancel(&self) {
        self.0.is_raised.store(true, Ordering::Relaxed);
        let waiting = lock(&self.0.waiting).clone();
        for waker in waiting.iter().filter_map(Weak::upgrade) {
            let waker = lock(&waker).clone();
            waker.wake();
        }
    }

    /// Lowers the flag, for use with new work.
    pub fn reset(&self) {
        self.0.is_raised.store(false, Ordering::Relaxed);
    }

    /// Whether the flag is raised.
    pub fn is_cancelled(&self) -> bool {
        (self.lineage()).any(|flag| flag.is_raised.load(Ordering::Relaxed))
    }

    /// Ready once the flag is raised, on any runtime.
    pub async fn cancelled(&self) {
        let waker = Arc::new(Mutex::new(Waker::noop().clone()));
        for flag in self.lineage() {
            let mut waiting = lock(&flag.waiting);
            waiting.retain(|other| other.strong_count() > 0);
            waiting.push(Arc::downgrade(&waker));
        }
        poll_fn(|context| {
            lock(&waker).clone_from(context.waker());
            match self.is_cancelled() {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
        .await;
    }

    fn lineage(&self) -> impl Iterator<Item = &Flag> {
        std::iter::successors(Some(&*self.0), |flag| Some(&flag.parent.as_ref()?.0))
    }
}
