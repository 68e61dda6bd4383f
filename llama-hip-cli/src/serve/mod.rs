//! `llama-hip serve`: OpenAI's HTTP API on the library's engine.

mod access;
mod body;
mod chat;
mod completions;
mod connections;
mod delivery;
mod embedding_queue;
mod embeddings;
mod endpoint;
mod error;
mod fields;
mod form;
mod generation;
mod generator;
mod settings;
mod state;

use std::net::TcpListener;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::State;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use llama_hip::{Cancel, Message, ModelInfo, Overflow};
use serde_json::json;

use self::chat::ChatCompletion;
use self::completions::Completion;
use self::embedding_queue::EmbeddingQueue;
use self::error::ApiError;
use self::generator::{Generator, is_made_to_embed};
use self::state::{Server, now};
use crate::flags::{ModelFlags, SamplingFlags, TemplateFlags};
use crate::problem::Problem;

/// They only move text. The cores are for the model.
const ASYNC_THREADS: usize = 2;

/// Serve a model through OpenAI's HTTP API. The sampling flags set the requests' defaults.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The address to listen on; 0.0.0.0 lets other machines in.
    #[arg(long, default_value = "127.0.0.1")]
    host: String,

    /// The port to listen on; 0 takes a free one.
    #[arg(long, default_value_t = 8080)]
    port: u16,

    /// How many requests generate at once, each with a context of --ctx tokens.
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    parallel: u16,

    /// How many more may wait. Past that, a request gets 429.
    #[arg(long, value_name = "N", default_value_t = 64)]
    queue: u16,

    /// The most RAM for conversations that have left their slots, such as 4GiB; 0 keeps none
    /// [default: half of what the model leaves, up to 8GiB].
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::parse_size(text))]
    prompt_cache: Option<u64>,

    /// The model's name in answers [default: MODEL, or its file's name].
    #[arg(long, value_name = "NAME")]
    alias: Option<String>,

    /// Embed the start of a text that is longer than the model's window, instead of refusing it.
    #[arg(long)]
    truncate: bool,

    #[command(flatten)]
    access: access::Flags,

    #[command(flatten)]
    sampling: SamplingFlags,

    #[command(flatten)]
    template: TemplateFlags,

    #[command(flatten)]
    model: ModelFlags,
}

pub fn run(args: Args) -> Result<()> {
    let abandon = Cancel::new();
    let sampling = args.sampling.options()?;
    // The client owns the history, so nothing is left out of it without a word.
    let template = args.template.options()?.overflow(Overflow::Error);
    let listener = TcpListener::bind((args.host.trim_matches(['[', ']']), args.port));
    let listener = listener.map_err(|error| {
        Problem::new(
            format!("cannot listen on {} port {}: {error}", args.host, args.port),
            "choose another --port or --host",
        )
    })?;
    let policy = args.access.policy(&args.host, listener.local_addr()?.ip());

    let (parallel, mut embeds) = (args.parallel.into(), false);
    let model = args.model.load_with(|path, options| {
        embeds = ModelInfo::read(path).is_ok_and(|info| is_made_to_embed(&info));
        options.parallel(if embeds { 1 } else { parallel })
    })?;
    args.template.warn_of_unread_variables(&model);
    let generator = Generator::new(
        model.clone(),
        parallel,
        args.queue.into(),
        args.prompt_cache,
    );
    if args.template.names_a_file() {
        match generator.start()? {
            // A broken template should stop the start, and not fail every request.
            Some(engine) => drop(engine.chat(&[Message::user("Hi")], &template)?),
            None => tracing::warn!("--template has no use, since the model only embeds"),
        }
    } else if !embeds {
        generator.start()?;
    }
    let server = Server {
        name: args.alias.unwrap_or_else(|| args.model.name.title()),
        started: now(),
        embedding: EmbeddingQueue::new(model.clone(), args.queue.into()),
        model,
        generator,
        sampling,
        template,
        truncate: args.truncate,
        abandon: abandon.clone(),
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(ASYNC_THREADS)
        .enable_all()
        .build()?;
    connections::serve(&runtime, listener, routes(server, policy), &abandon)
}

fn routes(server: Server, policy: access::Policy) -> Router {
    let health = async |State(server): State<Arc<Server>>| {
        let health = server.generator.check_health();
        health.map(|()| Json(json!({"status": "ok"})))
    };
    let models = async |State(server): State<Arc<Server>>| {
        Json(json!({"object": "list", "data": [server.card()]}))
    };
    let model = async |State(server): State<Arc<Server>>| Json(server.card());
    Router::new()
        .route(access::HEALTH, get(health))
        .route("/v1/models", get(models))
        .route("/v1/models/{*name}", get(model))
        .route(
            "/v1/chat/completions",
            post(generation::answer::<ChatCompletion>),
        )
        .route("/v1/completions", post(generation::answer::<Completion>))
        .route("/v1/embeddings", post(embeddings::answer))
        .fallback(async || ApiError::no_such_path())
        .method_not_allowed_fallback(async || ApiError::wrong_method())
        .layer(middleware::from_fn_with_state(
            Arc::new(policy),
            access::guard,
        ))
        .with_state(Arc::new(server))
}
