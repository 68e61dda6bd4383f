//! llama.cpp's own sampler chain, which the tests hold ours against.

use std::ffi::CString;

use ggml_hip_sys::raw;

use super::{Model, Native};
use crate::Token;
use crate::sample::{DrySettings, Sampling};

/// The probability of each token under `settings`, after `history`.
pub(crate) fn distribution(logits: &[f32], settings: &Sampling, history: &[Token]) -> Vec<f32> {
    let llama = Native::get().unwrap().llama();
    // SAFETY: these take no pointers.
    let samplers = unsafe {
        [
            llama.llama_sampler_init_penalties(
                logits.len() as i32,
                settings.penalty_window as i32,
                settings.repeat_penalty,
                settings.frequency_penalty,
                settings.presence_penalty,
            ),
            llama.llama_sampler_init_top_k(settings.top_k as i32),
            llama.llama_sampler_init_top_p(settings.top_p, 0),
            llama.llama_sampler_init_min_p(settings.min_p, 0),
            llama.llama_sampler_init_temp(settings.temperature),
            llama.llama_sampler_init_dist(0),
        ]
    };
    apply(&samplers, logits, history, |candidate| candidate.p)
}

/// The logits after DRY, all of whose `settings` are given.
pub(crate) fn dry(
    model: &Model,
    logits: &[f32],
    settings: &DrySettings,
    history: &[Token],
) -> Vec<f32> {
    let texts = settings.dry_breakers.iter().flatten();
    let texts = Vec::from_iter(texts.map(|text| CString::new(&**text).unwrap()));
    let mut breakers = Vec::from_iter(texts.iter().map(|text| text.as_ptr()));
    // SAFETY: the vocabulary and the texts outlive the call, which copies what it keeps.
    let sampler = unsafe {
        Native::get().unwrap().llama().llama_sampler_init_dry(
            model.vocab,
            settings.dry_multiplier.unwrap(),
            settings.dry_base.unwrap(),
            settings.dry_allowed_length.unwrap() as i32,
            settings.dry_window.unwrap() as i32,
            breakers.as_mut_ptr(),
            breakers.len(),
        )
    };
    apply(&[sampler], logits, history, |candidate| candidate.logit)
}

/// Frees `samplers`, which are new.
fn apply(
    samplers: &[*mut raw::llama_sampler],
    logits: &[f32],
    history: &[Token],
    read: fn(&raw::llama_token_data) -> f32,
) -> Vec<f32> {
    let llama = Native::get().unwrap().llama();
    let mut candidates: Vec<_> = (0..)
        .zip(logits)
        .map(|(id, &logit)| raw::llama_token_data { id, logit, p: 0.0 })
        .collect();
    let mut array = raw::llama_token_data_array {
        data: candidates.as_mut_ptr(),
        size: candidates.len(),
        selected: -1,
        sorted: false,
    };
    let mut values = vec![0.0; logits.len()];
    // SAFETY: the chain owns its samplers, and `array` is read before the chain that it may point into is freed.
    unsafe {
        let chain = llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params());
        for &sampler in samplers {
            llama.llama_sampler_chain_add(chain, sampler);
        }
        for &token in history {
            llama.llama_sampler_accept(chain, token.cast_signed());
        }
        llama.llama_sampler_apply(chain, &mut array);
        for candidate in std::slice::from_raw_parts(array.data, array.size) {
            values[candidate.id as usize] = read(candidate);
        }
        llama.llama_sampler_free(chain);
    }
    values
}
