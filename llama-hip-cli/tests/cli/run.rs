//! What `run` prints, and where.

use serde_json::Value;
use tests::Synthetic;

use crate::command::{Ended, Finish, greedy, llama_hip};

#[test]
fn the_answer_goes_to_stdout_and_the_device_to_stderr() {
    let model = Synthetic::llama().file();
    let answer = greedy("run", &model)
        .with(&["-n8", "--ignore-eos", "--json", "hello"])
        .json();
    assert_eq!(answer["finish_reason"], "length");
    assert_eq!(answer["device"], "CPU");
    assert_eq!(answer["tokens"].as_array().unwrap().len(), 8);
    assert!(answer["cpu_reason"].as_str().unwrap().contains("asked for"));
    assert!(answer["timings"]["generated_tokens_per_second"].is_number());

    let plain = greedy("run", &model).with(&["-n8", "--ignore-eos", "hello"]);
    let text = answer["text"].as_str().unwrap();
    assert_eq!(
        plain.text().strip_suffix('\n'),
        Some(text.strip_suffix('\n').unwrap_or(text))
    );
    assert_eq!(
        plain.stderr,
        "running on CPU, with a context of 2048 tokens\n"
    );
}

#[test]
fn llama_cpps_log_shows_only_on_request() {
    let model = Synthetic::llama().file();
    let log = |flag| greedy("run", &model).with(&["-n1", flag, "hello"]).stderr;
    assert_eq!(log("--quiet"), "");
    assert!(log("--verbose").contains("\nllama.cpp: "));
}

#[test]
fn a_seed_repeats_an_answer() {
    let model = Synthetic::llama().file();
    let tokens = |seed| {
        let ended = llama_hip("run")
            .arg(&model)
            .with(&["-t1", "-n16", "--json", seed, "hello"]);
        ended.json()["tokens"].take()
    };
    assert_eq!(tokens("--seed=1"), tokens("--seed=1"));
    assert_ne!(tokens("--seed=1"), tokens("--seed=2"));
}

#[test]
fn a_stop_string_ends_the_answer_before_it() {
    let model = Synthetic::llama().file();
    let answer = greedy("run", &model)
        .with(&["--json", "--regex=one two", "--stop=tw", "hi"])
        .json();
    assert_eq!(answer["text"], "one ");
    assert_eq!(answer["finish_reason"], "stop");
}

#[test]
fn a_piped_chat_answers_each_line_and_remembers() {
    let model = Synthetic::llama().file();
    let flags = ["--json", "--regex=yes", "--system=Be brief."];
    let chat = greedy("run", &model).fed(&flags, "\u{feff}hello\r\n\r\nworld");
    let turns: Vec<Value> = chat
        .text()
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(turns.len(), 2);
    assert!(turns[1]["timings"]["cached_tokens"].as_u64().unwrap() > 0);

    let rendered = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nhello<|im_end|>\n\
        <|im_start|>assistant\nyes<|im_end|>\n<|im_start|>user\nworld<|im_end|>\n<|im_start|>assistant\n";
    let expected = llama_hip("tokenize")
        .arg(&model)
        .fed(&["--markup"], rendered);
    assert_eq!(turns[1]["prompt_tokens"], expected.json());
}

#[test]
fn a_closed_pipe_ends_the_program_quietly() {
    let model = Synthetic::llama().file();
    let mut answering = greedy("run", &model);
    answering.args(["--quiet", "--ignore-eos", "hello"]);
    let mut completions = llama_hip("completions");
    completions.arg("bash");
    for mut command in [answering, completions] {
        let writer = std::io::pipe().unwrap().1;
        let ended = Ended::of(command.stdout(writer).spawn().unwrap());
        assert_eq!((ended.text(), &*ended.stderr), ("", ""));
    }
}

#[test]
fn a_closed_stderr_does_not_stop_the_answer() {
    let (model, writer) = (Synthetic::llama().file(), std::io::pipe().unwrap().1);
    let ended = greedy("run", &model)
        .stderr(writer)
        .with(&["-v", "--regex=yes", "hi"]);
    assert_eq!(ended.text(), "yes\n");
}

#[test]
fn each_shell_gets_completions() {
    for shell in ["bash", "zsh", "fish", "PowerShell", "elvish"] {
        assert!(
            llama_hip("completions")
                .with(&[shell])
                .text()
                .contains("max-tokens")
        );
    }
}

#[test]
fn timings_count_the_drafts_unless_they_are_off() {
    let (model, draft) = (
        Synthetic::llama().file(),
        Synthetic::llama().layers(1).file(),
    );
    let grammar = crate::command::file(r#"root ::= "q"+"#);
    let counts = |mode| {
        let mut run = greedy("run", &model);
        run.arg("--draft")
            .arg(&draft)
            .arg("--grammar")
            .arg(&grammar);
        let answer = run
            .with(&["-n60", "--ignore-eos", "--json", mode, "hi"])
            .json();
        ["drafted_tokens", "accepted_tokens"].map(|name| answer["timings"][name].as_u64().unwrap())
    };
    let [drafted, accepted] = counts("--speculate=Auto");
    assert!(drafted >= accepted && accepted > 30);
    assert_eq!(counts("--speculate=off"), [0, 0]);
}
