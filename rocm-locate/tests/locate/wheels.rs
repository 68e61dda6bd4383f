//! The states that TheRock's wheels can be in, and the ways that lead to them.

use rocm_locate::{Origin, Os, ProblemKind, Report};

use crate::{assert_none, assert_says, names, only, targets};
use rocm_fixture::Machine;

fn on_both_systems(test: impl Fn(&Machine)) {
    test(&Machine::linux());
    test(&Machine::windows());
}

fn activated(machine: &Machine) -> Report {
    machine
        .host()
        .with_var("VIRTUAL_ENV", "/venv")
        .locate_for(&targets("gfx1103"))
}

#[test]
fn runtime_only_wheels_ask_for_the_devel_wheel_of_their_own_release() {
    on_both_systems(|machine| {
        machine.runtime_wheels("venv", "gfx1103");
        let report = activated(machine);
        assert_says(
            report.install().unwrap_err().fix(),
            "\"rocm[libraries,devel]==10.0.0\"",
        );
        assert_eq!(names(report.installs()[0].kernel_targets()), ["gfx1103"]);
    });
}

#[test]
fn unexpanded_and_half_expanded_wheels_ask_for_init() {
    on_both_systems(|machine| {
        let site = machine.runtime_wheels("venv", "gfx1103");
        machine.touch(&site, "rocm_sdk_devel/_devel.tar.xz");
        let problem = activated(machine).install().unwrap_err();
        assert_says(problem.message(), "not expanded yet");
        assert_says(problem.fix(), "rocm-sdk init");

        machine.wheels("venv", "gfx1103");
        let problem = activated(machine).install().unwrap_err();
        assert_eq!(problem.kind(), ProblemKind::WheelsNotExpanded);
        assert_says(problem.message(), "partly expanded");
        assert_says(problem.fix(), "rocm-sdk init");

        machine.remove(&format!("{site}/rocm_sdk_devel/_devel.tar.xz"));
        assert_eq!(activated(machine).install().unwrap().problems(), []);
    });
}

#[test]
fn a_missing_device_wheel_still_compiles_and_is_named() {
    on_both_systems(|machine| {
        machine.wheels("venv", "");
        let report = activated(machine);
        assert_eq!(
            report.install().unwrap().kernel_targets(),
            [],
            "dist_info.json does not say what is installed"
        );
        assert_says(
            only(report.problems(), ProblemKind::NoKernels).fix(),
            "\"rocm[device-gfx1103]==10.0.0\"",
        );
    });
}

#[test]
fn a_device_wheel_added_after_init_asks_for_another_init() {
    for merged in ["", "gfx1100"] {
        let machine = Machine::linux();
        let site = machine.wheels("venv", merged);
        machine.device_code(&format!("{site}/_rocm_sdk_libraries"), "gfx1103");
        let report = activated(&machine);
        assert_says(
            only(report.problems(), ProblemKind::WheelsNotExpanded).message(),
            "gfx1103",
        );
        let install = report.install().unwrap();
        let first_rocblas = install
            .library_dirs()
            .iter()
            .find(|dir| dir.join("librocblas.so.5").exists())
            .unwrap();
        assert!(
            install
                .rocblas_kernel_dir()
                .unwrap()
                .starts_with(first_rocblas)
        );
    }
}

#[test]
fn per_family_wheels_are_found_whatever_their_suffix() {
    on_both_systems(|machine| {
        let site = machine.wheels("venv", "gfx1100 gfx1103");
        let libraries = format!("{site}/_rocm_sdk_libraries");
        std::fs::rename(
            machine.path(&libraries),
            machine.path(&format!("{libraries}_gfx110X_all")),
        )
        .unwrap();
        let report = machine
            .host()
            .with_var("ROCM_PATH", format!("/{libraries}_gfx110X_all"))
            .locate_for(&targets("gfx1201"));
        assert_eq!(
            names(report.install().unwrap().kernel_targets()),
            ["gfx1100", "gfx1103"]
        );
        assert_says(
            only(report.problems(), ProblemKind::NoKernels).fix(),
            "venv",
        );
    });
}

#[test]
fn every_way_of_naming_the_wheels_leads_to_the_devel_folder() {
    on_both_systems(|machine| {
        let site = machine.wheels("venv", "gfx1103");
        let scripts = if machine.os == Os::Windows {
            r"C:\VENV\Scripts\"
        } else {
            "/venv/bin/"
        };
        let inside = [
            "",
            "_rocm_sdk_core",
            "_rocm_sdk_devel/bin",
            "rocm_sdk_devel",
            "_rocm_sdk_core/lib/llvm/bin",
        ];
        for named in inside
            .map(|dir| format!("/{site}/{dir}"))
            .into_iter()
            .chain(["/venv".to_owned(), scripts.to_owned()])
        {
            let report = machine.host().with_var("HIP_PATH", &named).locate();
            assert_eq!(
                report.install().unwrap().root(),
                machine.path(&site).join("_rocm_sdk_devel"),
                "{named}"
            );
            assert_eq!(report.installs().len(), 1);
        }
        assert_eq!(
            machine
                .host()
                .with_var("PATH", scripts)
                .locate()
                .install()
                .unwrap()
                .origin()
                .to_string(),
            "PATH"
        );
    });
}

#[test]
fn naming_the_devel_folder_before_it_exists_asks_for_init() {
    let machine = Machine::linux();
    let site = machine.runtime_wheels("venv", "gfx1103");
    machine.touch(&site, "rocm_sdk_devel/_devel.tar");
    let report = machine
        .host()
        .with_var("ROCM_PATH", format!("/{site}/_rocm_sdk_devel"))
        .locate();
    assert_eq!(
        report.install().unwrap_err().kind(),
        ProblemKind::WheelsNotExpanded
    );
}

#[test]
fn a_venv_above_the_working_or_build_folder_needs_no_activation() {
    on_both_systems(|machine| {
        machine.wheels("project/.venv", "gfx1103");
        machine.touch("project", "src/main.rs");
        let in_build = machine
            .host()
            .with_var("OUT_DIR", "/project/target/debug/build/x/out");
        for host in [
            machine.host().with_working_dir(machine.path("project/src")),
            in_build,
        ] {
            assert_eq!(
                host.locate().install().unwrap().origin(),
                &Origin::ProjectVenv
            );
        }
    });
}

#[cfg(unix)]
#[test]
fn a_venv_in_a_folder_that_all_users_share_is_passed_over() {
    use std::os::unix::fs::PermissionsExt;

    let machine = Machine::linux();
    machine.wheels("tmp/.venv", "gfx1103");
    std::fs::set_permissions(machine.path("tmp"), PermissionsExt::from_mode(0o1777)).unwrap();
    let report = machine.host().with_var("PWD", "/tmp/project").locate();
    assert_eq!(report.installs(), []);
    assert_says(report.skipped()[0].reason(), "shared folder");
}

#[test]
fn wheels_of_different_releases_are_reported() {
    for (stray, mention) in [
        (
            "rocm_sdk_device_gfx1103-7.14.0",
            "rocm-sdk-device-gfx1103 is 7.14.0",
        ),
        ("torch-2.9.0+rocm7.10.0a20251124", "PyTorch"),
    ] {
        let machine = Machine::windows();
        let site = machine.wheels("venv", "gfx1103");
        machine.touch(&site, "torchvision-0.1+rocm6.0.dist-info/RECORD");
        assert_none(activated(&machine).problems(), ProblemKind::MixedReleases);
        machine.touch(&site, &format!("{stray}.dist-info/RECORD"));
        assert_says(
            only(activated(&machine).problems(), ProblemKind::MixedReleases).message(),
            mention,
        );
    }
}
