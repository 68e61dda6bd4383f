//! The paths that llama.cpp's own server has beside OpenAI's.

mod completion;
mod embedding;
mod props;
mod text;

pub use self::completion::{Completion, Infill};
pub use self::embedding::embedding;
pub use self::props::props;
pub use self::text::{apply_template, detokenize, tokenize};
