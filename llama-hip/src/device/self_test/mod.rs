//! The self-test that a GPU must pass before it is trusted. docs/reference/backends.md describes it.

mod fingerprint;
mod helper;
mod outcome;
mod settings;
mod store;
mod subject;
mod tester;

pub(super) use self::subject::Subject;
pub(super) use self::tester::SelfTester;
pub use self::tester::{Speed, Verdict};
