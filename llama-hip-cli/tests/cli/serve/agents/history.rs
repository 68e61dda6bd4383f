//! Histories that no template would take as they are, in all four APIs.

use serde_json::{Value, json};
use tests::Synthetic;

use super::super::server::CHAT;
use super::{
    MESSAGES, PDF, RESPONSES, UNSEEN, assert_noted, base64, call, data_url, plain_server, png,
    serve, shown, with,
};

const OLLAMA: &str = "/api/chat";

fn tools(path: &str) -> Value {
    let schema = json!({"type": "object", "properties": {"q": {"type": "string"}}});
    match path {
        RESPONSES => json!([{"type": "function", "name": "find", "parameters": schema}]),
        MESSAGES => json!([{"name": "find", "input_schema": schema}]),
        _ => json!([{"type": "function", "function": {"name": "find", "parameters": schema}}]),
    }
}

/// A question, a call and its result.
fn exchange(path: &str, arguments: &Value, result: Value) -> Value {
    let question = json!({"role": "user", "content": "Look"});
    let (field, call, result) = match path {
        RESPONSES => (
            "input",
            json!({"type": "function_call", "call_id": "1", "name": "find", "arguments": arguments}),
            json!({"type": "function_call_output", "call_id": "1", "output": result}),
        ),
        MESSAGES => (
            "messages",
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "find", "input": arguments}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": result}]}),
        ),
        _ => (
            "messages",
            json!({"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": arguments}}]}),
            json!({"role": "tool", "tool_call_id": "1", "content": result}),
        ),
    };
    json!({field: [question, call, result], "tools": tools(path), "stream": false})
}

#[test]
fn a_call_that_a_limit_cut_off_is_shown_with_its_result() {
    let script = Synthetic::saying(call(
        "find",
        r#"{"q": "cats and dogs, and all other pets"}"#,
    ));
    let server = serve(script.after("Unparsed", "Sorry."), &[]);
    let request = json!({"messages": [{"role": "user", "content": "Look"}], "tools": tools(CHAT), "stream": true, "max_tokens": 16});
    let cut = server.post(CHAT, &request);
    let cut = cut.streamed("/delta/tool_calls/0/function/arguments");
    assert!(cut.contains("cat") && !cut.contains('}'), "{cut}");

    let whole = |path| {
        let more = json!({"tools": tools(path), "input": "Look", "stream": false});
        server.post(path, &with(&request, more)).json()
    };
    let item = &whole(RESPONSES)["output"][0];
    assert_eq!([&item["arguments"], &item["status"]], [&*cut, "incomplete"]);
    assert_eq!(whole(MESSAGES)["content"][0]["input"]["arguments"], cut);

    for (arguments, text) in [(json!(cut), "cat"), (json!([17]), "17")] {
        let request = |path| exchange(path, &arguments, json!("Unparsed"));
        let lines = shown(&server, CHAT, &request(CHAT));
        assert!(
            lines[2].starts_with("assistant: find") && lines[2].contains(text),
            "{lines:?}"
        );
        assert_eq!(lines[3], "tool: Unparsed");
        for path in [RESPONSES, MESSAGES] {
            assert_eq!(shown(&server, path, &request(path)), lines, "{path}");
        }
        let [chat, ollama] = [CHAT, OLLAMA].map(|path| server.post(path, &request(path)).json());
        assert_eq!(ollama["message"]["content"], "Sorry.");
        assert_eq!(ollama["prompt_eval_count"], chat["usage"]["prompt_tokens"]);
    }
}

#[test]
fn a_note_stands_for_a_result_that_the_model_cannot_read() {
    let (server, none) = (plain_server(), json!({}));
    let result =
        |path, part: Value| shown(&server, path, &exchange(path, &none, json!([part]))).remove(3);
    let source = |bytes: &[u8]| json!({"type": "base64", "data": base64(bytes)});
    for (path, part) in [
        (
            CHAT,
            json!({"type": "image_url", "image_url": {"url": data_url(png())}}),
        ),
        (
            RESPONSES,
            json!({"type": "input_image", "image_url": data_url(png())}),
        ),
        (MESSAGES, json!({"type": "image", "source": source(&png())})),
    ] {
        assert_eq!(result(path, part), format!("tool: {UNSEEN}"));
    }
    let mut ollama = exchange(OLLAMA, &none, json!(""));
    let noted = server
        .post(OLLAMA, &exchange(OLLAMA, &none, json!(UNSEEN)))
        .json();
    ollama["messages"][2]["images"] = json!([base64(png())]);
    let count = server.post(OLLAMA, &ollama).json()["prompt_eval_count"].take();
    assert_eq!(count, noted["prompt_eval_count"]);
    ollama["messages"][2]["images"] = json!([base64(PDF)]);
    server.post(OLLAMA, &ollama).json();

    // Larger than the limit for a request's text.
    let large = PDF.repeat(1 << 19);
    let address = format!("http://{}/health", server.address);
    for (path, part, cause) in [
        (
            CHAT,
            json!({"type": "file", "file": {"file_data": data_url(PDF)}}),
            "a PDF",
        ),
        (
            CHAT,
            json!({"type": "input_audio", "input_audio": {"data": "AAAA"}}),
            "is audio",
        ),
        (
            RESPONSES,
            json!({"type": "input_file", "file_data": data_url(PDF)}),
            "a PDF",
        ),
        (
            RESPONSES,
            json!({"type": "input_file", "file_data": data_url([0, 159])}),
            "a binary file",
        ),
        (
            RESPONSES,
            json!({"type": "input_image", "file_id": "file_1"}),
            "not Base64",
        ),
        (
            RESPONSES,
            json!({"type": "input_image", "image_url": address}),
            "no address",
        ),
        (
            RESPONSES,
            json!({"type": "input_video_reference", "video_id": "1"}),
            "video",
        ),
        (
            MESSAGES,
            json!({"type": "document", "source": source(large.as_bytes())}),
            "a PDF",
        ),
        (
            MESSAGES,
            json!({"type": "image", "source": source(b"<svg/>")}),
            "picture",
        ),
    ] {
        assert_noted(&result(path, part), "tool", cause);
    }
}

#[test]
fn an_attachment_is_refused_only_while_its_sender_can_take_it_back() {
    let server = plain_server();
    let picture = json!({"type": "image", "source": {"type": "base64", "data": base64(png())}});
    let pdf = json!({"type": "document", "source": {"type": "base64", "data": base64(PDF)}});
    let file = json!({"type": "file", "file": {"file_data": data_url(PDF)}});
    let input_file = json!({"type": "input_file", "file_data": data_url(PDF)});
    for (path, field, part, cause, note) in [
        (MESSAGES, "messages", picture, "projector", UNSEEN),
        (MESSAGES, "messages", pdf, "a PDF", "a PDF"),
        (CHAT, "messages", file, "a PDF", "a PDF"),
        (RESPONSES, "input", input_file, "a PDF", "a PDF"),
    ] {
        let sent = json!({"role": "user", "content": [part]});
        let alone = json!({field: [sent]});
        let refused = server.post(path, &alone);
        assert!(
            refused.status == 400 && refused.body.contains(cause),
            "{refused:?}"
        );
        let later = json!({field: [sent, {"role": "user", "content": "Well?"}]});
        for request in [later, with(&alone, json!({"tools": tools(path)}))] {
            let text = shown(&server, path, &request).concat();
            assert!(text.contains(note), "{text}");
        }
    }
}

#[test]
fn each_call_gets_a_result_and_no_result_is_lost() {
    let call = |id| json!({"id": id, "function": {"name": "find", "arguments": {"q": id}}});
    let result = |id, text| json!({"role": "tool", "tool_call_id": id, "content": text});
    let messages = json!([
        result("0", "from before a compaction"),
        {"role": "assistant", "tool_calls": [call("1"), call("2"), call("3")]},
        result("3", "three"),
        {"role": "user", "content": "Hurry"},
        result("1", "one"),
        result("1", "and more"),
        {"role": "assistant", "content": ""},
        result("2", "late"),
        {"role": "assistant", "tool_calls": [call("4")]},
    ]);
    assert_eq!(
        shown(&plain_server(), CHAT, &json!({"messages": messages})),
        [
            "user: The result of an earlier tool call:\nfrom before a compaction",
            r#"assistant: find{"q": "1"} find{"q": "2"} find{"q": "3"}"#,
            "tool: one\nand more",
            "tool: [The call has given no result]",
            "tool: three",
            "user: Hurry",
            "assistant:",
            "user: The result of an earlier tool call:\nlate",
            r#"assistant: find{"q": "4"}"#,
            "tool: [The call has given no result]",
        ]
    );
}

#[test]
fn an_empty_question_is_answered_and_continues_nothing() {
    let server = plain_server();
    for empty in [json!(""), json!([]), json!(null)] {
        let turns = json!([
            {"role": "user", "content": "Hi"},
            {"role": "assistant", "content": "Yes?"},
            {"role": "user", "content": empty},
        ]);
        for path in [CHAT, RESPONSES, MESSAGES] {
            let lines = shown(&server, path, &json!({"messages": turns, "input": turns}));
            assert_eq!(lines, ["user: Hi", "assistant: Yes?", "user:"], "{path}");
        }
    }
}
