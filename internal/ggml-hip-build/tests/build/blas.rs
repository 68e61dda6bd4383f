//! The choice between rocBLAS and the built-in BLAS. Each sandbox's rocBLAS has gfx1103 kernels alone.

use std::fs;

use crate::installs::{DEBIAN, EVERY_KIND, HIP_SDK};
use crate::sandbox::Sandbox;

fn blas(sandbox: &Sandbox) -> String {
    sandbox.relative(&sandbox.manifest().blas().unwrap().to_string())
}

fn module_arguments(sandbox: &Sandbox) -> String {
    sandbox.calls("cmake").pop().unwrap()
}

fn uninstall_blas(sandbox: &Sandbox) {
    for folder in ["include", "lib/x86_64-linux-gnu/cmake"] {
        for package in ["hipblas", "rocblas"] {
            fs::remove_dir_all(sandbox.path(&format!("usr/{folder}/{package}"))).unwrap();
        }
    }
    let libraries = sandbox.path("usr/lib/x86_64-linux-gnu");
    fs::remove_dir_all(libraries.join("rocblas")).unwrap();
    for library in ["libhipblas.so", "librocblas.so"] {
        fs::remove_file(libraries.join(library)).unwrap();
    }
}

#[test]
fn auto_takes_rocblas_only_if_it_serves_every_target() {
    let mut sandbox = DEBIAN.machine();
    assert_eq!(blas(&sandbox), "rocBLAS (it has kernels for every target)");
    assert!(!module_arguments(&sandbox).contains("LLAMA_HIP_BLAS"));

    sandbox.set("GGML_GPU_TARGETS", "gfx1031,gfx1103");
    let expected = "the built-in BLAS (rocBLAS has no kernels for gfx1031)";
    assert_eq!(blas(&sandbox), expected);
    assert!(module_arguments(&sandbox).contains("-DLLAMA_HIP_BLAS=builtin "));
    assert!(sandbox.told().pop().unwrap().contains(expected));
    assert_eq!(sandbox.try_build().unwrap().warnings, [""; 0]);
}

#[test]
fn builtin_takes_no_blas_package_from_any_install() {
    for layout in EVERY_KIND.iter().filter(|layout| !layout.is_windows) {
        let mut sandbox = layout.machine();
        sandbox.set("GGML_HIP_BLAS", "builtin");
        assert_eq!(blas(&sandbox), "the built-in BLAS (GGML_HIP_BLAS=builtin)");
        let arguments = module_arguments(&sandbox);
        assert!(!arguments.contains("blas_DIR"), "{arguments}");
    }
    let mut windows = HIP_SDK.machine();
    windows.set("GGML_HIP_BLAS", "builtin");
    let plan = windows.with_machine(&windows.env(), |machine| machine.prepare().unwrap().hip);
    assert_eq!(plan.unwrap().packages, ["hip", "hip-lang"]);
}

#[test]
fn only_rocblas_needs_the_blas_packages() {
    let mut sandbox = DEBIAN.machine();
    uninstall_blas(&sandbox);
    let chosen = blas(&sandbox);
    assert!(
        chosen.starts_with("the built-in BLAS (the ROCm in /usr lacks the header hipblas/"),
        "{chosen}"
    );
    sandbox.set("GGML_HIP_BLAS", "builtin");
    assert_eq!(sandbox.try_build().unwrap().warnings, [""; 0]);
    sandbox.set("GGML_HIP_BLAS", "rocblas");
    sandbox.fails_with(&["hipblas.h", "libhipblas-dev", "GGML_HIP_BLAS"]);
}

#[test]
fn rocblas_without_kernels_builds_with_a_warning() {
    let mut sandbox = DEBIAN.machine();
    sandbox
        .set("GGML_GPU_TARGETS", "gfx1031")
        .set("GGML_HIP_BLAS", "rocblas");
    assert_eq!(blas(&sandbox), "rocBLAS (GGML_HIP_BLAS=rocblas)");
    let warnings = sandbox.try_build().unwrap().warnings;
    assert!(
        matches!(&warnings[..], [only] if only.contains("no kernels for gfx1031")),
        "{warnings:?}"
    );
}

#[test]
fn a_builtin_module_is_rebuilt_for_our_blas_and_for_nothing_of_rocblas() {
    let mut sandbox = DEBIAN.machine();
    sandbox.set("GGML_HIP_BLAS", "builtin").build();
    let builds = sandbox.builds();
    sandbox.unset("GGML_HIP_BLAS");
    uninstall_blas(&sandbox);
    sandbox.build();
    assert_eq!(sandbox.builds(), builds);
    sandbox.write("crate/native/blas/blas.cu", "changed");
    sandbox.build();
    assert_eq!(sandbox.builds(), builds + 1);
}
