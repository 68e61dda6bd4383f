//! The GPU lists of Windows and WSL2, from stand-ins for the programs that print them.

use std::time::Duration;

use rocm_locate::{GpuSource, Host, ProblemKind, Report};

use crate::{assert_none, assert_says, names, only};
use rocm_fixture::{GIB, Machine};

const DEVICE_LIST: &str = r"Microsoft PnP 工具

实例 ID:                PCI\VEN_1002&DEV_73BF&SUBSYS_0E3A1002&REV_C1\6&2ab4c9d1&0&00000009
设备描述:               AMD Radeon RX 6800 XT
类名:                   Display

实例 ID:                PCI\VEN_10DE&DEV_2684&SUBSYS_167C10DE&REV_A1\4&1b3c5d7e&0&0008
设备描述:               NVIDIA GeForce RTX 4090

实例 ID:                PCI\VEN_1002&DEV_164E&SUBSYS_88771043&REV_C1\4&16012499&0&0041
设备描述:               AMD Radeon(TM) Graphics
";
const DEVICE_KEY: &str = r"
    LocationInformation    REG_SZ    @System32\drivers\pci.sys,#65536;PCI bus %1, device %2, function %3;(3,0,0)
    DriverDate    REG_SZ    1-1-2026
    Driver    REG_SZ    {4d36e968-e325-11ce-bfc1-08002be10318}\0001
";
const DRIVER_KEY: &str = "
    HardwareInformation.MemorySize    REG_DWORD    0xfff00000
    HardwareInformation.qwMemorySize    REG_QWORD    0x400000000
";
const HIP_INFO: &str = "
--------------------------------------------------------------------------------
device#                           0
Name:                             AMD Radeon(TM) Graphics
pciBusID:                         18
totalGlobalMem:                   24.26 GB
isIntegrated:                     1
gcnArchName:                      gfx1036
peers:
non-peers:                        device#0 device#1
--------------------------------------------------------------------------------
device#                           1
Name:                             AMD Radeon RX 6800 XT
pciBusID:                         3
pciDeviceID:                      0
totalGlobalMem:                   16.00 GB
isIntegrated:                     0
gcnArchName:                      gfx1030:sramecc-:xnack-
";
const ROCMINFO: &str = "WSL environment detected.
HSA Agents
*******
Agent 1
*******
  Name:                    AMD Ryzen 9 7950X 16-Core Processor
  Device Type:             CPU
*******
Agent 2
*******
  Name:                    gfx1101
  Uuid:                    GPU-XX
  Marketing Name:          AMD Radeon RX 7800 XT
  Device Type:             GPU
  Pool Info:
    Pool 1
      Size:                    16777216(0x1000000) KB
  ISA Info:
      Name:                    amdgcn-amd-amdhsa--gfx11-generic
";

fn printing(text: &str) -> String {
    format!("cat <<'END'\n{}\nEND", text.replace('\n', "\r\n"))
}

fn running(machine: &Machine) -> Host {
    machine
        .host()
        .with_programs(true)
        .with_time_limit(Duration::from_secs(60))
}

fn windows_with(tools: &[(&str, &str)]) -> Machine {
    let machine = Machine::windows();
    let root = machine.hip_sdk("6.4", "gfx1030");
    machine.stub("Windows/System32/pnputil.exe", &printing(DEVICE_LIST));
    for (name, body) in tools {
        machine.stub(&format!("{root}/bin/{name}.exe"), body);
    }
    machine
}

fn listed(report: &Report) -> Vec<String> {
    report.gpus().iter().map(ToString::to_string).collect()
}

#[test]
fn the_device_list_names_gpus_in_any_language_without_rocm() {
    let machine = Machine::windows();
    machine.stub("Windows/System32/pnputil.exe", &printing(DEVICE_LIST));
    let (device, driver) = (printing(DEVICE_KEY), printing(DRIVER_KEY));
    let script =
        format!("case $2 in\n*Enum*DEV_73BF*)\n{device}\n;;\n*Class*0001)\n{driver}\n;;\nesac");
    machine.stub("Windows/System32/reg.exe", &script);
    let alone = running(&machine).gpus();
    assert_eq!(alone.at("0000:03:00.0".parse().unwrap()), Some(&alone[0]));
    let report = running(&machine).locate();
    assert_eq!(
        listed(&report),
        [
            "AMD Radeon RX 6800 XT (gfx1030)",
            "AMD Radeon(TM) Graphics (gfx1036)"
        ]
    );
    assert_eq!(
        report
            .gpus()
            .iter()
            .map(|gpu| gpu.memory().dedicated)
            .collect::<Vec<_>>(),
        [Some(16 * GIB), None]
    );
    assert_says(
        only(report.problems(), ProblemKind::NoRocm).fix(),
        "device-gfx1030]",
    );
}

#[test]
fn an_unknown_pci_id_is_named_by_its_product_only_if_that_fits_one_chip() {
    let machine = Machine::windows();
    let list = "Id: PCI\\VEN_1002&DEV_FFF0\nName: AMD Radeon RX 9070 XT\n\nId: PCI\\VEN_1002&DEV_FFF1\nName: AMD Radeon(TM) 840M Graphics";
    machine.stub("Windows/System32/pnputil.exe", &printing(list));
    assert_eq!(
        listed(&running(&machine).locate()),
        [
            "AMD Radeon RX 9070 XT (gfx1201)",
            "AMD Radeon(TM) 840M Graphics (unknown target)"
        ]
    );
}

#[test]
fn hip_info_gives_the_order_that_the_variable_filters() {
    let machine = windows_with(&[(
        "hipInfo",
        &format!(
            "[ -z \"$HIP_VISIBLE_DEVICES\" ] || exit\n{}",
            printing(HIP_INFO)
        ),
    )]);
    let report = running(&machine).locate();
    let card = report.gpus().at("03:00.0".parse().unwrap()).unwrap();
    assert_eq!(
        (card.source(), card.hip_index(), card.memory().dedicated),
        (GpuSource::HipInfo, Some(1), Some(16 * GIB))
    );
    assert_eq!(
        (names(report.targets()), report.problems()),
        (vec!["gfx1030"], &[][..])
    );

    let with_mask = |value| {
        running(&machine)
            .with_var("HIP_VISIBLE_DEVICES", value)
            .with_var("ROCR_VISIBLE_DEVICES", "")
            .locate()
    };
    assert_eq!(names(with_mask("0").targets()), ["gfx1036"]);
    assert_eq!(
        with_mask("1,0").gpus()[1].hip_index(),
        Some(1),
        "Windows does not reorder"
    );
}

#[test]
fn a_tool_that_misses_or_misnames_a_gpu_is_overruled_and_shown() {
    for output in ["warning: old runtime\ngfx1036\nsm_89", "gfx1035\ngfx1030"] {
        let report = running(&windows_with(&[("amdgpu-arch", &printing(output))])).locate();
        assert_eq!(
            listed(&report),
            [
                "AMD Radeon(TM) Graphics (gfx1036)",
                "AMD Radeon RX 6800 XT (gfx1030)"
            ]
        );
        assert_eq!(names(report.targets()), ["gfx1030"]);
        assert_says(
            only(report.problems(), ProblemKind::SourcesDisagree).message(),
            "offload-arch lists",
        );
    }
}

#[test]
fn a_tool_that_crashes_or_floods_is_skipped_for_the_next() {
    for body in ["kill -SEGV $$", "exec yes"] {
        let report = running(&windows_with(&[
            ("hipInfo", body),
            ("offload-arch", &printing("gfx1036\ngfx1030")),
        ]))
        .locate();
        assert_eq!(report.gpus()[0].source(), GpuSource::OffloadArch);
        assert_says(report.skipped()[0].reason(), "failed");
        assert_none(report.problems(), ProblemKind::SourcesDisagree);
    }
}

#[test]
fn a_tool_that_hangs_is_stopped() {
    for body in ["exec sleep 600", "exec sleep 600 >&-"] {
        let machine = Machine::windows();
        machine.stub("Windows/System32/pnputil.exe", body);
        let report = running(&machine)
            .with_time_limit(Duration::from_millis(200))
            .locate();
        assert_says(report.skipped()[0].reason(), "no answer within 200ms");
        only(report.problems(), ProblemKind::NoGpu);
    }
}

#[test]
fn no_program_runs_inside_a_root() {
    let machine = windows_with(&[("hipInfo", "touch \"$0.ran\"")]);
    assert!(machine.host().locate().gpus().is_empty());
    assert!(
        !machine
            .path("Program Files/AMD/ROCm/6.4/bin/hipInfo.exe.ran")
            .exists()
    );
}

#[test]
fn wsl_asks_rocminfo_and_says_when_the_runtime_needs_its_variable() {
    let machine = Machine::linux();
    machine.classic("opt/rocm", "7.2", "gfx1101");
    machine.touch(".", "dev/dxg opt/rocm/lib/librocdxg.so");
    machine.stub(
        "opt/rocm/bin/rocminfo",
        &format!(
            "[ \"$HSA_ENABLE_DXG_DETECTION\" = 1 ] || exit 1\n{}",
            printing(ROCMINFO)
        ),
    );
    let report = running(&machine).locate();
    assert_eq!(listed(&report), ["AMD Radeon RX 7800 XT (gfx1101)"]);
    assert_eq!(report.gpus()[0].memory().dedicated, Some(16 * GIB));
    assert_says(
        only(report.problems(), ProblemKind::HiddenGpu).fix(),
        "HSA_ENABLE_DXG_DETECTION=1",
    );

    let host = running(&machine).with_var("HSA_ENABLE_DXG_DETECTION", "1");
    assert_eq!(host.locate().problems(), []);
    assert_eq!(names(&host.gpus().default_targets()), ["gfx1101"]);
}
