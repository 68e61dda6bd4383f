//! Answers a question about a picture: `describe MODEL PICTURE QUESTION`.

use llama_hip::{ChatOptions, GenerateOptions, Message, Model, Picture};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [model, picture, question] = &arguments[..] else {
        return Err("usage: describe MODEL PICTURE QUESTION".into());
    };
    let message = Message::user("")
        .picture(Picture::open(picture)?)
        .text(question);
    let options = ChatOptions::new().generate(GenerateOptions::new().temperature(0.0));
    let mut chat = Model::load(model)?.chat_with(options)?;
    chat.push(message);
    println!("{}", chat.reply()?.finish()?.text);
    Ok(())
}
