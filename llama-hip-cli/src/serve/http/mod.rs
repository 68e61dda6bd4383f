//! Connections, access and bodies, whichever API they are for.

mod access;
mod body;
mod client;
mod connections;
mod response;
mod socket;

pub use self::access::{Flags as AccessFlags, HEALTH, HasKey, Policy, guard};
pub use self::body::Body;
pub use self::connections::serve;
