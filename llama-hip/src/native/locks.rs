//! The process-wide locks, and the order of all of this crate's. A thread takes them from the top down:
//!
//! 1. a model's `Templates`, while one is compiled, or its `Guidance`, while that is built;
//! 2. [`reading_projector`], a model's `creating_context`, or the one loading of the GPU modules;
//! 3. the registry, for the length of one native call, less the time in [`calling_back`].
//!
//! A cache file's lock is taken before any of these, and the engine's thread holds none between steps.
//! Nothing is taken under the locks of a memory plan, or under that of the GPUs' verdicts.

use std::cell::Cell;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::lock::lock;

/// How long a new call stands back for a module that waits to be loaded. Not for ever: a running
/// call, which the module waits for, may itself be waiting for the new one.
const PATIENCE: Duration = Duration::from_secs(1);

/// Loading a module changes ggml's registry, which any other call may be reading.
static REGISTRY: Registry = Registry::new();

thread_local! {
    /// What this thread holds of `REGISTRY`.
    static HELD: Cell<Option<Access>> = const { Cell::new(None) };
    /// Set while this thread loads a module, its callbacks included.
    static IS_CHANGING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone, Copy)]
enum Access {
    Use,
    Change,
}

struct Holders {
    users: usize,
    is_changing: bool,
    waiting_to_change: usize,
}

/// A readers-writer lock. The standard one holds back readers for as long as a writer waits.
struct Registry {
    holders: Mutex<Holders>,
    freed: Condvar,
}

impl Registry {
    const fn new() -> Self {
        Self {
            holders: Mutex::new(Holders {
                users: 0,
                is_changing: false,
                waiting_to_change: 0,
            }),
            freed: Condvar::new(),
        }
    }

    fn holders(&self) -> MutexGuard<'_, Holders> {
        lock(&self.holders)
    }

    fn enter(&self, access: Access) {
        let mut holders = self.holders();
        match access {
            Access::Use => {
                (holders, _) = (self.freed)
                    .wait_timeout_while(holders, PATIENCE, |now| now.waiting_to_change > 0)
                    .unwrap_or_else(PoisonError::into_inner);
                holders = (self.freed)
                    .wait_while(holders, |now| now.is_changing)
                    .unwrap_or_else(PoisonError::into_inner);
                holders.users += 1;
            }
            Access::Change => {
                holders.waiting_to_change += 1;
                holders = (self.freed)
                    .wait_while(holders, |now| now.is_changing || now.users > 0)
                    .unwrap_or_else(PoisonError::into_inner);
                holders.waiting_to_change -= 1;
                holders.is_changing = true;
            }
        }
    }

    fn leave(&self, access: Access) {
        let mut holders = self.holders();
        let is_awaited = holders.is_changing || holders.waiting_to_change > 0;
        match access {
            Access::Use => holders.users -= 1,
            Access::Change => holders.is_changing = false,
        }
        if is_awaited {
            self.freed.notify_all();
        }
    }
}

/// Runs `work` with `access` in place of what this thread holds.
fn holding<T>(access: Option<Access>, work: impl FnOnce() -> T) -> T {
    let switch = |to: Option<Access>| {
        let from = HELD.replace(to);
        from.into_iter().for_each(|access| REGISTRY.leave(access));
        to.into_iter().for_each(|access| REGISTRY.enter(access));
        from
    };
    let before = switch(access);
    let result = work();
    switch(before);
    result
}

/// Upstream measures a projector through statics that it does not guard.
pub(super) fn reading_projector() -> MutexGuard<'static, ()> {
    static READING: Mutex<()> = Mutex::new(());
    lock(&READING)
}

/// Runs `call`, which must not panic, while no module is being loaded.
pub(super) fn using_registry<T>(call: impl FnOnce() -> T) -> T {
    match HELD.get() {
        Some(_) => call(),
        None => holding(Some(Access::Use), call),
    }
}

/// Runs the user's code, or a wait for the network, from inside a native call, with the registry free:
/// either may wait for any other thread. It must not panic.
///
/// ggml only ever appends to its registry, and its callers walk it by index, so a call that stands
/// in a callback holds nothing that a new module would move.
pub(super) fn calling_back<T>(callback: impl FnOnce() -> T) -> T {
    holding(None, callback)
}

/// Whether this thread is in a callback from the loading of a module, which it cannot wait for.
pub(super) fn is_changing_registry() -> bool {
    IS_CHANGING.get()
}

/// Runs `change`, which must not panic, while no other native call does.
pub(super) fn changing_registry<T>(change: impl FnOnce() -> T) -> T {
    IS_CHANGING.set(true);
    let result = holding(Some(Access::Change), change);
    IS_CHANGING.set(false);
    result
}

#[test]
fn a_call_goes_ahead_of_a_change_that_cannot_start() {
    let registry = Registry::new();
    registry.enter(Access::Use);
    std::thread::scope(|scope| {
        let change = scope.spawn(|| {
            registry.enter(Access::Change);
            assert_eq!(registry.holders().users, 0);
            registry.leave(Access::Change);
        });
        while registry.holders().waiting_to_change == 0 {
            std::thread::yield_now();
        }
        let helper = scope.spawn(|| {
            registry.enter(Access::Use);
            registry.leave(Access::Use);
        });
        helper.join().unwrap();
        assert!(!change.is_finished());
        registry.leave(Access::Use);
    });
}
