//! Responses that the server keeps, for later requests to name.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};
use tests::Synthetic;

use super::super::server::{Server, eventually};
use super::{RESPONSES, call, plain_server, serve, shown};

fn path(response: &Value) -> String {
    format!("{RESPONSES}/{}", response["id"].as_str().unwrap())
}

fn following(response: &Value, input: Value) -> Value {
    json!({"previous_response_id": response["id"], "input": input})
}

fn referring(item: &Value) -> Value {
    json!({"input": [{"role": "user", "content": "Hi"}, {"type": "item_reference", "id": item["id"]}]})
}

#[track_caller]
fn assert_is_gone(server: &Server, response: &Value) {
    let refused = server.post(RESPONSES, &following(response, json!("More")));
    refused.is_refused(400, "was not found");
    assert!(refused.body.contains("previous_response_not_found"));
    let referred = server.post(RESPONSES, &referring(&response["output"][0]));
    referred.is_refused(404, "`input[1]`");
    server.get(&path(response)).is_refused(404, "was not found");
}

#[test]
fn a_request_goes_on_from_earlier_responses_and_their_items() {
    let script = Synthetic::saying(call("find", "{}")).after("Found", "Here it is.");
    let server = serve(script, &[]);
    let tools = json!([{"type": "function", "name": "find"}]);
    let first = json!({"input": "Look", "instructions": "Only for now.", "tools": tools});
    let first = server.post(RESPONSES, &first).json();
    let result = json!({"type": "function_call_output", "call_id": first["output"][0]["call_id"], "output": "Found"});
    let mut second = following(&first, json!([result]));
    second["stream"] = true.into();
    let second = server.post(RESPONSES, &second).events().pop().unwrap()["response"].take();
    assert_eq!(
        (&second["previous_response_id"], &second["store"]),
        (&first["id"], &json!(true))
    );
    assert_eq!(server.get(&path(&second)).json(), second);

    let whole = [
        "user: Look",
        "assistant: find{}",
        "tool: Found",
        "assistant: Here it is.",
        "user: Thanks",
    ];
    assert_eq!(
        shown(&server, RESPONSES, &following(&second, json!("Thanks"))),
        whole
    );
    // As Vercel's AI SDK sends it. A reference may also leave its type out.
    let input = json!([
        {"role": "user", "content": "Look"},
        {"type": "item_reference", "id": first["output"][0]["id"]},
        result,
        {"id": second["output"][0]["id"]},
        {"role": "user", "content": "Thanks"},
    ]);
    assert_eq!(shown(&server, RESPONSES, &json!({"input": input})), whole);
}

#[test]
fn nothing_is_kept_against_the_clients_wish_or_under_an_id_that_can_be_guessed() {
    let server = plain_server();
    let ask = |store| {
        server
            .post(RESPONSES, &json!({"input": "Hi", "store": store}))
            .json()
    };
    let unkept = ask(false);
    assert_eq!(unkept["store"], false);
    assert_is_gone(&server, &unkept);

    let (first, second) = (ask(true), ask(true));
    let digits = |response: &Value| response["id"].as_str().unwrap()["resp_".len()..].to_owned();
    let (one, other) = (digits(&first), digits(&second));
    // Random digits agree in 2 of 32 places, and those of a clock or a counter in most.
    let shared = one
        .chars()
        .zip(other.chars())
        .filter(|(a, b)| a == b)
        .count();
    assert!(one.len() == 32 && shared < 16, "{one} {other}");
    assert_eq!(
        server.send("DELETE", &path(&first), &[], b"").json()["deleted"],
        true
    );
    assert_is_gone(&server, &first);
    server.get(&path(&second)).json();
}

#[test]
fn the_items_of_a_stream_that_its_client_stopped_can_be_referred_to() {
    let server = Server::tireless(&[]);
    let socket = server.begin_at(
        RESPONSES,
        &json!({"input": "Hi", "stream": true, "ignore_eos": true}),
    );
    let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
    let delta = lines.find(|line| line.starts_with("data: ") && line.contains("output_text.delta"));
    let delta: Value = serde_json::from_str(&delta.unwrap()["data: ".len()..]).unwrap();
    drop(lines);
    let mut request = referring(&json!({"id": delta["item_id"]}));
    request["max_output_tokens"] = 1.into();
    eventually(|| (server.post(RESPONSES, &request).status == 200).then_some(()));
}

#[test]
fn the_store_and_what_one_request_takes_from_it_are_bounded() {
    let server = plain_server();
    // A field that the model is not shown, so that any context will do.
    let large = json!([{"role": "user", "content": "Hi", "data": "x".repeat(17 << 20)}]);
    let ask = |request: Value| server.post(RESPONSES, &request).json();
    let [unused, used] = ["A", "B"].map(|input| ask(json!({"input": input})));
    let first = ask(json!({"input": large}));
    let second = ask(following(&first, large.clone()));
    let third = server.post(RESPONSES, &following(&second, json!("More")));
    third.is_refused(400, "larger than 32 MiB");
    ask(following(&used, large.clone()));
    ask(json!({"input": large}));
    assert_is_gone(&server, &unused);
    server.get(&path(&used)).json();

    let wordy = json!([{"role": "user", "content": "Hi", "note": "x ".repeat(3 << 19)}]);
    let first = ask(json!({"input": wordy}));
    let second = ask(following(&first, wordy));
    let third = server.post(RESPONSES, &following(&second, json!("More")));
    third.is_refused(413, "`previous_response_id`");
}
