//! A state that is copied while the next batch overwrites it is the state that a plain copy gives.

use tests::{Head, Synthetic};

use super::sequences::Sequences;
use super::{CacheRetention, KvCacheManager};
use crate::native::{Batch, Extent, Failure, Interrupt};
use crate::plan::{CachePolicy, StateBuffer};
use crate::{Cancel, Device, ModelOptions, Token};

/// What comes after a save has begun. It is given another conversation's state.
type Change<'a> = &'a dyn Fn(&mut Sequences, &[u8]);

fn sequences(model: &Synthetic, is_pooled: bool) -> Sequences {
    let options = ModelOptions::new().device(Device::Cpu).threads(1);
    let model = options.load(&*model.file()).unwrap().local().unwrap();
    let mut params = model.plan().context;
    params.is_pooled = is_pooled;
    Sequences::new(&model, params.sized(2, 256)).unwrap()
}

/// Replaces the second sequence with 40 tokens from `first` on, and gives the logits after them.
fn replace(
    sequences: &mut Sequences,
    first: Token,
    interrupt: Interrupt<'_>,
) -> Result<Vec<f32>, Failure> {
    sequences.clear(1);
    let mut batch = Batch::default();
    for (position, token) in (first..first + 40).enumerate() {
        batch.push(token, position, 1, position == 39);
        sequences.records[1].extend(&[token]);
    }
    let context = sequences.context()?;
    context.decode(&batch, interrupt)?;
    Ok(context.logits()?.concat())
}

fn room(sequences: &mut Sequences) -> (StateBuffer, usize) {
    let size = sequences.saved_size(1, Extent::Whole).unwrap();
    let buffer = sequences.lease.store(size, CachePolicy::TakeAll);
    (buffer.unwrap(), size)
}

fn models() -> [Synthetic; 5] {
    [
        Synthetic::llama(),
        Synthetic::sliding_window(),
        Synthetic::recurrent(),
        Synthetic::hybrid(),
        Synthetic::delta_hybrid().head(Head::Random),
    ]
}

#[test]
fn a_pending_save_is_whole_whatever_comes_next() {
    let cancel = Cancel::new();
    cancel.cancel();
    let cancelled = Interrupt {
        cancel: Some(&cancel),
        part: Some(0.5),
    };
    let changes: [Change<'_>; 4] = [
        &|it, _| _ = replace(it, 60, Interrupt::default()).unwrap(),
        &|it, _| assert!(replace(it, 60, cancelled).unwrap_err().is_cancelled),
        &|it, other| it.take_over(1, it.records[1].clone(), other),
        &|it, _| it.copy(0, 1),
    ];
    for (model, is_pooled) in models().iter().flat_map(|it| [(it, true), (it, false)]) {
        let mut sequences = sequences(model, is_pooled);
        let save_after = |sequences: &mut Sequences, first| {
            replace(sequences, first, Interrupt::default()).unwrap();
            let room = room(sequences);
            sequences.save(1, room).unwrap()
        };
        let other = save_after(&mut sequences, 150);
        for (index, change) in changes.iter().enumerate() {
            let (plain, room) = (save_after(&mut sequences, 10), room(&mut sequences));
            let pending = sequences.begin_save(1, Extent::Whole, room).unwrap();
            change(&mut sequences, other.bytes());
            let saved = pending.into_buffer().unwrap();
            assert!(saved.bytes() == plain.bytes(), "change {index}: {model:?}");
        }
    }
}

#[test]
fn a_batch_in_parts_gives_the_same_logits() {
    for model in models() {
        let mut sequences = sequences(&model, true);
        let [whole, in_parts] = [None, Some(0.3)].map(|part| {
            let cancel = None;
            replace(&mut sequences, 10, Interrupt { cancel, part }).unwrap()
        });
        assert_eq!(whole, in_parts);
    }
}

#[test]
fn a_checkpoint_is_whole_after_the_batch_that_follows_it() {
    for model in &models()[1..] {
        let mut sequences = sequences(model, true);
        let [plain, overtaken] = [false, true].map(|is_overtaken| {
            replace(&mut sequences, 10, Interrupt::default()).unwrap();
            let size = sequences.saved_size(1, Extent::Checkpoint).unwrap();
            let room = sequences.lease.store(size, CachePolicy::TakeAll).unwrap();
            let pending = sequences.begin_save(1, Extent::Checkpoint, (room, size));
            match is_overtaken {
                true => _ = replace(&mut sequences, 60, Interrupt::default()).unwrap(),
                false => sequences.finish_saves(),
            }
            pending.unwrap().into_buffer().unwrap()
        });
        assert!(plain.bytes() == overtaken.bytes(), "{model:?}");
    }
}

#[test]
fn only_a_batch_that_follows_a_checkpoints_place_has_a_state_to_copy() {
    let options = ModelOptions::new().device(Device::Cpu).threads(1);
    let model = options.load(&*Synthetic::hybrid().file()).unwrap();
    let model = model.local().unwrap();
    let retention = CacheRetention::Checkpoints;
    let mut cache = KvCacheManager::new(&model, model.plan().context, retention).unwrap();
    let prompt = Vec::from_iter(100..160);
    cache.reuse(0, &prompt).unwrap();
    cache.begin(0, &prompt);
    let mut copying_from = Vec::new();
    while cache.tokens(0).len() < prompt.len() {
        copying_from.extend(cache.begin_saves([0]).then(|| cache.tokens(0).len()));
        cache.queue(0, &prompt, 10);
        cache.submit(None).unwrap();
    }
    assert_eq!(copying_from, [28, 56]);
}
