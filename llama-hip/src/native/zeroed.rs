//! A large buffer that costs nothing until it is written.

use std::alloc::{Layout, alloc_zeroed};

/// As `vec![0; size]`, but a lack of memory does not end the program.
pub(crate) fn zeroed(size: usize) -> Option<Vec<u8>> {
    let layout = Layout::array::<u8>(size).ok().filter(|_| size > 0)?;
    // SAFETY: the size is not zero.
    let start = Some(unsafe { alloc_zeroed(layout) }).filter(|start| !start.is_null())?;
    // SAFETY: the global allocator gave these bytes for that layout, and they are initialised.
    let mut bytes = unsafe { Vec::from_raw_parts(start, size, size) };
    prefer_huge_pages(&mut bytes);
    Some(bytes)
}

/// Mapping small pages takes several times as long as filling them, and most distributions give huge ones only on request.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(bytes: &mut [u8]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = bytes.as_ptr().align_offset(HUGE_PAGE);
    if let Some(aligned) = bytes.get_mut(skipped..) {
        let size = aligned.len() / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: these pages are ours, and the advice changes none of their bytes.
        unsafe { libc::madvise(aligned.as_mut_ptr().cast(), size, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages(_: &mut [u8]) {}
