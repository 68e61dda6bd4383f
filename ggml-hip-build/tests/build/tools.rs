//! Finding the tools, and how many jobs they get.

use ggml_hip_build::jobs;
use ggml_hip_build::part::Part;

use crate::sandbox::Sandbox;

#[test]
fn all_missing_tools_are_reported_at_once() {
    let mut sandbox = Sandbox::new();
    insta::assert_snapshot!(sandbox.unset("PATH").fails_with(&[]));
    sandbox.set("TARGET", "aarch64-unknown-linux-gnu");
    sandbox.fails_with(&["apt install g++-aarch64-linux-gnu cmake ninja-build"]);
}

#[test]
fn an_old_cmake_is_named_or_passed_over() {
    let mut sandbox = Sandbox::new();
    sandbox.uninstall("cmake");
    sandbox.program("old/cmake");
    sandbox.set(
        "PATH",
        std::env::join_paths(["old", "bin"].map(|name| sandbox.path(name))).unwrap(),
    );
    sandbox.fails_with(&["CMake 3.21 or later", "is 3.16.3", "pip install cmake"]);
    sandbox.program("cache/tools/cmake/cmake/data/bin/cmake");
    sandbox.build();
}

#[test]
fn the_compiler_variables_are_read_as_the_cc_crate_reads_them() {
    let mut sandbox = Sandbox::new();
    let chosen = sandbox.program("my tools/g++-14");
    sandbox.set("CXX", "absent++").fails_with(&["CXX=absent++"]);
    for value in [
        chosen.display().to_string(),
        format!("sccache \"{}\" -m64", chosen.display()),
    ] {
        sandbox.set("CXX_x86_64_unknown_linux_gnu", value).build();
        let call = sandbox.relative(&sandbox.calls("cmake").pop().unwrap());
        assert!(
            call.contains("-DCMAKE_CXX_COMPILER=/my tools/g++-14"),
            "{call}"
        );
    }
    assert!(sandbox.calls("cmake")[1].contains("-DCMAKE_CXX_FLAGS_INIT=-m64 "));
}

#[test]
fn a_compiler_cache_is_used_where_there_is_one() {
    let sandbox = Sandbox::new();
    sandbox.program("bin/sccache");
    sandbox.build();
    assert!(
        sandbox
            .relative(&sandbox.calls("cmake")[0])
            .contains("-DCMAKE_CXX_COMPILER_LAUNCHER=/bin/sccache")
    );
}

#[test]
fn jobs_respect_cargo_and_free_memory() {
    let mut sandbox = Sandbox::new();
    let env = sandbox.set("NUM_JOBS", "16").env();
    let with_gib = |gib: u64| jobs::count(&env, Part::HIP, Some(gib << 30));
    assert_eq!([with_gib(64), with_gib(6), with_gib(0)], [16, 4, 1]);
    sandbox.set("NUM_JOBS", "1").build();
    assert!(sandbox.calls("ninja")[0].starts_with("-j 1 "));
}
