//! Imports that an earlier release made, which left some settings out.

use std::fs::{self, File};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use llama_hip::{GenerateOptions, ModelInfo, SourceError};
use tests::HfModel;

use crate::hub_server::Hub;
use crate::import::{Saved, hf_model};
use crate::recovery::{delete, found, snapshot};
use crate::{complete, load};

const FILE: &str = "generation_config.json";
const TEMPLATE: &str = "additional_chat_templates/tool_use.jinja";

/// Those releases had no record of what they had checked.
fn forget_checks(cache: &Path) {
    fs::remove_dir_all(cache.join("revisions")).unwrap();
}

/// An import that lacks these settings, although its name and its origin say that they were there.
fn imported_without(settings: &str, suffix: &str) -> (Saved, PathBuf) {
    let mut hf_model = hf_model("qwen2");
    let blank = format!("{{{}}}", " ".repeat(settings.len() - 2));
    hf_model.files.insert(FILE.into(), blank.into());
    let saved = Saved::new(&hf_model);
    let (path, file) = (
        saved.source(suffix).fetch().unwrap(),
        saved.folder().join(FILE),
    );
    let written = file.metadata().unwrap().modified().unwrap();
    fs::write(&file, settings).unwrap();
    (File::options()
        .write(true)
        .open(file)
        .unwrap()
        .set_modified(written))
    .unwrap();
    forget_checks(&saved.cache());
    (saved, path)
}

fn top_k(path: &Path) -> Option<usize> {
    ModelInfo::read(path).unwrap().defaults().top_k
}

fn has_tool_template(path: &Path) -> bool {
    (ModelInfo::read(path)
        .unwrap()
        .get("tokenizer.chat_template.tool_use"))
    .is_some()
}

#[test]
fn it_gains_the_settings_under_its_name_with_or_without_its_weights() {
    for (suffix, has_weights) in [("", true), ("", false), (":Q8_0", false)] {
        let (saved, path) = imported_without(r#"{"top_k": 7}"#, suffix);
        let greedy = || {
            GenerateOptions::new()
                .temperature(0.0)
                .max_tokens(4)
                .logprobs(0)
        };
        let answer = || complete(&load(&path), greedy()).logprobs;
        let (before, kind) = (answer(), file_type(&path));
        if !has_weights {
            delete(&saved.folder(), "safetensors");
        }
        assert_eq!(saved.source(suffix).find().unwrap().path, path);
        let cancelled = saved
            .source(suffix)
            .fetch_with_progress(|_| ControlFlow::Break(()));
        assert!(matches!(cancelled, Err(SourceError::Cancelled)));
        assert_eq!(top_k(&path), None);

        assert_eq!(saved.source(suffix).fetch().unwrap(), path);
        assert_eq!((top_k(&path), file_type(&path)), (Some(7), kind));
        assert_eq!(answer(), before);
        assert_eq!(found(saved.source(suffix)), path);
    }
}

fn file_type(path: &Path) -> String {
    ModelInfo::read(path)
        .unwrap()
        .get("general.file_type")
        .unwrap()
        .to_string()
}

#[test]
fn it_stays_untouched_if_it_lacks_nothing_or_would_now_be_refused() {
    for settings in [r#"{"use_cache": true}"#, r#"{"num_beams": 4}"#] {
        let (saved, path) = imported_without(settings, ":Q8_0");
        let written = path.metadata().unwrap().modified().unwrap();
        assert_eq!(found(saved.source(":Q8_0")), path);
        assert_eq!(path.metadata().unwrap().modified().unwrap(), written);
    }
}

#[test]
fn one_that_was_marked_for_its_prompts_is_found_and_joined_by_other_formats() {
    let saved = Saved::new(&hf_model("bert"));
    let path = saved.source("").fetch().unwrap();
    let marked = PathBuf::from(path.to_str().unwrap().replace(".F16.", "p.F16."));
    fs::rename(path, &marked).unwrap();
    saved.source(":F32").fetch().unwrap();
    delete(&saved.folder(), "safetensors");
    assert_eq!(found(saved.source("")), marked);
}

#[test]
fn a_download_gets_only_the_settings_that_were_never_fetched() {
    for deleted in ["nothing", "weights", "everything"] {
        let hub = Hub::serving(hf_model("qwen3").files);
        let path = hub.source("").fetch().unwrap();
        forget_checks(&hub.home.path().join("models"));
        (hub.state().files).insert(TEMPLATE.into(), b"tools".into());
        match deleted {
            "weights" => delete(&snapshot(&hub), "safetensors"),
            "everything" => fs::remove_dir_all(hub.folder()).unwrap(),
            _ => {}
        }
        assert_eq!(found(hub.source("").offline(true)), path);
        assert!(!has_tool_template(&path));

        hub.state().requests.clear();
        assert_eq!(hub.source("").fetch().unwrap(), path, "{deleted}");
        let downloads = hub.downloads();
        assert!(downloads.iter().all(|it| !it.0.contains("safetensors")));
        for source in [hub.source(""), hub.source("").offline(true)] {
            assert_eq!(found(source), path, "{deleted}");
            assert!(has_tool_template(&path), "{deleted}");
        }
    }
}

#[test]
fn a_projector_gains_its_settings_too() {
    let mut hf_model = HfModel::seeing();
    let saved = Saved::new(&hf_model);
    let path = saved.source("").fetch().unwrap();
    let mut processor = hf_model.json("preprocessor_config.json");
    processor["image_mean"] = 0.25.into();
    let settings = serde_json::json!({ "image_processor": processor });
    fs::write(
        saved.folder().join("processor_config.json"),
        settings.to_string(),
    )
    .unwrap();
    assert_eq!(saved.source("").fetch().unwrap(), path);

    hf_model.edit("processor_config.json", settings);
    let [upgraded, fresh] = [saved, Saved::new(&hf_model)].map(|saved| {
        saved.source("").fetch().unwrap();
        fs::read(saved.source("").find().unwrap().projector.unwrap()).unwrap()
    });
    assert!(upgraded == fresh);
}
