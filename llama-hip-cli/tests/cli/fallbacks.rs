//! A GPU that fails its self-test is passed over, and the answer is still the right one.

use std::fs;

use serde_json::Value;
use tests::{reference, smollm2};

use crate::command::{Ended, Finish};
use crate::stand_in::Libraries;

const BOTH: [&str; 2] = ["hip", "vulkan"];
const TOKENS: usize = 6;

fn run(libraries: &Libraries, gpus: &str, variables: &[(&str, &str)], flags: &[&str]) -> Ended {
    let mut command = libraries.command(gpus, "run");
    command
        .arg(smollm2())
        .arg(&reference().complete[1].prompt)
        .args(["--raw", "--json", "--threads=1", "--temperature=0"])
        .args(["--ctx=256", &format!("--max-tokens={TOKENS}")])
        .envs(variables.iter().copied());
    command.with(flags)
}

fn is_right(answer: &Value) -> bool {
    answer["tokens"] == Value::from(&reference().complete[1].tokens[..TOKENS])
}

/// Checks the text, what computed it, and the reasons that were given.
#[track_caller]
fn assert_ran(ended: &Ended, backend: &str, reasons: &[&str]) {
    let answer = ended.json();
    assert!(is_right(&answer), "{ended:#?}");
    assert_eq!(answer["backend"], backend, "{ended:#?}");
    let given = format!("{} {}", answer["fallbacks"], answer["cpu_reason"]);
    if reasons.is_empty() {
        assert_eq!(given, "[] null");
    }
    for reason in reasons {
        assert!(given.contains(reason), "no {reason:?} in {given}");
    }
}

fn kept_verdicts(libraries: &Libraries) -> usize {
    fs::read_dir(libraries.path().join("cache/verdicts")).map_or(0, Iterator::count)
}

#[test]
fn hip_comes_first_and_either_back_end_can_be_named() {
    let libraries = Libraries::with(&BOTH);
    let run = |flags| run(&libraries, "hip=s vulkan=s", &[], flags);
    assert_ran(&run(&[]), "hip", &[]);
    assert_ran(&run(&["--backend=Vulkan"]), "vulkan", &["was asked for"]);
}

#[test]
fn each_kind_of_fault_leads_to_vulkan_with_a_warning() {
    for (letter, reason) in [
        ('A', "at loading, it crashed"),
        ('a', "saying: stand-in: memory access fault"),
        ('r', "at opening the device, it was refused"),
        ('c', "SIGSEGV"),
        ('n', "it gave NaN"),
        ('w', "at rope, it gave wrong values"),
    ] {
        let gpus = format!("hip={letter} vulkan=s");
        let ended = run(&Libraries::with(&BOTH), &gpus, &[], &[]);
        assert_ran(&ended, "vulkan", &[reason]);
        assert!(ended.stderr.contains(reason), "{ended:#?}");
    }
}

#[test]
fn a_cache_is_no_larger_than_the_drivers_largest_buffer() {
    let libraries = Libraries::with(&["hip"]);
    assert_ran(&run(&libraries, "hip=b", &[], &[]), "hip", &[]);
    // A token has 384 bytes of keys in each layer, so 8 MiB hold 21,845.
    let mut command = libraries.command("hip=b", "run");
    let ended = command.arg(smollm2()).with(&["--ctx=21761", "Hello"]);
    for words in ["largest buffer holds 21845", "21760 tokens would fit"] {
        assert!(ended.stderr.contains(words), "{ended:#?}");
    }
}

#[test]
fn a_hang_costs_only_the_helper() {
    for gpus in ["hip=H", "hip=h"] {
        let impatient = [("LLAMA_HIP_QUALIFY_TIMEOUT", "3")];
        let ended = run(&Libraries::with(&["hip"]), gpus, &impatient, &[]);
        assert_ran(&ended, "cpu", &["it hung for 3 s"]);
    }
}

#[test]
fn the_cpu_comes_last_with_every_reason() {
    let libraries = Libraries::with(&BOTH);
    let run = |flags| run(&libraries, "hip=n vulkan=c", &[], flags);
    assert_ran(
        &run(&[]),
        "cpu",
        &["through HIP", "NaN", "through Vulkan", "SIGSEGV"],
    );
    run(&["--device=gpu"]).fails_with("it gave NaN");
    run(&["--backend=vulkan"]).fails_with("SIGSEGV");
}

#[test]
fn a_build_with_hip_alone_points_to_vulkan() {
    let libraries = Libraries::with(&["hip"]);
    assert_ran(
        &run(&libraries, "hip=n", &[], &[]),
        "cpu",
        &["GGML_VULKAN=on"],
    );
    run(&libraries, "hip=s", &[], &["--backend=vulkan"]).fails_with("built without Vulkan");
}

#[test]
fn a_second_card_serves_when_the_first_fails() {
    let ended = run(&Libraries::with(&["hip"]), "hip=ws", &[], &[]);
    assert_ran(&ended, "hip", &["wrong values"]);
}

#[test]
fn a_fault_in_flash_attention_costs_only_that() {
    let libraries = Libraries::with(&BOTH);
    let run = |variables, flags| run(&libraries, "hip=f vulkan=s", variables, flags);
    assert_ran(&run(&[], &[]), "hip", &["flash attention is off"]);
    assert_ran(
        &run(&[], &["--flash-attention=on"]),
        "vulkan",
        &["was asked for, but flash attention is off"],
    );
    // So it is the self-test that made the text right.
    assert!(!is_right(&run(&[("LLAMA_HIP_QUALIFY", "off")], &[]).json()));
}

#[test]
fn a_verdict_is_kept_until_something_that_bears_on_it_changes() {
    let libraries = Libraries::with(&["hip"]);
    let run = |gpus, variables| run(&libraries, gpus, variables, &[]);
    assert_ran(&run("hip=n", &[]), "cpu", &["NaN"]);
    assert_ran(&run("hip=s", &[("TERM", "other")]), "cpu", &["NaN"]);
    assert_ran(&run("hip=s", &[("HSA_ENABLE_SDMA", "0")]), "hip", &[]);
    assert_ran(&run("hip=s", &[("LLAMA_HIP_QUALIFY", "again")]), "hip", &[]);
    assert_ran(&run("hip=s", &[]), "hip", &[]);

    let module = fs::File::open(libraries.path().join("libggml-hip.so")).unwrap();
    module.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_ran(&run("hip=n", &[]), "cpu", &["NaN"]);
}

#[test]
fn a_full_gpu_is_not_recorded_as_broken() {
    let libraries = Libraries::with(&["hip"]);
    let report = libraries.command("hip=o", "doctor").with(&[""; 0]);
    assert!(
        report
            .text()
            .contains("not checked: the GPU is busy or full"),
        "{report:#?}"
    );
    assert_ran(&run(&libraries, "hip=s", &[], &[]), "hip", &[]);
}

#[test]
fn neither_a_cache_that_cannot_be_written_nor_a_missing_helper_costs_the_gpu() {
    let libraries = Libraries::with(&["hip"]);
    // Permissions would not stop root.
    fs::write(libraries.path().join("cache"), "").unwrap();
    assert_ran(&run(&libraries, "hip=s", &[], &[]), "hip", &[]);
    assert_ran(&run(&libraries, "hip=n", &[], &[]), "cpu", &["NaN"]);

    fs::remove_file(libraries.path().join("cache")).unwrap();
    fs::remove_file(libraries.path().join("llama-hip-qualify")).unwrap();
    assert_ran(&run(&libraries, "hip=s", &[], &[]), "hip", &[]);
    assert_eq!(kept_verdicts(&libraries), 0);
}
