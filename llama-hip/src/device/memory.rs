//! How much memory a GPU really has: its driver's figure, held to the system's own accounts.

use rocm_locate::Memory;

const GIB: u64 = 1 << 30;
/// What an integrated GPU leaves free of the RAM that is available.
const HEADROOM: u64 = GIB;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct GpuMemory {
    /// The most that its driver will hand out. `None` if nothing says.
    pub(crate) limit: Option<u64>,
    /// The RAM that its driver can still pin, if that is known.
    pub(crate) pinnable: Option<u64>,
    pub(crate) unified: Option<UnifiedMemory>,
}

/// What an integrated GPU takes beyond its carve-out comes from the RAM that the CPU uses too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct UnifiedMemory {
    /// The free part of the memory that it has to itself.
    pub(crate) carve_out: u64,
    /// The RAM that the GPU and the CPU can have together with no harm to other programs.
    pub(crate) available: u64,
    /// The same, if idle programs are swapped out.
    pub(crate) most: u64,
    /// Whether Linux's amdgpu driver sets its limit.
    pub(crate) has_gtt: bool,
}

/// How a back end on this system allocates.
#[derive(Clone, Copy)]
pub(super) enum Allocator {
    Discrete,
    /// From the carve-out, and then from the RAM that Windows shares.
    Shared,
    /// From the carve-out, and then from GTT.
    Gtt,
    /// From the larger of those alone, as Linux's compute driver does.
    LargerPool,
}

impl GpuMemory {
    pub(super) fn new(reported: Option<u64>, allocator: Allocator, pools: Memory) -> Self {
        let unused =
            |size: Option<u64>, used: Option<u64>| Some(size?.saturating_sub(used.unwrap_or(0)));
        let dedicated = unused(pools.dedicated, pools.dedicated_used);
        let shared = unused(pools.shared, pools.shared_used);
        let carve_out = match allocator {
            Allocator::Discrete => {
                return Self {
                    limit: reported.into_iter().chain(dedicated).min(),
                    pinnable: shared,
                    unified: None,
                };
            }
            Allocator::LargerPool if pools.dedicated < pools.shared => 0,
            Allocator::Shared | Allocator::Gtt | Allocator::LargerPool => dedicated.unwrap_or(0),
        };
        let unified = |available: u64| {
            let total = pools.system.unwrap_or(available);
            let swapping = available.saturating_add(pools.swap_available.unwrap_or(0));
            let left_to_system = (total / 8).clamp(GIB, 4 * GIB);
            let most = swapping.min(total.saturating_sub(left_to_system));
            let available = available.saturating_sub(HEADROOM);
            UnifiedMemory {
                carve_out,
                available,
                most: most.max(available),
                has_gtt: shared.is_some() && !matches!(allocator, Allocator::Shared),
            }
        };
        let addressable = shared.map(|shared| carve_out + shared);
        Self {
            limit: reported.into_iter().chain(addressable).min(),
            pinnable: shared,
            unified: pools.system_available.map(unified),
        }
    }

    /// What a model can take at no cost to other programs.
    pub(crate) fn free(self) -> Option<u64> {
        let of_ram = self.unified.map(|it| it.carve_out + it.available);
        self.limit.into_iter().chain(of_ram).min()
    }

    /// The RAM that is available, but that an integrated GPU's driver will not use.
    pub(crate) fn out_of_reach(self) -> u64 {
        let beyond =
            |(it, limit): (UnifiedMemory, u64)| (it.carve_out + it.available).saturating_sub(limit);
        self.unified.zip(self.limit).map_or(0, beyond)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In GiB, on a machine with 128 of RAM.
    fn memory(
        reported: u64,
        allocator: Allocator,
        dedicated: (u64, u64),
        shared: u64,
        available: u64,
    ) -> GpuMemory {
        let mut pools = Memory::default();
        (pools.dedicated, pools.dedicated_used) =
            (Some(dedicated.0 * GIB), Some(dedicated.1 * GIB));
        (pools.shared, pools.system_available) = (Some(shared * GIB), Some(available * GIB));
        (pools.system, pools.swap_available) = (Some(128 * GIB), Some(8 * GIB));
        GpuMemory::new((reported > 0).then_some(reported * GIB), allocator, pools)
    }

    #[test]
    fn an_integrated_gpu_is_held_to_its_gtt_and_shares_the_available_ram() {
        let busy = memory(132, Allocator::Gtt, (2, 1), 128, 40);
        assert_eq!([busy.limit, busy.free()], [Some(129 * GIB), Some(40 * GIB)]);
        assert_eq!(
            (busy.unified.unwrap().most, busy.out_of_reach()),
            (48 * GIB, 0)
        );

        let idle = memory(132, Allocator::Gtt, (1, 0), 64, 121);
        assert_eq!(
            (idle.free(), idle.out_of_reach()),
            (Some(65 * GIB), 56 * GIB)
        );
        assert_eq!(idle.unified.unwrap().most, 124 * GIB);

        let carved = memory(96, Allocator::Gtt, (96, 0), 16, 1);
        assert_eq!(carved.free(), Some(96 * GIB));
    }

    #[test]
    fn hip_on_linux_has_no_use_of_a_carve_out_that_is_smaller_than_gtt() {
        let carve_out = |size| {
            memory(64, Allocator::LargerPool, (size, 0), 32, 40)
                .unified
                .unwrap()
                .carve_out
        };
        assert_eq!([carve_out(16), carve_out(64)], [0, 64 * GIB]);
    }

    #[test]
    fn a_discrete_gpu_loses_what_others_use_and_borrows_no_ram() {
        assert_eq!(
            memory(16, Allocator::Discrete, (16, 3), 32, 60).free(),
            Some(13 * GIB)
        );
    }

    #[test]
    fn a_driver_that_reports_nothing_leaves_the_memory_unknown_not_zero() {
        assert_eq!(
            GpuMemory::new(None, Allocator::Discrete, Memory::default()).free(),
            None
        );
        assert_eq!(
            memory(0, Allocator::Discrete, (8, 1), 0, 0).free(),
            Some(7 * GIB)
        );
    }
}
