//! The memory that clients can make the server take. docs/reference/server.md states the sum.
//!
//! | For | MiB |
//! |---|---|
//! | [`BODIES`], [`PARSING`], [`REQUESTS`] | 208, 160, 208 |
//! | [`OUTPUT`] | 192 |
//! | Each of 960 connections, with two buffers and a small request | 192 |
//! | Stored responses | 64 |
//! | In all | 1,024 |
//! | Preparing requests, in each worker | 512 |

use llama_hip::worker::memory::{MAX_TEXT_BYTES, MIB, Outboxes, Pool};

/// A body from its first bytes on, and then what is kept of it until its answer has been sent.
pub static BODIES: Pool = Pool::new(MAX_TEXT_BYTES, 64 * MIB, 144 * MIB);
/// The copies that are made on the way from a body to a request.
pub static PARSING: Pool = Pool::new(16 * MIB, 32 * MIB, 128 * MIB);
/// A serialised request, until its worker is done with it. It can be larger than a body that names stored responses.
pub static REQUESTS: Pool = Pool::new(MAX_TEXT_BYTES, 64 * MIB, 144 * MIB);
/// What models have said and clients have not yet read.
pub static OUTPUT: Outboxes = Outboxes::new(192 * MIB, 16 * MIB);
