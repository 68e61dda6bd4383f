//! `peer MODEL THREADS TOKENS REPETITIONS CASE...`: prints each case's rates with llama-bench's JSON fields.

use std::error::Error;
use std::num::NonZeroU32;
use std::time::Instant;

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_backend::LlamaBackend;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llguidance::api::TopLevelGrammar;
use llguidance::{Matcher, ParserFactory};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [path, threads, tokens, repetitions, cases @ ..] = &arguments[..] else {
        return Err("usage: peer MODEL THREADS TOKENS REPETITIONS CASE...".into());
    };
    let (threads, tokens, repetitions) = (threads.parse()?, tokens.parse()?, repetitions.parse()?);

    let mut backend = LlamaBackend::init()?;
    backend.void_logs();
    let model = LlamaModel::load_from_file(&backend, path, &LlamaModelParams::default())?;
    let params = LlamaContextParams::default()
        .with_n_ctx(NonZeroU32::new(tokens))
        .with_n_threads(threads)
        .with_n_threads_batch(threads);
    let mut context = model.new_context(&backend, params)?;
    let mut factory = ParserFactory::new_simple(&LlamaSampler::llguidance_tok_env(&model))?;
    factory.quiet();

    let mut results = Vec::new();
    for case in cases {
        let mut rates = Vec::new();
        for seed in 0..=repetitions {
            context.clear_kv_cache();
            let started = Instant::now();
            std::hint::black_box(generate(
                &model,
                &mut context,
                sampler(case, &model, &factory, seed)?,
                tokens,
            )?);
            rates.push(f64::from(tokens) / started.elapsed().as_secs_f64());
        }
        // The first run is the warm-up.
        results.push(json!({"test": case, "samples_ts": rates[1..]}));
    }
    println!("{}", Value::from(results));
    Ok(())
}

fn sampler(
    case: &str,
    model: &LlamaModel,
    factory: &ParserFactory,
    seed: u32,
) -> Result<LlamaSampler> {
    let guided = |schema: &str| -> Result<LlamaSampler> {
        let mut schema: Value = serde_json::from_str(schema)?;
        schema["x-guidance"] =
            json!({"whitespace_flexible": false, "item_separator": ", ", "key_separator": ": "});
        Ok(Matcher::new(factory.create_parser(TopLevelGrammar::from_json_schema(schema))).into())
    };
    let mut chain = match case {
        "penalties" => vec![LlamaSampler::penalties(model.n_vocab(), 64, 1.1, 0.1, 0.1)],
        "json-string" => vec![guided(include_str!(
            "../../src/bin/bench/long-string.json"
        ))?],
        "json-keys" => vec![guided(include_str!("../../src/bin/bench/fixed-keys.json"))?],
        _ => Vec::new(),
    };
    match case {
        "top-p" | "penalties" => chain.push(LlamaSampler::top_p(0.95, 1)),
        _ => chain.extend([
            LlamaSampler::top_k(40),
            LlamaSampler::top_p(0.95, 1),
            LlamaSampler::min_p(0.05, 1),
        ]),
    }
    chain.extend([LlamaSampler::temp(0.8), LlamaSampler::dist(seed)]);
    Ok(LlamaSampler::chain_simple(chain))
}

fn generate(
    model: &LlamaModel,
    context: &mut LlamaContext<'_>,
    mut sampler: LlamaSampler,
    tokens: u32,
) -> Result<String> {
    let (mut batch, mut token, mut bytes) = (LlamaBatch::new(1, 1), LlamaToken(300), Vec::new());
    for position in 0..tokens.try_into()? {
        batch.clear();
        batch.add(token, position, &[0], true)?;
        context.decode(&mut batch)?;
        token = sampler.sample(context, 0);
        bytes.extend(model.vocab().token_to_piece(token, false, None));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
