//! The scripted model, on which other tests rely.

use llama_hip::{ChatOptions, FinishReason, GenerateOptions, Message, Picture};
use tests::{Finished, Seeing, Synthetic, drawn};

use crate::support::{load, on_cpu};

#[test]
fn a_scripted_model_says_its_text_at_any_temperature() {
    let text = "显卡 🦙 la la la la la<think>a<think>a<think>a</think>\n<|mark|>\n<|mark|>\nla la";
    let model = load(&Synthetic::saying(text));
    let options = GenerateOptions::new().temperature(2.0).max_tokens(100);
    let output = model.complete("Go on", &options).output();
    assert_eq!(
        (output.text.as_str(), output.finish_reason),
        (text, FinishReason::Stop)
    );
    assert!(output.tokens.len() > 10);
}

#[test]
fn the_last_listed_cue_in_the_prompt_selects_the_reply() {
    let script = Synthetic::saying("The first.")
        .after("Apple", "The second.")
        .after("Pear", "The third.");
    let mut chat = load(&script).chat().unwrap();
    for (question, answer) in [
        ("Hi", "The first."),
        ("Hi again", "The first."),
        ("An Apple?", "The second."),
        ("A Pear, or an Apple?", "The third."),
    ] {
        assert_eq!(chat.send(question).output().text, answer);
    }
}

#[test]
fn a_scripted_model_keeps_to_its_script_after_a_picture() {
    let seeing = Seeing::at_once(Synthetic::saying("A cat.").after("Colour", "Black."));
    let folder = tempfile::tempdir().unwrap();
    let [model, projector] = ["model.gguf", "mmproj.gguf"].map(|name| folder.path().join(name));
    seeing.model.write(&model).unwrap();
    seeing.projector.write(&projector).unwrap();
    let model = on_cpu().mmap(false).projector(projector).load(model);
    let mut chat = model.unwrap().chat_with(ChatOptions::new()).unwrap();
    let picture = Picture::from_bytes(drawn(32, 32, |x, y| [x as u8, y as u8, 0])).unwrap();
    chat.push(Message::user("What is this?").picture(picture));
    assert_eq!(chat.reply().output().text, "A cat.");
    assert_eq!(chat.send("Colour?").output().text, "Black.");
}
