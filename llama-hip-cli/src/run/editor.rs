//! Reads a message from the terminal.

use rustyline::history::DefaultHistory;
use rustyline::{Behavior, Cmd, Config, DefaultEditor, KeyCode, KeyEvent, Modifiers};

const QUOTES: &str = "\"\"\"";

pub enum Typed {
    /// It may be a command.
    Line(String),
    /// What stood between triple quotes.
    Quoted(String),
}

pub fn read(history: &mut DefaultHistory) -> rustyline::Result<Typed> {
    let line = read_line("> ", history)?;
    let Some(mut text) = line.strip_prefix(QUOTES).map(str::to_owned) else {
        return Ok(Typed::Line(line));
    };
    loop {
        if let Some(inside) = text.trim_end().strip_suffix(QUOTES) {
            return Ok(Typed::Quoted(inside.trim_matches('\n').to_owned()));
        }
        text = format!("{text}\n{}", read_line(". ", history)?);
    }
}

/// An editor takes SIGINT over for as long as it lives, so none may be alive during an answer.
fn read_line(prompt: &str, history: &mut DefaultHistory) -> rustyline::Result<String> {
    // The prompt and the echo stay out of a redirected standard output.
    let config = Config::builder().behavior(Behavior::PreferTerm);
    let config = config.auto_add_history(true).build();
    let mut editor = DefaultEditor::with_history(config, std::mem::take(history))?;
    editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
    let line = editor.readline(prompt);
    *history = std::mem::take(editor.history_mut());
    line
}
