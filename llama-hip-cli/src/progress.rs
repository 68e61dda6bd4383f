//! Progress on standard error: a bar in a terminal, and elsewhere one line for each step.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use llama_hip::{FetchProgress, FetchStage};
use tracing::Level;

const BYTES: &str = "{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}";
const SPINNER: &str = "{msg} {spinner} {elapsed}";

/// Shows the steps of fetching and loading a model.
#[derive(Default)]
pub struct Stages {
    step: Option<(FetchStage, String, ProgressBar)>,
}

impl Stages {
    pub fn show(&mut self, progress: FetchProgress<'_>) {
        self.step
            .take_if(|(stage, name, _)| (*stage, name.as_str()) != (progress.stage, progress.name));
        // The log has lines of its own before and after the weights, which a bar would tear.
        let is_loaded = progress.stage == FetchStage::Load && progress.done == progress.total;
        if is_loaded || progress.stage == FetchStage::Check {
            self.step = None;
            return;
        }
        let (_, _, bar) = self
            .step
            .get_or_insert_with(|| (progress.stage, progress.name.into(), begin(progress)));
        bar.set_position(progress.done);
    }
}

fn begin(progress: FetchProgress<'_>) -> ProgressBar {
    let action = match progress.stage {
        FetchStage::Wait => "waiting for another process to fetch",
        FetchStage::Download => "downloading",
        FetchStage::Verify => "verifying",
        FetchStage::Import => "importing",
        FetchStage::Quantize => "quantising",
        FetchStage::List => "asking the hub about",
        FetchStage::RateLimit => "waiting until the hub allows more requests for",
        FetchStage::Load => "loading",
        _ => "preparing",
    };
    let template = if progress.total == 0 { SPINNER } else { BYTES };
    let bar = bar(template, progress.total)
        .with_message(format!("{action} {}", progress.name))
        .with_position(progress.done);
    if bar.is_hidden() {
        // Whether a listing is slow is chance, and a rate limit is in the log already, as loading is.
        if !matches!(
            progress.stage,
            FetchStage::List | FetchStage::RateLimit | FetchStage::Load
        ) {
            tracing::info!("{}", bar.message());
        }
    } else {
        // What an earlier run downloaded does not count towards the speed.
        bar.reset_eta();
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

fn bar(template: &str, length: u64) -> ProgressBar {
    // Quiet wants no bar, and a verbose log would tear it.
    let target = if tracing::enabled!(Level::INFO) && !tracing::enabled!(Level::DEBUG) {
        ProgressDrawTarget::stderr()
    } else {
        ProgressDrawTarget::hidden()
    };
    ProgressBar::with_draw_target(Some(length), target)
        .with_style(ProgressStyle::with_template(template).expect("a valid template"))
        .with_finish(ProgressFinish::AndClear)
}
