//! Calls in the own form of each template that comes with llama.cpp, through its grammar and parser.

use llama_hip::{ChatOptions, Error, Message, Model, Tool, ToolCall, ToolChoice};
use serde_json::{Value, json};
use tests::Synthetic;

use crate::real_templates::chat_templates;
use crate::support::{greedy, load, tiny};
use crate::written_calls::{calls_of, reply};

/// These list no tools and write no calls.
const WITHOUT_TOOLS: [&str; 5] = ["SmolLM3", "Distill-Llama", "gemma-2", "rwkv", "Phi-3.5"];
/// The cases that fail, by template, and why.
const KNOWN: [(&str, &str, &str); 2] = [
    (
        "Distill-Qwen",
        "after a result",
        "the template itself leaves out the opener of a second call",
    ),
    (
        "Solar",
        "mention",
        "llama.cpp does not find the headers of its answer and its reasoning",
    ),
];

/// What the templates write where the model has ended its turn.
const ENDS_OF_TURN: [&str; 26] = [
    "<|content_model_end_sampling|>",
    "<|message_sep|>\n\nassistant",
    "<|im_end|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|eot|>",
    "<|call|>",
    "<|calls|>",
    "<|return|>",
    "<|tool_response>",
    "<turn|>",
    "<|end_of_text|>",
    "<|end_of_msg|>",
    "<|role_end|>",
    "<|ifm|im_end|>",
    "<|END_OF_TURN_TOKEN|>",
    "\n<|START_OF_TURN_TOKEN|><|SYSTEM_TOKEN|>",
    "<｜end▁of▁sentence｜>",
    "<｜hy_eos:opensource｜>",
    "<seed:eos>",
    "<end_of_sentence>",
    "<SPECIAL_12>",
    "</assistant>",
    "<sep>",
    "[e~[",
    "\n<|end|>\n",
];

const THOUGHT: &str = "Pondering";
const FIRST: &str = "a b\n  <c> 猫";

fn tools(options: ChatOptions) -> ChatOptions {
    let described = |mut schema: Value| {
        schema["description"] = "Some value".into();
        schema
    };
    let of = |kind: &str| described(json!({"type": kind}));
    let range = json!({"type": "object", "properties": {"from": of("integer"), "to": of("integer")}, "required": ["from", "to"]});
    let properties = json!({
        "path": of("string"), "mode": of("string"), "offset": of("integer"), "limit": of("integer"),
        "raw": of("boolean"), "range": described(range),
        "tags": described(json!({"type": "array", "items": {"type": "string"}})),
    });
    let read = json!({"type": "object", "properties": properties, "required": ["path", "mode"]});
    let list = json!({"type": "object", "properties": {"folder": of("string")}});
    (options.tool(Tool::new("read", "Reads a file", read))).tool(Tool::new("list", "Lists", list))
}

fn calling(calls: &[(&str, Value)]) -> Message {
    let call = |(index, (name, arguments)): (usize, &(&str, Value))| {
        ToolCall::new(format!("abcdefgh{index}"), *name, arguments.to_string())
    };
    let mut message = Message::assistant("");
    message.tool_calls = calls.iter().enumerate().map(call).collect();
    message
}

/// What a model writes for `message` after `history`: the part of the rendered chat after the prompt.
fn written(model: &Model, options: &ChatOptions, history: &[Message], message: &Message) -> String {
    let prompt = model.apply_template(history, options, true).unwrap();
    let mut message = message.clone();
    if message.reasoning.is_empty() {
        message.reasoning = THOUGHT.into();
    }
    let whole = [history, &[message.clone()]].concat();
    let whole = model.apply_template(&whole, options, false).unwrap();
    let last = &history.last().unwrap().content;
    let [prompt, whole] = [&prompt, &whole].map(|text| text.rsplit_once(last).unwrap().1);

    let differs = |&(at, _): &(usize, char)| !whole.starts_with(&prompt[..at]);
    let boundaries = prompt.char_indices().chain([(prompt.len(), '<')]);
    let shared = (boundaries.take_while(|it| !differs(it)))
        .filter(|&(at, next)| "<\n".contains(next) || prompt[..at].ends_with(['>', '\n']))
        .last()
        .map_or(0, |(at, _)| at);
    // Some templates write the last message differently once another follows.
    let mut reply = &whole[shared..];
    for header in ["<|im_start|>assistant\n", "<|CHATBOT_TOKEN|>"] {
        let after = reply.split_once(header).map(|(_, after)| after);
        reply = after.filter(|after| !after.is_empty()).unwrap_or(reply);
    }
    // Many open the reasoning in the prompt, and leave it out of the history.
    let closer = match prompt.trim_end().ends_with("<think>") && !reply.contains("</think>") {
        true => format!("{}</think>", message.reasoning),
        false => String::new(),
    };
    let end = ENDS_OF_TURN.iter().filter_map(|end| reply.find(end)).min();
    let reply = &reply[..end.unwrap_or(reply.len())];
    let reply = if reply.starts_with(" to=") {
        reply.trim_end()
    } else {
        reply.trim()
    };
    // Inkling's first template makes a block of the empty text before a call.
    let reply = reply.replace("<|content_text|><|end_message|><|message_model|>", "");
    closer + reply.trim_end_matches("<|message_sep|>")
}

/// The cases that fail, and how many there are in all.
fn faults(model: &Model, options: &ChatOptions) -> (Vec<String>, usize) {
    let backwards = json!({"limit": 20, "offset": 5, "mode": "r", "path": FIRST});
    let nested = json!({"tags": ["x", "y"], "path": "p", "range": {"to": 9, "from": 1}, "raw": true, "mode": "r"});
    let (backwards, nested, bare) = (("read", backwards), ("read", nested), ("list", json!({})));
    // The last message has the cue of the case's reply.
    let question = |cue: &str| vec![Message::user(cue)];
    let mut cut_off = calling(std::slice::from_ref(&bare));
    cut_off.tool_calls[0].arguments = r#"{"folder": "Unfinished"#.into();
    let result = Message::tool_result("abcdefgh0", "Outcome");
    let after_result = [question("Question"), vec![cut_off, result]].concat();
    let mut mention = Message::assistant("Use {braces}.");
    mention.reasoning = format!("{THOUGHT}: <tool_call> and <｜DSML｜tool_calls> are not needed.");

    let (auto, required) = (ToolChoice::Auto, ToolChoice::Required);
    let one = |call: &(&str, Value)| calling(std::slice::from_ref(call));
    let two = calling(&[backwards.clone(), bare.clone()]);
    let mut cases = [
        ("backwards", question("CueA"), one(&backwards), auto),
        ("required", question("CueB"), one(&backwards), required),
        ("nested", question("CueC"), one(&nested), auto),
        ("no arguments", question("CueD"), one(&bare), auto),
        ("two", question("CueE"), two, auto),
        (
            "after a result",
            after_result.clone(),
            one(&backwards),
            required,
        ),
        ("mention", question("CueF"), mention, auto),
    ]
    .map(|case| (written(model, options, &case.1, &case.2), case))
    .to_vec();
    // Some formats have only one call in a turn.
    cases.retain(|(text, (case, ..))| *case != "two" || text.contains("list"));

    let script = cases
        .iter()
        .fold(Synthetic::saying(""), |script, (text, (_, history, ..))| {
            script.after(&history.last().unwrap().content, text)
        });
    let scripted = load(&script.control_tokens(["<|calls|>"]).context_length(1 << 15));
    let mut chat = scripted.chat_with(options.clone()).unwrap();
    let mut faults = Vec::new();
    let prompt = model.apply_template(&after_result, options, true).unwrap();
    let parts = ["Reads a file", "Unfinished", "Outcome"];
    if !parts.iter().all(|part| prompt.contains(part)) {
        faults.push(format!("a tool, a call or a result is missing: {prompt:?}"));
    }
    for (text, (case, history, message, choice)) in &cases {
        chat.messages_mut().clone_from(history);
        let outcome = reply(&mut chat, text, &greedy(400).tool_choice(*choice));
        let is_right = |got: &Message| {
            calls_of(got) == calls_of(message) && got.content.trim() == message.content
        };
        match outcome.map(|output| Message::from(&output)) {
            Ok(got) if is_right(&got) => {}
            Ok(got) => faults.push(format!("{case}: {text:?} gave {got:?}")),
            Err(fault) => faults.push(format!("{case}: {text:?}: {fault}")),
        }
    }
    // The grammar of a required call starts in the prompt, which then ends otherwise.
    let direct = options
        .clone()
        .reasoning(false)
        .variable("reasoning_effort", "low");
    chat.set_options(direct).unwrap();
    let started = chat.send_with("Again", &greedy(1).tool_choice(required));
    if let Err(error) = started.and_then(|reply| reply.finish()) {
        faults.push(format!("without reasoning: {error}"));
    }
    (faults, cases.len())
}

#[test]
#[ignore = "needs JINJA_PYTHON, a Python with jinja2"]
fn real_templates_give_back_a_call_in_their_own_form() {
    let (model, mut all_faults) = (tiny(), Vec::new());
    let (mut templates, mut cases) = (0, 0);
    for (name, template) in chat_templates(json!([])) {
        let options = ChatOptions::new().template(template["source"].as_str().unwrap());
        let options = tools(options.variable("reasoning_effort", "high"));
        if WITHOUT_TOOLS.iter().any(|part| name.contains(part)) {
            let refusal = model.chat_with(options);
            assert!(matches!(refusal, Err(Error::Unsupported { .. })), "{name}");
            continue;
        }
        let (mut faults, count) = faults(&model, &options);
        let is_known = |fault: &String| {
            let is_this = |&(template, case, _): &(&str, &str, &str)| {
                name.contains(template) && fault.starts_with(case)
            };
            KNOWN.iter().any(is_this)
        };
        faults.retain(|fault| !is_known(fault));
        all_faults.extend(faults.iter().map(|fault| format!("{name}, {fault}")));
        (templates, cases) = (templates + 1, cases + count);
    }
    println!("{templates} templates, {cases} replies");
    assert!(
        all_faults.is_empty() && templates > 50,
        "{}",
        all_faults.join("\n")
    );
}
