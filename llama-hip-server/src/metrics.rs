//! What is counted for each model, and each request's part in that.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use llama_hip::Usage;
use llama_hip::worker::{Report, Request};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Metric, Registry};

use crate::executor::Status;
use crate::request_log::RequestLog;

const FIRST_TOKEN_BUCKETS: [f64; 11] =
    [0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];

type Label = (&'static str, String);
type ByModel<M> = Family<[Label; 1], M>;

pub struct Metrics {
    loaded: ByModel<Gauge>,
    memory: ByModel<Gauge>,
    waiting: ByModel<Gauge>,
    running: ByModel<Gauge>,
    prompt_tokens: ByModel<Counter>,
    cached_tokens: ByModel<Counter>,
    prompt_seconds: ByModel<Counter<f64, AtomicU64>>,
    generated_tokens: ByModel<Counter>,
    generation_seconds: ByModel<Counter<f64, AtomicU64>>,
    drafted_tokens: ByModel<Counter>,
    accepted_tokens: ByModel<Counter>,
    drafted_by_source: Family<[Label; 2], Counter>,
    accepted_by_source: Family<[Label; 2], Counter>,
    loads: ByModel<Counter>,
    restarts: ByModel<Counter>,
    failures: ByModel<Counter>,
    first_token: ByModel<Histogram>,
    outcomes: Family<[Label; 2], Counter>,
    registry: Registry,
}

/// Registers metrics that each model has from the start.
struct Registrar(Registry, Vec<[Label; 1]>);

impl Registrar {
    fn add<M: Default>(&mut self, name: &str, help: &str) -> ByModel<M>
    where
        ByModel<M>: Metric,
    {
        self.add_with(name, help, M::default)
    }

    /// With a second label, whose values appear as they occur.
    fn add_by_kind(&mut self, name: &str, help: &str) -> Family<[Label; 2], Counter> {
        let family = Family::default();
        self.0.register(name, help, family.clone());
        family
    }

    fn add_with<M>(&mut self, name: &str, help: &str, make: fn() -> M) -> ByModel<M>
    where
        ByModel<M>: Metric,
    {
        let family = Family::new_with_constructor(make);
        self.1
            .iter()
            .for_each(|model| drop(family.get_or_create(model)));
        self.0.register(name, help, family.clone());
        family
    }
}

fn label(model: &str) -> [Label; 1] {
    [("model", model.into())]
}

impl Metrics {
    pub fn new<'a>(models: impl Iterator<Item = &'a str>) -> Self {
        let mut all = Registrar(
            Registry::with_prefix("llama_hip"),
            models.map(label).collect(),
        );
        Self {
            loaded: all.add("model_loaded", "Whether the model is loaded"),
            memory: all.add(
                "memory_bytes",
                "The memory of the weights and contexts, on all devices",
            ),
            waiting: all.add(
                "requests_waiting",
                "Requests that wait for a slot, or for the model to load",
            ),
            running: all.add("requests_running", "Requests that are generating"),
            prompt_tokens: all.add("prompt_tokens", "Tokens of finished requests' prompts"),
            cached_tokens: all.add("cached_tokens", "Those of them that were cached"),
            prompt_seconds: all.add("prompt_seconds", "Time spent on prefill"),
            generated_tokens: all.add("generated_tokens", "Tokens of finished answers"),
            generation_seconds: all.add("generation_seconds", "Time spent generating"),
            drafted_tokens: all.add("drafted_tokens", "Tokens that were drafted"),
            accepted_tokens: all.add("accepted_tokens", "Those that were accepted"),
            drafted_by_source: all.add_by_kind(
                "drafted_tokens_by_source",
                "Drafted tokens, by ngram, head or model",
            ),
            accepted_by_source: all
                .add_by_kind("accepted_tokens_by_source", "Those that were accepted"),
            loads: all.add("loads", "Times that the model was loaded"),
            restarts: all.add("restarts", "Those of them that followed a failure"),
            failures: all.add("failures", "Workers that died, hung or could not load"),
            first_token: all.add_with(
                "time_to_first_token_seconds",
                "From a request's arrival, so with any wait",
                || Histogram::new(FIRST_TOKEN_BUCKETS),
            ),
            outcomes: all.add_by_kind(
                "requests",
                "Requests that have ended, by ok, cancelled or an error's code",
            ),
            registry: all.0,
        }
    }

    /// Prometheus's text format, version 0.0.4, with the present status of each model.
    pub fn encode<'a>(&self, statuses: impl Iterator<Item = (&'a str, Status)>) -> String {
        for (model, status) in statuses {
            let (model, bytes) = (&label(model), status.ready.map(|ready| ready.memory_bytes));
            self.loaded.get_or_create(model).set(bytes.is_some().into());
            self.memory
                .get_or_create(model)
                .set(bytes.unwrap_or(0).cast_signed());
            for (counters, count) in [
                (&self.loads, status.loads),
                (&self.restarts, status.restarts),
                (&self.failures, status.failures),
            ] {
                counters
                    .get_or_create(model)
                    .inner()
                    .fetch_max(count, Ordering::Relaxed);
            }
        }
        let mut text = String::new();
        prometheus_text::encode(&mut text, &self.registry)
            .expect("writing to a string cannot fail");
        text
    }

    fn add_usage(&self, model: &[Label; 1], usage: &Usage) {
        for (counters, tokens) in [
            (&self.prompt_tokens, usage.prompt_tokens),
            (&self.cached_tokens, usage.cached_tokens),
            (&self.generated_tokens, usage.generated_tokens),
            (&self.drafted_tokens, usage.drafted_tokens),
            (&self.accepted_tokens, usage.accepted_tokens),
        ] {
            counters.get_or_create(model).inc_by(tokens as u64);
        }
        for (source, count) in usage.drafts.named() {
            let labels = [model[0].clone(), ("source", source.into())];
            self.drafted_by_source
                .get_or_create(&labels)
                .inc_by(count.drafted as u64);
            self.accepted_by_source
                .get_or_create(&labels)
                .inc_by(count.accepted as u64);
        }
        for (counters, time) in [
            (&self.prompt_seconds, usage.prompt_time),
            (&self.generation_seconds, usage.generation_time),
        ] {
            counters.get_or_create(model).inc_by(time.as_secs_f64());
        }
    }
}

/// One request's part in the metrics, and in its line of the log.
pub struct RequestMetrics {
    all: Arc<Metrics>,
    model: [Label; 1],
    log: RequestLog,
    started: Instant,
    is_running: bool,
    /// The choices that have not ended. It is 0 once the request has been counted.
    unfinished: usize,
    first_token: Option<Duration>,
    usage: Usage,
}

impl RequestMetrics {
    pub fn new(all: Arc<Metrics>, model: &str, request: &Request, log: RequestLog) -> Self {
        all.waiting.get_or_create(&label(model)).inc();
        log.add(&format!(" model={model:?}"));
        Self {
            all,
            model: label(model),
            log,
            started: Instant::now(),
            is_running: false,
            unfinished: match request {
                Request::Generate(generation) => generation.choices().max(1),
                _ => 1,
            },
            first_token: None,
            usage: Usage::default(),
        }
    }

    pub fn note(&mut self, report: &Report) {
        if self.unfinished == 0 || matches!(report, Report::Queued(_)) {
            return;
        }
        if !std::mem::replace(&mut self.is_running, true) {
            self.all.waiting.get_or_create(&self.model).dec();
            self.all.running.get_or_create(&self.model).inc();
        }
        if matches!(report, Report::Event(..) | Report::Ended(..)) {
            self.first_token
                .get_or_insert_with(|| self.started.elapsed());
        }
        match report {
            Report::Ended(_, output) => add(&mut self.usage, &output.usage),
            Report::Pooled(output) => self.usage.prompt_tokens += output.tokens,
            Report::TokenCount(tokens) => self.usage.prompt_tokens += tokens,
            Report::Inspected(_) => {}
            _ => return,
        }
        match self.unfinished {
            1 => self.end("ok"),
            _ => self.unfinished -= 1,
        }
    }

    pub fn end(&mut self, outcome: &str) {
        if std::mem::take(&mut self.unfinished) == 0 {
            return;
        }
        let (all, model) = (&self.all, &self.model);
        let stage = if self.is_running {
            &all.running
        } else {
            &all.waiting
        };
        stage.get_or_create(model).dec();
        let labels = [model[0].clone(), ("outcome", outcome.into())];
        all.outcomes.get_or_create(&labels).inc();
        all.add_usage(model, &self.usage);

        let usage = &self.usage;
        self.log.add(&format!(
            " outcome={outcome} prompt={} cached={} generated={}",
            usage.prompt_tokens, usage.cached_tokens, usage.generated_tokens
        ));
        if let Some(seconds) = self.first_token.map(|time| time.as_secs_f64()) {
            all.first_token.get_or_create(model).observe(seconds);
            self.log.add(&format!(" first_token={seconds:.3}s"));
        }
        for (what, count) in [
            ("messages", usage.omitted_messages),
            ("bytes", usage.omitted_bytes),
        ] {
            if count > 0 {
                self.log.add(&format!(" omitted_{what}={count}"));
            }
        }
    }
}

impl Drop for RequestMetrics {
    fn drop(&mut self) {
        self.end("cancelled");
    }
}

fn add(sum: &mut Usage, more: &Usage) {
    sum.prompt_tokens += more.prompt_tokens;
    sum.cached_tokens += more.cached_tokens;
    sum.generated_tokens += more.generated_tokens;
    sum.drafted_tokens += more.drafted_tokens;
    sum.accepted_tokens += more.accepted_tokens;
    sum.drafts += more.drafts;
    // The choices of one request leave out the same.
    sum.omitted_messages = sum.omitted_messages.max(more.omitted_messages);
    sum.omitted_bytes = sum.omitted_bytes.max(more.omitted_bytes);
    sum.prompt_time += more.prompt_time;
    sum.generation_time += more.generation_time;
}
