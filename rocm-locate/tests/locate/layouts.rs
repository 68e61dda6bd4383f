//! Every layout, whole and with each part taken away in turn.

use std::path::{Path, PathBuf};

use rocm_locate::{Host, Install, InstallKind, Os, ProblemKind};

use crate::{assert_says, names, only, targets};
use rocm_fixture::{Machine, NIX_ROOT};

const KERNELS: &str = "gfx1030 gfx1100";

struct Expected<'a> {
    kind: InstallKind,
    root: &'a str,
    versions: (Option<&'a str>, &'a str),
    /// The compiler's, the bitcode's, CMake's and the kernels' folders, from the root.
    dirs: [&'a str; 4],
    /// Part of the fix for a missing hipBLAS header.
    fix: &'a str,
}

#[track_caller]
fn check(machine: &Machine, host: &Host, expected: Expected) -> Install {
    let report = host.locate_for(&targets("gfx1100"));
    let install = report.install().unwrap();
    assert_eq!(report.installs().len(), 1, "{report}");
    assert_eq!(install.problems(), []);
    assert_eq!(
        (install.kind(), install.root()),
        (expected.kind, &*machine.path(expected.root))
    );
    assert_eq!(
        install
            .rocm_version()
            .map(|version| version.to_string())
            .as_deref(),
        expected.versions.0
    );
    assert_eq!(
        install.hip_version().unwrap().to_string(),
        expected.versions.1
    );
    assert!(install.version_file().unwrap().is_file());
    assert_eq!(names(install.kernel_targets()), ["gfx1030", "gfx1100"]);

    let hip_package = install
        .cmake_packages()
        .find(|(name, _)| *name == "hip")
        .unwrap()
        .1;
    let dirs = [
        install.compiler_dir(),
        install.bitcode_dir(),
        hip_package.parent(),
        install.rocblas_kernel_dir(),
    ];
    let real = |dir: &Path| dir.canonicalize().unwrap();
    assert_eq!(
        dirs.map(|dir| real(dir.unwrap())),
        expected.dirs.map(|dir| real(&install.root().join(dir)))
    );

    let header = install
        .include_dirs()
        .iter()
        .map(|dir| dir.join("hipblas/hipblas.h"))
        .find(|file| file.exists())
        .unwrap();
    let common = install
        .cmake_packages()
        .find(|(name, _)| *name == "hipblas-common")
        .unwrap()
        .1;
    let parts: [(PathBuf, &str); 5] = [
        (install.compiler().unwrap().to_owned(), "clang++"),
        (install.bitcode_dir().unwrap().join("ocml.bc"), "bitcode"),
        (hip_package.join("hip-config.cmake"), "hip-config.cmake"),
        (common.join("hipblas-common-config.cmake"), "hipblas-common"),
        (header, "hipblas/hipblas.h"),
    ];
    for (file, mention) in parts {
        let aside = machine.path("aside");
        std::fs::rename(&file, &aside).unwrap();
        let problem = host.locate().install().unwrap_err();
        assert_eq!(problem.kind(), ProblemKind::MissingComponent);
        assert_says(problem.message(), mention);
        if mention == "hipblas/hipblas.h" {
            assert_says(problem.fix(), expected.fix);
        }
        let lenient = host.clone().with_blas_required(false).locate();
        let warnings = lenient
            .install()
            .ok()
            .map(|install| Vec::from_iter(install.problems().iter().map(|problem| problem.kind())));
        assert_eq!(
            warnings,
            mention.contains("blas").then(|| vec![ProblemKind::NoBlas])
        );
        std::fs::rename(&aside, &file).unwrap();
    }
    install.clone()
}

#[test]
fn hip_sdk() {
    let machine = Machine::windows();
    let root = machine.hip_sdk("6.4", KERNELS);
    let dirs = ["bin", "amdgcn/bitcode", "lib/cmake", "bin/rocblas/library"];
    let expected = Expected {
        kind: InstallKind::HipSdk,
        root: &root,
        versions: (Some("6.4.0"), "6.4.50101"),
        dirs,
        fix: "installer",
    };
    let install = check(&machine, &machine.host(), expected);
    assert_eq!(install.library_dirs(), [install.root().join("bin")]);
    assert_eq!(install.link_dirs(), [install.root().join("lib")]);
}

fn therock<'a>(kind: InstallKind, root: &'a str, os: Os, fix: &'a str) -> Expected<'a> {
    let kernels = if os == Os::Windows {
        "bin/rocblas/library"
    } else {
        "lib/rocblas/library"
    };
    let dirs = [
        "lib/llvm/bin",
        "lib/llvm/amdgcn/bitcode",
        "lib/cmake",
        kernels,
    ];
    Expected {
        kind,
        root,
        versions: (Some("10.0.0"), "7.15.26333"),
        dirs,
        fix,
    }
}

#[test]
fn therock_tarball_in_its_usual_windows_folder() {
    let machine = Machine::windows();
    machine.therock("TheRock/build", KERNELS);
    let install = check(
        &machine,
        &machine.host(),
        therock(
            InstallKind::TheRockTarball,
            "TheRock/build",
            Os::Windows,
            "tarball",
        ),
    );
    assert_eq!(
        install.kernel_pack_dir(),
        Some(&*machine.path("TheRock/build/.kpack"))
    );
}

#[test]
fn therock_tarball_on_linux_through_path() {
    let machine = Machine::linux();
    machine.therock("srv/rock", KERNELS);
    machine.touch(
        "srv/rock/lib",
        "rocm_sysdeps/lib/libz.so llvm/lib/libLLVM.so",
    );
    let host = machine.host().with_var("PATH", "/usr/bin:/srv/rock/bin");
    let install = check(
        &machine,
        &host,
        therock(
            InstallKind::TheRockTarball,
            "srv/rock",
            Os::Linux,
            "tarball",
        ),
    );
    assert_eq!(
        install.library_dirs(),
        ["lib", "lib/rocm_sysdeps/lib", "lib/llvm/lib"].map(|dir| install.root().join(dir))
    );
}

#[test]
fn therock_wheels_on_both_systems() {
    for os in [Os::Linux, Os::Windows] {
        let machine = Machine::new(os);
        let root = machine.wheels("venv", KERNELS) + "/_rocm_sdk_devel";
        let host = machine.host().with_var("VIRTUAL_ENV", "/venv");
        check(
            &machine,
            &host,
            therock(InstallKind::TheRockWheels, &root, os, "--force-reinstall"),
        );
    }
}

#[cfg(unix)]
#[test]
fn therock_packages_behind_their_folder_of_links() {
    let machine = Machine::linux();
    machine.therock("opt/rocm/core-10.0", KERNELS);
    machine.link("etc/alternatives/core", "/opt/rocm/core-10.0");
    machine.link("opt/rocm/core", "/etc/alternatives/core");
    for dir in ["lib", "include", "share"] {
        machine.link(&format!("opt/rocm/{dir}"), &format!("core/{dir}"));
    }
    for host in [
        machine.host(),
        machine.host().with_var("ROCM_PATH", "/opt/rocm"),
    ] {
        check(
            &machine,
            &host,
            therock(
                InstallKind::TheRockPackages,
                "opt/rocm/core-10.0",
                Os::Linux,
                "amdrocm-core-sdk",
            ),
        );
    }
}

fn classic<'a>(kind: InstallKind, root: &'a str, fix: &'a str) -> Expected<'a> {
    let dirs = [
        "lib/llvm/bin",
        "amdgcn/bitcode",
        "lib/cmake",
        "lib/rocblas/library",
    ];
    Expected {
        kind,
        root,
        versions: (Some("6.4.3"), "6.4.43484"),
        dirs,
        fix,
    }
}

#[cfg(unix)]
#[test]
fn amd_packages_count_once_through_all_their_links() {
    let machine = Machine::linux();
    machine.classic("opt/rocm-6.4.3", "6.4", KERNELS);
    machine.link("opt/rocm", "/opt/rocm-6.4.3");
    machine.link("usr/bin/hipcc", "/opt/rocm/bin/hipcc");
    let host = machine.host().with_var("PATH", "/usr/bin");
    let install = check(
        &machine,
        &host,
        classic(
            InstallKind::Classic,
            "opt/rocm-6.4.3",
            "apt install hipblas-dev",
        ),
    );
    assert_eq!(
        install.hipblaslt_kernel_dir(),
        Some(&*machine.path("opt/rocm-6.4.3/lib/hipblaslt/library"))
    );
}

#[test]
fn arch() {
    let machine = Machine::linux();
    machine.classic("opt/rocm", "6.4", KERNELS);
    machine.write(
        "etc/os-release",
        "ID=\"endeavouros\"\r\nID_LIKE=\"arch\"\r\n",
    );
    check(
        &machine,
        &machine.host(),
        classic(InstallKind::Arch, "opt/rocm", "pacman -S hipblas"),
    );
}

#[test]
fn an_install_that_only_pkg_config_knows() {
    let machine = Machine::linux();
    machine.classic("srv/my rocm", "6.4", KERNELS);
    machine.write(
        "pc/rocblas.pc",
        "prefix=/srv/my\\ rocm\nlibdir=${prefix}/lib\n",
    );
    let host = machine.host().with_var("PKG_CONFIG_PATH", "/pc");
    let install = check(
        &machine,
        &host,
        classic(InstallKind::Classic, "srv/my rocm", "hipblas-dev"),
    );
    assert_eq!(install.origin().to_string(), "pkg-config");
}

#[test]
fn debian_takes_the_clang_whose_tree_holds_the_bitcode() {
    let machine = Machine::linux();
    machine.debian("6.4.43484", KERNELS);
    let dirs = [
        "lib/llvm-21/bin",
        "lib/llvm-21/lib/clang/21/amdgcn/bitcode",
        "lib/x86_64-linux-gnu/cmake",
        "lib/x86_64-linux-gnu/rocblas/4.4.0/library",
    ];
    let fix = "apt install libhipblas-dev";
    check(
        &machine,
        &machine.host(),
        Expected {
            kind: InstallKind::Debian,
            root: "usr",
            versions: (None, "6.4.43484"),
            dirs,
            fix,
        },
    );
}

#[test]
fn fedora() {
    let machine = Machine::linux();
    machine.fedora(KERNELS);
    let dirs = [
        "lib64/rocm/llvm/bin",
        "lib64/rocm/llvm/lib/clang/19/lib/amdgcn/bitcode",
        "lib64/cmake",
        "lib64/rocblas/library",
    ];
    let fix = "dnf install hipblas-devel";
    check(
        &machine,
        &machine.host(),
        Expected {
            kind: InstallKind::Fedora,
            root: "usr",
            versions: (None, "6.4.43484"),
            dirs,
            fix,
        },
    );
}

#[test]
fn conda() {
    let machine = Machine::linux();
    machine.conda("conda/envs/hip", KERNELS);
    let host = machine
        .host()
        .with_var("CONDA_PREFIX", "/conda/envs/hip")
        .with_var("HIP_PATH", "/conda/envs/hip");
    let dirs = [
        "bin",
        "lib/amdgcn/bitcode",
        "lib/cmake",
        "lib/rocblas/library",
    ];
    check(
        &machine,
        &host,
        Expected {
            kind: InstallKind::Conda,
            root: "conda/envs/hip",
            versions: (None, "6.3.42134"),
            dirs,
            fix: "conda-forge",
        },
    );
}

#[test]
fn nix_is_whole_though_its_blas_lies_outside_the_root() {
    let machine = Machine::linux();
    machine.nix(KERNELS);
    let host = machine
        .host()
        .with_var("HIP_PATH", format!("/{NIX_ROOT}"))
        .with_var("HIP_CLANG_PATH", "/nix/store/bbbb-rocm-toolchain/bin")
        .with_var(
            "HIP_DEVICE_LIB_PATH",
            "/nix/store/cccc-rocm-device-libs-20.0.0/amdgcn/bitcode",
        );
    let in_shell = "/nix/store/dddd-hipblas-common-7.1.1:/nix/store/dddd-hipblas-7.1.1:/nix/store/dddd-rocblas-7.1.1";
    for host in [host.clone().with_var("CMAKE_PREFIX_PATH", in_shell), host] {
        let dirs = [
            "../bbbb-rocm-toolchain/bin",
            "../cccc-rocm-device-libs-20.0.0/amdgcn/bitcode",
            "lib/cmake",
            "../dddd-rocblas-7.1.1/lib/rocblas/library",
        ];
        let expected = Expected {
            kind: InstallKind::Nix,
            root: NIX_ROOT,
            versions: (Some("7.1.1"), "7.1.52802"),
            dirs,
            fix: "rocmPackages.hipblas",
        };
        assert_eq!(check(&machine, &host, expected).cmake_prefixes().len(), 4);
    }
}

#[test]
fn hipcc_alone_is_no_proof_of_a_usable_sdk() {
    let machine = Machine::linux();
    machine.write("etc/os-release", "ID=debian\n");
    machine.touch("usr/bin", "hipcc");
    let report = machine.host().locate();
    assert!(!report.installs()[0].is_usable());
    assert_says(
        only(report.problems(), ProblemKind::MissingComponent).fix(),
        "hipcc libamdhip64-dev libhipblas-dev librocblas-dev",
    );
}
