//! Bad input gives a cause and a fix, and never a panic or a signal.

use tests::Synthetic;

use crate::command::{Finish, file, greedy, llama_hip};

#[test]
fn a_missing_empty_truncated_or_foreign_model() {
    let whole = Synthetic::llama().gguf().bytes();
    let (empty, half, text) = (
        file(""),
        file(&whole[..whole.len() / 2]),
        file("just some notes\n"),
    );
    let missing = empty.with_extension("gone");
    let models = [
        (&*missing, "gone"),
        (&*empty, "empty"),
        (&*half, "truncated"),
        (&*text, "not a GGUF"),
    ];
    for (model, cause) in models {
        for subcommand in ["run", "embed"] {
            llama_hip(subcommand)
                .arg(model)
                .with(&["hi"])
                .fails_with(cause);
        }
        for subcommand in ["tokenize", "pull"] {
            llama_hip(subcommand).with(&[model]).fails_with(cause);
        }
        llama_hip("serve")
            .arg(model)
            .with(&["--port=0"])
            .fails_with(cause);
    }
}

#[test]
fn a_prompt_longer_than_the_context() {
    let (model, long) = (Synthetic::llama().file(), "hello ".repeat(500));
    for flags in [&["-"][..], &["--raw", "-"], &[]] {
        let ended = greedy("run", &model).arg("--ctx=256").fed(flags, &long);
        ended.fails_with("the context holds 256");
    }
}

#[test]
fn a_text_longer_than_the_window_unless_it_is_truncated() {
    let (model, long) = (Synthetic::encoder().file(), "hello ".repeat(500));
    let embed = |flags: &[&str]| llama_hip("embed").arg(&model).arg(&long).with(flags);
    embed(&["-t1"]).fails_with("the context holds 128");
    assert_eq!(
        embed(&["-t1", "--truncate"]).json()[0]
            .as_array()
            .unwrap()
            .len(),
        128
    );
}

#[test]
fn input_that_is_empty_endless_or_not_text() {
    let model = Synthetic::llama().file();
    let run = |input: &[u8]| greedy("run", &model).fed(&["-"], input);
    run(b"\r\n").fails_with("the prompt is empty");
    run(b"caf\xe9").fails_with("not valid UTF-8");
    run(&vec![b'a'; 17 << 20]).fails_with("longer than 16 MiB");
}

#[test]
fn a_bad_schema_or_template() {
    let model = Synthetic::llama().file();
    let run = |flag, text: &str| {
        greedy("run", &model)
            .args(["-n4", "hi", flag])
            .with(&[file(text)])
    };
    run("--schema", "{\"type\": ").fails_with("not JSON");
    run("--schema", r#"{"type": "nonsense"}"#).fails_with("nonsense");
    run(
        "--schema",
        &format!("{}{{}}{}", r#"{"items":"#.repeat(99), "}".repeat(99)),
    )
    .fails_with("levels deep");
    run("--template", "{% for %}").fails_with("template");
    greedy("run", &model)
        .with(&["hi", "--schema=absent.json"])
        .fails_with("cannot read absent.json");
}

#[test]
fn a_constrained_answer_that_is_cut_short_is_a_failure() {
    let model = Synthetic::llama().file();
    let ended = greedy("run", &model).with(&["-n2", "--regex=[0-9]{50}", "hi"]);
    assert!(
        ended.code == Some(1) && ended.stderr.contains("cut the answer short"),
        "{ended:#?}"
    );
}

#[test]
fn a_wrong_call_exits_2_before_the_model_is_looked_for() {
    let calls: [&[&str]; 9] = [
        &["hi", "--device=npu"],
        &["hi", "--temperature", "-1"],
        &["hi", "--temperature=nan"],
        &["hi", "--ctx=0"],
        &["hi", "--threads=0"],
        &["hi", "--raw", "--system=x"],
        &["hi", "--raw", "--template=x"],
        &["hi", "--regex=a", "--schema=x"],
        &["--raw"],
    ];
    for call in calls {
        let ended = llama_hip("run").arg("absent.gguf").with(call);
        assert_eq!(
            (ended.code, &*ended.stdout),
            (Some(2), ""),
            "{call:?}: {ended:#?}"
        );
    }
}
