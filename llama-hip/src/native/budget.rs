//! A limit on the time that rendering, compiling or matching may take.

use std::ffi::c_void;
use std::ptr;
use std::time::{Duration, Instant};

use ggml_hip_sys::raw::Shim;

use super::Native;
use crate::{Cancel, Error, Result};

/// Work that ends sooner is never cancelled, so that a cancelled reply still starts, and ends empty.
const PROMPT: Duration = Duration::from_millis(250);

pub(crate) struct Budget<'a> {
    started: Instant,
    limit: Duration,
    cancel: Option<&'a Cancel>,
}

struct Watching(&'static Shim);

impl Drop for Watching {
    fn drop(&mut self) {
        // SAFETY: this only clears the thread's own record.
        unsafe { self.0.lh_watch(None, ptr::null_mut()) }
    }
}

unsafe extern "C" fn should_stop(budget: *mut c_void) -> bool {
    // SAFETY: `Budget::spend` passes itself, and clears the watch before it returns.
    let budget = unsafe { &*budget.cast::<Budget<'_>>() };
    budget.is_cancelled() || budget.is_spent()
}

impl<'a> Budget<'a> {
    /// For all that comes before a generation's first token is evaluated.
    pub(crate) fn to_prepare(cancel: Option<&'a Cancel>) -> Self {
        Self::of(Duration::from_secs(10), cancel)
    }

    /// For one token under a grammar.
    pub(crate) fn to_match(cancel: &'a Cancel) -> Self {
        Self::of(Duration::from_secs(5), Some(cancel))
    }

    fn of(limit: Duration, cancel: Option<&'a Cancel>) -> Self {
        Self {
            started: Instant::now(),
            limit,
            cancel,
        }
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.started.elapsed() > self.limit
    }

    fn is_cancelled(&self) -> bool {
        self.cancel.is_some_and(Cancel::is_cancelled) && self.started.elapsed() > PROMPT
    }

    /// Runs `work`, whose native calls on this thread fail once the time is up. `what` names its input.
    pub(crate) fn spend<T>(
        &self,
        what: &'static str,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let watching = Watching(Native::get()?.runtime().shim());
        // SAFETY: `watching` clears the pointer while `self` is still borrowed, also on a panic.
        unsafe { (watching.0).lh_watch(Some(should_stop), ptr::from_ref(self).cast_mut().cast()) };
        work().map_err(|error| {
            if self.is_cancelled() {
                Error::Cancelled
            } else if self.is_spent() {
                let problem = format!("it takes more than the limit of {:?}", self.limit);
                Error::invalid(what, problem, "make it shorter or simpler")
            } else {
                error
            }
        })
    }
}
