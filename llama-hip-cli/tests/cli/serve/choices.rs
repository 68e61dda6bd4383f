//! `n`, `logit_bias` and `suffix`.

use serde_json::{Value, json};
use tests::Synthetic;

use super::server::{COMPLETIONS, Server};

fn texts(answer: &Value) -> Vec<&str> {
    answer["choices"]
        .as_array()
        .unwrap()
        .iter()
        .map(|choice| choice["text"].as_str().unwrap())
        .collect()
}

#[test]
fn copies_differ_repeat_with_a_seed_and_count_their_prompt_once() {
    let server = Server::tiny(
        Synthetic::llama(),
        &["--parallel=1", "-n8", "--ignore-eos", "--seed=1"],
    );
    let ask = |prompt: Value, copies: usize| {
        server
            .post(
                COMPLETIONS,
                &json!({"prompt": prompt, "n": copies, "seed": 7, "temperature": 5}),
            )
            .json()
    };
    let (one, many) = (ask(json!(["cat", "dog"]), 1), ask(json!(["cat", "dog"]), 3));
    assert_eq!([texts(&many)[0], texts(&many)[3]], texts(&one)[..]);
    assert_ne!(texts(&many)[0], texts(&many)[1]);
    assert_eq!(
        many["usage"]["prompt_tokens"],
        one["usage"]["prompt_tokens"]
    );
    assert_eq!(many["usage"]["completion_tokens"], 48);

    // The seed of the server's flag.
    let streamed = server
        .post(
            COMPLETIONS,
            &json!({"prompt": "cat", "n": 2, "temperature": 5, "stream": true}),
        )
        .chunks();
    let [first, second] = [0, 1].map(|index| {
        let own = streamed
            .iter()
            .map(|chunk| &chunk["choices"][0])
            .filter(|choice| choice["index"] == index);
        String::from_iter(own.map(|choice| choice["text"].as_str().unwrap()))
    });
    assert!(first != second && !second.is_empty());
}

#[test]
fn a_bias_forces_or_bans_a_token() {
    let model = Synthetic::llama();
    let [cat, dog] = ["cat", "dog"].map(|word| {
        model
            .tokens()
            .iter()
            .position(|token| token == word)
            .unwrap()
    });
    let server = Server::tiny(model, &["-n2"]);
    let text = |bias: Value| {
        server
            .post(COMPLETIONS, &json!({"prompt": "hi", "logit_bias": bias}))
            .json()["choices"][0]["text"]
            .take()
    };
    assert_eq!(
        text(json!({cat.to_string(): 100, dog.to_string(): 50})),
        "catcat"
    );
    assert_eq!(text(json!([[cat, false], [dog, 50]])), "dogdog");
}

#[test]
fn a_suffix_goes_between_the_models_own_tokens() {
    let model = Synthetic::llama();
    let id = |word| {
        model
            .tokens()
            .iter()
            .position(|token| token == word)
            .unwrap() as u32
    };
    let tokens = [
        "<tool_call>",
        "cat",
        "</tool_call>",
        "dog",
        "<tool_response>",
    ]
    .map(id);
    let keys = [("pre", tokens[0]), ("suf", tokens[2]), ("mid", tokens[4])];
    let model = keys.iter().fold(model.clone(), |model, &(part, token)| {
        model.set(&format!("tokenizer.ggml.fim_{part}_token_id"), token)
    });
    let server = Server::tiny(model, &["-n8", "--ignore-eos"]);
    let expected = server.post(COMPLETIONS, &json!({"prompt": tokens})).json();
    let mut request = json!({"prompt": "cat", "suffix": "dog", "stream": false});
    assert_eq!(
        texts(&server.post(COMPLETIONS, &request).json()),
        texts(&expected)
    );
    assert_eq!(
        server.post("/api/generate", &request).json()["response"],
        texts(&expected)[0]
    );
    request["prompt"] = json!(["a", "b"]);
    server
        .post(COMPLETIONS, &request)
        .is_refused(400, "one prompt");
}

#[test]
fn a_raw_prompt_is_markup_after_one_opening_token() {
    let model = Synthetic::sentencepiece_llama().file();
    let server = Server::start(&model, &["-n1"]);
    let count = |prompt: &str| {
        let request = json!({"prompt": prompt, "raw": true, "stream": false});
        server.post("/api/generate", &request).json()["prompt_eval_count"].take()
    };
    assert_eq!(["</s>", "<s></s>"].map(count), [2, 2]);
}
