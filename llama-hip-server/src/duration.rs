//! Times as people and clients write them.

use std::time::Duration;

/// Far enough to mean never, and near enough to add to any instant.
pub const FOREVER: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim().to_lowercase();
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(&text).ok());
    time.map(|time| time.min(FOREVER))
        .ok_or("write a time such as 90s, 5m or 2h")
}
