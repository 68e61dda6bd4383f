//! A GPU that fails its self-test is passed over, and the answer is still the right one.

use std::fs;

use serde_json::Value;
use tests::{Synthetic, reference, smollm2};

use crate::command::{Ended, Finish};
use crate::stand_in::Libraries;

const BOTH: [&str; 2] = ["hip", "vulkan"];
const TOKENS: usize = 6;

pub fn run(libraries: &Libraries, gpus: &str, variables: &[(&str, &str)], flags: &[&str]) -> Ended {
    let mut command = libraries.command(gpus, "run");
    command
        .arg(smollm2())
        .arg(&reference().complete[1].prompt)
        .args(["--raw", "--json", "--threads=1", "--temperature=0"])
        .args(["--ctx=256", &format!("--max-tokens={TOKENS}")])
        .envs(variables.iter().copied());
    command.with(flags)
}

pub fn is_right(answer: &Value) -> bool {
    answer["tokens"] == Value::from(&reference().complete[1].tokens[..TOKENS])
}

/// Checks the text, what computed it, and the reasons that were given.
#[track_caller]
pub fn assert_ran(ended: &Ended, backend: &str, reasons: &[&str]) {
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

#[test]
fn a_feature_that_fails_is_turned_off_unless_the_user_has_set_its_variable() {
    for (module, letter, variable) in [
        ("hip", 'g', "GGML_CUDA_DISABLE_GRAPHS"),
        ("vulkan", 'm', "GGML_VK_DISABLE_COOPMAT"),
    ] {
        let (libraries, gpus) = (Libraries::with(&[module]), format!("{module}={letter}"));
        let run = |variables: &[_]| run(&libraries, &gpus, variables, &["--speculate=off"]);
        assert!(
            !is_right(&run(&[("LLAMA_HIP_QUALIFY", "off")]).json()),
            "{letter}"
        );
        assert_ran(&run(&[]), module, &[&format!("{variable}=1 is set")]);
        assert_ran(&run(&[(variable, "0")]), "cpu", &["wrong values"]);

        let report = libraries.command(&gpus, "doctor").with(&["--json"]).json();
        let [setting] = &report["driver_settings"].as_array().unwrap()[..] else {
            panic!("{report}")
        };
        assert_eq!(setting["setting"], format!("{variable}=1"));
        assert!(setting["reason"].as_str().unwrap().contains("wrong values"));
    }
}

#[test]
fn a_model_is_tested_on_its_own_kernels_and_a_second_of_its_kind_starts_no_helper() {
    let libraries = Libraries::with(&["hip"]);
    let run = |gpus: &str, model: Synthetic| {
        let (mut command, file) = (libraries.command(gpus, "run"), model.file());
        // Each kind of GPU has verdicts of its own.
        command.env("HSA_STAND_IN", gpus).arg(&file);
        let answer = command.with(&["--json", "--threads=1", "-n1", "Hi"]).json();
        format!(
            "{} {} {}",
            answer["backend"], answer["fallbacks"], answer["cpu_reason"]
        )
    };
    let hybrid = || Synthetic::qwen3_5_9b().miniature();
    for (gpus, backend, reason) in [
        ("hip=F", "hip", "at flash attention on heads of 256"),
        ("hip=x", "cpu", "at a gated delta net"),
    ] {
        let said = run(gpus, hybrid());
        assert!(
            said[1..].starts_with(backend) && said.contains(reason),
            "{said}"
        );
        assert_eq!(run(gpus, Synthetic::llama()), r#""hip" [] null"#);
    }
    assert_eq!(run("hip=s", hybrid()), r#""hip" [] null"#);
    let verdicts = || {
        let files = fs::read_dir(libraries.path().join("cache/verdicts")).unwrap();
        Vec::from_iter(files.map(|file| file.unwrap().metadata().unwrap().modified().unwrap()))
    };
    let before = verdicts();
    run("hip=s", hybrid().layers(8).seed(2));
    assert_eq!(verdicts(), before);
}
