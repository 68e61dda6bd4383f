//! Many requests at once on one model.

mod handle;
mod response;
mod worker;

pub use self::handle::{Engine, EngineOptions};
pub use self::response::Response;
