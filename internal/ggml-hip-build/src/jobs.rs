//! How many compilers may run at once. The jobserver may allow fewer.

use crate::env::Env;
use crate::part::Part;

/// Cargo's `-j`, lowered until each job has the memory that its largest file needs.
pub fn count(env: &Env, part: &Part, free_memory: Option<u64>) -> u64 {
    let cargo = env
        .get("NUM_JOBS")
        .and_then(|jobs| jobs.to_str()?.parse().ok())
        .unwrap_or(1);
    free_memory
        .map_or(cargo, |free| (free / part.memory_per_job).min(cargo))
        .max(1)
}

#[cfg(not(windows))]
pub fn free_memory() -> Option<u64> {
    let read = |path| std::fs::read_to_string(path).ok();
    let meminfo = read("/proc/meminfo")?;
    let available = meminfo
        .lines()
        .find_map(|line| line.strip_prefix("MemAvailable:"))?;
    let available = available.split_whitespace().next()?.parse::<u64>().ok()? * 1024;
    // In a container, /proc describes the whole machine.
    let limit = read("/sys/fs/cgroup/memory.max").and_then(|limit| limit.trim().parse().ok());
    Some(available.min(limit.unwrap_or(u64::MAX)))
}

#[cfg(windows)]
#[allow(unsafe_code, reason = "one system call, which std does not wrap")]
pub fn free_memory() -> Option<u64> {
    use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
    let mut status = MEMORYSTATUSEX {
        dwLength: size_of::<MEMORYSTATUSEX>() as u32,
        ..Default::default()
    };
    // SAFETY: `status` is writable, and its length field is set as the call requires.
    (unsafe { GlobalMemoryStatusEx(&raw mut status) } != 0).then_some(status.ullAvailPhys)
}
