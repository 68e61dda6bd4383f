//! Memory planning: which layers go on which device, how large the contexts may be, and what is alive.
//!
//! [`place`](place::place) chooses the devices, and the [`Planner`] fits the model to their limits. The
//! result is a [`MemoryPlan`], from which each context takes a [`Lease`].

mod cards;
mod cell_limit;
mod estimator;
mod layout;
mod limits;
mod memory;
mod place;
mod planner;
mod projector;
mod refusals;
mod search;
mod sizes;
mod speculation;
mod speed;
mod split;
mod state_buffer;
mod tracker;
mod tuning;

pub(crate) use self::layout::Layout;
pub(crate) use self::memory::{Lease, MemoryPlan};
pub(crate) use self::place::place;
pub(crate) use self::planner::Planner;
pub(crate) use self::projector::{ENCODED_BYTES, PlannedProjector};
pub(crate) use self::refusals::Refusals;
pub(crate) use self::sizes::{Sizes, USUAL_POOL, longest_by_default, wanted_pool};
pub(crate) use self::speculation::NO_ROOM_FOR_HEAD;
pub(crate) use self::speed::SpeedModel;
pub(crate) use self::state_buffer::{CachePolicy, StateBuffer};
pub(crate) use self::tracker::MemoryTracker;
