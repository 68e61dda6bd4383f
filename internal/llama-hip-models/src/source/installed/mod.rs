//! The models on this machine, and giving their disk back.

mod entry;
mod listing;
mod lookup;
mod removal;
mod shared;

pub use self::entry::{Installed, Origin};
pub use self::listing::installed;
pub use self::removal::Removal;
