//! From a model's name to its weights: fetch, validate, plan, read.

mod draft;
mod loader;
mod mapping;
mod rope;
#[cfg(test)]
mod tests;

pub(crate) use self::loader::{Loaded, load, placement};
