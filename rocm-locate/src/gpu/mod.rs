//! AMD GPUs, found with or without ROCm.
//!
//! Linux: the KFD topology, then the PCI bus. Windows: the system's device list, checked against
//! the HIP runtime's. WSL2: the runtime alone.

mod discovery;
mod linux;
mod meminfo;
mod overrides;
mod pci;
mod sysfs;
mod tools;
mod visibility;
mod windows;
mod wsl;

use std::fmt;

pub(crate) use discovery::discover;
pub use pci::PciAddress;

use crate::target::as_set;
use crate::target::table::MI300A_DEVICE_ID;
use crate::{Gfx, Problem};

/// What told of a GPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[non_exhaustive]
pub enum GpuSource {
    /// Linux's compute driver.
    Kfd,
    /// Linux's PCI bus alone: the compute driver does not list the GPU.
    Pci,
    /// Windows's device list alone.
    DeviceList,
    /// `hipInfo`.
    HipInfo,
    /// `offload-arch` or `amdgpu-arch`.
    OffloadArch,
    /// `rocminfo`.
    Rocminfo,
}

impl fmt::Display for GpuSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Kfd => "the KFD topology",
            Self::Pci => "the PCI bus",
            Self::DeviceList => "the device list",
            Self::HipInfo => "hipInfo",
            Self::OffloadArch => "offload-arch",
            Self::Rocminfo => "rocminfo",
        })
    }
}

/// The pools of memory that a GPU draws on, in bytes. `None` means unknown.
///
/// They overlap, so never add them all: shared memory is a part of system memory.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Memory {
    /// A card's VRAM, or the carve-out that the firmware gives an integrated GPU.
    pub dedicated: Option<u64>,
    /// How much of `dedicated` is in use, by graphics too.
    pub dedicated_used: Option<u64>,
    /// GTT: the most system memory that the driver lets the GPU map.
    pub shared: Option<u64>,
    /// How much of `shared` is in use.
    pub shared_used: Option<u64>,
    /// System memory, which does not include the carve-out.
    pub system: Option<u64>,
    /// How much of `system` can be had without swapping, with the pages that the GPU's driver keeps for reuse.
    pub system_available: Option<u64>,
    /// The room that is left to swap other programs out.
    pub swap_available: Option<u64>,
}

/// One AMD GPU, or one partition of an Instinct card.
#[derive(Debug, Clone, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct Gpu {
    gfx: Option<Gfx>,
    effective_gfx: Option<Gfx>,
    name: String,
    integrated: bool,
    visible: bool,
    hip_index: Option<usize>,
    pci_address: Option<PciAddress>,
    memory: Memory,
    source: GpuSource,
    #[cfg_attr(feature = "serde", serde(skip))]
    device_id: Option<u16>,
    #[cfg_attr(feature = "serde", serde(skip))]
    uuid: Option<String>,
    /// The runtime's node number, which counts CPU nodes too.
    #[cfg_attr(feature = "serde", serde(skip))]
    pub(crate) node: Option<usize>,
}

impl Gpu {
    fn new(source: GpuSource, gfx: Option<Gfx>, device_id: Option<u16>) -> Self {
        let gfx = gfx.or_else(|| Gfx::of_device_id(device_id?));
        let chip = gfx.as_ref().and_then(Gfx::chip);
        Self {
            name: match (chip, device_id) {
                (Some(chip), _) => format!("AMD {}", chip.code_name),
                (None, Some(id)) => format!("AMD GPU 1002:{id:04x}"),
                (None, None) => "AMD GPU".to_owned(),
            },
            integrated: chip.is_some_and(|chip| chip.integrated)
                || device_id == Some(MI300A_DEVICE_ID),
            effective_gfx: gfx.clone(),
            gfx,
            visible: true,
            hip_index: None,
            pci_address: None,
            memory: Memory::default(),
            source,
            device_id,
            uuid: None,
            node: None,
        }
    }

    fn rename(&mut self, name: Option<&str>) {
        if let Some(name) = name.map(str::trim).filter(|name| !name.is_empty()) {
            self.name = name.chars().filter(|c| !c.is_control()).take(128).collect();
        }
    }

    /// The chip's own target. It is `None` rather than a guess.
    pub fn gfx(&self) -> Option<&Gfx> {
        self.gfx.as_ref()
    }

    /// The target to build for: the chip's own, unless `HSA_OVERRIDE_GFX_VERSION` replaces it.
    pub fn effective_gfx(&self) -> Option<&Gfx> {
        self.effective_gfx.as_ref()
    }

    /// The product name where the system has one, else the chip's.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it is a part of the processor, and shares system memory.
    pub fn is_integrated(&self) -> bool {
        self.integrated
    }

    /// False if a variable hides it, or if the runtime can reach other GPUs but not this one.
    pub fn is_visible(&self) -> bool {
        self.visible
    }

    /// The device number that HIP gives it, if it is visible and the runtime's order is known.
    pub fn hip_index(&self) -> Option<usize> {
        self.hip_index
    }

    /// Its place on the PCI bus.
    pub fn pci_address(&self) -> Option<PciAddress> {
        self.pci_address
    }

    /// Its memory, at the time of discovery.
    pub fn memory(&self) -> Memory {
        self.memory
    }

    /// What told of it.
    pub fn source(&self) -> GpuSource {
        self.source
    }
}

/// Displays as `AMD Radeon RX 7800 XT (gfx1101)`.
impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} ({})",
            self.name,
            self.gfx.as_ref().map_or("unknown target", Gfx::as_str)
        )
    }
}

/// A host's GPUs, hidden ones included, and what stands between them and a program.
///
/// It dereferences to a slice of [`Gpu`].
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Gpus {
    gpus: Vec<Gpu>,
    problems: Vec<Problem>,
    /// Whether the system gave a list of its own, which needs no ROCm.
    is_complete: bool,
}

impl Gpus {
    /// Whether the machine is known to have none. On WSL2, a list is also empty for want of ROCm.
    pub fn is_known_to_be_empty(&self) -> bool {
        self.is_complete && self.gpus.is_empty()
    }

    /// Errors first. If no GPU can be used, the first says why.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// The GPU at an address, such as the one that `hipDeviceGetPCIBusId` gives.
    pub fn at(&self, address: PciAddress) -> Option<&Gpu> {
        self.gpus
            .iter()
            .find(|gpu| gpu.pci_address == Some(address))
    }

    /// The effective targets of the visible discrete GPUs, else of the visible integrated ones.
    pub fn default_targets(&self) -> Vec<Gfx> {
        let targets_of = |integrated| {
            let chosen = self
                .gpus
                .iter()
                .filter(|gpu| gpu.visible && gpu.integrated == integrated);
            as_set(chosen.filter_map(|gpu| gpu.effective_gfx.clone()))
        };
        Some(targets_of(false))
            .filter(|discrete| !discrete.is_empty())
            .unwrap_or_else(|| targets_of(true))
    }
}

impl std::ops::Deref for Gpus {
    type Target = [Gpu];

    fn deref(&self) -> &[Gpu] {
        &self.gpus
    }
}
