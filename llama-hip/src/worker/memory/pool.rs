//! Bytes that requests share.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::sizes::MIB;
use crate::Diagnostic;
use crate::worker::error::{ErrorKind, RequestError};

/// Small and large requests each have a part, so that large ones cannot keep small ones out.
pub struct Pool {
    largest_small: usize,
    small: Share,
    large: Share,
}

struct Share {
    bytes: usize,
    free: Semaphore,
}

/// Given back on drop.
pub struct Reservation(SemaphorePermit<'static>);

impl Pool {
    pub const fn new(largest_small: usize, small: usize, large: usize) -> Self {
        Self {
            largest_small,
            small: Share::new(small),
            large: Share::new(large),
        }
    }

    /// Waits its turn. What is larger than the pool takes all of it, and so runs alone.
    pub async fn reserve(&'static self, bytes: usize) -> Reservation {
        let part = self.part(bytes);
        let permit = part.free.acquire_many(part.permits(bytes)).await;
        Reservation(permit.expect("it is never closed"))
    }

    pub async fn reserve_within(
        &'static self,
        bytes: usize,
        hang_timeout: Duration,
    ) -> Result<Reservation, RequestError> {
        let reserved = timeout(hang_timeout, self.reserve(bytes)).await;
        reserved.map_err(|_| self.part(bytes).refusal())
    }

    pub fn try_reserve(&'static self, bytes: usize) -> Result<Reservation, RequestError> {
        let part = self.part(bytes);
        let permit = part.free.try_acquire_many(part.permits(bytes));
        permit.map(Reservation).map_err(|_| part.refusal())
    }

    /// Exchanges `held`, which must be of this pool, for `bytes`. It never waits, since two that
    /// each had a part would wait for each other.
    pub fn resize(
        &'static self,
        held: Option<Reservation>,
        bytes: usize,
    ) -> Result<Reservation, RequestError> {
        let part = self.part(bytes);
        let held = held.filter(|held| std::ptr::eq(held.0.semaphore(), &part.free));
        let Some(Reservation(mut held)) = held else {
            return self.try_reserve(bytes);
        };
        let wanted = part.permits(bytes);
        if let Some(less) = held.split(wanted as usize) {
            return Ok(Reservation(less));
        }
        let more = part
            .free
            .try_acquire_many(wanted - held.num_permits() as u32);
        held.merge(more.map_err(|_| part.refusal())?);
        Ok(Reservation(held))
    }

    fn part(&self, bytes: usize) -> &Share {
        match bytes <= self.largest_small {
            true => &self.small,
            false => &self.large,
        }
    }
}

impl Share {
    const fn new(bytes: usize) -> Self {
        assert!(bytes <= u32::MAX as usize);
        Self {
            bytes,
            free: Semaphore::const_new(bytes),
        }
    }

    fn permits(&self, bytes: usize) -> u32 {
        bytes.min(self.bytes) as u32
    }

    fn refusal(&self) -> RequestError {
        let cause = format!(
            "other requests of this size fill the {} MiB that they share",
            self.bytes / MIB
        );
        RequestError::new(
            ErrorKind::Overloaded,
            Diagnostic::new(cause, "try again later"),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_ones_keep_no_small_one_out_and_one_past_the_pool_is_alone() {
        static POOL: Pool = Pool::new(10, 20, 100);
        let huge = POOL.try_reserve(1000).unwrap();
        assert!(POOL.try_reserve(11).is_err());
        let small = [(); 3].map(|()| POOL.try_reserve(10).ok());
        assert_eq!(small.each_ref().map(Option::is_some), [true, true, false]);
        drop(huge);
        assert!(POOL.try_reserve(11).is_ok());
    }

    #[test]
    fn resizing_gives_back_what_is_not_needed() {
        static POOL: Pool = Pool::new(10, 20, 100);
        let mut held = None;
        for (bytes, free) in [
            (80, [20, 20]),
            (30, [20, 70]),
            (90, [20, 10]),
            (5, [15, 100]),
        ] {
            held = Some(POOL.resize(held, bytes).unwrap());
            let parts = [&POOL.small, &POOL.large];
            assert_eq!(parts.map(|part| part.free.available_permits()), free);
        }
        let (other, own) = (POOL.try_reserve(60), POOL.try_reserve(20));
        assert!(other.is_ok() && POOL.resize(own.ok(), 41).is_err());
    }
}
