//! Downloads, against a hub on a loopback port.

use std::fs;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use llama_hip::{FetchStage, ModelInfo, SourceError};
use serde_json::json;
use tests::{HfModel, Synthetic};

use crate::assert_refused;
use crate::hub_server::{Fault, Hub, sha256};

pub const FILE: &str = "tiny-Q4_K_M.gguf";
pub static GGUF: LazyLock<Vec<u8>> = LazyLock::new(|| Synthetic::llama().gguf().bytes());

pub fn hub() -> Hub {
    hub_with(&[FILE])
}

pub fn hub_with(files: &[&str]) -> Hub {
    Hub::serving(files.iter().map(|&file| (file, GGUF.clone())))
}

fn offsets(hub: &Hub) -> Vec<usize> {
    hub.downloads()
        .into_iter()
        .map(|(_, offset)| offset)
        .collect()
}

fn fetches_intact(hub: &Hub) -> bool {
    fs::read(hub.source("").fetch().unwrap()).unwrap() == *GGUF
}

#[test]
fn a_download_lands_in_the_standard_cache_layout_once() {
    let hub = hub();
    let path = hub.source("").fetch().unwrap();
    let commit = fs::read_to_string(hub.folder().join("refs/main")).unwrap();
    assert_eq!(path, hub.folder().join("snapshots").join(commit).join(FILE));
    assert_eq!(hub.blobs(), [(sha256(&GGUF), GGUF.len() as u64)]);
    assert!(fetches_intact(&hub));
    assert_eq!(offsets(&hub), [0]);
}

#[test]
fn a_mirror_that_lists_only_branches_serves_and_is_checked() {
    let hub = hub_with(&["a.md", "b.md", "c.md", FILE]);
    hub.state().lists_only_main = true;
    hub.state().faults.push_back(Fault::FlipLastByte);
    assert_refused(hub.source("").fetch(), "checksum");
    assert!(fetches_intact(&hub));
}

#[test]
fn the_quantisation_picks_exactly_its_file() {
    let hub = hub_with(&[
        "m-BF16.gguf",
        "m-Q4_K.gguf",
        "m-Q4_K_M.gguf",
        "m-fp16.gguf",
        "m.q8_0.gguf",
        "mmproj-Q8_0.gguf",
        "Q5_K_M/a #1.gguf",
        "m-IQ4_XS.gguf",
        "m-UD-Q4_K_XL.gguf",
    ]);
    for (suffix, file) in [
        ("", "m-Q4_K_M.gguf"),
        (":q4_k", "m-Q4_K.gguf"),
        (":F16", "m-fp16.gguf"),
        (":bf16", "m-BF16.gguf"),
        (":Q8_0", "m.q8_0.gguf"),
        (":Q5_K_M", "Q5_K_M/a #1.gguf"),
        (":UD-Q4_K_XL", "m-UD-Q4_K_XL.gguf"),
        (":m-IQ4_XS.gguf", "m-IQ4_XS.gguf"),
    ] {
        let path = hub.source(suffix).fetch().unwrap();
        assert!(path.ends_with(file), "{suffix} gave {}", path.display());
    }
    assert_refused(hub.source(":Q4_XS").fetch(), "has no Q4_XS file");
    assert_refused(hub.source(":Q4_XS").fetch(), "m-IQ4_XS.gguf");
}

#[test]
fn an_unclear_choice_lists_the_files_and_downloads_none() {
    let hub = hub_with(&["small-Q4_K_M.gguf", "large-Q4_K_M.gguf"]);
    assert_refused(
        hub.source("").fetch(),
        "one of: large-Q4_K_M.gguf, small-Q4_K_M.gguf",
    );
    assert_eq!(hub.downloads(), []);
    assert!(fetches_intact(&hub_with(&["only.gguf"])));
    assert_refused(
        hub_with(&["pytorch_model.bin"]).source("").fetch(),
        "no complete GGUF or safetensors",
    );
}

#[test]
fn a_split_model_arrives_whole_or_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let parts = Synthetic::llama()
        .gguf()
        .write_split(folder.path(), "m-Q8_0", 3)
        .unwrap();
    let hub = Hub::serving(parts.iter().map(|part| {
        (
            format!("Q8_0/{}", part.file_name().unwrap().display()),
            fs::read(part).unwrap(),
        )
    }));
    hub.state()
        .faults
        .extend([Fault::IgnoreRange, Fault::Status(404)]);
    assert!(hub.source("").fetch().is_err());
    assert!(!hub.has_snapshot());

    let first = hub.source("").fetch().unwrap();
    assert!(first.ends_with("Q8_0/m-Q8_0-00001-of-00003.gguf"));
    assert_eq!(
        ModelInfo::read(first).unwrap().weight_bytes(),
        ModelInfo::read(&parts[0]).unwrap().weight_bytes()
    );
}

#[test]
fn an_interrupted_download_leaves_no_model_and_resumes() {
    let hub = hub();
    hub.state().faults.extend([
        Fault::CutAfter(300_000),
        Fault::Status(503),
        Fault::CutAfter(0),
    ]);
    assert_refused(hub.source("").fetch(), "after 300000 of");
    assert_eq!(
        hub.blobs(),
        [(format!("{}.incomplete", sha256(&GGUF)), 300_000)]
    );
    assert_refused(
        hub.source("").offline(true).fetch(),
        "downloads are turned off",
    );

    assert!(fetches_intact(&hub));
    assert_eq!(offsets(&hub), [0, 300_000, 300_000, 300_000]);
}

#[test]
fn a_connection_that_keeps_dropping_is_retried_while_it_gains() {
    let hub = hub();
    hub.state().faults.extend([Fault::CutAfter(1000); 4]);
    assert!(fetches_intact(&hub));
    assert_eq!(offsets(&hub), [0, 1000, 2000, 3000, 4000]);
}

#[test]
fn a_server_that_cannot_resume_starts_the_file_again() {
    let hub = hub();
    hub.state()
        .faults
        .extend([Fault::CutAfter(1000), Fault::IgnoreRange]);
    assert!(fetches_intact(&hub));
}

#[test]
fn altered_bytes_are_refused_and_deleted() {
    for hub in [hub(), Hub::serving(HfModel::named("qwen3").unwrap().files)] {
        hub.state().faults.push_back(Fault::FlipLastByte);
        assert_refused(hub.source("").fetch(), "has the checksum");
        assert_eq!(hub.blobs(), []);
        hub.source("").fetch().unwrap();
    }
}

#[test]
fn a_damaged_partial_or_truncated_blob_is_downloaded_again() {
    let hub = hub();
    let blob = hub.folder().join("blobs").join(sha256(&GGUF));
    fs::create_dir_all(blob.parent().unwrap()).unwrap();
    fs::write(blob.with_extension("incomplete"), "not the start").unwrap();
    assert!(fetches_intact(&hub));
    fs::write(&blob, &GGUF[..100]).unwrap();
    assert!(fetches_intact(&hub));
    assert_eq!(offsets(&hub), [13, 0, 0]);
}

#[test]
fn progress_reaches_the_size_and_can_cancel() {
    let hub = hub();
    hub.state().faults.push_back(Fault::StallAfter(5000));
    let stop = |done| {
        if done == 5000 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    assert!(matches!(
        hub.source("")
            .fetch_with_progress(|progress| stop(progress.done)),
        Err(SourceError::Cancelled)
    ));

    let mut seen = Vec::new();
    let record = hub.source("").fetch_with_progress(|progress| {
        if progress.stage != FetchStage::List {
            assert_eq!((progress.name, progress.total), (FILE, GGUF.len() as u64));
        }
        seen.extend((progress.stage == FetchStage::Download).then_some(progress.done));
        ControlFlow::Continue(())
    });
    record.unwrap();
    assert!(seen.is_sorted());
    assert_eq!((seen[0], seen[seen.len() - 1]), (5000, GGUF.len() as u64));
}

#[test]
fn a_cached_model_needs_no_hub() {
    let hub = hub();
    let path = hub.source("").fetch().unwrap();
    hub.state().is_down = true;
    assert_eq!(hub.source("").fetch().unwrap(), path);
    assert_refused(
        hub.source(":Q8_0").fetch(),
        "cannot get the list of files of owner/repo from 127.0.0.1",
    );

    hub.state().requests.clear();
    assert_eq!(hub.source(":q4_k_m").offline(true).fetch().unwrap(), path);
    assert!(hub.state().requests.is_empty());
}

#[test]
fn a_new_commit_brings_only_what_changed_and_keeps_older_files_usable() {
    let hub = hub_with(&[FILE, "tiny-Q8_0.gguf"]);
    let old = hub.source(":Q8_0").fetch().unwrap();
    hub.state().commit += 1;
    assert!(fetches_intact(&hub));
    assert_eq!(hub.downloads().len(), 1);

    let changed = Synthetic::llama().seed(2).gguf().bytes();
    hub.state().commit += 1;
    hub.state().files.insert(FILE.to_owned(), changed.clone());
    let new = hub.source("").fetch().unwrap();
    assert!(fs::read(&new).unwrap() == changed);
    assert_eq!(hub.source("").offline(true).fetch().unwrap(), new);
    assert_eq!(hub.source(":Q8_0").offline(true).fetch().unwrap(), old);
}

#[test]
fn the_token_goes_to_the_hub_and_nowhere_else() {
    let hub = hub();
    hub.state().token = Some("hf_secret");
    hub.state().redirects = true;
    assert_refused(hub.source("").fetch(), "HF_TOKEN");

    hub.state().requests.clear();
    hub.state().faults.push_back(Fault::CutAfter(1000));
    let source = hub.source("").hub_token("hf_secret");
    assert!(!format!("{source:?}").contains("secret"));
    source.fetch().unwrap();
    assert_eq!(offsets(&hub), [0, 0, 1000, 1000]);
    for request in &hub.state().requests {
        assert_eq!(
            request.headers.contains_key("authorization"),
            request.headers["host"].starts_with("127.")
        );
    }
    assert_refused(
        source.hub_token("a\r\nX-Other: b").fetch(),
        "control character",
    );
}

#[test]
fn a_listed_path_cannot_leave_the_cache() {
    let hub = hub_with(&["../../../../outside.gguf", "a\\..\\b.gguf", "C:drive.gguf"]);
    assert_refused(hub.source("").fetch(), "no complete GGUF");
}

#[test]
fn safetensors_are_downloaded_without_the_rest_and_imported_once() {
    let mut hf_model = HfModel::named("qwen2").unwrap();
    let needed = hf_model.files.len();
    hf_model.files.extend(
        ["pytorch_model.bin", "onnx/model.safetensors"].map(|name| (name.to_owned(), vec![1])),
    );
    let hub = Hub::serving(hf_model.files);
    let path = hub.source("").fetch().unwrap();
    assert_eq!(ModelInfo::read(&path).unwrap().name(), Some("repo"));
    assert_eq!(hub.source(":f16").offline(true).fetch().unwrap(), path);
    assert_eq!(hub.downloads().len(), needed);
}

#[test]
fn what_cannot_be_imported_is_refused_before_its_weights_are_downloaded() {
    let mut hf_model = HfModel::named("llama3").unwrap();
    hf_model.edit("config.json", json!({ "model_type": "gemma3" }));
    let hub = Hub::serving(hf_model.files);
    assert_refused(hub.source("").fetch(), "the architecture \"gemma3\"");
    assert_refused(hub.source(":Q9").fetch(), "cannot be imported as \"Q9\"");
    assert_eq!(hub.downloads(), [("config.json".to_owned(), 0)]);
}
