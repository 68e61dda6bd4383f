//! Anthropic's blocks and tools, as Claude Code and the maker's clients send them.

use serde_json::{Value, json};
use tests::Synthetic;

use super::{MESSAGES, PDF, assert_noted, base64, call, plain_server, reveal, serve, shown, with};

fn tool(name: &str, is_deferred: bool) -> Value {
    json!({"name": name, "input_schema": {"type": "object"}, "defer_loading": is_deferred})
}

fn user(content: Value) -> Value {
    json!({"role": "user", "content": content})
}

#[test]
fn a_deferred_tool_is_offered_once_a_result_refers_to_it() {
    let server = serve(Synthetic::saying(call("mcp__sky__forecast", "{}")), &[]);
    let tools = json!([
        tool("Search", false),
        tool("mcp__sky__forecast", true),
        tool("other", true)
    ]);
    let found = json!([{"type": "tool_reference", "tool_name": "mcp__sky__forecast"}]);
    let request = json!({"tools": tools, "messages": [
        user(json!("Weather?")),
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "Search", "input": {}}]},
        user(json!([{"type": "tool_result", "tool_use_id": "1", "content": found}, {"type": "text", "text": "Go on."}])),
    ]});
    assert_eq!(
        shown(&server, MESSAGES, &request),
        [
            "tools: Search mcp__sky__forecast",
            "user: Weather?",
            "assistant: Search{}",
            "tool: Tool found: mcp__sky__forecast",
            "user: Go on.",
        ]
    );
    let answer = server.post(MESSAGES, &request).json();
    assert_eq!(answer["content"][0]["name"], "mcp__sky__forecast");

    // Nothing here can run Anthropic's own search, so nothing would ever find the tool.
    let hosted =
        json!({"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"});
    let request = json!({"tools": [hosted, tool("a", false), tool("b", true)], "messages": [user(json!("Hi"))]});
    assert_eq!(shown(&plain_server(), MESSAGES, &request)[0], "tools: a b");
}

#[test]
fn system_turns_change_the_tools_and_the_effort_and_can_expire() {
    let reference = |name| json!({"type": "tool_reference", "name": name});
    let changes = json!([
        {"type": "text", "text": "New rules."},
        {"type": "tool_removal", "tool": reference("old")},
        {"type": "tool_addition", "tool": reference("hidden")},
        {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool("new", false)}},
    ]);
    let passing =
        |text| json!({"role": "system", "content": text, "clear_at": "next_user_message"});
    let request = json!({
        "tools": [tool("old", false), tool("hidden", true)],
        "system": "x-anthropic-billing-header: 1\nRules.",
        "thinking": {"type": "adaptive"}, "output_config": {"effort": "high"},
        "messages": [
            user(json!("One")),
            passing("Expired."),
            {"role": "assistant", "content": "Yes."},
            user(json!("Two")),
            {"role": "system", "content": changes, "output_config": {"effort": "low"}},
            passing("Current."),
        ],
    });
    let server = plain_server();
    assert_eq!(
        shown(&server, MESSAGES, &request),
        [
            "tools: hidden new",
            "system: Rules.",
            "user: One",
            "assistant: Yes.",
            "user: Two",
            "system: New rules.\nCurrent.",
        ]
    );
    assert_eq!(reveal(&server, MESSAGES, &request, "effort"), "low");
}

#[test]
fn a_history_from_anthropics_own_servers_is_shown() {
    let page = json!({"type": "web_search_result", "title": "Oslo", "encrypted_content": "xx"});
    let pdf = json!({"type": "document", "source": {"type": "base64", "data": base64(PDF)}});
    let answer = json!([
        {"type": "compaction", "content": "We spoke of cities."},
        {"type": "redacted_thinking", "data": "xx"},
        {"type": "fallback", "from": {"model": "a"}, "to": {"model": "b"}},
        {"type": "server_tool_use", "id": "1", "name": "web_search", "input": {"query": "Oslo"}},
        {"type": "web_search_tool_result", "tool_use_id": "1", "content": [page]},
        {"type": "mcp_tool_use", "id": "2", "name": "map", "server_name": "atlas", "input": {}},
        {"type": "mcp_tool_result", "tool_use_id": "2", "content": "No map", "is_error": true},
        {"type": "server_tool_use", "id": "3", "name": "code_execution", "input": {}},
        {"type": "code_execution_tool_result", "tool_use_id": "3", "content": {"type": "code_execution_result", "stdout": "7"}},
        {"type": "server_tool_use", "id": "4", "name": "web_fetch", "input": {}},
        {"type": "web_fetch_tool_result", "tool_use_id": "4", "content": {"type": "web_fetch_result", "url": "oslo.pdf", "content": pdf}},
        {"type": "compaction", "content": null},
        {"type": "text", "text": "It is a city."},
    ]);
    let request = json!({"system": "Rules.", "messages": [
        user(json!("What the summary replaces")),
        {"role": "assistant", "content": answer},
        user(json!([{"type": "not_invented_yet", "size": 7}])),
    ]});
    let mut lines = shown(&plain_server(), MESSAGES, &request);
    assert_noted(&lines.remove(9), "tool: Source: oslo.pdf", "a PDF");
    assert_eq!(
        lines,
        [
            "system: Rules.",
            "user: A summary of the conversation so far:\n\nWe spoke of cities.",
            r#"assistant: web_search{"query": "Oslo"}"#,
            r#"tool: {"type":"web_search_result","title":"Oslo"}"#,
            "assistant: map{}",
            "tool: The tool failed:\nNo map",
            "assistant: code_execution{}",
            r#"tool: {"type":"code_execution_result","stdout":"7"}"#,
            "assistant: web_fetch{}",
            "assistant: It is a city.",
            r#"user: {"type":"not_invented_yet","size":7}"#,
        ]
    );
}

#[test]
fn a_document_is_shown_with_its_title() {
    let blocks = json!([
        {"type": "document", "title": "Lease", "context": "From 2020", "source": {"type": "text", "data": "Pay monthly."}},
        {"type": "document", "source": {"type": "content", "content": [{"type": "text", "text": "No pets."}]}},
        {"type": "search_result", "title": "Law", "source": "law.txt", "content": [{"type": "text", "text": "Fish are fine."}]},
    ]);
    assert_eq!(
        shown(
            &plain_server(),
            MESSAGES,
            &json!({"messages": [user(blocks)]})
        ),
        [
            "user: Document: Lease\nContext: From 2020\nPay monthly.\nNo pets.\nSearch result: Law\nSource: law.txt\nFish are fine."
        ]
    );
}

#[test]
fn tools_that_the_client_runs_are_offered_and_the_others_are_named() {
    let server = serve(Synthetic::saying(call("bash", r#"{"command": "ls"}"#)), &[]);
    let search = json!({"type": "web_search_20250305", "name": "web_search"});
    let request = json!({"messages": [user(json!("Hi"))], "tools": [
        {"type": "bash_20250124", "name": "bash"},
        {"type": "text_editor_20250728", "name": "str_replace_based_edit_tool"},
        {"type": "memory_20250818", "name": "memory"},
        {"name": "bare", "description": "Rings.", "input_examples": [{"times": 2}]},
        search,
    ]});
    assert_eq!(
        reveal(&server, MESSAGES, &request, "bare"),
        "tools: bash str_replace_based_edit_tool memory bare (Rings.\nExample: {\"times\":2})¦user: Hi"
    );
    let answer = server.post(MESSAGES, &request).json();
    assert_eq!(answer["content"][0]["input"], json!({"command": "ls"}));
    assert_eq!(answer["omitted_tools"], json!(["web_search_20250305"]));

    let only = with(&request, json!({"tools": [search]}));
    let told = shown(&plain_server(), MESSAGES, &only).remove(0);
    assert!(told.starts_with("system: These tools cannot be used here: web_search"));
    #[cfg(unix)]
    assert_eq!(server.log().matches("web_search_20250305").count(), 1);
}

#[test]
fn a_stream_opens_with_its_count_and_tells_a_full_context_from_a_limit() {
    let server = serve(Synthetic::llama(), &["--ctx=256", "--ignore-eos"]);
    let request = json!({"messages": [user(json!("Hi"))]});
    let count = server.post("/v1/messages/count_tokens", &request).json();
    for (max_tokens, reason) in [(5, "max_tokens"), (9000, "model_context_window_exceeded")] {
        let request = with(&request, json!({"max_tokens": max_tokens}));
        let streamed = with(&request, json!({"stream": true}));
        let events = server.post(MESSAGES, &streamed).events();
        let opening = &events[0]["message"]["usage"];
        assert_eq!(opening["input_tokens"], count["input_tokens"]);
        assert_eq!(events[events.len() - 2]["delta"]["stop_reason"], reason);
        assert_eq!(
            server.post(MESSAGES, &request).json()["stop_reason"],
            reason
        );
    }
}
