//! Loading weights, under a plan for the memory that they and their contexts take.

mod cell_limit;
mod draft;
mod files;
mod ledger;
mod limits;
mod load;
mod mapping;
mod memory;
mod meter;
mod options;
mod place;
mod planner;
mod projector;
mod rope;
mod search;
mod sizes;
mod stored;
#[cfg(test)]
mod tests;
mod weights;

pub(crate) use self::load::{Loaded, load, placement};
pub(crate) use self::memory::{Lease, MemoryPlan};
pub use self::options::ModelOptions;
pub(crate) use self::projector::ENCODED_BYTES;
pub(crate) use self::sizes::Sizes;
pub(crate) use self::stored::{Stored, Thrift};
pub(crate) use self::weights::Weights;
