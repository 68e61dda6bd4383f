//! A conversation on standard input: `chat MODEL`.

use std::io::Write;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let source = std::env::args_os().nth(1).ok_or("usage: chat MODEL")?;
    let mut chat = llama_hip::Model::load(source)?.chat()?;
    for line in std::io::stdin().lines() {
        for piece in chat.send(&line?)? {
            print!("{}", piece?);
            std::io::stdout().flush()?;
        }
        println!();
    }
    Ok(())
}
