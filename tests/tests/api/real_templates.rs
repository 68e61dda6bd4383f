//! The chat templates that come with llama.cpp's source, beside Python's Jinja.

use std::path::Path;
use std::process::{Command, Stdio};

use ggml_hip_build::env::Env;
use ggml_hip_build::upstream;
use llama_hip::{
    ChatOptions, Constraint, Error, FinishReason, Message, Model, Role, Tool, ToolCall,
};
use serde_json::{Map, Value, json};
use tests::Synthetic;

use crate::support::{greedy, load};

/// These take speech, or a text and two languages, and no conversation.
const NOT_FOR_CHAT: [&str; 3] = ["-tts", "-ASR", "translategemma"];

/// Where a prompt is not Jinja's, by template and case, and why. No case stands for all with tools.
const DIFFERENT: [(&str, &str, &str); 8] = [
    (
        "LFM2.5-VL",
        "reasoning",
        "llama.cpp shows earlier reasoning",
    ),
    (
        "LFM2.5-VL",
        "text and call",
        "llama.cpp shows the call's reasoning",
    ),
    (
        "Distill-Qwen",
        "",
        "it lists no tools, so the system prompt does",
    ),
    (
        "firefunction",
        "",
        "it lists no tools, so the system prompt does",
    ),
    (
        "DeepSeek-V3.1",
        "",
        "it lists no tools, so the system prompt does",
    ),
    (
        "functionary-medium-v3.1",
        "",
        "Jinja escapes its tools as HTML",
    ),
    (
        "Ministral-3",
        "reasoning",
        "llama.cpp shows earlier reasoning",
    ),
    (
        "gpt-oss",
        "text and call",
        "llama.cpp shows the call's reasoning",
    ),
];

struct Case {
    name: &'static str,
    messages: Vec<Message>,
    continues: bool,
}

/// Each text has a character that the mask marks.
fn text(word: &str) -> String {
    format!("{word}<{word}")
}

fn call(content: &str, ids: &[&str]) -> Message {
    let mut message = Message::assistant(content);
    let call = |id: &&str| {
        ToolCall::new(
            *id,
            "weather",
            json!({"city": text(&format!("city{}", &id[8..]))}).to_string(),
        )
    };
    message.tool_calls = ids.iter().map(call).collect();
    message
}

fn cases() -> Vec<Case> {
    let system = |word| Message::system(text(word));
    let user = |word| Message::user(text(word));
    let assistant = |word| Message::assistant(text(word));
    let result = |id: &str| Message::tool_result(id, text(&format!("result{}", &id[8..])));
    let reasoned = |mut message: Message| {
        message.reasoning = text("thought");
        message
    };
    let (first, second, long) = ("abcdefgh1", "abcdefgh2", "call_abcdefghijklmnop");
    let case = |name, messages: &[Message]| Case {
        name,
        messages: messages.into(),
        continues: name == "prefill",
    };
    vec![
        case(
            "turns",
            &[
                system("rules"),
                user("one"),
                assistant("two"),
                user("three"),
            ],
        ),
        case("systems", &[system("rules"), system("more"), user("one")]),
        case(
            "late system",
            &[
                system("rules"),
                user("one"),
                assistant("two"),
                system("late"),
                user("three"),
            ],
        ),
        case(
            "repeats",
            &[
                assistant("hello"),
                user("one"),
                user("two"),
                assistant("three"),
                assistant("four"),
                user("five"),
            ],
        ),
        case(
            "reasoning",
            &[user("one"), reasoned(assistant("two")), user("three")],
        ),
        case(
            "call",
            &[
                system("rules"),
                user("one"),
                call("", &[first]),
                result(first),
            ],
        ),
        case(
            "long id",
            &[
                user("one"),
                call("", &[long]),
                result(long),
                assistant("two"),
                user("three"),
            ],
        ),
        case(
            "parallel",
            &[
                user("one"),
                call("", &[first, second]),
                result(first),
                result(second),
            ],
        ),
        case(
            "text and call",
            &[
                user("one"),
                reasoned(call(&text("two"), &[first])),
                result(first),
                user("three"),
            ],
        ),
        case("prefill", &[user("one"), assistant("two")]),
    ]
}

fn parameters() -> Value {
    json!({"type": "object", "properties": {"city": {"type": "string", "description": text("place")}}, "required": ["city"]})
}

impl Case {
    fn has_tools(&self) -> bool {
        self.messages
            .iter()
            .any(|message| message.role == Role::Tool)
    }

    /// What transformers would hand to the template.
    fn variables(&self, model: &Model) -> Value {
        let message = |message: &Message| {
            let mut fields = json!({"role": message.role, "content": message.content});
            if !message.reasoning.is_empty() {
                fields["reasoning_content"] = json!(message.reasoning);
            }
            if let Some(id) = &message.tool_call_id {
                (fields["name"], fields["tool_call_id"]) = (json!("weather"), json!(id));
            }
            let calls = message.tool_calls.iter().map(|call| {
                let function =
                    json!({"name": call.name, "arguments": call.parse::<Value>().unwrap()});
                json!({"type": "function", "function": function, "id": call.id})
            });
            if !message.tool_calls.is_empty() {
                fields["tool_calls"] = calls.collect();
            }
            fields
        };
        let token = |key: &str| {
            let id = model
                .info()
                .get(&format!("tokenizer.ggml.{key}_token_id"))
                .unwrap();
            model
                .detokenize(&[id.to_string().parse().unwrap()])
                .unwrap()
        };
        let mut variables = json!({
            "messages": Value::from_iter(self.messages.iter().map(message)),
            "add_generation_prompt": !self.continues, "enable_thinking": true,
            "bos_token": token("bos"), "eos_token": token("eos"), "date_string": "today", "datetime": "today",
        });
        if self.has_tools() {
            let function = json!({"name": "weather", "description": text("forecast"), "parameters": parameters()});
            variables["tools"] = json!([{"type": "function", "function": function}]);
        }
        variables
    }

    /// Whether `prompt` has every message's text and every call's arguments.
    fn is_whole_in(&self, prompt: &str) -> bool {
        self.messages.iter().all(|message| {
            let city = |call: &ToolCall| {
                call.parse::<Value>().unwrap()["city"]
                    .as_str()
                    .unwrap()
                    .to_owned()
            };
            let mut texts = message
                .tool_calls
                .iter()
                .map(city)
                .chain([message.content.clone()]);
            texts.all(|text| prompt.contains(&text))
        })
    }

    fn prompt(&self, model: &Model, options: &ChatOptions) -> llama_hip::Result<String> {
        let options = options
            .clone()
            .continue_final_message(self.continues)
            .generate(greedy(0));
        let with_tool = options
            .clone()
            .tool(Tool::new("weather", text("forecast"), parameters()));
        let mut chat = match self.has_tools().then(|| model.chat_with(with_tool)) {
            None | Some(Err(Error::Unsupported { .. })) => model.chat_with(options)?,
            Some(chat) => chat?,
        };
        *chat.messages_mut() = self.messages.clone();
        model.detokenize(&chat.reply()?.finish()?.prompt_tokens)
    }
}

/// By name, the source of each template, and its prompts from Python's Jinja.
pub fn chat_templates(conversations: Value) -> Map<String, Value> {
    let tree = upstream::whole(&Env::current()).unwrap();
    let python = std::env::var_os("JINJA_PYTHON")
        .expect("JINJA_PYTHON should name a Python that has jinja2");
    let mut child = Command::new(python)
        .arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("templates/render.py"))
        .arg(tree.join("models/templates"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    serde_json::to_writer(child.stdin.take().unwrap(), &conversations).unwrap();
    let mut templates: Map<_, _> =
        serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    templates.retain(|name, _| !NOT_FOR_CHAT.iter().any(|part| name.contains(part)));
    templates
}

#[test]
#[ignore = "needs JINJA_PYTHON, a Python with jinja2"]
fn real_templates_lose_nothing_and_agree_with_jinja() {
    let (model, cases) = (load(&Synthetic::llama().context_length(1 << 15)), cases());
    let templates = chat_templates(cases.iter().map(|case| case.variables(&model)).collect());
    let (mut faults, mut equal, mut adapted) = (Vec::new(), 0, 0);
    for (name, template) in &templates {
        let options = ChatOptions::new().template(template["source"].as_str().unwrap());
        let options = options
            .variable("date_string", "today")
            .variable("datetime", "today");
        for (case, theirs) in cases.iter().zip(template["prompts"].as_array().unwrap()) {
            let theirs = theirs
                .as_str()
                .filter(|theirs| case.is_whole_in(theirs) && !case.continues);
            let is_known = |&(template, only, _): &(&str, &str, &str)| {
                name.contains(template)
                    && (only == case.name || only.is_empty() && case.has_tools())
            };
            let theirs = theirs.filter(|_| !DIFFERENT.iter().any(is_known));
            let fault = match (case.prompt(&model, &options), theirs) {
                (Err(error), _) => format!("is refused: {error}"),
                (Ok(ours), _) if !case.is_whole_in(&ours) => format!("loses text: {ours:?}"),
                (Ok(ours), _) if case.continues && !ours.ends_with(&text("two")) => {
                    format!("is closed: {ours:?}")
                }
                (Ok(ours), Some(theirs)) if ours != theirs => {
                    let same = ours
                        .bytes()
                        .zip(theirs.bytes())
                        .take_while(|(a, b)| a == b)
                        .count();
                    let rest = |text: &str| {
                        String::from_utf8_lossy(&text.as_bytes()[same.saturating_sub(20)..])
                            .chars()
                            .take(140)
                            .collect::<String>()
                    };
                    format!("differs:\n    {:?}\n    {:?}", rest(&ours), rest(theirs))
                }
                (Ok(_), theirs) => {
                    *(if theirs.is_some() {
                        &mut equal
                    } else {
                        &mut adapted
                    }) += 1;
                    continue;
                }
            };
            faults.push(format!("{name}, {}: {fault}", case.name));
        }

        let answer = greedy(200).constraint(Constraint::regex("yes").unwrap());
        let output = (model.chat_with(options.reasoning(false).generate(answer)))
            .and_then(|mut chat| chat.send("a")?.finish());
        if !output.as_ref().is_ok_and(|output| {
            (output.text.as_str(), output.finish_reason) == ("yes", FinishReason::Stop)
        }) {
            faults.push(format!(
                "{name}, constrained: {:?}",
                output.map(|output| output.text)
            ));
        }
    }
    println!(
        "{} templates: {equal} prompts equal Jinja's, {adapted} are adapted or continued",
        templates.len()
    );
    assert!(
        faults.is_empty() && templates.len() > 50,
        "{}",
        faults.join("\n")
    );
}
