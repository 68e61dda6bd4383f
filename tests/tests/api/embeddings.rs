//! Embeddings.

use llama_hip::{Cancel, EmbedOptions, Error, Pooling};
use tests::{Synthetic, cosine};

use crate::support::{load, message};

#[test]
fn a_batch_gives_each_text_the_vector_that_it_has_alone() {
    // More texts, and more tokens, than one batch takes.
    let texts: Vec<_> = (0..70)
        .map(|index| format!("{index} {}", "a b ".repeat(index % 9)))
        .collect();
    for synthetic in [
        Synthetic::encoder(),
        Synthetic::llama(),
        Synthetic::sliding_window(),
        Synthetic::recurrent(),
    ] {
        let model = load(&synthetic);
        let all = model.embed(&texts).unwrap();
        assert_eq!(all.vectors.len(), texts.len());
        assert!(all.usage.prompt_tokens > 512);
        for index in [0, 8, 40, 69] {
            let vector = &all.vectors[index];
            assert!(cosine(vector, &model.embed([&texts[index]]).unwrap().vectors[0]) > 0.9999);
            assert!((vector.iter().map(|x| x * x).sum::<f32>() - 1.0).abs() < 1e-4);
        }
        assert_ne!(all.vectors[0], all.vectors[8]);
    }
}

#[test]
fn the_models_own_pooling_is_the_default() {
    for (code, own, other) in [
        (1u32, Pooling::Mean, Pooling::Last),
        (2, Pooling::First, Pooling::Mean),
    ] {
        let model = load(&Synthetic::encoder().set("bert.pooling_type", code));
        let embed = |options: EmbedOptions| model.embed_with(["a b c"], &options).unwrap().vectors;
        assert_eq!(
            embed(EmbedOptions::new()),
            embed(EmbedOptions::new().pooling(own))
        );
        assert_ne!(
            embed(EmbedOptions::new()),
            embed(EmbedOptions::new().pooling(other))
        );
    }
}

#[test]
fn a_text_past_the_window_is_an_error_unless_truncation_is_asked_for() {
    let model = load(&Synthetic::encoder());
    let (fits, too_long) = ("a ".repeat(126), "a ".repeat(127));
    assert!(matches!(
        model.embed([&too_long]),
        Err(Error::TooLong {
            tokens: 129,
            limit: 128,
            ..
        })
    ));
    let truncated = model
        .embed_with([&too_long], &EmbedOptions::new().truncate(true))
        .unwrap();
    assert_eq!(truncated.vectors, model.embed([&fits]).unwrap().vectors);
}

#[test]
fn an_encoder_embeds_nothing_or_is_cancelled_but_cannot_generate() {
    let (model, cancel) = (load(&Synthetic::encoder()), Cancel::new());
    assert!(model.embed([""; 0]).unwrap().vectors.is_empty());
    cancel.cancel();
    assert!(matches!(
        model.embed_with(["a"], &EmbedOptions::new().cancel(&cancel)),
        Err(Error::Cancelled)
    ));
    assert!(message(model.session()).contains("cannot generate text"));
}
