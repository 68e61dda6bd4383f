//! Picture encoders with random weights, each with a model that takes its cells.

use super::{Gguf, Synthetic, Tensor, WeightType};

const WIDTH: usize = 32;
const PATCH: usize = 4;
const TEXT_WIDTH: usize = 64;

/// A model in single precision, and its projector.
#[derive(Clone, Debug)]
pub struct Seeing {
    /// The language model.
    pub model: Gguf,
    /// Its picture encoder.
    pub projector: Gguf,
}

impl Seeing {
    /// Gemma 3's encoder before `model`: a picture has 16 cells, which all see each other.
    ///
    /// A [scripted](Synthetic::saying) model gets cells of zeros, which leave it to its script.
    pub fn at_once(model: Synthetic) -> Self {
        let mut projector = tower("gemma3");
        projector.set("clip.vision.projector.scale_factor", 2u32);
        add(&mut projector, "v.position_embd.weight", &[WIDTH, 64]);
        add(&mut projector, "mm.soft_emb_norm.weight", &[WIDTH]);
        add(
            &mut projector,
            "mm.input_projection.weight",
            &[TEXT_WIDTH, WIDTH],
        );
        if model.script.is_some() {
            projector.tensor("mm.input_projection.weight").clear();
        }
        let model = model.width(TEXT_WIDTH).weights(WeightType::F32).gguf();
        Self { model, projector }
    }

    /// The encoder of [`on_a_grid`](Self::on_a_grid) before a Qwen3.5.
    pub fn hybrid(model: Synthetic) -> Self {
        Self {
            model: Self::at_once(model).model,
            ..Self::on_a_grid()
        }
    }

    /// A Qwen2-VL: a picture has a cell for each 8 by 8 pixels, and positions only for its longer side.
    pub fn on_a_grid() -> Self {
        let mut projector = tower("qwen2vl_merger");
        add(
            &mut projector,
            "v.patch_embd.weight.1",
            &[PATCH, PATCH, 3, WIDTH],
        );
        for (layer, outputs) in [(0, 4 * WIDTH), (2, TEXT_WIDTH)] {
            add(
                &mut projector,
                &format!("mm.{layer}.weight"),
                &[4 * WIDTH, outputs],
            );
            add(&mut projector, &format!("mm.{layer}.bias"), &[outputs]);
        }
        let mut model = Self::at_once(Synthetic::llama()).model;
        let renamed = |(key, value): (String, _)| (key.replace("llama.", "qwen2vl."), value);
        model.metadata = model.metadata.into_iter().map(renamed).collect();
        model.set("general.architecture", "qwen2vl");
        model.set("qwen2vl.rope.dimension_sections", vec![8i32, 12, 12, 0]);
        for (layer, part) in [0, 1]
            .into_iter()
            .flat_map(|layer| ["q", "k", "v"].map(|part| (layer, part)))
        {
            add(
                &mut model,
                &format!("blk.{layer}.attn_{part}.bias"),
                &[TEXT_WIDTH],
            );
        }
        Self { model, projector }
    }
}

/// One layer over pictures of 32 by 32 pixels.
fn tower(kind: &str) -> Gguf {
    let mut gguf = Gguf::default();
    gguf.set("general.architecture", "clip");
    gguf.set("clip.has_vision_encoder", true);
    gguf.set("clip.projector_type", kind);
    gguf.set("clip.vision.attention.layer_norm_epsilon", 1e-6f32);
    gguf.set("clip.vision.image_mean", vec![0.5f32; 3]);
    gguf.set("clip.vision.image_std", vec![0.5f32; 3]);
    for (key, value) in [
        ("embedding_length", WIDTH),
        ("feed_forward_length", 2 * WIDTH),
        ("block_count", 1),
        ("attention.head_count", 2),
        ("image_size", 8 * PATCH),
        ("patch_size", PATCH),
        ("projection_dim", TEXT_WIDTH),
    ] {
        gguf.set(&format!("clip.vision.{key}"), value as u32);
    }
    add(&mut gguf, "v.patch_embd.weight", &[PATCH, PATCH, 3, WIDTH]);
    for (part, shape) in [
        ("ln1", &[WIDTH][..]),
        ("attn_q", &[WIDTH, WIDTH]),
        ("attn_k", &[WIDTH, WIDTH]),
        ("attn_v", &[WIDTH, WIDTH]),
        ("attn_out", &[WIDTH, WIDTH]),
        ("ln2", &[WIDTH]),
        ("ffn_up", &[WIDTH, 2 * WIDTH]),
        ("ffn_down", &[2 * WIDTH, WIDTH]),
    ] {
        add(&mut gguf, &format!("v.blk.0.{part}.weight"), shape);
        add(
            &mut gguf,
            &format!("v.blk.0.{part}.bias"),
            &shape[shape.len() - 1..],
        );
    }
    gguf
}

fn add(gguf: &mut Gguf, name: &str, shape: &[usize]) {
    gguf.tensors.push(Tensor {
        name: name.to_owned(),
        shape: shape.to_vec(),
        kind: WeightType::F32,
        mean: f32::from(shape.len() == 1 && name.ends_with("weight")),
        deviation: 0.2,
        zero_rows: 0..0,
        values: None,
        copy_of: None,
    });
}
