//! Loading weights, under a plan for the memory that they and their contexts take.

mod limits;
mod load;
mod memory;
mod options;
mod planner;
mod weights;

pub(crate) use self::load::load;
pub(crate) use self::memory::MemoryPlan;
pub use self::options::ModelOptions;
pub(crate) use self::weights::Weights;
