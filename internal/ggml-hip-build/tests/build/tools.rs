//! Finding the tools, and how many jobs they get.

use ggml_hip_build::jobs;
use ggml_hip_build::jobserver::Client;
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
    sandbox.fails_with(&["CMake 3.22.1 or later", "is 3.16.3", "pip install cmake"]);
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
fn a_cross_compiler_has_the_name_that_the_cc_crate_knows_but_is_never_the_hosts() {
    let mut sandbox = Sandbox::new();
    sandbox
        .set("TARGET", "riscv64gc-unknown-linux-gnu")
        .fails_with(&["or riscv64-linux-gnu-g++)"]);
    sandbox
        .set("TARGET", "x86_64-unknown-linux-musl")
        .fails_with(&["or x86_64-linux-musl-g++)"]);
}

#[test]
fn with_a_jobserver_a_token_comes_before_any_other_launcher_and_only_ninja_is_given_it() {
    let mut sandbox = Sandbox::new();
    sandbox.jobserver = Some(Client::new(0).unwrap());
    sandbox.program("bin/ccache");
    sandbox
        .set("CARGO_MAKEFLAGS", "Cargo's")
        .set("GGML_CMAKE_ARGS", "-DCMAKE_C_COMPILER_LAUNCHER=mine")
        .build();
    let cmake = sandbox
        .relative(&sandbox.calls("cmake")[0])
        .replace(".exe", "");
    for next in ["mine ", "/bin/ccache "] {
        assert!(
            cmake.contains(&format!("/launcher;--with-job-token;{next}")),
            "{cmake}"
        );
    }
    assert!(cmake.ends_with("CARGO_MAKEFLAGS="), "{cmake}");
    assert!(sandbox.calls("ninja")[0].contains("--jobserver-auth="));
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

#[test]
fn each_distribution_is_told_its_own_command_alone() {
    for (id, command) in [
        (
            "linuxmint\nID_LIKE=\"ubuntu debian\"",
            "sudo apt install g++ cmake ninja-build",
        ),
        ("fedora", "sudo dnf install gcc-c++ cmake ninja-build"),
        (
            "\"opensuse-tumbleweed\"",
            "sudo zypper install gcc-c++ cmake ninja",
        ),
        (
            "cachyos\r\nID_LIKE=arch\r",
            "sudo pacman -S gcc cmake ninja",
        ),
        (
            "'gentoo'",
            "sudo emerge sys-devel/gcc dev-build/cmake dev-build/ninja",
        ),
        ("nixos", "nix-shell -p gcc cmake ninja"),
    ] {
        let mut sandbox = Sandbox::new();
        sandbox.write("etc/os-release", &format!("ID={id}\n"));
        let error = sandbox.unset("PATH").fails_with(&[]);
        assert!(error.ends_with(&format!("one of\n  {command}")), "{error}");
    }
}

#[test]
fn a_variable_left_on_rocms_clang_is_passed_over_unless_it_names_the_target() {
    let mut sandbox = Sandbox::new();
    let clang = sandbox.program("rocm/amdclang++");
    sandbox.set("CXX", &clang).build();
    assert!(
        sandbox.calls("cmake")[0].contains("amdclang++"),
        "it is the only one"
    );

    sandbox.program("bin/g++");
    let warnings = sandbox.try_build().unwrap().warnings;
    assert!(
        warnings[0].starts_with("CXX names ROCm's compiler"),
        "{warnings:?}"
    );
    assert!(sandbox.told().contains(&warnings[0]));
    assert!(sandbox.calls("cmake")[1].contains("/bin/g++"));

    sandbox.set("CXX_x86_64_unknown_linux_gnu", clang);
    assert_eq!(sandbox.try_build().unwrap().warnings, [""; 0]);
    assert_eq!(sandbox.builds(), 2);
}

#[test]
fn an_old_compiler_cache_is_passed_over() {
    let mut sandbox = Sandbox::new();
    sandbox.program("old/ccache");
    let path = std::env::join_paths(["bin", "old"].map(|name| sandbox.path(name)));
    let output = sandbox.set("PATH", path.unwrap()).try_build().unwrap();
    assert!(output.warnings[0].contains("is not used, as it is not ccache 4."));
    assert!(!sandbox.calls("cmake")[0].contains("ccache"));
}
