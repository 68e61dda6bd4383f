//! Which suites a model needs, from what its file says.

use std::collections::BTreeSet;

use ggml_hip_sys::raw;

use super::suite::{FlashShape, Suite, Timing};
use crate::device::work::Work;
use crate::{KvCache, ModelInfo};

const F16: u32 = raw::GGML_TYPE_F16;
pub(super) const Q4_K: u32 = raw::GGML_TYPE_Q4_K;
/// No kernel is made for more, and a file can claim any size.
const LARGEST_SIZE: u64 = 1024;
/// Of one model, which could claim another for each layer.
const MOST_GROUPS: usize = 4;
/// A smaller model would not win back the time that measuring takes.
const WORTH_TIMING: u64 = 512 << 20;

/// What a GPU must get right, and what is to be measured on it.
pub(crate) struct Workload {
    suites: BTreeSet<Suite>,
    pub(super) timings: Vec<Timing>,
    /// `None` if nothing is timed.
    pub(in crate::device) work: Option<Work>,
}

impl Workload {
    /// What every model needs.
    pub(crate) fn least() -> Self {
        Self::untimed([Suite::Open, Suite::Basics, Suite::Replay].into())
    }

    fn untimed(suites: BTreeSet<Suite>) -> Self {
        Self {
            suites,
            timings: Vec::new(),
            work: None,
        }
    }

    /// For where no model is known.
    pub(crate) fn common() -> Self {
        let mut suites = Self::least().suites;
        let products = [F16, raw::GGML_TYPE_Q8_0, Q4_K, raw::GGML_TYPE_Q6_K];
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
        Self::untimed(suites)
    }

    pub(crate) fn of(info: &ModelInfo, kv_cache: KvCache, flash_attention: Option<bool>) -> Self {
        let (mut suites, tensors) = (Self::least().suites, info.tensors());
        suites.extend(tensors.dense.types().map(Suite::Product));
        suites.extend(tensors.experts.types().map(Suite::Experts));
        suites.extend(
            info.by_layer("rope.dimension_sections")
                .next()
                .map(|_| Suite::Sections),
        );
        suites.extend(recurrence(info));
        for shape in attention(info, kv_cache) {
            suites.extend([
                Suite::Cache(kv_cache.type_id()),
                Suite::Attention { head: shape.key },
            ]);
            suites.extend((flash_attention != Some(false)).then_some(Suite::Flash(shape)));
        }
        Self::untimed(suites)
    }

    /// Adds the rates that the plan for a model that generates with `threads` rests on.
    pub(crate) fn timed(mut self, info: &ModelInfo, threads: usize) -> Self {
        if info.weight_bytes() >= WORTH_TIMING && !info.is_embedding_model() {
            let tensors = info.tensors();
            let for_experts = |weight_type| {
                [
                    Timing::Routing(weight_type),
                    Timing::Host {
                        weight_type,
                        threads,
                    },
                ]
            };
            self.timings.push(Timing::Link);
            self.timings
                .extend(tensors.dense.main_type().map(Timing::Products));
            self.timings.extend(
                tensors
                    .experts
                    .main_type()
                    .into_iter()
                    .flat_map(for_experts),
            );
            self.work = Some(Work::of(info));
        }
        self
    }

    pub(super) fn suites(&self) -> Vec<Suite> {
        self.suites.iter().copied().collect()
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
        KvCache::Q8_0 | KvCache::Q4_0 => (kv_cache.type_id(), 32),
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
        let all = Workload::of(&ModelInfo::read(&file).unwrap(), kv_cache, None).suites;
        Vec::from_iter(
            all.difference(&Workload::least().suites)
                .map(Suite::to_string),
        )
        .join(" ")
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
