//! Targets, as users type them.

use proptest::prelude::*;
use rocm_locate::{Gfx, PciAddress, ProblemKind, parse_targets};

use crate::{assert_says, names, only, seeded, targets};
use rocm_fixture::{Machine, RADEON_780M};

#[test]
fn lists_are_read_however_they_are_typed() {
    for typed in [
        "gfx1100;gfx1103",
        "GFX1103, gfx1100,",
        "\u{feff}\"gfx1100 gfx1103\"\r\n",
        "['gfx1100', 'gfx1103', 'gfx1100']",
        "gfx1100，gfx1103",
        "gfx1100:xnack-\tgfx1103",
        "AMD Radeon RX 7900 XTX 24GB; Radeon™ 780M Graphics",
        "rx7900xt 780m",
        "gfx1103 RX-7900-GRE",
    ] {
        assert_eq!(names(&targets(typed)), ["gfx1100", "gfx1103"], "{typed:?}");
    }
}

#[test]
fn families_and_products_give_their_chips() {
    for (typed, expected) in [
        ("gfx110X", "gfx1100 gfx1101 gfx1102 gfx1103"),
        ("gfx110X-dgpu", "gfx1100 gfx1101 gfx1102"),
        ("gfx94X-dcgpu gfx950-dcgpu", "gfx942 gfx950"),
        ("RDNA 4", "gfx1200 gfx1201"),
        ("RX 7800 XT", "gfx1101"),
        ("RX 7600M XT, RX 7700S", "gfx1102"),
        ("RX 6800M", "gfx1031"),
        ("Radeon AI PRO R9700", "gfx1201"),
        ("Instinct MI250X", "gfx90a"),
        ("Strix Halo", "gfx1151"),
        ("840M", "gfx1152 gfx1153"),
        ("Radeon 8065S", "gfx1151"),
        ("AMD Radeon Vega 10 Graphics", "gfx902"),
        ("Vega 10", "gfx900 gfx902"),
        ("AMD Radeon RX 480 Graphics", "gfx803"),
        ("RX 6750 GRE", "gfx1031 gfx1032"),
        ("gfx1201 gfx90a:sramecc+:xnack- gfx90a", "gfx90a gfx1201"),
        (
            "gfx1171 gfx1250-strict gfx10-3-generic",
            "gfx10-3-generic gfx1171 gfx1250-strict",
        ),
    ] {
        assert_eq!(names(&targets(typed)).join(" "), expected, "{typed}");
    }
}

#[test]
fn a_slip_is_named_with_what_was_meant() {
    for (typed, shown, meant) in [
        ("gxf1103", "gxf1103", "gfx1103"),
        ("gfx1100 gxf1032", "gxf1032", "gfx1032"),
        ("1103", "1103", "gfx1103"),
        ("11.0.0", "11.0.0", "gfx1100"),
        ("gfx 1151", "gfx 1151", "gfx1151"),
        ("gfx90a:xnack", "gfx90a:xnack", "gfx90a"),
        ("gfx11O3", "gfx11O3", "gfx1103"),
    ] {
        let problem = parse_targets(typed).unwrap_err();
        assert_says(problem.message(), &format!("`{shown}`"));
        assert_says(problem.fix(), &format!("did you mean `{meant}`?"));
    }
}

#[test]
fn what_names_no_target_is_refused() {
    let too_long = "gfx1100 ".repeat(1000);
    for typed in [
        "",
        " ;, ",
        "gfx",
        "gfx000",
        "gfx110",
        "gfx9010",
        "gfx11030",
        "Radeon Graphics",
        "RX 7800 XTZ",
        "AMD Radeon 7800M Series",
        "gfx1100;$(id)",
        "gfx1100;-DX=1",
        &too_long,
    ] {
        assert_eq!(
            parse_targets(typed).unwrap_err().kind(),
            ProblemKind::InvalidValue,
            "{typed}"
        );
    }
}

#[test]
fn code_runs_on_its_own_target_or_under_a_generic_one() {
    let runs =
        |built: &str, gpu: &str| built.parse::<Gfx>().unwrap().runs_on(&gpu.parse().unwrap());
    assert!(
        runs("gfx1103", "gfx1103")
            && runs("gfx11-generic", "gfx1151")
            && runs("gfx1250", "gfx1250-strict")
    );
    assert!(!runs("gfx1200", "gfx1201") && !runs("gfx9-generic", "gfx90a"));
}

#[test]
fn the_first_variable_that_is_not_blank_decides() {
    let machine = Machine::linux();
    machine.gpus(&[RADEON_780M]);
    let host = machine
        .host()
        .with_var("AMDGPU_TARGETS", "gfx906")
        .with_var("GPU_TARGETS", "gfx1030")
        .with_var("GGML_GPU_TARGETS", "\"\"");
    let request = host.requested_targets().unwrap().unwrap();
    assert_eq!(
        (request.variable(), names(request.targets())),
        ("GPU_TARGETS", vec!["gfx1030"])
    );

    let report = host.with_var("GGML_GPU_TARGETS", "gxf1103").locate();
    assert_eq!(
        report.targets(),
        [],
        "a slip must not fall back on anything"
    );
    assert_says(
        only(report.problems(), ProblemKind::InvalidValue).message(),
        "GGML_GPU_TARGETS: `gxf1103`",
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_is_accepted_is_plain_and_reads_back(text in "(gfx|GFX|rx|[0-9a-f]{1,4}|-generic|:xnack-|[ ;,x]|\\PC){0,8}") {
        for gfx in parse_targets(&text).unwrap_or_default() {
            prop_assert!(gfx.as_str().chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
            prop_assert_eq!(gfx.as_str().parse(), Ok(gfx.clone()));
        }
    }

    #[test]
    fn order_case_and_separator_do_not_matter(list in prop::collection::vec("gfx(9|1[0-3])[0-9][0-9a-c]", 1..5), separator in "[;, \t\n]{1,3}") {
        let reversed: Vec<String> = list.iter().rev().map(|name| name.to_uppercase()).collect();
        prop_assert_eq!(targets(&reversed.join(&separator)), targets(&list.join(";")));
    }

    #[test]
    fn pci_addresses_read_back(domain: u32, bus: u8, device in 0..32u8, function in 0..8u8) {
        let address = PciAddress::new(domain, bus, device, function);
        prop_assert_eq!(address.to_string().parse(), Ok(address));
    }
}
