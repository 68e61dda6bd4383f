//! The families of kernels that the helper tries. `native/self-test/checks.cpp` in ggml-hip-sys has their checks.

use std::fmt;

/// They run in this order, so a fault that costs only a feature is met last. Types are ggml's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Suite {
    /// The module loads, and any device opens.
    Open,
    Basics,
    Cache(u32),
    Product(u32),
    Experts(u32),
    /// Rope in sections, as vision models and their successors have it.
    Sections,
    Attention {
        head: u64,
    },
    Convolution {
        kernel: u64,
    },
    DeltaNet {
        head: u64,
        has_gate_per_channel: bool,
    },
    Scan {
        state: u64,
        head: u64,
    },
    Replay,
    Flash(FlashShape),
    Copies {
        other: usize,
        through_host: bool,
    },
    Timing(Timing),
}

/// Those that measure, and compare nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timing {
    Link,
    Products(u32),
    Routing(u32),
    Host { weight_type: u32, threads: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FlashShape {
    pub(super) key: u64,
    pub(super) value: u64,
    /// The query heads for each head of the cache.
    pub(super) group: u64,
    pub(super) kv_type: u32,
    pub(super) has_sinks: bool,
    pub(super) is_capped: bool,
}

/// The helper's name for it, and that of its verdict.
impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, numbers): (_, &[u64]) = match *self {
            Self::Open => ("open", &[]),
            Self::Basics => ("basics", &[]),
            Self::Cache(id) => ("cache", &[id.into()]),
            Self::Product(id) => ("product", &[id.into()]),
            Self::Experts(id) => ("experts", &[id.into()]),
            Self::Sections => ("sections", &[]),
            Self::Attention { head } => ("attention", &[head]),
            Self::Convolution { kernel } => ("convolution", &[kernel]),
            Self::DeltaNet {
                head,
                has_gate_per_channel,
            } => ("delta", &[head, has_gate_per_channel.into()]),
            Self::Scan { state, head } => ("scan", &[state, head]),
            Self::Replay => ("replay", &[]),
            Self::Flash(it) => (
                "flash",
                &[
                    it.key,
                    it.value,
                    it.group,
                    it.kv_type.into(),
                    it.has_sinks.into(),
                    it.is_capped.into(),
                ],
            ),
            Self::Copies {
                other,
                through_host,
            } => ("copies", &[other as u64, through_host.into()]),
            Self::Timing(Timing::Link) => ("link", &[]),
            Self::Timing(Timing::Products(id)) => ("products", &[id.into()]),
            Self::Timing(Timing::Routing(id)) => ("routing", &[id.into()]),
            Self::Timing(Timing::Host {
                weight_type,
                threads,
            }) => ("host", &[weight_type.into(), threads as u64]),
        };
        f.write_str(kind)?;
        numbers.iter().try_for_each(|number| write!(f, "-{number}"))
    }
}
