//! The table of chips, against libdrm's list of products.

use rocm_locate::{Gfx, parse_targets};

/// Names that say nothing of the chip.
const VAGUE: [&str; 3] = ["Ryzen Embedded", "TDC-235", "Vega 3 / 10"];

/// Earlier chips have ids in among the later ones'.
fn is_vega_or_later(id: u16) -> bool {
    let is_carrizo_or_earlier = matches!(id, 0x1300..=0x131f | 0x9800..);
    let is_integrated = id < 0x6000;
    !is_carrizo_or_earlier
        && (is_integrated || matches!(id, 0x66a0..=0x66af | 0x6860..=0x687f | 0x7310..))
}

#[test]
#[ignore = "needs libdrm's amdgpu.ids: installed, or named by AMDGPU_IDS"]
fn each_product_in_libdrm_has_its_target_by_id_and_by_name() {
    let path = std::env::var_os("AMDGPU_IDS").unwrap_or("/usr/share/libdrm/amdgpu.ids".into());
    let list = std::fs::read_to_string(path).unwrap();
    let products = list.lines().filter_map(|line| {
        let mut fields = line.splitn(3, ',').map(str::trim);
        Some((
            u16::from_str_radix(fields.next()?, 16).ok()?,
            fields.nth(1)?,
        ))
    });
    let (mut checked, mut faults) = (0, Vec::new());
    for (id, name) in products {
        let (by_id, by_name) = (Gfx::of_device_id(id), parse_targets(name).ok());
        let has_model = name.contains(|letter: char| letter.is_ascii_digit());
        let is_vague = !has_model || VAGUE.iter().any(|vague| name.contains(vague));
        let is_right = match (&by_id, &by_name) {
            (Some(gfx), Some(named)) => named.contains(gfx),
            (Some(_), None) => is_vague || !is_vega_or_later(id),
            (None, named) => named.is_none() && !is_vega_or_later(id),
        };
        checked += usize::from(is_vega_or_later(id));
        if !is_right {
            faults.push(format!("{id:04x} {name}: {by_id:?} and {by_name:?}"));
        }
    }
    assert!(
        checked > 100 && faults.is_empty(),
        "of {checked}: {faults:#?}"
    );
}
