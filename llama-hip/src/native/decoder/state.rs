//! A sequence's state as bytes, with its draft head's.
//!
//! | Part | In a checkpoint | Without a head |
//! |---|---|---|
//! | The model's memory | what cannot be rewound | yes |
//! | The head's KV cache | no, since that can | no |
//! | The next position, and the last hidden state | yes | no |
//! | The sizes of the first two parts | yes | yes |
//!
//! Numbers are little-endian, and the integers have 64 bits.

use std::sync::OnceLock;

use super::backlog::Backlog;
use super::head::Head;
use super::paired::Decoder;
use crate::native::pending_save::SaveBuffer;
use crate::native::{Extent, Failure};

const INTEGER: usize = 8;

/// The sizes of the first two parts, and the bytes of the others.
struct Parts {
    model: usize,
    head: usize,
    rest: Vec<u8>,
}

impl Parts {
    fn size(&self) -> usize {
        self.model + self.head + self.rest.len()
    }

    fn expect_size(self, size: usize) -> Result<Self, Failure> {
        let is_same = self.size() == size;
        (is_same.then_some(self)).ok_or_else(|| Failure::new("the state has changed"))
    }
}

impl Decoder {
    fn parts(&mut self, sequence: usize, extent: Extent) -> Result<Parts, Failure> {
        let model = self.context.saved_size(sequence, extent)?;
        let of_head = self.with_head(|head, context| {
            let mut size = 0;
            // A checkpoint must not wait for the running batch, and so gets its end later.
            if extent == Extent::Whole {
                head.collect(context)?;
                if !head.context.shares_cache() {
                    head.catch_up()?;
                    size = head.context.saved_size(sequence, extent)?;
                }
            }
            Ok((size, write_end(&head.backlogs[sequence])))
        });
        let (head, mut rest) = of_head.unwrap_or_default();
        rest.extend([model, head].map(write_integer).as_flattened());
        Ok(Parts { model, head, rest })
    }

    /// The bytes that [`save`](Self::save) needs.
    pub(crate) fn saved_size(&mut self, sequence: usize, extent: Extent) -> Result<usize, Failure> {
        Ok(self.parts(sequence, extent)?.size())
    }

    /// Fills `state`, which has the [`saved_size`](Self::saved_size).
    pub(crate) fn save(&mut self, sequence: usize, state: &mut [u8]) -> Result<(), Failure> {
        self.save_part(sequence, state.len(), state, 0)
    }

    /// Fills `start` from `from` on. It is the beginning of a whole state of `size`.
    pub(crate) fn save_part(
        &mut self,
        sequence: usize,
        size: usize,
        mut start: &mut [u8],
        mut from: usize,
    ) -> Result<(), Failure> {
        let parts = self.parts(sequence, Extent::Whole)?.expect_size(size)?;
        let head = (self.head.as_mut()).map(|head| (&mut head.context, parts.head));
        for (context, size) in [(&mut self.context, parts.model)].into_iter().chain(head) {
            let room = (start.split_off_mut(..size.min(start.len()))).unwrap_or_default();
            if from < room.len() {
                context.save_part(sequence, size, room, from)?;
            }
            from = from.saturating_sub(size);
        }
        let rest = parts.rest.get(..start.len());
        start.copy_from_slice(rest.ok_or_else(|| Failure::new("the part lies outside the state"))?);
        Ok(())
    }

    /// Begins to save a state of `size` to the start of `state`, which the next batch finishes on its way.
    /// The sequence may go on, or be emptied, at once.
    pub(crate) fn begin_save(
        &mut self,
        sequence: usize,
        extent: Extent,
        (mut state, size): (Vec<u8>, usize),
        on_saved: impl FnOnce(Vec<u8>) + Send + 'static,
    ) -> Result<(), Failure> {
        let parts = self.parts(sequence, extent)?.expect_size(size)?;
        let copied = parts.model + parts.head;
        (state.get_mut(copied..size))
            .ok_or_else(|| Failure::new("the state does not fit its buffer"))?
            .copy_from_slice(&parts.rest);
        let head = self.head.as_mut().filter(|_| extent == Extent::Checkpoint);
        let end = head.map(|head| head.end_of(sequence));
        let complete = move |mut state: Vec<u8>| match end.as_deref().map(OnceLock::get) {
            None => on_saved(state),
            Some(Some(end)) => {
                let end = write_end(end);
                state[copied..][..end.len()].copy_from_slice(&end);
                on_saved(state);
            }
            // The head has failed.
            Some(None) => {}
        };
        let to = SaveBuffer::new(state, copied, complete);
        (self.context).begin_save((sequence, extent), (&to, parts.model))?;
        match self.head.as_mut().filter(|_| parts.head > 0) {
            Some(head) => (head.context).begin_save((sequence, extent), (&to, parts.head)),
            None => Ok(()),
        }
    }

    pub(crate) fn finish_saves(&mut self) {
        self.with_head(Head::settle_ends);
        self.finish_copying();
    }

    /// A checkpoint's end must have been collected.
    pub(super) fn finish_copying(&mut self) {
        self.context.finish_saves();
        (self.head.iter_mut()).for_each(|head| head.context.finish_saves());
    }

    /// A whole state needs an empty sequence. One that was saved without this head leaves the head to start from there.
    pub(crate) fn restore(
        &mut self,
        sequence: usize,
        extent: Extent,
        state: &[u8],
    ) -> Result<(), Failure> {
        let [model, cache, end] =
            split(state).ok_or_else(|| Failure::new("the state is damaged"))?;
        self.with_head(Head::collect);
        self.context.restore(sequence, extent, model)?;
        self.with_head(|head, _| {
            let Some(backlog) = read_end(end, head.context.hidden_width()) else {
                return Ok(());
            };
            head.catch_up()?;
            head.truncate(sequence, backlog.end())?;
            head.backlogs[sequence] = backlog;
            if !cache.is_empty() && head.context.restore(sequence, extent, cache).is_err() {
                head.context.truncate(sequence, 0)?;
            }
            Ok(())
        });
        Ok(())
    }
}

/// The first three parts.
fn split(state: &[u8]) -> Option<[&[u8]; 3]> {
    let (state, head) = state.split_last_chunk()?;
    let (state, model) = state.split_last_chunk()?;
    let (model, state) = state.split_at_checked(read_integer(*model)?)?;
    let (head, end) = state.split_at_checked(read_integer(*head)?)?;
    Some([model, head, end])
}

fn write_end(backlog: &Backlog) -> Vec<u8> {
    let numbers = backlog.last_state().iter().flat_map(|it| it.to_le_bytes());
    write_integer(backlog.end())
        .into_iter()
        .chain(numbers)
        .collect()
}

fn read_end(bytes: &[u8], width: usize) -> Option<Backlog> {
    let (position, numbers) = bytes.split_first_chunk()?;
    let position = read_integer(*position).filter(|&it| i32::try_from(it).is_ok())?;
    let state = numbers
        .as_chunks()
        .0
        .iter()
        .map(|&it| f32::from_le_bytes(it));
    (numbers.len() == size_of::<f32>() * width).then(|| Backlog::at(position, state.collect()))
}

fn write_integer(number: usize) -> [u8; INTEGER] {
    (number as u64).to_le_bytes()
}

fn read_integer(bytes: [u8; INTEGER]) -> Option<usize> {
    u64::from_le_bytes(bytes).try_into().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_state_splits_exactly_when_its_sizes_fit(body in prop::collection::vec(any::<u8>(), 0..60), sizes in [0..50usize, 0..50usize]) {
            let state = [&body, sizes.map(write_integer).as_flattened()].concat();
            let parts = split(&state);
            prop_assert_eq!(parts.is_some(), sizes[0] + sizes[1] <= body.len());
            if let Some(parts) = parts {
                prop_assert_eq!(([parts[0].len(), parts[1].len()], parts.concat()), (sizes, body));
                prop_assert!(read_end(parts[2], 2).is_none_or(|it| write_end(&it) == parts[2]));
            }
        }
    }
}
