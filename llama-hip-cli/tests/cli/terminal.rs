//! The chat, typed into a pseudo-terminal.

use std::path::Path;
use std::process::{Command, Stdio};

use rexpect::process::wait::WaitStatus;
use rexpect::session::{PtySession, spawn_command};
use tests::{Seeing, Synthetic, drawn};

use crate::command::{file, greedy};
use crate::home::Home;

struct Terminal(PtySession);

impl Terminal {
    fn open(model: &Path, flags: &[&str]) -> Self {
        let mut command = greedy("run", model);
        command.args(flags).env("HOME", model.parent().unwrap());
        let mut terminal = Self::spawn(command);
        terminal.await_prompt();
        terminal
    }

    fn spawn(mut command: Command) -> Self {
        command
            .env("TERM", "xterm")
            .stdin(Stdio::inherit())
            .stdout(Stdio::inherit())
            .stderr(Stdio::inherit());
        Self(spawn_command(command, Some(60_000)).unwrap())
    }

    /// Gives what was printed before the editor turned bracketed paste on, as it does for each line.
    fn await_prompt(&mut self) -> String {
        self.0.exp_string("\x1b[?2004h").unwrap()
    }

    fn press(&mut self, keys: &str) {
        self.0.send(keys).unwrap();
        self.0.flush().unwrap();
    }

    fn enter(&mut self, keys: &str) -> String {
        self.press(&format!("{keys}\r"));
        self.await_prompt()
    }

    fn leave(mut self, keys: &str) {
        self.press(keys);
        self.0.exp_eof().unwrap();
        assert!(matches!(
            self.0.process.wait(),
            Ok(WaitStatus::Exited(_, 0))
        ));
    }
}

#[test]
fn ctrl_c_stops_the_answer_and_not_the_program() {
    // Long enough that the answer outlasts the wait for a prompt, unless it is stopped.
    let model = Synthetic::llama().context_length(1 << 20).file();
    let mut terminal = Terminal::open(&model, &["--regex=(ab )*", "--ignore-eos"]);
    for _ in 0..2 {
        terminal.press("hello\r");
        terminal.0.exp_string("ab ab ").unwrap();
        terminal.press("\x03");
        terminal.await_prompt();
    }
    terminal.press("half a line\x03");
    terminal.await_prompt();
    terminal.leave("\x04");
}

#[test]
fn lines_can_be_edited_recalled_and_pasted_and_the_chat_saved() {
    let (model, folder) = (Synthetic::llama().file(), tempfile::tempdir().unwrap());
    let saved = folder.path().join("my chat");
    let mut terminal = Terminal::open(&model, &["--regex=ok", "--system=rules"]);
    terminal.enter("forgotten");
    terminal.enter("/clear");
    terminal.enter("world\x01hello ");
    terminal.enter("\x1b[A 世界");
    terminal.enter("\x1b[200~one\rtwo\x1b[201~");
    assert!(terminal.enter("/load absent").contains("error: "));
    terminal.enter(&format!("/save '{}' ", saved.display()));
    terminal.leave("/exit\r");

    let options = llama_hip::ModelOptions::new().threads(1);
    let mut chat = options.load(&model).unwrap().chat().unwrap();
    chat.restore(&saved).unwrap();
    let texts: Vec<_> = chat
        .messages()
        .iter()
        .map(|message| &message.content)
        .collect();
    assert_eq!(
        texts,
        [
            "rules",
            "hello world",
            "ok",
            "hello world 世界",
            "ok",
            "one\ntwo",
            "ok"
        ]
    );
}

#[test]
fn save_spares_other_files_and_load_keeps_the_system_flag() {
    let home = tempfile::tempdir().unwrap();
    let [model, notes, saved] =
        ["model.gguf", "notes", "my chat"].map(|name| home.path().join(name));
    Synthetic::llama().write(&model).unwrap();
    std::fs::write(&notes, "mine").unwrap();

    let mut terminal = Terminal::open(&model, &["--regex=ok", "--system=old"]);
    terminal.enter("hello");
    assert!(terminal.enter("/save ~/notes").contains("not a saved chat"));
    terminal.enter(r"/save ~/my\ chat");
    terminal.leave("\x04");
    assert_eq!(std::fs::read_to_string(notes).unwrap(), "mine");

    let mut terminal = Terminal::open(&model, &["--system=new"]);
    assert!(
        terminal
            .enter("/load ~/my chat")
            .contains("takes the place")
    );
    terminal.enter("/save ~/my chat");
    terminal.leave("\x04");
    let saved = String::from_utf8_lossy(&std::fs::read(saved).unwrap()).into_owned();
    assert!(saved.contains(r#""content":"new"},{"role":"user","content":"hello""#));
}

#[test]
fn the_habits_of_other_chats_work_and_a_saved_one_goes_on() {
    let (model, folder) = (Synthetic::llama().file(), tempfile::tempdir().unwrap());
    let saved = folder.path().join("chat").display().to_string();
    let mut terminal = Terminal::open(&model, &["--regex=ok"]);
    terminal.enter("/SYSTEM be brief");
    terminal.enter(r#""""one"#);
    terminal.enter(r#"/two""""#);
    terminal.enter("three\x1b\rfour");
    assert!(
        terminal
            .enter("/sav x")
            .contains("there is no command /sav")
    );
    terminal.enter(&format!("/save {saved}"));
    terminal.leave("/bye\r");

    let mut terminal = Terminal::open(
        &model,
        &["--regex=z+", "--ignore-eos", "-n2", "--continue", &saved],
    );
    assert!(terminal.enter("five").contains("cut the answer short"));
    terminal.enter(&format!("/save {saved}"));
    terminal.leave("\x04");
    let mut chat = llama_hip::ModelOptions::new()
        .threads(1)
        .load(&model)
        .unwrap()
        .chat()
        .unwrap();
    chat.restore(&saved).unwrap();
    let texts = Vec::from_iter(chat.messages().iter().map(|message| &message.content));
    assert_eq!(
        texts[..6],
        ["be brief", "one\n/two", "ok", "three\nfour", "ok", "five"]
    );
}

#[test]
fn a_picture_goes_with_the_next_message() {
    let seeing = Seeing::at_once(Synthetic::llama());
    let (model, projector) = (file(seeing.model.bytes()), file(seeing.projector.bytes()));
    let picture = file(drawn(8, 8, |_, _| [0; 3]));
    let flags = ["--json", "-n1", "--projector", projector.to_str().unwrap()];
    let mut terminal = Terminal::open(&model, &flags);
    terminal.enter(&format!("/image '{}'", picture.display()));
    assert!(terminal.enter("what").contains(r#""encoded_pictures":1"#));
    assert!(terminal.enter("more").contains(r#""encoded_pictures":0"#));
    terminal.leave("\x04");
}

#[test]
fn with_no_model_named_enter_takes_the_installed_one() {
    let home = Home::empty();
    home.download("owner/embedder", &Synthetic::encoder());
    home.download("owner/talker", &Synthetic::saying("Good morning."));
    let mut command = home.command("run");
    command.args(["--device=cpu", "-t1"]);
    let mut terminal = Terminal::spawn(command);
    let offered = terminal.0.exp_string("[1]: ").unwrap();
    assert!(offered.contains("1  hf:owner/talker:Q8_0") && !offered.contains("embedder"));
    terminal.enter("");
    let answer = terminal.enter("hello");
    assert!(
        answer.contains("Good morning.") && answer.contains(" a second]"),
        "{answer}"
    );
    terminal.leave("\x04");
}

#[test]
fn with_none_installed_some_are_offered_and_none_is_downloaded_unasked() {
    let home = Home::empty();
    let mut command = home.command("run");
    command.arg("--device=cpu");
    let mut terminal = Terminal::spawn(command);
    for (choice, answer, next) in [
        ("\r", "n\r", "[1]: "),
        ("2b\r", "\r", "downloads are turned off"),
    ] {
        terminal.press(choice);
        terminal
            .0
            .exp_string("Download hf:unsloth/Qwen3.5-2B-GGUF:Q4_K_M, about")
            .unwrap();
        terminal.press(answer);
        terminal.0.exp_string(next).unwrap();
    }
}

#[test]
fn answers_wrap_at_words_and_can_be_tried_again_with_other_settings() {
    let words = Vec::from_iter((100..130).map(|number| format!("word{number}")));
    let model = Synthetic::saying(words.join(" ")).file();
    let mut terminal = Terminal::open(&model, &[]);
    assert!(terminal.enter("/retry").contains("no answer to try again"));
    assert!(terminal.enter("hello").contains("word109\r\nword110"));

    assert!(terminal.enter("/set heat 1").contains("temperature"));
    assert!(terminal.enter("/set top-p 7").contains("error: "));
    terminal.enter("/set parameter MAX_TOKENS 2");
    terminal.enter("/set top-p=0.9");
    let shown = terminal
        .enter("/show")
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    for field in [
        "runs on CPU",
        "of 2048 tokens",
        "max-tokens 2",
        "top-p 0.9 ",
        "seed default",
    ] {
        assert!(shown.contains(field), "{shown}");
    }
    let again = terminal.enter("/retry");
    assert!(
        again.contains("[2 tokens") && again.contains("word"),
        "{again}"
    );
    terminal.enter("/set max-tokens");
    assert!(terminal.enter("/retry").contains("word129"));
    terminal.leave("\x04");
}
