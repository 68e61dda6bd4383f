//! Samples from all rounds, as medians, spreads and ratios.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::{Value, json};

use super::summary::{Summary, rates};

const MEMORY: &str = "peak MiB";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Side {
    Ours,
    Upstream,
    Peer,
    /// What else a case is held against.
    Other(&'static str),
}

#[derive(Default)]
pub struct Results {
    setup: Value,
    /// Our tests, in the order that they first ran.
    tests: Vec<String>,
    samples: BTreeMap<(Side, String), Vec<f64>>,
}

struct Row<'a> {
    test: &'a str,
    ours: Summary,
    against: String,
    baseline: Summary,
}

impl Results {
    pub fn describe(&mut self, test: &Value) {
        self.setup = [
            "model_filename",
            "backends",
            "gpu_info",
            "n_gpu_layers",
            "n_threads",
        ]
        .iter()
        .map(|&field| (field, test[field].clone()))
        .collect();
    }

    pub fn note(&mut self, name: &str, value: impl Into<Value>) {
        self.setup[name] = value.into();
    }

    /// How many threads ours chose, once it has run.
    pub fn threads(&self) -> Option<String> {
        self.setup.get("n_threads").map(Value::to_string)
    }

    pub fn extend(&mut self, side: Side, test: &str, samples: impl IntoIterator<Item = f64>) {
        if side == Side::Ours && !self.tests.iter().any(|known| known == test) {
            self.tests.push(test.to_owned());
        }
        self.samples
            .entry((side, test.to_owned()))
            .or_default()
            .extend(samples);
    }

    /// A run of pp512 and tg128.
    pub fn add(&mut self, side: Side, run: &Value, peak: Option<f64>) {
        for test in run.as_array().into_iter().flatten() {
            let name = if test["n_gen"] == 0 {
                format!("pp{}", test["n_prompt"])
            } else {
                format!("tg{}", test["n_gen"])
            };
            self.extend(side, &name, rates(test));
        }
        self.extend(side, MEMORY, peak);
    }

    /// A run of named cases. Its tg128 is left out: that one is taken right beside llama-bench's.
    pub fn add_generation(&mut self, side: Side, run: &Value) {
        for test in run.as_array().into_iter().flatten() {
            if let Some(name) = test["test"].as_str().filter(|name| !name.starts_with("tg")) {
                self.extend(side, name, rates(test));
            }
        }
    }

    fn summary(&self, side: Side, test: &str) -> Option<Summary> {
        Summary::of(self.samples.get(&(side, test.to_owned()))?)
    }

    fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let against = |test: &str| match test.strip_prefix("http") {
            Some(streams) => (
                Side::Ours,
                format!("streams{streams}"),
                "the engine".to_owned(),
            ),
            None if test.starts_with("streams") => (
                Side::Upstream,
                test.to_owned(),
                "llama-batched-bench".to_owned(),
            ),
            None if self.summary(Side::Upstream, test).is_some() => {
                (Side::Upstream, test.to_owned(), "llama-bench".to_owned())
            }
            None => (
                Side::Upstream,
                "tg128".to_owned(),
                "llama-bench tg128".to_owned(),
            ),
        };
        let upstream = self.tests.iter().map(move |test| (test, against(test)));
        let peer = self
            .tests
            .iter()
            .map(|test| (test, (Side::Peer, test.clone(), "llama-cpp-2".to_owned())));
        let others = self.tests.iter().flat_map(|test| {
            let sides = self.samples.keys().filter(move |(_, its)| its == test);
            sides.filter_map(move |&(side, _)| match side {
                Side::Other(name) => Some((test, (side, test.clone(), name.to_owned()))),
                _ => None,
            })
        });
        upstream
            .chain(peer)
            .chain(others)
            .filter_map(|(test, (side, other, against))| {
                Some(Row {
                    test,
                    ours: self.summary(Side::Ours, test)?,
                    against,
                    baseline: self.summary(side, &other)?,
                })
            })
    }

    pub fn to_json(&self) -> Value {
        let summary =
            |summary: Summary| json!({"median": summary.median, "spread": summary.spread});
        let rows = self.rows().map(|row| {
            json!({"test": row.test, "ours": summary(row.ours), "against": row.against, "baseline": summary(row.baseline), "ratio": row.ours.median / row.baseline.median})
        });
        json!({"setup": self.setup, "results": rows.collect::<Value>()})
    }

    pub fn to_table(&self) -> String {
        let mut table = format!(
            "{}\n\n| Test | llama-hip | Baseline | Against | Ratio |\n|---|---:|---:|---|---:|",
            self.setup
        );
        for Row {
            test,
            ours,
            against,
            baseline,
        } in self.rows()
        {
            let _ = write!(
                table,
                "\n| {test} | {ours} | {baseline} | {against} | {:.3} |",
                ours.median / baseline.median
            );
        }
        table
    }
}

#[test]
fn each_case_is_held_against_its_own_baseline() {
    let mut results = Results::default();
    results.add(
        Side::Upstream,
        &json!([{"n_prompt": 0, "n_gen": 128, "samples_ts": [90, 100, 400]}]),
        None,
    );
    let cases = [
        ("tg128", 1),
        ("top-p", 50),
        ("streams4", 300),
        ("http4", 150),
    ];
    results.add_generation(
        Side::Ours,
        &cases
            .iter()
            .map(|(test, rate)| json!({"test": test, "samples_ts": [rate]}))
            .collect(),
    );
    results.extend(Side::Upstream, "streams4", [300.0, 500.0]);
    results.extend(Side::Peer, "top-p", [25.0]);
    results.extend(Side::Other("a server"), "streams4", [100.0]);
    let ratios: Vec<_> = results
        .rows()
        .map(|row| (row.test, row.ours.median / row.baseline.median))
        .collect();
    assert_eq!(
        ratios,
        [
            ("top-p", 0.5),
            ("streams4", 0.75),
            ("http4", 0.5),
            ("top-p", 2.0),
            ("streams4", 3.0)
        ]
    );
}
