//! A draft head's state goes wherever its sequence goes, and a recurrent state goes back only where it can.
//!
//! The head is random, so its drafts depend on every hidden state and on its own KV cache.

use std::path::Path;

use tests::{Gguf, Head, Rng, Synthetic, WeightType};

use super::{CacheRetention, KvCacheManager};
use crate::model::LocalModel;
use crate::{Device, KvCache, ModelOptions, Token};

const LENGTH: usize = 3;

fn hybrid() -> Synthetic {
    Synthetic::delta_hybrid()
        .weights(WeightType::F32)
        .head(Head::Random)
        .context_length(8192)
}

fn load(model: &Gguf, head: Option<&Gguf>) -> LocalModel {
    load_on(Device::Cpu, model, head)
}

fn load_on(device: Device, model: &Gguf, head: Option<&Gguf>) -> LocalModel {
    let folder = tempfile::tempdir().unwrap();
    let [path, beside] = ["m.gguf", "mtp-m.gguf"].map(|name| folder.path().join(name));
    model.write(&path).unwrap();
    head.iter().for_each(|head| head.write(&beside).unwrap());
    load_file(device, &path)
}

fn load_file(device: Device, path: &Path) -> LocalModel {
    let options = ModelOptions::new().device(device).threads(1).mmap(false);
    (options
        .kv_cache(KvCache::F32)
        .flash_attention(false)
        .load(path))
    .and_then(|model| model.local())
    .unwrap()
}

fn pool(model: &LocalModel, sequences: usize) -> KvCacheManager {
    let mut params = model.plan().context;
    params.is_pooled = true;
    let params = params.sized(sequences, model.context_size());
    KvCacheManager::new(model, params, CacheRetention::Prompts(None)).unwrap()
}

fn letters(seed: u64, count: usize) -> Vec<Token> {
    let mut rng = Rng::new(seed);
    (0..count).map(|_| 97 + rng.below(26) as Token).collect()
}

/// What the head drafts after `text` and each of some further tokens.
fn drafts(cache: &mut KvCacheManager, sequence: usize, text: &[Token]) -> Vec<Token> {
    cache.evaluate(sequence, text).unwrap();
    cache.release(sequence);
    let draft = |token| cache.draft(&[(sequence, token)], LENGTH).unwrap().concat();
    (97..103).flat_map(draft).collect()
}

fn fresh_drafts(model: &LocalModel, text: &[Token]) -> Vec<Token> {
    drafts(&mut pool(model, 1), 0, text)
}

/// The numbers are what the driver in llama.cpp 1.0's `common/speculative.cpp`, which llama-server
/// runs, drafts on the same weights: `synth delta-hybrid-head` and `synth gemma4-head`.
#[test]
fn the_head_drafts_what_upstreams_driver_does() {
    const OF_THE_HYBRID: [Token; 18] = [
        305, 335, 290, 81, 169, 193, 263, 176, 271, 231, 365, 353, 335, 4, 343, 124, 93, 197,
    ];
    const OF_GEMMA: [Token; 18] = [
        282, 358, 247, 373, 90, 245, 154, 207, 250, 373, 241, 86, 282, 310, 104, 329, 332, 114,
    ];
    let text = Vec::from_iter((0..600).map(|index| 97 + index * index % 23));
    let (model, head) = hybrid().with_head_apart();
    for model in [load(&hybrid().gguf(), None), load(&model, Some(&head))] {
        assert_eq!(fresh_drafts(&model, &text), OF_THE_HYBRID);
    }
    let (model, head) = Synthetic::gemma4()
        .weights(WeightType::F32)
        .with_head_apart();
    assert_eq!(fresh_drafts(&load(&model, Some(&head)), &text), OF_GEMMA);
}

/// Of the six that [`drafts`] gives.
fn equal_drafts(one: &[Token], other: &[Token]) -> usize {
    let pairs = one.chunks(LENGTH).zip(other.chunks(LENGTH));
    pairs.filter(|(one, other)| one == other).count()
}

/// Each back end has its own way to skip the part of the head's graph that a prompt does not need.
#[test]
#[ignore = "needs a GPU"]
fn on_a_gpu_it_drafts_as_on_the_cpu() {
    let [on_gpu, on_cpu] = [Device::Gpu, Device::Cpu].map(|device| {
        let mut cache = pool(&load_on(device, &hybrid().gguf(), None), 1);
        drafts(&mut cache, 0, &letters(1, 97));
        drafts(&mut cache, 0, &letters(1, 100))
    });
    // Rounding may turn a near tie.
    assert!(equal_drafts(&on_gpu, &on_cpu) >= 4, "{on_gpu:?} {on_cpu:?}");
}

/// A long prompt's hidden states reach the head in another way than a few tokens' do.
fn assert_drafts_as_in_steps(model: &LocalModel) {
    let (text, mut in_steps) = (letters(1, 150), pool(model, 1));
    for length in (6..text.len()).step_by(6) {
        drafts(&mut in_steps, 0, &text[..length]);
    }
    assert_eq!(drafts(&mut in_steps, 0, &text), fresh_drafts(model, &text));
}

#[test]
fn it_drafts_the_same_after_a_prompt_in_steps() {
    assert_drafts_as_in_steps(&load(&hybrid().gguf(), None));
}

#[test]
#[ignore = "`cargo xtask architectures` runs it for each model with a head"]
fn so_does_the_head_of_a_given_model() {
    let path = std::env::var_os("LLAMA_HIP_TEST_MODEL").expect("LLAMA_HIP_TEST_MODEL is not set");
    assert_drafts_as_in_steps(&load_file(Device::Cpu, path.as_ref()));
}

#[test]
fn passes_of_one_size_draft_the_same_up_to_the_last_cell() {
    let model = load(&hybrid().gguf(), None);
    let [mut plain, mut even] = [false, true].map(|all_on_gpu| {
        let mut params = model.plan().context;
        params.all_on_gpu = all_on_gpu;
        KvCacheManager::new(&model, params.sized(1, 256), CacheRetention::Prompts(None)).unwrap()
    });
    let text = letters(1, 256 - LENGTH);
    // From nothing to catch up on to more than a pass holds.
    for length in [200, 201, 203, 206, 210, 215, 221, 247, 248, 249, 252, 253] {
        assert_eq!(
            drafts(&mut even, 0, &text[..length]),
            drafts(&mut plain, 0, &text[..length]),
            "{length}"
        );
    }
}

#[test]
fn it_drafts_the_same_from_each_cache() {
    let model = load(&hybrid().gguf(), None);
    let mut cache = pool(&model, 2);
    let [first, second, long] =
        [(1, 200), (2, 150), (3, 4200)].map(|(seed, count)| letters(seed, count));
    let extended = |text: &[Token], seed| [text, &letters(seed, 2)].concat();
    let mut check = |name, sequence, text: &[Token], cached| {
        cache.reuse(sequence, text).unwrap();
        cache.begin(sequence, text);
        assert!(cache.tokens(sequence).len() >= cached, "{name}");
        assert_eq!(
            drafts(&mut cache, sequence, text),
            fresh_drafts(&model, text),
            "{name}"
        );
    };
    check("new", 0, &first, 0);
    check("continued", 0, &extended(&first, 4), 200);
    check("from a checkpoint", 0, &extended(&first[..197], 5), 160);
    check("from another slot", 1, &extended(&first[..170], 6), 160);
    check("another conversation", 0, &second, 0);
    check("yet another", 0, &long[..4000], 0);
    check("grown", 0, &long, 4000);
    check("from the prompt cache", 0, &extended(&second, 7), 150);
}

#[test]
fn it_drafts_the_same_from_a_state_that_was_saved_in_slices_or_whole() {
    let model = load(&hybrid().gguf(), None);
    let (text, other) = (letters(1, 4000), letters(2, 50));
    let longer = [&text[..], &[97]].concat();
    let mut cache = pool(&model, 1);
    drafts(&mut cache, 0, &text);
    let snapshot = cache.save(0).unwrap();
    assert!(std::iter::from_fn(|| cache.save_ahead().then_some(())).count() > 1);
    drafts(&mut cache, 0, &other);
    cache.reuse(0, &longer).unwrap();
    let mut restored = pool(&model, 1);
    restored.restore(0, snapshot);
    for mut cache in [cache, restored] {
        assert_eq!(cache.tokens(0), text);
        assert_eq!(
            drafts(&mut cache, 0, &longer),
            fresh_drafts(&model, &longer)
        );
    }
}

#[test]
fn a_state_without_the_heads_part_serves_but_changes_its_drafts() {
    let (whole, (headless, _)) = (hybrid().gguf(), hybrid().with_head_apart());
    let (model, text) = (load(&whole, None), letters(1, 100));
    let mut plain = pool(&load(&headless, None), 1);
    plain.evaluate(0, &text[..99]).unwrap();
    let mut cache = pool(&model, 1);
    cache.restore(0, plain.save(0).unwrap());
    assert_eq!(cache.tokens(0), &text[..99]);
    assert!(equal_drafts(&drafts(&mut cache, 0, &text), &fresh_drafts(&model, &text)) < 4);
}

/// Three sequences of 20 tokens, of which the second has then tried a draft.
fn after_a_draft(model: &LocalModel) -> (KvCacheManager, [Vec<Token>; 3]) {
    let (mut cache, texts) = (pool(model, 3), [1, 2, 3].map(|seed| letters(seed, 24)));
    for (sequence, text) in texts.iter().enumerate() {
        cache.evaluate(sequence, &text[..20]).unwrap();
    }
    cache.queue(1, &texts[1][..21], 1);
    cache.queue_draft(1, &[texts[1][21], 65], LENGTH);
    cache.submit(None).unwrap();
    (cache, texts)
}

#[track_caller]
fn assert_as_fresh(model: &LocalModel, cache: &mut KvCacheManager, text: &[Token]) {
    let mut fresh = pool(model, 1);
    let pairs = cache
        .evaluate(1, text)
        .unwrap()
        .iter()
        .zip(fresh.evaluate(0, text).unwrap());
    assert!(pairs.into_iter().all(|(a, b)| (a - b).abs() < 2e-3));
    let draft =
        |cache: &mut KvCacheManager, sequence| cache.draft(&[(sequence, 97)], LENGTH).unwrap();
    assert_eq!(draft(cache, 1), draft(&mut fresh, 0));
}

#[test]
fn a_rejected_draft_leaves_no_trace_when_other_batches_then_move_the_state() {
    let model = load(&hybrid().gguf(), None);
    for is_in_time in [true, false] {
        let (mut cache, texts) = after_a_draft(&model);
        if is_in_time {
            cache.drop_rejected(1, &texts[1]);
            assert_eq!(cache.tokens(1).len(), 22);
        }
        // Their states are made neighbours, at the cost of the second's copies.
        for sequence in [0, 2] {
            cache.queue(sequence, &texts[sequence], 4);
        }
        cache.submit(None).unwrap();
        cache.drop_rejected(1, &texts[1]);
        assert_as_fresh(&model, &mut cache, &texts[1]);
    }
}
