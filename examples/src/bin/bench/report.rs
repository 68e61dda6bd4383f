//! Results, as a table or with llama-bench's JSON fields.

use std::time::Duration;

use llama_hip::Model;
use serde_json::{Value, json};

pub struct Sample {
    pub tokens: usize,
    pub time: Duration,
}

pub struct Measurement {
    pub test: String,
    pub prompt: usize,
    pub generated: usize,
    pub samples: Vec<Sample>,
}

impl Measurement {
    fn rates(&self) -> Vec<f64> {
        self.samples
            .iter()
            .map(|sample| sample.tokens as f64 / sample.time.as_secs_f64())
            .collect()
    }

    fn to_json(&self, model: &Model) -> Value {
        let times: Vec<_> = self
            .samples
            .iter()
            .map(|sample| sample.time.as_nanos() as u64)
            .collect();
        let (avg_ns, stddev_ns) =
            mean_and_deviation(&times.iter().map(|&time| time as f64).collect::<Vec<_>>());
        let (avg_ts, stddev_ts) = mean_and_deviation(&self.rates());
        let gpus = model.placement().gpus();
        json!({
            "test": self.test,
            "backends": gpus.first().map_or("CPU", |gpu| gpu.backend()),
            "gpu_info": gpus.iter().map(|gpu| gpu.name()).collect::<Vec<_>>().join(", "),
            "model_filename": model.path().to_string_lossy(),
            "model_type": model.info().architecture(),
            "model_size": model.info().weight_bytes(),
            "model_n_params": model.info().parameter_count(),
            "n_threads": model.threads(),
            "n_gpu_layers": model.placement().gpu_layers(),
            "n_prompt": self.prompt,
            "n_gen": self.generated,
            "avg_ns": avg_ns as u64,
            "stddev_ns": stddev_ns as u64,
            "avg_ts": avg_ts,
            "stddev_ts": stddev_ts,
            "samples_ns": times,
            "samples_ts": self.rates(),
        })
    }
}

fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    (mean, (squares / (values.len() - 1).max(1) as f64).sqrt())
}

pub fn print(model: &Model, measurements: &[Measurement], json: bool) {
    if json {
        println!(
            "{:#}",
            measurements
                .iter()
                .map(|measurement| measurement.to_json(model))
                .collect::<Value>()
        );
        return;
    }
    println!(
        "{} on {}, {} threads\n",
        model.path().display(),
        model.placement(),
        model.threads()
    );
    println!("| test         |                t/s |\n|--------------|-------------------:|");
    for measurement in measurements {
        let (mean, deviation) = mean_and_deviation(&measurement.rates());
        println!("| {:12} | {mean:9.2} ± {deviation:6.2} |", measurement.test);
    }
}
