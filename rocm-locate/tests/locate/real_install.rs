//! The ROCm of Debian testing, which the ROCm lane installs.

use std::path::Path;
use std::process::Command;

use rocm_locate::{Host, InstallKind, ProblemKind, Version};

use crate::{assert_says, only, targets};

#[test]
#[ignore = "needs Debian's ROCm packages"]
fn debian_packages_are_reported_as_they_are() {
    let report = Host::current()
        .with_var("ROCM_PATH", "/usr")
        .locate_for(&targets("gfx1103"));
    let install = report.install().unwrap();
    assert_eq!(
        (install.kind(), install.root(), report.skipped()),
        (InstallKind::Debian, Path::new("/usr"), &[][..])
    );

    let package = Command::new("dpkg-query")
        .args(["--show", "--showformat=${Version}", "libamdhip64-dev"])
        .output()
        .unwrap();
    let hip = install.hip_version().unwrap();
    assert!(
        String::from_utf8(package.stdout)
            .unwrap()
            .starts_with(&format!("{}.{}.", hip.major(), hip.minor()))
    );

    assert!(
        targets("gfx1030 gfx1100 gfx1101 gfx1102")
            .iter()
            .all(|gfx| install.serves(gfx))
    );
    // Later releases of rocBLAS may add the target.
    if hip < Version::new(7, 0, 0) {
        assert_says(
            only(install.problems(), ProblemKind::NoKernels).message(),
            "no kernels for gfx1103",
        );
        assert_eq!(install.problems().len(), 1);
    }

    // The compiler and the bitcode belong together, even under the ROCM_PATH that breaks clang's own search.
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("kernel.hip"),
        "#include <hip/hip_runtime.h>\n__global__ void k(float *x) { *x = sinf(*x); }\n",
    )
    .unwrap();
    let mut clang = Command::new(install.compiler().unwrap());
    install
        .environment(report.targets())
        .apply(clang.env("ROCM_PATH", "/usr"));
    let output = clang
        .current_dir(&folder)
        .args(["--offload-arch=gfx1103", "-c", "kernel.hip"])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}
