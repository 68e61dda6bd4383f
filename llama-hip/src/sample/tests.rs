use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{Rng, Sampler, Sampling, kernels};
use crate::Token;
use crate::native::upstream_sampler;

fn random_logits(seed: u64, count: usize, spread: f64) -> Vec<f32> {
    let mut rng = Rng::new(Some(seed));
    (0..count)
        .map(|_| ((rng.uniform() + rng.uniform() + rng.uniform() - 1.5) * spread) as f32)
        .collect()
}

prop_compose! {
    fn settings()(
        temperature in select(vec![0.0, 0.3, 0.8, 1.0, 2.0]),
        top_k in select(vec![0, 0, 0, 1, 5, 40, 200, 5000]),
        top_p in select(vec![0.0, 0.1, 0.5, 0.95, 1.0]),
        min_p in select(vec![0.0, 0.0, 0.05, 0.5]),
        (repeat_penalty, frequency_penalty, presence_penalty) in select(vec![(1.0, 0.0, 0.0), (1.3, 0.0, 0.0), (1.1, 0.4, 0.7)]),
        penalty_window in select(vec![0, 8, 64]),
        seed: u64,
    ) -> Sampling {
        Sampling { temperature, top_k, top_p, min_p, repeat_penalty, frequency_penalty, presence_penalty, penalty_window, seed: Some(seed) }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn draws_follow_llama_cpps_distribution(
        settings in settings(),
        seed: u64,
        size in select(vec![3, 33, 100, 600, 1100]),
        spread in select(vec![1.0, 6.0, 20.0]),
        history in prop::collection::vec(0..3u32, 0..80),
    ) {
        const DRAWS: usize = 1500;
        let mut logits = random_logits(seed, size, spread);
        let expected = upstream_sampler::distribution(&logits, &settings, &history);

        let (prompt, generated) = history.split_at(history.len() / 2);
        let mut sampler = Sampler::new(settings, prompt);
        generated.iter().for_each(|&token| sampler.accept(token));
        sampler.penalise(&mut logits);
        let mut counts = vec![0usize; size];
        for _ in 0..DRAWS {
            counts[sampler.pick(&logits).unwrap() as usize] += 1;
        }

        // Kolmogorov-Smirnov, from the best token to the worst; 2.5 is passed once in 100,000 by chance.
        let mut order: Vec<_> = (0..size).collect();
        order.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
        let mut gap = 0.0;
        for token in order {
            prop_assert!(counts[token] == 0 || expected[token] > 0.0, "token {token} is ruled out upstream");
            prop_assert!(counts[token] > 0 || expected[token] * (DRAWS as f32) < 15.0, "token {token} was never drawn");
            gap += counts[token] as f32 / DRAWS as f32 - expected[token];
            prop_assert!(gap.abs() * (DRAWS as f32).sqrt() < 2.5, "the distributions differ by {gap}");
        }
    }

    #[test]
    fn top_k_equals_a_full_sort(seed: u64, size in 1..700usize, k in 0..80usize) {
        // Rounded, to make ties.
        let logits: Vec<_> = random_logits(seed, size, 20.0).iter().map(|logit| logit.round() + 0.5).collect();
        let mut sorted: Vec<Token> = (0..size as Token).collect();
        sorted.sort_by(|&a, &b| logits[b as usize].total_cmp(&logits[a as usize]));
        sorted.truncate(k);
        let mut best = Vec::new();
        kernels::top_k(&logits, k, &mut best);
        prop_assert_eq!(best.iter().map(|candidate| candidate.token).collect::<Vec<_>>(), sorted);
    }

    #[test]
    fn only_finite_logits_are_picked(settings in settings(), survivor in 0..600usize) {
        let mut logits = [f32::NEG_INFINITY, f32::NAN].repeat(300);
        let mut sampler = Sampler::new(settings, &[]);
        prop_assert_eq!(sampler.pick(&logits), None);
        logits[survivor] = -1e30;
        prop_assert_eq!(sampler.pick(&logits), Some(survivor as Token));
        logits[survivor] = f32::INFINITY;
        prop_assert_eq!(sampler.pick(&logits), None);
    }
}

#[test]
fn exp_is_right_to_five_digits() {
    for x in (0..8000).map(|step| step as f32 / -100.0) {
        assert!((kernels::exp(x) / x.exp() - 1.0).abs() < 1e-5, "at {x}");
    }
}

#[test]
fn rough_exp_keeps_within_its_bound() {
    for x in (0..80_000).map(|step| step as f32 / -1000.0) {
        let error = kernels::rough_exp(x) / x.exp();
        assert!(
            (0.999..0.999 * kernels::ROUGHNESS).contains(&error),
            "at {x}"
        );
    }
}

#[test]
fn buffers_stop_growing_after_the_first_token() {
    for top_k in [0, 40] {
        let mut sampler = Sampler::new(
            Sampling {
                top_k,
                seed: Some(1),
                ..Sampling::default()
            },
            &[],
        );
        let capacities: Vec<_> = (0..50)
            .map(|seed| {
                sampler.pick(&random_logits(seed, 2000, 4.0)).unwrap();
                (sampler.candidates.capacity(), sampler.whole.capacity())
            })
            .collect();
        assert_eq!(capacities, [capacities[0]; 50]);
        assert!(capacities[0].0 + capacities[0].1 < 200);
    }
}
