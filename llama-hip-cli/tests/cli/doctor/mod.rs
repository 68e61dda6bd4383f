//! `doctor` finishes its report, whatever the libraries do.

#[cfg(target_os = "linux")]
mod faults;

use crate::command::{Finish, llama_hip};

#[test]
fn it_reports_the_system_and_this_build() {
    let runtime = ggml_hip_sys::runtime().unwrap();
    let report = llama_hip("doctor").with(&["--json"]).json();
    for list in [
        "installs",
        "gpus",
        "targets",
        "problems",
        "rocm_libraries",
        "devices",
    ] {
        assert!(report[list].is_array(), "{list}: {report}");
    }
    assert_eq!(report["build"]["llama_cpp"], runtime.manifest().llama_cpp());
    assert!(report["failure"].is_null(), "{report}");

    let text = llama_hip("doctor").with(&["--quiet"]);
    for part in [
        "ROCm installs",
        "This build",
        runtime.dir().to_str().unwrap(),
        "models run on",
    ] {
        assert!(text.text().contains(part), "{part}: {text:#?}");
    }
}

#[test]
fn it_reports_without_the_native_libraries() {
    let empty = tempfile::tempdir().unwrap();
    let doctor = |flag| {
        llama_hip("doctor")
            .env("LLAMA_HIP_LIB_DIR", empty.path())
            .with(&[flag])
    };
    let report = doctor("--json").json();
    assert!(
        report["installs"].is_array() && report["build"].is_null(),
        "{report}"
    );
    assert_eq!(report["failure"]["kind"], "error");
    assert!(
        report["failure"]["message"]
            .as_str()
            .unwrap()
            .contains("LLAMA_HIP_LIB_DIR")
    );
    assert!(doctor("--quiet").text().contains("\nResult\n  error: "));
}
