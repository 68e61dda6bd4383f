//! The one table of chips. A new GPU needs a row here and nothing else.

use super::Gfx;

pub(crate) const AMD_VENDOR_ID: u16 = 0x1002;
/// MI300A is the one APU that shares its target with discrete cards.
pub(crate) const MI300A_DEVICE_ID: u16 = 0x74a0;

pub(crate) struct Chip {
    pub name: &'static str,
    pub architecture: &'static str,
    pub code_name: &'static str,
    pub integrated: bool,
    /// The generic target that covers it.
    pub generic: Option<&'static str>,
    /// Whether TheRock builds a device wheel for it.
    pub has_wheel: bool,
    device_ids: &'static [u16],
    products: &'static str,
}

impl Chip {
    pub fn with_device_id(id: u16) -> Option<&'static Self> {
        CHIPS.iter().find(|chip| chip.device_ids.contains(&id))
    }

    pub fn gfx(&self) -> Gfx {
        Gfx::parse(self.name).expect("the table holds well-formed targets")
    }

    pub fn products(&self) -> impl Iterator<Item = &'static str> {
        self.products.split(", ").chain([self.code_name])
    }
}

#[rustfmt::skip]
pub(crate) const CHIPS: &[Chip] = &[
    Chip { name: "gfx803", architecture: "GCN4", code_name: "Polaris", integrated: false,
           generic: None, has_wheel: false, device_ids: &[0x67df, 0x67ef, 0x67ff],
           products: "RX 460, RX 470, RX 480, RX 560, RX 570, RX 580, RX 590" },
    Chip { name: "gfx900", architecture: "GCN5", code_name: "Vega 10", integrated: false,
           generic: Some("gfx9-generic"), has_wheel: true, device_ids: &[0x687f, 0x6860, 0x6861, 0x6863],
           products: "RX Vega 56, RX Vega 64, MI25" },
    Chip { name: "gfx902", architecture: "GCN5", code_name: "Raven", integrated: true,
           generic: Some("gfx9-generic"), has_wheel: false, device_ids: &[0x15dd, 0x15d8],
           products: "Picasso" },
    Chip { name: "gfx906", architecture: "GCN5", code_name: "Vega 20", integrated: false,
           generic: Some("gfx9-generic"), has_wheel: true, device_ids: &[0x66af, 0x66a0, 0x66a1, 0x66a3],
           products: "Radeon VII, MI50, MI60" },
    Chip { name: "gfx908", architecture: "CDNA1", code_name: "Arcturus", integrated: false,
           generic: None, has_wheel: true, device_ids: &[0x738c, 0x738e, 0x7388],
           products: "MI100" },
    Chip { name: "gfx90a", architecture: "CDNA2", code_name: "Aldebaran", integrated: false,
           generic: None, has_wheel: true, device_ids: &[0x740f, 0x740c, 0x7408],
           products: "MI210, MI250, MI250X" },
    Chip { name: "gfx90c", architecture: "GCN5", code_name: "Renoir", integrated: true,
           generic: Some("gfx9-generic"), has_wheel: true, device_ids: &[0x1636, 0x1638, 0x164c, 0x15e7],
           products: "Cezanne" },
    Chip { name: "gfx942", architecture: "CDNA3", code_name: "MI300", integrated: false,
           generic: Some("gfx9-4-generic"), has_wheel: true, device_ids: &[0x74a0, 0x74a1, 0x74a2, 0x74a5, 0x74b5],
           products: "MI300A, MI300X, MI308X, MI325X" },
    Chip { name: "gfx950", architecture: "CDNA4", code_name: "MI350", integrated: false,
           generic: Some("gfx9-4-generic"), has_wheel: true, device_ids: &[0x75a0, 0x75a3, 0x75b0, 0x75b3],
           products: "MI350X, MI355X" },
    Chip { name: "gfx1010", architecture: "RDNA1", code_name: "Navi 10", integrated: false,
           generic: Some("gfx10-1-generic"), has_wheel: true, device_ids: &[0x731f, 0x7310, 0x7312],
           products: "RX 5600, RX 5600 XT, RX 5600M, RX 5700, RX 5700 XT, W5700" },
    Chip { name: "gfx1011", architecture: "RDNA1", code_name: "Navi 12", integrated: false,
           generic: Some("gfx10-1-generic"), has_wheel: true, device_ids: &[0x7360, 0x7362],
           products: "Pro V520, Pro 5600M" },
    Chip { name: "gfx1012", architecture: "RDNA1", code_name: "Navi 14", integrated: false,
           generic: Some("gfx10-1-generic"), has_wheel: true, device_ids: &[0x7340, 0x7341, 0x7347],
           products: "RX 5500, RX 5500 XT, RX 5500M, W5500" },
    Chip { name: "gfx1013", architecture: "RDNA1", code_name: "Cyan Skillfish", integrated: true,
           generic: Some("gfx10-1-generic"), has_wheel: false, device_ids: &[0x13fe],
           products: "BC-250" },
    Chip { name: "gfx1030", architecture: "RDNA2", code_name: "Navi 21", integrated: false,
           generic: Some("gfx10-3-generic"), has_wheel: true, device_ids: &[0x73bf, 0x73af, 0x73a5, 0x73a3, 0x73a1],
           products: "RX 6800, RX 6800 XT, RX 6900 XT, RX 6950 XT, W6800, V620" },
    Chip { name: "gfx1031", architecture: "RDNA2", code_name: "Navi 22", integrated: false,
           generic: Some("gfx10-3-generic"), has_wheel: true, device_ids: &[0x73df],
           products: "RX 6700, RX 6700 XT, RX 6750 XT, RX 6750 GRE, RX 6700M, RX 6800M, RX 6850M XT" },
    Chip { name: "gfx1032", architecture: "RDNA2", code_name: "Navi 23", integrated: false,
           generic: Some("gfx10-3-generic"), has_wheel: true, device_ids: &[0x73ff, 0x73ef, 0x73e3, 0x73e1],
           products: "RX 6600, RX 6600 XT, RX 6650 XT, RX 6600M, RX 6650M, RX 6700S, RX 6800S, W6600" },
    Chip { name: "gfx1033", architecture: "RDNA2", code_name: "Van Gogh", integrated: true,
           generic: Some("gfx10-3-generic"), has_wheel: true, device_ids: &[0x163f, 0x1435],
           products: "Steam Deck" },
    Chip { name: "gfx1034", architecture: "RDNA2", code_name: "Navi 24", integrated: false,
           generic: Some("gfx10-3-generic"), has_wheel: true, device_ids: &[0x743f, 0x7421, 0x7422, 0x7423, 0x7424],
           products: "RX 6300, RX 6400, RX 6500 XT, RX 6500M, W6400" },
    Chip { name: "gfx1035", architecture: "RDNA2", code_name: "Rembrandt", integrated: true,
           generic: Some("gfx10-3-generic"), has_wheel: true, device_ids: &[0x1681, 0x164d],
           products: "660M, 680M" },
    Chip { name: "gfx1036", architecture: "RDNA2", code_name: "Raphael", integrated: true,
           generic: Some("gfx10-3-generic"), has_wheel: true, device_ids: &[0x164e, 0x1506, 0x13c0],
           products: "610M, Mendocino" },
    Chip { name: "gfx1100", architecture: "RDNA3", code_name: "Navi 31", integrated: false,
           generic: Some("gfx11-generic"), has_wheel: true, device_ids: &[0x744c, 0x7448, 0x7449, 0x744a, 0x744b, 0x745e],
           products: "RX 7900, RX 7900 XTX, RX 7900 XT, RX 7900 GRE, RX 7900M, W7800, W7900" },
    Chip { name: "gfx1101", architecture: "RDNA3", code_name: "Navi 32", integrated: false,
           generic: Some("gfx11-generic"), has_wheel: true, device_ids: &[0x747e, 0x7470, 0x7460, 0x7461],
           products: "RX 7700, RX 7700 XT, RX 7800 XT, RX 7800M, W7700, V710" },
    Chip { name: "gfx1102", architecture: "RDNA3", code_name: "Navi 33", integrated: false,
           generic: Some("gfx11-generic"), has_wheel: true, device_ids: &[0x7480, 0x7483, 0x7489, 0x7499, 0x73f0],
           products: "RX 7600, RX 7600 XT, RX 7600M, RX 7600M XT, RX 7600S, RX 7700S, RX 7650 GRE, W7500, W7600" },
    Chip { name: "gfx1103", architecture: "RDNA3", code_name: "Phoenix", integrated: true,
           generic: Some("gfx11-generic"), has_wheel: true, device_ids: &[0x15bf, 0x15c8, 0x1900, 0x1901, 0x164f],
           products: "740M, 760M, 780M, Hawk Point" },
    Chip { name: "gfx1150", architecture: "RDNA3.5", code_name: "Strix Point", integrated: true,
           generic: Some("gfx11-generic"), has_wheel: true, device_ids: &[0x150e],
           products: "880M, 890M" },
    Chip { name: "gfx1151", architecture: "RDNA3.5", code_name: "Strix Halo", integrated: true,
           generic: Some("gfx11-generic"), has_wheel: true, device_ids: &[0x1586],
           products: "8040S, 8050S, 8060S" },
    Chip { name: "gfx1152", architecture: "RDNA3.5", code_name: "Krackan", integrated: true,
           generic: Some("gfx11-generic"), has_wheel: true, device_ids: &[0x1114],
           products: "840M, 860M" },
    Chip { name: "gfx1153", architecture: "RDNA3.5", code_name: "Krackan 2", integrated: true,
           generic: Some("gfx11-generic"), has_wheel: true, device_ids: &[0x1902],
           products: "820M, 840M" },
    Chip { name: "gfx1200", architecture: "RDNA4", code_name: "Navi 44", integrated: false,
           generic: Some("gfx12-generic"), has_wheel: true, device_ids: &[0x7590],
           products: "RX 9060, RX 9060 XT" },
    Chip { name: "gfx1201", architecture: "RDNA4", code_name: "Navi 48", integrated: false,
           generic: Some("gfx12-generic"), has_wheel: true, device_ids: &[0x7550, 0x7551],
           products: "RX 9070, RX 9070 XT, RX 9070 GRE, AI PRO R9700, R9600D" },
    Chip { name: "gfx1250", architecture: "CDNA", code_name: "MI450", integrated: false,
           generic: None, has_wheel: true, device_ids: &[],
           products: "MI450X, MI455X" },
];
