//! The system's memory on Linux, as a GPU can have it.

use super::Gpu;
use super::sysfs::number;
use crate::probe::Probe;

const PAGE: u64 = 4096;
/// Together, all that `/proc/meminfo` accounts for. A driver's own pages are in none of them.
const ACCOUNTS: [&str; 13] = [
    "MemFree",
    "Buffers",
    "Cached",
    "SwapCached",
    "AnonPages",
    "Slab",
    "KernelStack",
    "PageTables",
    "SecPageTables",
    "VmallocUsed",
    "Percpu",
    "Hugetlb",
    "Balloon",
];

pub(super) fn add_system_memory(probe: &Probe, gpus: &mut [Gpu]) {
    let meminfo = probe.read(&probe.path("/proc/meminfo")).unwrap_or_default();
    let bytes = |key: &str| number(&meminfo, key)?.checked_mul(1024);
    // The kernel's TTM keeps the pages that a GPU has freed, and `MemAvailable` leaves those out.
    let pooled = bytes("GPUReclaim").or_else(|| infer_pool(probe, gpus, bytes));
    for gpu in gpus {
        gpu.memory.system = bytes("MemTotal");
        gpu.memory.system_available =
            bytes("MemAvailable").map(|free| free.saturating_add(pooled.unwrap_or(0)));
        gpu.memory.swap_available = bytes("SwapFree");
    }
}

/// Before Linux 7.1 only root can read the pool's size. It is what nothing else accounts for.
fn infer_pool(probe: &Probe, gpus: &[Gpu], bytes: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let read = |path| probe.read(&probe.path(path));
    let most: u64 = (read("/sys/module/amdttm/parameters/page_pool_size"))
        .or_else(|| read("/sys/module/ttm/parameters/page_pool_size"))?
        .trim()
        .parse()
        .ok()?;
    let compressed = number(&read("/proc/vmstat")?, "nr_zspages").unwrap_or(0);
    let known = (ACCOUNTS.into_iter().filter_map(&bytes))
        .chain(gpus.iter().filter_map(|gpu| gpu.memory.shared_used))
        .fold(compressed.saturating_mul(PAGE), u64::saturating_add);
    let unknown = bytes("MemTotal")?.saturating_sub(known);
    Some(unknown.min(most.saturating_mul(PAGE)))
}
