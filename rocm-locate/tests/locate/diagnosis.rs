//! Findings about installs, and their fixes.

use rocm_locate::{Arch, ProblemKind, Severity};

use crate::{assert_none, assert_says, only, targets};
use rocm_fixture::{Machine, RADEON_780M, RX_6700_XT, RX_7900_XTX};

#[test]
fn a_healthy_machine_has_no_problems() {
    let machine = Machine::linux();
    machine.gpus(&[RADEON_780M, RX_7900_XTX]);
    machine.classic("opt/rocm", "6.4", "gfx1100");
    let report = machine.host().locate();
    assert_eq!((report.problems(), report.skipped()), (&[][..], &[][..]));
}

#[test]
fn without_rocm_the_fix_installs_it_for_this_gpu() {
    let machine = Machine::linux();
    machine.gpus(&[RADEON_780M]);
    let problem = machine.host().locate().install().unwrap_err();
    assert_eq!(problem.kind(), ProblemKind::NoRocm);
    assert_says(problem.fix(), "\"rocm[libraries,devel,device-gfx1103]\"");
    assert_says(&problem.to_string(), "gfx1103\nfix: ");

    let fix_on = |host: rocm_locate::Host, list| {
        host.locate_for(&targets(list))
            .install()
            .unwrap_err()
            .fix()
            .to_owned()
    };
    assert_says(
        &fix_on(Machine::windows().host(), "gfx1201"),
        r".venv\Scripts\activate",
    );
    assert_says(&fix_on(machine.host(), "gfx1013"), "apt install");
    assert_says(
        &fix_on(machine.host().with_arch(Arch::Aarch64), "gfx1100"),
        "apt install",
    );
}

#[test]
fn missing_kernels_list_what_there_is_and_offer_the_override_on_linux() {
    let machine = Machine::linux();
    machine.gpus(&[RX_6700_XT]);
    machine.classic("opt/rocm", "6.4", "gfx1030 gfx1100");
    let report = machine.host().locate();
    let problem = only(report.install().unwrap().problems(), ProblemKind::NoKernels);
    assert_eq!(problem.severity(), Severity::Warning);
    assert_says(problem.message(), "no kernels for gfx1031");
    assert_says(problem.message(), "gfx1030, gfx1100");
    assert_says(problem.fix(), "HSA_OVERRIDE_GFX_VERSION=10.3.0");

    let overridden = machine
        .host()
        .with_var("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
        .locate();
    assert_eq!(
        (overridden.targets(), overridden.problems()),
        (&targets("gfx1030")[..], &[][..])
    );

    machine.gpus(&[RADEON_780M, RX_6700_XT]);
    assert_says(
        only(machine.host().locate().problems(), ProblemKind::NoKernels).fix(),
        "HSA_OVERRIDE_GFX_VERSION_2=10.3.0",
    );
}

#[test]
fn windows_is_pointed_to_the_wheels_and_never_to_the_override() {
    let machine = Machine::windows();
    machine.hip_sdk("6.4", "gfx1030");
    let report = machine.host().locate_for(&targets("gfx1031"));
    assert_says(
        only(report.problems(), ProblemKind::NoKernels).fix(),
        "device-gfx1031",
    );
    assert!(!report.to_string().contains("HSA_OVERRIDE"));

    let report = machine
        .host()
        .with_var("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
        .locate();
    assert_says(
        only(report.problems(), ProblemKind::BadOverride).message(),
        "no effect on Windows",
    );
}

#[test]
fn the_kernel_folder_variable_replaces_the_installs_own() {
    let machine = Machine::linux();
    machine.classic("opt/rocm", "6.4", "gfx1100");
    machine.kernels("extra", "gfx1103");
    let host = machine.host().with_var("ROCBLAS_TENSILE_LIBPATH", "/extra");
    assert_none(
        host.locate_for(&targets("gfx1103")).problems(),
        ProblemKind::NoKernels,
    );
    assert_says(
        only(
            host.locate_for(&targets("gfx1100")).problems(),
            ProblemKind::NoKernels,
        )
        .fix(),
        "unset ROCBLAS_TENSILE_LIBPATH",
    );
}

#[test]
fn a_missing_kernel_pack_is_named() {
    let machine = Machine::windows();
    machine.therock("TheRock/build", "gfx1151");
    machine.remove("TheRock/build/.kpack");
    let report = machine.host().locate_for(&targets("gfx1151"));
    assert_says(
        only(report.problems(), ProblemKind::NoKernels).message(),
        "blas_lib_gfx1151.kpack",
    );
}

#[test]
fn parts_of_different_releases_are_reported_unless_a_distribution_chose_them() {
    let header = "#define HIP_VERSION_MAJOR 6\n#define HIP_VERSION_MINOR 2\n#define HIP_VERSION_PATCH 41134\n";
    for (file, content) in [
        ("include/hip/hip_version.h", header),
        (
            "lib/cmake/hip/hip-config-version.cmake",
            "set(PACKAGE_VERSION \"6.2.41134\")\n",
        ),
        (".info/version", "6.2.0\n"),
    ] {
        let machine = Machine::linux();
        machine.classic("opt/rocm", "6.4", "gfx1100");
        machine.write(&format!("opt/rocm/{file}"), content);
        assert_says(
            only(
                machine.host().locate().problems(),
                ProblemKind::MixedReleases,
            )
            .message(),
            "6.2.",
        );
        machine.write("etc/os-release", "ID=arch\n");
        assert_none(
            machine.host().locate().problems(),
            ProblemKind::MixedReleases,
        );
    }
}

#[test]
fn a_runtime_of_another_major_version_is_reported() {
    let machine = Machine::linux();
    machine.classic("opt/rocm", "6.4", "gfx1100");
    machine.remove("opt/rocm/lib/libamdhip64.so.6");
    machine.touch("opt/rocm/lib", "libamdhip64.so.7");
    assert_says(
        only(
            machine.host().locate().problems(),
            ProblemKind::MixedReleases,
        )
        .message(),
        "libamdhip64.so.7",
    );
}

#[test]
fn only_a_different_driver_dll_of_the_same_name_shadows_the_sdks() {
    let machine = Machine::windows();
    let root = machine.hip_sdk("7.1", "gfx1100");
    machine.write(&format!("{root}/bin/amdhip64_7.dll"), "sdk");
    machine.write("Windows/System32/amdhip64_6.dll", "old");
    machine.write("Windows/System32/amdhip64_7.dll", "sdk");
    assert_none(
        machine.host().locate().problems(),
        ProblemKind::ShadowedRuntime,
    );
    machine.write("Windows/System32/amdhip64_7.dll", "drv");
    assert_says(
        only(
            machine.host().locate().problems(),
            ProblemKind::ShadowedRuntime,
        )
        .message(),
        "System32",
    );
}

#[test]
fn an_x86_rocm_is_not_usable_on_arm() {
    let linux = Machine::linux();
    linux.classic("opt/rocm", "6.4", "gfx1100");
    linux.write(
        "opt/rocm/lib/libamdhip64.so.6",
        [&b"\x7fELF\x02\x01"[..], &[0; 12], &[0x3e, 0]].concat(),
    );
    let windows = Machine::windows();
    let dll = windows.hip_sdk("6.4", "gfx1100") + "/bin/amdhip64_6.dll";
    windows.write(
        &dll,
        [&b"MZ"[..], &[0; 58], &[64, 0, 0, 0], b"PE\0\0\x64\x86"].concat(),
    );
    for machine in [linux, windows] {
        assert!(machine.host().locate().install().is_ok());
        let problem = machine
            .host()
            .with_arch(Arch::Aarch64)
            .locate()
            .install()
            .unwrap_err();
        assert_eq!(problem.kind(), ProblemKind::WrongArchitecture);
        assert_says(problem.message(), "x86-64");
    }
}

#[test]
fn a_newest_gcc_without_cxx_headers_names_the_package() {
    let machine = Machine::linux();
    machine.classic("opt/rocm", "6.4", "gfx1100");
    machine.touch("usr", "include/c++/13/cmath lib/gcc/x86_64-linux-gnu/9/crtbegin.o lib/gcc/x86_64-linux-gnu/13/crtbegin.o");
    machine.touch("usr", "lib/gcc/x86_64-linux-gnu/14/cc1");
    assert_none(
        machine.host().locate().problems(),
        ProblemKind::MissingCxxHeaders,
    );
    machine.touch("usr", "lib/gcc/x86_64-linux-gnu/14/crtbegin.o");
    assert_says(
        only(
            machine.host().locate().problems(),
            ProblemKind::MissingCxxHeaders,
        )
        .fix(),
        "libstdc++-14-dev",
    );
}

#[test]
fn targets_that_this_machine_cannot_run_are_pointed_out() {
    let machine = Machine::linux();
    machine.gpus(&[RADEON_780M]);
    let problems_for = |list| {
        machine
            .host()
            .with_var("GGML_GPU_TARGETS", list)
            .locate()
            .problems()
            .to_vec()
    };
    assert_says(
        only(&problems_for("gfx1100"), ProblemKind::TargetMismatch).fix(),
        "add gfx1103",
    );
    assert_says(
        only(&problems_for("gfx1130"), ProblemKind::UnknownTarget).message(),
        "gfx1130",
    );
    assert_none(&problems_for("gfx11-generic"), ProblemKind::TargetMismatch);
}
