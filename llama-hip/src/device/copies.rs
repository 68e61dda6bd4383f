//! Copies between two GPUs, which some drivers and mainboards get wrong without a word.

use super::choice::Fallback;
use super::driver_settings;
use super::gpu::Gpu;
use super::self_test::{SelfTester, Subject, Verdict};
use crate::native::Native;
use crate::{CpuReason, Error, Result};

/// Sends them through the host unless they pass their test. The inner error is for a pair that fails that way too.
pub(super) fn secure(
    native: Native,
    tester: &SelfTester<'_>,
    pair: [&Gpu; 2],
    fallbacks: &mut Vec<Fallback>,
) -> Result<Result<(), CpuReason>> {
    let [first, second] = pair.map(Gpu::route);
    // ggml has no other way between two back ends.
    if first.module != second.module {
        return Ok(Ok(()));
    }
    let other = format!(
        "{} {}",
        second.device.description, second.device.pci_address
    );
    let subject = Subject {
        surroundings: &other,
        ..first.subject()
    };
    let test = |through_host| tester.copies(subject, second.device.index_in_backend, through_host);
    let setting = format!(
        "copies between GPUs {} and {} go through the host",
        pair[0].index(),
        pair[1].index()
    );
    match test(false)? {
        Verdict::Passed => return Ok(Ok(())),
        Verdict::Unknown(why) => {
            driver_settings::record(setting, format!("direct ones are untested: {why}"))
        }
        Verdict::Failed(why) | Verdict::NoFlashAttention(why) => {
            if let Verdict::Failed(why) = test(true)? {
                return Ok(Err(why));
            }
            let cause = format!("{setting}, since {}", why.cause());
            fallbacks.push(Fallback::fault(CpuReason::new(cause, why.fix())));
            driver_settings::record(setting, why.cause());
        }
    }
    let reroute = |gpu: &Gpu| native.copy_through_host(&gpu.route().device);
    pair.into_iter()
        .try_for_each(reroute)
        .map(Ok)
        .map_err(Error::inference)
}
