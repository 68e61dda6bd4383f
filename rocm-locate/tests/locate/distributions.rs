//! Each distribution's layout and package manager, and the cards that a release dropped.

use rocm_fixture::Machine;
use rocm_locate::{InstallKind, ProblemKind, Severity};

fn fix(machine: &Machine) -> String {
    let report = machine
        .host()
        .with_var("GGML_GPU_TARGETS", "gfx1100")
        .locate();
    report.install().unwrap_err().fix().to_owned()
}

#[test]
fn gentoo_builds_with_the_slot_that_its_bitcode_is_for() {
    for slot in [19, 21] {
        let machine = Machine::linux();
        machine.gentoo(slot, "gfx1100");
        let report = machine.host().locate();
        let install = report.install().unwrap();
        assert_eq!(install.kind(), InstallKind::Gentoo);
        let clang = machine.path(&format!("usr/lib/llvm/{slot}/bin/clang++"));
        assert_eq!(install.compiler(), Some(&*clang));
        assert_eq!(
            install.bitcode_dir(),
            Some(&*machine.path("usr/lib/amdgcn/bitcode"))
        );
        let mut kinds = report.problems().iter().map(|problem| problem.kind());
        assert!(kinds.all(|kind| kind != ProblemKind::MissingCxxHeaders));

        machine.remove("usr/include/hip");
        assert_eq!(fix(&machine), "run `sudo emerge dev-util/hip`");
    }
}

#[test]
fn suse_is_told_zypper_for_its_own_packages_and_for_amds() {
    for release in [
        "ID=\"sles\"\n",
        "ID=\"opensuse-leap\"\nID_LIKE=\"suse opensuse\"\n",
    ] {
        let (own, amds) = (Machine::linux(), Machine::linux());
        own.fedora("gfx1100");
        own.remove("usr/include/hip");
        amds.classic("opt/rocm", "6.4", "gfx1100");
        amds.remove("opt/rocm/include/hip");
        for (machine, package) in [(&own, "rocm-hip-devel"), (&amds, "hip-devel")] {
            machine.write("etc/os-release", release);
            assert_eq!(fix(machine), format!("run `sudo zypper install {package}`"));
        }
        assert_eq!(own.host().locate().installs()[0].kind(), InstallKind::Suse);
    }
}

#[test]
fn a_machine_without_rocm_is_never_told_another_distributions_command() {
    for (id, expected) in [
        ("fedora", "`sudo dnf install hipblas-devel hipcc "),
        ("arch", "`sudo pacman -S hip-runtime-amd "),
        ("gentoo", "`sudo emerge dev-libs/rocm-device-libs "),
        ("nixos", "`rocmPackages.clr`"),
        ("sles", "pip install"),
    ] {
        let machine = Machine::linux();
        machine.write("etc/os-release", format!("ID={id}\n"));
        let fix = fix(&machine);
        assert!(fix.contains(expected) && !fix.contains("apt"), "{fix}");
    }
}

#[test]
fn rocm_7_points_polaris_to_vulkan_and_an_older_one_beside_it_is_chosen() {
    let machine = Machine::linux();
    let host = machine.host().with_var("GGML_GPU_TARGETS", "RX 580");
    let absent = host.locate().install().unwrap_err();
    assert!(
        absent
            .fix()
            .contains("no longer starts on this GPU; use Vulkan")
    );

    machine.classic("opt/rocm-7.1.3", "7.1", "gfx1100");
    let problem = host.locate().install().unwrap_err();
    assert_eq!(problem.kind(), ProblemKind::DroppedGpu);
    assert!(problem.message().contains("gfx803") && problem.fix().starts_with("use Vulkan"));

    let report = host
        .clone()
        .with_var("GGML_GPU_TARGETS", "gfx803,gfx1100")
        .locate();
    let found = Vec::from_iter(
        report
            .install()
            .unwrap()
            .problems()
            .iter()
            .map(|it| (it.kind(), it.severity())),
    );
    assert_eq!(found, [(ProblemKind::DroppedGpu, Severity::Warning)]);

    machine.classic("opt/rocm-6.4.3", "6.4", "gfx803");
    assert_eq!(
        host.locate().install().unwrap().root(),
        machine.path("opt/rocm-6.4.3")
    );
}

#[test]
fn a_stray_part_of_rocm_beside_another_makers_gpu_needs_no_repair() {
    let machine = Machine::linux();
    machine.write("sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n");
    machine.touch("usr/lib/x86_64-linux-gnu", "libamdhip64.so.5");
    let problem = machine.host().locate().install().unwrap_err();
    assert_eq!(problem.kind(), ProblemKind::NoRocm);
    assert!(problem.fix().contains("nothing to install"), "{problem}");
}

#[test]
fn a_system_that_takes_no_packages_is_sent_to_a_container() {
    let (bazzite, steam_os) = (Machine::linux(), Machine::linux());
    bazzite.write("etc/os-release", "ID=bazzite\nID_LIKE=\"fedora\"\n");
    bazzite.touch("run", "ostree-booted");
    steam_os.write("etc/os-release", "ID=steamos\nID_LIKE=arch\n");
    for machine in [bazzite, steam_os] {
        let fix = fix(&machine);
        assert!(
            fix.contains("`distrobox create ") && !fix.contains("sudo"),
            "{fix}"
        );
    }
}

#[test]
fn a_radeon_without_rocm_hears_first_that_the_driver_is_enough() {
    let machine = Machine::linux();
    let fix_for = |target| {
        let report = machine.host().with_var("GGML_GPU_TARGETS", target).locate();
        report.install().unwrap_err().fix().to_owned()
    };
    let (radeon, instinct) = (fix_for("gfx1100"), fix_for("gfx942"));
    assert!(
        radeon.starts_with("use Vulkan, which needs only the driver")
            && radeon.contains("pip install")
    );
    assert!(!instinct.contains("Vulkan") && instinct.contains("pip install"));
}
