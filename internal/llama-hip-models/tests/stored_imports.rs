//! Imports that the releases wrote still open, without their safetensors and with no hub.
//!
//! `stored/` has each release's cache after it imported the synthetic `qwen2`: the first from a folder,
//! and the second from a hub. Each GGUF is cut off after its header, and gets today's tensors back here.

#![cfg(all(feature = "hub", feature = "import"))]

use std::ffi::OsStr;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use ggml_hip_layout::files::{hex, tree};
use llama_hip_models::{ModelInfo, Resolver};
use sha2::{Digest, Sha256};
use tests::HfModel;

/// Of all that followed the header, in both releases.
const TENSORS: (usize, &str) = (
    174_336,
    "304e7463cac5afb945cd9c8cc599415c53ca91fc0e7b995acc6ec358ba079d35",
);

fn fetch(name: impl AsRef<OsStr>, cache: &Path) -> PathBuf {
    let mut resolver = Resolver::parse(name.as_ref(), |_, _, _| {
        unreachable!("F16 is not quantised")
    })
    .unwrap();
    resolver.settings.import_cache = Some(cache.into());
    resolver.settings.hub_cache = Some(cache.join("empty hub"));
    resolver.settings.offline = Some(true);
    resolver.fetch(&mut |_| ControlFlow::Continue(())).unwrap()
}

fn tensors(gguf: &Path) -> Vec<u8> {
    let mut bytes = fs::read(gguf).unwrap();
    let tensors = bytes.split_off(bytes.len() - TENSORS.0);
    assert_eq!(hex(&Sha256::digest(&tensors)), TENSORS.1);
    tensors
}

#[test]
fn each_releases_import_is_found_and_keeps_its_tensors() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("tiny");
    HfModel::named("qwen2").unwrap().write(&folder).unwrap();
    let todays = fetch(&folder, &home.path().join("today"));
    for file in tree(&folder, Path::new("")) {
        if file.to.to_string_lossy().contains(".safetensors") {
            fs::remove_file(file.from).unwrap();
        }
    }

    for (release, name) in [
        ("first", folder.as_os_str()),
        ("second", "hf:test/tiny".as_ref()),
    ] {
        let stored = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/stored")
            .join(release);
        let (cache, mut import) = (home.path().join(release), PathBuf::new());
        for mut file in tree(&stored, &cache) {
            let mut bytes = fs::read(&file.from).unwrap();
            if file.to.extension() == Some("header".as_ref()) {
                file.to.set_extension("gguf");
                bytes.extend(tensors(&todays));
                import.clone_from(&file.to);
            }
            fs::create_dir_all(file.to.parent().unwrap()).unwrap();
            fs::write(&file.to, bytes).unwrap();
        }
        assert_eq!(fetch(name, &cache), import, "{release}");
        assert_eq!(tensors(&import), tensors(&todays));
        assert_eq!(ModelInfo::read(&import).unwrap().architecture(), "qwen2");
    }
}
