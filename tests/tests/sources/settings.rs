//! Each setting in a model's files that changes its results is applied, or refused by name.

use std::fs;

use llama_hip::{
    ChatOptions, EmbedOptions, FinishReason, GenerateOptions, MetadataValue, Model, ModelInfo,
    TextKind, Token,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tests::HfModel;

use crate::import::{Saved, edited, hf_model, import};
use crate::{assert_refused, complete, load};

const GENERATION: &str = "generation_config.json";
const SENTENCE: &str = "config_sentence_transformers.json";
const POOLING: &str = "1_Pooling/config.json";
const TOKENIZER: &str = "tokenizer_config.json";

fn with(name: &str, edits: &[(&str, Value)]) -> Model {
    let mut hf_model = hf_model(name);
    (edits.iter()).for_each(|(file, change)| hf_model.edit(file, change.clone()));
    load(Saved::new(&hf_model).source(""))
}

fn embed(model: &Model, text: &str, options: EmbedOptions) -> Vec<f32> {
    model
        .embed_with([text], &options)
        .unwrap()
        .vectors
        .remove(0)
}

#[test]
fn each_kind_of_tokenizer_gives_the_tokens_of_transformers() {
    #[derive(Deserialize)]
    struct Reference {
        texts: Vec<String>,
        cases: Vec<Case>,
    }
    #[derive(Deserialize)]
    struct Case {
        #[serde(rename = "checkpoint")]
        hf_model: String,
        edits: Map<String, Value>,
        tokens: Vec<Vec<Token>>,
    }
    let Reference { texts, cases } =
        serde_json::from_str(include_str!("../../reference/settings.json")).unwrap();
    for case in cases {
        let edits = Vec::from_iter(case.edits.iter().map(|(file, it)| (&**file, it.clone())));
        let model = with(&case.hf_model, &edits);
        for (text, tokens) in texts.iter().zip(&case.tokens) {
            assert_eq!(
                model.tokenize_markup(text).unwrap(),
                *tokens,
                "{text:?} with {edits:?}"
            );
        }
    }
}

#[test]
fn a_chat_has_a_leading_space_only_if_no_token_comes_before_it() {
    let model = with("llama2", &[(TOKENIZER, json!({ "legacy": false }))]);
    for (start, expected) in [("{{ bos_token }}", "<s>the cat"), ("", "<s> the cat")] {
        let template = format!("{start}{{% for m in messages %}}{{{{ m.content }}}}{{% endfor %}}");
        let options = ChatOptions::new().template(template);
        let options = options.generate(GenerateOptions::new().max_tokens(1));
        let output = model
            .chat_with(options)
            .unwrap()
            .send("the cat")
            .unwrap()
            .finish();
        assert_eq!(
            model.detokenize(&output.unwrap().prompt_tokens).unwrap(),
            expected
        );
    }
}

#[test]
fn composing_forges_no_added_token_and_one_that_only_the_settings_list_is_added() {
    let id = hf_model("qwen2").json("config.json")["vocab_size"]
        .as_u64()
        .unwrap()
        - 1;
    let listed = json!({ "added_tokens_decoder": { id.to_string(): { "content": "[THINK]" } } });
    let mut tokenizer = hf_model("qwen2").json("tokenizer.json");
    let last = tokenizer["added_tokens"]
        .as_array_mut()
        .unwrap()
        .pop()
        .unwrap();
    let vocabulary = tokenizer["model"]["vocab"].as_object_mut().unwrap();
    vocabulary.remove(last["content"].as_str().unwrap());
    let model = with(
        "qwen2",
        &[(TOKENIZER, listed), ("tokenizer.json", tokenizer)],
    );
    assert_eq!(model.tokenize_markup("[THINK]").unwrap(), [id as Token]);
    let tokens = model.tokenize("a[THIN\u{212a}]b").unwrap();
    assert!(!tokens.contains(&(id as Token)));
    assert_eq!(model.detokenize(&tokens).unwrap(), "a[THINK]b");
}

#[test]
fn a_folders_name_changes_no_token() {
    let folder = tempfile::tempdir().unwrap();
    hf_model("llama2")
        .write(&folder.path().join("from-Phi-3"))
        .unwrap();
    let source = llama_hip::Source::parse(folder.path().join("from-Phi-3")).unwrap();
    let [named, plain] = [
        load(source.import_cache(folder.path())),
        with("llama2", &[]),
    ]
    .map(|model| model.tokenize_markup("<|im_end|>\n the").unwrap());
    assert_eq!(named, plain);
}

#[test]
fn the_generation_config_gives_the_defaults() {
    let (plain, unset) = (with("qwen2", &[]), GenerateOptions::new);
    let sampling = json!({
        "do_sample": true, "temperature": 1.5, "top_p": 0.8, "repetition_penalty": 1.3, "max_new_tokens": 90.0,
    });
    let same = (unset().temperature(1.5).top_p(0.8).top_k(50).min_p(0.0))
        .repeat_penalty(1.3)
        .penalty_window(512)
        .max_tokens(90);
    let [found, expected] = [
        (&with("qwen2", &[(GENERATION, sampling)]), unset()),
        (&plain, same),
    ]
    .map(|(model, options)| complete(model, options.seed(1).ignore_end(true)));
    assert_eq!(
        (found.tokens, found.finish_reason),
        (expected.tokens, FinishReason::Length)
    );

    let greedy = complete(&plain, unset().temperature(0.0).max_tokens(30));
    let under =
        |file, settings| complete(&with("qwen2", &[(file, settings)]), unset().max_tokens(30));
    for file in [GENERATION, "config.json"] {
        let settings = json!({ "do_sample": false, "temperature": 5.0 });
        assert_eq!(under(file, settings).tokens, greedy.tokens);
    }
    let first = greedy.tokens[0];
    for ban in [
        json!({ "suppress_tokens": [first] }),
        json!({ "bad_words_ids": [[first]] }),
    ] {
        let output = complete(
            &with("qwen2", &[(GENERATION, ban)]),
            unset().temperature(0.0).max_tokens(1),
        );
        assert_ne!(output.tokens[0], first);
    }
    let stops = edited("qwen2", GENERATION, json!({ "stop_strings": "\n\n" })).unwrap();
    assert_eq!(stops.defaults().stops, ["\n\n"]);
}

#[test]
fn an_end_token_that_llama_cpp_knows_leaves_its_key_to_another() {
    // It knows 2, 3 and 5.
    let info = edited(
        "llama2",
        GENERATION,
        json!({ "eos_token_id": [2, 3, 5, 20, 21] }),
    )
    .unwrap();
    let ends =
        ["eos", "eot", "eom"].map(|role| info.get(&format!("tokenizer.ggml.{role}_token_id")));
    assert_eq!(ends, [2, 20, 21].map(|id| Some(MetadataValue::Integer(id))));
}

#[test]
fn the_default_prompt_goes_before_a_text_of_no_kind() {
    let prompts =
        json!({ "prompts": { "sts": "the ", "query": "what " }, "default_prompt_name": "sts" });
    let (model, plain) = (with("bert", &[(SENTENCE, prompts)]), with("bert", &[]));
    for (options, text) in [
        (EmbedOptions::new(), "the cat"),
        (EmbedOptions::new().kind(TextKind::Query), "what cat"),
        (EmbedOptions::new().kind(TextKind::Document), "cat"),
        (EmbedOptions::new().prompt(""), "cat"),
    ] {
        assert_eq!(
            embed(&model, "cat", options),
            embed(&plain, text, EmbedOptions::new())
        );
    }
}

/// The vectors are BERT's, computed with NumPy and pooled by the rules of sentence-transformers 6.3.
#[test]
fn a_prompt_can_be_read_and_left_out_of_the_pooling() {
    let prompted = || EmbedOptions::new().prompt("what is the name of ");
    for (mode, includes, start) in [
        (
            "mean",
            true,
            [0.005, -0.1061, -0.2249, -0.0415, 0.0519, 0.0054],
        ),
        (
            "mean",
            false,
            [0.0087, -0.1067, -0.2286, -0.0548, 0.0593, 0.0299],
        ),
        (
            "cls",
            false,
            [0.0283, -0.1219, -0.2284, -0.0708, 0.1121, 0.0697],
        ),
    ] {
        let pooling = json!({ "pooling_mode_cls_token": false, "pooling_mode": mode, "include_prompt": includes });
        let model = with("bert", &[(POOLING, pooling)]);
        let vector = &model
            .embed_with(["a dog", "the cat"], &prompted())
            .unwrap()
            .vectors[1];
        let is_near = vector.iter().zip(start).all(|(a, b)| (a - b).abs() < 1e-3);
        assert!(is_near, "{mode}, {includes}: {:?}", &vector[..6]);
    }
    let [skipping, plain] = [false, true].map(|includes| {
        let model = with(
            "qwen3-embedding",
            &[(POOLING, json!({ "include_prompt": includes }))],
        );
        embed(&model, "the cat", prompted())
    });
    assert!(tests::cosine(&skipping, &plain) > 0.9999);
}

#[test]
fn a_vector_has_the_models_dimensions_and_length_and_a_text_is_cut_on_its_side() {
    let length = |vector: &[f32]| vector.iter().map(|x| x * x).sum::<f32>().sqrt();
    let (plain, unset) = (with("bert", &[]), EmbedOptions::new);
    let short = with(
        "bert",
        &[(
            SENTENCE,
            json!({ "truncate_dim": 8, "similarity_fn_name": "cosine" }),
        )],
    );
    assert_eq!(
        embed(&short, "cat", unset()),
        embed(&plain, "cat", unset().dimensions(8))
    );
    assert_eq!(
        embed(&short, "cat", unset().dimensions(64)),
        embed(&plain, "cat", unset())
    );

    let mean = json!({ "pooling_mode_cls_token": false, "pooling_mode": ["mean"] });
    let dot = with(
        "bert",
        &[
            (SENTENCE, json!({ "similarity_fn_name": "dot" })),
            (POOLING, mean),
        ],
    );
    assert!((length(&embed(&dot, "what is the name of the cat", unset())) - 8.002).abs() < 0.01);

    let left = with("bert", &[(TOKENIZER, json!({ "truncation_side": "left" }))]);
    let cut = embed(
        &left,
        &("dog ".repeat(9) + &"cat ".repeat(94)),
        unset().truncate(true),
    );
    assert_eq!(cut, embed(&plain, &"cat ".repeat(94), unset()));
}

#[test]
fn a_template_for_tools_is_read_from_its_folder() {
    let mut hf_model = hf_model("qwen2");
    let file = "additional_chat_templates/tool_use.jinja";
    hf_model.files.insert(file.into(), b"tools\r\n".into());
    let info = import(&hf_model).unwrap();
    assert_eq!(info.chat_template(), Some(tests::CHATML));
    assert_eq!(
        info.get("tokenizer.chat_template.tool_use")
            .unwrap()
            .to_string(),
        "tools\n"
    );
}

#[test]
fn a_processor_is_read_as_either_version_of_transformers_saves_it() {
    let projector = |hf_model: &HfModel| {
        let saved = Saved::new(hf_model);
        saved.source("").fetch()?;
        let path = saved.source("").find()?.projector.unwrap();
        Ok::<_, llama_hip::SourceError>((fs::read(&path).unwrap(), ModelInfo::read(&path)?))
    };
    let (older, mut newer) = (HfModel::seeing(), HfModel::seeing());
    let settings = older.json("preprocessor_config.json");
    newer.files.remove("preprocessor_config.json");
    newer.edit(
        "processor_config.json",
        json!({ "image_processor": settings }),
    );
    assert!(projector(&newer).unwrap().0 == projector(&older).unwrap().0);

    let with = |change| {
        let mut hf_model = older.clone();
        hf_model.edit("preprocessor_config.json", change);
        projector(&hf_model).map(|(_, info)| info)
    };
    for (change, expected) in [
        (json!({}), [0.5, 0.25]),
        (json!({ "do_normalize": false }), [0.0, 1.0]),
        (json!({ "rescale_factor": 2.0 / 255.0 }), [0.25, 0.125]),
    ] {
        let info = with(change).unwrap();
        let first = |name| match info.get(&format!("clip.vision.image_{name}")) {
            Some(MetadataValue::List(mut values)) => values.next(),
            _ => None,
        };
        assert_eq!(
            ["mean", "std"].map(first),
            expected.map(|it| Some(MetadataValue::Float(it)))
        );
    }
    for (key, value) in [
        ("do_image_splitting", json!(false)),
        ("do_resize", json!(false)),
        ("resample", json!(3)),
        ("max_image_size", json!({ "longest_edge": 16 })),
    ] {
        assert_refused(with(json!({ key: value })), key);
    }
}

#[test]
fn a_setting_that_cannot_be_reproduced_is_refused_by_its_name() {
    const MODULE: &str = "sentence_bert_config.json";
    for (name, file, key, value) in [
        ("qwen2", GENERATION, "num_beams", json!(4)),
        ("qwen2", GENERATION, "no_repeat_ngram_size", json!(3)),
        ("qwen2", GENERATION, "bad_words_ids", json!([[1, 2]])),
        ("qwen2", GENERATION, "temperature", json!(-1)),
        ("qwen2", GENERATION, "eos_token_id", json!([1, 2, 3])),
        ("qwen2", "config.json", "partial_rotary_factor", json!(0.5)),
        ("qwen2", "config.json", "is_causal", json!(false)),
        (
            "qwen2",
            "config.json",
            "layer_types",
            json!(["full_attention", "sliding_attention"]),
        ),
        (
            "qwen2",
            "config.json",
            "auto_map",
            json!({ "AutoModel": "own.Model" }),
        ),
        (
            "qwen3",
            "config.json",
            "original_max_position_embeddings",
            json!(64),
        ),
        ("qwen2", TOKENIZER, "add_prefix_space", json!(true)),
        ("qwen2", TOKENIZER, "split_special_tokens", json!(true)),
        ("bert", TOKENIZER, "tokenize_chinese_chars", json!(false)),
        ("bert", "tokenizer.json", "post_processor", Value::Null),
        ("bert", SENTENCE, "default_prompt_name", json!("absent")),
        ("bert", MODULE, "query_length", json!(32)),
        (
            "bert",
            MODULE,
            "config_args",
            json!({ "hidden_act": "relu" }),
        ),
        ("bert", MODULE, "modality_config", json!({ "message": {} })),
        ("qwen3-embedding", MODULE, "do_lower_case", json!(true)),
    ] {
        assert_refused(edited(name, file, json!({ key: value })), key);
    }
    let typical = |samples| {
        edited(
            "qwen2",
            GENERATION,
            json!({ "do_sample": samples, "typical_p": 0.9 }),
        )
    };
    assert_refused(typical(true), "typical_p to 0.9");
    typical(false).unwrap();
    assert_refused(
        edited("qwen2", "adapter_config.json", json!({})),
        "an adapter",
    );
    let own = json!([{ "path": "", "type": "custom_st.Transformer" }]);
    assert_refused(edited("bert", "modules.json", own), "custom_st");

    // Token 1 is Qwen's `<|im_start|>`, which its template writes, and token 0 one that it does not.
    let with = |name, changes: &[(&str, Value)]| {
        let mut tokenizer = hf_model(name).json("tokenizer.json");
        for (pointer, value) in changes {
            let (parent, key) = pointer.rsplit_once('/').unwrap();
            tokenizer.pointer_mut(parent).unwrap()[key] = value.clone();
        }
        edited(name, "tokenizer.json", tokenizer)
    };
    with("qwen2", &[("/added_tokens/0/rstrip", json!(true))]).unwrap();
    let twice = json!([{ "SpecialToken": { "id": "<s>" } }, { "SpecialToken": { "id": "<s>" } }, { "Sequence": { "id": "A" } }]);
    for (name, pointer, value) in [
        ("qwen2", "/added_tokens/1/rstrip", json!(true)),
        ("qwen2", "/added_tokens/3/single_word", json!(true)),
        ("qwen2", "/model/dropout", json!(0.1)),
        ("qwen2", "/model/end_of_word_suffix", json!("</w>")),
        ("llama2", "/model/ignore_merges", json!(true)),
        ("llama2", "/post_processor/single", twice),
        ("bert", "/model/max_input_chars_per_word", json!(200)),
        ("bert", "/normalizer/handle_chinese_chars", json!(false)),
    ] {
        assert_refused(
            with(name, &[(pointer, value)]),
            pointer.rsplit('/').next().unwrap(),
        );
    }
    let folded = [
        ("/normalizer/lowercase", json!(true)),
        ("/added_tokens/4/special", json!(false)),
        ("/added_tokens/4/normalized", json!(true)),
    ];
    assert_refused(with("bert", &folded), "any letter case");
}

#[test]
fn settings_that_change_nothing_are_taken() {
    let neutral = json!({
        "num_beams": 1, "typical_p": 1.0, "no_repeat_ngram_size": 0, "bad_words_ids": null, "min_length": 0,
        "forced_eos_token_id": null, "max_length": 20, "use_cache": true, "repetition_penalty": 1.0,
    });
    let info = edited("qwen2", GENERATION, neutral).unwrap();
    assert_eq!(
        info.defaults(),
        import(&hf_model("qwen2")).unwrap().defaults()
    );
}
