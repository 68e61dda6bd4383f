//! Removing downloads and imports, and what comes along with a model.

use llama_hip::{MetadataValue, ModelInfo};
use serde_json::json;
use tests::{Seeing, Synthetic};

use crate::assert_refused;
use crate::hub::GGUF;
use crate::hub_server::Hub;
use crate::import::{Saved, hf_model};

#[test]
fn a_projector_comes_along_and_stays_while_another_model_needs_it() {
    let projector = Seeing::at_once(Synthetic::llama()).projector.bytes();
    let other = Synthetic::llama().seed(2).gguf().bytes();
    let hub = Hub::serving([
        ("m-Q4_0.gguf", GGUF.clone()),
        ("m-Q8_0.gguf", other.clone()),
        ("mmproj-F16.gguf", projector.clone()),
    ]);
    for label in [":Q4_0", ":Q8_0"] {
        hub.source(label).fetch().unwrap();
        let found = hub.source(label).find().unwrap().projector.unwrap();
        assert_eq!(std::fs::read(found).unwrap(), projector);
    }
    for (label, freed) in [
        (":Q4_0", GGUF.len()),
        (":Q8_0", other.len() + projector.len()),
    ] {
        let removal = hub.source(label).removal(false).unwrap();
        assert_eq!(removal.bytes(), freed as u64);
        removal.run().unwrap();
        assert_refused(hub.source(label).find(), "owner/repo");
    }
    assert!(!hub.folder().exists());
}

#[test]
fn an_import_outlives_its_safetensors_which_stay_while_another_needs_them() {
    let hub = Hub::serving(hf_model("llama3").files);
    let [half, _] = ["", ":Q8_0"].map(|label| hub.source(label).fetch().unwrap());
    let blobs = hub.blobs().len();
    hub.source(":Q8_0").removal(false).unwrap().run().unwrap();
    assert_eq!(hub.blobs().len(), blobs);

    hub.source("").removal(true).unwrap().run().unwrap();
    assert_eq!(hub.blobs().len(), blobs - 1);
    let downloads = hub.downloads().len();
    assert_eq!(hub.source("").fetch().unwrap(), half);
    assert_eq!(hub.source("").find().unwrap().path, half);
    assert_eq!(hub.downloads().len(), downloads);

    hub.source("").removal(false).unwrap().run().unwrap();
    assert!(!half.exists() && !hub.folder().exists());
    assert_refused(hub.source("").removal(false), "not on this machine");
}

#[cfg(unix)]
#[test]
fn a_blob_that_repositories_share_goes_with_the_last_of_them() {
    use std::fs;
    use std::os::unix::fs::symlink;

    for is_needed in [true, false] {
        let hub = crate::hub::hub();
        let blob = hub.source("").fetch().unwrap().canonicalize().unwrap();
        // As huggingface_hub 2.8 stores it.
        let (cache, hash) = (hub.home.path().join("hub"), "ab".repeat(32));
        let shared = cache.join("blobs/ab").join(&hash);
        fs::create_dir_all(cache.join("blobs/ab")).unwrap();
        fs::write(cache.join("blobs/.huggingface-shared-blobs"), "1\n").unwrap();
        fs::write(shared.with_extension("refs"), "").unwrap();
        fs::rename(&blob, &shared).unwrap();
        let target = format!("../../blobs/ab/{hash}");
        symlink(&target, &blob).unwrap();
        assert_eq!(
            hub.source("").removal(false).unwrap().bytes(),
            GGUF.len() as u64
        );

        let planned = hub.source("").removal(false).unwrap();
        if is_needed {
            let other = cache.join("datasets--other--repo/blobs");
            fs::create_dir_all(&other).unwrap();
            symlink(&target, other.join("0123")).unwrap();
            assert_eq!(hub.source("").removal(false).unwrap().bytes(), 0);
        }
        planned.run().unwrap();
        assert!(!hub.folder().exists());
        assert_eq!(shared.exists(), is_needed);
        assert_eq!(shared.with_extension("refs").exists(), is_needed);
    }
}

#[test]
fn an_embedders_prompts_are_imported() {
    let mut hf_model = hf_model("bert");
    hf_model.edit(
        "config_sentence_transformers.json",
        json!({"prompts": {"query": "query: ", "passage": "passage: "}}),
    );
    let saved = Saved::new(&hf_model);
    let info = ModelInfo::read(saved.source("").fetch().unwrap()).unwrap();
    for prompt in ["query: ", "passage: "] {
        assert!(
            info.keys()
                .any(|key| info.get(key) == Some(MetadataValue::Text(prompt.into()))),
            "{prompt}"
        );
    }
}
