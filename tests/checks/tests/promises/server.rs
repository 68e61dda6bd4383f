//! The server's routes: the fields that they answer with, and those that they read.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use serde_json::{Value, json};
use tests::{Synthetic, TOOL_TEMPLATE};

use crate::assert_kept;
use crate::json::fields;
use crate::tree::{OURS, RELEASE, Tree};

const CHAT: &str = "/v1/chat/completions";
const COMPLETIONS: &str = "/v1/completions";
const EMBEDDINGS: &str = "/v1/embeddings";

struct Server {
    child: Child,
    url: String,
    agent: ureq::Agent,
}

impl Server {
    fn start(tree: &Tree, model: &Path) -> Self {
        let mut command = tree.greedy("serve", model);
        command.args(["--port=0", "--alias=tiny", "--max-tokens=2", "--ctx=2048"]);
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let url = log.find_map(|line| {
            Some(
                line.strip_prefix("listening on ")?
                    .strip_suffix("/v1")?
                    .into(),
            )
        });
        std::thread::spawn(move || log.count());
        let client = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false);
        Self {
            child,
            url: url.expect("the server should start"),
            agent: client.build().into(),
        }
    }

    /// Posts `body`, or gets `route` if that is null.
    fn ask(&self, route: &str, body: &Value) -> (u16, String) {
        let url = format!("{}{route}", self.url);
        let answer = match body {
            Value::Null => self.agent.get(url).call(),
            _ => self.agent.post(url).send(body.to_string()),
        };
        let mut answer = answer.unwrap();
        (
            answer.status().as_u16(),
            answer.body_mut().read_to_string().unwrap(),
        )
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn servers() -> [Server; 2] {
    let model = Synthetic::llama()
        .context_length(2048)
        .chat_template(TOOL_TEMPLATE)
        .file();
    [&RELEASE, &OURS].map(|tree| Server::start(tree, &model))
}

fn with(base: &Value, more: Value) -> Value {
    let mut request = base.clone();
    request
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    request
}

/// Requests that the release answers, by name. The first for each route is its plainest.
fn requests() -> Vec<(&'static str, &'static str, Value)> {
    let chat = json!({"messages": [{"role": "user", "content": "hello"}], "ignore_eos": true});
    let parameters =
        json!({"type": "object", "properties": {"city": {"const": "Oslo"}}, "required": ["city"]});
    let tools = json!({
        "messages": [
            {"role": "developer", "content": [{"type": "text", "text": "hi"}]},
            {"role": "assistant", "reasoning_content": "hm", "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}]},
            {"role": "tool", "tool_call_id": "1", "content": "rain"},
        ],
        "tools": [{"type": "function", "function": {"name": "f", "description": "d", "parameters": parameters}}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "reasoning_effort": "none",
        "max_completion_tokens": 200,
    });
    let schema = json!({"type": "json_schema", "json_schema": {"schema": {"const": 7}}});
    let mut requests = vec![
        ("chat", CHAT, chat.clone()),
        (
            "logprobs",
            CHAT,
            with(&chat, json!({"logprobs": true, "top_logprobs": 2})),
        ),
        (
            "reasoning",
            CHAT,
            with(
                &chat,
                json!({"chat_template_kwargs": {"think_first": true}}),
            ),
        ),
        (
            "schema",
            CHAT,
            with(&chat, json!({"response_format": schema})),
        ),
        ("tools", CHAT, tools),
        ("text", COMPLETIONS, json!({"prompt": "hello"})),
        (
            "logprobs",
            COMPLETIONS,
            json!({"prompt": [5, 6], "logprobs": 1}),
        ),
    ];
    let stream = json!({"stream": true, "stream_options": {"include_usage": true}});
    let streamed = |(name, route, body)| (name, route, with(&body, stream.clone()));
    requests.extend(requests.clone().into_iter().map(streamed));
    requests.extend([
        ("floats", EMBEDDINGS, json!({"input": "cat"})),
        (
            "base64",
            EMBEDDINGS,
            json!({"input": ["cat"], "encoding_format": "base64"}),
        ),
    ]);
    requests
}

#[test]
#[ignore = "builds the release"]
fn the_answers_fields() {
    let mut requests = requests();
    let gets = [
        "/health",
        "/v1/models",
        "/v1/models/tiny",
        "/v1/models/absent",
        "/absent",
        CHAT,
    ];
    requests.extend(gets.map(|route| ("GET", route, Value::Null)));
    requests.push(("no messages", CHAT, json!({})));
    requests.push(("too long", COMPLETIONS, json!({"prompt": vec![5; 3000]})));
    let [promised, ours] = servers().map(|server| {
        let mut lines = BTreeSet::new();
        for (name, route, body) in &requests {
            let (status, text) = server.ask(route, body);
            let events =
                Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("data: ")));
            let (form, parts) = if events.is_empty() {
                ("whole", vec![&*text])
            } else {
                ("streamed", events)
            };
            let label = format!("{route} ({name}, {form}, {status}) ");
            for part in parts {
                let value = serde_json::from_str(part).unwrap_or_else(|_| json!({part: null}));
                lines.extend(fields(&label, &value));
                // Clients branch on these values.
                for tag in [
                    "/object",
                    "/error/type",
                    "/error/code",
                    "/choices/0/finish_reason",
                ] {
                    lines.extend(value.pointer(tag).map(|it| format!("{label}{tag} = {it}")));
                }
            }
        }
        lines
    });
    // The release wrongly went on after a named call, up to the token limit.
    let corrected = |line: String| match line.contains("(tools, ") {
        true => line.replace(r#"= "length""#, r#"= "tool_calls""#),
        false => line,
    };
    let promised = BTreeSet::from_iter(promised.into_iter().map(corrected));
    for holder in ["message", "delta"] {
        for field in ["tool_calls[].function.arguments", "reasoning_content"] {
            let field = format!("{holder}.{field}");
            assert!(
                promised.iter().any(|line| line.ends_with(&field)),
                "no request led to {field}"
            );
        }
    }
    assert_kept(&promised, &ours);
}

/// Every word that the release's command spells as a field or as a string.
fn possible_fields() -> BTreeSet<String> {
    let mut words = BTreeSet::new();
    for file in ["serve", "flags"]
        .iter()
        .flat_map(|dir| checks::files(&RELEASE.root.join("llama-hip-cli/src").join(dir)))
    {
        let code = fs::read_to_string(file).unwrap().replace("::", " ");
        let pieces = code.split_inclusive(|c: char| !c.is_ascii_lowercase() && c != '_');
        words.extend(
            pieces
                .filter_map(|piece| piece.strip_suffix([':', '"']))
                .map(String::from),
        );
    }
    words
}

/// The JSON pointer of everything inside `value`.
fn pointers(value: &Value) -> Vec<String> {
    let members: Vec<(String, _)> = match value {
        Value::Object(members) => members.iter().map(|(key, it)| (key.clone(), it)).collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(at, it)| (at.to_string(), it))
            .collect(),
        _ => Vec::new(),
    };
    let below = |(key, it)| {
        pointers(it)
            .into_iter()
            .chain([String::new()])
            .map(move |rest| format!("/{key}{rest}"))
    };
    members.into_iter().flat_map(below).collect()
}

/// Unknown fields are ignored, so only a refusal shows that a field is read.
#[test]
#[ignore = "builds the release"]
fn the_requests_fields() {
    let ([release, ours], nonsense) = (servers(), json!([[[-0.5]]]));
    let (mut promised, mut kept, mut tried) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let words = possible_fields();
    for (_, route, body) in requests() {
        assert_eq!(release.ask(route, &body).0, 200, "{route} {body}");
        for pointer in pointers(&body)
            .into_iter()
            .chain(words.iter().map(|word| format!("/{word}")))
        {
            let line = format!("{route} reads {pointer}");
            if !tried.insert(line.clone()) {
                continue;
            }
            let mut spoiled = body.clone();
            match spoiled.pointer_mut(&pointer) {
                Some(field) => *field = nonsense.clone(),
                None => spoiled[&pointer[1..]] = nonsense.clone(),
            }
            if release.ask(route, &spoiled).0 == 400 {
                kept.extend((ours.ask(route, &spoiled).0 == 400).then(|| line.clone()));
                promised.insert(line);
            }
        }
    }
    assert!(promised.contains("/v1/completions reads /min_p"));
    // Any value is taken back here, so no refusal can show it. The server's own tests see it in the prompt.
    assert!(
        promised.remove("/v1/chat/completions reads /messages/1/tool_calls/0/function/arguments")
    );
    assert_kept(&promised, &kept);
}
