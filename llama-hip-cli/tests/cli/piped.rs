//! Nothing on standard input or in a flag is dropped without a word.

use serde_json::{Value, json};
use tests::Synthetic;

use crate::command::{Ended, Finish, file, greedy, llama_hip};

#[test]
fn a_dash_beside_the_prompt_joins_standard_input_to_it() {
    let model = Synthetic::llama().file();
    let run = |args: &[&str], input: &str| {
        greedy("run", &model)
            .args(["--json", "-n1"])
            .fed(args, input)
    };
    let prompt = |args: &[&str], input| run(args, input).json()["prompt_tokens"].take();
    assert_eq!(
        prompt(&["Sum", "-"], "a\r\nb\r\n"),
        prompt(&["Sum\n\na\nb"], "")
    );
    assert_eq!(prompt(&["-", "Sum"], "a\n"), prompt(&["a\n\nSum"], ""));
    run(&["Sum", "-"], "\n").fails_with("standard input has no text");
    for two in [["a", "b"], ["-", "-"]] {
        assert_eq!(run(&two, "").code, Some(2));
    }
}

#[test]
fn piped_text_without_a_dash_gets_a_note_and_is_not_waited_for() {
    let model = Synthetic::llama().file();
    let mut embed = llama_hip("embed");
    embed.arg(&model).args(["-t1", "Sum"]);
    let mut run = greedy("run", &model);
    run.args(["-n1", "Sum"]);
    for mut command in [run, embed] {
        for text in ["notes", ""] {
            let (reader, mut still_open) = std::io::pipe().unwrap();
            std::io::Write::write_all(&mut still_open, text.as_bytes()).unwrap();
            let ended = Ended::of(command.stdin(reader).spawn().unwrap());
            assert!(!ended.text().is_empty());
            let notes = ended.stderr.matches("add `-`").count();
            assert_eq!(notes, usize::from(!text.is_empty()), "{ended:#?}");
        }
    }
}

#[test]
fn embed_reads_a_text_from_each_line() {
    let model = Synthetic::encoder().file();
    let embed =
        |args: &[&str], input: &str| llama_hip("embed").arg(&model).arg("-t1").fed(args, input);
    let expected = embed(&["a", "cat", "dog", "b"], "").json();
    for input in ["cat\ndog", "\u{feff}cat\r\n\r\ndog\r\n", "cat\rdog\r"] {
        assert_eq!(embed(&["a", "-", "b"], input).json(), expected);
    }
    assert!(embed(&["-"], "cat\n\ndog").stderr.contains("blank lines"));
    embed(&["-"], " \n").fails_with("no text");
    assert_eq!(embed(&["-", "-"], "").code, Some(2));
}

#[test]
fn minus_one_and_an_empty_stop_leave_a_flag_unset() {
    let model = Synthetic::llama().file();
    let flags = [
        "--regex=yes",
        "hi",
        "-n",
        "-1",
        "--seed",
        "-1",
        "--top-k",
        "-1",
        "--stop=",
    ];
    assert_eq!(greedy("run", &model).with(&flags).text(), "yes\n");
}

#[test]
fn a_flag_that_has_no_effect_gets_a_warning() {
    let model = Synthetic::llama().file();
    let run = |flags: &[&str]| greedy("run", &model).args(["-n1", "hi"]).with(flags);
    for (flags, warning) in [
        (&["--var=dya=Friday"][..], "never reads it"),
        (&["--var=role=a", "--var=role=b"], "more than once"),
        (&["--gpu-layers=9"], "--gpu-layers has no use"),
    ] {
        assert!(run(flags).stderr.contains(warning), "{flags:?}");
    }
    assert_eq!(
        run(&["--no-reasoning", "--var=enable_thinking=true"]).code,
        Some(2)
    );
}

#[test]
fn a_template_or_schema_is_found_inside_its_usual_wrapper() {
    let model = Synthetic::llama().file();
    let run = |flag, contents: Value| {
        let contents = contents
            .as_str()
            .map_or(format!("{contents:#}"), Into::into);
        greedy("run", &model)
            .args(["hi", "--json", "-n9", flag])
            .with(&[file(contents)])
    };
    let template = "{% for m in messages %}Q: {{ m.content }}\n{% endfor %}A:";
    assert_eq!(
        run("--template", json!({"chat_template": template})).json()["prompt_tokens"],
        llama_hip("tokenize").fed(&[&model], "Q: hi\nA:").json()
    );
    run("--template", json!("You are helpful.")).fails_with("template");
    let wrapper = json!({"name": "a", "strict": true, "schema": {"const": [7]}});
    assert_eq!(run("--schema", wrapper).json()["text"], "[7]");
    run("--schema", json!({"city": "Oslo", "age": 7})).fails_with("schema");
}
