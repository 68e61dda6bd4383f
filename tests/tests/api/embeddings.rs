//! Embeddings.

use llama_hip::{Cancel, EmbedOptions, Error, Pooling};
use tests::{Synthetic, cosine};

use crate::support::{load, load_with, message, on_cpu};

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
        model.embed([&fits, &too_long]),
        Err(Error::TooLong {
            tokens: 129,
            limit: 128,
            index: Some(1),
            ..
        })
    ));
    assert!(message(model.embed([&too_long])).starts_with("the text at index 0 "));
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

#[test]
fn a_reranker_gives_no_vectors() {
    let unpooled = Synthetic::encoder().remove("bert.pooling_type");
    assert!(load(&unpooled).embed(["a"]).is_ok());
    for reranker in [
        Synthetic::encoder().set("bert.pooling_type", 4u32),
        unpooled.set("bert.classifier.output_labels", vec!["LABEL_0"]),
    ] {
        let model = load(&reranker);
        for options in [
            EmbedOptions::new(),
            EmbedOptions::new().pooling(Pooling::Mean),
        ] {
            assert!(message(model.embed_with(["a"], &options)).contains("reranking"));
        }
    }
}

#[test]
fn a_reranker_is_known_by_its_head_alone() {
    let mut gguf = Synthetic::encoder().remove("bert.pooling_type").gguf();
    let mut head = gguf.tensor("blk.0.attn_q.weight").clone();
    head.name = "cls.weight".into();
    gguf.tensors.push(head);
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    gguf.write(&file).unwrap();
    let model = on_cpu().load(&file).unwrap();
    assert!(message(model.embed(["a"])).contains("reranking"));
}

#[test]
fn a_text_in_pieces_has_the_vector_that_it_has_in_one_batch() {
    let text: String = (0..100).map(|number| format!("{number} ")).collect();
    for synthetic in [
        Synthetic::llama(),
        Synthetic::sliding_window(),
        Synthetic::hybrid(),
    ] {
        let file = synthetic.context_length(512).width(64).file();
        // The least budget that loads has no room for the outputs of a whole batch.
        let least = (1..).map(|step| on_cpu().context_size(512).memory_budget(step << 18));
        let pieces = least
            .take(100)
            .find_map(|options| options.load(&file).ok())
            .unwrap();
        let whole = on_cpu().load(&file).unwrap();
        for pooling in [Pooling::Mean, Pooling::First, Pooling::Last] {
            let options = EmbedOptions::new().pooling(pooling);
            let [found, expected] =
                [&pieces, &whole].map(|model| model.embed_with([&text, "a"], &options).unwrap());
            assert!((258..512).contains(&found.usage.prompt_tokens));
            for (found, expected) in found.vectors.iter().zip(&expected.vectors) {
                assert!(cosine(found, expected) > 0.9999, "{pooling:?}");
            }
        }
    }
}

#[test]
fn a_pooling_after_the_prompt_is_that_of_the_tokens_there_even_in_pieces() {
    let [skipping, whole] = ["pools_after_prompt", "keeps_length"].map(|flag| {
        let causal = Synthetic::llama().set(&format!("general.embedding.{flag}"), true);
        crate::support::load_exact(causal.set("llama.pooling_type", 1u32), on_cpu())
    });
    let vector = |model: &llama_hip::Model, options: EmbedOptions, text: &str| {
        let mut embeddings = model.embed_with([text], &options).unwrap();
        (
            embeddings.vectors.remove(0),
            embeddings.token_counts[0] as f32,
        )
    };
    // Each digit is a token, and a batch has 512.
    for (prompt, text) in [(3, 4), (500, 30), (520, 30)] {
        let (prompt, text) = ("12".repeat(300)[..prompt].to_owned(), "7".repeat(text));
        let (all, count) = vector(&whole, EmbedOptions::new().prompt(&prompt), &text);
        let (lead, lead_count) = vector(&whole, EmbedOptions::new(), &prompt);
        let rest = all
            .iter()
            .zip(lead)
            .map(|(all, lead)| all * count - lead * lead_count);
        let (found, _) = vector(&skipping, EmbedOptions::new().prompt(&prompt), &text);
        assert!(
            cosine(&found, &rest.collect::<Vec<_>>()) > 0.999,
            "{}",
            prompt.len()
        );
    }
}

#[test]
fn a_long_text_changes_no_other_texts_vector() {
    let long = "a b ".repeat(400);
    for synthetic in [
        Synthetic::llama().long_rope(512),
        Synthetic::encoder().context_length(2048),
    ] {
        let model = load_with(&synthetic.layers(1), on_cpu());
        let texts = ["b c d e f", &long, "c"];
        let together = model.embed(texts).unwrap();
        assert!(together.usage.prompt_tokens > 512);
        for (text, vector) in texts.iter().zip(&together.vectors) {
            assert!(cosine(vector, &model.embed([text]).unwrap().vectors[0]) > 0.9999);
        }
    }
}

#[test]
fn a_call_owes_nothing_to_the_calls_before_it() {
    for synthetic in [
        Synthetic::encoder(),
        Synthetic::llama(),
        Synthetic::hybrid(),
    ] {
        let (model, texts) = (load(&synthetic), ["a cat", "the dog is in the house"]);
        let first = model.embed(texts).unwrap().vectors;
        let cancel = Cancel::new();
        cancel.cancel();
        for options in [
            EmbedOptions::new(),
            EmbedOptions::new().pooling(Pooling::Last),
            EmbedOptions::new().cancel(&cancel),
        ] {
            drop(model.embed_with(["other words"; 70], &options));
            assert_eq!(model.embed(texts).unwrap().vectors, first);
        }
    }
}
