//! What lies on each device, in numbers.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One device's part of a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeviceShare {
    /// A GPU's name, a remote device's address, or `CPU`.
    pub name: String,
    /// `hip`, `vulkan`, `rpc`, `cpu`, or another module's name.
    pub backend: String,
    /// The layers that it computes.
    pub layers: usize,
    /// The weights that it holds. The CPU always has the table of embeddings.
    pub weight_bytes: u64,
    /// Those, and its part of the KV cache and the work space once the context is full.
    pub bytes: u64,
}

/// A [`Placement`](crate::Placement)'s figures, as they serialise.
#[doc(hidden)]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allocation {
    /// The CPU comes last.
    pub devices: Vec<DeviceShare>,
    pub cpu_expert_layers: usize,
    pub context_size: usize,
    pub batch_size: usize,
    pub expert_cache_bytes: u64,
    pub is_pinned: bool,
}

impl Allocation {
    /// All but the CPU.
    pub fn accelerators(&self) -> &[DeviceShare] {
        self.devices
            .split_last()
            .map_or(&[], |(_cpu, others)| others)
    }

    /// The CPU's share, unless it only looks up embeddings.
    pub fn working_cpu(&self) -> Option<&DeviceShare> {
        (self.devices.last()).filter(|cpu| cpu.layers + self.cpu_expert_layers > 0)
    }

    pub(super) fn layers(&self) -> usize {
        self.devices.iter().map(|device| device.layers).sum()
    }
}

impl fmt::Display for Allocation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.accelerators().is_empty() {
            return formatter.write_str("CPU");
        }
        let describe = |device: &DeviceShare, experts: usize| {
            let layers = format!("{} of {} layers", device.layers, self.layers());
            let part = match (device.layers, experts) {
                (_, 0) => layers,
                (0, _) => format!("the experts of {experts} layers"),
                _ => format!("{layers} and the experts of {experts} more"),
            };
            let size = match device.weight_bytes {
                bytes @ ..0x4000_0000 => format!("{} MiB", bytes.div_ceil(1 << 20)),
                bytes => format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)),
            };
            format!("{} ({part}, {size})", device.name)
        };
        let others = self.accelerators().iter().map(|device| describe(device, 0));
        let cpu = self
            .working_cpu()
            .map(|cpu| describe(cpu, self.cpu_expert_layers));
        formatter.write_str(&Vec::from_iter(others.chain(cpu)).join(" and "))
    }
}
