//! The hyperparameters and tensors that llama.cpp expects of each architecture.

use std::ops::Range;

use super::{Architecture, Gguf, Synthetic, Tensor, Value, WeightType};

/// The deviation of the logits: sampling has real choices, and greedy decoding few near-ties.
const LOGIT_DEVIATION: f32 = 2.5;
const ADAPTER_RANK: usize = 4;
const STATE_SIZE: usize = 16;
const STEP_RANK: usize = 32;
const DELTA_HEAD: usize = 128;

pub(crate) struct Layout<'a> {
    pub model: &'a Synthetic,
    pub gguf: &'a mut Gguf,
}

impl Layout<'_> {
    /// The special tokens' logits are zero, which makes them unlikely.
    pub fn model(&mut self, vocabulary_size: usize, special_tokens: Range<usize>) {
        let &Synthetic {
            architecture,
            layers,
            width,
            ..
        } = self.model;
        self.count(
            "block_count",
            layers + usize::from(self.model.head.is_some()),
        );
        self.count("embedding_length", width);
        self.set("context_length", self.model.context_length);
        // Gemma scales its embeddings up by the root of its width.
        let deviation = if matches!(architecture, Architecture::Gemma3 | Architecture::Gemma4) {
            (width as f32).sqrt().recip()
        } else {
            1.0
        };
        self.matrix("token_embd", width, vocabulary_size).deviation = deviation;

        match architecture {
            Architecture::Bert => return self.encoder(),
            Architecture::Mamba => self.recurrent(),
            Architecture::Jamba => self.hybrid(),
            Architecture::Qwen35 => self.delta_hybrid(),
            _ => self.decoder(),
        }
        self.set("attention.layer_norm_rms_epsilon", 1e-6f32);
        self.norm("output_norm", width);
        let output = self.matrix("output", width, vocabulary_size);
        output.deviation *= LOGIT_DEVIATION;
        output.zero_rows = special_tokens;
        promote(output);
    }

    pub fn adapter(&mut self) {
        let &Synthetic {
            layers,
            width,
            feed_forward,
            ..
        } = self.model;
        self.gguf.set("general.type", "adapter");
        self.gguf.set("adapter.type", "lora");
        self.gguf.set("adapter.lora.alpha", ADAPTER_RANK as f32);
        for layer in 0..layers {
            for (name, inputs) in [("attn_output", width), ("ffn_down", feed_forward)] {
                for (half, inputs, outputs) in
                    [('a', inputs, ADAPTER_RANK), ('b', ADAPTER_RANK, width)]
                {
                    let name = format!("blk.{layer}.{name}.weight.lora_{half}");
                    self.floats(
                        name,
                        &[inputs, outputs],
                        0.0,
                        (inputs as f32).sqrt().recip(),
                    );
                }
            }
        }
    }

    /// What makes a Gemma 4 the assistant of one of that `width`.
    pub fn assistant(&mut self, width: usize) {
        self.count("nextn_predict_layers", self.model.layers);
        self.count("embedding_length_out", width);
        self.matrix("nextn.pre_projection", 2 * width, self.model.width);
        self.matrix("nextn.post_projection", self.model.width, width);
    }

    fn decoder(&mut self) {
        let &Synthetic {
            architecture,
            layers,
            width,
            head_width,
            ..
        } = self.model;
        self.decoder_hyperparameters();
        for &(name, mean) in self.model.rope_factors {
            self.floats(format!("{name}.weight"), &[head_width / 2], mean, 0.1);
        }
        if architecture == Architecture::Gemma3 {
            self.count("attention.sliding_window", 16);
            self.count("attention.sliding_window_pattern", 2);
        }
        if architecture == Architecture::Gemma4 {
            self.count("attention.sliding_window", 16);
            self.set(
                "attention.sliding_window_pattern",
                Vec::from_iter((0..layers).map(|it| it % 2 == 0)),
            );
            self.count("attention.key_length_swa", head_width);
            self.count("attention.value_length_swa", head_width);
            self.count("embedding_length_per_layer_input", 0);
            self.floats("rope_freqs.weight".into(), &[head_width / 2], 1.0, 0.0);
        }
        if architecture == Architecture::GptOss {
            self.count("attention.sliding_window", 128);
        }
        for layer in 0..layers {
            let name = |part: &str| format!("blk.{layer}.{part}");
            self.norm(&name("attn_norm"), width);
            if architecture == Architecture::GptOss {
                self.norm(&name("post_attention_norm"), width);
                self.floats(name("attn_sinks.weight"), &[self.heads()], 0.0, 1.0);
                self.floats(name("attn_output.bias"), &[width], 0.0, 0.1);
            } else {
                self.norm(&name("ffn_norm"), width);
            }
            if self.model.experts.0 > 0 {
                self.attention(layer);
                self.experts(layer);
            } else {
                self.projections(layer);
                self.matrix(&name("ffn_gate"), width, self.model.feed_forward);
            }
            if !matches!(architecture, Architecture::Llama | Architecture::GptOss) {
                self.norm(&name("attn_q_norm"), head_width);
                self.norm(&name("attn_k_norm"), head_width);
            }
            if architecture == Architecture::Gemma4 {
                self.norm(&name("layer_output_scale"), 1);
                // Its attention is not scaled.
                self.gguf.tensor(&name("attn_q_norm.weight")).mean = 0.2;
            }
            if matches!(architecture, Architecture::Gemma3 | Architecture::Gemma4) {
                self.norm(&name("post_attention_norm"), width);
                self.norm(&name("post_ffw_norm"), width);
            }
        }
    }

    fn decoder_hyperparameters(&mut self) {
        self.attention_hyperparameters();
        self.count("attention.key_length", self.model.head_width);
        self.count("attention.value_length", self.model.head_width);
        self.set("rope.freq_base", 10_000f32);
    }

    fn experts(&mut self, layer: usize) {
        let &Synthetic {
            width,
            feed_forward: inner,
            experts: (count, used),
            ..
        } = self.model;
        let has_biases = self.model.architecture == Architecture::GptOss;
        self.count("expert_count", count);
        self.count("expert_used_count", used);
        self.count("expert_feed_forward_length", inner);
        let name = |part: &str| format!("blk.{layer}.ffn_{part}");
        self.matrix(&name("gate_inp"), width, count).kind = WeightType::F32;
        if has_biases {
            self.floats(name("gate_inp.bias"), &[count], 0.0, 0.1);
        }
        for (part, inputs, outputs) in [
            ("gate", width, inner),
            ("up", width, inner),
            ("down", inner, width),
        ] {
            let matrix = self.matrix(&name(&format!("{part}_exps")), inputs, outputs);
            matrix.shape.push(count);
            if has_biases {
                matrix.kind = WeightType::Mxfp4;
                self.floats(
                    name(&format!("{part}_exps.bias")),
                    &[outputs, count],
                    0.0,
                    0.1,
                );
            } else if part == "down" && layer.is_multiple_of(2) {
                promote(matrix);
            }
        }
    }

    fn delta_hybrid(&mut self) {
        let &Synthetic {
            layers,
            width,
            feed_forward,
            head_width,
            ..
        } = self.model;
        let delta_head = DELTA_HEAD.min(width / 2);
        let (kernel, heads) = (4, width / delta_head);
        self.decoder_hyperparameters();
        self.set("rope.dimension_sections", vec![11, 11, 10, 0]);
        for (key, value) in [
            ("rope.dimension_count", 64),
            ("full_attention_interval", 4),
            ("ssm.conv_kernel", kernel),
            ("ssm.inner_size", width),
            ("ssm.state_size", delta_head),
            ("ssm.time_step_rank", heads),
            ("ssm.group_count", heads / 2),
        ] {
            self.count(key, value);
        }
        for layer in 0..layers + usize::from(self.model.head.is_some()) {
            let name = |part: &str| format!("blk.{layer}.{part}");
            self.norm(&name("attn_norm"), width);
            self.norm(&name("post_attention_norm"), width);
            self.matrix(&name("ffn_gate"), width, feed_forward);
            if layer == layers {
                self.count("nextn_predict_layers", 1);
                self.matrix(&name("nextn.eh_proj"), 2 * width, width);
                self.norm(&name("nextn.enorm"), width);
                self.norm(&name("nextn.hnorm"), width);
            }
            if layer % 4 == 3 || layer == layers {
                self.projections(layer);
                // Its other half gates the output.
                self.gguf.tensor(&name("attn_q.weight")).shape[1] *= 2;
                self.norm(&name("attn_q_norm"), head_width);
                self.norm(&name("attn_k_norm"), head_width);
                continue;
            }
            self.feed_forward(layer);
            for (part, outputs) in [
                ("attn_qkv", 2 * width),
                ("attn_gate", width),
                ("ssm_beta", heads),
                ("ssm_alpha", heads),
                ("ssm_out", width),
            ] {
                self.matrix(&name(part), width, outputs);
            }
            self.floats(name("ssm_conv1d.weight"), &[kernel, 2 * width], 0.0, 0.5);
            self.floats(name("ssm_dt.bias"), &[heads], -2.0, 0.5);
            self.floats(name("ssm_a"), &[heads], -0.1, 0.02);
            self.norm(&name("ssm_norm"), delta_head);
        }
    }

    fn encoder(&mut self) {
        let &Synthetic {
            layers,
            width,
            context_length,
            ..
        } = self.model;
        self.attention_hyperparameters();
        self.set("attention.layer_norm_epsilon", 1e-12f32);
        self.set("attention.causal", false);
        self.count("pooling_type", 1);
        self.floats("token_types.weight".into(), &[width, 2], 0.0, 0.1);
        self.floats(
            "position_embd.weight".into(),
            &[width, context_length as usize],
            0.0,
            0.5,
        );
        let mut norms = vec!["token_embd_norm".to_owned()];
        for layer in 0..layers {
            self.projections(layer);
            norms.extend(["attn", "layer"].map(|part| format!("blk.{layer}.{part}_output_norm")));
        }
        for name in norms {
            self.norm(&name, width);
            self.floats(format!("{name}.bias"), &[width], 0.0, 0.1);
        }
    }

    fn recurrent(&mut self) {
        self.count("feed_forward_length", 0);
        self.count("attention.head_count", 0);
        (0..self.model.layers).for_each(|layer| self.state_space(layer));
    }

    fn hybrid(&mut self) {
        let &Synthetic {
            layers,
            width,
            feed_forward,
            kv_heads,
            ..
        } = self.model;
        self.attention_hyperparameters();
        let heads = (0..layers).map(|layer| (layer % 2 * kv_heads) as u32);
        self.set("attention.head_count_kv", heads.collect::<Vec<_>>());
        for layer in 0..layers {
            let name = |part: &str| format!("blk.{layer}.{part}");
            if layer.is_multiple_of(2) {
                self.state_space(layer);
                self.norm(&name("ssm_dt_norm"), STEP_RANK);
                self.norm(&name("ssm_b_norm"), STATE_SIZE);
                self.norm(&name("ssm_c_norm"), STATE_SIZE);
                self.matrix(&name("ffn_up"), width, feed_forward);
                self.matrix(&name("ffn_down"), feed_forward, width);
            } else {
                self.norm(&name("attn_norm"), width);
                self.projections(layer);
            }
            self.norm(&name("ffn_norm"), width);
            self.matrix(&name("ffn_gate"), width, feed_forward);
        }
    }

    fn state_space(&mut self, layer: usize) {
        let width = self.model.width;
        let (kernel, inner, state, step_rank) = (4, 2 * width, STATE_SIZE, STEP_RANK);
        self.count("ssm.conv_kernel", kernel);
        self.count("ssm.inner_size", inner);
        self.count("ssm.state_size", state);
        self.count("ssm.time_step_rank", step_rank);
        let name = |part: &str| format!("blk.{layer}.{part}");
        self.norm(&name("attn_norm"), width);
        self.matrix(&name("ssm_in"), width, 2 * inner);
        self.floats(name("ssm_conv1d.weight"), &[kernel, inner], 0.0, 0.5);
        self.floats(name("ssm_conv1d.bias"), &[inner], 0.0, 0.1);
        self.matrix(&name("ssm_x"), inner, step_rank + 2 * state)
            .deviation *= 3.0;
        self.matrix(&name("ssm_dt"), step_rank, inner);
        // Short steps and slow decay, so that early tokens still sway the output.
        self.floats(name("ssm_dt.bias"), &[inner], -2.0, 0.5);
        self.floats(name("ssm_a"), &[state, inner], -0.1, 0.05);
        self.floats(name("ssm_d"), &[inner], 1.0, 0.1);
        self.matrix(&name("ssm_out"), inner, width);
    }

    fn attention_hyperparameters(&mut self) {
        self.count("feed_forward_length", self.model.feed_forward);
        self.count("attention.head_count", self.heads());
        self.count("attention.head_count_kv", self.model.kv_heads);
    }

    fn heads(&self) -> usize {
        (self.model.heads).unwrap_or(self.model.width / self.model.head_width)
    }

    fn projections(&mut self, layer: usize) {
        self.attention(layer);
        self.feed_forward(layer);
    }

    fn attention(&mut self, layer: usize) {
        let &Synthetic {
            width,
            head_width,
            kv_heads,
            ..
        } = self.model;
        let (queries, cached) = (self.heads() * head_width, kv_heads * head_width);
        self.matrices(
            layer,
            &[
                ("attn_q", width, queries),
                ("attn_k", width, cached),
                ("attn_v", width, cached),
                ("attn_output", queries, width),
            ],
        );
    }

    fn feed_forward(&mut self, layer: usize) {
        let (width, inner) = (self.model.width, self.model.feed_forward);
        self.matrices(
            layer,
            &[("ffn_up", width, inner), ("ffn_down", inner, width)],
        );
    }

    fn matrices(&mut self, layer: usize, parts: &[(&str, usize, usize)]) {
        for &(part, inputs, outputs) in parts {
            let matrix = self.matrix(&format!("blk.{layer}.{part}"), inputs, outputs);
            if layer.is_multiple_of(2) && matches!(part, "attn_v" | "ffn_down") {
                promote(matrix);
            }
        }
    }

    fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.gguf
            .set(&format!("{}.{key}", self.model.architecture.name()), value);
    }

    fn count(&mut self, key: &str, value: usize) {
        self.set(key, value as u32);
    }

    fn norm(&mut self, name: &str, width: usize) {
        self.floats(format!("{name}.weight"), &[width], 1.0, 0.1);
    }

    /// A matrix that keeps the scale of its input.
    fn matrix(&mut self, name: &str, inputs: usize, outputs: usize) -> &mut Tensor {
        let kind = self.model.weights;
        let matrix = self.floats(
            format!("{name}.weight"),
            &[inputs, outputs],
            0.0,
            (inputs as f32).sqrt().recip(),
        );
        matrix.kind = kind;
        matrix
    }

    fn floats(&mut self, name: String, shape: &[usize], mean: f32, deviation: f32) -> &mut Tensor {
        let kind = WeightType::F32;
        self.gguf.tensors.push(Tensor {
            name,
            shape: shape.to_vec(),
            kind,
            mean,
            deviation,
            zero_rows: 0..0,
            values: None,
            copy_of: None,
        });
        self.gguf.tensors.last_mut().expect("just pushed")
    }
}

/// Q4_K_M keeps its most sensitive matrices in Q6_K.
fn promote(matrix: &mut Tensor) {
    if matrix.kind == WeightType::Q4K {
        matrix.kind = WeightType::Q6K;
    }
}
