//! Trades memory for speed, by the GPU's rates: the batch size, pinned weights and the expert cache.

use super::layout::{CachePlan, Layout};
use super::sizes::AGENTS_CONTEXT;
use super::speculation;
use super::speed::{HostPart, SpeedModel};
use super::split::Split;
use crate::device::{Host, Work};
use crate::native::{ContextParams, Speculation};
use crate::{ModelInfo, ModelOptions, Result};

const BATCHES: [usize; 4] = [ContextParams::USUAL_BATCH, 1024, 2048, 4096];
const SAFE_BATCH: usize = 2048;
/// What the largest batch loses where the rates do not look: in activations that no longer stay in the GPU's
/// caches. Half of it loses a quarter of that.
const LARGEST_LOSS: f64 = 0.06;
/// A smaller gain is within the error of the rates.
const WORTHWHILE: f64 = 1.01;

/// What another plan is to have.
pub(super) struct Trial {
    pub(super) batch: usize,
    /// The context does not shrink below this.
    pub(super) floor: usize,
    /// `None` leaves it to fitting.
    pub(super) split: Option<Split>,
    pub(super) speculation: Speculation,
}

impl Trial {
    pub(super) fn like(context: ContextParams, floor: usize) -> Self {
        Self {
            batch: context.prompt_batch,
            floor,
            split: None,
            speculation: context.speculation,
        }
    }
}

pub(super) struct Tuner<'a> {
    pub(super) info: &'a ModelInfo,
    pub(super) options: &'a ModelOptions,
    pub(super) host: &'a Host,
    /// The context that is wanted.
    pub(super) wanted: ContextParams,
    /// The most that the model could use.
    pub(super) speculation: Speculation,
    /// `None` if that does not fit.
    pub(super) fit: &'a dyn Fn(Trial) -> Result<Option<Layout>>,
}

impl Tuner<'_> {
    /// `layout` has only this machine's GPUs, and was fitted with `floor`.
    pub(super) fn tune(&self, layout: Layout, floor: usize) -> Result<Layout> {
        let (layout, floor) = self.lengthen_context(layout, floor)?;
        let layout = self.add_speculation(layout, floor);
        let layout = self.enlarge_batch(self.with_speed(layout), floor)?;
        let mut layout = self.cache_experts(layout, floor)?;
        layout.reasons = self.explain(&layout);
        Ok(layout)
    }

    /// This alone is of use on any device.
    pub(super) fn add_speculation(&self, layout: Layout, floor: usize) -> Layout {
        let context = layout.context;
        with_speculation(layout, self.speculation, |speculation| {
            let trial = Trial {
                speculation,
                ..Trial::like(context, floor)
            };
            (self.fit)(trial).ok()?
        })
    }

    /// Where experts are on the host anyway, a few more cost less than a context that no agent can use.
    fn lengthen_context(&self, layout: Layout, floor: usize) -> Result<(Layout, usize)> {
        let longer = (AGENTS_CONTEXT / self.wanted.parts()).min(self.wanted.cells_each());
        if layout.cpu_expert_layers == 0 || layout.context.cells_each() >= longer {
            return Ok((layout, floor));
        }
        let trial = Trial::like(layout.context, longer);
        let fitted = (self.fit)(trial)?.filter(|it| it.keeps_the_layers_of(&layout));
        Ok(fitted.map_or((layout, floor), |it| (it, longer)))
    }

    fn enlarge_batch(&self, usual: Layout, floor: usize) -> Result<Layout> {
        let Some(speed) = usual
            .speed
            .as_ref()
            .filter(|_| self.options.batch_size.is_none())
        else {
            return Ok(usual);
        };
        let loss = |batch| LARGEST_LOSS * (batch as f64 / BATCHES[3] as f64).powi(2);
        let each_token = |batch| speed.seconds(batch, 0) * (1.0 + loss(batch)) / batch as f64;
        let mut gainful = vec![BATCHES[0]];
        // That uploads pay for a large batch is certain, but kernels differ from card to card.
        let is_whole = usual.is_offloaded(usual.layers);
        let largest = match (speed.is_measured(), is_whole) {
            (true, _) => usual.context.cells_each(),
            (false, true) => BATCHES[0],
            (false, false) => usual.context.cells_each().min(SAFE_BATCH),
        };
        for batch in BATCHES.into_iter().filter(|&batch| batch <= largest) {
            let last = gainful[gainful.len() - 1];
            if each_token(batch) * WORTHWHILE < each_token(last) {
                gainful.push(batch);
            }
        }
        // Its work space may push weights to the host, so prompts and generation count alike.
        let slowness = |layout: &Layout| {
            let batch = layout.context.prompt_batch;
            (layout.speed.as_ref()).map_or(f64::MAX, |it| {
                it.seconds(batch, 0) / batch as f64 * it.seconds(1, 0)
            })
        };
        let least_context = (usual.context.cells * 9 / 10).min(AGENTS_CONTEXT);
        let mut best = usual.clone();
        for &batch in gainful[1..].iter().rev() {
            let is_acceptable = |it: &Layout| {
                it.context.cells >= least_context
                    && it.is_offloaded(it.layers) == is_whole
                    && it.is_paging == usual.is_paging
            };
            let trial = Trial {
                batch,
                ..Trial::like(usual.context, floor)
            };
            let Some(layout) = (self.fit)(trial)?.filter(is_acceptable) else {
                continue;
            };
            best = std::cmp::min_by(best, self.with_speed(layout), |a, b| {
                slowness(a).total_cmp(&slowness(b))
            });
            if is_whole {
                break;
            }
        }
        Ok(best)
    }

    /// Moves more experts to the host, if their room serves better as a cache for all that lie there.
    fn cache_experts(&self, fixed: Layout, floor: usize) -> Result<Layout> {
        // Each context has a cache of its own.
        let is_one_context = self.options.parallel.unwrap_or(1) == 1 || self.options.pool.is_some();
        let is_discrete = matches!(&fixed.devices[..], [gpu] if gpu.memory.unified.is_none());
        let given = self.options.expert_cache;
        let is_possible = is_one_context
            && is_discrete
            && fixed.cpu_expert_layers > 0
            && fixed.split.placed() == fixed.layers;
        if !is_possible || given == Some(0) {
            return Ok(fixed);
        }
        let (blocks, each) = (
            &self.info.tensors().expert_blocks,
            self.bytes_for_each_block(),
        );
        let room_beside =
            |context| fixed.limits.aims()[0].saturating_sub(fixed.needs_with(context)[0]);
        let first = fixed.first_context();
        let agents = (AGENTS_CONTEXT / first.parts())
            .max(first.cells_each())
            .min(fixed.context.cells_each());
        let [room, late_room] = [first, first.sized(first.sequences, agents)].map(room_beside);
        let cache =
            |room: u64, moved: usize| (room + moved as u64 * each).min(given.unwrap_or(u64::MAX));
        let with_cache = |moved: usize| {
            let speed = self.speed(&fixed, moved, cache(room, moved));
            (cache(room, moved) >= each && (speed.host.is_pinned || given.is_some()))
                .then_some((moved, speed))
        };
        // The context takes from the cache as it grows, and too small a cache loses far more than too many layers in it.
        let late_pass = |moved| {
            self.speed(&fixed, moved, cache(late_room, moved))
                .seconds(1, 0)
        };
        let mut choices = (0..=blocks.len() - fixed.cpu_expert_layers).filter_map(with_cache);
        let best = match given {
            Some(bytes) => choices
                .clone()
                .find(|it| it.1.host.cache_bytes >= bytes as f64)
                .or(choices.next_back()),
            None => choices
                .min_by(|a, b| late_pass(a.0).total_cmp(&late_pass(b.0)))
                .filter(|it| {
                    it.1.seconds(1, 0) * WORTHWHILE < self.speed(&fixed, 0, 0).seconds(1, 0)
                }),
        };
        let Some((moved, speed)) = best else {
            return Ok(fixed);
        };
        let last = blocks.iter().nth(fixed.cpu_expert_layers + moved - 1);
        let trial = Trial {
            split: last.map(|last| Split {
                first_gpu_experts: last + 1,
                ..fixed.split.clone()
            }),
            ..Trial::like(fixed.context, floor)
        };
        let Some(layout) = (self.fit)(trial)?.filter(|it| it.keeps_the_layers_of(&fixed)) else {
            return Ok(fixed);
        };
        let cache = CachePlan {
            bytes: each..=given
                .unwrap_or(u64::MAX)
                .min(speed.host.expert_bytes as u64),
            cpu_percent: speed.cpu_percent(),
        };
        Ok(Layout {
            expert_cache: Some(cache),
            speed: Some(speed),
            ..layout
        })
    }

    fn with_speed(&self, layout: Layout) -> Layout {
        Layout {
            speed: Some(self.speed(&layout, 0, 0)),
            ..layout
        }
    }

    /// If `moved` more blocks of `layout` had their experts on the host, and there were a `cache`.
    fn speed(&self, layout: &Layout, moved: usize, cache: u64) -> SpeedModel {
        let (tensors, gpu) = (self.info.tensors(), &layout.devices[0]);
        let left_out = layout.layers - layout.split.placed();
        let expert_blocks = (tensors.expert_blocks.range(..left_out).count()
            + layout.cpu_expert_layers
            + moved) as u64;
        let on_host =
            layout.weights[layout.devices.len()] + moved as u64 * self.bytes_for_each_block();
        let pinnable = self
            .host
            .pinnable()
            .min(gpu.memory.pinnable.unwrap_or(u64::MAX));
        let may_pin =
            gpu.memory.unified.is_none() && !layout.is_paging && self.options.mmap != Some(true);
        let gains = gpu.rates.pinned_upload > 1.2 * gpu.rates.mapped_upload
            && !layout.is_offloaded(layout.layers);
        let dense_share = left_out as f64 / layout.layers as f64;
        SpeedModel {
            host: HostPart {
                dense_share,
                dense_bytes: dense_share * tensors.dense.bytes() as f64,
                expert_share: expert_blocks as f64 / tensors.expert_blocks.len().max(1) as f64,
                expert_bytes: (expert_blocks * self.bytes_for_each_block()) as f64,
                expert_layers: (layout.cpu_expert_layers + moved) as f64,
                is_pinned: may_pin && gains && on_host <= pinnable,
                cache_bytes: cache as f64,
            },
            ..SpeedModel::new(Work::of(self.info), gpu.rates.clone())
        }
    }

    fn bytes_for_each_block(&self) -> u64 {
        let tensors = self.info.tensors();
        tensors.experts.bytes() / tensors.expert_blocks.len().max(1) as u64
    }

    fn explain(&self, layout: &Layout) -> Vec<String> {
        let Some(speed @ SpeedModel { rates, host, .. }) = &layout.speed else {
            return Vec::new();
        };
        let (batch, usual) = (layout.context.prompt_batch, ContextParams::USUAL_BATCH);
        let prefill = |batch| batch as f64 / speed.seconds(batch, 0);
        let mut reasons = vec![
            match rates.are_measured {
                true => "the estimates are from rates that were measured on this GPU".into(),
                false => "the estimates are from default rates, since the GPU was busy, its self-test is off, or the model is small".into(),
            },
            match self.options.batch_size {
                Some(_) => format!("batches of {batch} tokens were asked for"),
                None if batch == usual => format!("batches have {usual} tokens, since larger ones would be no faster, or take needed memory"),
                None => format!("batches have {batch} tokens, for prefill at about {:.2} times the speed of {usual}", prefill(batch) / prefill(usual)),
            },
        ];
        if layout.is_offloaded(layout.layers) {
            return reasons;
        }
        let [pinned, mapped] = [rates.pinned_upload, rates.mapped_upload].map(|rate| rate / 1e9);
        reasons.push(match host.is_pinned {
            true => format!("the CPU's weights are pinned, since the GPU then reads them at {pinned:.0} GB/s and not {mapped:.0}"),
            false => "the CPU's weights are not pinned, since that would be no faster, or take more RAM than can be spared".into(),
        });
        reasons.extend(layout.expert_cache.as_ref().map(|cache| {
            format!(
                "the experts of {} layers share a cache on the GPU, and the CPU computes {}% of those that it lacks",
                layout.cpu_expert_layers, cache.cpu_percent
            )
        }));
        reasons
    }
}

/// The first layout that `fit` gives for some of `most`, and that costs `plain` next to nothing.
fn with_speculation(
    plain: Layout,
    most: Speculation,
    fit: impl Fn(Speculation) -> Option<Layout>,
) -> Layout {
    let is_affordable = |it: &Layout| {
        // A few more experts on the host cost far less than drafts gain.
        let experts = plain.cpu_expert_layers + plain.cpu_expert_layers / 8;
        it.keeps_the_layers_of(&plain)
            && it.cpu_expert_layers <= experts
            && speculation::leaves_enough(
                it.context.speculation,
                it.context.cells,
                plain.context.cells,
            )
    };
    let found = speculation::choices(most)
        .filter_map(fit)
        .find(is_affordable);
    found.unwrap_or(plain)
}
