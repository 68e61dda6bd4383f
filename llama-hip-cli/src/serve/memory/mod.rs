//! The memory that clients can make the server take. docs/server.md states the sum.
//!
//! | For | MiB |
//! |---|---|
//! | [`BODIES`], [`PARSING`], [`TASKS`] | 208, 160, 208 |
//! | [`OUTPUT`] | 192 |
//! | Each of 960 connections, with two buffers and a small request | 192 |
//! | Stored responses | 64 |
//! | In all | 1,024 |
//! | [`PREPARING`], in each worker | 512 |

mod json_size;
mod outbox;
mod pool;
mod sizes;

pub use self::json_size::JsonSize;
use self::outbox::Outboxes;
pub use self::outbox::{Outbox, OutboxSender};
use self::pool::Pool;
pub use self::pool::Reservation;
pub use self::sizes::{MAX_TEXT_BYTES, MIB, SMALL_BYTES};

/// A body from its first bytes on, and then what is kept of it until its answer has been sent.
pub static BODIES: Pool = Pool::new(MAX_TEXT_BYTES, 64 * MIB, 144 * MIB);
/// The copies that are made on the way from a body to a task.
pub static PARSING: Pool = Pool::new(16 * MIB, 32 * MIB, 128 * MIB);
/// A task, until its worker is done with it. It can be larger than a body that names stored responses.
pub static TASKS: Pool = Pool::new(MAX_TEXT_BYTES, 64 * MIB, 144 * MIB);
/// What models have said and clients have not yet read.
pub static OUTPUT: Outboxes = Outboxes::new(192 * MIB, 16 * MIB);
/// Reading a task, rendering it and tokenizing it.
pub static PREPARING: Pool = Pool::new(8 * MIB, 64 * MIB, 448 * MIB);

/// Has large blocks go back to the system when they are freed. Otherwise glibc keeps them, apart for
/// each thread, and the server holds several times what is counted here.
pub fn return_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "it has no safe wrapper")]
    // SAFETY: it takes no pointer, and is called before the server starts its threads.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, MIB as libc::c_int);
    }
}
