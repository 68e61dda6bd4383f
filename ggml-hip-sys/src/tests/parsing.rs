use std::fs;

use ggml_hip_layout::Os;
use ggml_hip_layout::binary::Binary;
use ggml_hip_layout::manifest::Manifest;
use ggml_hip_layout::os::stem;
use ggml_hip_layout::record::Record;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::fixtures::{Kernels, WindowsBuild, pe, temp_dir, write};

fn read(bytes: &[u8]) -> Result<Binary, String> {
    let temp = temp_dir();
    write(temp.path().join("file"), bytes);
    Binary::read(&temp.path().join("file")).map_err(|error| error.to_string())
}

fn real_library() -> Vec<u8> {
    fs::read(
        crate::runtime()
            .unwrap()
            .dir()
            .join(Os::HOST.file_name("ggml")),
    )
    .unwrap()
}

#[test]
fn a_real_librarys_imports_are_read() {
    assert!(
        read(&real_library())
            .unwrap()
            .imports
            .contains(&Os::HOST.file_name("ggml-base"))
    );
}

#[test]
fn library_names_lose_their_prefix_version_and_case() {
    for name in [
        "librocblas.so",
        "librocblas.so.4.4",
        "rocBLAS.DLL",
        "librocblas.dll",
    ] {
        assert_eq!(stem(name).as_deref(), Some("rocblas"), "{name}");
    }
    for name in [
        "rocblas",
        "rocblas.lib",
        "librocblas.dll.a",
        "rocblas.something",
    ] {
        assert_eq!(stem(name), None, "{name}");
    }
}

#[test]
fn a_manifest_survives_an_editor_and_new_fields_but_not_a_new_format() {
    let manifest = Manifest::new(
        "id".into(),
        WindowsBuild::new(&Kernels::FLAT).build,
        Vec::new(),
    );
    let json = serde_json::to_string_pretty(&manifest).unwrap();
    let saved = format!(
        "\u{feff}{}\r\n",
        json.replace('\n', "\r\n")
            .replacen('{', "{\"later\": 1,", 1)
    );
    assert_eq!(Manifest::parse(saved.as_bytes()), Ok(manifest));
    assert!(
        Manifest::parse(br#"{"format": 2}"#)
            .unwrap_err()
            .contains("format 2")
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn both_import_tables_are_read(names in prop::collection::vec("[a-z_0-9]{1,20}\\.dll", 0..8), split in 0..8usize) {
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let (imports, delayed) = names.split_at(split.min(names.len()));
        let binary = read(&pe(imports, delayed)).unwrap();
        prop_assert_eq!(binary.imports, imports);
        prop_assert_eq!(binary.delayed_imports, delayed);
    }

    #[test]
    fn a_library_that_is_cut_short_is_refused(percent in 0..50usize) {
        for bytes in [real_library(), pe(&["a.dll"], &[])] {
            prop_assert!(read(&bytes[..bytes.len() * percent / 100]).unwrap_err().contains("is damaged"));
        }
    }

    #[test]
    fn damaged_headers_are_read_or_refused(changes in prop::collection::vec((0..0x240usize, any::<u8>()), 1..20)) {
        for mut bytes in [real_library(), pe(&["a.dll"], &["b.dll"])] {
            changes.iter().for_each(|&(at, byte)| bytes[at] = byte);
            prop_assert!(read(&bytes).err().is_none_or(|error| error.contains("is damaged")));
        }
    }

    #[test]
    fn a_record_is_read_whatever_follows_it(dir in ".*", tail: Vec<u8>) {
        let text = Record { dir: dir.clone().into(), manifest: None }.encode().unwrap();
        prop_assert_eq!(Record::decode(&[text.as_bytes(), &tail].concat()).unwrap().dir.into_os_string(), dir.as_str());
    }
}
