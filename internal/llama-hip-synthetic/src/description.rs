//! What a synthetic model is to be.

use super::script::Script;
use super::{Value, WeightType};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Architecture {
    Llama,
    Qwen3,
    Qwen3Moe,
    Qwen35,
    GptOss,
    Gemma3,
    Gemma4,
    Mamba,
    Jamba,
    Bert,
}

impl Architecture {
    pub(crate) fn name(self) -> String {
        match self {
            Self::GptOss => "gpt-oss".into(),
            _ => format!("{self:?}").to_lowercase(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Tokenizer {
    /// Padded with random pieces to this size.
    ByteLevel(usize),
    SentencePiece,
    WordPiece,
}

/// A multi-token head.
#[derive(Clone, Copy, Debug)]
pub enum Head {
    /// With random weights, so that its drafts depend on all that it is given, and are almost never right.
    Random,
    /// It predicts from the last token alone, and drafts nonsense after all but the share `accuracy` of them.
    Known {
        /// From 0 to 1.
        accuracy: f32,
        /// Scales what the model's layers add. At 0 the model too goes by the last token alone.
        context: f32,
    },
}

/// A builder of synthetic GGUF files.
///
/// Every generating model has ChatML's control tokens, and `<think>`, `<tool_call>`,
/// `<tool_response>` and their closers as user-defined tokens. It seldom picks any of them, so it
/// runs until its token limit. In the byte-level vocabularies, token `n` below 256 is the byte `n`.
///
/// ```
/// let file = llama_hip_synthetic::Synthetic::llama().context_length(64).seed(7).file();
/// assert!(file.is_file());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Synthetic {
    pub(crate) architecture: Architecture,
    pub(crate) tokenizer: Tokenizer,
    pub(crate) is_adapter: bool,
    pub(crate) layers: usize,
    pub(crate) width: usize,
    pub(crate) feed_forward: usize,
    pub(crate) head_width: usize,
    /// `None` is as many as fill the width.
    pub(crate) heads: Option<usize>,
    pub(crate) kv_heads: usize,
    /// How many there are in a layer, and how many of them a token uses.
    pub(crate) experts: (usize, usize),
    pub(crate) context_length: u32,
    /// The name and the mean of each tensor that divides the rope's frequencies.
    pub(crate) rope_factors: &'static [(&'static str, f32)],
    pub(crate) weights: WeightType,
    pub(crate) seed: u64,
    pub(crate) head: Option<Head>,
    pub(crate) script: Option<Script>,
    pub(crate) edits: Vec<(String, Option<Value>)>,
}
