//! Requests as the clients of OpenAI, llama-server and vLLM send them.

use serde_json::{Value, json};
use tests::{Synthetic, TOOL_TEMPLATE, smollm2};

use super::server::{CHAT, COMPLETIONS, EMBEDDINGS, Server};
use crate::command::file;

fn request(more: Value) -> Value {
    let mut request = json!({"messages": [{"role": "user", "content": "hi"}], "prompt": "hi"});
    let fields = request.as_object_mut().unwrap();
    fields.extend(more.as_object().unwrap().clone());
    request
}

fn choice(server: &Server, path: &str, more: Value) -> Value {
    server.post(path, &request(more)).json()["choices"][0].take()
}

#[test]
fn what_asks_for_nothing_changes_nothing() {
    let server = Server::tiny(Synthetic::llama(), &["-n6", "--ignore-eos"]);
    let unset = json!({
        "max_tokens": -1, "max_completion_tokens": -1, "n_predict": -1, "seed": -1, "top_k": -1,
        "stop": "", "n": 1.0, "logit_bias": [], "grammar": "", "json_schema": {}, "lora": [],
        "typical_p": 1, "mirostat": 0, "mirostat_tau": 5, "top_n_sigma": -1, "dry_multiplier": 0.0,
        "adaptive_target": -0.01, "repetition_penalty": 1, "repeat_penalty": 1.0, "min_keep": 0,
        "repeat_last_n": -1, "structured_outputs": {"json": null, "json_object": false},
        "stop_token_ids": [], "cache_prompt": true, "user": "me", "unheard_of": 7,
    });
    for path in [CHAT, COMPLETIONS] {
        let plain = choice(&server, path, json!({}));
        assert_eq!(choice(&server, path, unset.clone()), plain);
        assert_eq!(choice(&server, path, json!({"stop": ["", ""]})), plain);
    }
}

#[test]
fn other_servers_names_for_sampling_are_honoured() {
    let server = Server::tiny(Synthetic::llama(), &["-n12", "--ignore-eos"]);
    let answer = |more| choice(&server, COMPLETIONS, more);
    let penalised = answer(json!({"repeat_penalty": 0.01}));
    assert_ne!(penalised, answer(json!({})));
    for (ours, vllms) in [(json!(null), 0.01), (json!(1), 0.01), (json!(0.01), 1.0)] {
        let both = json!({"repeat_penalty": ours, "repetition_penalty": vllms});
        assert_eq!(answer(both), penalised);
    }
    assert_eq!(
        answer(json!({"repeat_penalty": 0.01, "repeat_last_n": 0})),
        answer(json!({}))
    );
    for name in ["n_predict", "max_completion_tokens"] {
        assert_eq!(answer(json!({name: 3.0})), answer(json!({"max_tokens": 3})));
    }
    let may_end = json!({"guided_regex": "a+", "max_tokens": 300, "temperature": 100, "top_k": 0, "min_p": 0, "top_p": 1, "seed": 1});
    let mut may_end = request(may_end);
    for (ignores, reason) in [(json!(null), "length"), (json!(false), "stop")] {
        may_end["ignore_eos"] = ignores;
        assert_eq!(answer(may_end.clone())["finish_reason"], reason);
    }
    let logprobs = choice(&server, CHAT, json!({"top_logprobs": 2}))["logprobs"].take();
    assert!(logprobs["content"][0]["top_logprobs"][1].is_object());
}

#[test]
fn each_way_to_ask_for_a_form_is_honoured() {
    let server = Server::tiny(Synthetic::llama(), &["-n20"]);
    let (schema, grammar) = (json!({"const": [7]}), r#"root ::= "[7]""#);
    let format = |format| json!({"response_format": format});
    for more in [
        json!({"grammar": grammar}),
        json!({"guided_grammar": grammar}),
        json!({"json_schema": schema}),
        json!({"guided_json": schema.to_string()}),
        json!({"guided_regex": r"\[7\]"}),
        json!({"guided_choice": ["[7]"]}),
        json!({"structured_outputs": {"json": schema}}),
        json!({"structured_outputs": {"choice": ["[7]"]}}),
        json!({"structured_outputs": {"regex": r"\[7\]"}}),
        json!({"structured_outputs": {"grammar": grammar}}),
        json!({"json_schema": schema, "guided_json": schema, "response_format": {"type": "json_object"}}),
        format(json!({"type": "json_object", "schema": schema})),
        format(json!({"type": "json_schema", "schema": schema})),
        format(json!({"type": "json_schema", "json_schema": schema})),
    ] {
        let chat = choice(&server, CHAT, more.clone());
        assert_eq!(chat["message"]["content"], "[7]", "{more}");
        assert_eq!(choice(&server, COMPLETIONS, more)["text"], "[7]");
    }
    let text = |more| choice(&server, COMPLETIONS, more)["text"].take();
    let choices = json!(["a.b|c", "猫 \"1\"\n"]);
    let chosen = text(json!({"guided_choice": choices}));
    assert!(choices.as_array().unwrap().contains(&chosen), "{chosen}");
    assert_eq!(
        text(format(
            json!({"type": "json_schema", "json_schema": {"name": "a", "strict": true}})
        )),
        text(format(json!({"type": "json_object"})))
    );
}

#[test]
fn what_would_change_the_answer_and_is_lacking_is_refused() {
    let server = Server::tiny(Synthetic::llama(), &["-n1"]);
    let said =
        |field: &str, value| json!({"messages": [{"role": "user", "content": "hi", field: value}]});
    for (more, cause) in [
        (json!({"mirostat": 2}), "`mirostat`"),
        (json!({"typical_p": 0.5}), "`typical_p`"),
        (json!({"min_tokens": 5}), "`min_tokens`"),
        (json!({"bad_words": ["a"]}), "`bad_words`"),
        (json!({"use_beam_search": true}), "`use_beam_search`"),
        (json!({"stop_token_ids": [100]}), "in `stop`"),
        (json!({"chat_template": "x"}), "`chat_template`"),
        (json!({"add_generation_prompt": false}), "only true"),
        (
            json!({"structured_outputs": {"structural_tag": "x"}}),
            "structural_tag",
        ),
        (json!({"guided_choice": [1]}), "array of strings"),
        (json!({"guided_regex": "a", "grammar": "b"}), "another form"),
        (
            json!({"repeat_penalty": 2, "repetition_penalty": 3}),
            "means the same",
        ),
        (
            json!({"chat_template_kwargs": {"enable_thinking": "maybe"}}),
            "true or false",
        ),
        (said("images", json!(["AAAA"])), "messages[0].images"),
        (said("function_call", json!({"name": "f"})), "tool_calls"),
    ] {
        server.post(CHAT, &request(more)).is_refused(400, cause);
    }
    let tokens = Synthetic::llama().tokens();
    let end = tokens.iter().position(|token| token == "<|im_end|>");
    let answer = choice(&server, CHAT, json!({"stop_token_ids": [end.unwrap()]}));
    assert_eq!(answer, choice(&server, CHAT, json!({})));
}

#[test]
fn an_overflow_has_the_words_that_clients_match() {
    let server = Server::tiny(Synthetic::llama(), &["--ctx=256"]);
    let long = "hello ".repeat(500);
    let long =
        json!({"messages": [{"role": "user", "content": long}], "prompt": long, "input": long});
    for path in [CHAT, COMPLETIONS, EMBEDDINGS] {
        let answer = server.post(path, &long);
        answer.is_refused(400, "This model's maximum context length is 256 tokens");
        assert!(answer.body.contains("context_length_exceeded"));
    }
}

#[test]
fn a_list_of_prompts_gets_a_choice_for_each() {
    let flags = [
        "-n4",
        "--ignore-eos",
        "--parallel=1",
        "--queue=2",
        "--ctx=256",
    ];
    let (server, prompts) = (
        Server::tiny(Synthetic::llama(), &flags),
        ["hello", "the cat", "7"],
    );
    let whole = server.post(COMPLETIONS, &json!({"prompt": prompts})).json();
    let stream =
        json!({"prompt": prompts, "stream": true, "stream_options": {"include_usage": true}});
    let chunks = server.post(COMPLETIONS, &stream).chunks();
    for (index, prompt) in prompts.iter().enumerate() {
        let mut alone = choice(&server, COMPLETIONS, json!({"prompt": prompt}));
        alone["index"] = index.into();
        assert_eq!(whole["choices"][index], alone);
        let pieces = chunks.iter().map(|chunk| &chunk["choices"][0]);
        let pieces = Vec::from_iter(pieces.filter(|piece| piece["index"] == index));
        let text = String::from_iter(pieces.iter().filter_map(|piece| piece["text"].as_str()));
        assert_eq!(text, alone["text"]);
        assert_eq!(pieces.last().unwrap()["finish_reason"], "length");
    }
    for answer in [&whole, chunks.last().unwrap()] {
        assert_eq!(answer["usage"]["completion_tokens"], 12);
    }
    let post = |prompts| server.post(COMPLETIONS, &json!({"prompt": prompts}));
    post(vec!["a"; 4]).is_refused(400, "send up to 3");
    post(vec!["a", &"hello ".repeat(500)]).is_refused(400, "prompt[1]");
}

#[test]
fn a_text_too_long_to_embed_is_named_or_truncated() {
    let input = json!(["cat", "hello ".repeat(500), "dog"]);
    let post = |server: &Server, field: &str, value| {
        server.post(EMBEDDINGS, &json!({"input": input, field: value}))
    };
    let strict = Server::tiny(Synthetic::encoder(), &[]);
    let refused = post(&strict, "truncate", json!(null));
    refused.is_refused(400, "`input[1]`");
    refused.is_refused(400, "--truncate");
    post(&strict, "truncate_prompt_tokens", json!(9)).is_refused(400, "input[1] is longer");

    let lenient = Server::tiny(Synthetic::encoder(), &["--truncate"]);
    let cut = post(&lenient, "truncate", json!(null)).json()["data"].take();
    assert_eq!(cut.as_array().unwrap().len(), 3);
    post(&lenient, "truncate", json!(false)).is_refused(400, "`input[1]`");
    for (field, value) in [
        ("truncate", json!(true)),
        ("truncate", json!("END")),
        ("truncate_prompt_tokens", json!(-1)),
    ] {
        assert_eq!(post(&strict, field, value).json()["data"], cut);
    }
}

#[test]
fn token_ids_are_embedded_as_they_are_unless_they_are_openais() {
    let server = Server::tiny(Synthetic::encoder(), &[]);
    let embed = |input: &_| server.post(EMBEDDINGS, &json!({"input": input}));
    let tokenizing = json!({"content": "a cat", "add_special": true});
    let ids = server.post("/tokenize", &tokenizing).json()["tokens"].take();
    assert_eq!(embed(&ids).json(), embed(&json!("a cat")).json());
    assert_eq!(embed(&json!([ids, [7]])).json()["data"][1]["index"], 1);
    embed(&json!([[7], [1 << 30]])).is_refused(400, "outside the vocabulary");
    embed(&json!([[7], vec![7; 200]])).is_refused(400, "`input[1]`");

    for ids in [json!([9, 8]), json!([[9, 8], [7]])] {
        let (client, body) = (
            ("User-Agent", "OpenAI/Python 3.76.1"),
            json!({"input": ids}),
        );
        let refused = server.send("POST", EMBEDDINGS, &[client], body.to_string().as_bytes());
        refused.is_refused(400, "check_embedding_ctx_length=False");
    }
}

#[test]
fn a_model_made_to_embed_gets_an_engine_only_when_it_must_generate() {
    let announces_engine = |server: &Server| server.start_log.contains("requests at once");
    assert!(announces_engine(&Server::tiny(Synthetic::llama(), &[])));
    let model = Synthetic::llama().set("llama.pooling_type", 3u32);
    let server = Server::tiny(model, &["-n1", "--ignore-eos"]);
    assert!(!announces_engine(&server));
    server.post(EMBEDDINGS, &json!({"input": "cat"})).json();
    assert_eq!(server.send("GET", "/health", &[], b"").status, 200);
    assert_eq!(choice(&server, CHAT, json!({}))["finish_reason"], "length");
}

#[test]
fn a_named_tool_ends_the_reply_and_a_format_leaves_tools_on() {
    let template = file(TOOL_TEMPLATE);
    let server = Server::start(&smollm2(), &["--template", template.to_str().unwrap()]);
    let tool = |name| {
        let parameters = json!({"type": "object", "properties": {"city": {"const": "Oslo"}}, "required": ["city"]});
        json!({"type": "function", "function": {"name": name, "parameters": parameters}})
    };
    let named = json!({"type": "function", "function": {"name": "weather"}});
    let allowed =
        json!({"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [named]}});
    let format =
        json!({"type": "json_schema", "json_schema": {"name": "a", "schema": {"const": [7]}}});
    let ask = |tool_choice: &Value, parallel: bool, format: &Value| {
        let more = json!({
            "tools": [tool("time"), tool("weather")], "tool_choice": tool_choice,
            "parallel_tool_calls": parallel, "response_format": format,
            // Only the end of the call can stop it short of the limit.
            "ignore_eos": true, "max_tokens": 60, "reasoning_effort": "none",
        });
        choice(&server, CHAT, more)
    };
    for answer in [
        ask(&named, true, &Value::Null),
        ask(&allowed, false, &Value::Null),
        ask(&named, true, &format),
    ] {
        assert_eq!(answer["finish_reason"], "tool_calls", "{answer}");
        let calls = answer["message"]["tool_calls"].as_array().unwrap();
        assert_eq!(
            (calls.len(), &calls[0]["function"]["name"]),
            (1, &json!("weather"))
        );
    }
    assert_eq!(
        ask(&json!("none"), true, &format)["message"]["content"],
        "[7]"
    );
}
