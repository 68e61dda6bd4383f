//! The shapes of real models, for timing and for memory plans.

use super::{Architecture, Synthetic, Tokenizer, WeightType};

impl Synthetic {
    /// Qwen3-8B's shape in Q4_K_M, 4.7 GiB, for timing.
    pub fn qwen3_8b() -> Self {
        Self {
            architecture: Architecture::Qwen3,
            tokenizer: Tokenizer::ByteLevel(151_936),
            layers: 36,
            width: 4096,
            feed_forward: 12_288,
            head_width: 128,
            kv_heads: 8,
            context_length: 40_960,
            weights: WeightType::Q4K,
            ..Self::llama()
        }
    }

    /// SmolLM2-1.7B's shape in Q8_0, for timing.
    pub fn smollm2_1_7b() -> Self {
        Self {
            tokenizer: Tokenizer::ByteLevel(49_152),
            layers: 24,
            width: 2048,
            feed_forward: 8192,
            kv_heads: 32,
            context_length: 8192,
            weights: WeightType::Q8_0,
            ..Self::llama()
        }
    }

    /// The shape of Qwen3-30B-A3B, a mixture of experts, in Q4_K_M.
    pub fn qwen3_30b_a3b() -> Self {
        Self {
            architecture: Architecture::Qwen3Moe,
            layers: 48,
            width: 2048,
            feed_forward: 768,
            heads: Some(32),
            kv_heads: 4,
            experts: (128, 8),
            context_length: 262_144,
            ..Self::qwen3_8b()
        }
    }

    /// The shape of Qwen3.5-9B in Q4_K_M. Three of four layers are gated delta nets.
    pub fn qwen3_5_9b() -> Self {
        Self {
            architecture: Architecture::Qwen35,
            tokenizer: Tokenizer::ByteLevel(248_320),
            layers: 32,
            head_width: 256,
            kv_heads: 4,
            context_length: 262_144,
            ..Self::qwen3_8b()
        }
    }

    /// The shape of Qwen3.5-27B in Q4_K_M, but for its delta nets, which have 40 heads and not 48.
    pub fn qwen3_5_27b() -> Self {
        Self {
            layers: 64,
            width: 5120,
            feed_forward: 17_408,
            heads: Some(24),
            ..Self::qwen3_5_9b()
        }
    }

    /// The shape of gpt-oss-120b, with its experts in MXFP4: 59 GiB.
    pub fn gpt_oss_120b() -> Self {
        Self {
            architecture: Architecture::GptOss,
            tokenizer: Tokenizer::ByteLevel(201_088),
            layers: 36,
            width: 2880,
            feed_forward: 2880,
            heads: Some(64),
            kv_heads: 8,
            experts: (128, 4),
            context_length: 131_072,
            weights: WeightType::Q8_0,
            ..Self::llama()
        }
    }

    /// The same architecture and heads, with 4 layers of width 256, for tests that compute.
    pub fn miniature(self) -> Self {
        Self {
            layers: 4,
            width: 256,
            feed_forward: 256,
            heads: Some(4),
            kv_heads: 1,
            experts: (self.experts.0.min(32), self.experts.1),
            context_length: 2048,
            ..self.small_vocabulary()
        }
    }
}
