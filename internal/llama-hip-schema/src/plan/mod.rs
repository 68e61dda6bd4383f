//! Narrows a schema to the values that are worth generating, in a form without references or `allOf`.

mod build;
mod merge;
mod prune;
mod shape;
mod unions;

pub(super) use self::build::build;
pub(super) use self::shape::*;
