//! Decides which models are loaded, and runs each request on its model's worker.

mod eviction;
mod executor;
mod loading;
mod model;
mod retry;

pub use self::loading::Scheduler;
