//! Reads facts out of a text into a Rust type: `extract MODEL TEXT`.

use llama_hip::{ChatOptions, GenerateOptions, Model};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Person {
    #[schemars(length(max = 40))]
    name: String,
    age: u8,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, text] = &arguments[..] else {
        return Err("usage: extract MODEL TEXT".into());
    };
    let options = ChatOptions::new().generate(GenerateOptions::new().temperature(0.0));
    let mut chat = Model::load(model)?.chat_with(options)?;
    let Person { name, age } =
        chat.ask(format!("{text}\nGive the person's name and age as JSON."))?;
    println!("{name} is {age}");
    Ok(())
}
