//! gfx targets: the names of AMD's instruction sets.

mod list;
pub(crate) mod table;

use std::fmt;

pub(crate) use list::product;
pub use list::{TargetRequest, parse_targets};

/// A well-formed gfx target, such as `gfx1103` or `gfx90a`. It need not be one that this crate knows.
///
/// Parsing ignores letter case and drops features: `gfx90a:xnack-` is `gfx90a`, whose code runs
/// with the feature on or off.
///
/// ```
/// let gfx: rocm_locate::Gfx = "GFX90A:sramecc+:xnack-".parse()?;
/// assert_eq!(gfx.as_str(), "gfx90a");
/// # Ok::<(), rocm_locate::Problem>(())
/// ```
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gfx {
    major: u32,
    name: Box<str>,
}

/// Wide enough for many generations to come, and too narrow for slips such as gfx110 or gfx9010.
const MAJORS: std::ops::RangeInclusive<u32> = 6..=29;

impl Gfx {
    /// The name, as clang's `--offload-arch` takes it.
    pub fn as_str(&self) -> &str {
        &self.name
    }

    /// Whether this crate's table has the target, or a GPU that runs it.
    pub fn is_known(&self) -> bool {
        table::CHIPS.iter().any(|chip| self.runs_on(&chip.gfx()))
    }

    /// The architecture, such as `RDNA3`, if the target is known.
    pub fn architecture(&self) -> Option<&'static str> {
        self.chip().map(|chip| chip.architecture)
    }

    /// Whether code that was compiled for this target runs on `gpu`.
    ///
    /// That takes the same target, or a generic one such as `gfx11-generic` that covers it.
    pub fn runs_on(&self, gpu: &Gfx) -> bool {
        self.processor() == gpu.processor()
            || gpu
                .chip()
                .is_some_and(|chip| chip.generic == Some(self.as_str()))
    }

    /// The target of the AMD GPU with this PCI device id. Internal to the llama-hip family.
    #[doc(hidden)]
    pub fn of_device_id(id: u16) -> Option<Self> {
        table::Chip::with_device_id(id).map(table::Chip::gfx)
    }

    /// Whether only GPUs inside processors have it. Internal to the llama-hip family.
    #[doc(hidden)]
    pub fn is_integrated(&self) -> bool {
        self.chip().is_some_and(|chip| chip.integrated)
    }

    fn processor(&self) -> &str {
        self.name.trim_end_matches("-strict")
    }

    pub(crate) fn chip(&self) -> Option<&'static table::Chip> {
        table::CHIPS
            .iter()
            .find(|chip| chip.name == self.processor())
    }

    /// From 7.0 on, ROCm's runtime refuses every GPU older than Vega.
    pub(crate) fn predates_rocm_7(&self) -> bool {
        self.major < 9
    }

    pub(crate) fn major(&self) -> u32 {
        self.major
    }

    /// The minor number and the stepping are single hexadecimal digits: 9.0.10 is gfx90a.
    pub(crate) fn from_numbers(major: u32, minor: u32, stepping: u32) -> Option<Self> {
        (MAJORS.contains(&major) && minor < 16 && stepping < 16).then(|| Self {
            major,
            name: format!("gfx{major}{minor:x}{stepping:x}").into(),
        })
    }

    /// Reads the form that `HSA_OVERRIDE_GFX_VERSION` takes: exactly three decimal numbers.
    pub(crate) fn from_dotted(text: &str) -> Option<Self> {
        let numbers: Option<Vec<u32>> = text
            .split('.')
            .map(|number| number.trim_start().parse().ok())
            .collect();
        let [major, minor, stepping] = numbers?[..] else {
            return None;
        };
        Self::from_numbers(major, minor, stepping)
    }

    /// The reverse of [`Gfx::from_dotted`].
    pub(crate) fn dotted(&self) -> Option<String> {
        let mut digits = self
            .processor()
            .chars()
            .rev()
            .map(|digit| digit.to_digit(16));
        let (stepping, minor) = (digits.next()??, digits.next()??);
        (!self.name.ends_with("-generic")).then(|| format!("{}.{minor}.{stepping}", self.major))
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let mut parts = text.split(':');
        let name = parts.next()?;
        if !parts.all(|feature| matches!(feature, "xnack+" | "xnack-" | "sramecc+" | "sramecc-")) {
            return None;
        }
        let number = name.strip_prefix("gfx")?;
        let major = match number.strip_suffix("-generic") {
            Some(series) => match series.split_once('-') {
                Some((major, minor)) => {
                    matches!(minor.as_bytes(), [b'0'..=b'9']).then_some(major)?
                }
                None => series,
            },
            None => {
                let number = number.strip_suffix("-strict").unwrap_or(number);
                let (major, digits) = number.split_at_checked(number.len().checked_sub(2)?)?;
                digits
                    .bytes()
                    .all(|digit| digit.is_ascii_hexdigit())
                    .then_some(major)?
            }
        };
        let major = MAJORS.clone().find(|known| known.to_string() == major)?;
        Some(Self {
            major,
            name: name.into(),
        })
    }
}

impl table::Chip {
    pub fn gfx(&self) -> Gfx {
        Gfx::parse(self.name).expect("the table holds well-formed targets")
    }
}

impl AsRef<str> for Gfx {
    fn as_ref(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for Gfx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

impl fmt::Debug for Gfx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Sorted and without repeats, so that equal sets give equal cache keys.
pub(crate) fn as_set(targets: impl IntoIterator<Item = Gfx>) -> Vec<Gfx> {
    targets
        .into_iter()
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .collect()
}
