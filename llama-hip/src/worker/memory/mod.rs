//! Bounds on the memory that requests and their reports hold.

mod json_size;
mod outbox;
mod pool;
mod sizes;

pub use self::json_size::JsonSize;
pub(super) use self::outbox::OutboxSender;
pub use self::outbox::{Outbox, Outboxes};
pub use self::pool::{Pool, Reservation};
pub use self::sizes::{MAX_TEXT_BYTES, MIB, SMALL_BYTES};
