//! What is already on the disk when the hub, the disk or a cached file fails.

use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use llama_hip::Source;
use serde_json::json;
use tests::{HfModel, Synthetic};

use crate::assert_refused;
use crate::hub::{FILE, GGUF, hub};
use crate::hub_server::{Fault, Hub};
use crate::import::{Saved, hf_model};

/// Fails if anything is downloaded or imported.
pub fn found(source: Source) -> PathBuf {
    let fetched = source.fetch_with_progress(|progress| match progress.total {
        0 => ControlFlow::Continue(()),
        _ => panic!("{progress:?}"),
    });
    fetched.unwrap()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|it| it.unwrap().path())
}

pub fn snapshot(hub: &Hub) -> PathBuf {
    entries(&hub.folder().join("snapshots")).next().unwrap()
}

/// Deletes the files with this in their names, and what they link to.
pub fn delete(folder: &Path, part: &str) {
    for file in entries(folder).filter(|file| file.to_string_lossy().contains(part)) {
        fs::remove_file(file.canonicalize().unwrap()).unwrap();
    }
}

fn zero_header(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    bytes[..64].fill(0);
    fs::write(path, bytes).unwrap();
}

/// The same model with other weights.
fn retrained() -> HfModel {
    let mut hf_model = hf_model("qwen3");
    let weights = hf_model.files.get_mut("model.safetensors").unwrap();
    *weights.last_chunk_mut().unwrap() = 0.5f32.to_le_bytes();
    hf_model
}

#[test]
fn a_new_revision_that_cannot_be_had_leaves_the_cached_one() {
    let hub = hub();
    let path = hub.source("").fetch().unwrap();
    hub.change(FILE, Synthetic::llama().seed(2).gguf().bytes());
    hub.state().faults.extend([Fault::Status(503); 3]);
    assert_eq!(hub.source("").fetch().unwrap(), path);
    hub.state().faults.push_back(Fault::FlipLastByte);
    assert_eq!(hub.source("").fetch().unwrap(), path);

    // Permissions would not stop root, and a file in a folder's place stops everyone.
    let locks = hub.home.path().join("hub").join(".locks");
    fs::remove_dir_all(&locks).unwrap();
    fs::write(&locks, "").unwrap();
    assert_eq!(hub.source("").fetch().unwrap(), path);
    fs::remove_file(locks).unwrap();
    assert_ne!(hub.source("").fetch().unwrap(), path);
}

#[test]
fn a_new_revision_that_cannot_be_imported_leaves_the_earlier_import() {
    let hub = Hub::serving(hf_model("qwen3").files);
    let path = hub.source("").fetch().unwrap();
    let weights = retrained().files.remove("model.safetensors").unwrap();
    hub.change("model.safetensors", weights);
    let new = hub.source("").fetch().unwrap();
    assert_ne!(new, path);

    fs::remove_file(&new).unwrap();
    fs::create_dir(new.with_extension("").with_extension("converting")).unwrap();
    assert_eq!(hub.source("").fetch().unwrap(), path);
    assert_eq!(hub.source("").offline(true).fetch().unwrap(), path);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_named_while_importing_and_quantising() {
    let saved = Saved::new(&hf_model("qwen3"));
    let stem = saved.source("").fetch().unwrap().with_extension("");
    for step in ["converting", "quantizing"] {
        std::os::unix::fs::symlink("/dev/full", stem.with_extension(step)).unwrap();
        assert_refused(saved.source(":Q8_0").fetch(), "fix: free some space");
    }
    saved.source(":Q8_0").fetch().unwrap();
}

#[test]
fn an_import_outlives_its_download() {
    let hub = Hub::serving(hf_model("qwen3").files);
    let path = hub.source("").fetch().unwrap();
    let check = || {
        assert_eq!(found(hub.source("").offline(true)), path);
        assert_eq!(found(hub.source("")), path);
    };
    delete(&snapshot(&hub), "safetensors");
    check();
    fs::remove_dir_all(hub.folder()).unwrap();
    check();
    hub.change("README.md", b"news".into());
    check();

    let weights = retrained().files.remove("model.safetensors").unwrap();
    hub.change("model.safetensors", weights);
    assert_ne!(hub.source("").fetch().unwrap(), path);
}

#[test]
fn an_import_outlives_the_weights_in_its_folder() {
    let mut hf_model = hf_model("qwen2");
    let saved = Saved::new(&hf_model);
    let path = saved.source("").fetch().unwrap();
    for part in ["00002-of", "safetensors"] {
        delete(&saved.folder(), part);
        assert_eq!(found(saved.source("")), path);
    }
    assert_refused(saved.source(":BF16").fetch(), "has no model.safetensors");
    hf_model.edit("config.json", json!({ "max_position_embeddings": 64 }));
    let config = &hf_model.files["config.json"];
    fs::write(saved.folder().join("config.json"), config).unwrap();
    assert_refused(saved.source("").fetch(), "has no model.safetensors");
}

#[test]
fn an_import_with_no_recorded_origin_is_found_too() {
    for suffix in ["", ":Q8_0"] {
        let hub = Hub::serving(hf_model("qwen3").files);
        let path = hub.source(suffix).fetch().unwrap();
        let forget = || fs::remove_dir_all(hub.home.path().join("models/origins")).unwrap();
        forget();
        assert_eq!(found(hub.source(suffix)), path);
        forget();
        delete(&snapshot(&hub), "safetensors");
        assert_eq!(found(hub.source(suffix).offline(true)), path);
        assert_eq!(found(hub.source(suffix)), path);
    }
}

#[test]
fn offline_an_embedder_whose_pooling_was_never_downloaded_is_not_guessed_at() {
    let hub = Hub::serving(hf_model("bert").files);
    hub.source("").fetch().unwrap();
    fs::remove_dir_all(hub.home.path().join("models")).unwrap();
    fs::remove_file(snapshot(&hub).join("modules.json")).unwrap();
    assert_refused(hub.source("").offline(true).fetch(), "how the model pools");

    let commit = snapshot(&hub).file_name().unwrap().to_owned();
    let absent = hub.folder().join(".no_exist").join(commit);
    fs::create_dir_all(&absent).unwrap();
    fs::write(absent.join("modules.json"), "").unwrap();
    hub.source("").offline(true).fetch().unwrap();
}

#[test]
fn the_import_of_a_namesake_is_not_taken() {
    let cache = tempfile::tempdir().unwrap();
    let source = |saved: &Saved| saved.source("").import_cache(cache.path());
    let mut shorter = hf_model("qwen3");
    shorter.edit("config.json", json!({ "max_position_embeddings": 64 }));
    let [first, second, third] =
        [hf_model("qwen3"), retrained(), shorter].map(|it| Saved::new(&it));
    let forget = || fs::remove_dir_all(cache.path().join("origins")).unwrap();
    let assert_unknown = |saved| assert_refused(source(saved).fetch(), "has no model.safetensors");

    let path = source(&first).fetch().unwrap();
    delete(&second.folder(), "safetensors");
    delete(&third.folder(), "safetensors");
    assert_unknown(&second);
    forget();
    assert_unknown(&third);

    let older = fs::File::options().write(true).open(path).unwrap();
    (older.set_modified(SystemTime::now() - Duration::from_secs(3600))).unwrap();
    assert_unknown(&second);
}

#[test]
fn a_cached_file_with_a_zeroed_header_is_fetched_again() {
    let hub = hub();
    zero_header(&hub.source("").fetch().unwrap());
    assert_refused(hub.source("").offline(true).fetch(), "not a GGUF file");
    assert!(fs::read(hub.source("").fetch().unwrap()).unwrap() == *GGUF);

    for file in ["model.safetensors", "config.json"] {
        let hub = Hub::serving(hf_model("qwen3").files);
        fs::remove_file(hub.source("").fetch().unwrap()).unwrap();
        zero_header(&snapshot(&hub).join(file));
        hub.state().requests.clear();
        hub.source("").fetch().unwrap();
        assert_eq!(hub.downloads(), [(file.to_owned(), 0)]);
    }
}

#[test]
fn a_file_that_is_faulty_on_the_hub_is_downloaded_once() {
    let hub = Hub::serving([(FILE, vec![0; 100])]);
    for _ in 0..2 {
        assert_refused(hub.source("").fetch(), "not a GGUF file");
    }
    assert_eq!(hub.downloads().len(), 1);
}

#[test]
fn a_refused_resume_starts_the_file_again() {
    let hub = hub();
    (hub.state().faults).extend([Fault::CutAfter(1000), Fault::Status(416)]);
    assert!(fs::read(hub.source("").fetch().unwrap()).unwrap() == *GGUF);
    let offsets: Vec<_> = hub.downloads().iter().map(|it| it.1).collect();
    assert_eq!(offsets, [0, 1000, 0]);
}

#[test]
fn a_tokenizer_or_module_that_cannot_be_imported_costs_no_weights() {
    let edited = |name, file, change| {
        let mut hf_model = hf_model(name);
        hf_model.edit(file, change);
        hf_model
    };
    let words = json!({ "model": { "type": "WordLevel", "vocab": {"a": 0} } });
    let dense = json!([{ "path": "2_Dense", "type": "models.Dense" }]);
    let mut absent = hf_model("qwen2");
    absent.files.remove("tokenizer.json");
    for (hf_model, cause) in [
        (
            edited("qwen3", "tokenizer.json", words),
            "\"WordLevel\" tokenizer",
        ),
        (edited("bert", "modules.json", dense), "Dense"),
        (absent, "has no tokenizer.json"),
    ] {
        let hub = Hub::serving(hf_model.files);
        assert_refused(hub.source("").fetch(), cause);
        let downloads = hub.downloads();
        assert!(
            !downloads
                .iter()
                .any(|(file, _)| file.contains("safetensors")),
            "{downloads:?}"
        );
    }
}
