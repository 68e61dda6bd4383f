//! What a load has learnt from allocations that were refused although they were planned for.

use crate::device::Accelerator;

/// Each takes a quarter off, so by then a device has a tenth of what it claimed.
const MOST_REFUSALS: usize = 8;

#[derive(Default)]
pub(crate) struct Refusals {
    count: usize,
    /// What each device, or else the host, is held to.
    caps: Vec<(Option<Accelerator>, u64)>,
}

impl Refusals {
    /// `tried` has the bytes on `devices` and then on the host. Which of them refused is not known.
    /// Says whether another plan is worth a try.
    pub(crate) fn add(&mut self, devices: &[Accelerator], tried: &[u64]) -> bool {
        let host = devices.is_empty().then_some(None);
        let computing = devices.iter().cloned().map(Some).chain(host);
        self.caps
            .extend(computing.zip(tried.iter().map(|bytes| bytes / 4 * 3)));
        self.count += 1;
        self.count <= MOST_REFUSALS
    }

    /// For each of `devices`, and then for the host.
    pub(super) fn caps(&self, devices: &[Accelerator]) -> Vec<u64> {
        let cap = |device: Option<&Accelerator>| {
            let is_its = |capped: &Option<Accelerator>| match (capped, device) {
                (Some(capped), Some(device)) => capped.is(device),
                (capped, device) => capped.is_none() && device.is_none(),
            };
            let its = self.caps.iter().filter(|(capped, _)| is_its(capped));
            its.fold(u64::MAX, |least, &(_, cap)| least.min(cap))
        };
        devices.iter().map(Some).chain([None]).map(cap).collect()
    }
}
