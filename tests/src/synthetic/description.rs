//! What a synthetic model is to be.

use super::script::Script;
use super::{Value, WeightType};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Architecture {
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
    pub(super) fn name(self) -> String {
        match self {
            Self::GptOss => "gpt-oss".into(),
            _ => format!("{self:?}").to_lowercase(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Tokenizer {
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
/// let file = tests::Synthetic::llama().context_length(64).seed(7).file();
/// assert!(file.is_file());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Synthetic {
    pub(super) architecture: Architecture,
    pub(super) tokenizer: Tokenizer,
    pub(super) is_adapter: bool,
    pub(super) layers: usize,
    pub(super) width: usize,
    pub(super) feed_forward: usize,
    pub(super) head_width: usize,
    /// `None` is as many as fill the width.
    pub(super) heads: Option<usize>,
    pub(super) kv_heads: usize,
    /// How many there are in a layer, and how many of them a token uses.
    pub(super) experts: (usize, usize),
    pub(super) context_length: u32,
    /// The name and the mean of each tensor that divides the rope's frequencies.
    pub(super) rope_factors: &'static [(&'static str, f32)],
    pub(super) weights: WeightType,
    pub(super) seed: u64,
    pub(super) head: Option<Head>,
    pub(super) script: Option<Script>,
    pub(super) edits: Vec<(String, Option<Value>)>,
}
