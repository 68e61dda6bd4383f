//! Connections, access and bodies, whichever API they are for.

mod access;
mod body;
mod client;
mod connections;
mod response;
mod socket;

pub use self::access::{Access, HEALTH, HasKey, guard};
pub use self::body::Body;
pub use self::connections::serve;
pub use self::response::count_memory;
