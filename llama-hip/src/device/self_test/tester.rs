//! Gives the verdict on a module or a GPU: from memory, from the cache, or from the helper.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ggml_hip_layout::Os;
use ggml_hip_layout::os::QUALIFIER;
use ggml_hip_layout::part::{HIP, VULKAN};

use super::outcome::Outcome;
use super::settings::{Mode, Settings, TIMEOUT};
use super::subject::Subject;
use super::{fingerprint, helper, store};
use crate::device::backend::title;
use crate::device::reason;
use crate::native::Native;
use crate::{Cancel, CpuReason, Result};

/// How a GPU fared when it computed beside the CPU, in a process of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Every result was right.
    Passed,
    /// Only flash attention failed, so models run without it.
    NoFlashAttention(CpuReason),
    /// It crashed, hung or gave wrong values, or this build has no kernels for it. It is not used.
    Failed(CpuReason),
    /// The self-test is off or could not be run, for this reason. The GPU is used.
    Unknown(String),
}

/// Of matrix products with Q4_K weights.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Speed {
    /// With one token, as in generation.
    pub bytes_per_second: f64,
    /// With 512 tokens, as in a prompt.
    pub operations_per_second: f64,
}

/// This process's outcomes by fingerprint, so that none is sought twice when it cannot be stored.
fn remembered() -> MutexGuard<'static, BTreeMap<String, Outcome>> {
    static OUTCOMES: Mutex<BTreeMap<String, Outcome>> = Mutex::new(BTreeMap::new());
    OUTCOMES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(in crate::device) struct SelfTester<'a> {
    native: Native,
    settings: Settings,
    program: PathBuf,
    cancel: &'a Cancel,
}

impl<'a> SelfTester<'a> {
    pub(in crate::device) fn new(
        native: Native,
        is_wanted: bool,
        cancel: &'a Cancel,
    ) -> Result<Self> {
        let mut settings = Settings::current()?;
        if !is_wanted {
            settings.mode = Mode::Off;
        }
        let program = native
            .runtime()
            .dir()
            .join(Os::HOST.program_name(QUALIFIER));
        Ok(Self {
            native,
            settings,
            program,
            cancel,
        })
    }

    /// The verdict, if it takes no helper to learn it.
    pub(in crate::device) fn known(&self, subject: Subject<'_>) -> Option<Verdict> {
        let outcome = self.recall(&self.fingerprint(subject)?)?;
        Some(self.judge(subject, outcome))
    }

    pub(in crate::device) fn verdict(&self, subject: Subject<'_>) -> Result<Verdict> {
        let Some(fingerprint) = self.fingerprint(subject) else {
            return Ok(Verdict::Unknown("the check is turned off".into()));
        };
        if let Some(outcome) = self.recall(&fingerprint) {
            return Ok(self.judge(subject, outcome));
        }
        let outcome = self.check(subject)?;
        tracing::debug!(target: "llama_hip", "checked {}: {outcome:?}", name(subject));
        let is_lasting = match outcome {
            Outcome::Unknown(_) => false,
            Outcome::Failed {
                waited: Some(_), ..
            } => !subject.is_crowded(),
            _ => true,
        };
        if let Some(path) = store::path(&fingerprint).filter(|_| is_lasting)
            && let Err(error) = store::write(&path, outcome.clone())
        {
            tracing::debug!(target: "llama_hip", "cannot keep the verdict in {}: {error}", path.display());
        }
        remembered().insert(fingerprint, outcome.clone());
        Ok(self.judge(subject, outcome))
    }

    /// Threads share the wait for a Vulkan driver's compiler, but cannot tell which step failed.
    fn check(&self, subject: Subject<'_>) -> Result<Outcome> {
        let compiles = subject.module.name == VULKAN && subject.device.is_some();
        if compiles && matches!(self.run(subject, "hurry")?.0, Outcome::Passed) {
            return Ok(Outcome::Passed);
        }
        Ok(self.run(subject, "check")?.0)
    }

    pub(in crate::device) fn speed(&self, subject: Subject<'_>) -> Result<Result<Speed, String>> {
        let (outcome, measurements) = self.run(subject, "time")?;
        Ok(match (outcome, &measurements[..]) {
            (Outcome::Failed { how: why, .. } | Outcome::Unknown(why), _) => Err(why),
            (Outcome::Passed, &[bytes_per_second, operations_per_second]) => Ok(Speed {
                bytes_per_second,
                operations_per_second,
            }),
            (Outcome::Passed, _) => Err("it leaves these products to the CPU".into()),
        })
    }

    /// The helper, the CPU's module, and what the GPU's needs.
    fn programs<'s>(&'s self, subject: Subject<'s>) -> Vec<&'s Path> {
        let mut programs = vec![&*self.program, self.native.runtime().cpu_module()];
        programs.extend(subject.module.libraries().unwrap_or_default());
        programs
    }

    /// `None` if the self-test is off.
    fn fingerprint(&self, subject: Subject<'_>) -> Option<String> {
        (self.settings.mode != Mode::Off)
            .then(|| fingerprint::of(self.native.runtime(), subject, &self.programs(subject)))
    }

    fn recall(&self, fingerprint: &str) -> Option<Outcome> {
        let in_memory = remembered().get(fingerprint).cloned();
        in_memory.or_else(|| {
            let path = store::path(fingerprint).filter(|_| self.settings.mode == Mode::On)?;
            store::read(&path, self.settings.patience)
        })
    }

    fn run(&self, subject: Subject<'_>, task: &str) -> Result<(Outcome, Vec<f64>)> {
        let task = subject.device.map_or("list".into(), |device| {
            format!("{task}={}", device.index_in_backend)
        });
        let mut command = Command::new(&self.program);
        command.arg(task).args(&self.programs(subject)[1..]);
        helper::run(command, self.settings.patience, self.cancel)
    }

    fn judge(&self, subject: Subject<'_>, outcome: Outcome) -> Verdict {
        let (how, is_in_flash_attention, waited) = match outcome {
            Outcome::Passed => return Verdict::Passed,
            Outcome::Unknown(why) => return Verdict::Unknown(why),
            Outcome::Failed {
                how,
                is_in_flash_attention,
                waited,
            } => (how, is_in_flash_attention, waited),
        };
        let stack = if subject.module.name == HIP {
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
        let because = |what| reason::offering_vulkan(self.native, &format!("{what}: {how}"), &fix);
        match is_in_flash_attention {
            true => Verdict::NoFlashAttention(because(format!(
                "flash attention is off for {}",
                name(subject)
            ))),
            false => Verdict::Failed(because(format!("{} failed its check", name(subject)))),
        }
    }
}

fn name(subject: Subject<'_>) -> String {
    let backend = title(&subject.module.name);
    match subject.device {
        Some(device) => format!("{} through {backend}", device.description),
        None => format!("the {backend} module"),
    }
}
