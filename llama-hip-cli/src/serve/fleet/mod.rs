//! The models of a server, and the workers that run them.

mod eviction;
mod exchange;
mod link;
mod names;
mod process;
mod served;
mod supervisor;
mod worker;

pub use self::exchange::Exchange;
pub use self::served::{Served, Spec};
pub use self::supervisor::{Fleet, Limits};
