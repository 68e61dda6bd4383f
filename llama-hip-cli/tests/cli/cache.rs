//! `cache` and `cache prune`.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use ggml_hip_layout::usage;
use serde_json::Value;

fn cache(root: &Path, arguments: &[&str]) -> String {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_llama-hip"));
    command.arg("cache").args(arguments);
    let output = command.env("LLAMA_HIP_CACHE", root).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn entries(root: &Path, arguments: &[&str]) -> Vec<Value> {
    let json: Value =
        serde_json::from_str(&cache(root, &[arguments, &["--json"]].concat())).unwrap();
    json["entries"].as_array().unwrap().clone()
}

fn names(root: &Path, arguments: &[&str]) -> Vec<Value> {
    Vec::from_iter(
        entries(root, arguments)
            .iter()
            .map(|entry| entry["name"].clone()),
    )
}

#[test]
#[cfg_attr(windows, ignore = "it sets a folder's date as Unix does")]
fn prune_removes_what_is_old_and_not_held_and_never_a_model() {
    let scratch = tempfile::Builder::new().prefix("缓存 ").tempdir().unwrap();
    let root = scratch.path();
    assert!(cache(root, &[]).starts_with("0 B in "));
    let make = |folder: &str, days: u64, file: &str| {
        let folder = root.join(folder);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join(file), "core-kept\n").unwrap();
        let date = SystemTime::now() - Duration::from_secs(days * 24 * 60 * 60);
        File::open(&folder).unwrap().set_modified(date).unwrap();
        folder
    };
    let running = make("run/running", 90, usage::MADE_FROM);
    make("run/old", 90, usage::MADE_FROM);
    make("lib/core-kept", 90, "a");
    make("lib/hip-old", 31, "a");
    make("build/hip-orphan", 90, "a");
    make("build/hip-recent", 29, "a");
    let model = make("models/v1", 90, "a");
    let program = usage::hold(&running).unwrap();
    let compiler = File::create(root.join("locks/hip-orphan")).unwrap();
    compiler.lock().unwrap();

    let listed = entries(root, &[]);
    assert_eq!((listed.len(), &listed[0]["bytes"]), (6, &10.into()));
    assert_eq!([&listed[0]["in_use"], &listed[1]["in_use"]], [false, true]);
    assert!(cache(root, &[]).contains("10 B  used 31 days ago"));

    assert_eq!(names(root, &["prune"]), ["old", "hip-old"]);
    assert_eq!(names(root, &["prune", "--older-than=0"]), ["hip-recent"]);
    for holder in [program, compiler] {
        holder.unlock().unwrap();
    }
    assert_eq!(names(root, &["prune"]), ["hip-orphan"]);
    assert_eq!(
        names(root, &["prune", "--older-than=0"]),
        ["running", "core-kept"]
    );
    assert!(names(root, &[]).is_empty() && model.exists() && !root.join("pruned").exists());
}

#[test]
fn a_running_program_holds_its_libraries() {
    let folder = ggml_hip_sys::runtime().unwrap().dir().parent().unwrap();
    assert!(usage::claim(folder).unwrap().is_none());
}
