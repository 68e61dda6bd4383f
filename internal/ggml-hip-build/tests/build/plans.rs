//! What is built, with what, on each kind of machine.

use std::fs;
use std::path::Path;

use ggml_hip_build::cpu;
use ggml_hip_build::error::Result;
use ggml_hip_build::plan::{self, Plan, cmake_path};
use ggml_hip_build::target::Target;
use ggml_hip_layout::manifest::Cpu;

use crate::installs::{CLASSIC, DEBIAN, EVERY_KIND, HIP_SDK, Layout, WINDOWS_WHEELS};
use crate::sandbox::{HASWELL, LINUX, Sandbox};

/// The plans for the core and the module, as far as the probe and no further.
fn plans(sandbox: &Sandbox) -> Result<(Plan, Option<Plan>)> {
    sandbox.with_machine(&sandbox.env(), |machine| {
        let work = machine.prepare()?;
        Ok((work.core.unwrap(), work.hip))
    })
}

fn hip_plan(sandbox: &Sandbox) -> Plan {
    plans(sandbox)
        .unwrap_or_else(|error| panic!("{error}"))
        .1
        .unwrap()
}

fn describe(sandbox: &Sandbox, plan: &Plan) -> String {
    let variables = plan
        .variables
        .iter()
        .map(|(name, value)| format!("{name}={value}"));
    let folders = plan
        .folders
        .iter()
        .map(|folder| format!("PATH+={}", folder.display()));
    let lines = plan::arguments(&plan.programs)
        .into_iter()
        .chain(plan.flags())
        .chain(variables)
        .chain(folders);
    sandbox
        .relative(&lines.collect::<Vec<_>>().join("\n"))
        .replace(".exe", "")
}

#[test]
fn the_module_is_planned_for_every_kind_of_install() {
    for layout in EVERY_KIND {
        let sandbox = layout.machine();
        insta::assert_snapshot!(layout.name, describe(&sandbox, &hip_plan(&sandbox)));
    }
}

#[test]
fn the_core_is_planned_for_every_platform() {
    let cross = |triple: &str, programs: &[&str]| {
        let mut sandbox = Sandbox::new();
        sandbox.set("TARGET", triple);
        for program in programs {
            sandbox.program(&format!("bin/{program}"));
        }
        sandbox
    };
    let mingw = [
        "x86_64-w64-mingw32-gcc-posix",
        "x86_64-w64-mingw32-g++",
        "x86_64-w64-mingw32-g++-posix",
        "x86_64-w64-mingw32-windres",
    ];
    let mut portable = Sandbox::new();
    portable.set("GGML_CPU", "portable");
    for (name, sandbox) in [
        ("core_linux", Sandbox::new()),
        ("core_portable", portable),
        ("core_msvc", Sandbox::windows("14.44.35207")),
        ("core_mingw_cross", cross("x86_64-pc-windows-gnu", &mingw)),
        (
            "core_aarch64_cross",
            cross(
                "aarch64-unknown-linux-gnu",
                &["aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++"],
            ),
        ),
    ] {
        insta::assert_snapshot!(name, describe(&sandbox, &plans(&sandbox).unwrap().0));
    }
}

#[test]
fn a_debug_profile_still_builds_release_code_with_ninja_and_the_release_runtime() {
    let mut sandbox = Sandbox::windows("14.44.35207");
    sandbox
        .set("PROFILE", "debug")
        .set("OPT_LEVEL", "0")
        .set("CMAKE_GENERATOR", "Visual Studio 17 2022");
    sandbox.build();
    let call = &sandbox.calls("cmake")[0];
    assert!(call.starts_with("-G Ninja "), "{call}");
    assert!(call.contains("-DCMAKE_BUILD_TYPE=Release "), "{call}");
    assert!(
        call.contains("-DCMAKE_MSVC_RUNTIME_LIBRARY=MultiThreadedDLL "),
        "{call}"
    );
    assert!(
        !call.contains(sandbox.path("out").to_str().unwrap()),
        "a deep target folder must not lengthen paths"
    );
}

#[test]
fn a_static_c_runtime_is_refused() {
    let mut sandbox = Sandbox::windows("14.44.35207");
    sandbox.set("CARGO_CFG_TARGET_FEATURE", "crt-static,sse2");
    sandbox.fails_with(&["statically", "-crt-static"]);
}

#[test]
fn peer_copies_are_off_on_windows_and_a_choice_everywhere() {
    let peer_copy = |sandbox: &Sandbox| {
        hip_plan(sandbox)
            .options
            .get("GGML_CUDA_NO_PEER_COPY")
            .cloned()
    };
    let (mut windows, mut linux) = (HIP_SDK.machine(), DEBIAN.machine());
    assert_eq!(
        (peer_copy(&windows).as_deref(), peer_copy(&linux)),
        (Some("ON"), None)
    );
    windows.set("GGML_CMAKE_ARGS", "-DGGML_CUDA_NO_PEER_COPY=OFF");
    linux.set("GGML_CMAKE_ARGS", "-DGGML_CUDA_NO_PEER_COPY=ON");
    assert_eq!(
        (peer_copy(&windows).unwrap(), peer_copy(&linux).unwrap()),
        ("OFF".into(), "ON".into())
    );
}

#[test]
fn the_users_flags_add_to_ours() {
    let mut sandbox = DEBIAN.machine();
    sandbox.set("GGML_CMAKE_ARGS", "-DCMAKE_HIP_FLAGS=-g");
    let flags = &hip_plan(&sandbox).options["CMAKE_HIP_FLAGS"];
    assert!(
        flags.starts_with("--rocm-device-lib-path=") && flags.ends_with(" -g"),
        "{flags}"
    );
}

#[test]
fn nothing_of_a_second_install_reaches_the_build() {
    let mut sandbox = DEBIAN.machine();
    CLASSIC.install(&mut sandbox);
    sandbox
        .set("ROCM_PATH", "/opt/rocm-6.4.3")
        .set("HIPCXX", "/usr/bin/hipcc")
        .set("CXXFLAGS", "-I/usr/include");
    sandbox.build();
    let call = sandbox.relative(&sandbox.calls("cmake")[1]);
    assert!(
        call.contains("| ROCM_PATH= HIP_PATH=/opt/rocm-6.4.3 HIPCXX= CXXFLAGS= "),
        "{call}"
    );
    assert!(!call.contains("/usr"), "{call}");
}

#[test]
fn an_older_toolset_is_chosen_when_the_newest_fails_the_probe() {
    let mut sandbox = Sandbox::windows("14.60.1");
    HIP_SDK.install(&mut sandbox);
    sandbox.set("INCLUDE", sandbox.path("stale"));
    let error = plans(&sandbox).unwrap_err().to_string();
    assert!(
        error.contains("MSVC 14.60.1 is too new") && error.contains("MSVC v143"),
        "{error}"
    );

    sandbox.toolset("2022/BuildTools", "14.44.35207");
    sandbox.toolset("2022/BuildTools", "14.9.1");
    let env = hip_plan(&sandbox).environment(&sandbox.env());
    let toolset = sandbox
        .path("Program Files/Microsoft Visual Studio/2022/BuildTools/VC/Tools/MSVC/14.44.35207");
    assert_eq!(
        env.folders("INCLUDE"),
        [toolset.join("include"), sandbox.path("Kits/include")]
    );
    assert_eq!(
        env.folders("LIB"),
        [toolset.join("lib/x64"), sandbox.path("Kits/lib")]
    );
}

#[test]
fn visual_studio_2026_alone_builds_with_the_math_functions_declared_first() {
    let mut sandbox = Sandbox::windows("14.51.36231");
    HIP_SDK.install(&mut sandbox);
    let flags = |sandbox: &Sandbox| hip_plan(sandbox).options["CMAKE_CXX_FLAGS_INIT"].clone();
    assert!(flags(&sandbox).contains("/cache/src/hip-headers"));
    sandbox.toolset("2022/BuildTools", "14.44.35207");
    assert!(!flags(&sandbox).contains("hip-headers"));
}

#[test]
fn cmake_and_ninja_are_found_beside_the_wheels() {
    let mut sandbox = WINDOWS_WHEELS.machine();
    fs::remove_dir_all(sandbox.path("Program Files/Microsoft Visual Studio/18/Community/Common7"))
        .unwrap();
    sandbox.set("STAND_IN_FAULT", "compile");
    sandbox.fails_with(&["CMake", "Ninja", "winget install Kitware.CMake"]);
    sandbox.program("Users/李 雷/venv/Scripts/cmake");
    sandbox.program("Users/李 雷/venv/Scripts/ninja");
    sandbox.fails_with(&["compiling llama.cpp failed"]);
}

#[test]
fn paths_reach_cmake_with_forward_slashes() {
    for (given, expected) in [
        (
            r"C:\Program Files\AMD\ROCm\6.4\",
            "C:/Program Files/AMD/ROCm/6.4",
        ),
        (r"\\?\C:\Users\李 雷\rocm", "C:/Users/李 雷/rocm"),
        (r"\\?\UNC\server\share\rocm", "//server/share/rocm"),
        (r"D:\", "D:/"),
        ("/opt/rocm//", "/opt/rocm"),
        ("/", "/"),
    ] {
        assert_eq!(cmake_path(Path::new(given)).unwrap(), expected);
    }
}

#[test]
fn a_path_that_a_shell_would_interpret_is_refused() {
    let sandbox = Layout {
        root: "opt/$(id)",
        variable: Some(("ROCM_PATH", "/opt/$(id)")),
        ..CLASSIC
    }
    .machine();
    sandbox.fails_with(&["CMake cannot use the path", "$(id)"]);
    assert_eq!(
        sandbox.calls("cmake").len() + sandbox.calls("clang++").len(),
        0
    );
}

#[test]
fn a_cache_too_deep_for_windows_is_refused() {
    let mut sandbox = Sandbox::windows("14.44.35207");
    sandbox.set("LLAMA_HIP_CACHE", sandbox.path(&"deep/".repeat(30)));
    sandbox.fails_with(&["260 characters", "LLAMA_HIP_CACHE"]);
}

#[test]
fn the_record_names_the_instructions_that_the_back_end_needs() {
    let needs = |features: &[&str]| Cpu::Native {
        features: features.iter().map(|name| (*name).to_owned()).collect(),
    };
    let mut sandbox = Sandbox::new();
    assert_eq!(sandbox.manifest().cpu(), &needs(&HASWELL));
    sandbox.set(
        "GGML_CMAKE_ARGS",
        "-DGGML_AVX2=off -DGGML_FMA=0 -DGGML_F16C=OFF -DGGML_BMI2=OFF",
    );
    assert_eq!(sandbox.manifest().cpu(), &needs(&["sse4.2", "avx"]));
    sandbox.set("GGML_CPU", "portable");
    assert_eq!(sandbox.manifest().cpu(), &Cpu::Portable);
}

#[test]
fn a_native_arm_build_uses_what_the_processor_has() {
    let arm = LINUX.replace("x86_64", "aarch64");
    let target = Target {
        triple: arm.clone(),
        host: arm,
    };
    for (features, march) in [
        (vec![], "armv8-a"),
        (
            vec!["dotprod", "fp16", "i8mm"],
            "armv8.2-a+dotprod+fp16+i8mm",
        ),
    ] {
        let options = cpu::native_options(&target, &features);
        assert_eq!(options["GGML_CPU_ARM_ARCH"], march);
        assert_eq!(cpu::required(&options), features);
    }
}
