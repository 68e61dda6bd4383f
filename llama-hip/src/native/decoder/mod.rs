//! A context that generates, with its draft head.
//!
//! Whatever changes a sequence changes the head's record of it too, so the layers above need not know
//! of the head. A head that fails is dropped, which costs only speed.

mod backlog;
mod head;
mod paired;
mod state;

pub(crate) use self::paired::Decoder;
