//! The whole output of a generation that must succeed.

use llama_hip::{Output, Reply, Result};

/// For what starts a reply.
pub trait Finished {
    /// Panics on an error.
    fn output(self) -> Output;
}

impl Finished for Result<Reply<'_>> {
    #[track_caller]
    fn output(self) -> Output {
        self.and_then(Reply::finish).unwrap()
    }
}
