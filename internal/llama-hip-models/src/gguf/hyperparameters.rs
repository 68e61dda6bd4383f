//! The hyperparameters that all architectures share. An absent or mistyped key passes: llama.cpp
//! reports those, and an unknown architecture, as errors of its own.

use std::ops::RangeInclusive;

use super::metadata::Metadata;

/// Gemma 4's multi-token head, all of whose blocks count as such.
pub(super) const GEMMA_ASSISTANT: &str = "gemma4-assistant";
const MAX_LAYERS: i128 = 512;
const MAX_EXPERTS: i128 = 1024;
/// Fitting tries the claimed context, at about 50 bytes a token. Llama 4 claims ten million.
const MAX_CONTEXT: i128 = 1 << 24;
/// llama.cpp keeps sizes in `int`.
const MAX_EXTENT: i128 = 1 << 30;
/// The -1 that llama.cpp's own saver writes.
pub(super) const UNSPECIFIED_POOLING: u32 = u32::MAX;

pub(super) fn check(metadata: &Metadata, architecture: &str) -> Result<(), String> {
    let model = Hyperparameters {
        metadata,
        architecture,
    };
    model.within("block_count", 1..=MAX_LAYERS)?;
    let trunk = i128::from(architecture != GEMMA_ASSISTANT);
    model.within(
        "nextn_predict_layers",
        0..=model.largest("block_count") - trunk,
    )?;
    model.within("context_length", 1..=MAX_CONTEXT)?;
    model.within("embedding_length", 1..=MAX_EXTENT)?;
    if model.largest("pooling_type") != UNSPECIFIED_POOLING.into() {
        model.within("pooling_type", 0..=4)?;
    }
    model.check_attention()?;
    model.check_experts()?;
    model.check_floats()?;
    model.one_of("classifier.activation", &["gelu", "silu", "tanh"])?;
    model.one_of("rope.scaling.type", &["none", "linear", "yarn", "longrope"])
}

struct Hyperparameters<'a> {
    metadata: &'a Metadata,
    architecture: &'a str,
}

impl Hyperparameters<'_> {
    fn key(&self, name: &str) -> String {
        format!("{}.{name}", self.architecture)
    }

    /// A value for the whole model, or one for each layer.
    fn values(&self, name: &str) -> impl Iterator<Item = i128> {
        self.metadata.integers(&self.key(name))
    }

    fn largest(&self, name: &str) -> i128 {
        self.values(name).max().unwrap_or(0)
    }

    fn within(&self, name: &str, range: RangeInclusive<i128>) -> Result<(), String> {
        match self.values(name).find(|value| !range.contains(value)) {
            Some(value) => {
                let (key, least, most) = (self.key(name), range.start(), range.end());
                Err(format!(
                    "{key} is {value}, and must be from {least} to {most}"
                ))
            }
            None => Ok(()),
        }
    }

    fn check_attention(&self) -> Result<(), String> {
        for name in ["head_count", "head_count_kv", "key_length", "value_length"] {
            self.within(&format!("attention.{name}"), 0..=MAX_EXTENT)?;
        }
        self.check_temperature()?;
        let single = |name| {
            self.metadata
                .integer(&self.key(name))
                .filter(|&count| count > 0)
        };
        match (
            single("attention.head_count"),
            single("attention.head_count_kv"),
        ) {
            (Some(heads), Some(kv_heads)) if heads % kv_heads != 0 => Err(format!(
                "{heads} attention heads cannot share {kv_heads} key-value heads"
            )),
            _ => Ok(()),
        }
    }

    /// Other architectures have a default for the length.
    fn check_temperature(&self) -> Result<(), String> {
        let [scale, length] = [
            "attention.temperature_scale",
            "attention.temperature_length",
        ];
        let is_scaled = (self.metadata.float(&self.key(scale))).is_some_and(|scale| scale != 0.0);
        let needs_length = is_scaled && matches!(self.architecture, "deepseek2" | "mistral4");
        if needs_length && self.largest(length) == 0 {
            return Err(format!("it has an {scale}, and no {length}"));
        }
        Ok(())
    }

    fn check_experts(&self) -> Result<(), String> {
        self.within("expert_count", 0..=MAX_EXPERTS)?;
        let experts = self.largest("expert_count");
        // Dense Hunyuan models count their one feed-forward network as an expert.
        if experts <= 1 && matches!(self.architecture, "hunyuan-dense" | "hunyuan_vl") {
            return Ok(());
        }
        self.within("expert_used_count", 0..=experts)?;
        if experts > 0 && self.largest("expert_used_count") == 0 {
            return Err(format!(
                "it has {experts} experts, and its expert_used_count is 0"
            ));
        }
        self.within("expert_group_count", 0..=(experts - 1).max(0))?;
        let (groups, used) = (
            self.largest("expert_group_count"),
            self.largest("expert_group_used_count"),
        );
        if groups > 1 && (experts % groups != 0 || !(1..groups).contains(&used)) {
            return Err(format!(
                "{experts} experts cannot form {groups} groups of which {used} are used"
            ));
        }
        Ok(())
    }

    fn check_floats(&self) -> Result<(), String> {
        let is_magnitude = |key: &&String| {
            key.ends_with("norm_epsilon")
                || key.ends_with("rms_epsilon")
                || key.contains(".rope.freq_base")
        };
        for key in self.metadata.0.keys().filter(is_magnitude) {
            if let Some(value) = self
                .metadata
                .float(key)
                .filter(|value| !(0.0..f64::INFINITY).contains(value))
            {
                return Err(format!(
                    "{} is {value}, and must be finite and not negative",
                    key.escape_debug()
                ));
            }
        }
        Ok(())
    }

    fn one_of(&self, name: &str, known: &[&str]) -> Result<(), String> {
        let key = self.key(name);
        match self.metadata.text(&key) {
            Some(other) if !known.contains(&&*other) => Err(format!(
                "{key} is {other:?}, and must be one of {}",
                known.join(", ")
            )),
            _ => Ok(()),
        }
    }
}
