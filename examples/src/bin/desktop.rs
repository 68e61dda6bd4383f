//! A notes assistant, with a terminal for its window: `desktop MODEL`.
//!
//! While it answers, `y` or `n` decides a call, and any other line stops it.

use std::io::Write;

use llama_hip::{ChatOptions, Engine, EngineOptions, Event, ModelOptions, ToolCall};
use tokio::io::{AsyncBufReadExt, BufReader, stdin};
use tokio::sync::{mpsc, oneshot};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Note {
    text: String,
}

fn add_note(Note { text }: Note) -> std::io::Result<&'static str> {
    let mut options = std::fs::File::options();
    writeln!(
        options.create(true).append(true).open("notes.txt")?,
        "{text}"
    )?;
    Ok("Saved")
}

fn show(event: Event) {
    match event {
        Event::Prefill { done, total, .. } if done < total => println!("[read {done} of {total}]"),
        Event::Reasoning(text) | Event::Text(text) => print!("{text}"),
        Event::ToolResult { call, text, .. } => println!("[{}: {text}]", call.name),
        _ => {}
    }
    _ = std::io::stdout().flush();
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    llama_hip::run_if_worker();
    let model = std::env::args_os().nth(1).ok_or("usage: desktop MODEL")?;
    let options = EngineOptions::new().parallel(1).worker(true);
    let engine = Engine::load_async(model, &ModelOptions::new(), &options).await?;

    let (dialogs, mut to_show) = mpsc::unbounded_channel();
    let ask_the_user = move |call: ToolCall| {
        let (button, clicked) = oneshot::channel();
        _ = dialogs.send((call, button));
        async {
            clicked
                .await
                .ok()
                .filter(|&yes| yes)
                .map(drop)
                .ok_or("the user said no".into())
        }
    };
    let options = ChatOptions::new()
        .function("add_note", "Saves a note", add_note)
        .review_calls_async(ask_the_user);
    let conversation = engine.conversation(options);
    conversation.set_system("You keep the user's notes.");

    let mut input = BufReader::new(stdin()).lines();
    loop {
        println!("[ready; worker {}]", engine.worker_id().unwrap_or(0));
        let Some(question) = input.next_line().await? else {
            return Ok(());
        };
        let (mut response, mut dialog) = (conversation.run_streaming(question)?, None);
        let stop = response.cancel_handle();
        loop {
            tokio::select! {
                event = response.next_event() => match event {
                    Some(Ok(event)) => show(event),
                    // Also if the GPU's driver has crashed. The next question starts a new worker.
                    Some(Err(error)) => println!("\n[failed: {}]", error.message()),
                    None => break println!(),
                },
                Some((call, button)) = to_show.recv() => {
                    println!("\n[allow {} {}?]", call.name, call.arguments);
                    dialog = Some(button);
                }
                line = input.next_line() => match (line?.as_deref(), dialog.take()) {
                    (Some(key @ ("y" | "n")), Some(button)) => _ = button.send(key == "y"),
                    (Some(_), _) => stop.cancel(),
                    (None, _) => return Ok(()),
                },
            }
        }
    }
}
