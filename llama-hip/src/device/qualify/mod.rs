//! The check that a GPU must pass before it is trusted. docs/backends.md describes it.

mod checker;
mod fingerprint;
mod helper;
mod outcome;
mod settings;
mod store;
mod subject;

pub(super) use self::checker::Checker;
pub use self::checker::{Speed, Verdict};
pub(super) use self::subject::Subject;
