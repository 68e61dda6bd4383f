//! How many tokens of prompts a batch takes. A large batch is fastest, and holds everything else up.

use super::token_budget::TokenDemand;
use crate::model::LocalModel;
use crate::native::ContextParams;
use crate::plan::SpeedModel;

/// A CPU takes seconds over a whole batch, and nobody can join or get a token meanwhile. These are
/// the most tokens of prompts in one, while all requests read prompts and while some generate.
const CPU_PROMPT_TOKENS: (usize, usize) = (128, 32);

/// Who waits for a batch, besides its prompts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Streams {
    None,
    Running,
    /// They also wait while the batch copies a state to RAM.
    BehindASave,
}

pub(super) struct PrefillPolicy {
    speed: Option<SpeedModel>,
    is_shared_cpu: bool,
    /// Long batches go to the oldest prompt and to the shortest in turn.
    favours_oldest: bool,
}

impl PrefillPolicy {
    pub(super) fn new(model: &LocalModel, params: ContextParams) -> Self {
        Self {
            speed: model.plan().layout().speed.clone(),
            is_shared_cpu: !params.on_gpu && params.sequences > 1,
            favours_oldest: false,
        }
    }

    /// For a picture, whose parts cannot share a batch.
    pub(super) fn picture_room(&self, batch: usize) -> usize {
        batch.min(if self.is_shared_cpu {
            CPU_PROMPT_TOKENS.0
        } else {
            ContextParams::USUAL_BATCH
        })
    }

    /// The room for prompts that follow up to `depth` tokens. Only a batch of one job can be cancelled,
    /// so a long one leaves only one of `demands`.
    pub(super) fn room(
        &mut self,
        demands: &mut Vec<TokenDemand>,
        waiting: Streams,
        batch: usize,
        depth: usize,
    ) -> usize {
        let is_streaming = waiting != Streams::None;
        let Some(speed) = &self.speed else {
            return match (self.is_shared_cpu, is_streaming) {
                (false, _) => batch,
                (true, false) => CPU_PROMPT_TOKENS.0,
                (true, true) => CPU_PROMPT_TOKENS.1,
            };
        };
        let (prompts, streams): (Vec<_>, Vec<_>) = demands.iter().partition(|it| it.is_prompt);
        if prompts.is_empty() {
            return batch;
        }
        let short = speed.short_batch(batch, depth);
        if waiting == Streams::BehindASave {
            return short / 4;
        }
        if is_streaming {
            let generated: usize = streams.iter().map(|it| it.tokens).sum();
            return short.saturating_sub(generated).max(short / 4);
        }
        if prompts.len() > 1 && prompts.iter().map(|it| it.tokens).sum::<usize>().min(batch) > short
        {
            let shortest = prompts
                .iter()
                .min_by_key(|it| it.tokens)
                .filter(|_| !self.favours_oldest);
            let slot = shortest.unwrap_or(&prompts[0]).slot;
            demands.retain(|it| it.slot == slot);
            self.favours_oldest = !self.favours_oldest;
        }
        batch
    }
}

#[test]
fn a_long_batch_has_one_prompt_and_never_a_running_stream() {
    use crate::device::{Rates, Work};

    let file = tests::Synthetic::qwen3_8b()
        .small_vocabulary()
        .sparse_file();
    let speed = SpeedModel::new(
        Work::of(&crate::ModelInfo::read(&file).unwrap()),
        Rates::default(),
    );
    let mut policy = PrefillPolicy {
        speed: Some(speed.clone()),
        is_shared_cpu: false,
        favours_oldest: false,
    };
    let mut divide = |tokens: &[usize], waiting, depth| {
        let demand = |(slot, &tokens): (usize, &usize)| TokenDemand {
            slot,
            tokens,
            is_prompt: tokens > 1,
        };
        let mut demands = Vec::from_iter(tokens.iter().enumerate().map(demand));
        let room = policy.room(&mut demands, waiting, 4096, depth);
        (room, Vec::from_iter(demands.iter().map(|it| it.slot)))
    };
    assert_eq!(divide(&[9000], Streams::None, 0), (4096, vec![0]));
    assert_eq!(
        divide(&[9000, 8000, 300], Streams::None, 0),
        (4096, vec![2])
    );
    assert_eq!(
        divide(&[9000, 8000, 300], Streams::None, 0),
        (4096, vec![0])
    );
    assert_eq!(divide(&[20, 30], Streams::None, 0), (4096, vec![0, 1]));
    let rooms = [0, 60_000].map(|depth| {
        let (room, slots) = divide(&[1, 9000], Streams::Running, depth);
        assert!(slots.len() == 2 && speed.seconds(room + 1, depth) < 0.25);
        room
    });
    assert!(rooms[0] > rooms[1], "{rooms:?}");
    let (room, _) = divide(&[1, 9000], Streams::BehindASave, 0);
    assert!(room > 0 && speed.seconds(room + 1, 0) < 0.1, "{room}");
}
