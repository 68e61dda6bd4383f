//! How many of a batch's tokens each slot gets.

pub(super) struct TokenDemand {
    pub(super) slot: usize,
    pub(super) tokens: usize,
    pub(super) is_prompt: bool,
}

/// Divides `room` among `demands`, which are oldest first.
///
/// Jobs that are generating go first, so that a long prompt stalls none of them. llama.cpp makes a
/// pass over the weights for each run of adjacent slots, so next each slot in a gap of up to
/// `widest_bridge` between them gets one token, even if it is idle. Prompts get the rest, up to
/// `prompt_room`: the oldest half of it, and then the shortest first, so that none waits for another.
pub(super) fn divide(
    demands: &[TokenDemand],
    slots: usize,
    mut room: usize,
    widest_bridge: usize,
    prompt_room: usize,
) -> Vec<usize> {
    let mut shares = vec![0; slots];
    let mut raise = |slot: usize, wanted: usize| {
        let more = wanted.saturating_sub(shares[slot]).min(room);
        shares[slot] += more;
        room -= more;
    };
    let mut generating = Vec::new();
    for demand in demands.iter().filter(|demand| !demand.is_prompt) {
        raise(demand.slot, demand.tokens);
        generating.push(demand.slot);
    }
    generating.sort_unstable();
    let gaps = generating.windows(2).map(|pair| pair[0] + 1..pair[1]);
    gaps.filter(|gap| gap.len() <= widest_bridge)
        .flatten()
        .for_each(|slot| raise(slot, 1));

    let mut room = room.min(prompt_room);
    let mut prompts: Vec<_> = demands.iter().filter(|demand| demand.is_prompt).collect();
    let oldest = prompts.first().map(|demand| (*demand, room.div_ceil(2)));
    prompts.sort_by_key(|demand| demand.tokens);
    for (demand, most) in oldest
        .into_iter()
        .chain(prompts.into_iter().map(|demand| (demand, usize::MAX)))
    {
        let more = (demand.tokens - shares[demand.slot]).min(most).min(room);
        shares[demand.slot] += more;
        room -= more;
    }
    shares
}

#[test]
fn generation_goes_first_then_narrow_gaps_then_the_oldest_prompt() {
    let demands = [
        (9, 50, true),
        (1, 50, true),
        (0, 1, false),
        (3, 4, false),
        (7, 1, false),
    ];
    let demands = demands.map(|(slot, tokens, is_prompt)| TokenDemand {
        slot,
        tokens,
        is_prompt,
    });
    assert_eq!(
        divide(&demands, 10, 20, 2, 20),
        [1, 1, 1, 4, 0, 0, 0, 1, 0, 12]
    );
    assert_eq!(
        divide(&demands, 10, 200, 0, 200),
        [1, 50, 0, 4, 0, 0, 0, 1, 0, 50]
    );
}

#[test]
fn a_short_prompt_shares_the_batch_with_a_long_one() {
    let prompts = |tokens: [usize; 3]| {
        let demands = [0, 1, 2].map(|slot| TokenDemand {
            slot,
            tokens: tokens[slot],
            is_prompt: true,
        });
        divide(&demands, 3, 512, 0, 128)
    };
    assert_eq!(prompts([3000, 4000, 10]), [118, 0, 10]);
    assert_eq!(prompts([3000, 100, 50]), [64, 14, 50]);
}
