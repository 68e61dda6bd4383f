//! Discovery on made-up machines in temporary folders.

mod command;
mod damage;
mod diagnosis;
mod distributions;
mod gpus;
mod kernels;
mod layouts;
mod libdrm;
mod ranking;
mod real_install;
#[cfg(unix)]
mod runtime_tools;
mod targets;
mod wheels;

use rocm_locate::{Gfx, Problem, ProblemKind};

fn names(targets: &[Gfx]) -> Vec<&str> {
    targets.iter().map(Gfx::as_str).collect()
}

fn targets(list: &str) -> Vec<Gfx> {
    rocm_locate::parse_targets(list).unwrap()
}

/// The one problem of that kind.
#[track_caller]
fn only(problems: &[Problem], kind: ProblemKind) -> &Problem {
    let matching: Vec<_> = problems
        .iter()
        .filter(|problem| problem.kind() == kind)
        .collect();
    assert_eq!(matching.len(), 1, "expected one {kind:?} in {problems:#?}");
    matching[0]
}

#[track_caller]
fn assert_none(problems: &[Problem], kind: ProblemKind) {
    assert!(
        problems.iter().all(|problem| problem.kind() != kind),
        "unexpected {kind:?} in {problems:#?}"
    );
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in {text:?}");
}

fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1103);
    proptest::test_runner::Config {
        rng_seed,
        cases: 48,
        failure_persistence: None,
        ..Default::default()
    }
}
