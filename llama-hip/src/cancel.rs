//! Stopping work from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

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
            is_raised: AtomicBool::new(false),
            parent: Some(self.clone()),
        }))
    }

    /// Raises the flag.
    pub fn cancel(&self) {
        self.0.is_raised.store(true, Ordering::Relaxed);
    }

    /// Lowers the flag, for use with new work.
    pub fn reset(&self) {
        self.0.is_raised.store(false, Ordering::Relaxed);
    }

    /// Whether the flag is raised.
    pub fn is_cancelled(&self) -> bool {
        std::iter::successors(Some(self), |cancel| cancel.0.parent.as_ref())
            .any(|cancel| cancel.0.is_raised.load(Ordering::Relaxed))
    }
}
