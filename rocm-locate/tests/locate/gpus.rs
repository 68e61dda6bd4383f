//! GPUs on Linux, and the variables that act on them.

use rocm_locate::{Gpus, ProblemKind, Severity};

use crate::{assert_none, assert_says, names, only};
use rocm_fixture::{Card, GIB, Machine, RADEON_780M, RX_6700_XT, RX_7900_XTX};

fn machine_with(cards: &[Card]) -> Machine {
    let machine = Machine::linux();
    machine.gpus(cards);
    machine
}

fn effective(gpus: &Gpus) -> Vec<&str> {
    gpus.iter()
        .map(|gpu| gpu.effective_gfx().map_or("unknown", |gfx| gfx.as_str()))
        .collect()
}

#[test]
fn kfd_versions_end_in_hexadecimal_digits_and_nodes_sort_as_numbers() {
    let machine = machine_with(&[]);
    machine.cpu_node(1);
    let versions = [
        (2, 90_010),
        (3, 90_012),
        (9, 90_402),
        (10, 110_000),
        (11, 110_501),
        (12, 120_001),
        (13, 130_000),
        (14, 115_100),
    ];
    for (node, version) in versions {
        machine.gpu_node(
            node,
            Card {
                version,
                device_id: 0xffff,
                ..RX_7900_XTX
            },
        );
    }
    let gpus = machine.host().gpus();
    assert_eq!(
        effective(&gpus),
        [
            "gfx90a", "gfx90c", "gfx942", "gfx1100", "gfx1151", "gfx1201", "gfx1300", "unknown"
        ]
    );
    only(gpus.problems(), ProblemKind::UnknownGpu);
}

#[test]
fn an_old_kernel_without_the_version_falls_back_on_the_pci_id() {
    assert_eq!(
        effective(
            &machine_with(&[Card {
                version: 0,
                ..RX_6700_XT
            }])
            .host()
            .gpus()
        ),
        ["gfx1031"]
    );
}

#[test]
fn a_card_has_its_name_address_and_memory() {
    let machine = machine_with(&[RADEON_780M, RX_7900_XTX]);
    machine.write("sys/class/drm/renderD129/device/revision", "0xc8\n");
    machine.write(
        "usr/share/libdrm/amdgpu.ids",
        "# List\n1.0.0\n744C,\tCC,\tAMD Radeon RX 7900 XT\n744C,\tC8,\tAMD Radeon RX 7900 XTX\n",
    );
    let gpus = machine.host().gpus();
    let card = gpus.at("0000:C2:00.0".parse().unwrap()).unwrap();
    assert_eq!(card.to_string(), "AMD Radeon RX 7900 XTX (gfx1100)");
    assert_eq!(
        (
            card.is_integrated(),
            card.hip_index(),
            card.memory().dedicated
        ),
        (false, Some(1), Some(24 * GIB))
    );
}

#[test]
fn an_integrated_gpus_pools_are_kept_apart() {
    let machine = machine_with(&[Card {
        version: 110_501,
        device_id: 0x1586,
        vram: 110 * GIB,
    }]);
    for (file, bytes) in [
        ("vram_total", GIB / 2),
        ("vram_used", GIB / 4),
        ("gtt_total", 110 * GIB),
        ("gtt_used", 0),
    ] {
        machine.write(
            &format!("sys/class/drm/renderD128/device/mem_info_{file}"),
            format!("{bytes}\n"),
        );
    }
    machine.write(
        "proc/meminfo",
        "MemTotal:       134217728 kB\nMemFree: 1 kB\nMemAvailable:   67108864 kB\n",
    );
    let memory = machine.host().gpus()[0].memory();
    assert_eq!(
        (memory.dedicated, memory.dedicated_used),
        (Some(GIB / 2), Some(GIB / 4))
    );
    assert_eq!(
        (memory.shared, memory.shared_used),
        (Some(110 * GIB), Some(0))
    );
    assert_eq!(
        (memory.system, memory.system_available),
        (Some(128 * GIB), Some(64 * GIB))
    );

    machine.write("sys/class/drm/renderD128/device/mem_info_gtt_total", "0\n");
    assert_eq!(machine.host().gpus()[0].memory().shared, None);
}

#[test]
fn discrete_gpus_are_the_default_whatever_their_place_and_memory() {
    let machine = machine_with(&[
        Card {
            vram: 64 * GIB,
            ..RADEON_780M
        },
        RX_7900_XTX,
        RX_6700_XT,
        RX_7900_XTX,
    ]);
    assert_eq!(
        names(&machine.host().gpus().default_targets()),
        ["gfx1031", "gfx1100"]
    );
    assert_eq!(
        names(
            &machine
                .host()
                .with_var("HIP_VISIBLE_DEVICES", "0")
                .gpus()
                .default_targets()
        ),
        ["gfx1103"]
    );
}

#[test]
fn visibility_variables_follow_the_runtimes_rules() {
    let machine = machine_with(&[RADEON_780M, RX_7900_XTX, RX_6700_XT]);
    type Variables<'a> = &'a [(&'a str, &'a str)];
    let cases: [(Variables, &[usize]); 15] = [
        (&[("ROCR", "2, 0")], &[2, 0]),
        (&[("ROCR", "1,1,2")], &[1]),
        (&[("ROCR", "0,7,1")], &[0]),
        (&[("ROCR", "gpu-ABCD02")], &[1]),
        (&[("ROCR", "GPU-abcd")], &[]),
        (&[("ROCR", "")], &[]),
        (&[("HIP", "1,1,0")], &[1, 0]),
        (&[("HIP", "0, 1")], &[0]),
        (&[("HIP", "01")], &[]),
        (&[("HIP", "GPU-abcd03,0")], &[2, 0]),
        (&[("HIP", "")], &[]),
        (&[("CUDA", "-1")], &[]),
        (&[("CUDA", "-1"), ("HIP", "2")], &[2]),
        (&[("ROCR", "2,1"), ("HIP", "1")], &[1]),
        (&[("ROCR", "1"), ("HIP", "1")], &[]),
    ];
    for (variables, expected) in cases {
        let host = variables
            .iter()
            .fold(machine.host(), |host, (name, value)| {
                host.with_var(&format!("{name}_VISIBLE_DEVICES"), value)
            });
        let gpus = host.gpus();
        let mut order: Vec<usize> = (0..3).filter(|&index| gpus[index].is_visible()).collect();
        order.sort_by_key(|&index| gpus[index].hip_index());
        assert_eq!(order, expected, "{variables:?}");
        let first = &gpus.problems()[0];
        assert_eq!(
            (first.kind(), first.severity() == Severity::Error),
            (ProblemKind::HiddenGpu, expected.is_empty())
        );
    }
}

#[test]
fn the_per_node_override_counts_cpu_nodes_and_wins() {
    let machine = machine_with(&[RADEON_780M, RX_6700_XT]);
    let host = machine
        .host()
        .with_var("HSA_OVERRIDE_GFX_VERSION", "11.0.0");
    assert_says(
        only(host.gpus().problems(), ProblemKind::BadOverride).message(),
        "(gfx1031) run code for gfx1100",
    );

    let gpus = host.with_var("HSA_OVERRIDE_GFX_VERSION_2", "10.3.0").gpus();
    assert_eq!(effective(&gpus), ["gfx1100", "gfx1030"]);
    assert_eq!(
        (gpus[1].gfx().unwrap().as_str(), gpus.problems()),
        ("gfx1031", &[][..])
    );

    let gpus = machine
        .host()
        .with_var("HSA_OVERRIDE_GFX_VERSION_0", "11.0.0")
        .gpus();
    assert_eq!(effective(&gpus), ["gfx1103", "gfx1031"]);
    assert_says(
        only(gpus.problems(), ProblemKind::BadOverride).fix(),
        "HSA_OVERRIDE_GFX_VERSION_1",
    );
}

#[test]
fn a_malformed_override_is_flagged_with_the_right_spelling() {
    let machine = machine_with(&[RX_6700_XT]);
    for (value, fix) in [
        ("", "unset"),
        ("10.3", "=10.3.0"),
        ("gfx90a", "=9.0.10"),
        ("1030", "=10.3.0"),
        ("\"10.3.0\"", "=10.3.0"),
        ("10.3.0.0", "three"),
    ] {
        let gpus = machine
            .host()
            .with_var("HSA_OVERRIDE_GFX_VERSION", value)
            .gpus();
        assert_says(only(gpus.problems(), ProblemKind::BadOverride).fix(), fix);
        assert_eq!(effective(&gpus), ["gfx1031"]);
    }
}

#[test]
fn a_missing_kfd_device_is_told_apart_from_one_not_passed_into_a_container() {
    let machine = machine_with(&[RX_7900_XTX]);
    machine.remove("dev");
    assert_says(
        only(
            machine.host().gpus().problems(),
            ProblemKind::NoDeviceAccess,
        )
        .fix(),
        "modprobe",
    );
    machine.touch(".", ".dockerenv");
    let gpus = machine.host().gpus();
    assert_says(
        only(gpus.problems(), ProblemKind::NoDeviceAccess).message(),
        "not passed into this container",
    );
    assert_eq!(
        names(&gpus.default_targets()),
        ["gfx1100"],
        "a build needs no access"
    );
}

#[test]
fn a_gpu_out_of_reach_does_not_count_in_the_runtimes_numbers() {
    let machine = machine_with(&[RX_7900_XTX, RX_6700_XT]);
    machine.remove("dev/dri/renderD128");
    let gpus = machine
        .host()
        .with_var("ROCR_VISIBLE_DEVICES", "0")
        .with_var("HSA_OVERRIDE_GFX_VERSION_1", "10.3.0")
        .gpus();
    assert_eq!(names(&gpus.default_targets()), ["gfx1030"]);
    assert_eq!(
        only(gpus.problems(), ProblemKind::NoDeviceAccess).severity(),
        Severity::Warning
    );
}

#[cfg(unix)]
#[test]
fn without_the_driver_the_pci_bus_still_names_the_gpu() {
    let machine = Machine::linux();
    machine.pci_device("0000:01:00.0", 0x10de, 0x2684, 0x03_0000);
    machine.pci_device("0000:c1:00.1", 0x1002, 0xab30, 0x04_0300);
    only(machine.host().gpus().problems(), ProblemKind::NoGpu);

    machine.pci_device("0000:c1:00.0", 0x1002, 0x747e, 0x03_0000);
    let gpus = machine.host().gpus();
    assert_eq!(
        (effective(&gpus), names(&gpus.default_targets())),
        (vec!["gfx1101"], vec!["gfx1101"])
    );
    assert_says(
        only(gpus.problems(), ProblemKind::NoDeviceAccess).message(),
        "not loaded",
    );

    machine.gpus(&[Card {
        version: 110_001,
        device_id: 0x747e,
        vram: 16 * GIB,
    }]);
    assert_eq!(
        (
            machine.host().gpus().len(),
            machine.host().gpus().problems()
        ),
        (1, &[][..])
    );
}

#[test]
fn wsl_gets_no_advice_meant_for_bare_metal() {
    let machine = Machine::linux();
    machine.write(
        "proc/sys/kernel/osrelease",
        "6.6.87.2-microsoft-standard-WSL2\n",
    );
    assert_says(machine.host().gpus().problems()[0].message(), "/dev/dxg");
    machine.touch("dev", "dxg");
    let report = machine.host().locate();
    assert!(report.gpus().is_empty(), "/dev/dxg alone does not mean AMD");
    assert_none(report.problems(), ProblemKind::NoDeviceAccess);
    let text = report.to_string();
    assert!(
        ["render", "/dev/kfd", "modprobe"]
            .iter()
            .all(|word| !text.contains(word)),
        "{text}"
    );
}

#[test]
fn pages_that_the_driver_keeps_for_reuse_count_as_available() {
    let machine = Machine::linux();
    machine.gpus(&[RADEON_780M]);
    let device = "sys/class/drm/renderD128/device";
    machine.write(
        &format!("{device}/mem_info_gtt_total"),
        (16 * GIB).to_string(),
    );
    machine.write(&format!("{device}/mem_info_gtt_used"), GIB.to_string());
    let available = |more: &[(&str, u64)]| {
        let usual = [
            ("MemTotal", 32),
            ("MemFree", 4),
            ("MemAvailable", 10),
            ("Cached", 6),
            ("AnonPages", 8),
        ];
        let line = |(key, gib): &(&str, u64)| format!("{key}:  {} kB\n", gib << 20);
        machine.write(
            "proc/meminfo",
            String::from_iter(usual.iter().chain(more).map(line)),
        );
        machine.host().gpus()[0].memory().system_available.unwrap() / GIB
    };
    assert_eq!(available(&[]), 10);

    // 13 GiB are in no account, and one of those is zram's.
    let pages = |gib: u64| (gib * GIB / 4096).to_string();
    machine.write("proc/vmstat", format!("nr_zspages {}\n", pages(1)));
    machine.write("sys/module/ttm/parameters/page_pool_size", pages(16));
    assert_eq!(available(&[]), 22);
    assert_eq!(available(&[("Hugetlb", 10)]), 12);
    assert_eq!(available(&[("GPUReclaim", 3)]), 13);
    machine.write("sys/module/ttm/parameters/page_pool_size", pages(5));
    assert_eq!(available(&[]), 15);
}
