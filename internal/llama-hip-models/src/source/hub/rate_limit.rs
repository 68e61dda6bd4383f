//! How long to wait when the hub says to come back later.

use std::time::Duration;

use ureq::http::{HeaderMap, StatusCode, header};

/// For one request. The hub counts in windows of five minutes.
const MAX_TOTAL: Duration = Duration::from_secs(330);
const MAX_WAITS: u32 = 5;

/// The waits of one request.
#[derive(Default)]
pub(super) struct Waits {
    count: u32,
    total: Duration,
}

impl Waits {
    /// The wait that this answer asks for, if it asks for one.
    pub fn asked(&self, status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
        let text = |name| headers.get(name)?.to_str().ok();
        let retry_after = text(header::RETRY_AFTER.as_str()).and_then(seconds);
        let seconds = match status {
            StatusCode::TOO_MANY_REQUESTS => (text("ratelimit").and_then(until_reset))
                .or(retry_after)
                .unwrap_or(1 << self.count),
            StatusCode::SERVICE_UNAVAILABLE => retry_after?,
            _ => return None,
        };
        Some(Duration::from_secs(seconds))
    }

    /// Counts the wait, unless it would pass a limit.
    pub fn allow(&mut self, wait: Duration) -> bool {
        self.count += 1;
        self.total = self.total.saturating_add(wait);
        self.count <= MAX_WAITS && self.total <= MAX_TOTAL
    }
}

/// Reads `"api";r=0;t=55`. Every answer has the header, and only a quota with no requests
/// remaining is the cause. The time is rounded, so one second is added.
fn until_reset(quotas: &str) -> Option<u64> {
    let reset = |quota: &str| {
        let parameter = |name: &str| {
            let mut pairs = quota.split(';').filter_map(|pair| pair.split_once('='));
            seconds(pairs.find(|(key, _)| key.trim() == name)?.1)
        };
        parameter("t").filter(|_| parameter("r") == Some(0))
    };
    Some(quotas.split(',').filter_map(reset).max()?.saturating_add(1))
}

fn seconds(text: &str) -> Option<u64> {
    text.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn only_a_spent_quota_sets_the_wait(left in 0..3u64, reset: u64, gap in " ?", noise in "[a-z=;\" ]{0,12}") {
            let header = format!("{noise},\"api\";{gap}r={left};{gap}t{gap}={gap}{reset}");
            prop_assert_eq!(until_reset(&header), (left == 0).then(|| reset.saturating_add(1)));
        }
    }
}
