//! Which install is chosen.

use rocm_locate::{InstallKind, Origin, ProblemKind, Report};

use crate::{assert_says, only, targets};
use rocm_fixture::{Machine, RADEON_780M, SDKS};

fn order(report: &Report) -> Vec<&str> {
    report
        .installs()
        .iter()
        .map(|install| install.root().file_name().unwrap().to_str().unwrap())
        .collect()
}

#[test]
fn sdks_side_by_side_rank_by_kernels_then_by_number() {
    let machine = Machine::windows();
    machine.hip_sdk("5.7", "gfx1030 gfx1100");
    machine.hip_sdk("6.4", "gfx1030 gfx1100");
    machine.hip_sdk("7.9", "gfx1100");
    machine.hip_sdk("7.14", "gfx1100");
    machine.touch(SDKS, "notes.txt empty/readme");
    assert_eq!(
        order(&machine.host().locate()),
        ["7.14", "7.9", "6.4", "5.7"]
    );
    let report = machine.host().locate_for(&targets("gfx1030"));
    assert_eq!(order(&report), ["6.4", "7.14", "7.9", "5.7"]);
    assert_says(
        only(report.installs()[3].problems(), ProblemKind::HipTooOld).message(),
        "5.7",
    );
}

#[test]
fn the_install_that_serves_the_gpu_at_hand_wins() {
    let machine = Machine::linux();
    machine.gpus(&[RADEON_780M]);
    machine.classic("opt/rocm", "7.2", "gfx1100");
    machine.debian("6.4.43484", "gfx1103");
    assert_eq!(order(&machine.host().locate()), ["usr", "rocm"]);
    assert_eq!(
        order(
            &machine
                .host()
                .with_var("GGML_GPU_TARGETS", "gfx1100")
                .locate()
        ),
        ["rocm", "usr"]
    );
}

#[test]
fn a_named_install_is_chosen_even_without_kernels() {
    let machine = Machine::linux();
    machine.classic("opt/rocm", "7.2", "gfx1103");
    machine.classic("srv/mine", "6.4", "gfx1100");
    let report = machine
        .host()
        .with_var("ROCM_PATH", "/srv/mine")
        .locate_for(&targets("gfx1103"));
    assert_eq!(
        report.install().unwrap().origin(),
        &Origin::Named("ROCM_PATH".into())
    );
    only(report.problems(), ProblemKind::NoKernels);
}

#[test]
fn a_named_path_that_fails_is_never_replaced() {
    let machine = Machine::linux();
    machine.classic("opt/rocm", "7.2", "gfx1100");
    machine.classic("srv/broken", "6.4", "gfx1100");
    machine.remove("srv/broken/amdgcn");
    for variable in ["ROCM_PATH", "HIP_PATH"] {
        for (path, reason) in [
            ("/nowhere", "does not exist"),
            ("/srv", "holds no ROCm"),
            ("/srv/broken", "bitcode"),
        ] {
            let report = machine.host().with_var(variable, path).locate();
            let problem = report.install().unwrap_err();
            assert_says(problem.message(), variable);
            assert_says(problem.message(), reason);
            assert_says(problem.fix(), "would be used");
            assert!(report.problems().contains(&problem));
        }
        assert!(
            machine
                .host()
                .with_var(variable, " ")
                .locate()
                .install()
                .is_ok(),
            "a blank variable is unset"
        );
    }
}

#[test]
fn a_windows_path_resolves_however_it_is_typed() {
    let machine = Machine::windows();
    let root = machine.path(&machine.hip_sdk("6.4", "gfx1100"));
    machine.hip_sdk("7.1", "gfx1100");
    for typed in [
        r"C:\Program Files\AMD\ROCm\6.4\",
        r"C:\Program Files\AMD\ROCm\6.4\bin",
        r"C:\Program Files\AMD\ROCm\6.4\bin\clang++.exe",
        r#""C:\Program Files\AMD\ROCm\6.4\" "#,
        r"\\?\C:\Program Files\AMD\ROCm\6.4",
        "c:/program files/amd/rocm/6.4/BIN/\r",
    ] {
        assert_eq!(
            machine
                .host()
                .with_var("Hip_Path", typed)
                .locate()
                .install()
                .unwrap()
                .root(),
            root,
            "{typed}"
        );
    }
}

#[test]
fn a_linux_path_resolves_however_it_is_typed() {
    let machine = Machine::linux();
    machine.classic("home/me/rocm", "6.4", "gfx1100");
    machine.touch("home/me/rocm", "hip/include/hip/hip_runtime.h");
    for typed in [
        "~/rocm",
        "'/home/me/rocm/'",
        "/home/me/rocm/hip",
        "/home/me/rocm/lib/llvm/bin",
        "/home/me/rocm/lib/cmake/hip",
        "/home/me/rocm/bin/hipcc",
    ] {
        let report = machine
            .host()
            .with_var("HOME", "/home/me")
            .with_var("ROCM_PATH", typed)
            .locate();
        assert_eq!(
            report.install().unwrap().root(),
            machine.path("home/me/rocm"),
            "{typed}"
        );
    }
}

#[test]
fn the_hip_path_that_the_installer_set_does_not_outrank_a_venv() {
    let machine = Machine::windows();
    machine.hip_sdk("6.2", "gfx1100");
    machine.wheels("venv", "gfx1103");
    let sdk = r"C:\Program Files\AMD\ROCm\6.2\";
    let host = machine
        .host()
        .with_var("HIP_PATH", sdk)
        .with_var("HIP_PATH_62", sdk)
        .with_var("VIRTUAL_ENV", r"C:\venv");
    let report = host.locate_for(&targets("gfx1103"));
    assert_eq!(report.install().unwrap().kind(), InstallKind::TheRockWheels);
    assert_says(
        only(report.problems(), ProblemKind::MixedReleases).message(),
        "HIP_PATH",
    );
}

#[test]
fn no_path_of_the_losing_install_appears_in_the_winner() {
    let machine = Machine::linux();
    machine.debian("5.7.31921", "gfx1100");
    machine.classic("opt/rocm", "6.4", "gfx1100");
    machine.therock("srv/rock", "gfx1100");
    let host = machine
        .host()
        .with_var("ROCM_PATH", "/srv/rock")
        .with_var("HIP_DEVICE_LIB_PATH", "/opt/rocm/amdgcn/bitcode");
    let report = host.with_var("LD_LIBRARY_PATH", "/opt/rocm/lib").locate();
    let winner = report.install().unwrap();
    let everything = format!("{winner:?} {:?}", winner.environment(&[])).replace(r"\\", "/");
    assert!(
        !everything.contains("/opt/") && !everything.contains("/usr"),
        "{everything}"
    );

    let mixed = report
        .problems()
        .iter()
        .filter(|problem| problem.kind() == ProblemKind::MixedReleases);
    let starts: Vec<_> = mixed
        .map(|problem| {
            problem
                .message()
                .split(' ')
                .take(2)
                .collect::<Vec<_>>()
                .join(" ")
        })
        .collect();
    assert_eq!(
        starts,
        [
            "HIP_DEVICE_LIB_PATH leads",
            "LD_LIBRARY_PATH leads",
            "the distribution's"
        ]
    );
    only(report.installs()[2].problems(), ProblemKind::HipTooOld);
}

#[test]
fn a_build_script_learns_what_to_watch_but_not_path() {
    let machine = Machine::linux();
    machine.gpus(&[RADEON_780M]);
    machine.classic("opt/rocm", "6.4", "gfx1100");
    let host = machine.host().with_var("PATH", "/opt/rocm/bin");
    host.locate();
    let variables = host.consulted_variables();
    for name in [
        "ROCM_PATH",
        "HIP_PATH",
        "VIRTUAL_ENV",
        "GGML_GPU_TARGETS",
        "HIP_VISIBLE_DEVICES",
        "HSA_OVERRIDE_GFX_VERSION_1",
    ] {
        assert!(
            variables.contains(&name.to_owned()),
            "{name} is not in {variables:?}"
        );
    }
    assert!(!variables.contains(&"PATH".to_owned()));
    assert_eq!(
        host.consulted_files(),
        ["opt/rocm/.info/version", "opt/rocm/share/hip/version"].map(|file| machine.path(file))
    );
}
