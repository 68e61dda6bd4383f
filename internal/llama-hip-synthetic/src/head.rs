//! Multi-token heads: of a known accuracy, and in files of their own.

use super::layout::Layout;
use super::{Architecture, Gguf, Head, Synthetic, Tensor, WeightType};

/// What writes to the residual stream.
const OUTPUTS: [&str; 3] = ["attn_output", "ssm_out", "ffn_down"];

impl Head {
    /// Changes the random weights of `model`'s file.
    pub(crate) fn set_weights(self, gguf: &mut Gguf, model: &Synthetic) {
        let Self::Known { accuracy, context } = self else {
            return;
        };
        let block = format!("blk.{}.", model.layers);
        for tensor in &mut gguf.tensors {
            if OUTPUTS.iter().any(|part| tensor.name.contains(part)) {
                tensor.deviation *= if tensor.name.starts_with(&block) {
                    0.0
                } else {
                    context
                };
            }
        }
        let name = |part| format!("{block}nextn.{part}.weight");
        gguf.tensor(&name("enorm")).deviation = 0.0;
        // The token's embedding comes first, and passes through.
        let projection = gguf.tensor(&name("eh_proj"));
        projection.set_values(|row, column| f32::from(row == column));
        if model.weights != WeightType::F32 {
            projection.kind = WeightType::F16;
        }
        let table = gguf.tensor("token_embd.weight").clone();
        let rows = table.shape[1];
        gguf.tensors.push(Tensor {
            name: name("embed_tokens"),
            copy_of: Some(table.name.clone()),
            zero_rows: (accuracy * rows as f32) as usize..rows,
            ..table
        });
    }
}

impl Synthetic {
    /// The model without its head, and a file with only that. A Gemma 4 gets a random assistant.
    pub fn with_head_apart(&self) -> (Gguf, Gguf) {
        let (mut model, mut head) = (self.gguf(), self.gguf());
        if self.architecture == Architecture::Gemma4 {
            return (model, self.assistant());
        }
        let block = format!("blk.{}.", self.layers);
        (model.tensors).retain(|it| !it.name.starts_with(&block));
        (head.tensors).retain(|it| it.name.starts_with(&block) || !it.name.starts_with("blk."));
        (model, head)
    }

    fn assistant(&self) -> Gguf {
        let own = Self {
            heads: Some(2),
            width: 2 * self.width,
            feed_forward: 32,
            ..self.clone()
        };
        let mut gguf = own.gguf();
        let unused = [".attn_k", ".attn_v"];
        (gguf.tensors).retain(|it| {
            it.name != "output.weight" && !unused.iter().any(|part| it.name.contains(part))
        });
        Layout {
            model: &own,
            gguf: &mut gguf,
        }
        .assistant(self.width);
        let renamed =
            |(key, value): (String, _)| (key.replace("gemma4.", "gemma4-assistant."), value);
        gguf.metadata = gguf.metadata.into_iter().map(renamed).collect();
        gguf.set("general.architecture", "gemma4-assistant");
        gguf
    }
}
