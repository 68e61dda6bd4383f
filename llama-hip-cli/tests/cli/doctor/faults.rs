//! Crashes and hangs, from a stand-in for a GPU back end beside the real core libraries.

use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use tests::Synthetic;

use crate::command::{Ended, Finish, llama_hip};

struct Libraries(TempDir);

impl Libraries {
    fn new() -> Self {
        let (real, folder) = (
            ggml_hip_sys::runtime().unwrap().dir(),
            TempDir::new().unwrap(),
        );
        for name in real
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name())
        {
            if name != "libggml-hip.so" && name != "llama-hip.json" {
                symlink(real.join(&name), folder.path().join(name)).unwrap();
            }
        }
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/doctor/stand-in.c");
        let flags = [
            source,
            "-shared",
            "-fPIC",
            "-L.",
            "-lggml",
            "-olibggml-standin.so",
        ];
        assert!(
            Command::new("cc")
                .args(flags)
                .current_dir(&folder)
                .status()
                .unwrap()
                .success()
        );
        Self(folder)
    }

    fn run(&self, gpus: &str, subcommand: &str, args: &[&str]) -> Ended {
        let mut command = llama_hip(subcommand);
        // Any core dump goes with the folder.
        command
            .current_dir(&self.0)
            .env("LLAMA_HIP_LIB_DIR", self.0.path());
        command.env("STAND_IN", gpus).with(args)
    }
}

#[track_caller]
fn assert_failure(failure: &Value, kind: &str, step: &str) {
    assert_eq!(failure["kind"], kind, "{failure}");
    assert!(
        failure["message"].as_str().unwrap().contains(step),
        "{failure}"
    );
    assert_ne!(failure["fix"], "");
}

#[test]
fn a_crash_while_loading_is_reported_with_the_last_words() {
    let libraries = Libraries::new();
    let report = libraries.run("A", "doctor", &["--json"]).json();
    assert_failure(&report["failure"], "crash", "loading the GPU libraries");
    assert!(report["build"].is_object(), "{report}");
    let text = libraries.run("A", "doctor", &[]);
    assert!(
        text.text().contains("SIGABRT") && text.text().contains("| stand-in: memory access fault")
    );
}

#[test]
fn a_hang_is_ended_and_reported() {
    let libraries = Libraries::new();
    let report = |gpus| {
        libraries
            .run(gpus, "doctor", &["--json", "--timeout=5"])
            .json()
    };
    assert_failure(&report("H")["failure"], "hang", "loading the GPU libraries");
    assert_failure(
        &report("h")["devices"][0]["self_test"],
        "hang",
        "multiplying",
    );
}

#[test]
fn a_gpu_that_fails_does_not_hide_a_sound_one() {
    let libraries = Libraries::new();
    let report = libraries.run("ars", "doctor", &["--json"]).json();
    let test = |index: usize| &report["devices"][index]["self_test"];
    assert_failure(test(0), "crash", "multiplying");
    assert_failure(test(1), "error", "cannot be opened");
    assert_eq!(test(2)["result"], "passed");
    assert!(
        libraries
            .run("s", "doctor", &[])
            .text()
            .ends_with("self-test passed\n\nResult\n  models run on a GPU\n")
    );
}

#[test]
fn with_no_gpu_every_command_gives_the_same_reason() {
    let (libraries, model) = (Libraries::new(), Synthetic::llama().file());
    let report = libraries.run("", "doctor", &["--json"]).json();
    let reason = report["cpu_reason"]["message"].as_str().unwrap();
    let run = |gpus, device| {
        libraries.run(
            gpus,
            "run",
            &[
                model.to_str().unwrap(),
                "hi",
                "-n1",
                "-t1",
                "--json",
                device,
            ],
        )
    };
    let fallback = run("", "--device=auto");
    assert!(
        fallback.json()["cpu_reason"]
            .as_str()
            .unwrap()
            .starts_with(reason)
    );
    assert!(
        fallback
            .stderr
            .starts_with(&format!("warning: running on the CPU: {reason}\nfix: "))
    );
    run("", "--device=gpu").fails_with(reason);
    // The module would abort if it were loaded.
    assert_eq!(run("A", "--device=CPU").json()["device"], "CPU");
}
