//! The performance counters from which the Task Manager shows a GPU's memory.

use std::ptr::{null, null_mut};

use libloading::Library;
use windows_sys::Win32::Foundation::LUID;
use windows_sys::Win32::System::Performance::{
    PDH_CSTATUS_NEW_DATA, PDH_FMT_COUNTERVALUE_ITEM_W, PDH_FMT_LARGE, PDH_HCOUNTER, PDH_HQUERY,
    PDH_MORE_DATA,
};
use windows_sys::w;

type Open = unsafe extern "system" fn(*const u16, usize, &mut PDH_HQUERY) -> u32;
type Add = unsafe extern "system" fn(PDH_HQUERY, *const u16, usize, &mut PDH_HCOUNTER) -> u32;
type Collect = unsafe extern "system" fn(PDH_HQUERY) -> u32;
type Item = PDH_FMT_COUNTERVALUE_ITEM_W;
type Read = unsafe extern "system" fn(PDH_HCOUNTER, u32, &mut u32, &mut u32, *mut Item) -> u32;

/// The bytes in use, by the names of the counter's instances.
#[derive(Default)]
pub(super) struct Usage(Vec<(String, u64)>);

impl Usage {
    /// An adapter has an instance for each of its chips, such as `luid_0x00000000_0x0000C3F1_phys_0`.
    pub fn of(&self, luid: LUID) -> Option<u64> {
        let start = format!("luid_0x{:08x}_0x{:08x}_", luid.HighPart, luid.LowPart);
        let own = self.0.iter().filter(|(name, _)| name.starts_with(&start));
        own.map(|&(_, bytes)| bytes).reduce(u64::saturating_add)
    }
}

/// It is never closed: opening takes a fifth of a second, and reading no time.
pub(super) struct Counters {
    library: Library,
    query: PDH_HQUERY,
    /// Of dedicated memory, and of shared.
    counters: [PDH_HCOUNTER; 2],
}

// SAFETY: PDH ties no query to a thread.
unsafe impl Send for Counters {}

impl Counters {
    /// # Safety
    /// `library` must be pdh.dll.
    pub unsafe fn open(library: Library) -> Option<Self> {
        let paths = [
            w!("\\GPU Adapter Memory(*)\\Dedicated Usage"),
            w!("\\GPU Adapter Memory(*)\\Shared Usage"),
        ];
        let (mut query, mut counters) = (null_mut(), [null_mut(); 2]);
        // SAFETY: pdh.h gives the functions these types, and the paths end in a zero.
        let is_open = unsafe {
            let open = library.get::<Open>("PdhOpenQueryW").ok()?;
            // The counters' names are otherwise those of the system's language.
            let add = library.get::<Add>("PdhAddEnglishCounterW").ok()?;
            let mut pairs = paths.into_iter().zip(&mut counters);
            open(null(), 0, &mut query) == 0
                && pairs.all(|(path, counter)| add(query, path, 0, counter) == 0)
        };
        is_open.then_some(Self {
            library,
            query,
            counters,
        })
    }

    /// The use of dedicated memory, and of shared.
    pub fn read(&mut self) -> Option<[Usage; 2]> {
        // SAFETY: pdh.h gives the function this type, and the query is open.
        let status =
            unsafe { self.library.get::<Collect>("PdhCollectQueryData").ok()?(self.query) };
        (status == 0).then(|| {
            self.counters
                .map(|counter| self.instances(counter).unwrap_or_default())
        })
    }

    fn instances(&self, counter: PDH_HCOUNTER) -> Option<Usage> {
        let (mut bytes, mut count) = (0, 0);
        // SAFETY: pdh.h gives the function this type. It is told the size of `items`, in which it
        // puts `count` items and then their names, each ending in a zero.
        unsafe {
            let read = self
                .library
                .get::<Read>("PdhGetFormattedCounterArrayW")
                .ok()?;
            if read(counter, PDH_FMT_LARGE, &mut bytes, &mut count, null_mut()) != PDH_MORE_DATA {
                return None;
            }
            let mut items = vec![Item::default(); (bytes as usize).div_ceil(size_of::<Item>())];
            if read(
                counter,
                PDH_FMT_LARGE,
                &mut bytes,
                &mut count,
                items.as_mut_ptr(),
            ) != 0
            {
                return None;
            }
            let instance = |item: &Item| {
                let letters = (0..).map(|place| item.szName.add(place).read());
                let name = Vec::from_iter(letters.take_while(|&letter| letter != 0));
                let value = item.FmtValue.Anonymous.largeValue.try_into().ok()?;
                let is_valid = item.FmtValue.CStatus <= PDH_CSTATUS_NEW_DATA;
                is_valid.then(|| (String::from_utf16_lossy(&name).to_ascii_lowercase(), value))
            };
            Some(Usage(
                items
                    .iter()
                    .take(count as usize)
                    .filter_map(instance)
                    .collect(),
            ))
        }
    }
}
