use std::fs;
use std::path::PathBuf;

use ggml_hip_layout::manifest::{Cpu, Hip};
use ggml_hip_layout::record::MARKER;
use serde_json::{Value, json};

use super::fixtures::{Kernels, WindowsBuild, listing, pe, sorted, write};
use crate::bundle::Bundle;

/// A program with a build record, and a folder for its bundle.
pub fn program(windows: &WindowsBuild) -> (PathBuf, PathBuf) {
    let record = windows.stage().unwrap().record;
    let path = windows.temp.path().join("target/app.exe");
    let code = pe(&["KERNEL32.dll", "helper.dll"], &[]);
    write(
        &path,
        [
            &code,
            MARKER.as_bytes(),
            b"other text",
            record.as_bytes(),
            b"more",
        ]
        .concat(),
    );
    write(path.with_file_name("helper.dll"), pe(&[], &[]));
    (path, windows.temp.path().join("dist"))
}

#[test]
fn a_bundle_holds_the_program_its_libraries_and_a_report_of_them() {
    let windows = WindowsBuild::new(&Kernels::MULTI_ARCH);
    let (program, out) = program(&windows);
    let report = Bundle::new(program).write(&out).unwrap();

    let own = [
        "BUILD_INFO.json",
        "BUILD_INFO.txt",
        "bin/app.exe",
        "bin/helper.dll",
    ];
    let expected = own
        .into_iter()
        .chain(WindowsBuild::STAGED)
        .map(String::from);
    assert_eq!(
        listing(&out),
        sorted(expected.chain(Kernels::MULTI_ARCH.placed("bin")))
    );
    assert!(out.join("licenses/rocm/rocblas/LICENSE.md").is_file());
    assert_eq!(report.warnings(), [""; 0]);
    assert_eq!(report.program(), "bin/app.exe".as_ref() as &std::path::Path);

    let json: Value =
        serde_json::from_slice(&fs::read(out.join("BUILD_INFO.json")).unwrap()).unwrap();
    assert_eq!(json["build"]["hip"]["targets"], json!(["gfx1103"]));
    assert_eq!(json["build"]["hip"]["blas"]["kind"], "rocblas");
    assert_eq!(
        json["build"]["hip"]["rocm"]["library_dirs"],
        json!(["../bin"])
    );
    assert_eq!(
        json["needs"]["libraries"],
        json!([
            "api-ms-win-crt-heap-l1-1-0.dll",
            "kernel32.dll",
            "vcruntime140.dll"
        ])
    );
    let sha256 = "d0d70a1ddb962c8a216b1be7335c7d68be894ce53c85d1dd929e7555266a9749";
    let license = json!({ "path": "licenses/llama.cpp/LICENSE", "size": 19, "sha256": sha256 });
    assert!(
        json["files"].as_array().unwrap().contains(&license),
        "{json:#}"
    );
    let text = fs::read_to_string(out.join("BUILD_INFO.txt")).unwrap();
    for fact in [
        sha256,
        "gfx1103",
        "7.2.0, included",
        "rocBLAS (GGML_HIP_BLAS=rocblas)",
        "-DGGML_CUDA_NO_PEER_COPY=ON",
        "clang 21",
    ] {
        assert!(text.contains(fact), "{fact} is not in:\n{text}");
    }
}

#[test]
fn without_rocm_the_module_stays_and_the_report_says_what_it_needs() {
    let windows = WindowsBuild::new(&Kernels::FLAT);
    let (program, out) = program(&windows);
    let report = Bundle::new(program)
        .with_rocm(false)
        .write(&out)
        .unwrap()
        .to_string();
    let files = listing(&out);
    assert!(files.contains(&"bin/ggml-hip.dll".into()));
    assert!(
        !files
            .iter()
            .any(|file| file.contains("blas") || file.contains("amd")),
        "{files:?}"
    );
    assert!(
        report.contains("not included") && report.contains("  amdhip64_7.dll\n"),
        "{report}"
    );
}

#[test]
fn what_would_fail_on_another_machine_is_a_warning() {
    let mut windows = WindowsBuild::new(&Kernels::FLAT);
    windows.build.cpu = Cpu::Native {
        features: vec!["avx2".into()],
    };
    fs::remove_file(windows.sdk.join(Kernels::FLAT.kept[0])).unwrap();
    fs::remove_dir_all(windows.sdk.with_file_name("share")).unwrap();
    let (program, out) = program(&windows);
    let warnings = Bundle::new(program)
        .write(out)
        .unwrap()
        .warnings()
        .join("\n");
    for fact in [
        "avx2",
        "GGML_CPU=portable",
        "no kernels for gfx1103",
        "no licence text",
        "rocblas.dll",
    ] {
        assert!(warnings.contains(fact), "{fact} is not in:\n{warnings}");
    }
}

#[test]
fn a_cpu_only_bundle_says_why() {
    let mut windows = WindowsBuild::new(&Kernels::FLAT);
    windows.build.hip = Hip::Absent {
        reason: "no ROCm was found".into(),
        fix: "install it".into(),
    };
    let (program, out) = program(&windows);
    let report = Bundle::new(program).write(out).unwrap();
    assert_eq!(
        report.warnings(),
        ["the bundle has no HIP module: no ROCm was found\nfix: install it"]
    );
}

#[test]
fn an_earlier_bundle_is_replaced_but_a_users_file_never_is() {
    let windows = WindowsBuild::new(&Kernels::FLAT);
    let (program, out) = program(&windows);
    Bundle::new(&program).write(&out).unwrap();
    Bundle::new(&program).with_rocm(false).write(&out).unwrap();
    assert!(!out.join("bin/rocblas.dll").exists());

    write(out.join("bin/model.gguf"), "weights");
    let before = listing(&out);
    let error = Bundle::new(&program).write(&out).unwrap_err().to_string();
    assert!(error.contains("model.gguf is in the way"), "{error}");
    assert_eq!(listing(&out), before);
}

#[test]
fn each_failure_names_its_cause_and_writes_nothing() {
    let windows = WindowsBuild::new(&Kernels::FLAT);
    let (program, out) = program(&windows);
    let fails = |program: &PathBuf, cause: &str| {
        let error = Bundle::new(program).write(&out).unwrap_err();
        assert!(
            error.cause().contains(cause) && !error.fix().is_empty(),
            "{error}"
        );
        assert_eq!(
            error.to_string(),
            format!("{}\nfix: {}", error.cause(), error.fix())
        );
        assert!(!out.exists());
    };
    fails(&program.with_file_name("absent.exe"), "cannot read");
    fails(&program.with_file_name("helper.dll"), "no build record");
    let staged = windows.stage().unwrap().dir;
    fs::remove_file(staged.join("origami.dll")).unwrap();
    fails(&program, "libhipblaslt.dll needs origami.dll");
    fs::remove_file(program.with_file_name("helper.dll")).unwrap();
    fails(&program, "app.exe needs helper.dll");
    fs::remove_dir_all(staged).unwrap();
    fails(&program, "are no longer in");
}
