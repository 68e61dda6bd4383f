//! What is counted for each model.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use llama_hip::Usage;

use super::record::Record;
use super::task::Report;

/// The upper bounds, in seconds, by which first tokens are counted.
pub const BUCKETS: [f64; 12] = [
    0.01,
    0.025,
    0.05,
    0.1,
    0.25,
    0.5,
    1.0,
    2.5,
    5.0,
    10.0,
    30.0,
    f64::INFINITY,
];

#[derive(Clone, Default)]
pub struct Metrics(Arc<Mutex<Counts>>);

#[derive(Clone, Default)]
pub struct Counts {
    pub waiting: u64,
    pub running: u64,
    /// By `ok`, `cancelled`, or an error's code.
    pub outcomes: BTreeMap<String, u64>,
    pub usage: Usage,
    pub first_tokens: [u64; BUCKETS.len()],
    pub first_token_seconds: f64,
    pub loads: u64,
    pub restarts: u64,
    pub failures: u64,
}

impl Metrics {
    pub fn update<T>(&self, change: impl FnOnce(&mut Counts) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// One request's part in the counts, and in its line of the log.
pub struct Tally {
    metrics: Metrics,
    record: Record,
    started: Instant,
    is_running: bool,
    has_ended: bool,
    first_token: Option<Duration>,
    usage: Usage,
}

impl Tally {
    pub fn new(metrics: Metrics, model: &str, record: Record) -> Self {
        metrics.update(|counts| counts.waiting += 1);
        record.add(&format!(" model={model:?}"));
        Self {
            metrics,
            record,
            started: Instant::now(),
            is_running: false,
            has_ended: false,
            first_token: None,
            usage: Usage::default(),
        }
    }

    pub fn note(&mut self, report: &Report, is_last: bool) {
        if self.has_ended {
            return;
        }
        if !matches!(report, Report::Queued(_)) && !std::mem::replace(&mut self.is_running, true) {
            self.metrics.update(|counts| {
                (counts.waiting, counts.running) = (counts.waiting - 1, counts.running + 1)
            });
        }
        if matches!(report, Report::Event(..) | Report::Ended(..)) {
            self.first_token
                .get_or_insert_with(|| self.started.elapsed());
        }
        match report {
            Report::Ended(_, output) => add(&mut self.usage, &output.usage),
            Report::Measured(measured) => self.usage.prompt_tokens += measured.tokens,
            Report::Failed(error) => self.end(&error.code),
            _ => {}
        }
        if is_last {
            self.end("ok");
        }
    }

    fn end(&mut self, outcome: &str) {
        if std::mem::replace(&mut self.has_ended, true) {
            return;
        }
        let first_token = self.first_token.map(|time| time.as_secs_f64());
        self.metrics.update(|counts| {
            *(if self.is_running {
                &mut counts.running
            } else {
                &mut counts.waiting
            }) -= 1;
            *counts.outcomes.entry(outcome.into()).or_default() += 1;
            add(&mut counts.usage, &self.usage);
            if let Some(seconds) = first_token {
                counts.first_token_seconds += seconds;
                counts.first_tokens[BUCKETS.partition_point(|&bound| bound < seconds)] += 1;
            }
        });
        let Usage {
            prompt_tokens,
            cached_tokens,
            generated_tokens,
            omitted_messages,
            omitted_bytes,
            ..
        } = self.usage;
        let first_token = first_token
            .map(|seconds| format!(" first_token={seconds:.3}s"))
            .unwrap_or_default();
        self.record.add(&format!(" outcome={outcome} prompt={prompt_tokens} cached={cached_tokens} generated={generated_tokens}{first_token}"));
        for (what, count) in [("messages", omitted_messages), ("bytes", omitted_bytes)] {
            if count > 0 {
                self.record.add(&format!(" omitted_{what}={count}"));
            }
        }
    }
}

impl Drop for Tally {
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
    // The choices of one request leave out the same.
    sum.omitted_messages = sum.omitted_messages.max(more.omitted_messages);
    sum.omitted_bytes = sum.omitted_bytes.max(more.omitted_bytes);
    sum.prompt_time += more.prompt_time;
    sum.generation_time += more.generation_time;
}
