//! What is known of a model before its download.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use llama_hip::{Device, Error, ModelOptions, Placement};
use tests::{Seeing, Synthetic, WeightType};

use crate::assert_refused;
use crate::hub_server::{Fault, Hub};

fn options() -> ModelOptions {
    ModelOptions::new().device(Device::Cpu).threads(1)
}

#[track_caller]
fn assert_close(estimate: &Placement, plan: &Placement) {
    let figures = |it: &Placement| {
        [
            it.context_size() as u64,
            it.devices()[0].weight_bytes,
            it.devices()[0].bytes,
        ]
    };
    let pairs = std::iter::zip(figures(estimate), figures(plan));
    eprintln!(
        "estimated and planned context, weights and memory: {:?}",
        Vec::from_iter(pairs.clone())
    );
    assert!(
        pairs
            .into_iter()
            .all(|(ours, real)| ours.abs_diff(real) * 20 <= real)
    );
}

/// Offers a file whose weights are zero, without holding it.
fn offer_sparse(hub: &Hub, name: &str, file: &Path) {
    let mut start = Vec::new();
    File::open(file)
        .unwrap()
        .take(8 << 20)
        .read_to_end(&mut start)
        .unwrap();
    let mut state = hub.state();
    state.files.insert(name.into(), start);
    state
        .sizes
        .insert(name.into(), file.metadata().unwrap().len() as usize);
}

#[test]
fn a_model_of_17_gb_is_planned_from_its_header_and_its_vocabulary_is_read_once() {
    let (hub, model) = (
        Hub::serving([("README.md", vec![])]),
        Synthetic::qwen3_30b_a3b(),
    );
    let usual = model.clone().sparse_file();
    // The longer name moves its vocabulary.
    let larger = (model
        .weights(WeightType::Q8_0)
        .set("general.name", "a longer name"))
    .sparse_file();
    offer_sparse(&hub, "m-Q4_K_M.gguf", &usual);
    offer_sparse(&hub, "m-Q8_0.gguf", &larger);

    let variants = hub.source("").variants().unwrap();
    let listed = Vec::from_iter(
        variants
            .iter()
            .map(|it| (it.name(), it.is_default(), it.is_downloaded())),
    );
    assert_eq!(
        listed,
        [
            ("hf:owner/repo:Q4_K_M", true, false),
            ("hf:owner/repo:Q8_0", false, false)
        ]
    );
    assert!(variants[0].bytes() > 17_000_000_000);

    assert_close(
        &options().estimate(&variants[0]).unwrap(),
        &options().placement(&usual).unwrap(),
    );
    let first = std::mem::take(&mut hub.state().sent);
    let info = variants[1].info().unwrap();
    let second = hub.state().sent;
    eprintln!("bytes for the first header and the second: {first}, {second}");
    assert!(first < 8_000_000 && second < 200_000);
    assert_eq!(
        info.weight_bytes(),
        llama_hip::ModelInfo::read(&larger).unwrap().weight_bytes()
    );

    let tight = options()
        .memory_budget(1 << 30)
        .mmap(false)
        .estimate(&variants[1]);
    assert!(matches!(tight, Err(Error::OutOfMemory(_))), "{tight:?}");
    assert_eq!(hub.blobs(), []);
}

#[test]
fn the_estimate_of_a_split_model_with_a_projector_is_what_loading_plans() {
    let (seeing, folder) = (
        Seeing::at_once(Synthetic::llama()),
        tempfile::tempdir().unwrap(),
    );
    let parts = seeing.model.write_split(folder.path(), "m-F16", 2).unwrap();
    let named = |part: &std::path::PathBuf| {
        (
            format!("F16/{}", part.file_name().unwrap().display()),
            fs::read(part).unwrap(),
        )
    };
    let hub = Hub::serving(
        parts
            .iter()
            .map(named)
            .chain([("mmproj-F16.gguf".into(), seeing.projector.bytes())]),
    );
    hub.state().redirects = true;
    hub.state().faults.push_back(Fault::IgnoreRange);

    let variant = hub.source(":f16").variants().unwrap().remove(0);
    assert_eq!(variant.projector(), Some("mmproj-F16.gguf"));
    // Only with the projector counted is this too little.
    let tight = options().memory_budget(300 << 20);
    assert!(matches!(
        tight.estimate(&variant),
        Err(Error::OutOfMemory(_))
    ));
    assert!(tight.pictures(false).estimate(&variant).is_ok());
    let estimate = options().estimate(&variant).unwrap();
    assert_close(
        &estimate,
        options().load(hub.source(":f16")).unwrap().placement(),
    );
    assert!(hub.source("").variants().unwrap()[0].is_downloaded());
}

#[test]
fn another_vocabulary_is_read_whole_and_a_bad_file_is_refused() {
    let model = Synthetic::qwen3_8b().layers(1).width(256);
    let mut tokens = model.tokens();
    tokens[100_000] += "longer";
    let other = model.clone().set("tokenizer.ggml.tokens", tokens);
    let hub = Hub::serving([("m-Q2_K.gguf", b"<html>".to_vec())]);
    offer_sparse(&hub, "m-Q4_0.gguf", &model.sparse_file());
    offer_sparse(&hub, "m-Q8_0.gguf", &other.sparse_file());
    hub.state().faults.extend([Fault::IgnoreRange; 3]);

    let variants = hub.source("").variants().unwrap();
    assert_refused(variants[0].info(), "m-Q2_K.gguf");
    let tokens = |index: usize| {
        let info = variants[index].info().unwrap();
        let Some(llama_hip::MetadataValue::List(tokens)) = info.get("tokenizer.ggml.tokens") else {
            panic!("no tokens");
        };
        tokens.into_iter().nth(100_000).unwrap().to_string()
    };
    assert_ne!(tokens(1), tokens(2));
    assert_refused(hub.source(":Q5_0").variants(), "has no Q5_0 file");
    hub.state().faults.push_back(Fault::CutAfter(10));
    assert_refused(variants[1].info(), "cannot get m-Q");
}

#[test]
fn a_download_that_the_disk_cannot_hold_is_refused_before_it_begins() {
    let hub = Hub::serving([("m.gguf", b"GGUF".to_vec())]);
    hub.state().sizes.insert("m.gguf".into(), 1 << 60);
    assert_refused(hub.source("").fetch(), "MiB free");
    assert_eq!(hub.downloads(), []);
}
