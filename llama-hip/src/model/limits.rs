//! The memory that a model may take.

use crate::device::Gpu;
use crate::error::Failure;
use crate::native::{DeviceKind, Native};
use crate::{Error, Fit, Result, Shortfall};

const GIB: u64 = 1 << 30;
/// Where a driver reports no figure, the allocation itself decides.
const UNKNOWN_MEMORY: u64 = 1 << 50;

struct Pool {
    name: String,
    /// What ggml reports as free.
    reported: u64,
    /// What we may take.
    limit: u64,
}

/// The memory that a model may take: a pool for each of its GPUs, or one for RAM.
pub(super) struct Limits(Vec<Pool>);

impl Limits {
    /// `pageable` bytes of mapped weights need not all be in RAM at once.
    pub(super) fn new(
        native: Native,
        gpus: &[Gpu],
        budget: Option<u64>,
        pageable: u64,
    ) -> Result<Self> {
        let mut pools: Vec<_> = gpus
            .iter()
            .map(|gpu| Pool {
                name: gpu.name().to_owned(),
                reported: gpu.backend_device().memory_free,
                limit: gpu.memory_free().unwrap_or(UNKNOWN_MEMORY),
            })
            .collect();
        if pools.is_empty() {
            let total = ram(native)?;
            pools.push(Pool {
                name: "the CPU".into(),
                reported: total,
                limit: total.max(pageable + total / 4),
            });
        }
        let total: u64 = pools.iter().map(|pool| pool.limit).sum();
        if let Some(budget) = budget.filter(|&budget| budget < total) {
            for pool in &mut pools {
                pool.limit =
                    (u128::from(pool.limit) * u128::from(budget) / u128::from(total)) as u64;
            }
        }
        Ok(Self(pools))
    }

    /// What fitting leaves free. It aims below the limit, for the driver and for its own estimates.
    pub(super) fn margins(&self) -> Vec<u64> {
        self.0
            .iter()
            .map(|pool| {
                pool.reported
                    .saturating_sub(pool.limit - (pool.limit / 8).min(GIB))
            })
            .collect()
    }

    /// Whether `needs` would eat into a margin.
    pub(super) fn is_tight(&self, needs: &[u64]) -> bool {
        (self.0.iter().zip(needs).zip(self.margins()))
            .any(|((pool, need), margin)| pool.reported > 0 && need + margin > pool.reported)
    }

    pub(super) fn shortfall(&self, needs: &[u64]) -> Option<Shortfall> {
        let (pool, need) = self
            .0
            .iter()
            .zip(needs)
            .find(|&(pool, &need)| need > pool.limit)?;
        Some(Shortfall {
            device: pool.name.clone(),
            cause: format!(
                "{} MiB are needed, and {} MiB are available",
                need.div_ceil(1 << 20),
                pool.limit >> 20
            ),
            would_fit: None,
        })
    }

    /// An allocation failed although it was planned for: something else took the memory.
    pub(super) fn refused(&self, failure: Failure, would_fit: Option<Fit>) -> Error {
        let device = self
            .0
            .iter()
            .map(|pool| pool.name.as_str())
            .collect::<Vec<_>>()
            .join(" or ");
        Error::OutOfMemory(Box::new(Shortfall {
            device,
            cause: failure.reason,
            would_fit,
        }))
    }
}

/// The machine's memory, as ggml counts it.
fn ram(native: Native) -> Result<u64> {
    let cpu = native
        .devices()
        .flatten()
        .find(|device| device.kind == DeviceKind::Cpu);
    cpu.map(|cpu| cpu.memory_total)
        .ok_or_else(|| Error::Inference {
            reason: "no CPU back end is loaded".into(),
        })
}
