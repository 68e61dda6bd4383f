//! A one-layer Llama whose weights are set so that it says a given text.
//!
//! The text is split into pieces, and each becomes a token that no prompt is tokenized into. Cues
//! and pieces are ranked in the order of the script. Attention finds the token of the highest rank
//! in the context, the *anchor*. The feed-forward network looks up the next token by the anchor,
//! and by the last token where that has no rank of its own, as a marker or a repeated piece.

use std::collections::BTreeMap;

use super::Gguf;
use super::vocabulary::{END_OF_TURN, Vocabulary};

pub(crate) const WIDTH: usize = 64;
/// Few enough that a reply is streamed in many parts, some of which split a character.
const PIECE_BYTES: usize = 3;
/// A KV cache in half precision tells no larger integers apart.
const MAX_RANK: usize = 2048;

// The axes of the residual stream. A number takes `BITS` of them.
const BITS: usize = 14;
const BIAS: usize = 0;
const RANK: usize = 1;
const OWN_ID: usize = 2;
const OWN_RANK: usize = OWN_ID + BITS;
const ANCHOR: usize = OWN_RANK + BITS;
const NEXT_ID: usize = ANCHOR + BITS;

/// The value on the `BIAS` axis. It dwarfs the others, so that each norm divides by the same number.
const LARGE: f32 = 1e6;
/// The logit by which a match leads a near miss.
const MARGIN: f32 = 40.0;

#[derive(Clone, Debug, Default)]
pub(crate) struct Script {
    /// Each text, and the cue that selects it. The first has none.
    pub replies: Vec<(Option<String>, Vec<u8>)>,
    /// The places of those that repeat their last piece in place of ending.
    pub endless: Vec<usize>,
    pub control_tokens: Vec<String>,
}

/// A script as tokens.
pub(crate) struct Program {
    pub vocabulary: Vocabulary,
    /// By token, from 1.
    ranks: BTreeMap<usize, usize>,
    next: BTreeMap<State, usize>,
}

/// The anchor's rank, and the last token if that is not the anchor.
type State = (usize, Option<usize>);

impl Script {
    pub fn compile(&self) -> Program {
        let mut program = Program {
            vocabulary: Vocabulary::byte_level(0, &[]),
            ranks: BTreeMap::new(),
            next: BTreeMap::new(),
        };
        program.vocabulary.add_control_tokens(&self.control_tokens);
        let markers = program.vocabulary.markers();
        let cues = (self.replies.iter()).map(|(cue, _)| cue.as_ref());
        let cues: Vec<_> = cues
            .map(|cue| cue.map(|cue| program.vocabulary.add_cue(cue)))
            .collect();
        for (index, (cue, (_, text))) in cues.into_iter().zip(&self.replies).enumerate() {
            program.add_reply(cue, text, &markers, self.endless.contains(&index));
        }
        program
    }
}

impl Program {
    fn add_reply(
        &mut self,
        cue: Option<usize>,
        mut text: &[u8],
        markers: &[String],
        is_endless: bool,
    ) {
        let mut last = self.vocabulary.id(END_OF_TURN) as usize;
        let mut state = (cue.map_or(0, |cue| self.rank(cue)), None);
        while !text.is_empty() {
            let known_tokens = self.vocabulary.tokens.len();
            let (token, length) = self.first_token(text, markers, state);
            self.next.insert(state, token);
            state = match token < known_tokens {
                true => (state.0, Some(token)),
                false => (self.rank(token), None),
            };
            text = &text[length..];
            last = if is_endless { token } else { last };
        }
        self.next.insert(state, last);
    }

    /// The token that `text` starts with in `state`, and its length. It is a new one where it can be.
    fn first_token(&mut self, text: &[u8], markers: &[String], state: State) -> (usize, usize) {
        let marker_at = |at: usize| {
            let is_there = |marker: &&String| text[at..].starts_with(marker.as_bytes());
            markers.iter().filter(is_there).max_by_key(|it| it.len())
        };
        let new_length = |vocabulary: &Vocabulary, end: usize| {
            // llama.cpp gives some tags a meaning by their spelling alone.
            let is_tag = |piece: &[u8]| piece.starts_with(b"<") && piece.ends_with(b">");
            let is_new = |piece: &[u8]| !vocabulary.has_piece(piece) && !is_tag(piece);
            (PIECE_BYTES.min(end)..=end).find(|&length| is_new(&text[..length]))
        };
        let (token, length) = match marker_at(0) {
            Some(marker) => (self.vocabulary.id(marker) as usize, marker.len()),
            None => {
                let end = (1..text.len()).find(|&at| marker_at(at).is_some());
                let end = end.unwrap_or(text.len());
                let known = if self.vocabulary.has_piece(&text[..end]) {
                    end
                } else {
                    1
                };
                let length = new_length(&self.vocabulary, end).unwrap_or(known);
                (self.vocabulary.add_piece(&text[..length]), length)
            }
        };
        let after = (state.0, Some(token));
        let is_anchor = self.ranks.get(&token) == Some(&state.0);
        if !is_anchor && after != state && !self.next.contains_key(&after) {
            return (token, length);
        }
        // The model could not tell this place from an earlier one, so a piece runs into what follows.
        let length = new_length(&self.vocabulary, text.len()).expect("new text after a repeat");
        (self.vocabulary.add_piece(&text[..length]), length)
    }

    fn rank(&mut self, token: usize) -> usize {
        let rank = self.ranks.len() + 1;
        assert!(rank <= MAX_RANK, "the script is too long");
        assert!(self.ranks.insert(token, rank).is_none(), "a cue repeats");
        rank
    }

    /// The width of the feed-forward network: one unit for each step of the script.
    pub fn units(&self) -> usize {
        self.next.len().next_multiple_of(32)
    }

    /// Replaces the random weights of a Llama of this shape.
    pub fn set_weights(&self, gguf: &mut Gguf) {
        // With this base the last axis of a head does not rotate, so positions play no part.
        gguf.set("llama.rope.freq_base", 1e30f32);
        let mut set = |name: &str, value: &dyn Fn(usize, usize) -> f32| {
            gguf.tensor(&format!("{name}.weight")).set_values(value);
        };
        for norm in ["blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"] {
            set(norm, &|_, _| LARGE / (WIDTH as f32).sqrt());
        }
        set("token_embd", &|token, axis| {
            let rank = self.ranks.get(&token).copied().unwrap_or(0);
            match axis {
                BIAS => LARGE,
                RANK => rank as f32,
                _ => bit(token, OWN_ID, axis) + bit(rank, OWN_RANK, axis),
            }
        });

        let only = |from: usize, value: f32| {
            move |output, axis| f32::from((output, axis) == (WIDTH - 1, from)) * value
        };
        let query = MARGIN * (WIDTH as f32).sqrt();
        set("blk.0.attn_q", &only(BIAS, query / LARGE));
        set("blk.0.attn_k", &only(RANK, 1.0));
        set("blk.0.attn_v", &|output, axis| {
            f32::from(output < BITS && axis == OWN_RANK + output)
        });
        set("blk.0.attn_output", &|axis, input| {
            f32::from(input < BITS && axis == ANCHOR + input)
        });

        let steps = Vec::from_iter(&self.next);
        set("blk.0.ffn_gate", &|unit, axis| {
            let Some(&(&(anchor, last), _)) = steps.get(unit) else {
                return 0.0;
            };
            let weight = matcher(anchor, ANCHOR, axis)
                + last.map_or(0.0, |last| matcher(last, OWN_ID, axis));
            // `MARGIN` for a match, and at most its negative for any other state.
            MARGIN * (2.0 * weight + f32::from(axis == BIAS) / LARGE)
        });
        set("blk.0.ffn_up", &|_, axis| {
            f32::from(axis == BIAS) / LARGE / MARGIN
        });
        set("blk.0.ffn_down", &|axis, unit| {
            let Some(&(&(anchor, last), &next)) = steps.get(unit) else {
                return 0.0;
            };
            // The unit of the anchor alone fires too, and is cancelled.
            let overruled = last.map_or(0, |_| self.next[&(anchor, None)]);
            bit(next, NEXT_ID, axis) - bit(overruled, NEXT_ID, axis)
        });
        set("output", &|token, axis| {
            MARGIN * matcher(token, NEXT_ID, axis)
        });
    }
}

/// The value on `axis` of a number that is stored from the axis `first`.
fn bit(number: usize, first: usize, axis: usize) -> f32 {
    f32::from((first..first + BITS).contains(&axis) && number >> (axis - first) & 1 == 1)
}

/// Weights that give 0 where `number` is stored from the axis `first`, and one less for each wrong bit.
fn matcher(number: usize, first: usize, axis: usize) -> f32 {
    match axis {
        BIAS => -(number.count_ones() as f32) / LARGE,
        _ => bit(number, first, axis) - bit(!number, first, axis),
    }
}
