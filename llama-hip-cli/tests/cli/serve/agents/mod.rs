//! What agents send and store: each history must be taken, and all of it shown to the model.

mod anthropic;
mod history;
#[cfg(unix)]
mod real;
mod responses;
mod stored;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tests::{Synthetic, TOOL_TEMPLATE, drawn};

use super::server::Server;

const RESPONSES: &str = "/v1/responses";
const MESSAGES: &str = "/v1/messages";

/// With `reveal`, it fails with what it was given: the tools' names, or one tool, and the messages.
const REVEALING: &str = r#"
{%- if reveal -%}
    {%- set all = namespace(text='') -%}
    {%- for tool in tools or [] -%}
        {%- set all.text = all.text + ('tools:' if loop.first else '') + ' ' + tool.function.name -%}
        {%- if reveal == tool.function.name -%}
            {%- set all.text = all.text + ' (' + tool.function.description + ')' -%}
        {%- endif -%}
    {%- endfor -%}
    {%- for message in messages -%}
        {%- set all.text = all.text + '¦' + message.role + ':' -%}
        {%- if message.reasoning_content -%}
            {%- set all.text = all.text + ' (' + message.reasoning_content + ')' -%}
        {%- endif -%}
        {%- if message.content -%}{%- set all.text = all.text + ' ' + message.content -%}{%- endif -%}
        {%- for call in message.tool_calls or [] -%}
            {%- set all.text = all.text + ' ' + call.function.name + (call.function.arguments | tojson) -%}
        {%- endfor -%}
    {%- endfor -%}
    {%- if reveal == 'effort' -%}{%- set all.text = reasoning_effort -%}{%- endif -%}
    {{- raise_exception('«' + all.text + '»') -}}
{%- endif -%}
"#;

fn serve(model: Synthetic, flags: &[&str]) -> Server {
    let model = model.context_length(1 << 14);
    let template = [REVEALING, TOOL_TEMPLATE].concat();
    Server::tiny(model.chat_template(&template), flags)
}

fn plain_server() -> Server {
    serve(Synthetic::saying("Fine."), &[])
}

/// A call, as a model with the tests' template writes it.
fn call(name: &str, arguments: &str) -> String {
    format!("<tool_call>\n{{\"name\": \"{name}\", \"arguments\": {arguments}}}\n</tool_call>")
}

fn with(request: &Value, more: Value) -> Value {
    let mut request = request.clone();
    let fields = request.as_object_mut().unwrap();
    fields.extend(more.as_object().unwrap().clone());
    request
}

/// Asserts that the request is answered. Gives a line for the tools, if any, and one for each message.
#[track_caller]
fn shown(server: &Server, path: &str, request: &Value) -> Vec<String> {
    server.post(path, request).json();
    let text = reveal(server, path, request, "all");
    let lines = text.split('¦').filter(|line| !line.is_empty());
    lines.map(String::from).collect()
}

#[track_caller]
fn reveal(server: &Server, path: &str, request: &Value, what: &str) -> String {
    let request = with(request, json!({"chat_template_kwargs": {"reveal": what}}));
    let body: Value = serde_json::from_str(&server.post(path, &request).body).unwrap();
    let message = body["error"]["message"].as_str().unwrap_or_default();
    let text = message
        .rsplit_once('«')
        .and_then(|(_, rest)| rest.split_once('»'));
    text.unwrap_or_else(|| panic!("{body}")).0.into()
}

fn png() -> Vec<u8> {
    drawn(16, 16, |x, y| [x as u8 * 16, y as u8 * 16, 0])
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn data_url(bytes: impl AsRef<[u8]>) -> String {
    format!("data:application/octet-stream;base64,{}", base64(bytes))
}

const PDF: &str = "%PDF-1.7\n";
const UNSEEN: &str = "[A picture cannot be shown, as this model does not see pictures]";

#[track_caller]
fn assert_noted(line: &str, role: &str, cause: &str) {
    let is_note = line.starts_with(role)
        && line.contains("[An attachment cannot be shown: ")
        && !line.contains('`');
    assert!(is_note && line.contains(cause), "{line}");
}
