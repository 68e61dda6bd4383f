//! When HIP is built, and how a build that cannot finish ends.

use crate::installs::DEBIAN;
use crate::sandbox::{Sandbox, WINDOWS};

#[test]
fn without_rocm_the_build_is_for_the_cpu_and_records_why() {
    let manifest = Sandbox::new().manifest();
    assert!(
        manifest
            .no_hip_reason()
            .unwrap()
            .contains("no ROCm install was found")
    );
    assert!(
        manifest
            .no_hip_fix()
            .unwrap()
            .ends_with("build again with GGML_HIP=on")
    );
}

#[test]
fn asking_for_hip_without_rocm_fails_before_any_work() {
    for (name, value) in [("GGML_GPU_TARGETS", "gfx1103"), ("GGML_HIP", "on")] {
        let mut sandbox = Sandbox::new();
        sandbox
            .set(name, value)
            .fails_with(&[name, "no ROCm install was found", "GGML_HIP=off"]);
        assert_eq!(sandbox.builds(), 0);
    }
}

#[test]
fn another_projects_target_variable_is_used_but_demands_nothing() {
    let mut sandbox = Sandbox::new();
    sandbox.set("AMDGPU_TARGETS", "gfx1030");
    assert!(sandbox.manifest().no_hip_reason().is_some());
    DEBIAN.install(&mut sandbox);
    let manifest = sandbox.unset("GGML_GPU_TARGETS").manifest();
    assert_eq!(manifest.hip_targets().unwrap()[0].as_str(), "gfx1030");
}

#[test]
fn with_no_target_the_compilers_default_is_never_used() {
    let mut sandbox = DEBIAN.machine();
    let manifest = sandbox.unset("GGML_GPU_TARGETS").manifest();
    assert!(manifest.no_hip_fix().unwrap().contains("GGML_GPU_TARGETS"));
    sandbox
        .set("GGML_HIP", "on")
        .fails_with(&["no GPU target", "GGML_GPU_TARGETS"]);
    assert_eq!(sandbox.calls("clang++").len(), 0);
}

#[test]
fn hip_off_wins_over_a_target() {
    let mut sandbox = DEBIAN.machine();
    assert!(
        sandbox
            .set("GGML_HIP", "OFF")
            .manifest()
            .no_hip_reason()
            .unwrap()
            .contains("GGML_HIP=off")
    );
    assert_eq!(sandbox.builds(), 1);
}

#[test]
fn a_wrong_target_fails_before_the_long_build_and_its_correction_works() {
    let mut sandbox = DEBIAN.machine();
    sandbox
        .set("GGML_GPU_TARGETS", "gxf1103")
        .fails_with(&["gxf1103", "gfx1103"]);
    sandbox
        .set("GGML_GPU_TARGETS", "gfx1103;gfx1299")
        .fails_with(&["cannot compile for gfx1299\n"]);
    assert_eq!(sandbox.builds(), 0);
    assert!(
        sandbox
            .set("GGML_GPU_TARGETS", "gfx1103")
            .build()
            .join("libggml-hip.so")
            .exists()
    );
}

#[test]
fn missing_standard_headers_name_their_package() {
    let mut sandbox = DEBIAN.machine();
    sandbox
        .set("STAND_IN_FAULT", "no headers")
        .fails_with(&["'cmath' file not found", "install libstdc++-14-dev"]);
}

#[test]
fn a_hip_build_that_makes_no_module_fails_even_when_nobody_asked_for_it() {
    let mut sandbox = DEBIAN.machine();
    sandbox
        .unset("GGML_GPU_TARGETS")
        .set("GPU_TARGETS", "gfx1103");
    sandbox
        .set("STAND_IN_FAULT", "no module")
        .fails_with(&["made no libggml-hip.so"]);
}

#[test]
fn an_option_that_cmake_ignores_fails_every_time() {
    let mut sandbox = DEBIAN.machine();
    sandbox
        .set("STAND_IN_FAULT", "ignores GPU_TARGETS")
        .fails_with(&["no CMake option GPU_TARGETS"]);
    sandbox
        .set("GGML_CMAKE_ARGS", "-DGGML_CPU_ARCH=ZNVER4")
        .set("STAND_IN_FAULT", "ignores GGML_CPU_ARCH");
    for _ in 0..2 {
        sandbox.fails_with(&["no CMake option GGML_CPU_ARCH", "GGML_CMAKE_ARGS"]);
    }
}

#[test]
fn a_package_from_another_install_fails_the_build() {
    let mut sandbox = DEBIAN.machine();
    sandbox
        .set("STAND_IN_FAULT", "other rocm")
        .fails_with(&["/other/rocblas", "two ROCm installs"]);
}

#[test]
fn a_failure_quotes_the_first_real_error_and_names_the_log() {
    let mut sandbox = Sandbox::new();
    let error = sandbox.set("STAND_IN_FAULT", "compile").fails_with(&[
        "identifier 'first'",
        "first();",
        ".log)",
    ]);
    assert!(
        !error.contains("second") && !error.contains("warning"),
        "{error}"
    );
    sandbox
        .set("STAND_IN_FAULT", "configure")
        .fails_with(&["CMake Error at hip.cmake:4", "No such package"]);
}

#[test]
fn lack_of_disk_or_memory_has_its_own_fix_and_the_next_build_works() {
    let mut sandbox = Sandbox::new();
    sandbox
        .set("STAND_IN_FAULT", "disk")
        .fails_with(&["No space left", "fix: free some space"]);
    sandbox
        .set("STAND_IN_FAULT", "memory")
        .fails_with(&["-j 1"]);
    assert!(
        sandbox
            .unset("STAND_IN_FAULT")
            .build()
            .join("libllama.so")
            .exists()
    );
}

#[cfg(target_os = "linux")]
#[test]
fn a_disk_too_full_for_the_log_is_reported_as_full() {
    let sandbox = DEBIAN.machine();
    std::fs::create_dir_all(sandbox.path("cache/logs")).unwrap();
    std::os::unix::fs::symlink("/dev/full", sandbox.path("cache/logs/probe.log")).unwrap();
    sandbox.fails_with(&["probe.log", "fix: free some space"]);
}

#[test]
fn a_cross_build_never_uses_the_hosts_rocm() {
    let mut sandbox = DEBIAN.machine();
    sandbox
        .set("TARGET", "aarch64-unknown-linux-gnu")
        .fails_with(&["cannot be cross-compiled"]);
    sandbox
        .set("TARGET", "x86_64-pc-windows-gnu")
        .fails_with(&["needs the MSVC toolchain"]);
}

#[test]
fn documentation_a_skipped_build_and_checks_for_windows_do_no_native_work() {
    for (name, value) in [
        ("DOCS_RS", "1"),
        ("LLAMA_HIP_SKIP_BUILD", "\"1\" "),
        ("TARGET", WINDOWS),
    ] {
        let mut sandbox = Sandbox::new();
        assert!(
            sandbox
                .unset("PATH")
                .set(name, value)
                .try_build()
                .unwrap()
                .staged
                .is_none()
        );
        assert!(!sandbox.path("cache").exists());
    }
}

#[test]
fn a_named_folder_of_libraries_skips_the_build() {
    let mut sandbox = Sandbox::new();
    sandbox
        .set("LLAMA_HIP_LIB_DIR", sandbox.path("ready"))
        .unset("PATH");
    sandbox.fails_with(&["ready"]);
    sandbox.write("ready/libllama-hip-shim.so", "");
    assert_eq!(sandbox.build(), sandbox.path("ready"));
}

#[test]
fn joined_units_that_fail_are_compiled_one_by_one_from_then_on() {
    let mut sandbox = Sandbox::new();
    sandbox.set("STAND_IN_FAULT", "joined").build();
    assert_eq!(sandbox.builds(), 2);
    let told = sandbox.told().join("\n");
    assert!(
        told.contains("error C2084") && told.contains("one by one"),
        "{told}"
    );

    sandbox.write("crate/native/shim/shim.cpp", "// changed");
    sandbox.build();
    assert_eq!(sandbox.builds(), 3);
}

#[test]
fn a_generic_target_is_refused_where_it_would_get_the_wrong_kernels() {
    let mut sandbox = DEBIAN.machine();
    sandbox.set("GGML_GPU_TARGETS", "gfx10-3-generic");
    sandbox.fails_with(&["code for gfx10-3-generic would be wrong"]);
    assert_eq!(sandbox.builds(), 0);
    sandbox.set("GGML_GPU_TARGETS", "gfx11-generic").build();
}
