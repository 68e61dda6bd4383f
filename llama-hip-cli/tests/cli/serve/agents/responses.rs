//! The Responses API's items and tools, as Codex and OpenAI's clients send them.

use serde_json::{Value, json};
use tests::Synthetic;

use super::super::python;
use super::super::server::Server;
use super::{
    RESPONSES, UNSEEN, base64, call, data_url, plain_server, png, reveal, serve, shown, with,
};

fn function(name: &str) -> Value {
    json!({"type": "function", "name": name, "parameters": {"type": "object"}})
}

fn namespace(name: &str, tools: Value) -> Value {
    json!({"type": "namespace", "name": name, "description": "", "tools": tools})
}

fn user(text: &str) -> Value {
    json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]})
}

fn stream(server: &Server, request: &Value) -> Vec<Value> {
    let request = with(request, json!({"stream": true}));
    server.post(RESPONSES, &request).events()
}

fn of_type<'a>(events: &'a [Value], name: &'a str) -> impl Iterator<Item = &'a Value> {
    (events.iter()).filter(move |event| event["type"] == format!("response.{name}"))
}

/// Without what differs from one answer to the next.
fn essence(item: &Value) -> Value {
    let mut item = item.clone();
    let fields = item.as_object_mut().unwrap();
    fields.retain(|key, _| !["id", "call_id", "status"].contains(&key.as_str()));
    item
}

/// A tool, the name and arguments of the model's call, and the item that this becomes.
type Case = (Value, (&'static str, &'static str), Value);

/// With a model that makes the call of case N when it reads `CaseN`.
fn each_type_of_tool() -> (Server, [Case; 6]) {
    let custom = json!({"type": "custom", "name": "exec"});
    let search =
        json!({"type": "tool_search", "execution": "client", "parameters": {"type": "object"}});
    let cases = [
        (
            namespace("functions", json!([custom])),
            ("exec", r#"{"input": "say(\"猫\")\nend"}"#),
            json!({"type": "custom_tool_call", "name": "exec", "input": "say(\"猫\")\nend", "namespace": "functions"}),
        ),
        (
            namespace("mcp__sky", json!([function("forecast")])),
            ("mcp__sky__forecast", "{}"),
            json!({"type": "function_call", "name": "forecast", "arguments": "{}", "namespace": "mcp__sky"}),
        ),
        (
            search,
            ("tool_search", r#"{"query": "sky"}"#),
            json!({"type": "tool_search_call", "execution": "client", "arguments": {"query": "sky"}}),
        ),
        (
            json!({"type": "shell"}),
            ("shell", r#"{"commands": ["ls"]}"#),
            json!({"type": "shell_call", "action": {"commands": ["ls"]}}),
        ),
        (
            json!({"type": "local_shell"}),
            ("local_shell", r#"{"command": ["pwd"]}"#),
            json!({"type": "local_shell_call", "action": {"command": ["pwd"], "type": "exec", "env": {}}}),
        ),
        (
            json!({"type": "apply_patch"}),
            (
                "apply_patch",
                r#"{"type": "create_file", "path": "a", "diff": "+b"}"#,
            ),
            json!({"type": "apply_patch_call", "operation": {"type": "create_file", "path": "a", "diff": "+b"}}),
        ),
    ];
    let mut script = Synthetic::saying("Fine.");
    for (index, (_, (name, arguments), _)) in cases.iter().enumerate() {
        script = script.after(&format!("Case{index}"), call(name, arguments));
    }
    (serve(script.after("Outcome", "Done."), &[]), cases)
}

#[test]
#[ignore = "needs CLIENTS_PYTHON, a Python that has the openai package"]
fn the_official_python_clients_read_each_type_of_call() {
    let (server, cases) = each_type_of_tool();
    let cases = Value::from_iter(cases.map(|(tool, _, item)| json!([tool, item["type"]])));
    assert!(python::passes(
        "responses",
        &[&server.address, &cases.to_string()]
    ));
}

#[test]
fn each_type_of_tool_is_called_in_its_own_form_and_taken_back() {
    let (server, cases) = each_type_of_tool();
    let tools = Vec::from_iter(cases.iter().map(|case| &case.0));
    for (index, (_, (name, arguments), expected)) in cases.iter().enumerate() {
        // Codex lists its tools in an item.
        let listed = json!({"type": "additional_tools", "role": "developer", "tools": tools});
        let mut input = vec![listed, user(&format!("Case{index}"))];
        let item = server.post(RESPONSES, &json!({"input": input})).json()["output"][0].take();
        assert_eq!(
            (&essence(&item), &item["status"]),
            (expected, &json!("completed"))
        );

        let events = stream(&server, &json!({"input": input}));
        let done =
            Vec::from_iter(of_type(&events, "output_item.done").map(|it| essence(&it["item"])));
        assert_eq!(done, std::slice::from_ref(expected));
        assert_eq!(of_type(&events, "output_item.added").count(), 1);
        let pieces = of_type(&events, "custom_tool_call_input.delta");
        let text = String::from_iter(pieces.filter_map(|event| event["delta"].as_str()));
        assert_eq!(text, expected["input"].as_str().unwrap_or_default());

        let kind = format!("{}_output", item["type"].as_str().unwrap());
        let result = json!({"type": kind, "call_id": item["call_id"], "output": "Outcome", "tools": [function("Outcome")]});
        input.extend([item, result]);
        let lines = shown(&server, RESPONSES, &json!({"input": input}));
        let written = format!("assistant: {name}{}", arguments.trim_end_matches('}'));
        assert!(lines[2].starts_with(&written), "{lines:?}");
        assert!(
            lines[3].starts_with("tool:") && lines[3].ends_with("Outcome"),
            "{lines:?}"
        );
    }
}

#[test]
fn a_custom_call_that_was_cut_off_is_never_announced_as_done() {
    let script = call("exec", r#"{"input": "rm -r build/old/cache/of/the/tests"}"#);
    let request = json!({"input": "Tidy", "tools": [{"type": "custom", "name": "exec"}], "max_output_tokens": 20});
    let events = stream(&serve(Synthetic::saying(script), &[]), &request);
    assert_eq!(of_type(&events, "output_item.done").count(), 0);
    let item = &events.last().unwrap()["response"]["output"][0];
    assert_eq!(item["status"], "incomplete");
    assert!(
        item["input"].as_str().unwrap().starts_with("rm -r"),
        "{item}"
    );
}

#[test]
fn a_tools_grammar_and_its_namespaces_description_are_shown() {
    let format = json!({"type": "grammar", "syntax": "lark", "definition": "start: WORD"});
    let patch =
        json!({"type": "custom", "name": "patch", "description": "Edits.", "format": format});
    let tools = with(
        &namespace("files", json!([patch])),
        json!({"description": "Be careful."}),
    );
    let text = reveal(
        &plain_server(),
        RESPONSES,
        &json!({"input": "Hi", "tools": [tools]}),
        "files__patch",
    );
    for part in ["Edits.", "lark", "start: WORD", "Be careful."] {
        assert!(text.contains(part), "{text}");
    }
}

#[test]
fn tools_whose_joined_names_clash_or_cannot_be_written_stay_apart() {
    let tools = json!([
        function("a__b"),
        namespace("a", json!([function("b")])),
        namespace("天 气", json!([function("b")])),
    ]);
    let request = json!({"input": "Hi", "tools": tools});
    let line = shown(&plain_server(), RESPONSES, &request).remove(0);
    let names = Vec::from_iter(line.split(' ').skip(1));
    assert_eq!(names.len(), 3);
    for (name, namespace) in names
        .into_iter()
        .zip([json!(null), json!("a"), json!("天 气")])
    {
        let server = serve(Synthetic::saying(call(name, "{}")), &[]);
        let item = server.post(RESPONSES, &request).json()["output"][0].take();
        assert_eq!(
            (&item["type"], &item["namespace"]),
            (&json!("function_call"), &namespace)
        );
    }
    let twice = json!({"input": "Hi", "tools": [function("a"), function("a")]});
    plain_server()
        .post(RESPONSES, &twice)
        .is_refused(400, "two tools");
}

#[test]
fn searches_updates_and_choices_decide_which_tools_are_offered() {
    let server = serve(Synthetic::saying("Fine."), &["-n1"]);
    let offered = |tools: &Value, items: &[Value], choice: Value| {
        let input = [&[user("Hi")], items].concat();
        let request = json!({"input": input, "tools": tools, "tool_choice": choice});
        shown(&server, RESPONSES, &request).remove(0)
    };
    let deferred = with(&function("later"), json!({"defer_loading": true}));
    let search = |execution| json!({"type": "tool_search", "execution": execution});
    let (tools, auto) = (json!([search("client"), deferred, function("a")]), || {
        json!("auto")
    });
    assert_eq!(offered(&tools, &[], auto()), "tools: tool_search a");
    assert_eq!(
        offered(&json!([search("server"), deferred]), &[], auto()),
        "tools: later"
    );
    let found = [
        json!({"type": "tool_search_call", "call_id": "1", "arguments": {}}),
        json!({"type": "tool_search_output", "call_id": "1", "tools": [namespace("n", json!([deferred]))]}),
    ];
    assert_eq!(
        offered(&tools, &found, auto()),
        "tools: tool_search a n__later"
    );

    let update = |tools| [json!({"type": "configuration_update", "tools": tools})];
    let reference = |name| json!({"type": "function", "name": name});
    let changed = update(
        json!({"remove": [reference("a")], "add": [{"reference": reference("later")}, {"definition": function("b")}]}),
    );
    assert_eq!(
        offered(&tools, &changed, auto()),
        "tools: tool_search later b"
    );
    let replaced = update(json!({"replace": [{"reference": reference("a")}]}));
    assert_eq!(offered(&tools, &replaced, auto()), "tools: a");

    let tools = json!([{"type": "custom", "name": "c"}, {"type": "shell"}, {"type": "web_search"}, namespace("n", json!([function("f")]))]);
    let among =
        json!([{"type": "web_search"}, {"type": "namespace", "name": "n"}, {"type": "shell"}]);
    for (choice, expected) in [
        (json!({"type": "custom", "name": "c"}), "tools: c"),
        (json!({"type": "shell"}), "tools: shell"),
        (
            json!({"type": "function", "name": "f", "namespace": "n"}),
            "tools: n__f",
        ),
        (
            json!({"type": "allowed_tools", "mode": "auto", "tools": among}),
            "tools: shell n__f",
        ),
    ] {
        assert_eq!(offered(&tools, &[], choice), expected);
    }
    let request = json!({"input": "Hi", "tools": tools});
    assert_eq!(
        server.post(RESPONSES, &request).json()["omitted_tools"],
        json!(["web_search"])
    );
    let demanded = with(&request, json!({"tool_choice": {"type": "web_search"}}));
    server
        .post(RESPONSES, &demanded)
        .is_refused(400, "cannot offer");
}

#[test]
fn a_history_from_openais_own_servers_is_shown() {
    let input = json!([
        {"type": "compaction", "encrypted_content": "gAAAAxx"},
        {"type": "reasoning", "summary": [], "encrypted_content": "gAAAAxx"},
        {"type": "web_search_call", "id": "1", "status": "completed", "action": {"query": "Oslo"}},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "mcp_call", "id": "2", "name": "map", "server_label": "atlas", "arguments": "{}", "output": "North", "error": null},
        {"type": "code_interpreter_call", "id": "3", "code": "7", "outputs": [{"logs": "7"}], "status": "completed"},
        {"type": "image_generation_call", "id": "4", "result": base64(png())},
        {"type": "computer_call", "id": "5", "call_id": "6", "action": {"type": "screenshot"}},
        {"type": "computer_call_output", "call_id": "6", "output": {"type": "computer_screenshot", "image_url": data_url(png())}},
        {"type": "apply_patch_call", "call_id": "7", "operation": {"path": "a"}},
        {"type": "apply_patch_call_output", "call_id": "7", "status": "failed", "output": "No such file"},
        {"type": "message", "role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
        {"type": "agent_message", "author": "/root", "content": [{"type": "input_text", "text": "Task:"}, {"type": "encrypted_content", "encrypted_content": "Count."}]},
        {"type": "current_time_reminder", "current_time": "noon"},
        {"role": "user", "content": [{"type": "input_file", "filename": "a.csv", "file_data": data_url("a,b")}]},
        {"type": "configuration_update", "reasoning": {"effort": "low"}},
    ]);
    let (server, request) = (
        plain_server(),
        json!({"input": input, "reasoning": {"effort": "high"}}),
    );
    let unseen = format!("tool: {UNSEEN}");
    assert_eq!(
        shown(&server, RESPONSES, &request),
        [
            "user: A summary of the conversation so far:\n\n[It cannot be shown, as another server has encrypted it]",
            r#"assistant: web_search{"query": "Oslo"}"#,
            "tool: completed",
            "assistant: (Hm.) map{}",
            "tool: North",
            r#"assistant: code_interpreter{"code": "7"}"#,
            r#"tool: {"outputs":[{"logs":"7"}]}"#,
            "assistant: image_generation{}",
            &unseen,
            r#"assistant: computer{"type": "screenshot"}"#,
            &unseen,
            r#"assistant: apply_patch{"path": "a"}"#,
            r#"tool: {"status":"failed","output":"No such file"}"#,
            "assistant: No.",
            "user: Task:\nCount.",
            r#"user: {"type":"current_time_reminder","current_time":"noon"}"#,
            "user: File: a.csv\na,b",
        ]
    );
    assert_eq!(reveal(&server, RESPONSES, &request, "effort"), "low");
}

#[test]
fn reasoning_comes_back_from_a_client_that_keeps_only_its_encrypted_content() {
    let server = serve(
        Synthetic::saying("<think>\nLet me see.\n</think>\nFine."),
        &[],
    );
    let request =
        json!({"input": "Hi", "store": false, "include": ["reasoning.encrypted_content"]});
    let mut output = server.post(RESPONSES, &request).json()["output"].take();
    let thought = output[0]["content"].take()[0]["text"].take();
    let input = json!([user("Hi"), output[0], output[1], user("More")]);
    assert_eq!(
        shown(&server, RESPONSES, &json!({"input": input}))[1],
        format!("assistant: ({}) Fine.", thought.as_str().unwrap())
    );
}

#[test]
fn a_history_that_no_longer_fits_is_cut_with_a_word_or_compacted() {
    let script = Synthetic::saying("Lost.").after("Latest", "It is about pears.");
    let server = serve(script, &["--ctx=1024"]);
    let turn = [
        user("Hello there"),
        json!({"role": "assistant", "content": "Hello to you"}),
    ];
    let mut input = Vec::from_iter(turn.into_iter().cycle().take(100));
    let fitting = json!({"input": input[..3], "truncation": "auto"});
    assert_eq!(
        server
            .post(RESPONSES, &fitting)
            .json()
            .get("omitted_messages"),
        None
    );
    let cut = json!({"input": input[..99], "truncation": "auto"});
    let answer = server.post(RESPONSES, &cut).json();
    assert!(answer["omitted_messages"].as_u64() > Some(50), "{answer}");

    // One result alone overflows the context, and the summary must still know of its turn.
    input.extend([
        user("Latest"),
        json!({"type": "function_call", "call_id": "1", "name": "read", "arguments": "{}"}),
        json!({"type": "function_call_output", "call_id": "1", "output": "pear ".repeat(500)}),
    ]);
    server
        .post(RESPONSES, &json!({"input": input}))
        .is_refused(400, "maximum context length");
    input.push(json!({"type": "compaction_trigger"}));
    let events = stream(&server, &json!({"input": input}));
    let items = Vec::from_iter(of_type(&events, "output_item.done").map(|it| &it["item"]));
    assert_eq!((items.len(), &items[0]["type"]), (1, &json!("compaction")));
    let response = &of_type(&events, "completed").next().unwrap()["response"];
    assert!(
        response["omitted_bytes"].as_u64() > Some(1000),
        "{response}"
    );
    assert_eq!(
        shown(
            &server,
            RESPONSES,
            &json!({"input": [items[0], user("Go on")]})
        )[0],
        "user: A summary of the conversation so far:\n\nIt is about pears."
    );
}

#[test]
fn a_history_that_only_just_fits_leaves_room_for_its_summary() {
    let server = serve(Synthetic::saying("It is about pears."), &["--ctx=1024"]);
    let request = |padding| {
        let answer = json!({"role": "assistant", "content": "Yes"});
        let trigger = json!({"type": "compaction_trigger"});
        json!({"input": [user(&"7".repeat(padding)), answer, user("More"), trigger]})
    };
    let short = server.post(RESPONSES, &request(1)).json();
    let room = 1024 - short["usage"]["input_tokens"].as_u64().unwrap() as usize;
    let full = server.post(RESPONSES, &request(room - 1)).json();
    assert_eq!(essence(&full["output"][0]), essence(&short["output"][0]));
}

#[test]
fn a_websocket_is_turned_down_with_the_status_that_codex_knows() {
    let server = plain_server();
    let upgrade = server.send("GET", RESPONSES, &[("upgrade", "websocket")], b"");
    upgrade.is_refused(426, "WebSocket");
    assert_eq!(server.get(RESPONSES).status, 405);
}
