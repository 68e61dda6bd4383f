//! PCI addresses.

use std::fmt;
use std::str::FromStr;

use crate::{Problem, ProblemKind};

/// A place on the PCI bus, written `0000:c5:00.0` by Linux, HIP and ggml alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PciAddress {
    domain: u32,
    bus: u8,
    device: u8,
    function: u8,
}

impl PciAddress {
    /// The address `domain:bus:device.function`.
    pub const fn new(domain: u32, bus: u8, device: u8, function: u8) -> Self {
        Self {
            domain,
            bus,
            device,
            function,
        }
    }

    /// The partitions of one card differ in their function alone.
    pub(super) fn card(self) -> Self {
        Self {
            function: 0,
            ..self
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (slot, function) = text.trim().split_once('.')?;
        let mut parts = slot.rsplitn(3, ':');
        let byte = |digits| u8::from_str_radix(digits, 16).ok();
        let (device, bus) = (byte(parts.next()?)?, byte(parts.next()?)?);
        let domain = u32::from_str_radix(parts.next().unwrap_or("0"), 16).ok()?;
        Some(Self::new(domain, bus, device, byte(function)?))
    }
}

/// The domain may be left out.
impl FromStr for PciAddress {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        Self::parse(text).ok_or_else(|| {
            let message = format!("`{}` is not a PCI address", text.escape_debug());
            Problem::error(
                ProblemKind::InvalidValue,
                message,
                "write it as in 0000:c5:00.0",
            )
        })
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:04x}:{:02x}:{:02x}.{:x}",
            self.domain, self.bus, self.device, self.function
        )
    }
}
