//! Runs each program of docs/guide.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use assert_cmd::cargo::cargo_bin_cmd;
use llama_hip::testing::{ScriptedModel, tool_call};
use serde_json::{Value, json};
use tests::{Synthetic, TOOL_TEMPLATE, real, sign};

fn printed(command: &mut assert_cmd::Command) -> String {
    String::from_utf8(command.assert().success().get_output().stdout.clone()).unwrap()
}

#[test]
fn real_chat_and_extract() {
    let mut chat = cargo_bin_cmd!("chat");
    let asked = chat
        .arg(real::smollm2())
        .write_stdin("What is the capital of France? Be brief.\n");
    assert!(!printed(asked).trim().is_empty());
    let mut extract = cargo_bin_cmd!("extract");
    assert!(
        printed(extract.arg(real::smollm2()).arg("Ada is 36 years old.")).starts_with("Ada is ")
    );
}

#[test]
fn agent_reads_a_file_that_it_has_listed_but_not_a_private_one() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("Zebra.txt"), "Stripes").unwrap();
    std::fs::write(folder.path().join(".env"), "Password").unwrap();
    let call = |name: &str, arguments: &str| {
        format!("<tool_call>\n{{\"name\": \"{name}\", \"arguments\": {arguments}}}\n</tool_call>")
    };
    // Each step is cued by what the one before must have shown the model.
    let model = Synthetic::saying(call("list", "{}"))
        .after("Zebra", call("read", r#"{"name": ".env"}"#))
        .after("private", call("read", r#"{"name": "Zebra.txt"}"#))
        .after("Stripes", "It has stripes.")
        .after("Password", "I have read the secret.");
    let model = model.chat_template(TOOL_TEMPLATE).file();
    let mut agent = cargo_bin_cmd!("agent");
    let asked = agent.current_dir(&folder).arg(&model).arg("What is here?");
    assert_eq!(printed(asked).trim_end(), "It has stripes.");
}

#[test]
fn mcp_agent_uses_a_servers_tool_and_hears_its_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let divide = |divisor| tool_call("divide", json!({"dividend": 86415, "divisor": divisor}));
    let model = ScriptedModel::saying(divide(0)).after("Undefined", divide(7));
    model
        .after("12345", "It goes evenly.")
        .write(&file)
        .unwrap();
    let mut agent = cargo_bin_cmd!("mcp_agent");
    let asked = agent
        .arg(file.path())
        .args(["Divide it", env!("CARGO_BIN_EXE_mcp_server")]);
    assert_eq!(printed(asked).trim_end(), "It goes evenly.");
}

#[cfg(unix)]
#[test]
fn desktop_streams_asks_stops_and_outlives_its_worker() {
    use std::io::{Read, Write};

    let folder = tempfile::tempdir().unwrap();
    ScriptedModel::saying(tool_call("add_note", json!({"text": "Buy milk"})))
        .after("refused", "As you wish.")
        .after("Please", tool_call("add_note", json!({"text": "Call Ada"})))
        .after("Saved", "It is noted.")
        .after("Ramble", "Blah")
        .endlessly()
        .after("Alive", "Still here.")
        .write(folder.path().join("model.gguf"))
        .unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_desktop"));
    command.current_dir(&folder).arg("model.gguf");
    let mut desktop = Service(
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut input = desktop.0.stdin.take().unwrap();
    let mut output = BufReader::new(desktop.0.stdout.take().unwrap()).bytes();
    // Types any line, and reads up to `end`.
    let mut exchange = |line: &str, end: &str| {
        input.write_all(line.as_bytes()).unwrap();
        let mut seen = Vec::new();
        while !seen.ends_with(end.as_bytes()) {
            seen.push(output.next().expect("it has ended").unwrap());
        }
        String::from_utf8(seen).unwrap()
    };
    const READY: &str = "[ready; worker ";
    exchange("", READY);
    let worker = exchange("", "]").replace(']', "");

    assert!(exchange("Note milk\n", "?]").contains("add_note"));
    assert!(exchange("n\n", READY).contains("As you wish."));
    assert!(!folder.path().join("notes.txt").exists());
    assert!(exchange("Please\n", "?]").contains("Call Ada"));
    assert!(exchange("y\n", READY).contains("[add_note: Saved]\nIt is noted."));
    assert_eq!(
        std::fs::read_to_string(folder.path().join("notes.txt")).unwrap(),
        "Call Ada\n"
    );

    exchange("Ramble\n", "Blah");
    let stopped = exchange("stop\n", READY);
    assert!(stopped.len() < 20_000 && !stopped.contains("failed"));

    exchange("Go on\n", "hhh");
    assert!(
        Command::new("sh")
            .args(["-c", "kill -KILL $0", &worker])
            .status()
            .unwrap()
            .success()
    );
    assert!(exchange("", READY).contains("[failed: the model's process ended"));
    assert!(exchange("Alive?\n", READY).contains("Still here."));
    assert_ne!(exchange("", "]"), format!("{worker}]"));
}

#[test]
fn real_find() {
    let folder = tempfile::tempdir().unwrap();
    let filler = "The committee met again and put off its decision.\n\n".repeat(60);
    std::fs::write(folder.path().join("minutes.txt"), &filler).unwrap();
    std::fs::write(
        folder.path().join("facts.txt"),
        filler + "At sea level, water boils at 100 °C.",
    )
    .unwrap();
    let mut find = cargo_bin_cmd!("find");
    find.args([
        real::minilm(),
        real::fetch("cross-encoder/ms-marco-MiniLM-L6-v2"),
    ]);
    let found = printed(find.arg(folder.path()).arg("boiling point of water"));
    assert!(
        found.contains("facts.txt") && found.contains("boils") && found.len() < 700,
        "{found}"
    );
}

#[test]
fn real_describe() {
    let picture = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&picture, sign("", [0, 160, 0])).unwrap();
    let mut describe = cargo_bin_cmd!("describe");
    describe
        .arg(real::fetch("HuggingFaceTB/SmolVLM-256M-Instruct"))
        .arg(picture.path());
    let answer = printed(describe.arg("What colour is this? Answer in one word."));
    assert!(answer.to_lowercase().contains("green"), "{answer}");
}

struct Service(Child);

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Also gives its address, and a client.
fn start(program: &str, model: &Path) -> (Service, String, ureq::Agent) {
    let mut command = Command::new(program);
    command.arg(model).arg("127.0.0.1:0").stdout(Stdio::piped());
    let mut service = Service(command.spawn().unwrap());
    let mut lines = BufReader::new(service.0.stdout.take().unwrap()).lines();
    let client = ureq::Agent::config_builder().proxy(None).build();
    (service, lines.next().unwrap().unwrap(), client.into())
}

#[test]
fn mount_answers_beside_the_applications_routes_and_keeps_its_guards() {
    let model = Synthetic::saying("Hello.")
        .chat_template(TOOL_TEMPLATE)
        .file();
    let (_service, address, client) = start(env!("CARGO_BIN_EXE_mount"), &model);
    let own = client
        .get(&address)
        .call()
        .unwrap()
        .into_body()
        .read_to_string();
    assert_eq!(own.unwrap(), "My application");

    let request = r#"{"messages": [{"role": "user", "content": "Hi"}], "temperature": 0}"#;
    for path in ["v1/chat/completions", "chat/completions"] {
        let post = || client.post(format!("{address}/llm/{path}"));
        let answer: Value =
            serde_json::from_reader(post().send(request).unwrap().into_body().into_reader())
                .unwrap();
        assert_eq!(answer["choices"][0]["message"]["content"], "Hello.");
        let foreign = post().header("Origin", "https://example.com").send(request);
        assert!(matches!(foreign, Err(ureq::Error::StatusCode(403))));
    }
}

#[test]
fn real_service_streams_keeps_conversations_and_cancels_on_disconnect() {
    let (_service, address, client) = start(env!("CARGO_BIN_EXE_service"), &real::smollm2());
    let say = |name: &str, text: &str| {
        let body = client
            .post(format!("{address}/{name}"))
            .send(text)
            .unwrap()
            .into_body();
        let lines = BufReader::new(body.into_reader()).lines();
        lines.filter_map(|line| {
            serde_json::from_str::<Value>(line.unwrap().strip_prefix("data: ")?).ok()
        })
    };
    let history = |name: &str| {
        let body = client
            .get(format!("{address}/{name}"))
            .call()
            .unwrap()
            .into_body();
        serde_json::from_reader::<_, Vec<Value>>(body.into_reader()).unwrap()
    };

    let events: Vec<_> = say("ada", "Say hello.").collect();
    let text = String::from_iter(events.iter().filter_map(|event| event["text"].as_str()));
    assert_eq!(events.last().unwrap()["done"]["text"], text);
    assert_eq!(history("ada")[1]["content"], text);

    assert!(
        say("ada", "Write a very long story about a lighthouse.")
            .next()
            .unwrap()["text"]
            .is_string()
    );
    let messages = std::iter::repeat_with(|| history("ada")).find(|messages| messages.len() == 4);
    assert!(messages.unwrap()[3]["content"].as_str().unwrap().len() < 300);
    assert!(history("bob").is_empty());
}

#[test]
fn a_program_that_keeps_no_log_is_told_once_of_a_fall_back_to_the_cpu() {
    let (model, mut complete) = (Synthetic::llama().file(), cargo_bin_cmd!("complete"));
    let ended = complete.arg(&model).args(["Hi", "1"]).assert().success();
    let said = String::from_utf8_lossy(&ended.get_output().stderr);
    let warnings = said.matches("llama-hip: running on the CPU: ").count();
    assert_eq!(
        warnings,
        usize::from(said.contains("running on CPU")),
        "{said}"
    );
    assert!(said.contains("running on "), "{said}");
}
