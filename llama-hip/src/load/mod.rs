//! From a model's name to its weights: fetch, validate, plan, read.

mod candidate;
mod draft;
#[cfg(all(feature = "hub", feature = "import"))]
mod estimate;
mod fetched;
mod head;
mod loader;
#[cfg(all(test, target_os = "linux"))]
mod machine_tests;
mod mapping;
mod planned;
mod rope;
#[cfg(test)]
mod tests;

#[cfg(feature = "worker")]
pub(crate) use self::loader::fetch;
pub(crate) use self::loader::{load, placement};
pub(crate) use self::planned::Loaded;
