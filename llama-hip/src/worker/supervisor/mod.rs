//! The parent's side of a worker.

mod connection;
mod handle;
mod process;

pub use self::connection::{Launch, Supervisor};
pub use self::handle::{Submission, WorkerHandle};
pub use self::process::WorkerCommand;
