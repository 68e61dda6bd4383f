//! What can go wrong. Each error keeps its cause and its fix apart until it is shown.

mod failure;
mod general;
mod reason;
mod shortfall;

pub(crate) use self::failure::Failure;
pub use self::general::{Error, Result};
pub use self::reason::CpuReason;
pub use self::shortfall::{Fit, Shortfall};
