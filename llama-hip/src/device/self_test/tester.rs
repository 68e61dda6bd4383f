//! Turns the outcomes of the suites into a verdict, and looks for a cure where one fails.

use std::env;

use ggml_hip_layout::part::HIP;

use super::cures;
use super::helper::Waiting;
use super::outcome::Outcome;
use super::runner::Runner;
use super::settings::{Mode, Settings, TIMEOUT};
use super::subject::Subject;
use super::suite::{Suite, Timing};
use super::verdict::{Speed, Verdict};
use super::workload::{Q4_K, Workload};
use crate::device::driver_settings::Cure;
use crate::device::rates::{Curve, Rates};
use crate::device::reason;
use crate::device::request::DeviceRequest;
use crate::native::Native;
use crate::{Cancel, CpuReason, Result};

pub(in crate::device) struct SelfTester<'a> {
    native: Native,
    mode: Mode,
    waiting: Waiting<'a>,
}

/// Whether the helper may be started for what is not known yet.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effort {
    Recall,
    Run,
}

impl<'a> SelfTester<'a> {
    pub(in crate::device) fn new(native: Native, cancel: &'a Cancel) -> Result<Self> {
        Self::for_request(native, DeviceRequest::new(cancel))
    }

    pub(in crate::device) fn for_request(
        native: Native,
        request: DeviceRequest<'a>,
    ) -> Result<Self> {
        let Settings { mode, patience } = Settings::current()?;
        Ok(Self {
            native,
            mode: if request.self_tests { mode } else { Mode::Off },
            waiting: Waiting {
                patience,
                cancel: request.cancel,
                on_wait: request.on_wait,
            },
        })
    }

    pub(in crate::device) fn is_on(&self) -> bool {
        self.mode != Mode::Off
    }

    /// Each device of a module as its HIP target, a space and its name, or why the module is not safe to load.
    pub(in crate::device) fn list(
        &self,
        module: &str,
        hardware: &str,
    ) -> Result<Result<Vec<String>, CpuReason>> {
        let subject = Subject {
            module,
            device: None,
            surroundings: hardware,
        };
        Ok(match self.runner(subject, &[]).outcome(Suite::Open)? {
            Outcome::Passed(devices) => Ok(devices),
            Outcome::Unknown(_) => Ok(Vec::new()),
            Outcome::Failed { how, waited } => {
                Err(self.explain(subject, &failure(subject, &how), waited))
            }
        })
    }

    /// The verdict, which holds only once the cures are applied.
    pub(in crate::device) fn assess(
        &self,
        subject: Subject<'_>,
        workload: &Workload,
    ) -> Result<(Verdict, Vec<Cure>)> {
        self.assess_with(Effort::Run, subject, workload)
    }

    /// Why it cannot be used, if it takes no helper to learn that.
    pub(in crate::device) fn known_failure(
        &self,
        subject: Subject<'_>,
        workload: &Workload,
    ) -> Result<Option<CpuReason>> {
        Ok(
            match self.assess_with(Effort::Recall, subject, workload)?.0 {
                Verdict::Failed(why) => Some(why),
                _ => None,
            },
        )
    }

    /// Of the copies between `subject` and its module's device number `other`.
    pub(in crate::device) fn copies(
        &self,
        subject: Subject<'_>,
        other: usize,
        through_host: bool,
    ) -> Result<Verdict> {
        if !self.is_on() {
            return Ok(turned_off());
        }
        let suite = Suite::Copies {
            other,
            through_host,
        };
        Ok(self.judge(subject, suite, self.runner(subject, &[]).outcome(suite)?))
    }

    /// Those that are kept or can be measured now, and the defaults for the rest.
    pub(in crate::device) fn rates(
        &self,
        subject: Subject<'_>,
        workload: &Workload,
    ) -> Result<Option<Rates>> {
        if !self.is_on() || workload.timings.is_empty() {
            return Ok(None);
        }
        let (runner, mut rates) = (self.runner(subject, &[]), Rates::default());
        if !subject.is_crowded() {
            runner.complete(&Vec::from_iter(
                workload.timings.iter().copied().map(Suite::Timing),
            ))?;
        }
        for &timing in &workload.timings {
            let found = match runner.recall(Suite::Timing(timing)) {
                Some(Outcome::Passed(found)) => found,
                _ => Vec::new(),
            };
            match (timing, Curve::parse(&found)) {
                (Timing::Link, _) => rates.read_link(&found),
                (Timing::Products(_), Some(curve)) => rates.dense = curve,
                (Timing::Routing(_), Some(curve)) => rates.experts = curve,
                (Timing::Host { .. }, curve) => rates.cpu = curve.unwrap_or(rates.cpu),
                // A GPU's own figures beside default ones would mislead.
                (Timing::Products(_) | Timing::Routing(_), None) => return Ok(None),
            }
        }
        rates.are_measured = true;
        Ok(Some(rates))
    }

    pub(in crate::device) fn speed(&self, subject: Subject<'_>) -> Result<Result<Speed, String>> {
        const BYTES_A_WEIGHT: f64 = 4.5 / 8.0;
        let timing = Suite::Timing(Timing::Products(Q4_K));
        let curve = match self.runner(subject, &[]).run(&[timing])?.pop() {
            Some(Outcome::Failed { how: why, .. } | Outcome::Unknown(why)) => return Ok(Err(why)),
            Some(Outcome::Passed(found)) => Curve::parse(&found),
            None => None,
        };
        let speed = |curve: Curve| Speed {
            bytes_per_second: 1e9 * BYTES_A_WEIGHT / curve.at(1.0),
            operations_per_second: 2e9 * 512.0 / curve.at(512.0),
        };
        Ok(curve
            .map(speed)
            .ok_or_else(|| "it leaves these products to the CPU".into()))
    }

    fn runner<'s>(&'s self, subject: Subject<'s>, cures: &[&'static str]) -> Runner<'s> {
        Runner::new(self.native, subject, cures, self.mode, self.waiting)
    }

    /// A cure brings other kernels into play, so everything is tested again with it.
    fn assess_with(
        &self,
        effort: Effort,
        subject: Subject<'_>,
        workload: &Workload,
    ) -> Result<(Verdict, Vec<Cure>)> {
        let mut cures: Vec<Cure> = Vec::new();
        if !self.is_on() {
            return Ok((turned_off(), cures));
        }
        let first_fault = |variables: &[_], suites: &[_]| -> Result<_> {
            let runner = self.runner(subject, variables);
            if effort == Effort::Run {
                runner.complete(suites)?;
            }
            Ok(runner.known_fault(suites))
        };
        loop {
            let applied = Vec::from_iter(cures.iter().map(|cure| cure.variable));
            let Some((suite, outcome)) = first_fault(&applied, &workload.suites())? else {
                return Ok((Verdict::Passed, cures));
            };
            let Outcome::Failed { how, .. } = &outcome else {
                return Ok((self.judge(subject, suite, outcome), cures));
            };
            let is_ours_to_set =
                |name: &&str| !applied.contains(name) && env::var_os(name).is_none();
            let candidates = cures::for_fault(subject.module, suite).iter().copied();
            let passes =
                |more: &[_]| Ok(first_fault(&[&applied, more].concat(), &[suite])?.is_none());
            let found = fewest(candidates.filter(is_ours_to_set).collect(), passes)?;
            if found.is_empty() {
                return Ok((self.judge(subject, suite, outcome), cures));
            }
            let fault = failure(subject, how);
            cures.extend(found.into_iter().map(|variable| Cure {
                variable,
                fault: fault.clone(),
            }));
        }
    }

    fn judge(&self, subject: Subject<'_>, suite: Suite, outcome: Outcome) -> Verdict {
        match outcome {
            Outcome::Passed(_) => Verdict::Passed,
            Outcome::Unknown(why) => Verdict::Unknown(why),
            Outcome::Failed { how, waited } if matches!(suite, Suite::Flash(_)) => {
                let cause = format!("flash attention is off for {}: {how}", subject.name());
                Verdict::NoFlashAttention(self.explain(subject, &cause, waited))
            }
            Outcome::Failed { how, waited } => {
                Verdict::Failed(self.explain(subject, &failure(subject, &how), waited))
            }
        }
    }

    fn explain(&self, subject: Subject<'_>, cause: &str, waited: Option<u64>) -> CpuReason {
        let stack = if subject.module == HIP {
            "the driver and ROCm"
        } else {
            "the driver"
        };
        let patience = waited.map_or(String::new(), |_| {
            format!("raise {TIMEOUT} if the machine is only slow, or ")
        });
        let fix = format!(
            "{patience}update {stack}; `llama-hip doctor --report` checks again, and writes a bug report"
        );
        reason::offering_vulkan(self.native, cause, &fix)
    }
}

fn turned_off() -> Verdict {
    Verdict::Unknown("the check is turned off".into())
}

fn failure(subject: Subject<'_>, how: &str) -> String {
    format!("{} failed its check: {how}", subject.name())
}

/// The first of `candidates` that `passes` alone, or else all of them, or none. All are tried first,
/// so that a fault without a cure, which may be a long hang, is met only once more.
fn fewest<T: Copy>(candidates: Vec<T>, passes: impl Fn(&[T]) -> Result<bool>) -> Result<Vec<T>> {
    if candidates.is_empty() || !passes(&candidates)? {
        return Ok(Vec::new());
    }
    for &candidate in &candidates {
        if passes(&[candidate])? {
            return Ok(vec![candidate]);
        }
    }
    Ok(candidates)
}
