//! Crashes and hangs, from a stand-in for a GPU back end beside the real core libraries.

use serde_json::Value;
use tests::Synthetic;

use crate::command::{Ended, Finish};
use crate::stand_in::Libraries;

fn run(libraries: &Libraries, gpus: &str, subcommand: &str, args: &[&str]) -> Ended {
    let mut command = libraries.command(&format!("other={gpus}"), subcommand);
    if subcommand == "doctor" {
        command.env("STAND_IN_CHATTERS", "1");
    }
    command.with(args)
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
    let libraries = Libraries::with(&["other"]);
    let report = run(&libraries, "A", "doctor", &["--json"]).json();
    assert_failure(&report["failure"], "crash", "loading the GPU libraries");
    assert!(report["build"].is_object(), "{report}");
    let text = run(&libraries, "A", "doctor", &[]);
    assert!(
        text.text().contains("SIGABRT") && text.text().contains("| stand-in: memory access fault")
    );
}

#[test]
fn a_hang_is_ended_and_reported() {
    let libraries = Libraries::with(&["other"]);
    let report = |gpus| run(&libraries, gpus, "doctor", &["--json", "--timeout=5"]).json();
    assert_failure(&report("H")["failure"], "hang", "loading the GPU libraries");
    assert_failure(
        &report("h")["devices"][0]["self_test"],
        "hang",
        "multiplying",
    );
}

#[test]
fn a_gpu_that_fails_does_not_hide_a_sound_one() {
    let libraries = Libraries::with(&["other"]);
    let report = run(&libraries, "ars", "doctor", &["--json"]).json();
    let test = |index: usize| &report["devices"][index]["self_test"];
    assert_failure(test(0), "crash", "multiplying");
    assert_failure(test(1), "error", "cannot be opened");
    assert_eq!(test(2)["result"], "passed");
    assert!(
        run(&libraries, "s", "doctor", &[])
            .text()
            .ends_with("self-test passed\n\nResult\n  models run on a GPU\n")
    );
}

#[test]
fn with_no_gpu_every_command_gives_the_same_reason() {
    let (libraries, model) = (Libraries::with(&["other"]), Synthetic::llama().file());
    let report = run(&libraries, "", "doctor", &["--json"]).json();
    let reason = report["cpu_reason"]["message"].as_str().unwrap();
    let answer = |gpus, device| {
        run(
            &libraries,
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
    let fallback = answer("", "--device=auto");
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
    answer("", "--device=gpu").fails_with(reason);
    // The module would abort if it were loaded.
    assert_eq!(answer("A", "--device=CPU").json()["device"], "CPU");
}

#[test]
fn a_card_is_listed_once_with_a_verdict_for_each_back_end() {
    let libraries = Libraries::with(&["hip", "vulkan"]);
    let mut doctor = libraries.command("hip=f vulkan=sn", "doctor");
    let report = doctor.with(&["--json"]).json();
    let devices = report["devices"].as_array().unwrap();
    let verdicts = |device: &Value| -> Vec<_> {
        let backends = device["backends"].as_array().unwrap().iter();
        backends
            .map(|backend| format!("{} {}", backend["name"], backend["verdict"]["result"]))
            .collect()
    };
    assert_eq!(
        Vec::from_iter(devices.iter().map(verdicts)),
        [
            &[r#""HIP" "no_flash_attention""#, r#""VULKAN" "passed""#][..],
            &[r#""VULKAN" "failed""#]
        ]
    );
}

#[test]
fn a_bug_report_has_verdicts_and_speeds_and_does_not_say_who_made_it() {
    let libraries = Libraries::with(&["hip", "vulkan"]);
    let mut doctor = libraries.command("hip=n vulkan=s", "doctor");
    doctor.env("HOME", libraries.path()).env("USER", "Stand");
    // The CPU is slow at products of this size.
    doctor.env("LLAMA_HIP_QUALIFY_TIMEOUT", "300");
    let report = doctor.with(&["--report", "--timeout=600"]);
    let text = report.text();
    assert!(text.starts_with("```text\n") && text.ends_with("```\n"));
    for part in [
        "libraries  ~\n",
        "USER-in GPU",
        "gave NaN",
        "VULKAN: passed",
        "GFLOPS",
    ] {
        assert!(text.contains(part), "no {part:?} in {text}");
    }
    assert!(!text.contains("我的") && !text.contains("Stand"), "{text}");
}
