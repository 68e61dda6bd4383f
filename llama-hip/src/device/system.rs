//! The GPUs as the operating system knows them, which is more than a back end says.

use ggml_hip_sys::Adapter;
use rocm_locate::{Gfx, Host, Memory, PciAddress};

use crate::native::{BackendDevice, DeviceKind};

const AMD: u32 = 0x1002;

#[derive(Clone, Debug, Default)]
pub(crate) struct SystemGpu {
    pub(crate) name: String,
    pub(crate) address: Option<PciAddress>,
    pub(crate) is_radeon: bool,
    pub(crate) is_integrated: bool,
    pub(crate) gfx: Option<Gfx>,
    /// With `HSA_OVERRIDE_GFX_VERSION` applied.
    pub(crate) effective_gfx: Option<Gfx>,
    pub(crate) memory: Memory,
}

#[derive(Debug, Default)]
pub(crate) struct System {
    pub(crate) is_windows: bool,
    pub(crate) gpus: Vec<SystemGpu>,
}

impl System {
    pub(super) fn current() -> Self {
        let gpus = match cfg!(windows) {
            true => ggml_hip_sys::adapters()
                .into_iter()
                .map(Into::into)
                .collect(),
            false => Host::current().gpus().iter().map(Into::into).collect(),
        };
        Self {
            is_windows: cfg!(windows),
            gpus,
        }
    }

    /// It changes when a card is added or taken out.
    pub(super) fn identity(&self) -> String {
        let describe = |gpu: &SystemGpu| format!("{} {:?};", gpu.name, gpu.address);
        self.gpus.iter().map(describe).collect()
    }

    /// AMD's Vulkan driver for Windows gives no address, so names and kinds decide where it is missing.
    pub(super) fn find(&self, device: &BackendDevice) -> Option<&SystemGpu> {
        let is_integrated = device.kind == DeviceKind::IntegratedGpu;
        self.find_by(
            device.pci_address.parse().ok(),
            &device.description,
            is_integrated,
        )
    }

    fn find_by(
        &self,
        address: Option<PciAddress>,
        name: &str,
        is_integrated: bool,
    ) -> Option<&SystemGpu> {
        let at_address = self
            .gpus
            .iter()
            .find(|gpu| address.is_some() && gpu.address == address);
        let possible = (self.gpus.iter()).filter(|gpu| address.is_none() || gpu.address.is_none());
        // Equal cards cannot be told apart, so each counts as the fullest.
        let namesakes = possible.clone().filter(|gpu| is_same_name(&gpu.name, name));
        let fullest = namesakes.max_by_key(|gpu| gpu.memory.dedicated_used);
        let mut alike = possible.filter(|gpu| gpu.is_radeon && gpu.is_integrated == is_integrated);
        let only_one = (alike.next()).filter(|_| alike.next().is_none() && name.contains("Radeon"));
        at_address.or(fullest).or(only_one)
    }
}

/// Mesa adds its own name in brackets, and Windows adds trade marks.
pub(super) fn is_same_name(first: &str, second: &str) -> bool {
    let plain = |name: &str| {
        let name = name.to_lowercase().replace("(tm)", "").replace("(r)", "");
        let letters = name.chars().take_while(|&letter| letter != '(');
        String::from_iter(letters.filter(|letter| letter.is_alphanumeric()))
    };
    plain(first) == plain(second)
}

impl From<&rocm_locate::Gpu> for SystemGpu {
    fn from(gpu: &rocm_locate::Gpu) -> Self {
        Self {
            name: gpu.name().to_owned(),
            address: gpu.pci_address(),
            is_radeon: true,
            is_integrated: gpu.is_integrated(),
            gfx: gpu.gfx().cloned(),
            effective_gfx: gpu.effective_gfx().cloned(),
            memory: gpu.memory(),
        }
    }
}

impl From<Adapter> for SystemGpu {
    fn from(adapter: Adapter) -> Self {
        let is_radeon = adapter.vendor_id == AMD;
        let id = u16::try_from(adapter.device_id).ok().filter(|_| is_radeon);
        let gfx = id.and_then(Gfx::of_device_id);
        Self {
            name: adapter.name,
            address: adapter.address,
            is_radeon,
            is_integrated: gfx.as_ref().is_some_and(Gfx::is_integrated),
            effective_gfx: gfx.clone(),
            gfx,
            memory: adapter.memory,
        }
    }
}

#[test]
fn a_card_is_found_by_its_address_or_its_name_or_as_the_only_one_of_its_kind() {
    let adapter = |(place, (name, device_id, address, used)): (u64, (&str, _, &str, _))| {
        let mut memory = Memory::default();
        (memory.dedicated, memory.dedicated_used) = (Some(place), Some(used));
        SystemGpu::from(Adapter {
            name: name.into(),
            vendor_id: AMD,
            device_id,
            address: address.parse().ok(),
            memory,
        })
    };
    let (card, first) = ("AMD Radeon RX 7900 XTX", "0000:03:00.0");
    let adapters = [
        (card, 0x744c, first, 1),
        (card, 0x744c, "0000:07:00.0", 2),
        ("AMD Radeon(TM) 8060S Graphics", 0x1586, "", 0),
    ];
    let system = System {
        is_windows: true,
        gpus: (0..).zip(adapters).map(adapter).collect(),
    };
    for (address, name, is_integrated, place) in [
        (first, "other words", false, Some(0)),
        ("", card, false, Some(1)),
        ("0000:09:00.0", card, false, None),
        (
            "0000:09:00.0",
            "AMD Radeon 8060S Graphics (RADV GFX1151)",
            false,
            Some(2),
        ),
        ("", "AMD Radeon Graphics", true, Some(2)),
        ("", "AMD Radeon Graphics", false, None),
        ("", "Intel(R) UHD Graphics", true, None),
    ] {
        let found = system.find_by(address.parse().ok(), name, is_integrated);
        assert_eq!(found.and_then(|gpu| gpu.memory.dedicated), place, "{name}");
    }
}
