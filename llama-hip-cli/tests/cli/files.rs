//! Prompts, schemas and templates mean the same however an editor or a shell saved them.

use serde_json::{Value, json};
use tests::Synthetic;

use crate::command::{Finish, file, greedy, llama_hip};

fn as_saved(text: &str) -> [Vec<u8>; 5] {
    let windows = format!("\u{feff}{text}\n").replace('\n', "\r\n");
    [
        text.into(),
        format!("{text}\n").into(),
        text.replace('\n', "\r\n").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into(),
    ]
}

#[test]
fn prompts() {
    let (model, prompt) = (Synthetic::llama().file(), "第一行\nвторая строка");
    let flags = ["--raw", "--json", "-n1"];
    let expected = greedy("run", &model).args(flags).with(&[prompt]).json();
    for bytes in as_saved(prompt) {
        let answer = greedy("run", &model).args(flags).fed(&["-"], bytes).json();
        assert_eq!(answer["prompt_tokens"], expected["prompt_tokens"]);
    }
}

#[test]
fn schemas_and_grammars() {
    let model = Synthetic::llama().file();
    let schema = json!({
        "type": "object",
        "properties": {"城市": {"const": "Київ"}},
        "required": ["城市"],
        "additionalProperties": false,
    });
    let grammar = "root ::= \"{\" pair \"}\"\npair ::= \"\\\"城市\\\": \\\"Київ\\\"\"";
    for (flag, text) in [
        ("--schema", format!("{schema:#}")),
        ("--grammar", grammar.into()),
    ] {
        for bytes in as_saved(&text) {
            let answer: Value = greedy("run", &model)
                .args(["hi", flag])
                .with(&[file(bytes)])
                .json();
            assert_eq!(answer, json!({"城市": "Київ"}));
        }
    }
}

#[test]
fn templates() {
    let model = Synthetic::llama().file();
    let template =
        "{{ day }} {{ hour + 1 }}\n{% for m in messages %}问：{{ m.content }}\n{% endfor %}答：";
    let expected = llama_hip("tokenize")
        .fed(&[&model], "Friday 9\n问：hi\n答：")
        .json();
    for bytes in as_saved(template) {
        let flags = [
            "hi",
            "--json",
            "-n1",
            "--var=day=Friday",
            "--var=hour=8",
            "--template",
        ];
        let answer = greedy("run", &model)
            .args(flags)
            .with(&[file(bytes)])
            .json();
        assert_eq!(answer["prompt_tokens"], expected);
    }
}

#[test]
fn tokenize_keeps_line_endings_and_reads_no_control_token() {
    let model = Synthetic::llama().file();
    let count = |text: &str| {
        let tokens = llama_hip("tokenize").fed(&[&model], text).json();
        tokens.as_array().unwrap().len()
    };
    assert_eq!((count(""), count("\u{feff}\n"), count("\r\n")), (0, 1, 2));
    assert!(count("<|im_start|>") > 1);
}
