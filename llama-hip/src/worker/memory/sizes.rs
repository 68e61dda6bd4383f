//! The units and sizes by which requests are measured.

pub const MIB: usize = 1 << 20;
/// The most that a request may have, beside its pictures.
pub const MAX_TEXT_BYTES: usize = 4 * MIB;
/// A request up to this size counts as part of its connection, so no other can keep it out.
pub const SMALL_BYTES: usize = 64 << 10;
