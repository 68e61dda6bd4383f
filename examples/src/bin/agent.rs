//! Answers a question about the files in this folder, with two tools: `agent MODEL QUESTION`.

use std::{fs, io};

use llama_hip::{ChatOptions, GenerateOptions, Model, ToolCall};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct List {}

#[derive(Deserialize, JsonSchema)]
struct Read {
    /// A name that `list` gave.
    name: String,
}

fn list(_: List) -> io::Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
    fs::read_dir(".")?.map(name).collect()
}

fn read(Read { name }: Read) -> io::Result<String> {
    // The model chooses the name, so it must not lead anywhere else.
    if !list(List {})?.contains(&name) {
        return Err(io::ErrorKind::NotFound.into());
    }
    fs::read_to_string(name)
}

fn review(call: &ToolCall) -> Result<(), String> {
    eprintln!("{} {}", call.name, call.arguments);
    match call.arguments.contains(".env") {
        true => Err("that file is private".into()),
        false => Ok(()),
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, question] = &arguments[..] else {
        return Err("usage: agent MODEL QUESTION".into());
    };
    let options = ChatOptions::new()
        .generate(GenerateOptions::new().temperature(0.0))
        .function("list", "Lists the files", list)
        .function("read", "Gives a file's text", read)
        .review_calls(review);
    println!(
        "{}",
        Model::load(model)?.chat_with(options)?.run(question)?.text
    );
    Ok(())
}
