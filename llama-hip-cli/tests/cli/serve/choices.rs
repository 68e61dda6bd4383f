//! `n`, `logit_bias`, `samplers`, `suffix`, and control tokens in completions.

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
    assert_eq!(text(json!({"dog": 100})), "dogdog");
    assert_eq!(
        text(json!([["cat", 90], [cat, 90], ["dog", false], [dog, 100]])),
        "catcat"
    );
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
    let infill = json!({"input_prefix": "c", "prompt": "at", "input_suffix": "dog"});
    assert_eq!(
        server.post("/infill", &infill).json()["content"],
        texts(&expected)[0]
    );
    request["prompt"] = json!(["a", "b"]);
    server
        .post(COMPLETIONS, &request)
        .is_refused(400, "one prompt");
}

#[test]
fn a_completions_prompt_is_markup_after_one_opening_token() {
    let model = Synthetic::sentencepiece_llama().file();
    let server = Server::start(&model, &["-n1"]);
    for (path, count) in [
        ("/api/generate", "/prompt_eval_count"),
        (COMPLETIONS, "/usage/prompt_tokens"),
        ("/completion", "/tokens_evaluated"),
    ] {
        for prompt in ["</s>", "<s></s>"] {
            let request = json!({"prompt": prompt, "raw": true, "stream": false});
            assert_eq!(
                server.post(path, &request).json().pointer(count).unwrap(),
                2,
                "{path}"
            );
        }
    }
    for (prompt, count) in [(json!(["</s>", 2]), 3), (json!([2, "</s>"]), 2)] {
        let answer = server
            .post("/completion", &json!({"prompt": prompt}))
            .json();
        assert_eq!(answer["tokens_evaluated"], count);
    }
    let long = json!({"prompt": [2, "e".repeat(65 << 10)]});
    server.post("/completion", &long).is_refused(400, "64 KiB");
}

#[test]
fn a_control_token_stops_a_reply_or_shows_in_it_when_that_is_asked() {
    let (model, spelling) = (Synthetic::llama(), "<|im_start|>");
    let token = model.tokens().iter().position(|token| token == spelling);
    let server = Server::tiny(model, &["-n2"]);
    let choice = |field: &str, value: Value| {
        let request = json!({"prompt": "hi", "logit_bias": [[token, 100]], field: value});
        let choice = server.post(COMPLETIONS, &request).json()["choices"][0].take();
        json!([choice["text"], choice["finish_reason"]])
    };
    assert_eq!(choice("stop", json!(null)), json!(["", "length"]));
    assert_eq!(choice("stop", json!(spelling)), json!(["", "stop"]));
    assert_eq!(
        choice("stop_token_ids", json!([token])),
        json!(["", "stop"])
    );
    assert_eq!(
        choice("skip_special_tokens", json!(false)),
        json!([spelling.repeat(2), "length"])
    );
}

#[test]
fn a_list_of_samplers_turns_the_others_off_and_cannot_reorder_them() {
    let server = Server::tiny(Synthetic::llama(), &["-n8", "--ignore-eos", "--seed=1"]);
    let ask = |top_k: usize, samplers: Value| {
        let request =
            json!({"prompt": "hi", "temperature": 5, "top_k": top_k, "samplers": samplers});
        server.post(COMPLETIONS, &request)
    };
    let choices = |top_k, samplers| ask(top_k, samplers).json()["choices"].take();
    let (greedy, free) = (choices(1, json!(null)), choices(0, json!(null)));
    assert_ne!(greedy, free);
    let usual = json!([
        "penalties",
        "dry",
        "top_k",
        "typ_p",
        "top_p",
        "min_p",
        "xtc",
        "temperature"
    ]);
    for all in [
        usual,
        json!("edkypmxt"),
        json!("top_k;top_p;min_p;temperature"),
    ] {
        assert_eq!(choices(1, all), greedy);
    }
    assert_eq!(choices(1, json!(["top_p", "min_p", "temperature"])), free);
    ask(1, json!(["temperature", "top_k"])).is_refused(400, "order");
}
