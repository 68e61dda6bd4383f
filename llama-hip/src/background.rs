//! Work on another thread, and awaiting it on any runtime.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::task::{Context, Poll, Wake, Waker};

use crate::lock::lock;
use crate::{Cancel, Error, Result};

#[derive(Default)]
struct Backlog {
    tasks: VecDeque<Box<dyn FnOnce() + Send>>,
    has_thread: bool,
}

/// Runs its tasks one after another, on a thread that lives only while there are some.
#[derive(Clone, Default)]
pub(crate) struct SerialExecutor(Arc<(Mutex<Backlog>, Condvar)>);

impl SerialExecutor {
    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        lock(&self.0.0)
    }

    pub(crate) fn push(&self, task: impl FnOnce() + Send + 'static) -> Result<()> {
        let mut backlog = self.backlog();
        if !backlog.has_thread {
            let (executor, thread) = (self.clone(), std::thread::Builder::new());
            let spawned = thread
                .name("llama-hip".into())
                .spawn(move || executor.drain());
            spawned.map_err(Error::no_thread)?;
            backlog.has_thread = true;
        }
        backlog.tasks.push_back(Box::new(task));
        Ok(())
    }

    fn drain(&self) {
        loop {
            let mut backlog = self.backlog();
            let Some(task) = backlog.tasks.pop_front() else {
                backlog.has_thread = false;
                return self.0.1.notify_all();
            };
            drop(backlog);
            // The hook has printed a panic, and the other tasks must go on.
            let _ = catch_unwind(AssertUnwindSafe(task));
        }
    }

    pub(crate) fn wait_until_idle(&self) {
        drop((self.0.1).wait_while(self.backlog(), |backlog| backlog.has_thread));
    }

    /// Runs `work` once this is polled. Dropping it before the end raises `cancel`.
    pub(crate) async fn run<T: Send + 'static>(
        self,
        cancel: Cancel,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mailbox = Arc::new(Mutex::new((None, Waker::noop().clone())));
        let (theirs, mut abandoned) = (Arc::clone(&mailbox), CancelOnDrop::new(cancel));
        self.push(move || {
            let outcome = catch_unwind(AssertUnwindSafe(work));
            let (_, waker) =
                std::mem::replace(&mut *lock(&theirs), (Some(outcome), Waker::noop().clone()));
            waker.wake();
        })?;
        let outcome = poll_fn(|context| {
            let (outcome, waker) = &mut *lock(&mailbox);
            waker.clone_from(context.waker());
            outcome.take().map_or(Poll::Pending, Poll::Ready)
        });
        let outcome = outcome.await;
        abandoned.is_armed = false;
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// Raises the flag when it is dropped, as when a future is.
pub(crate) struct CancelOnDrop {
    pub(crate) flag: Cancel,
    is_armed: bool,
}

impl CancelOnDrop {
    pub(crate) fn new(flag: Cancel) -> Self {
        Self {
            flag,
            is_armed: true,
        }
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if self.is_armed {
            self.flag.cancel();
        }
    }
}

/// Runs a future that needs no runtime on this thread.
#[cfg_attr(not(any(feature = "engine", feature = "json")), expect(dead_code))]
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(std::thread::Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => std::thread::park(),
        }
    }
}
