//! The metadata keys that our imports add to llama.cpp's.

/// Under the architecture's prefix. llama.cpp gives every token BERT's first segment type, so a
/// cross-encoder has its vocabulary again, this much higher, with the second type built in.
pub const SECOND_SEGMENT: &str = "second_segment_offset";
/// What an embedder wants before a query, and before a document.
pub const PROMPTS: [&str; 2] = ["general.prompt.query", "general.prompt.document"];
/// What it wants before a text of no stated kind, and a reranker before its query.
pub const DEFAULT_PROMPT: &str = "general.prompt.default";
/// A flag: a text that is too long loses its start, and not its end.
pub const TRUNCATES_START: &str = "general.embedding.truncates_start";
/// A flag: the prompt's tokens are read, and left out of the pooling.
pub const POOLS_AFTER_PROMPT: &str = "general.embedding.pools_after_prompt";
/// How many of a vector's numbers are kept.
pub const DIMENSIONS: &str = "general.embedding.dimensions";
/// A flag: vectors are not normalised, since the model's similarity depends on their lengths.
pub const KEEPS_LENGTH: &str = "general.embedding.keeps_length";

/// Defaults of generation, beside llama.cpp's own `general.sampling.*`.
pub const MAX_TOKENS: &str = "general.sampling.max_tokens";
pub const STOPS: &str = "general.sampling.stop";
