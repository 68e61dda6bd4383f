//! Keeping a context and its draft head in step.

use std::ops::Deref;

use super::head::Head;
use crate::native::{
    Batch, ChunkSlice, Context, ContextParams, Failure, ImageChunk, Interrupt, NextToken,
};
use crate::{Cancel, Token};

pub(crate) struct Decoder {
    /// First, since it refers to `context`.
    pub(super) head: Option<Box<Head>>,
    pub(super) context: Context,
}

impl Deref for Decoder {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl Decoder {
    /// `context` was made with `params`.
    pub(crate) fn new(mut context: Context, params: ContextParams) -> Self {
        // SAFETY: the two stay together, behind `&mut self`, and the head is dropped first.
        let head = (params.speculation().has_head).then(|| unsafe { context.new_head(params) });
        let head = head
            .flatten()
            .and_then(|head| head.inspect_err(report).ok());
        Self {
            head: head.map(|head| Box::new(Head::new(head, params))),
            context,
        }
    }

    pub(crate) fn has_head(&self) -> bool {
        self.head.is_some()
    }

    /// `None` if there is no head, or it fails now.
    pub(super) fn with_head<T>(
        &mut self,
        work: impl FnOnce(&mut Head, &mut Context) -> Result<T, Failure>,
    ) -> Option<T> {
        let outcome = work(self.head.as_mut()?, &mut self.context);
        self.head.take_if(|_| outcome.is_err());
        outcome.inspect_err(report).ok()
    }

    /// Has `follow` show the head a batch that has just been started.
    fn show_to_head(
        &mut self,
        started: Result<(), Failure>,
        follow: impl FnOnce(&mut Head),
    ) -> Result<(), Failure> {
        self.finish_copying();
        started?;
        // Only now, so that a GPU is at work while the head's batches are made ready.
        self.with_head(|head, _| {
            follow(head);
            if head.is_behind() {
                head.catch_up()
            } else {
                Ok(())
            }
        });
        Ok(())
    }

    /// Starts the batch. A GPU may still be computing it on return.
    pub(crate) fn decode(
        &mut self,
        batch: &Batch,
        interrupt: Interrupt<'_>,
    ) -> Result<(), Failure> {
        let head = self.head.as_mut();
        let started = head.and_then(|it| it.collect_during(&mut self.context, batch, interrupt));
        let started = started.unwrap_or_else(|| {
            self.with_head(Head::collect);
            self.context.decode(batch, interrupt)
        });
        self.show_to_head(started, |head| head.follow(batch.entries()))
    }

    /// Starts a batch of `piece` alone, whose part begins at `position`.
    pub(crate) fn decode_picture(
        &mut self,
        piece: &ChunkSlice<'_>,
        (sequence, position): (usize, usize),
        cancel: Option<&Cancel>,
    ) -> Result<(), Failure> {
        // Not every head takes a picture's cells. So it gets a blank token for each of the part's
        // positions, and learns of the picture from the hidden states of as many of its last cells.
        let unplaced = match piece.cut.parts().get(piece.part) {
            Some(&ImageChunk::Cells {
                count, positions, ..
            }) => count.saturating_sub(positions),
            _ => 0,
        };
        let blank = |(index, cell): (usize, usize)| {
            let position = position + cell.checked_sub(unplaced)?;
            Some((
                index,
                NextToken {
                    sequence,
                    token: 0,
                    position,
                },
            ))
        };
        self.with_head(Head::collect);
        let started = (self.context).decode_picture(piece, (sequence, position), cancel);
        let kept = piece.cells.clone().enumerate().filter_map(blank);
        self.show_to_head(started, |head| head.follow_cells(kept))
    }

    /// Waits for the last batch, and gives the logits of each token in it that wanted output.
    pub(crate) fn logits(&mut self) -> Result<Vec<&mut [f32]>, Failure> {
        self.context.logits()
    }

    pub(crate) fn scale_rope(&mut self, tokens: usize) -> Result<(), Failure> {
        self.context.scale_rope(tokens)
    }

    pub(crate) fn skip_foreign_cells(&mut self, skips: bool) -> Result<(), Failure> {
        self.with_head(|head, _| head.context.skip_foreign_cells(skips));
        self.context.skip_foreign_cells(skips)
    }

    /// Drops a sequence's tokens from `position` on. Every model can do that for zero.
    pub(crate) fn truncate(&mut self, sequence: usize, position: usize) -> Result<(), Failure> {
        self.context.truncate(sequence, position)?;
        self.with_head(|head, context| {
            head.settle_ends(context)?;
            head.truncate(sequence, position)
        });
        Ok(())
    }

    /// Makes the empty sequence `to` a copy of `from`. The data has moved when this returns.
    pub(crate) fn copy(&mut self, from: usize, to: usize) -> Result<(), Failure> {
        self.with_head(Head::collect);
        self.context.copy(from, to)?;
        self.with_head(|head, _| head.copy(from, to));
        Ok(())
    }

    /// The head's drafts of up to `length` tokens. The model has evaluated all that comes before each of `starts`.
    pub(crate) fn draft(
        &mut self,
        starts: &[NextToken],
        length: usize,
        choose: impl Fn(&[f32]) -> Option<Token>,
    ) -> Option<Vec<Vec<Token>>> {
        self.with_head(|head, context| {
            head.collect(context)?;
            head.draft(starts, length, choose)
        })
    }
}

fn report(failure: &Failure) {
    tracing::warn!(target: "llama_hip", "the draft head is not used: {}", failure.reason);
}
