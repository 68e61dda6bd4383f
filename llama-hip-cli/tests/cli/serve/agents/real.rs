//! The real Codex and Claude Code, with their own defaults, against a scripted model.
//!
//! Each step of a script has a cue that only the step before it can bring into the prompt.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::{TempDir, TempPath};
use tests::{Seeing, Synthetic, TOOL_TEMPLATE};

use super::super::server::Server;
use super::{PDF, call, png};
use crate::command::{Ended, Finish, file};

const MCP_SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mcp_server.py");
/// What the projector puts before a picture.
const PICTURE: &str = "<start_of_image>";

/// A scripted vision model.
struct Model([TempPath; 2]);

impl Model {
    fn new(script: Synthetic) -> Self {
        let seeing = Seeing::at_once(script.context_length(1 << 17).chat_template(TOOL_TEMPLATE));
        Self([file(seeing.model.bytes()), file(seeing.projector.bytes())])
    }

    fn serve(&self, context: u64, flags: &[&str]) -> Server {
        let [model, projector] = &self.0;
        let projector = format!("--projector={}", projector.display());
        let context = format!("--ctx={context}");
        Server::start(
            model,
            &[flags, &[&projector, &context, "--parallel=1"]].concat(),
        )
    }
}

/// A home folder, with a working folder in it.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        fs::create_dir(home.path("")).unwrap();
        // A repository of its own, or the agents would read the one around it.
        Command::new("git")
            .arg("init")
            .arg(home.path(""))
            .output()
            .unwrap();
        fs::write(home.path("note.txt"), "Zebra7").unwrap();
        fs::write(home.path("cat.png"), png()).unwrap();
        fs::write(home.path("paper.pdf"), PDF).unwrap();
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("work").join(name)
    }

    fn command(&self, agent: &str) -> Command {
        let folder = std::env::var_os("AGENTS_BIN").expect("AGENTS_BIN should be set");
        let mut command = Command::new(PathBuf::from(folder).join(agent));
        command
            .env_clear()
            .env("HOME", self.0.path())
            .current_dir(self.path(""));
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    fn codex(&self, server: &Server, args: &[&str]) -> Ended {
        let config = format!(
            "openai_base_url = 'http://{}/v1'\n\
             check_for_update_on_startup = false\n\
             analytics.enabled = false\n\
             feedback.enabled = false\n\
             features = {{ plugins = false, apps = false }}\n\
             mcp_servers.sky = {{ command = 'python3', args = ['{MCP_SERVER}'] }}",
            server.address
        );
        let folder = self.0.path().join(".codex");
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("config.toml"), config).unwrap();
        let ended = self
            .command("codex")
            .env("CODEX_API_KEY", "dummy")
            .env(
                "CODEX_OSS_BASE_URL",
                format!("http://{}/v1", server.address),
            )
            .arg("exec")
            .with(args);
        eprintln!("{}", ended.stderr);
        ended
    }

    /// Gives its report, with the answer as `result`.
    fn claude(&self, server: &Server, args: &[&str]) -> Value {
        let servers = json!({"mcpServers": {"sky": {"command": "python3", "args": [MCP_SERVER]}}});
        let ended = self
            .command("claude")
            .env("ANTHROPIC_BASE_URL", format!("http://{}", server.address))
            .env("ANTHROPIC_API_KEY", "dummy")
            .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
            .args(["--mcp-config", &servers.to_string()])
            // In the place of a person's approval.
            .args([
                "--allowedTools=mcp__sky__forecast",
                "--output-format=json",
                "--print",
            ])
            .with(args);
        let report = serde_json::from_str::<Value>(&ended.stdout);
        let report = report.unwrap_or_else(|_| panic!("{ended:#?}"));
        eprintln!("{}", report["result"]);
        report
    }
}

/// Several hundred tokens.
fn long_text() -> String {
    (1000..1600).map(|number| format!("{number} ")).collect()
}

fn exec(script: &str) -> String {
    call("exec", &json!({"input": script}).to_string())
}

#[test]
#[ignore = "needs AGENTS_BIN, a folder that has codex and claude"]
fn real_codex_works_through_a_session() {
    let message = json!({"message": long_text()}).to_string();
    let script = Synthetic::saying(exec(
        "text(await tools.exec_command({cmd: 'cat note.txt'}))",
    ))
    .after(
        "Zebra7",
        exec("text(await tools.mcp__sky__forecast({city: 'Oslo'}))"),
    )
    .after("SleetInOslo", "It sleets.")
    .after("Ramble1", call("send_message_to_user_async", &message))
    .after("Resume2", "I was cut off.")
    .after(PICTURE, "A cat.");
    let (model, home) = (Model::new(script), Home::new());
    let server = model.serve(1 << 17, &["-n200"]);
    let resume = |args: &[&str]| home.codex(&server, &[&["resume", "--last"], args].concat());
    let first = home.codex(&server, &["Begin"]);
    assert_eq!(first.text(), "It sleets.\n");
    assert!(!first.stderr.contains("Reconnecting"));
    assert!(resume(&["Ramble1"]).stderr.contains("max_output_tokens"));
    assert_eq!(resume(&["Resume2"]).text(), "I was cut off.\n");
    assert_eq!(
        resume(&["What is it?", "--image=cat.png"]).text(),
        "A cat.\n"
    );
}

#[test]
#[ignore = "needs AGENTS_BIN, a folder that has codex and claude"]
fn real_codex_runs_no_half_script_and_compacts_a_full_context() {
    let half = format!(
        "text(await tools.exec_command({{cmd: 'cat note.txt'}})) // {}",
        long_text()
    );
    let script = Synthetic::saying(exec(&half))
        .after("Flood1", exec("text('pear '.repeat(7000))"))
        // From the server's request for a summary.
        .after("Stop", "Pears2")
        .after("Pears2", "I go on.")
        .after("Zebra7", "Half of a script has run.");
    let (model, home) = (Model::new(script), Home::new());
    let server = model.serve(57344, &["-n200"]);
    let cut = home.codex(&server, &["Begin"]).stderr;
    assert!(cut.contains("max_output_tokens") && !cut.contains("Zebra7"));
    // By itself it compacts only near the far larger context of OpenAI's model.
    let args = [
        "--config=model_context_window=57344",
        "resume",
        "--last",
        "Flood1",
    ];
    assert_eq!(home.codex(&server, &args).text(), "I go on.\n");
    assert!(server.log().contains("omitted_bytes"));
}

/// It first asks Ollama's API for the version, and pulls its default model.
#[test]
#[ignore = "needs AGENTS_BIN, a folder that has codex and claude"]
fn real_codex_takes_the_server_for_ollama() {
    let script = Synthetic::saying(call("exec_command", r#"{"cmd": "cat note.txt"}"#))
        .after("Zebra7", call("mcp__sky__forecast", r#"{"city": "Oslo"}"#))
        .after("SleetInOslo", "It sleets.");
    let (model, home) = (Model::new(script), Home::new());
    let args = ["--oss", "--local-provider=ollama", "Begin"];
    assert_eq!(
        home.codex(&model.serve(1 << 16, &[]), &args).text(),
        "It sleets.\n"
    );
}

/// With this name it lists plain tools, a custom one and a search for the others.
#[test]
#[ignore = "needs AGENTS_BIN, a folder that has codex and claude"]
fn real_codex_finds_a_namespace_and_applies_a_patch() {
    let patch = json!({"input": "*** Begin Patch\n*** Add File: new.txt\n+Hello\n*** End Patch"});
    let script = Synthetic::saying(call("tool_search", r#"{"query": "weather forecast"}"#))
        .after("city", call("mcp__sky__forecast", r#"{"city": "Oslo"}"#))
        .after("SleetInOslo", call("apply_patch", &patch.to_string()))
        .after("Success", call("view_image", r#"{"path": "cat.png"}"#))
        .after(PICTURE, "A cat.");
    let (model, home) = (Model::new(script), Home::new());
    let args = ["--model=gpt-5.5", "--sandbox=workspace-write", "Begin"];
    assert_eq!(
        home.codex(&model.serve(1 << 16, &[]), &args).text(),
        "A cat.\n"
    );
    assert_eq!(fs::read_to_string(home.path("new.txt")).unwrap(), "Hello\n");
}

#[test]
#[ignore = "needs AGENTS_BIN, a folder that has codex and claude"]
fn real_claude_code_works_through_a_session() {
    let home = Home::new();
    let read = |name| call("Read", &json!({"file_path": home.path(name)}).to_string());
    let write = json!({"file_path": "long.txt", "content": long_text()}).to_string();
    let script = Synthetic::saying(call("Bash", r#"{"command": "cat note.txt"}"#))
        .after(
            "Zebra7",
            call("ToolSearch", r#"{"query": "select:mcp__sky__forecast"}"#),
        )
        .after("Tells", call("mcp__sky__forecast", r#"{"city": "Oslo"}"#))
        .after("SleetInOslo", "It sleets.")
        .after("Paper1", read("paper.pdf"))
        .after("attachment", "I cannot read it.")
        .after("Ramble2", call("Write", &write))
        .after("Resume3", read("cat.png"))
        .after(PICTURE, "A cat.");
    let model = Model::new(script);
    let server = model.serve(1 << 17, &[]);
    assert_eq!(home.claude(&server, &["Begin"])["result"], "It sleets.");
    let report = home.claude(&server, &["--continue", "Paper1"]);
    assert_eq!(report["result"], "I cannot read it.");

    // Its `max_tokens` is so large that only a full context cuts a call off.
    let log = server.log();
    let length = log.rsplit_once("prompt=").unwrap().1.split(' ').next();
    let small = model.serve(length.unwrap().parse::<u64>().unwrap() + 150, &[]);
    home.claude(&small, &["--continue", "Ramble2"]);
    let log = small.log();
    let first = log.split_once("generated=").unwrap().1.split(' ').next();
    assert!(
        (50..150).contains(&first.unwrap().parse::<u64>().unwrap()),
        "{log}"
    );
    assert!(!home.path("long.txt").exists());
    let server = model.serve(1 << 17, &[]);
    let report = home.claude(&server, &["--continue", "Resume3"]);
    assert_eq!(report["result"], "A cat.");
}

#[test]
#[ignore = "needs AGENTS_BIN, a folder that has codex and claude"]
fn real_claude_code_compacts_a_full_context() {
    let script = Synthetic::saying("Hello.")
        .after("Flood1", call("Bash", r#"{"command": "seq 1000 2000"}"#))
        // From its request for a summary.
        .after("Pending", "We have counted.")
        .after("Resume2", "I go on.");
    let (model, home) = (Model::new(script), Home::new());
    let server = model.serve(57344, &[]);
    assert_eq!(home.claude(&server, &["Begin"])["result"], "Hello.");
    home.claude(&server, &["--continue", "Flood1"]);
    let report = home.claude(&server, &["--continue", "Resume2"]);
    assert_eq!(report["result"], "I go on.");
    assert!(server.log().contains("context_length_exceeded"));
}
