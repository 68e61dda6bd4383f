//! Joins what DXGI, the kernel and the counters say of each adapter.

use std::sync::{LazyLock, Mutex, PoisonError};

use libloading::Library;
use rocm_locate::Memory;

use super::adapter::Adapter;
use super::counters::Counters;
use super::dxgi::{self, Description};
use crate::runtime::system;

/// The adapters that are hardware. Internal to the llama-hip family.
pub fn adapters() -> Vec<Adapter> {
    // They are opened late, since Windows' smallest editions lack them.
    static SOURCES: LazyLock<Mutex<Option<Sources>>> = LazyLock::new(|| {
        // SAFETY: these are the system's own libraries.
        Mutex::new(unsafe { Sources::open(|name| system::open_installed(name).ok()) })
    });
    let mut sources = SOURCES.lock().unwrap_or_else(PoisonError::into_inner);
    sources.as_mut().map(Sources::read).unwrap_or_default()
}

struct Sources {
    dxgi: Library,
    gdi: Library,
    counters: Option<Counters>,
}

impl Sources {
    /// # Safety
    /// `library` must give the one of Windows that has that name.
    unsafe fn open(library: impl Fn(&str) -> Option<Library>) -> Option<Self> {
        Some(Self {
            dxgi: library("dxgi.dll")?,
            gdi: library("gdi32.dll")?,
            // SAFETY: passed on to the caller.
            counters: library("pdh.dll").and_then(|pdh| unsafe { Counters::open(pdh) }),
        })
    }

    fn read(&mut self) -> Vec<Adapter> {
        let usage = self.counters.as_mut().and_then(Counters::read);
        let [dedicated, shared] = usage.unwrap_or_default();
        let adapter = |found: Description| {
            let mut memory = Memory::default();
            memory.dedicated =
                Some(found.dedicated_video_memory as u64 + found.dedicated_system_memory as u64);
            memory.dedicated_used = dedicated.of(found.luid);
            memory.shared = Some(found.shared_system_memory as u64);
            memory.shared_used = shared.of(found.luid);
            let name = found.name.split(|&letter| letter == 0).next();
            Adapter {
                name: String::from_utf16_lossy(name.unwrap_or_default()),
                vendor_id: found.vendor_id,
                device_id: found.device_id,
                // SAFETY: `open` was promised that library.
                address: unsafe { dxgi::address(&self.gdi, found.luid) },
                memory,
            }
        };
        // SAFETY: `open` was promised that library.
        let listed = unsafe { dxgi::list(&self.dxgi) };
        listed.into_iter().flatten().map(adapter).collect()
    }
}

#[test]
fn the_systems_own_libraries_give_the_same_adapters_each_time() {
    let names = || Vec::from_iter(adapters().into_iter().map(|adapter| adapter.name));
    assert_eq!(names(), names());
}

#[test]
#[ignore = "needs the stand-in DLLs, which `cargo xtask windows` builds"]
fn each_adapter_has_its_address_and_what_all_programs_use() {
    let path = std::path::Path::new(&std::env::var_os("STAND_INS").unwrap()).join("adapters.dll");
    // SAFETY: the stand-in is compiled against the headers of all three libraries.
    let sources = unsafe { Sources::open(|_| system::open(&path).ok()) };
    let describe = |adapter: Adapter| {
        let Memory {
            dedicated,
            dedicated_used,
            shared,
            shared_used,
            ..
        } = adapter.memory;
        let sizes = [dedicated, dedicated_used, shared, shared_used];
        format!(
            "{} {:x}:{:x} {:?} {:?}",
            adapter.name,
            adapter.vendor_id,
            adapter.device_id,
            adapter.address.map(|address| address.to_string()),
            sizes.map(|bytes| bytes.map(|bytes| bytes >> 20))
        )
    };
    assert_eq!(
        Vec::from_iter(sources.unwrap().read().into_iter().map(describe)),
        [
            r#"AMD Radeon RX 7900 XTX 1002:744c Some("0000:03:00.0") [Some(24560), Some(5000), Some(32000), Some(100)]"#,
            "AMD Radeon(TM) Graphics 1002:164e None [Some(512), None, Some(32000), None]",
        ]
    );
}
