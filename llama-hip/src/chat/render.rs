//! From messages to a prompt, and to what reads the reply, through the model's template.

use std::collections::HashMap;
use std::sync::Arc;

use llama_hip_models::gguf::ModelDefaults;
use llama_hip_schema as schema;
use llama_hip_schema::json;
use llama_hip_schema::on_deep_stack;
use serde_json::{Map, Value};

use super::markers::Markers;
use super::options::ends_open;
use super::reply_format::{ReplyFormat, Settings};
use crate::constraint::{Call, Check, Matcher, ReplyConstraint};
use crate::generate::{
    Job, OutputProcessor, PlacedImages, PreparedJob, PromptImages, ReplyExpectations, ReplyParser,
    TokenConstraint, check_length,
};
use crate::media::cells::is_cell;
use crate::model::LocalModel;
#[cfg(feature = "worker")]
use crate::model::Method;
use crate::native::{Budget, Failure, Grammar, Turn};
use crate::template::{CompiledTemplate, Ending, RenderRequest};
use crate::{
    ChatOptions, Constraint, Error, GenerateOptions, Message, Model, Picture, Result, Role, Token,
    Tool, ToolChoice,
};

/// The largest context that can be set.
const MOST_COUNTED: usize = 1 << 24;
const MAX_TOOLS: usize = 256;
/// Each loop of a template copies them all.
const MAX_VARIABLES: usize = 256;

/// A template with the tools and variables that it is rendered with, all checked.
pub(crate) struct Renderer {
    model: LocalModel,
    compiled: Arc<CompiledTemplate>,
    /// As the model is shown them.
    tools: Vec<Tool>,
    /// As their grammar enforces them, and what that leaves to be checked.
    callable: Vec<Tool>,
    checks: HashMap<String, Check>,
    variables: Map<String, Value>,
    reasoning: bool,
    continues: bool,
}

pub(crate) struct Rendered {
    messages: Vec<Message>,
    ending: Ending,
    turn: Turn,
    pub(super) tokens: Vec<Token>,
    pictures: PlacedImages,
}

impl Model {
    /// The text that the chat template makes of `messages`, with the opening of a reply if
    /// `add_generation_prompt` is set.
    ///
    /// It is for people to read. Unlike in a real prompt, nothing in it tells the template's
    /// control tokens from their spellings in a message.
    pub fn apply_template(
        &self,
        messages: &[Message],
        options: &ChatOptions,
        add_generation_prompt: bool,
    ) -> Result<String> {
        #[cfg(feature = "worker")]
        if let Some(proxy) = self.proxy() {
            let arguments = (messages, options, add_generation_prompt);
            return proxy.call(
                Method::ApplyTemplate,
                arguments,
                &options.generate.with_own_flag().1,
            );
        }
        if messages.iter().any(|message| !message.pictures.is_empty()) {
            let problem = "a picture has no form as text";
            return Err(Error::invalid("the chat", problem, "leave it out"));
        }
        let renderer = Renderer::new(&self.local()?, options)?;
        let (messages, ending) = match renderer.adapt(messages.into())? {
            (messages, Ending::Open) if !add_generation_prompt => (messages, Ending::Closed),
            adapted => adapted,
        };
        let budget = Budget::to_prepare(options.generate.cancel.as_ref());
        let request = renderer.request(&messages, ending);
        Ok(request
            .render(&renderer.compiled.template, &budget)?
            .prompt())
    }

    /// The tokens of the prompt for a reply to `messages`, with their tools and pictures, also
    /// past the context. Nothing is evaluated, and no picture is decoded.
    pub fn count_tokens(&self, messages: &[Message], options: &ChatOptions) -> Result<usize> {
        #[cfg(feature = "worker")]
        if let Some(proxy) = self.proxy() {
            let cancel = options.generate.with_own_flag().1;
            return proxy.call(Method::CountTokens, (messages, options), &cancel);
        }
        let renderer = Renderer::new(&self.local()?, options)?;
        if messages.is_empty() {
            return Ok(0);
        }
        let budget = Budget::to_prepare(options.generate.cancel.as_ref());
        let rendered = renderer.render(&Vec::from_iter(messages), &budget, MOST_COUNTED)?;
        Ok(rendered.tokens.len())
    }
}

impl Renderer {
    pub(crate) fn new(model: &LocalModel, options: &ChatOptions) -> Result<Self> {
        Error::check_range("the number of tools", options.tools.len(), 0..=MAX_TOOLS)?;
        Error::check_range(
            "the number of template variables",
            options.variables.len(),
            0..=MAX_VARIABLES,
        )?;
        Tool::validate_all(&options.tools)?;
        (options.variables.values())
            .try_for_each(|value| json::check_limits("a template variable", value))?;
        let compiled = match options.tools.is_empty() {
            true => model.templates().get(options.template_text())?,
            false => model.templates().get_for_tools(options.template_text())?,
        };
        let (mut callable, mut checks) = (Vec::new(), HashMap::new());
        for tool in &options.tools {
            let (parameters, check) = schema::for_tool(&tool.parameters)?;
            callable.push(Tool::new(tool.name(), "", parameters));
            checks.extend(check.map(|check| (tool.name().to_owned(), check)));
        }
        let mut variables = options.variables.clone();
        compiled.fit_effort(&mut variables, options.reasoning != Some(false));
        let renderer = Self {
            model: model.clone(),
            compiled,
            tools: options.tools.clone(),
            callable,
            checks,
            variables,
            reasoning: options.reasoning != Some(false),
            continues: options.continues,
        };
        if renderer
            .compiled
            .hides_messages(renderer.request(&[], Ending::Open))
        {
            return Err(Error::Template {
                reason: "it never shows the messages".into(),
            });
        }
        Ok(renderer)
    }

    fn request<'a>(&'a self, messages: &'a [Message], ending: Ending) -> RenderRequest<'a> {
        RenderRequest {
            messages,
            tools: &self.tools,
            tool_choice: ToolChoice::None,
            variables: Some(&self.variables),
            reasoning: self.reasoning,
            ending,
            marked_by: None,
        }
    }

    /// The messages as the template is given them, and what follows them.
    fn adapt(&self, mut messages: Vec<Message>) -> Result<(Vec<Message>, Ending)> {
        if messages.is_empty() {
            return Err(Error::invalid(
                "the chat",
                "it has no message",
                "add one before asking for a reply",
            ));
        }
        add_defaults(&mut messages, self.model.info().defaults());
        let mut ending = Ending::Open;
        if self.continues && ends_open(&messages) {
            let is_empty =
                |last: &mut Message| last.content.is_empty() && last.reasoning.is_empty();
            ending = messages
                .pop_if(is_empty)
                .map_or(Ending::Continued, |_| Ending::Open);
        }
        Ok((self.compiled.adapt(messages, &self.tools), ending))
    }

    /// Renders `messages` for a reply, if they fit a context of `limit`.
    pub(crate) fn render(
        &self,
        messages: &[&Message],
        budget: &Budget<'_>,
        limit: usize,
    ) -> Result<Rendered> {
        let tokenizer = self.model.tokenizer();
        let fewest_tokens = |message: &&Message| {
            let arguments = message.tool_calls.iter().map(|call| call.arguments.len());
            let bytes = message.content.len() + arguments.sum::<usize>();
            tokenizer.fewest_tokens(bytes).max(1)
        };
        check_length(messages.iter().map(fewest_tokens).sum(), limit)?;

        let mut messages: Vec<_> = messages.iter().copied().cloned().collect();
        let markers = Markers::put_into(&mut messages);
        let (messages, ending) = self.adapt(messages)?;
        let request = RenderRequest {
            marked_by: Some(tokenizer),
            ..self.request(&messages, ending)
        };
        let turn = request.render(&self.compiled.template, budget)?;
        let (tokens, pictures) = markers.tokenize(&self.model, &turn.prompt(), limit)?;
        check_length(tokens.len(), limit)?;
        Ok(Rendered {
            messages,
            ending,
            turn,
            tokens,
            pictures,
        })
    }

    pub(crate) fn prepare(
        &self,
        rendered: Rendered,
        options: &GenerateOptions,
        budget: &Budget<'_>,
        limit: usize,
    ) -> Result<PreparedJob> {
        let Rendered {
            messages,
            ending,
            mut turn,
            mut tokens,
            pictures,
        } = rendered;
        if options.prompt_logprobs.is_some() && !pictures.is_empty() {
            let problem = "a picture has no tokens to score";
            return Err(Error::invalid(
                "prompt_logprobs",
                problem,
                "leave one of the two out",
            ));
        }
        if tokens.last().copied().is_some_and(is_cell) {
            return Err(Error::invalid(
                "the prompt",
                "it ends with a picture",
                "put some text after it",
            ));
        }
        let must_call = options.tool_choice == ToolChoice::Required;
        if must_call && self.tools.is_empty() {
            return Err(Error::invalid(
                "tool_choice",
                "a call is required, but none can be made",
                "offer a tool",
            ));
        }
        let may_call = !self.tools.is_empty() && options.tool_choice != ToolChoice::None;
        let unmarked = RenderRequest {
            tools: &self.callable,
            tool_choice: options.tool_choice,
            ..self.request(&messages, ending)
        };
        if may_call || ending == Ending::Continued {
            turn = unmarked.render(&self.compiled.template, budget)?;
        }

        let settings = Settings::of(&turn)?;
        let constraint = options.constraint.as_ref().filter(|_| !must_call);
        let rules = match constraint {
            Some(constraint) => {
                let calls = may_call.then_some(unmarked);
                TokenConstraint::Constrained(Box::new(
                    self.frame(constraint, &mut turn, &settings, calls, budget)?,
                ))
            }
            None if may_call => {
                let grammar = compile_calls(&mut turn, Turn::tool_grammar, budget)?;
                grammar.map_or(TokenConstraint::Free, |grammar| {
                    TokenConstraint::Calls(Matcher::Gbnf(grammar))
                })
            }
            None => TokenConstraint::Free,
        };
        let (tokenizer, mut scored, mut reasoning) = (self.model.tokenizer(), None, None);
        if let Some(answer) = &options.scored_answer {
            let format = self.format(&mut turn, &settings, budget);
            scored = Some(format.append_answer(tokenizer, answer, &mut tokens, limit)?);
        } else if let Some(tokens) = options.reasoning_budget {
            reasoning = (self.format(&mut turn, &settings, budget)).budget(tokenizer, tokens)?;
        }
        let mut job = Job::new(&self.model, tokens.clone(), options, rules, limit)?;
        job.limit_reasoning(reasoning);
        scored.into_iter().for_each(|tokens| job.only_score(tokens));
        job.follow_format(settings.stops, settings.visible_tokens);
        if !pictures.is_empty() {
            job.show(PromptImages::new(&self.model, pictures));
        }
        let given = messages.last().filter(|_| ending == Ending::Continued);
        let expected = ReplyExpectations {
            given: given
                .map(|last| (last.reasoning.clone(), last.content.clone()))
                .unwrap_or_default(),
            is_constrained: constraint.is_some(),
            after_first_call: (options.parallel_tool_calls == Some(false))
                .then(|| job.cancel().clone()),
            checks: self.checks.clone(),
        };
        let shown = |token| {
            if is_cell(token) {
                Picture::TOKEN
            } else {
                token
            }
        };
        let tokens = tokens.into_iter().map(shown).collect();
        let reader =
            OutputProcessor::new(tokens, constraint, Some(ReplyParser::new(turn, expected)));
        Ok(PreparedJob { job, reader })
    }

    fn format<'a>(
        &self,
        turn: &mut Turn,
        settings: &'a Settings,
        budget: &Budget<'_>,
    ) -> ReplyFormat<'a> {
        ReplyFormat::find(turn, settings, |messages, ending| {
            let request = self.request(messages, ending);
            Some(
                request
                    .render(&self.compiled.template, budget)
                    .ok()?
                    .prompt(),
            )
        })
    }

    /// `calls` is the request that `turn` came from, if the reply may be a tool call instead.
    fn frame(
        &self,
        constraint: &Constraint,
        turn: &mut Turn,
        settings: &Settings,
        calls: Option<RenderRequest<'_>>,
        budget: &Budget<'_>,
    ) -> Result<ReplyConstraint> {
        let (template, tokenizer) = (&self.compiled.template, self.model.tokenizer());
        let answer = self.model.constraints().start(constraint, budget)?;
        let frame = self.format(turn, settings, budget);
        let call = || {
            let Some(request) = calls else {
                return Ok(None);
            };
            if let Some(grammar) = compile_calls(turn, Turn::call_grammar, budget)? {
                return Ok(Some(Call::after_marker(grammar)));
            }
            let mut required = RenderRequest {
                tool_choice: ToolChoice::Required,
                ..request
            }
            .render(template, budget)?;
            Ok(compile_calls(&mut required, Turn::tool_grammar, budget)?.map(Call::bare_json))
        };
        let (fork, reasoning) = frame.forks(tokenizer, self.reasoning, call)?;
        Ok(ReplyConstraint::bare(tokenizer, answer).starting_at(fork, reasoning))
    }
}

/// Puts the system prompt and the example messages that come with a model before a chat.
fn add_defaults(messages: &mut Vec<Message>, defaults: &ModelDefaults) {
    let leading = messages.iter().take_while(|it| it.role == Role::System);
    let start = leading.count();
    let system = defaults.system.iter().filter(|_| start == 0);
    let examples = (defaults.messages.iter()).map(|(role, text)| match role.as_str() {
        "system" => Message::system(text),
        "assistant" => Message::assistant(text),
        _ => Message::user(text),
    });
    messages.splice(start..start, system.map(Message::system).chain(examples));
}

fn compile_calls(
    turn: &mut Turn,
    compile: fn(&Turn) -> Result<Option<Grammar>, Failure>,
    budget: &Budget<'_>,
) -> Result<Option<Grammar>> {
    on_deep_stack(move || {
        budget.spend("the tools' parameters", || {
            compile(turn).map_err(Error::template)
        })
    })
}
