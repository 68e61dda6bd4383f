//! The model that users hold, and where its weights are: here, in a worker, or nowhere any more.

mod handle;
mod held;
mod local;
#[cfg(feature = "worker")]
mod proxy;

#[cfg(feature = "worker")]
pub(crate) use self::handle::Facts;
pub use self::handle::Model;
pub(crate) use self::held::Held;
pub(crate) use self::local::LocalModel;
#[cfg(feature = "worker")]
pub(crate) use self::proxy::{Method, Proxy};
