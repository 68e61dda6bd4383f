//! The families of kernels that a model uses. `native/self-test/checks.cpp` in ggml-hip-sys has their checks.

use std::collections::BTreeSet;
use std::fmt;

use ggml_hip_sys::raw;

use crate::{KvCache, ModelInfo};

const F16: u32 = raw::GGML_TYPE_F16 as u32;
const Q4_K: u32 = raw::GGML_TYPE_Q4_K as u32;
/// No kernel is made for more, and a file can claim any size.
const LARGEST_SIZE: u64 = 1024;
/// Of one model, which could claim another for each layer.
const MOST_GROUPS: usize = 4;

/// They run in this order, so a fault that costs only a feature is met last. Types are ggml's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Suite {
    /// The module loads, and any device opens.
    Open,
    Basics,
    Cache(u32),
    Product(u32),
    Experts(u32),
    /// Rope in sections, as vision models and their successors have it.
    Sections,
    Attention {
        head: u64,
    },
    Convolution {
        kernel: u64,
    },
    DeltaNet {
        head: u64,
        has_gate_per_channel: bool,
    },
    Scan {
        state: u64,
        head: u64,
    },
    Replay,
    Flash(FlashShape),
    Copies {
        other: usize,
        through_host: bool,
    },
    Speed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FlashShape {
    key: u64,
    value: u64,
    /// The query heads for each head of the cache.
    group: u64,
    kv_type: u32,
    has_sinks: bool,
    is_capped: bool,
}

/// The helper's name for it, and that of its verdict.
impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, numbers): (_, &[u64]) = match *self {
            Self::Open => ("open", &[]),
            Self::Basics => ("basics", &[]),
            Self::Cache(id) => ("cache", &[id.into()]),
            Self::Product(id) => ("product", &[id.into()]),
            Self::Experts(id) => ("experts", &[id.into()]),
            Self::Sections => ("sections", &[]),
            Self::Attention { head } => ("attention", &[head]),
            Self::Convolution { kernel } => ("convolution", &[kernel]),
            Self::DeltaNet {
                head,
                has_gate_per_channel,
            } => ("delta", &[head, has_gate_per_channel.into()]),
            Self::Scan { state, head } => ("scan", &[state, head]),
            Self::Replay => ("replay", &[]),
            Self::Flash(it) => (
                "flash",
                &[
                    it.key,
                    it.value,
                    it.group,
                    it.kv_type.into(),
                    it.has_sinks.into(),
                    it.is_capped.into(),
                ],
            ),
            Self::Copies {
                other,
                through_host,
            } => ("copies", &[other as u64, through_host.into()]),
            Self::Speed => ("speed", &[]),
        };
        f.write_str(kind)?;
        numbers.iter().try_for_each(|number| write!(f, "-{number}"))
    }
}

/// What a GPU must get right.
pub(crate) struct Workload(BTreeSet<Suite>);

impl Workload {
    /// What every model needs.
    pub(crate) fn least() -> Self {
        Self([Suite::Open, Suite::Basics, Suite::Replay].into())
    }

    /// For where no model is known.
    pub(crate) fn common() -> Self {
        let Self(mut suites) = Self::least();
        let products = [
            F16,
            raw::GGML_TYPE_Q8_0 as u32,
            Q4_K,
            raw::GGML_TYPE_Q6_K as u32,
        ];
        suites.extend(products.map(Suite::Product));
        suites.extend([
            Suite::Cache(F16),
            Suite::Experts(Q4_K),
            Suite::Attention { head: 64 },
        ]);
        suites.extend([64, 128].map(|head| {
            Suite::Flash(FlashShape {
                key: head,
                value: head,
                group: 4,
                kv_type: F16,
                has_sinks: false,
                is_capped: false,
            })
        }));
        Self(suites)
    }

    pub(crate) fn of(info: &ModelInfo, kv_cache: KvCache, flash_attention: Option<bool>) -> Self {
        let (Self(mut suites), tensors) = (Self::least(), info.tensors());
        suites.extend(tensors.matrix_types.iter().copied().map(Suite::Product));
        suites.extend(tensors.expert_types.iter().copied().map(Suite::Experts));
        suites.extend(
            info.by_layer("rope.dimension_sections")
                .next()
                .map(|_| Suite::Sections),
        );
        suites.extend(recurrence(info));
        for shape in attention(info, kv_cache) {
            suites.extend([
                Suite::Cache(kv_cache.type_id() as u32),
                Suite::Attention { head: shape.key },
            ]);
            suites.extend((flash_attention != Some(false)).then_some(Suite::Flash(shape)));
        }
        Self(suites)
    }

    pub(super) fn suites(&self) -> Vec<Suite> {
        self.0.iter().copied().collect()
    }
}

fn is_sane(size: &u64) -> bool {
    (1..=LARGEST_SIZE).contains(size)
}

fn attention(info: &ModelInfo, kv_cache: KvCache) -> Vec<FlashShape> {
    let largest = |key: &str| info.by_layer(key).max();
    let Some(heads) = largest("attention.head_count").filter(|&heads| heads > 0) else {
        return Vec::new();
    };
    let kv_heads = info.by_layer("attention.head_count_kv");
    let mut groups = BTreeSet::from_iter(kv_heads.filter_map(|count| heads.checked_div(count)));
    if groups.is_empty() {
        groups.insert(1);
    }
    let usual = largest("embedding_length").map(|width| width / heads);
    let size = |part, layers| {
        let given = |layers| largest(&format!("attention.{part}_length{layers}"));
        given(layers).or(given("")).or(usual).filter(is_sane)
    };
    // Flash attention reads an F32 cache as F16, and a quantised one in blocks.
    let (kv_type, block) = match kv_cache {
        KvCache::F32 | KvCache::F16 => (F16, 1),
        KvCache::Q8_0 | KvCache::Q4_0 => (kv_cache.type_id() as u32, 32),
    };
    let sizes = ["", "_swa"].map(|layers| size("key", layers).zip(size("value", layers)));
    let sizes =
        (sizes.into_iter().flatten()).filter(|(key, value)| key % block == 0 && value % block == 0);
    let capping = format!("{}.attn_logit_softcapping", info.architecture());
    let shape = |(key, value), group: u64| FlashShape {
        key,
        value,
        // Kernels take up to 16 heads at a time.
        group: if group.is_multiple_of(16) { 16 } else { group }.clamp(1, 32),
        kv_type,
        has_sinks: info.tensors().block_parts.contains("attn_sinks"),
        is_capped: info.get(&capping).is_some(),
    };
    let groups = groups.iter().take(MOST_GROUPS);
    (sizes.flat_map(|sizes| groups.clone().map(move |&group| shape(sizes, group)))).collect()
}

fn recurrence(info: &ModelInfo) -> impl Iterator<Item = Suite> {
    let size = |key| info.by_layer(key).max().filter(is_sane);
    let has = |part| info.tensors().block_parts.contains(part);
    let kernel = size("ssm.conv_kernel").or(size("shortconv.l_cache"));
    let layer = || {
        if let Some(head) = size("kda.head_dim") {
            return Some(Suite::DeltaNet {
                head,
                has_gate_per_channel: true,
            });
        }
        let state = size("ssm.state_size")?;
        if has("ssm_beta") || has("ssm_ba") {
            return Some(Suite::DeltaNet {
                head: state,
                has_gate_per_channel: false,
            });
        }
        let head = match has("ssm_x") {
            true => 1,
            false => info.by_layer("ssm.inner_size").max()? / size("ssm.time_step_rank")?,
        };
        is_sane(&head).then_some(Suite::Scan { state, head })
    };
    kernel
        .map(|kernel| Suite::Convolution { kernel })
        .into_iter()
        .chain(layer())
}

#[cfg(test)]
mod tests {
    use ::tests::Synthetic;

    use super::*;

    /// Those beyond the ones that every model needs.
    fn suites(model: Synthetic, kv_cache: KvCache) -> String {
        let file = model.sparse_file();
        let Workload(all) = Workload::of(&ModelInfo::read(&file).unwrap(), kv_cache, None);
        Vec::from_iter(all.difference(&Workload::least().0).map(Suite::to_string)).join(" ")
    }

    #[test]
    fn each_model_is_tested_on_what_it_uses() {
        for (model, kv_cache, expected) in [
            (
                Synthetic::qwen3_8b(),
                KvCache::Q8_0,
                "cache-8 product-12 product-14 attention-128 flash-128-128-4-8-0-0",
            ),
            (
                Synthetic::qwen3_30b_a3b(),
                KvCache::F32,
                "cache-0 product-0 product-12 product-14 experts-12 experts-14 attention-128 flash-128-128-8-1-0-0",
            ),
            (
                Synthetic::gpt_oss_120b(),
                KvCache::F16,
                "cache-1 product-0 product-8 experts-39 attention-64 flash-64-64-8-1-1-0",
            ),
            (
                Synthetic::qwen3_5_9b(),
                KvCache::F16,
                "cache-1 product-0 product-12 product-14 sections attention-256 convolution-4 delta-128-0 flash-256-256-4-1-0-0",
            ),
            (
                Synthetic::recurrent(),
                KvCache::F16,
                "product-0 product-1 convolution-4 scan-16-1",
            ),
        ] {
            assert_eq!(suites(model.small_vocabulary(), kv_cache), expected);
        }
    }

    #[test]
    fn sizes_that_would_crash_the_helper_are_not_tried() {
        for (head, kv_cache) in [
            (0, KvCache::F16),
            (u32::MAX, KvCache::F16),
            (80, KvCache::Q4_0),
        ] {
            let model = Synthetic::llama().set("llama.attention.key_length", head);
            assert_eq!(suites(model, kv_cache), "product-1");
        }
    }
}
