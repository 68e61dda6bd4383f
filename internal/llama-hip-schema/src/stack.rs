//! Room for the compilers of schemas and templates, which recurse as deep as their input leads them.

use crate::{Error, Result};

/// Far more than input within our size limits can use. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 512 << 20;

/// Runs `work` on a thread with a large stack. A chain of `$ref`s overflows an ordinary one.
pub fn on_deep_stack<T: Send, E: From<Error> + Send>(
    work: impl FnOnce() -> Result<T, E> + Send,
) -> Result<T, E> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .map_err(Error::NoThread)?;
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
