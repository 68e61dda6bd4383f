//! Which projector comes with a model.

use std::fs;

use llama_hip::Source;
use tests::{Seeing, Synthetic};

use crate::hub::{GGUF, hub_with};
use crate::load;

#[test]
fn a_model_in_a_folder_sees_through_the_projector_beside_it() {
    let (folder, seeing) = (
        tempfile::tempdir().unwrap(),
        Seeing::at_once(Synthetic::llama()),
    );
    let model = folder.path().join("模型-UD-Q4_K_XL.gguf");
    seeing.model.write(&model).unwrap();
    (seeing
        .projector
        .write(&folder.path().join("mmproj-F16.gguf")))
    .unwrap();
    assert!(load(folder.path()).sees_pictures());
    assert!(load(model).sees_pictures());
}

#[test]
fn a_projector_that_may_be_another_models_is_not_taken() {
    for (beside, expected) in [
        (
            "mmproj-F32.gguf mmproj-model-f16.gguf eye-2b-Q8_0.gguf",
            Some("mmproj-model-f16.gguf"),
        ),
        ("mmproj-F16.gguf text-only-7b-Q4_K_M.gguf", None),
        ("mmproj-other-f16.gguf", None),
        ("mmproj-eye-f16.gguf eye-7b-Q4_K_M.gguf", None),
        ("mmproj-eye-f16.gguf", Some("mmproj-eye-f16.gguf")),
        (
            "mmproj-F16.gguf Eye-2B.mmproj-Q8_0.gguf b.gguf mmproj-b.gguf",
            Some("Eye-2B.mmproj-Q8_0.gguf"),
        ),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let model = folder.path().join("eye-2b-Q4_K_M.gguf");
        fs::write(&model, &*GGUF).unwrap();
        for name in beside.split(' ') {
            fs::write(folder.path().join(name), "").unwrap();
        }
        let found = Source::parse(&model).unwrap().find().unwrap().projector;
        assert_eq!(
            found,
            expected.map(|name| folder.path().join(name)),
            "{beside}"
        );
    }
}

#[test]
fn each_model_in_a_repository_gets_its_own() {
    let hub = hub_with(&[
        "a-Q4_0.gguf",
        "b-Q8_0.gguf",
        "mmproj-a-F16.gguf",
        "mmproj-b-F16.gguf",
    ]);
    hub.source(":Q8_0").fetch().unwrap();
    let found = hub.source(":Q8_0").find().unwrap().projector.unwrap();
    assert!(found.ends_with("mmproj-b-F16.gguf"));
}
