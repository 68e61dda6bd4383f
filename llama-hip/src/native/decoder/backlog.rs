//! The tokens of one sequence that the model has evaluated, and its draft head has not.

use crate::Token;
use crate::native::ContextParams;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Backlog {
    /// The position of the first of them.
    start: usize,
    tokens: Vec<Token>,
    /// The hidden state before each token, and then that of the last.
    states: Vec<f32>,
}

impl Backlog {
    /// An empty one at `position`, after a token whose hidden state is `state`.
    pub(super) fn at(position: usize, state: Vec<f32>) -> Self {
        Self {
            start: position,
            tokens: Vec::new(),
            states: state,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.tokens.len()
    }

    /// The position of the next token.
    pub(super) fn end(&self) -> usize {
        self.start + self.len()
    }

    fn width(&self) -> usize {
        self.states.len() / (self.len() + 1)
    }

    pub(super) fn last_state(&self) -> &[f32] {
        &self.states[self.len() * self.width()..]
    }

    /// Each token with its position, and the hidden state before it.
    pub(super) fn entries(&self) -> impl Iterator<Item = (Token, usize, &[f32])> {
        let placed = self.tokens.iter().zip(self.start..);
        (placed.zip(self.states.chunks_exact(self.width())))
            .map(|((&token, position), state)| (token, position, state))
    }

    /// Tokens that do not lead up to `position` are dropped.
    pub(super) fn push(&mut self, token: Token, position: usize, state: &[f32]) {
        self.extend([token], position).copy_from_slice(state);
    }

    /// The same for several from `position` on. Gives the room for their states.
    pub(super) fn extend(
        &mut self,
        tokens: impl IntoIterator<Item = Token>,
        position: usize,
    ) -> &mut [f32] {
        if position != self.end() {
            self.restart(position);
        }
        let (width, filled) = (self.width(), self.states.len());
        self.tokens.extend(tokens);
        self.states.resize((self.len() + 1) * width, 0.0);
        &mut self.states[filled..]
    }

    /// Forgets the tokens, and goes on at `position`.
    pub(super) fn restart(&mut self, position: usize) {
        self.states.drain(..self.states.len() - self.width());
        self.tokens.clear();
        self.start = position;
    }

    /// Moves its states into the memory of `spare`, which gets its own, if that is larger.
    pub(super) fn take_if_larger(&mut self, spare: &mut Vec<f32>) {
        if spare.capacity() > self.states.capacity() {
            self.trade(spare);
        }
    }

    /// The other way round. It then keeps no more than a reply needs between two drafts.
    pub(super) fn give_if_larger(&mut self, spare: &mut Vec<f32>) {
        if spare.capacity() < self.states.capacity() {
            self.trade(spare);
        }
        self.states
            .shrink_to(ContextParams::DRAFT_ROWS * self.width());
    }

    fn trade(&mut self, spare: &mut Vec<f32>) {
        spare.clone_from(&self.states);
        std::mem::swap(spare, &mut self.states);
    }

    /// Drops the tokens from `position` on. Says whether the head has none of those.
    pub(super) fn truncate(&mut self, position: usize) -> bool {
        let width = self.width();
        let Some(kept) = position.checked_sub(self.start) else {
            // The hidden state before that place is gone. Without it, one cell of the head's is a little off.
            *self = Self::at(position, vec![0.0; width]);
            return false;
        };
        self.tokens.truncate(kept);
        self.states.truncate((self.len() + 1) * width);
        true
    }
}

#[test]
fn each_token_is_paired_with_the_state_before_it() {
    let mut backlog = Backlog::at(5, vec![4.0; 2]);
    for position in 5..9 {
        backlog.push(100 + position as Token, position, &[position as f32; 2]);
    }
    assert!(backlog.truncate(7));
    let entries = Vec::from_iter(backlog.entries());
    assert_eq!(entries, [(105, 5, &[4.0; 2][..]), (106, 6, &[5.0; 2][..])]);
    assert_eq!((backlog.end(), backlog.last_state()), (7, &[6.0; 2][..]));

    assert!(!backlog.truncate(3));
    assert_eq!(backlog, Backlog::at(3, vec![0.0; 2]));
}
