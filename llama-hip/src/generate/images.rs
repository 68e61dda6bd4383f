//! The pictures in one job's prompt, each encoded when the job reaches it.

use std::sync::mpsc::RecvTimeoutError;
use std::time::Instant;

use crate::media::{Encoded, Encoding, ImageLayout};
use crate::model::LocalModel;
use crate::native::{ChunkSlice, ImageChunk};
use crate::{Cancel, Error, Result};

/// Pictures in order, each with the index of its first token.
pub(crate) type PlacedImages = Vec<(usize, ImageLayout)>;

enum EncodingState {
    Running(Encoding),
    Done(Encoded),
}

pub(crate) struct PromptImages {
    pictures: PlacedImages,
    /// The one that was last reached, by its place among those.
    current: Option<(usize, EncodingState)>,
    model: LocalModel,
}

impl PromptImages {
    pub(crate) fn new(model: &LocalModel, pictures: PlacedImages) -> Self {
        Self {
            pictures,
            current: None,
            model: model.clone(),
        }
    }

    /// Lets go of the last picture's numbers.
    pub(super) fn release(&mut self) {
        self.current = None;
    }

    /// Waits until `deadline` for the picture that is being encoded. Says whether the encoder has now finished one.
    pub(super) fn collect(&mut self, deadline: Instant) -> Result<bool> {
        let Some((_, progress)) = &mut self.current else {
            return Ok(false);
        };
        let EncodingState::Running(encoding) = progress else {
            return Ok(false);
        };
        let (encoded, is_new) =
            match encoding.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(outcome) => outcome?,
                Err(RecvTimeoutError::Timeout) => return Ok(false),
                Err(RecvTimeoutError::Disconnected) => return Err(unreadable()),
            };
        *progress = EncodingState::Done(encoded);
        Ok(is_new)
    }

    /// The cells from the prompt's token `at` on: up to `room`, or all of a part that must be seen
    /// at once. `None` until its picture is encoded.
    pub(super) fn piece(
        &mut self,
        at: usize,
        room: usize,
        cancel: &Cancel,
    ) -> Result<Option<ChunkSlice<'_>>> {
        let place = self
            .pictures
            .partition_point(|&(start, _)| start <= at)
            .saturating_sub(1);
        let (start, layout) = self.pictures.get(place).ok_or_else(unreadable)?;
        if self
            .current
            .as_ref()
            .is_none_or(|&(current, _)| current != place)
        {
            let encoding = self.model.encoder()?.start(layout, cancel)?;
            self.current = Some((place, EncodingState::Running(encoding)));
        }
        let Some((_, EncodingState::Done(encoded))) = &self.current else {
            return Ok(None);
        };
        let mut first = at - start;
        for ((index, part), numbers) in layout.cut.parts().iter().enumerate().zip(encoded.iter()) {
            match *part {
                ImageChunk::Cells {
                    count, is_causal, ..
                } if first < count => {
                    return Ok(Some(ChunkSlice {
                        cut: &layout.cut,
                        part: index,
                        numbers,
                        cells: first..if is_causal {
                            count.min(first + room)
                        } else {
                            count
                        },
                    }));
                }
                ImageChunk::Cells { count, .. } => first -= count,
                ImageChunk::Text(ref tokens) => first -= tokens.len(),
            }
        }
        Err(unreadable())
    }
}

fn unreadable() -> Error {
    Error::internal("a picture's encoding stopped unexpectedly")
}
