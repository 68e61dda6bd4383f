//! Models that Ollama has pulled or created, used in place.

mod modelfile;
mod store;

pub(super) use modelfile::defaults;
#[cfg(all(feature = "hub", feature = "import"))]
pub(super) use store::all;
pub(super) use store::find;
