//! What Linux's sysfs says of GPUs.

use std::path::{Path, PathBuf};

use super::{Gpu, GpuSource, Memory, PciAddress};
use crate::Gfx;
use crate::probe::{Probe, value_of};
use crate::target::table::AMD_VENDOR_ID;

const TOPOLOGIES: [&str; 2] = [
    "sys/class/kfd/kfd/topology/nodes",
    "sys/devices/virtual/kfd/kfd/topology/nodes",
];
const VRAM_HEAP_TYPES: [u64; 2] = [1, 2];
const DISPLAY_CLASS: u32 = 0x03;
const ACCELERATOR_CLASS: u32 = 0x12;

/// A node of the KFD topology: a CPU, or a GPU with its render device.
pub(super) struct Node {
    pub gpu: Option<Gpu>,
    pub render_device: Option<PathBuf>,
}

pub(super) fn topology(probe: &Probe) -> Option<PathBuf> {
    probe.first(&probe.path("/"), &TOPOLOGIES)
}

pub(super) fn number(text: &str, key: &str) -> Option<u64> {
    value_of(text, key)?.parse().ok()
}

pub(super) fn kfd_nodes(probe: &Probe) -> Vec<Node> {
    let dirs = topology(probe)
        .map(|nodes| probe.find(&nodes, "*"))
        .unwrap_or_default();
    dirs.iter()
        .rev()
        .filter_map(|dir| kfd_node(probe, dir))
        .collect()
}

fn kfd_node(probe: &Probe, dir: &Path) -> Option<Node> {
    let file = dir.join("properties");
    let text = probe.read(&file)?;
    let property = |key| number(&text, key);
    let version = property("gfx_target_version");
    // Old kernels give no version, and old APUs share a node with the CPU.
    let Some(gpu_marker) = property("simd_count").or(version) else {
        probe.skip(&file, "holds no KFD properties");
        return None;
    };
    if gpu_marker == 0 {
        return Some(Node {
            gpu: None,
            render_device: None,
        });
    }
    let gfx = version
        .and_then(|v| u32::try_from(v).ok())
        .and_then(|v| Gfx::from_numbers(v / 10_000, v / 100 % 100, v % 100));
    let device_id = property("device_id").and_then(|id| u16::try_from(id).ok());
    let mut gpu = Gpu::new(GpuSource::Kfd, gfx, device_id);
    gpu.uuid = property("unique_id")
        .filter(|id| *id != 0)
        .map(|id| format!("GPU-{id:016x}"));
    gpu.pci_address = property("location_id").map(|location| {
        let [slot, bus, ..] = location.to_le_bytes();
        PciAddress::new(
            property("domain").unwrap_or(0) as u32,
            bus,
            slot >> 3,
            slot & 7,
        )
    });
    let render_name = property("drm_render_minor").map(|minor| format!("renderD{minor}"));
    let by_render_name = render_name
        .iter()
        .map(|name| format!("/sys/class/drm/{name}/device"));
    let by_address = gpu
        .pci_address
        .map(|address| format!("/sys/bus/pci/devices/{address}"));
    if let Some(device) = by_render_name
        .chain(by_address)
        .map(|dir| probe.path(&dir))
        .find(|dir| probe.exists(dir))
    {
        describe(probe, &device, &mut gpu);
    }
    // An APU's bank may be its GTT, so it says nothing of the carve-out.
    if !gpu.integrated {
        gpu.memory.dedicated = vram_in_banks(probe, dir).or(gpu.memory.dedicated);
    }
    Some(Node {
        gpu: Some(gpu),
        render_device: render_name.map(|name| probe.path("/dev/dri").join(name)),
    })
}

fn vram_in_banks(probe: &Probe, node: &Path) -> Option<u64> {
    let banks = probe
        .find(node, "mem_banks/*/properties")
        .into_iter()
        .filter_map(|file| probe.read(&file));
    let vram = banks.filter(|bank| {
        number(bank, "heap_type").is_some_and(|heap| VRAM_HEAP_TYPES.contains(&heap))
    });
    vram.filter_map(|bank| number(&bank, "size_in_bytes"))
        .reduce(u64::saturating_add)
        .filter(|size| *size > 0)
}

fn hexadecimal(probe: &Probe, file: &Path) -> Option<u32> {
    u32::from_str_radix(probe.read(file)?.trim().trim_start_matches("0x"), 16).ok()
}

pub(super) fn pci_gpus(probe: &Probe) -> Vec<Gpu> {
    let devices = probe.path("/sys/bus/pci/devices");
    let gpu_at = |name: &String| {
        let dir = devices.join(name);
        let field = |name| hexadecimal(probe, &dir.join(name));
        if field("vendor")? != AMD_VENDOR_ID.into()
            || !matches!(field("class")? >> 16, DISPLAY_CLASS | ACCELERATOR_CLASS)
        {
            return None;
        }
        let mut gpu = Gpu::new(GpuSource::Pci, None, u16::try_from(field("device")?).ok());
        gpu.pci_address = name.parse().ok();
        describe(probe, &dir, &mut gpu);
        Some(gpu)
    };
    let mut gpus: Vec<Gpu> = probe.names(&devices).iter().filter_map(gpu_at).collect();
    gpus.sort_by_key(|gpu| gpu.pci_address);
    gpus
}

/// Adds what the amdgpu driver publishes in the PCI device's folder.
fn describe(probe: &Probe, device: &Path, gpu: &mut Gpu) {
    let bytes = |name| probe.read(&device.join(name))?.trim().parse::<u64>().ok();
    let pool = |total, used| {
        bytes(total)
            .filter(|total| *total > 0)
            .map_or((None, None), |total| (Some(total), bytes(used)))
    };
    let (dedicated, dedicated_used) = pool("mem_info_vram_total", "mem_info_vram_used");
    let (shared, shared_used) = pool("mem_info_gtt_total", "mem_info_gtt_used");
    gpu.memory = Memory {
        dedicated,
        dedicated_used,
        shared,
        shared_used,
        ..gpu.memory
    };
    // For a chip that the table lacks: only cards have a board and a maker of their memory.
    if gpu.gfx.as_ref().is_some_and(|gfx| !gfx.is_known()) && dedicated.is_some() {
        gpu.integrated =
            !probe.has(device, "mem_info_vram_vendor") && !probe.has(device, "board_info");
    }
    gpu.rename(marketing_name(probe, device, gpu.device_id).as_deref());
}

/// libdrm's list has lines of `744C,<tab>C8,<tab>AMD Radeon RX 7900 XTX`.
fn marketing_name(probe: &Probe, device: &Path, device_id: Option<u16>) -> Option<String> {
    let wanted = [
        u32::from(device_id?),
        hexadecimal(probe, &device.join("revision"))?,
    ]
    .map(Some);
    let list = probe.first(
        &probe.path("/"),
        &[
            "opt/amdgpu/share/libdrm/amdgpu.ids",
            "usr/share/libdrm/amdgpu.ids",
        ],
    )?;
    probe.read(&list)?.lines().find_map(|line| {
        let mut fields = line.splitn(3, ',').map(str::trim);
        let ids =
            [fields.next()?, fields.next()?].map(|digits| u32::from_str_radix(digits, 16).ok());
        fields.next().filter(|_| ids == wanted).map(str::to_owned)
    })
}
