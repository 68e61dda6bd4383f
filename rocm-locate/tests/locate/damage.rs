//! Discovery survives a damaged file system, and leaves it as it was.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use proptest::prelude::*;

use crate::{assert_says, seeded};
use rocm_fixture::{Machine, RADEON_780M, RX_7900_XTX};

fn healthy() -> Machine {
    let machine = Machine::linux();
    machine.gpus(&[RADEON_780M, RX_7900_XTX]);
    machine.classic("opt/rocm", "6.4", "gfx1100");
    machine
}

fn files_under(path: &Path) -> Vec<(PathBuf, SystemTime)> {
    let children = path
        .read_dir()
        .into_iter()
        .flatten()
        .flat_map(|entry| files_under(&entry.unwrap().path()));
    let mut all: Vec<_> = children
        .chain([(
            path.to_owned(),
            path.metadata().unwrap().modified().unwrap(),
        )])
        .collect();
    all.sort();
    all
}

#[test]
fn discovery_writes_nothing() {
    let machine = healthy();
    let site = machine.runtime_wheels("venv", "gfx1100");
    machine.touch(&site, "rocm_sdk_devel/_devel.tar");
    let before = files_under(&machine.root);
    let report = machine
        .host()
        .with_programs(true)
        .with_var("PATH", "/venv/bin")
        .locate();
    assert_eq!((report.installs().len(), report.skipped()), (2, &[][..]));
    assert_eq!(files_under(&machine.root), before);
}

#[test]
fn garbled_and_oversized_files_are_skipped_with_the_reason() {
    let machine = healthy();
    machine.write("opt/rocm/.info/version", b"\xff\xfe\x00");
    machine.write("opt/rocm/include/hip/hip_version.h", vec![b' '; 2 << 20]);
    machine.write(
        "sys/class/kfd/kfd/topology/nodes/1/properties",
        "simd_count many",
    );
    let report = machine.host().locate();
    let reasons: Vec<&str> = report
        .skipped()
        .iter()
        .map(|skipped| skipped.reason())
        .collect();
    assert_eq!(
        reasons,
        [
            "holds no version number",
            "larger than 1 MiB",
            "holds no KFD properties"
        ]
    );
    assert_eq!(
        (
            report.install().unwrap().rocm_version(),
            report.gpus().len()
        ),
        (None, 1)
    );
    assert_says(&report.to_string(), "holds no version number");
}

#[test]
fn version_files_are_read_as_editors_save_them() {
    let machine = healthy();
    machine.write("opt/rocm/.info/version", "\u{feff}\r\n6.4.1.2\r\n");
    machine.write("opt/rocm/share/hip/version", "\u{feff}HIP_VERSION_MAJOR = 6\r\n\r\nHIP_VERSION_MINOR=\"4\"\r\nHIP_VERSION_PATCH=7-abc\r\n");
    let report = machine.host().locate();
    let install = report.install().unwrap();
    assert_eq!(
        [install.rocm_version(), install.hip_version()].map(|version| version.unwrap().to_string()),
        ["6.4.1", "6.4.7"]
    );
}

#[cfg(unix)]
#[test]
fn link_loops_and_pipes_are_skipped_with_the_reason() {
    let machine = healthy();
    machine.link("opt/rocm-7.0", "rocm-7.1");
    machine.link("opt/rocm-7.1", "/opt/rocm-7.0");
    machine.remove("opt/rocm/.info/version");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(machine.path("opt/rocm/.info/version"))
            .status()
            .unwrap()
            .success()
    );
    let report = machine.host().locate();
    assert!(report.install().is_ok());
    assert_says(report.skipped()[0].reason(), "loop");
    assert_eq!(
        report.skipped().last().unwrap().reason(),
        "not a regular file"
    );
    assert_says(
        machine
            .host()
            .with_var("ROCM_PATH", "/opt/rocm-7.0")
            .locate()
            .install()
            .unwrap_err()
            .message(),
        "loop",
    );
}

#[cfg(unix)]
#[test]
fn neither_a_link_nor_a_variable_leads_out_of_the_root() {
    let (outside, machine) = (healthy(), Machine::linux());
    let escape = format!(
        "../../../../../../../..{}",
        outside.path("opt/rocm").display()
    );
    machine.link("opt/rocm", outside.path("opt/rocm").to_str().unwrap());
    machine.link("opt/rocm-6.4", &escape);
    assert_eq!(
        machine
            .host()
            .with_var("ROCM_PATH", escape)
            .locate()
            .installs(),
        []
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_content_in_any_file_still_gives_a_report(
        choice: prop::sample::Index,
        content in "(simd_count |gfx_target_version |location_id |heap_type 1\nsize_in_bytes |HIP_VERSION_MAJOR=|MZ|\x7fELF|[0-9]{1,22}|[.\n]|\\PC){0,12}",
    ) {
        let machine = healthy();
        let files: Vec<_> = files_under(&machine.root).into_iter().filter(|(path, _)| path.is_file()).collect();
        std::fs::write(&choice.get(&files).0, content).unwrap();
        let report = machine.host().locate();
        prop_assert!(report.installs().len() == 1 && !report.gpus().is_empty());
    }

    #[test]
    fn any_value_in_any_variable_still_gives_a_report(
        name in "ROCM_PATH|PATH|(ROCR|HIP)_VISIBLE_DEVICES|HSA_OVERRIDE_GFX_VERSION(_[0-3])?",
        value in "(GPU-|[0-9]{1,22}|[-.,:/~\\\\]|\\PC){0,8}",
    ) {
        let report = healthy().host().with_var(&name, value).locate();
        prop_assert_eq!((report.installs().len(), report.gpus().len()), (1, 2));
    }
}
