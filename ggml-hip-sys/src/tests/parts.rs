//! The manifest's list of parts, from staging to a bundle.

use std::fs;
use std::path::Path;

use ggml_hip_layout::folder;
use serde_json::{Value, json};

use super::bundling::program;
use super::fixtures::{Kernels, WindowsBuild, edit_manifest, pe, sorted, write};
use crate::bundle::Bundle;

/// A line for each part: its path, its role, and a module's back end.
fn parts(dir: &Path) -> Vec<String> {
    let json: Value =
        serde_json::from_slice(&fs::read(dir.join("llama-hip.json")).unwrap()).unwrap();
    assert_eq!(json["format"], 1);
    sorted(json["parts"].as_array().unwrap().iter().map(|part| {
        let fields = ["path", "role", "backend"].map(|name| part[name].as_str());
        Vec::from_iter(fields.into_iter().flatten()).join(" ")
    }))
}

#[test]
fn each_file_is_listed_with_its_role_and_kernels_by_their_folder() {
    let windows = WindowsBuild::new(&Kernels::MULTI_ARCH);
    write(
        windows.temp.path().join("on-demand/check.exe"),
        pe(&[], &[]),
    );
    let (dependencies, others): (Vec<_>, Vec<_>) = parts(&windows.stage().unwrap().dir)
        .into_iter()
        .partition(|part| part.ends_with(".dll dependency"));
    assert_eq!(dependencies.len(), 8, "{dependencies:?}");
    assert_eq!(
        others,
        [
            "../.kpack kernels",
            "check.exe on-demand",
            "ggml-base.dll core",
            "ggml-cpu.dll cpu",
            "ggml-hip.dll gpu hip",
            "ggml.dll core",
            "hipblaslt kernels",
            "llama-hip-shim.dll core",
            "llama.dll core",
            "rocblas kernels",
        ]
    );
}

#[test]
fn parts_on_demand_or_of_a_later_role_and_dropped_in_modules_are_bundled() {
    let windows = WindowsBuild::new(&Kernels::FLAT);
    write(
        windows.temp.path().join("on-demand/check.exe"),
        pe(&["Support.dll", "theirs.dll"], &[]),
    );
    write(windows.temp.path().join("core/support.dll"), pe(&[], &[]));
    let dir = windows.stage().unwrap().dir;
    let (program, out) = program(&windows);
    write(dir.join("ggml-cuda.dll"), pe(&[], &[]));
    write(dir.join("shaders/a.spv"), "no binary");
    write(dir.join("stray.dll"), pe(&[], &[]));
    edit_manifest(&dir, |json| {
        json["parts"]
            .as_array_mut()
            .unwrap()
            .push(json!({ "path": "shaders", "role": "later" }));
    });

    let report = Bundle::new(program).with_rocm(false).write(&out).unwrap();
    assert!(report.to_string().contains("  theirs.dll\n"), "{report}");
    let (bin, listed) = (out.join("bin"), parts(&out.join("bin")));
    for (file, part) in [
        ("check.exe", "check.exe on-demand"),
        ("support.dll", "support.dll dependency"),
        ("ggml-cuda.dll", "ggml-cuda.dll gpu cuda"),
        ("shaders/a.spv", "shaders later"),
    ] {
        assert!(
            bin.join(file).is_file() && listed.contains(&part.into()),
            "{file}: {listed:?}"
        );
    }
    assert!(!bin.join("stray.dll").exists());
    assert!(
        !listed.iter().any(|part| part.contains("blas")),
        "{listed:?}"
    );
}

#[test]
fn a_part_outside_its_folder_is_refused() {
    let windows = WindowsBuild::new(&Kernels::FLAT);
    let dir = windows.stage().unwrap().dir;
    for path in ["../../a", "/a", "a/../../../b", "..", "../", ""] {
        edit_manifest(&dir, |json| json["parts"][0]["path"] = path.into());
        let error = folder::read_manifest(&dir).unwrap_err();
        assert!(error.cause.contains("lies outside"), "{path}: {error}");
    }
}
