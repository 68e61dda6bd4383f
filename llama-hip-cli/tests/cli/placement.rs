//! Where a model goes on machines with the known traps, and what is said of that.

use serde_json::{Value, json};
use tests::{Synthetic, smollm2};

use crate::command::Finish;
use crate::fallbacks::{assert_ran, is_right, run};
use crate::serve::server::{COMPLETIONS, Server};
use crate::stand_in::Libraries;

/// Too little for the model, and more than half of it.
const SMALL: (&str, &str) = ("STAND_IN_MIB", "220");

fn layers(answer: &Value) -> Vec<u64> {
    let devices = answer["placement"]["devices"].as_array().unwrap().iter();
    devices.map(|it| it["layers"].as_u64().unwrap()).collect()
}

#[test]
fn a_gpu_without_code_is_hidden_from_hip_unless_the_user_has_chosen() {
    let libraries = Libraries::built_for("gfx1103");
    let run = |variables: &[_]| run(&libraries, "hip=us", variables, &[]);
    assert_ran(&run(&[]), "hip", &[]);
    assert_ran(&run(&[("LLAMA_HIP_QUALIFY", "off")]), "hip", &[]);
    assert_ran(
        &run(&[("HIP_VISIBLE_DEVICES", "0,1")]),
        "cpu",
        &["invalid device function"],
    );

    let report = libraries.command("hip=us", "doctor").with(&[""; 0]);
    let listed = "Set for the drivers\n  HIP_VISIBLE_DEVICES=1\n    why: Stand-in iGPU is gfx1036";
    assert!(report.text().contains(listed), "{report:#?}");
}

#[test]
fn an_integrated_gpu_is_not_asked_to_pin_the_cpus_weights() {
    let libraries = Libraries::with(&["hip"]);
    let run = |gpus| run(&libraries, gpus, &[SMALL], &["--no-mmap"]);
    assert!(run("hip=l").stderr.contains("ErrorDeviceLost"));
    let answer = run("hip=i").json();
    assert!(
        is_right(&answer) && !layers(&answer).contains(&0),
        "{answer}"
    );
}

#[test]
fn a_refused_allocation_leads_to_a_smaller_plan() {
    let libraries = Libraries::with(&["hip"]);
    // The weights are refused, and then only the context.
    for real in ["150", "262"] {
        let ended = run(&libraries, "hip=s", &[("STAND_IN_REAL_MIB", real)], &[]);
        assert_ran(&ended, "hip", &[]);
        assert!(!layers(&ended.json()).contains(&0), "{ended:#?}");
        assert!(ended.stderr.contains("planning again"), "{ended:#?}");
    }
    let given = ["--gpu-layers=31"];
    run(&libraries, "hip=s", &[("STAND_IN_REAL_MIB", "150")], &given)
        .fails_with("GPU layers with a context");
}

#[test]
fn a_pool_that_is_refused_its_growth_fails_only_the_request_that_needs_it() {
    let libraries = Libraries::with(&["hip"]);
    // A token takes 4 KiB, so 4,096 fit beside the weights and the work space, and twice that do not.
    let model = Synthetic::llama().layers(16).context_length(1 << 16).file();
    let mut command = libraries.command("hip=i", "serve");
    command.arg(&model).env("STAND_IN_REAL_MIB", "40");
    let server = Server::spawn(command.args(["--threads=1", "--batch=64", "--temperature=0"]));
    let before = server.ask("any");
    let long = server.post(
        COMPLETIONS,
        &json!({"prompt": vec![97; 9000], "max_tokens": 1}),
    );
    assert!(long.body.contains("out of memory"), "{}", long.body);
    assert!(before.is_string() && server.ask("any") == before);
}

#[test]
fn bench_times_each_back_end_and_gives_the_plan() {
    let (libraries, model) = (
        Libraries::with(&["hip", "vulkan"]),
        Synthetic::llama().file(),
    );
    let bench = |flags: &[&str]| {
        let mut command = libraries.command("hip=s vulkan=s", "bench");
        command
            .arg(&model)
            .args(["-p64", "-n4", "-r1", "--batch=32"])
            .with(flags)
    };
    let runs = bench(&["--json"]).json();
    for (run, backend) in [(&runs[0], "hip"), (&runs[1], "vulkan")] {
        assert_eq!(
            (&run["backend"], &run["placement"]["batch_size"]),
            (&json!(backend), &json!(32))
        );
        assert!(
            run["tokens_per_second"]["generation"]
                .as_f64()
                .unwrap()
                .is_normal(),
            "{run}"
        );
    }
    let text = bench(&["--backend=vulkan"]).text().to_owned();
    assert!(
        text.starts_with("vulkan: ") && !text.contains("hip: "),
        "{text}"
    );
    assert!(
        text.contains("- batches of 32 tokens were asked for"),
        "{text}"
    );
}

#[test]
fn an_expert_cache_changes_no_answer() {
    let libraries = Libraries::with(&["hip"]);
    let model = Synthetic::qwen3_30b_a3b().miniature().layers(16).file();
    let run = |cache: &str| {
        let mut command = libraries.command("hip=s", "run");
        command
            .env("STAND_IN_MIB", "48")
            .arg(&model)
            .args(["--ctx=256", "--threads=1", cache]);
        let answer = command
            .with(&["--json", "--temperature=0", "-n8", "Hi"])
            .json();
        (
            answer["tokens"].clone(),
            answer["placement"]["expert_cache_bytes"].clone(),
        )
    };
    let (without, with) = (run("--expert-cache=0"), run("--expert-cache=12MiB"));
    assert_eq!(
        (without.1, with.1, with.0),
        (json!(0), json!(12 << 20), without.0)
    );
}

#[test]
fn a_second_card_comes_before_the_cpu_but_only_when_it_is_needed() {
    let libraries = Libraries::with(&["hip"]);
    assert_eq!(layers(&run(&libraries, "hip=ss", &[], &[]).json()), [31, 0]);

    let ended = run(&libraries, "hip=ss", &[SMALL], &[]);
    assert_ran(&ended, "hip", &[]);
    assert!(
        matches!(layers(&ended.json())[..], [(1..), (1..), 0]),
        "{ended:#?}"
    );
    // An integrated GPU has only the CPU's RAM to offer.
    assert!(matches!(
        layers(&run(&libraries, "hip=si", &[SMALL], &[]).json())[..],
        [(1..), (1..)]
    ));
}

#[test]
fn copies_that_fail_or_are_untested_go_through_the_host() {
    let libraries = Libraries::with(&["hip"]);
    for flags in [&[][..], &["--gpus=0,1"]] {
        let ended = run(&libraries, "hip=sp", &[SMALL], flags);
        assert_ran(
            &ended,
            "hip",
            &["go through the host", "other values arrived"],
        );
    }
    let untested = run(
        &libraries,
        "hip=sp",
        &[SMALL, ("LLAMA_HIP_QUALIFY", "off")],
        &[],
    );
    assert_ran(&untested, "hip", &[]);
}

#[test]
fn the_log_the_command_and_the_server_say_the_same_of_experts_on_the_cpu() {
    let libraries = Libraries::with(&["hip"]);
    let model = Synthetic::qwen3_30b_a3b().miniature().layers(16).file();
    let command = |name| {
        let mut command = libraries.command("hip=s", name);
        command
            .env("STAND_IN_MIB", "48")
            .arg(&model)
            .args(["--ctx=256", "--threads=1"]);
        command
    };
    let asked = ["--json", "--temperature=0", "-n4", "Hi"];
    let ended = command("run").with(&asked);
    let (answer, on_cpu) = (
        ended.json(),
        command("run").arg("--device=cpu").with(&asked).json(),
    );
    let experts = answer["placement"]["cpu_expert_layers"].as_u64().unwrap();
    assert!(
        (1..16).contains(&experts) && layers(&answer) == [17, 0],
        "{answer}"
    );
    assert_eq!(answer["tokens"], on_cpu["tokens"]);
    let text = answer["device"].as_str().unwrap();
    assert!(
        text.contains(&format!("and CPU (the experts of {experts} layers")),
        "{text}"
    );
    assert!(ended.stderr.contains(text), "{ended:#?}");

    let server = Server::spawn(command("serve").arg("--parallel=1"));
    assert_eq!(server.model(0)["placement"], answer["placement"]);
    let bytes = |device: usize| {
        answer["placement"]["devices"][device]["bytes"]
            .as_u64()
            .unwrap()
    };
    let listed = &server.get("/api/ps").json()["models"][0];
    assert_eq!(listed["size_vram"], bytes(0));
    assert_eq!(listed["size"], bytes(0) + bytes(1));
    assert_eq!(listed["context_length"], 256);
}

#[test]
fn a_driver_that_hangs_before_the_first_tensor_does_not_hang_the_server() {
    let libraries = Libraries::with(&["hip"]);
    let mut command = libraries.command("hip=Z", "serve");
    command.arg(smollm2());
    command
        .with(&["--port=0", "--hang-timeout=3"])
        .fails_with("no progress for 3s");
}

#[test]
fn show_foretells_the_layers_that_a_load_puts_on_the_gpu() {
    let libraries = Libraries::with(&["hip"]);
    let mut show = libraries.command("hip=s", "show");
    let mut shown = show
        .envs([SMALL])
        .arg(smollm2())
        .with(&["--json", "--ctx=256"])
        .json();
    let mut run = libraries.command("hip=s", "run");
    let answer = run
        .envs([SMALL])
        .arg(smollm2())
        .with(&["--json", "--ctx=256", "-n1", "hi"])
        .json();
    assert!(answer["gpu_layers"].as_u64() > Some(0), "{answer}");
    assert_eq!(layers(&shown["fit"].take()), layers(&answer));
}
