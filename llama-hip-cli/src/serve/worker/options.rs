//! A task's settings, laid over the model's own, in the library's terms.

use llama_hip::{
    ChatOptions, Constraint, Engine, GenerateOptions, Message, Model, Overflow, Token, Tool,
    ToolChoice,
};
use serde_json::{Value, json};

use crate::flags::Builder;
use crate::serve::error::ApiError;
use crate::serve::task::{Calling, Chat, Definition, Form, Prompt, Settings};

/// All but the sampling, which each copy has for itself.
pub fn generate(
    settings: &Settings,
    model: &Model,
    defaults: GenerateOptions,
) -> Result<GenerateOptions, ApiError> {
    check_stop_tokens(&settings.stop_tokens, model)?;
    Ok(defaults
        .with(
            settings.form.as_ref().map(constraint).transpose()?,
            GenerateOptions::constraint,
        )
        .with(settings.logprobs, GenerateOptions::logprobs)
        .with(&settings.biases, |options, &(token, bias)| {
            options.logit_bias(token, bias.unwrap_or(f32::NEG_INFINITY))
        }))
}

pub fn prompt<'a>(prompt: &'a Prompt, _model: &Model) -> Result<llama_hip::Prompt<'a>, ApiError> {
    Ok(match prompt {
        Prompt::Text(text) => text.into(),
        Prompt::Tokens(tokens) => tokens.into(),
        Prompt::Markup(text) => llama_hip::Prompt::markup(text),
        Prompt::Gap { before, after } => llama_hip::Prompt::infill(before, after),
    })
}

/// A client that counts on more context than `engine` has is refused, and does not lose turns that it
/// sized to fit. As in Ollama, none can count on more than the model was trained for.
pub fn within(mut chat: Chat, engine: &Engine) -> Chat {
    let trained = engine.model().info().context_length().unwrap_or(u32::MAX);
    let expected = chat.expected_context.unwrap_or(0).min(trained as usize);
    chat.drops_oldest &= expected <= engine.context_size();
    chat
}

pub fn chat(
    chat: Chat,
    defaults: ChatOptions,
    generate: GenerateOptions,
) -> (Vec<Message>, ChatOptions, GenerateOptions) {
    let generate = generate
        .parallel_tool_calls(!chat.ends_after_one_call)
        .tool_choice(match chat.calling {
            Calling::Auto => ToolChoice::Auto,
            Calling::Required => ToolChoice::Required,
            Calling::None => ToolChoice::None,
        });
    let options = defaults
        .generate(generate.clone())
        .continue_final_message(chat.continues_last)
        .with(
            chat.drops_oldest.then_some(Overflow::DropOldest),
            ChatOptions::overflow,
        )
        .with(chat.reasoning.is_on, ChatOptions::reasoning)
        .with(chat.reasoning.level, |options, level| {
            options.variable("reasoning_effort", level)
        })
        .with(chat.tools.into_iter().map(tool), ChatOptions::tool)
        .with(chat.variables, |options, (name, value)| {
            options.variable(name, value)
        });
    (chat.messages, options, generate)
}

fn tool(tool: Definition) -> Tool {
    let no_parameters = || json!({"type": "object", "properties": {}});
    Tool::new(
        tool.name,
        tool.description.unwrap_or_default(),
        tool.parameters.unwrap_or_else(no_parameters),
    )
}

fn constraint(form: &Form) -> llama_hip::Result<Constraint> {
    match form {
        Form::Object => Constraint::json_schema(&json!({"type": "object"})),
        Form::Schema(Value::String(text)) => Constraint::parse_json_schema(text),
        Form::Schema(schema) => Constraint::json_schema(schema),
        Form::Grammar(grammar) => Constraint::gbnf(grammar),
        Form::Regex(pattern) => Constraint::regex(pattern),
    }
}

/// vLLM's clients list the control tokens that end a turn, at which a reply ends here unasked.
fn check_stop_tokens(tokens: &[Token], model: &Model) -> Result<(), ApiError> {
    for &token in tokens {
        let text = model.detokenize(&[token])?;
        if model.tokenize_markup(&text)? == model.tokenize(&text)? {
            let cause = format!("token {token} is the text {text:?}");
            return Err(ApiError::invalid(
                "stop_token_ids",
                cause,
                "send that text in `stop`",
            ));
        }
    }
    Ok(())
}
