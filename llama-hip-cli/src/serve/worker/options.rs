//! A task's settings, laid over the model's own, in the library's terms.

use std::collections::BTreeMap;

use llama_hip::{
    ChatOptions, Constraint, Engine, GenerateOptions, Message, Model, Overflow, Token, Tool,
    ToolChoice,
};
use serde_json::{Value, json};

use crate::flags::Builder;
use crate::serve::error::ApiError;
use crate::serve::task::{Calling, Chat, Definition, Form, Piece, Prompt, Settings};

/// All but the sampling, which each copy has for itself.
pub fn generate(
    settings: &Settings,
    model: &Model,
    defaults: GenerateOptions,
) -> Result<GenerateOptions, ApiError> {
    Ok(defaults
        .skip_special_tokens(!settings.shows_control_tokens)
        .with(
            settings.form.as_ref().map(constraint).transpose()?,
            GenerateOptions::constraint,
        )
        .with(settings.logprobs, GenerateOptions::logprobs)
        .with(stops(&settings.stop_tokens, model)?, GenerateOptions::stop)
        .with(
            biases(&settings.biases, model)?,
            |options, (token, bias)| options.logit_bias(token, bias),
        ))
}

pub fn prompt<'a>(prompt: &'a Prompt, model: &Model) -> Result<llama_hip::Prompt<'a>, ApiError> {
    Ok(match prompt {
        Prompt::Tokens(tokens) => tokens.into(),
        Prompt::Markup(text) => llama_hip::Prompt::markup(text),
        Prompt::Mixed(pieces) => {
            // As in llama-server, only a prompt that starts with text gets the opening token.
            let starts_with_text = matches!(pieces.first(), Some(Piece::Text(_)));
            let mut all = Vec::from_iter(model.special_tokens().0.filter(|_| starts_with_text));
            for piece in pieces {
                all.extend(tokens(piece, model)?);
            }
            all.into()
        }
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

fn tokens(piece: &Piece, model: &Model) -> llama_hip::Result<Vec<Token>> {
    match piece {
        Piece::Token(token) => Ok(vec![*token]),
        Piece::Text(text) => model.tokenize_markup(text),
    }
}

/// One for each token, however often it is named.
fn biases(
    named: &[(Piece, Option<f32>)],
    model: &Model,
) -> llama_hip::Result<BTreeMap<Token, f32>> {
    let mut sums = BTreeMap::<Token, f32>::new();
    for (piece, bias) in named {
        for token in tokens(piece, model)? {
            let sum = sums.entry(token).or_default();
            *sum = match bias {
                Some(bias) if sum.is_finite() => (*sum + bias).clamp(-100.0, 100.0),
                _ => f32::NEG_INFINITY,
            };
        }
    }
    Ok(sums)
}

/// A control token's spelling stops a reply at that token. A word's would also stop it amid others.
fn stops(tokens: &[Token], model: &Model) -> Result<Vec<String>, ApiError> {
    let spelling = |&token: &Token| {
        let text = model.detokenize(&[token])?;
        if model.tokenize_markup(&text)? != model.tokenize(&text)? {
            return Ok(text);
        }
        let cause = format!("token {token} is the text {text:?}");
        Err(ApiError::invalid(
            "stop_token_ids",
            cause,
            "send that text in `stop`",
        ))
    };
    tokens.iter().map(spelling).collect()
}
