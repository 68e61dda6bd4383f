//! The self-test that a GPU must pass before it is trusted. docs/reference/backends.md describes it.

mod cures;
mod fingerprint;
mod helper;
mod outcome;
mod runner;
mod settings;
mod store;
mod subject;
mod suite;
mod tester;
mod verdict;
mod workload;

pub(super) use self::subject::Subject;
pub(super) use self::tester::SelfTester;
pub use self::verdict::{Speed, Verdict};
pub(crate) use self::workload::Workload;
