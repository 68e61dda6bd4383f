//! Version numbers of ROCm and HIP.

use std::fmt;

/// A version that compares by number, so that 7.14 follows 7.9.
///
/// For HIP, the third number is a build stamp rather than a patch level.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    major: u32,
    minor: u32,
    patch: u32,
}

impl Version {
    /// The version `major.minor.patch`.
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self {
            major,
            minor,
            patch,
        }
    }

    /// The first number.
    pub fn major(self) -> u32 {
        self.major
    }

    /// The second number.
    pub fn minor(self) -> u32 {
        self.minor
    }

    /// The third number, or 0 where there was none.
    pub fn patch(self) -> u32 {
        self.patch
    }

    /// Reads the leading `X.Y` or `X.Y.Z` of forms such as `6.4.3-128` and `7.10.0a20251124`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let numeric = text
            .trim()
            .split(|c: char| !c.is_ascii_digit() && c != '.')
            .next()?;
        let mut numbers = numeric.split('.').map(|number| number.parse().ok());
        Some(Self::new(
            numbers.next()??,
            numbers.next()??,
            numbers.next().flatten().unwrap_or(0),
        ))
    }

    pub(crate) fn release(self) -> (u32, u32) {
        (self.major, self.minor)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}
