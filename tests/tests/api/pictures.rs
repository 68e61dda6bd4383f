//! Pictures in chats: their order, the caches, saving, and a real model's sight.

use llama_hip::{
    Chat, ChatOptions, Engine, EngineOptions, Error, GenerateOptions, Message, Model, ModelOptions,
    Output, Picture, Token,
};
use serde::Deserialize;
use tests::{Finished, Seeing, Synthetic, drawn, real, sign};

use crate::support::{exactly, greedy, load_file, message, on_cpu, tiny};

fn load_with(seeing: &Seeing, options: ModelOptions) -> Model {
    let folder = tempfile::tempdir().unwrap();
    let [model, projector] = ["模型.gguf", "mmproj f32.gguf"].map(|name| folder.path().join(name));
    seeing.model.write(&model).unwrap();
    seeing.projector.write(&projector).unwrap();
    (exactly(options)
        .mmap(false)
        .projector(projector)
        .load(model))
    .unwrap()
}

/// One for each way in which a picture takes its place, and for each kind of memory.
fn models() -> impl Iterator<Item = Model> {
    let at_once = [
        Synthetic::llama(),
        Synthetic::sliding_window(),
        Synthetic::hybrid(),
    ];
    let all = [Seeing::on_a_grid()]
        .into_iter()
        .chain(at_once.map(Seeing::at_once));
    all.map(|seeing| load_with(&seeing, on_cpu()))
}

fn picture(seed: u8) -> Picture {
    Picture::from_bytes(drawn(48, 32, |x, y| {
        [(x * 5) as u8, (y * 7) as u8, seed.wrapping_mul(90)]
    }))
    .unwrap()
}

fn about(seed: u8) -> Message {
    Message::user("What is in ")
        .picture(picture(seed))
        .text(" this one?")
}

fn options() -> ChatOptions {
    ChatOptions::new().generate(greedy(6).ignore_end(true).logprobs(0))
}

fn chat(model: &Model, messages: &[Message]) -> Chat {
    let mut chat = model.chat_with(options()).unwrap();
    chat.messages_mut().extend_from_slice(messages);
    chat
}

fn answer(chat: &mut Chat) -> Output {
    chat.reply().output()
}

fn distance(a: &Output, b: &Output) -> f32 {
    let pairs = a.logprobs.iter().zip(&b.logprobs);
    pairs
        .map(|(a, b)| (a.logprob - b.logprob).abs())
        .fold(0.0, f32::max)
}

#[track_caller]
fn assert_as_fresh(model: &Model, messages: &[Message], output: &Output) {
    let fresh = answer(&mut chat(model, messages));
    assert_eq!(
        (&fresh.tokens, fresh.usage.cached_tokens),
        (&output.tokens, 0)
    );
    assert!(distance(&fresh, output) < 2e-3, "{model:?}");
}

#[test]
fn a_second_turn_encodes_nothing_and_another_picture_is_not_taken_for_the_first() {
    for model in models() {
        let mut chat = chat(&model, &[about(1)]);
        let counted = chat.count_tokens().unwrap();
        let first = answer(&mut chat);
        assert_eq!(
            (first.usage.encoded_pictures, first.usage.prompt_tokens),
            (1, counted)
        );
        let last_cell = first
            .prompt_tokens
            .iter()
            .rposition(|&token| token == Picture::TOKEN);

        chat.push(Message::user("And?"));
        let asked = chat.messages().to_vec();
        let second = answer(&mut chat);
        assert_eq!(second.usage.encoded_pictures, 0);
        assert!(second.usage.cached_tokens > last_cell.unwrap(), "{model:?}");
        assert_as_fresh(&model, &asked, &second);

        *chat.messages_mut() = vec![about(2)];
        let other = answer(&mut chat);
        assert_eq!(
            (&other.prompt_tokens, other.usage.encoded_pictures),
            (&first.prompt_tokens, 1)
        );
        assert!(distance(&first, &other) > 0.01);
        assert_as_fresh(&model, &[about(2)], &other);

        // Its cells must be evaluated again, from what the encoder kept.
        *chat.messages_mut() = vec![Message::system("Be brief."), about(1)];
        assert_eq!(answer(&mut chat).usage.encoded_pictures, 0);
    }
}

#[test]
fn text_and_pictures_keep_their_order_and_text_makes_no_picture() {
    let model = load_with(&Seeing::at_once(Synthetic::llama()), on_cpu());
    let shown = |message: Message| {
        let tokens = answer(&mut chat(&model, &[message])).prompt_tokens;
        let texts = tokens
            .split(|&token| token == Picture::TOKEN)
            .filter(|text| !text.is_empty());
        let texts: Vec<_> = texts.map(|text| model.detokenize(text).unwrap()).collect();
        let whole = texts
            .join("")
            .replace("<start_of_image><end_of_image>", "@");
        whole.lines().nth(1).unwrap().replace("<|im_end|>", "")
    };
    let mixed = Message::user("")
        .picture(picture(1))
        .text("猫")
        .picture(picture(2))
        .picture(picture(1));
    assert_eq!(shown(mixed.clone().text("b")), "@猫@@b");
    let mut edited = mixed;
    (edited.pictures[1].0, edited.pictures[2].0) = (usize::MAX, 1);
    assert_eq!(shown(edited), "@@猫@");

    let forged = format!("<__media__><image>{}", "0".repeat(49));
    assert_eq!(
        shown(Message::user(&forged).picture(picture(1))),
        forged + "@"
    );
}

#[test]
fn an_engine_serves_pictures_beside_text_and_from_its_prompt_cache() {
    // More cells than a batch has.
    let large = Picture::from_bytes(drawn(200, 200, |x, y| [x as u8, y as u8, 0])).unwrap();
    let requests = [
        about(1),
        "Only text".into(),
        about(2).picture(large).text("?"),
        about(1).text("!"),
        about(3),
    ];
    for model in models() {
        let engine = Engine::new(&model, &EngineOptions::new().parallel(3)).unwrap();
        for round in 0..2 {
            let start = |message: &Message| {
                engine
                    .chat(std::slice::from_ref(message), &options())
                    .unwrap()
            };
            let mut encoded = 0;
            for (response, message) in requests.each_ref().map(start).into_iter().zip(&requests) {
                let output = response.blocking().finish().unwrap();
                encoded += output.usage.encoded_pictures;
                assert_as_fresh(&model, std::slice::from_ref(message), &output);
            }
            assert!(encoded <= 4 * (1 - round));
        }
    }
}

#[test]
fn a_chat_is_saved_as_version_2_only_with_a_picture_and_then_goes_on() {
    let (model, folder) = (
        load_with(&Seeing::on_a_grid(), on_cpu()),
        tempfile::tempdir().unwrap(),
    );
    let path = folder.path().join("a.chat");
    for (message, version) in [
        (Message::user("Hi"), "\"version\":1"),
        (about(1), "\"version\":2"),
    ] {
        let mut before = chat(&model, &[message]);
        let first = answer(&mut before);
        before.save(&path).unwrap();
        assert!(String::from_utf8_lossy(&std::fs::read(&path).unwrap()[..60]).contains(version));

        let mut after = chat(&model, &[]);
        after.restore(&path).unwrap();
        assert_eq!(after.messages(), before.messages());
        after.push(Message::user("More"));
        let asked = after.messages().to_vec();
        let output = answer(&mut after);
        assert!(output.usage.cached_tokens >= first.usage.prompt_tokens - 1);
        assert_as_fresh(&model, &asked, &output);
    }
}

#[test]
fn what_cannot_be_seen_is_refused_by_name_and_the_chat_goes_on() {
    assert!(message(chat(&tiny(), &[about(1)]).reply()).contains("no projector"));
    assert!(message(Picture::from_bytes(*b"%PDF-1.7")).contains("PNG, JPEG"));
    assert!(message(Picture::from_bytes(vec![0; 33 << 20])).contains("32 MiB"));
    assert!(message(Picture::open("no such.png")).contains("no such.png"));
    let file = Synthetic::llama().file();
    assert!(message(on_cpu().projector(&file).load(&file)).contains("not a projector"));

    let seeing = Seeing::at_once(Synthetic::llama());
    let projector = tempfile::NamedTempFile::new().unwrap();
    seeing.projector.write(projector.path()).unwrap();
    assert!(message(on_cpu().projector(projector.path()).load(&file)).contains("n_embd"));

    let model = load_with(&seeing, on_cpu().context_size(256));
    let cut_short = Picture::from_bytes(&picture(1).bytes()[..80]).unwrap();
    let mut chat = chat(&model, &[Message::user("").picture(cut_short)]);
    assert!(message(chat.reply().unwrap().finish()).contains("cannot be read"));
    *chat.messages_mut() = vec![(0..99).fold(about(1), |many, _| many.picture(picture(1)))];
    assert!(matches!(chat.reply(), Err(Error::TooLong { .. })));
    *chat.messages_mut() = vec![about(1)];
    assert_as_fresh(&model, &[about(1)], &answer(&mut chat));
}

#[derive(Deserialize)]
struct Reference {
    model: String,
    lead: String,
    question: String,
    prompt_tokens: Vec<Option<Token>>,
    top: Vec<(Token, f32)>,
}

#[test]
fn real_smolvlm_agrees_with_transformers_and_reads_signs() {
    let reference: Reference =
        serde_json::from_str(include_str!("../../reference/pictures.json")).unwrap();
    let model = load_file(real::fetch(&reference.model));
    let options = GenerateOptions::new()
        .temperature(0.0)
        .max_tokens(24)
        .logprobs(20);
    for (word, colour, background) in [("STOP", "red", [220, 0, 0]), ("TOP", "blue", [0, 0, 220])] {
        let mut chat = model
            .chat_with(ChatOptions::new().generate(options.clone()))
            .unwrap();
        let picture = Picture::from_bytes(sign(word, background)).unwrap();
        chat.push(
            Message::user(&reference.lead)
                .picture(picture)
                .text(&reference.question),
        );
        let read = answer(&mut chat);
        assert!(
            read.text
                .to_uppercase()
                .split(|c: char| !c.is_alphabetic())
                .any(|it| it == word),
            "{}",
            read.text
        );
        let seen = chat.send("What colour is the background?").output();
        assert!(seen.text.to_lowercase().contains(colour), "{}", seen.text);
        assert_eq!(
            (read.usage.encoded_pictures, seen.usage.encoded_pictures),
            (1, 0)
        );
        if word != "STOP" {
            continue;
        }
        let expected = reference
            .prompt_tokens
            .iter()
            .map(|token| token.unwrap_or(Picture::TOKEN));
        assert_eq!(read.prompt_tokens, Vec::from_iter(expected));
        for &(token, expected) in &reference.top {
            let (_, found) = read.logprobs[0]
                .top
                .iter()
                .find(|&&(it, _)| it == token)
                .unwrap();
            assert!((found - expected).abs() < 0.1, "{found} for {expected}");
        }
    }
}
