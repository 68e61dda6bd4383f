//! The memory that a model may take, and the arithmetic of what fits in it.
//!
//! A list of bytes has an item for each GPU or remote device, and then one for the host.

use crate::device::{Accelerator, Host};
use crate::error::Failure;
use crate::{Error, Fit, Shortfall};

const GIB: u64 = 1 << 30;
/// Where a driver reports no figure, the allocation itself decides.
const UNKNOWN_MEMORY: u64 = 1 << 50;

#[derive(Clone, Debug)]
struct Pool {
    name: String,
    /// What the weights and all contexts can take together.
    size: u64,
    /// What was free of that before the model was loaded.
    free: u64,
    /// Its share of the user's budget.
    budget: u64,
    /// An integrated GPU takes whatever is past this from the machine's RAM.
    borrows_past: u64,
}

impl Pool {
    fn new(name: &str, size: u64, free: u64) -> Self {
        Self {
            name: name.to_owned(),
            size,
            free,
            budget: u64::MAX,
            borrows_past: u64::MAX,
        }
    }

    fn limit(&self) -> u64 {
        self.free.min(self.budget)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Limits {
    pools: Vec<Pool>,
    /// The most RAM that the host and an integrated GPU can have together.
    machine: u64,
    /// What they can have of that with no harm to other programs. Only weights go beyond it.
    available: u64,
}

impl Limits {
    pub(crate) fn new(gpus: &[Accelerator], host: &Host, budget: Option<u64>) -> Self {
        let gpu_pool = |gpu: &Accelerator| {
            let free = gpu.memory.limit.map_or(UNKNOWN_MEMORY, steady);
            Pool {
                borrows_past: gpu.memory.unified.map_or(u64::MAX, |it| it.carve_out),
                ..Pool::new(&gpu.name, free, free)
            }
        };
        let name = if host.size() < host.machine() {
            "the CPU, under the container's limit"
        } else {
            "the CPU"
        };
        let ram = Pool::new(name, host.size(), host.room().unwrap_or(host.size()));
        let pools = gpus.iter().map(gpu_pool).chain([ram]).collect();
        let limits = Self::of(pools, host.machine(), budget);
        match gpus.iter().find_map(|gpu| gpu.memory.unified) {
            Some(unified) => Self {
                machine: unified.most,
                available: unified.available,
                ..limits
            },
            None => limits,
        }
    }

    /// The budget is for the GPUs, or for the host where there are none.
    fn of(mut pools: Vec<Pool>, machine: u64, budget: Option<u64>) -> Self {
        let budgeted = (pools.len() - 1).max(1);
        let budgeted = &mut pools[..budgeted];
        let total: u64 = budgeted.iter().map(|pool| pool.free).sum();
        if let Some(budget) = budget {
            for pool in budgeted {
                let share = u128::from(budget) * u128::from(pool.free) / u128::from(total.max(1));
                pool.budget = share as u64;
            }
        }
        Self {
            pools,
            machine,
            available: machine,
        }
    }

    /// Holds each pool to its item of `caps`.
    pub(crate) fn capped(mut self, caps: &[u64]) -> Self {
        for (pool, &cap) in self.pools.iter_mut().zip(caps) {
            (pool.size, pool.free) = (pool.size.min(cap), pool.free.min(cap));
        }
        self
    }

    fn take_ram(&mut self, bytes: u64) {
        self.machine = self.machine.saturating_sub(bytes);
        self.available = self.available.saturating_sub(bytes);
    }

    /// What is left beside another model that is not loaded yet, and `needs` that much.
    pub(crate) fn beside(mut self, needs: &[u64]) -> Self {
        self.take_ram(self.in_ram(needs));
        for (pool, &need) in self.pools.iter_mut().zip(needs) {
            pool.size = pool.size.saturating_sub(need);
            pool.free = pool.free.saturating_sub(need);
            for bound in [&mut pool.budget, &mut pool.borrows_past] {
                if *bound < u64::MAX {
                    *bound = bound.saturating_sub(need);
                }
            }
        }
        self
    }

    /// What is left where other processes have `mapped` that many bytes of weights. The system counts
    /// those as free, since it could read them again.
    pub(crate) fn beside_mapped(mut self, mapped: u64) -> Self {
        if let Some(host) = self.pools.last_mut() {
            host.size = host.size.saturating_sub(mapped);
            host.free = host.free.saturating_sub(mapped);
        }
        self.take_ram(mapped);
        self
    }

    /// What there would be if other models gave back `bytes`. Where they hold them is not known, so
    /// each pool may hope for all.
    pub(crate) fn after_others(mut self, bytes: u64) -> Self {
        let host = self.pools.len() - 1;
        for gpu in &mut self.pools[..host] {
            gpu.free = gpu.free.saturating_add(bytes);
            gpu.size = gpu.free;
        }
        let host = &mut self.pools[host];
        host.free = host
            .free
            .saturating_add(bytes)
            .min(host.size.max(host.free));
        if self.is_unified() {
            self.machine = self.machine.saturating_add(bytes);
            self.available = self.available.saturating_add(bytes);
        }
        self
    }

    fn is_unified(&self) -> bool {
        self.pools.iter().any(|pool| pool.borrows_past < u64::MAX)
    }

    /// For a model that is larger than unified memory. What a GPU takes cannot be paged, so it leaves
    /// most of the RAM to the rest. `None` without an integrated GPU.
    pub(crate) fn leaving_ram_to_page(&self) -> Option<Self> {
        let cap = |pool: &Pool| pool.borrows_past.saturating_add(self.available / 4);
        let caps = Vec::from_iter(self.pools.iter().map(cap));
        self.is_unified().then(|| self.clone().capped(&caps))
    }

    /// The limits where `mapped` bytes of weights on the host are read from their file as they are
    /// needed. They keep three quarters of the RAM.
    pub(crate) fn paging(&self, mapped: u64) -> Self {
        let mut paging = self.clone();
        let widen = |bytes: &mut u64| *bytes = (*bytes).max(mapped + *bytes / 4);
        // An integrated GPU has a quarter of its own.
        let widened = mapped + self.available / if self.is_unified() { 2 } else { 4 };
        paging.machine = self.machine.max(widened);
        paging.available = self.available.max(widened);
        if let Some(host) = paging.pools.last_mut() {
            widen(&mut host.size);
            widen(&mut host.free);
        }
        paging
    }

    /// The most that a plan may take.
    pub(crate) fn most(&self) -> Vec<u64> {
        self.pools.iter().map(Pool::limit).collect()
    }

    /// What fitting aims at. It is below the limit, for the driver and for its own estimates.
    pub(crate) fn aims(&self) -> Vec<u64> {
        let aim = |limit: u64| limit - (limit / 8).min(GIB);
        self.most().into_iter().map(aim).collect()
    }

    /// What `needs` take of the host's own limit, and of the RAM together with an integrated GPU.
    pub(crate) fn on_host(&self, needs: &[u64]) -> Vec<u64> {
        vec![needs[self.pools.len() - 1], self.in_ram(needs)]
    }

    /// The aims and the limits of a context, for [`on_host`](Self::on_host).
    pub(crate) fn host_bounds(&self) -> (Vec<u64>, Vec<u64>) {
        let host = self.pools.len() - 1;
        let with_ram = |bytes: Vec<u64>| vec![bytes[host], self.available];
        (with_ram(self.aims()), with_ram(self.most()))
    }

    pub(crate) fn lacks_ram(&self, needs: &[u64]) -> bool {
        !within(
            &self.on_host(needs),
            &[self.host_bounds().1[0], self.machine],
        )
    }

    fn in_ram(&self, needs: &[u64]) -> u64 {
        let borrowed = (self.pools.iter().zip(needs))
            .map(|(pool, need)| need.saturating_sub(pool.borrows_past));
        borrowed.sum::<u64>() + needs.last().unwrap_or(&0)
    }

    /// Why a plan that has these `needs` cannot be made.
    pub(crate) fn shortfall(&self, needs: &[u64]) -> Option<Shortfall> {
        self.first_short(needs, self.most())
            .or_else(|| self.shared_shortfall(needs))
    }

    pub(crate) fn has_budget(&self) -> bool {
        self.pools.iter().any(|pool| pool.budget < u64::MAX)
    }

    pub(crate) fn over_budget(&self, needs: &[u64]) -> Option<Shortfall> {
        self.first_short(needs, self.pools.iter().map(|pool| pool.budget))
    }

    /// Why what is alive cannot grow from `before` to `after`, given what is `free` now, where known.
    ///
    /// A GPU allocates at once, so its present figure is the truth, even if others have since freed
    /// memory. RAM counts as used only once it is touched, so it must pass by both accounts.
    pub(crate) fn later_shortfall(
        &self,
        before: &[u64],
        after: &[u64],
        free: &[Option<u64>],
    ) -> Option<Shortfall> {
        let host = self.pools.len() - 1;
        let rooms = self.pools.iter().enumerate().map(|(index, pool)| {
            let planned = pool.size.saturating_sub(before[index]);
            match free[index] {
                Some(free) if index == host => planned.min(free),
                Some(free) => planned.max(free),
                None => planned,
            }
        });
        self.first_short(&less(after, before), rooms)
            .or_else(|| self.shared_shortfall(after))
    }

    fn first_short(
        &self,
        needs: &[u64],
        rooms: impl IntoIterator<Item = u64>,
    ) -> Option<Shortfall> {
        let mut pools = self.pools.iter().zip(needs).zip(rooms);
        let ((pool, &need), room) = pools.find(|&((_, &need), room)| need > room)?;
        Some(short(&pool.name, need, room))
    }

    fn shared_shortfall(&self, needs: &[u64]) -> Option<Shortfall> {
        let need = self.in_ram(needs);
        (need > self.machine).then(|| short("the CPU and the integrated GPU", need, self.machine))
    }

    /// An allocation failed although it was planned for: something else took the memory.
    pub(crate) fn refused(&self, failure: Failure, would_fit: Option<Fit>) -> Error {
        let computing = self.pools.iter().take((self.pools.len() - 1).max(1));
        let names: Vec<_> = computing.map(|pool| pool.name.as_str()).collect();
        Error::OutOfMemory(Box::new(Shortfall {
            device: names.join(" or "),
            cause: failure.reason,
            would_fit,
        }))
    }
}

/// A desktop's use of memory wavers. In steps of a sixty-fourth or so, that seldom changes a plan.
fn steady(free: u64) -> u64 {
    free - free % (free.next_power_of_two() / 64).max(1)
}

fn short(device: &str, need: u64, room: u64) -> Shortfall {
    Shortfall {
        device: device.to_owned(),
        cause: format!(
            "{} MiB are needed, and {} MiB are available",
            need.div_ceil(1 << 20),
            room >> 20
        ),
        would_fit: None,
    }
}

/// Whether each of `needs` is within its room. Rooms that are left out do not count.
pub(crate) fn within(needs: &[u64], rooms: &[u64]) -> bool {
    needs.iter().zip(rooms).all(|(need, room)| need <= room)
}

pub(crate) fn less(bytes: &[u64], taken: &[u64]) -> Vec<u64> {
    let pairs = bytes.iter().zip(taken);
    pairs.map(|(a, b)| a.saturating_sub(*b)).collect()
}

/// `bytes`, and `count` times `each`.
pub(crate) fn plus(bytes: &[u64], count: usize, each: &[u64]) -> Vec<u64> {
    let add = |(a, b): (&u64, &u64)| a.saturating_add(b.saturating_mul(count as u64));
    bytes.iter().zip(each).map(add).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The last is the host.
    fn limits(sizes: &[u64], budget: Option<u64>) -> Limits {
        let pool = |(index, size): (usize, &u64)| Pool::new(&index.to_string(), *size, *size);
        let pools = sizes.iter().enumerate().map(pool).collect();
        Limits::of(pools, sizes[sizes.len() - 1], budget)
    }

    fn device(shortfall: Option<Shortfall>) -> Option<String> {
        shortfall.map(|shortfall| shortfall.device)
    }

    #[test]
    fn a_gpu_run_is_held_to_the_hosts_memory_too() {
        let limits = limits(&[16, 8], None);
        assert_eq!(device(limits.shortfall(&[16, 8])), None);
        assert_eq!(device(limits.shortfall(&[17, 8])).unwrap(), "0");
        assert_eq!(device(limits.shortfall(&[16, 9])).unwrap(), "1");
    }

    #[test]
    fn a_budget_is_shared_by_the_gpus_or_is_the_hosts() {
        assert_eq!(limits(&[30, 10, 64], Some(20)).most(), [15, 5, 64]);
        assert_eq!(limits(&[64], Some(20)).most(), [20]);
        assert_eq!(limits(&[64], Some(99)).most(), [64]);
        assert_eq!(
            limits(&[16 * GIB, 4 * GIB], None).aims(),
            [15 * GIB, 7 * GIB / 2]
        );
    }

    #[test]
    fn mapped_weights_may_be_larger_than_ram_but_not_than_a_budget() {
        assert_eq!(limits(&[16, 32], None).paging(60).most(), [16, 68]);
        assert_eq!(limits(&[16, 32], None).paging(10).most(), [16, 32]);
        assert_eq!(limits(&[32], Some(20)).paging(60).most(), [20]);
    }

    #[test]
    fn what_others_give_back_is_free_but_makes_no_more_ram() {
        let mut limits = limits(&[4, 32], None);
        limits.pools[1].free = 20;
        assert_eq!(limits.clone().after_others(0).most(), [4, 20]);
        assert_eq!(limits.after_others(16).most(), [20, 32]);
    }

    #[test]
    fn an_integrated_gpu_and_the_host_cannot_both_have_the_ram() {
        let mut limits = limits(&[28, 32], None);
        limits.pools[0].borrows_past = 4;
        assert!(limits.shortfall(&[28, 8]).is_none());
        assert!(
            device(limits.shortfall(&[28, 9]))
                .unwrap()
                .contains("integrated")
        );
    }

    #[test]
    fn a_later_context_has_what_is_left_whatever_the_budget() {
        let limits = limits(&[16, 32], Some(4));
        let short = |after: [u64; 2], free| device(limits.later_shortfall(&[10, 20], &after, free));
        assert_eq!(short([16, 32], &[None, None]), None);
        assert_eq!(short([17, 32], &[None, None]).unwrap(), "0");
        assert_eq!(short([17, 32], &[Some(7), None]), None);
        assert_eq!(short([16, 33], &[None, Some(99)]).unwrap(), "1");
        assert_eq!(short([16, 26], &[None, Some(5)]).unwrap(), "1");
    }
}
