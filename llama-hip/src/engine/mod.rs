//! Many requests at once on one model.

#[cfg(feature = "json")]
mod agent;
mod conversation;
mod executor;
mod frontend;
mod history;
mod local;
mod options;
mod relay;
mod response;
mod thread;

pub use self::conversation::Conversation;
#[cfg(feature = "worker")]
pub(crate) use self::executor::{Executor, Place, Prepared, Submitted, Task};
pub use self::frontend::Engine;
pub use self::options::EngineOptions;
pub use self::response::Response;
