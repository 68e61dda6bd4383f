//! What the release wrote opens whole.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tests::{Checkpoint, Synthetic, TOOL_TEMPLATE};

use crate::assert_kept;
use crate::json::fields;
use crate::tree::{GREEDY, OURS, RELEASE, Succeed, Tree, read_json};

/// Types `lines` into a chat in `dir`. Only a terminal can give commands.
fn chat(tree: &Tree, model: &Path, dir: &Path, lines: &[&str]) {
    // The editor turns bracketed paste on for each line.
    const PROMPT: &str = "\x1b[?2004h";
    let mut command = tree.greedy("run", model);
    command
        .args(["-n8", "--ignore-eos"])
        .current_dir(dir)
        .env("TERM", "xterm")
        .stdin(Stdio::inherit());
    let mut terminal = rexpect::session::spawn_command(command, Some(120_000)).unwrap();
    terminal.exp_string(PROMPT).unwrap();
    for line in lines {
        terminal.send(&format!("{line}\r")).unwrap();
        terminal.flush().unwrap();
        let printed = terminal.exp_string(PROMPT).unwrap();
        assert!(!printed.contains("error: "), "{printed}");
    }
}

#[test]
#[ignore = "builds the release"]
fn a_saved_chat() {
    let model = Synthetic::llama()
        .context_length(2048)
        .chat_template(TOOL_TEMPLATE)
        .file();
    let dir = tempfile::tempdir().unwrap();
    // A tiny model makes no such turns, so the release is given them to save.
    let start = json!({"format": "llama-hip-chat", "version": 1, "messages": [
        {"role": "system", "content": "简短地回答。"},
        {"role": "user", "content": "北京的天气？"},
        {"role": "assistant", "content": "", "reasoning": "先查一下", "tool_calls": [{"id": "1", "name": "weather", "arguments": "{\"city\":\"北京\"}"}]},
        {"role": "tool", "content": "晴", "tool_call_id": "1"},
    ]});
    fs::write(dir.path().join("start"), start.to_string()).unwrap();
    chat(
        &RELEASE,
        &model,
        dir.path(),
        &["/load start", "谢谢", "/save saved"],
    );
    let [released, ours] = [&RELEASE, &OURS].map(|tree| {
        chat(
            tree,
            &model,
            dir.path(),
            &["/load saved", "more", "/save continued"],
        );
        let bytes = fs::read(dir.path().join("continued")).unwrap();
        let header = bytes.split(|&byte| byte == b'\n').next().unwrap();
        serde_json::from_slice::<Value>(header).unwrap()["messages"].take()
    });
    assert_eq!(released.as_array().unwrap().len(), 8);
    assert_eq!(released[2], start["messages"][2]);
    assert_eq!(ours, released);
}

#[test]
#[ignore = "builds the release"]
fn an_imported_model() {
    let [folder, home] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    Checkpoint::named(Checkpoint::NAMES[0])
        .unwrap()
        .write(folder.path())
        .unwrap();
    let [released, ours] = [&RELEASE, &OURS].map(|tree| {
        let at_home = |subcommand| {
            let mut command = tree.llama_hip(subcommand);
            command
                .arg(folder.path())
                .env_clear()
                .env("HOME", home.path());
            command
        };
        let path = at_home("pull").text();
        assert!(Path::new(&path).starts_with(&home), "{path}");
        let written = fs::metadata(path.trim_end()).unwrap().modified().unwrap();
        let answer = at_home("run")
            .args(GREEDY)
            .args(["--json", "--raw", "-n8", "--ignore-eos", "hello"])
            .json();
        assert_eq!(answer["tokens"].as_array().unwrap().len(), 8);
        (
            path,
            written,
            answer["prompt_tokens"].clone(),
            answer["tokens"].clone(),
        )
    });
    assert_eq!(ours, released);
}

#[test]
#[ignore = "builds the release"]
fn an_imported_model_that_lacks_its_defaults_gets_them_without_its_safetensors() {
    let [folder, home] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let checkpoint = Checkpoint::named("qwen2").unwrap();
    checkpoint.write(folder.path()).unwrap();
    let defaults = json!({"do_sample": false, "max_new_tokens": 3}).to_string();
    fs::write(folder.path().join("generation_config.json"), defaults).unwrap();
    let at_home = |tree: &Tree, subcommand| {
        let mut command = tree.llama_hip(subcommand);
        (command.arg(folder.path()).env_clear()).env("HOME", home.path());
        command
    };
    let run = ["--json", "--raw", "--ignore-eos", "hello"];
    let path = at_home(&RELEASE, "pull").text();
    let released = (at_home(&RELEASE, "run").args(GREEDY).args(run).arg("-n3")).json();

    let mut weights = checks::files(folder.path());
    weights.retain(|file| file.extension().is_some_and(|it| it == "safetensors"));
    assert!(!weights.is_empty());
    weights.iter().try_for_each(fs::remove_file).unwrap();
    assert_eq!(at_home(&OURS, "pull").text(), path);
    assert_eq!(
        at_home(&OURS, "run").args(run).json()["tokens"],
        released["tokens"]
    );
}

#[test]
#[ignore = "builds the release"]
fn a_bundle_and_its_manifest() {
    let (model, dir) = (Synthetic::llama().file(), tempfile::tempdir().unwrap());
    let (first, second) = (dir.path().join("first"), dir.path().join("second"));
    let bundle = |tree: &Tree, program: &Path, out: &Path| {
        tree.llama_hip("bundle")
            .arg(program)
            .arg("--out")
            .arg(out)
            .text();
        let mut bundled = Command::new(out.join("bin/llama-hip"));
        bundled
            .arg("run")
            .arg(&model)
            .args(GREEDY)
            .args(["-n2", "hello"])
            .text();
        let files = ["BUILD_INFO.json", "bin/llama-hip.json"];
        files
            .iter()
            .flat_map(|file| fields(&format!("{file} "), &read_json(&out.join(file))))
            .collect()
    };
    let promised = bundle(&RELEASE, &RELEASE.path_of("llama-hip"), &first);

    let mut run = OURS.greedy("run", &model);
    let ended = (run.arg("hello").env("LLAMA_HIP_LIB_DIR", &first)).output();
    let said = String::from_utf8(ended.unwrap().stderr).unwrap();
    assert!(said.contains("was built with other headers"), "{said}");

    // The release's program, with its libraries where it was built and then beside it.
    assert_kept(
        &promised,
        &bundle(&OURS, &RELEASE.path_of("llama-hip"), &second),
    );
    assert_kept(
        &promised,
        &bundle(&OURS, &first.join("bin/llama-hip"), &second),
    );
    assert_kept(
        &promised,
        &bundle(&OURS, &OURS.path_of("llama-hip"), &first),
    );
}
