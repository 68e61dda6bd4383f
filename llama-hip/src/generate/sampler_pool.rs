//! Threads that sample a batch's rows side by side, since a GPU waits meanwhile.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::lock::lock;

/// Waking a thread can take longer than its work. So helpers get up this long before the batch is
/// expected to end, and stay up for as long after that.
const LEAD: Duration = Duration::from_millis(1);
/// Beside a longer batch, waking them late costs too little to spend their cores on.
const SHORT_BATCH: Duration = Duration::from_millis(25);

pub(super) struct SamplerPool {
    /// `None` if there is nobody to help.
    pool: Option<rayon::ThreadPool>,
    started: Instant,
    last_batch: Duration,
}

impl SamplerPool {
    /// `size` counts the calling thread.
    pub(super) fn new(size: usize) -> Self {
        let builder = rayon::ThreadPoolBuilder::new()
            .num_threads(size.saturating_sub(1))
            .thread_name(|_| "llama-hip sampler".into());
        Self {
            pool: (size > 2).then(|| builder.build().ok()).flatten(),
            started: Instant::now(),
            last_batch: Duration::ZERO,
        }
    }

    pub(super) fn batch_has_started(&mut self) {
        self.started = Instant::now();
    }

    /// Maps the items, at most `count`, that `wait` gives once the batch has ended. `wait` must not panic.
    pub(super) fn map<T: Send, U: Send>(
        &mut self,
        count: usize,
        wait: impl FnOnce() -> Vec<T>,
        work: impl Fn(T) -> U + Sync,
    ) -> Vec<U> {
        let Some(pool) = self.pool.as_ref().filter(|_| count > 2) else {
            return wait().into_iter().map(work).collect();
        };
        let due = (self.last_batch < SHORT_BATCH).then(|| self.started + self.last_batch);
        let queue = WorkQueue::new();
        let (helpers, done) = (
            pool.current_num_threads().min(count - 1),
            AtomicUsize::new(0),
        );
        pool.in_place_scope(|scope| {
            for _ in 0..helpers {
                scope.spawn(|_| {
                    queue.await_items(due);
                    queue.work_through(&work);
                    done.fetch_add(1, Ordering::Relaxed);
                });
            }
            let items = wait();
            self.last_batch = self.started.elapsed();
            queue.publish(items);
            queue.work_through(&work);
            // The scope would put this thread to sleep for the last few microseconds.
            spin(Instant::now() + LEAD, || {
                done.load(Ordering::Relaxed) == helpers
            });
        });
        queue.into_results()
    }
}

/// An item, and then what became of it.
type WorkItem<T, U> = Mutex<(Option<T>, Option<U>)>;

struct WorkQueue<T, U> {
    places: OnceLock<Vec<WorkItem<T, U>>>,
    next: AtomicUsize,
    sleep_lock: Mutex<()>,
    wake: Condvar,
}

impl<T, U> WorkQueue<T, U> {
    fn new() -> Self {
        Self {
            places: OnceLock::new(),
            next: AtomicUsize::new(0),
            sleep_lock: Mutex::new(()),
            wake: Condvar::new(),
        }
    }

    fn publish(&self, items: Vec<T>) {
        let place = |item| Mutex::new((Some(item), None));
        (self.places).get_or_init(|| items.into_iter().map(place).collect());
        drop(lock(&self.sleep_lock));
        self.wake.notify_all();
    }

    /// Sleeps, and then spins around the time that the items are `due`, for as long as there are none.
    fn await_items(&self, due: Option<Instant>) {
        let Some(due) = due else { return };
        let nap = due.saturating_duration_since(Instant::now() + LEAD);
        let sleep_lock = lock(&self.sleep_lock);
        drop((self.wake).wait_timeout_while(sleep_lock, nap, |()| self.places.get().is_none()));
        spin(due + LEAD, || self.places.get().is_some());
    }

    fn work_through(&self, work: impl Fn(T) -> U) {
        let places = self.places.wait();
        while let Some(place) = places.get(self.next.fetch_add(1, Ordering::Relaxed)) {
            let mut place = lock(place);
            place.1 = place.0.take().map(&work);
        }
    }

    fn into_results(self) -> Vec<U> {
        let places = self.places.into_inner().into_iter().flatten();
        places
            .filter_map(|place| place.into_inner().ok()?.1)
            .collect()
    }
}

fn spin(deadline: Instant, is_done: impl Fn() -> bool) {
    while !is_done() && Instant::now() < deadline {
        std::hint::spin_loop();
    }
}

#[test]
fn results_keep_their_order_whether_the_batch_is_early_or_late() {
    let mut sampler_pool = SamplerPool::new(4);
    for (milliseconds, count) in [(0, 9), (8, 3), (0, 40), (30, 0), (1, 2), (1, 9)] {
        sampler_pool.batch_has_started();
        let wait = || {
            std::thread::sleep(Duration::from_millis(milliseconds));
            (0..count).collect()
        };
        let doubled = sampler_pool.map(count.max(3), wait, |item: usize| 2 * item);
        assert_eq!(doubled, Vec::from_iter((0..2 * count).step_by(2)));
    }
}
