//! Which file a name means, on the hub and in a folder.

use std::fs;
use std::path::{Path, PathBuf};

use llama_hip::{Source, SourceError};
use tests::{HfModel, Synthetic};

use crate::assert_refused;
use crate::hub::{FILE, GGUF, hub, hub_with};
use crate::hub_server::Hub;

#[test]
fn a_draft_head_or_a_matrix_is_not_the_model() {
    for (model, beside) in [
        ("m-Q4_K_M.gguf", "mtp-m-Q4_K_M.gguf"),
        ("m-UD-Q4_K_XL.gguf", "mtp-m-Q8_0.gguf"),
        ("m-UD-Q4_K_XL.gguf", "MTP/m-Q8_0.gguf"),
        ("m-UD-Q4_K_XL.gguf", "m-Q8_0-MTP.gguf"),
        ("m-Q8_0.gguf", "dflash-m-Q4_K_M.gguf"),
        ("m-Q8_0.gguf", "m-eagle3-Q8_0.gguf"),
        ("m-Q8_0.gguf", "DSpark-m-Q8_0.gguf"),
        ("m-Q8_0.gguf", "m-draft-Q4_0.gguf"),
        ("m-IQ2_M.gguf", "m-imatrix.gguf"),
        ("m-imatrix-IQ2_M.gguf", "m.mmproj-F16.gguf"),
        ("m-MTP-Q8_0.gguf", "mtp-m-Q4_K_M.gguf"),
        ("m-mtp-Q8_0.gguf", "imatrix.gguf"),
    ] {
        let hub = hub_with(&[model, beside]);
        let path = hub.source("").fetch().unwrap();
        assert!(path.ends_with(model), "beside {beside}: {}", path.display());
        assert_eq!(hub.source("").offline(true).fetch().unwrap(), path);
    }
}

#[test]
fn a_multi_token_head_comes_with_its_model() {
    let hub = hub_with(&[
        "m-Q6_K.gguf",
        "mtp-m-BF16.gguf",
        "mtp-m-Q8_0.gguf",
        "dflash-m-Q8_0.gguf",
    ]);
    let model = hub.source("").fetch().unwrap();
    let files = fs::read_dir(model.parent().unwrap()).unwrap();
    let mut names = Vec::from_iter(files.map(|file| file.unwrap().file_name()));
    names.sort();
    assert_eq!(names, ["m-Q6_K.gguf", "mtp-m-Q8_0.gguf"]);
}

#[test]
fn a_download_of_several_files_has_one_total_and_is_listed_in_its_own_folder() {
    let files = [
        ("m-Q6_K.gguf", GGUF.clone()),
        ("mtp-m-Q8_0.gguf", vec![7; 1000]),
    ];
    let (hub, mut seen) = (Hub::serving(files), Vec::new());
    let fetched = hub.source("").fetch_with_progress(|progress| {
        seen.extend(progress.overall);
        assert_eq!(serde_json::json!(progress)["done"], progress.done);
        std::ops::ControlFlow::Continue(())
    });
    let sizes = fs::read_dir(fetched.unwrap().parent().unwrap()).unwrap();
    let total: u64 = sizes
        .map(|file| fs::metadata(file.unwrap().path()).unwrap().len())
        .sum();
    assert!(seen.is_sorted() && seen.iter().all(|&(_, all)| all == total));
    assert_eq!(seen.last(), Some(&(total, total)));

    let installed = hub.source("").installed().unwrap();
    assert!(
        installed
            .iter()
            .any(|model| model.name().contains("owner/repo"))
    );
}

#[test]
fn a_draft_head_is_taken_for_the_model_only_when_it_is_named() {
    let hub = hub_with(&["m-UD-Q4_K_XL.gguf", "mtp-m-Q8_0.gguf"]);
    assert_refused(hub.source(":Q8_0").fetch(), "has no Q8_0 file");
    for suffix in [":mtp", ":mtp-m-Q8_0.gguf", "/mtp-m-Q8_0.gguf"] {
        assert!(
            hub.source(suffix)
                .fetch()
                .unwrap()
                .ends_with("mtp-m-Q8_0.gguf")
        );
    }
    assert_refused(hub.source("").offline(true).fetch(), "turned off");
}

#[test]
fn a_label_that_ends_a_longer_one_means_its_own_file() {
    for (label, plain, longer_label) in [
        (":Compact", "M-Compact.gguf", "I-Compact"),
        (":q4_k_m", "M-Q4_K_M.gguf", "UD-Q4_K_M"),
        ("", "M-Q4_K_M.gguf", "i1-Q4_K_M"),
    ] {
        let longer = format!("M-{longer_label}.gguf");
        let hub = hub_with(&[plain, &longer]);
        let path = hub.source(label).fetch().unwrap();
        assert!(path.ends_with(plain));
        let other = hub.source(&format!(":{longer_label}")).fetch().unwrap();
        assert!(other.ends_with(&longer));
        assert_eq!(hub.source(label).offline(true).fetch().unwrap(), path);
    }
}

#[test]
fn offline_a_label_is_sought_in_every_snapshot_and_a_tie_is_named() {
    let hub = hub_with(&[
        "M-Compact.gguf",
        "M-I-Compact.gguf",
        "a-Q8_0.gguf",
        "b-Q8_0.gguf",
    ]);
    let path = hub.source(":Compact").fetch().unwrap();
    hub.change("README.md", b"news".into());
    for name in [":I-Compact", "/a-Q8_0.gguf", "/b-Q8_0.gguf"] {
        hub.source(name).fetch().unwrap();
    }
    assert_eq!(hub.source(":Compact").offline(true).fetch().unwrap(), path);
    assert_refused(hub.source(":Q8_0").offline(true).fetch(), "several files");
}

#[test]
fn a_named_file_is_that_file_and_no_other() {
    let hub = hub_with(&["big-m.gguf", "m.gguf", "sub/a #1.gguf", "x-other.gguf"]);
    for (suffix, file) in [
        ("/m.gguf", "m.gguf"),
        ("/BIG-M.GGUF", "big-m.gguf"),
        ("@main/sub/a #1.gguf", "sub/a #1.gguf"),
    ] {
        assert!(hub.source(suffix).fetch().unwrap().ends_with(file));
    }
    assert_refused(hub.source("/other.gguf").fetch(), "has no other.gguf file");
    let hub = Hub::serving(HfModel::named("qwen3").unwrap().files);
    assert_refused(hub.source("/m.gguf").fetch(), "has no m.gguf file");
}

#[test]
fn each_revision_has_its_own_reference_and_files() {
    let hub = hub();
    let main = hub.source("").fetch().unwrap();
    let changed = Synthetic::llama().seed(2).gguf().bytes();
    hub.state().files.insert(FILE.to_owned(), changed.clone());
    hub.state().commit = 7;
    hub.state().revision = Some("refs%2Fpr%2F3");
    let commit = format!("{:040x}", 7);

    assert_refused(hub.source("@refs/pr/3").offline(true).fetch(), "turned off");
    let proposed = hub.source("@refs/pr/3").fetch().unwrap();
    assert!(fs::read(&proposed).unwrap() == changed);
    let reference = fs::read_to_string(hub.folder().join("refs/refs/pr/3"));
    assert_eq!(reference.unwrap(), commit);
    for suffix in ["@refs/pr/3:Q4_K_M".to_owned(), format!("@{commit}")] {
        assert_eq!(hub.source(&suffix).offline(true).fetch().unwrap(), proposed);
        assert_eq!(hub.source(&suffix).fetch().unwrap(), proposed);
    }
    assert!(!hub.folder().join("refs").join(commit).exists());
    assert_refused(hub.source("@a/b").fetch(), "no branch, tag or commit a/b");

    assert_eq!(hub.source("").offline(true).fetch().unwrap(), main);
    fs::remove_file(main).unwrap();
    assert_refused(hub.source("").offline(true).fetch(), "turned off");
}

fn in_folder(folder: &Path, suffix: &str) -> Result<PathBuf, SourceError> {
    Source::parse(format!("{}{suffix}", folder.display()))?
        .import_cache(folder.join("imports"))
        .fetch()
}

#[test]
fn a_folder_stands_for_its_only_model() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path();
    let parts = (Synthetic::llama().gguf().write_split(folder, "m-Q8_0", 2)).unwrap();
    for beside in ["mmproj-F16.gguf", "mtp-m.gguf", "._m.gguf", "config.json"] {
        fs::write(folder.join(beside), "{}").unwrap();
        assert_eq!(in_folder(folder, "").unwrap(), parts[0]);
    }

    fs::write(folder.join(FILE), &*GGUF).unwrap();
    assert_refused(in_folder(folder, ""), "has several files");
    assert_eq!(in_folder(folder, ":q4_k_m").unwrap(), folder.join(FILE));

    HfModel::named("qwen3").unwrap().write(folder).unwrap();
    assert!(
        in_folder(folder, "")
            .unwrap()
            .starts_with(folder.join("imports"))
    );
}
