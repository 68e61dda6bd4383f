//! The worker's own side.

mod admission;
mod direct;
mod dry_run;
mod echo;
mod embedding_queue;
mod generation;
mod heartbeat;
mod history_repair;
mod inspection;
mod lazy_engine;
mod loaded;
mod options;
mod pooling;
mod reporter;
mod serve;
mod texts;

pub(super) use self::serve::can_be_worker;
pub use self::serve::{run, run_if_worker};
