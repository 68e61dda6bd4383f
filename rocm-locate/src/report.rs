//! Puts installs and GPUs together, and chooses an install.

use std::cmp::Reverse;

use crate::install::{self, Search, advice};
use crate::probe::Probe;
use crate::problem::list;
use crate::target::as_set;
use crate::{Gfx, Gpus, Host, Install, Origin, Problem, ProblemKind, Skipped, diagnosis, gpu};

/// All that was found on a [`Host`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Report {
    installs: Vec<Install>,
    /// Why no install is chosen. If there is no such reason, the first is.
    failure: Option<Problem>,
    gpus: Gpus,
    targets: Vec<Gfx>,
    problems: Vec<Problem>,
    skipped: Vec<Skipped>,
}

impl Report {
    /// The install to build with.
    ///
    /// It may lack kernels for a target, which still compiles: see [`Install::serves`].
    ///
    /// # Errors
    /// If no install is usable, or if the one that the user named is not. Another is never put in
    /// the place of a named one.
    pub fn install(&self) -> Result<&Install, Problem> {
        self.failure
            .clone()
            .map_or_else(|| Ok(&self.installs[0]), Err)
    }

    /// Every install, best first. Rejected ones keep their reasons in [`Install::problems`].
    pub fn installs(&self) -> &[Install] {
        &self.installs
    }

    /// Every AMD GPU.
    pub fn gpus(&self) -> &Gpus {
        &self.gpus
    }

    /// What a build would compile for: the requested targets, else [`Gpus::default_targets`].
    ///
    /// Empty if there are neither, or if the request is malformed.
    pub fn targets(&self) -> &[Gfx] {
        &self.targets
    }

    /// What is wrong with the host, its GPUs and the chosen install, errors first.
    pub fn problems(&self) -> &[Problem] {
        &self.problems
    }

    /// The files and programs that could not be used.
    pub fn skipped(&self) -> &[Skipped] {
        &self.skipped
    }
}

fn compile(probe: &Probe, given: &[Gfx]) -> Report {
    let Search {
        mut installs,
        bad_path,
    } = install::search(probe);
    rank(&mut installs, &[]);
    let gpus = gpu::discover(probe, &installs);
    let (targets, bad_request) = match given {
        [] => match probe.host.requested_targets() {
            Ok(Some(request)) => (request.targets().to_vec(), None),
            Ok(None) => (gpus.default_targets(), None),
            Err(problem) => (Vec::new(), Some(problem)),
        },
        given => (as_set(given.iter().cloned()), None),
    };
    for install in &mut installs {
        install
            .problems
            .extend(diagnosis::of_install(probe, install, &targets, &gpus));
        install.problems.sort_by_key(Problem::severity);
    }
    rank(&mut installs, &targets);

    let failure = failure(probe, &installs, bad_path, &targets, &gpus);
    let mut problems: Vec<Problem> = bad_request.into_iter().chain(failure.clone()).collect();
    if let (None, [chosen, others @ ..]) = (&failure, &installs[..]) {
        problems.extend(chosen.problems.iter().cloned());
        problems.extend(diagnosis::of_surroundings(probe, chosen, others));
    }
    problems.extend(diagnosis::of_targets(&targets, &gpus));
    problems.extend(gpus.problems().iter().cloned());
    problems.sort_by_key(Problem::severity);
    Report {
        installs,
        failure,
        gpus,
        targets,
        problems,
        skipped: probe.skipped(),
    }
}

/// The sort is stable, so the order of search decides the rest.
fn rank(installs: &mut [Install], targets: &[Gfx]) {
    installs.sort_by_key(|install| {
        Reverse((
            matches!(install.origin, Origin::Named(_)),
            install.is_usable(),
            !install.has(ProblemKind::NoBlas),
            targets
                .iter()
                .filter(|target| install.serves(target))
                .count(),
            !install.has(ProblemKind::MixedReleases),
        ))
    });
}

fn failure(
    probe: &Probe,
    installs: &[Install],
    bad_path: Option<Problem>,
    targets: &[Gfx],
    gpus: &Gpus,
) -> Option<Problem> {
    let has_no_use = targets.is_empty() && gpus.is_known_to_be_empty();
    let is_leftover =
        |best: &Install| !best.is_usable() && !matches!(best.origin, Origin::Named(_));
    let mut problem = match (bad_path, installs.first()) {
        (Some(problem), _) => problem,
        // Other software brings along parts of ROCm, which nobody here needs to complete.
        (None, best) if has_no_use && best.is_none_or(is_leftover) => Problem::error(
            ProblemKind::NoRocm,
            "no ROCm install was found",
            "this machine has no AMD GPU, so there is nothing to install; \
             to build for another machine's, set GGML_GPU_TARGETS",
        ),
        (None, None) => {
            let message = if targets.is_empty() {
                String::new()
            } else {
                format!(" to build for {}", list(targets))
            };
            let fix = match targets {
                [] if !gpus.is_empty() && gpus.iter().all(|gpu| gpu.gfx().is_none()) => {
                    advice::VULKAN.to_owned()
                }
                _ => advice::without_rocm(probe, targets),
            };
            Problem::error(
                ProblemKind::NoRocm,
                format!("no ROCm install was found{message}"),
                fix,
            )
        }
        (None, Some(best)) => {
            let mut problem = best
                .problems
                .iter()
                .find(|problem| problem.is_error())?
                .clone();
            if let Origin::Named(variable) = &best.origin {
                problem.diagnostic.cause = format!(
                    "{variable} names an install that cannot be used: {}",
                    problem.diagnostic.cause
                );
            }
            problem
        }
    };
    if let Some(usable) = installs.iter().find(|install| install.is_usable()) {
        problem.diagnostic.fix += &format!(
            "; without the variable, {} would be used",
            usable.root.display()
        );
    }
    Some(problem)
}

impl Host {
    /// Finds installs and GPUs, for the [requested targets](Host::requested_targets) or else for
    /// the GPUs found.
    pub fn locate(&self) -> Report {
        compile(&Probe::new(self), &[])
    }

    /// Finds installs and GPUs, for `targets`. An empty list acts as [`Host::locate`].
    pub fn locate_for(&self, targets: &[Gfx]) -> Report {
        compile(&Probe::new(self), targets)
    }
}
