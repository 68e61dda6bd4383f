//! The chat, typed into a pseudo-terminal.

use std::path::Path;
use std::process::Stdio;

use rexpect::process::wait::WaitStatus;
use rexpect::session::{PtySession, spawn_command};
use tests::{Seeing, Synthetic, drawn};

use crate::command::{file, greedy};

struct Terminal(PtySession);

impl Terminal {
    fn open(model: &Path, flags: &[&str]) -> Self {
        let mut command = greedy("run", model);
        command.args(flags).env("TERM", "xterm");
        command.env("HOME", model.parent().unwrap());
        command
            .stdin(Stdio::inherit())
            .stdout(Stdio::inherit())
            .stderr(Stdio::inherit());
        let mut terminal = Self(spawn_command(command, Some(60_000)).unwrap());
        terminal.await_prompt();
        terminal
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
