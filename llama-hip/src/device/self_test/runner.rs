//! Gives the outcome of each suite under one set of variables: from memory, from the cache, or from the helper.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard};

use ggml_hip_layout::Os;
use ggml_hip_layout::os::QUALIFIER;
use ggml_hip_layout::part::{HIP, VULKAN};

use super::helper::{self, Waiting};
use super::outcome::Outcome;
use super::settings::Mode;
use super::subject::Subject;
use super::suite::Suite;
use super::{fingerprint, store};
use crate::Result;
use crate::device::hidden;
use crate::lock::lock;
use crate::native::Native;

/// This process's outcomes by their keys, so that none is sought twice when it cannot be stored.
fn remembered() -> MutexGuard<'static, BTreeMap<String, Outcome>> {
    static OUTCOMES: Mutex<BTreeMap<String, Outcome>> = Mutex::new(BTreeMap::new());
    lock(&OUTCOMES)
}

pub(super) struct Runner<'a> {
    subject: Subject<'a>,
    mode: Mode,
    waiting: Waiting<'a>,
    /// The helper, the CPU's module, and what the GPU's needs.
    programs: Vec<PathBuf>,
    /// Beside those of this process.
    variables: Vec<(&'static str, &'static str)>,
    fingerprint: String,
}

impl<'a> Runner<'a> {
    pub(super) fn new(
        native: Native,
        subject: Subject<'a>,
        cures: &[&'static str],
        mode: Mode,
        waiting: Waiting<'a>,
    ) -> Self {
        let runtime = native.runtime();
        let plan = (runtime.gpu_plans().iter()).find(|plan| plan.name == subject.module);
        let libraries = plan.and_then(|plan| plan.libraries()).unwrap_or_default();
        let mut programs = vec![
            runtime.dir().join(Os::HOST.program_name(QUALIFIER)),
            runtime.cpu_module().into(),
        ];
        programs.extend(libraries.into_iter().map(Path::to_owned));
        let visible =
            hidden::variable().filter(|_| subject.module == HIP && subject.device.is_some());
        let variables = Vec::from_iter(cures.iter().map(|&name| (name, "1")).chain(visible));
        Self {
            fingerprint: fingerprint::of(runtime, subject, &programs, &variables),
            subject,
            mode,
            waiting,
            programs,
            variables,
        }
    }

    /// The first of `suites` that is known to fail, or else the first of which nothing could be learnt.
    pub(super) fn known_fault(&self, suites: &[Suite]) -> Option<(Suite, Outcome)> {
        let known = suites
            .iter()
            .filter_map(|&suite| Some((suite, self.recall(suite)?)));
        let faults = known.filter(|(_, outcome)| !matches!(outcome, Outcome::Passed(_)));
        faults.min_by_key(|(_, outcome)| matches!(outcome, Outcome::Unknown(_)))
    }

    /// Runs those that have no outcome yet, as far as the first that does not pass.
    pub(super) fn complete(&self, suites: &[Suite]) -> Result<()> {
        let known = suites.iter().map(|&suite| (suite, self.recall(suite)));
        let reached =
            known.take_while(|(_, outcome)| matches!(outcome, None | Some(Outcome::Passed(_))));
        let missing =
            Vec::from_iter(reached.filter_map(|(suite, known)| known.is_none().then_some(suite)));
        if !missing.is_empty() {
            for (&suite, outcome) in missing.iter().zip(self.run(&missing)?) {
                self.keep(suite, outcome);
            }
        }
        Ok(())
    }

    pub(super) fn outcome(&self, suite: Suite) -> Result<Outcome> {
        self.complete(&[suite])?;
        Ok((self.recall(suite))
            .unwrap_or_else(|| Outcome::Unknown("the helper said nothing".into())))
    }

    /// The outcomes as far as the first that does not pass. Nothing is kept.
    pub(super) fn run(&self, suites: &[Suite]) -> Result<Vec<Outcome>> {
        let Some(device) = self.subject.device else {
            return self.start("list");
        };
        let names = String::from_iter(suites.iter().map(|suite| format!(" {suite}")));
        let task = |verb| self.start(&format!("{verb} {}{names}", device.index_in_backend));
        // Threads share the wait for a Vulkan driver's compiler, but cannot tell which step failed.
        let are_comparisons =
            !(suites.iter()).any(|it| matches!(it, Suite::Copies { .. } | Suite::Timing(_)));
        if self.subject.module == VULKAN
            && are_comparisons
            && matches!(task("hurry")?[..], [Outcome::Passed(_)])
        {
            return Ok(vec![Outcome::Passed(Vec::new()); suites.len()]);
        }
        task("check")
    }

    fn start(&self, task: &str) -> Result<Vec<Outcome>> {
        let mut command = Command::new(&self.programs[0]);
        command
            .arg(task)
            .args(&self.programs[1..])
            .envs(self.variables.iter().copied());
        helper::run(command, self.waiting)
    }

    fn key(&self, suite: Suite) -> String {
        format!("{}-{suite}", self.fingerprint)
    }

    pub(super) fn recall(&self, suite: Suite) -> Option<Outcome> {
        let key = self.key(suite);
        let in_memory = remembered().get(&key).cloned();
        in_memory.or_else(|| {
            let path = store::path(&key).filter(|_| self.mode != Mode::Again)?;
            let outcome = store::read(&path, self.waiting.patience)?;
            remembered().insert(key, outcome.clone());
            Some(outcome)
        })
    }

    fn keep(&self, suite: Suite, outcome: Outcome) {
        tracing::debug!(target: "llama_hip", "tested {suite} on {} with {:?}: {outcome:?}", self.subject.name(), self.variables);
        let is_lasting = match outcome {
            Outcome::Unknown(_) => false,
            Outcome::Failed {
                waited: Some(_), ..
            } => !self.subject.is_crowded(),
            _ => true,
        };
        let key = self.key(suite);
        if let Some(path) = store::path(&key).filter(|_| is_lasting)
            && let Err(error) = store::write(&path, outcome.clone())
        {
            tracing::debug!(target: "llama_hip", "cannot keep the verdict in {}: {error}", path.display());
        }
        remembered().insert(key, outcome);
    }
}
