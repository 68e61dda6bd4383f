//! `ModelInfo`, and the faults in a file's structure.

use std::fs;

use llama_hip::{GgufError, MetadataValue, ModelInfo};
use tests::{CHATML, Synthetic, WeightType};

use crate::assert_refused;
use crate::hub::GGUF;

fn read(bytes: &[u8]) -> Result<ModelInfo, GgufError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    ModelInfo::read(&file)
}

#[test]
fn a_real_model_is_described() {
    let info = ModelInfo::read(tests::smollm2()).unwrap();
    assert_eq!(
        (info.architecture(), info.name()),
        ("llama", Some("SmolLM2-135M-Instruct"))
    );
    assert_eq!(
        [
            info.context_length(),
            info.layer_count(),
            info.embedding_length()
        ],
        [8192, 30, 576].map(Some)
    );
    assert_eq!(
        (info.vocabulary_size(), info.parameter_count()),
        (49_152, 134_515_008)
    );
    let norm_values = 61 * 576;
    assert_eq!(
        info.weight_bytes(),
        2 * (info.parameter_count() + norm_values)
    );
}

#[test]
fn values_of_every_type_are_read() {
    let model = (Synthetic::llama()
        .set("a", 200u8)
        .set("b", -2i8)
        .set("c", -300i16)
        .set("d", u64::MAX))
    .set("e", i64::MIN)
    .set("f", 0.5f32)
    .set("g", 0.1f64)
    .set("h", true)
    .set("i", vec!["", "模型"])
    .set("j", vec![-1, 2]);
    let info = ModelInfo::read(model.file()).unwrap();
    let show = |key| match info.get(key).unwrap() {
        MetadataValue::List(list) => list
            .map(|item| item.to_string())
            .collect::<Vec<_>>()
            .join("|"),
        value => value.to_string(),
    };
    let shown: Vec<_> = info.keys().filter(|key| key.len() == 1).map(show).collect();
    let expected = [
        "200",
        "-2",
        "-300",
        "18446744073709551615",
        "-9223372036854775808",
        "0.5",
        "0.1",
        "true",
        "|模型",
        "-1|2",
    ];
    assert_eq!(shown, expected);
    assert_eq!(
        (info.get("absent"), info.chat_template()),
        (None, Some(CHATML))
    );
}

#[test]
fn the_size_of_each_weight_type_accounts_for_the_file() {
    for weights in [
        WeightType::F32,
        WeightType::Q4_0,
        WeightType::Q8_0,
        WeightType::Q4K,
    ] {
        let gguf = Synthetic::llama().width(256).weights(weights).gguf();
        let (bytes, header) = (
            gguf.bytes(),
            gguf.fields().last().unwrap().end.next_multiple_of(32),
        );
        assert_eq!(
            read(&bytes).unwrap().weight_bytes().next_multiple_of(32),
            (bytes.len() - header) as u64
        );
    }
}

#[test]
fn a_split_model_counts_all_its_parts_and_needs_them() {
    let folder = tempfile::tempdir().unwrap();
    let parts = Synthetic::llama()
        .gguf()
        .write_split(folder.path(), "m", 3)
        .unwrap();
    assert_eq!(
        ModelInfo::read(&parts[0]).unwrap().parameter_count(),
        read(&GGUF).unwrap().parameter_count()
    );
    assert_refused(ModelInfo::read(&parts[1]), "part 2 of a model split in 3");
    assert_refused(
        read(&fs::read(&parts[0]).unwrap()),
        "must end in -00001-of-00003.gguf",
    );
    fs::rename(&parts[1], &parts[2]).unwrap();
    assert_refused(
        ModelInfo::read(&parts[0]),
        "m-00002-of-00003.gguf, a part of a split model, is missing",
    );
}

#[test]
fn other_formats_are_recognised() {
    assert_refused(
        read(b"version https://git-lfs.github.com/spec/v1\n"),
        "Git LFS pointer",
    );
    assert_refused(read(b"<!DOCTYPE html>"), "web page");
    assert_refused(read(b"\x02\0\0\0\0\0\0\0{}"), "safetensors");
    assert_refused(read(b"tjgg\x03\0\0\0"), "GGML");
    assert_refused(read(b"GGUF\x01\0\0\0"), "version 1");
    assert_refused(read(b"GGUF\0\0\0\x03"), "little-endian");
}

#[test]
fn a_cut_anywhere_is_reported_as_truncation() {
    let fields = Synthetic::llama().gguf().fields();
    for end in fields
        .iter()
        .map(|field| field.end - 1)
        .chain([GGUF.len() - 1])
    {
        assert!(
            matches!(read(&GGUF[..end]), Err(GgufError::Truncated { .. })),
            "at {end}"
        );
    }
}

#[test]
fn counts_past_the_limits_are_refused_before_anything_is_allocated() {
    let fields = Synthetic::llama().gguf().fields();
    let with = |field: usize, value: u64| {
        let mut bytes = GGUF.clone();
        bytes[fields[field].start..][..8].copy_from_slice(&value.to_le_bytes());
        read(&bytes)
    };
    assert_refused(
        with(2, 1 << 40),
        "the number of tensors is 1099511627776, past the limit",
    );
    assert_refused(with(3, u64::MAX), "the number of metadata keys");
    assert_refused(with(4, 1 << 20), "the length of a name");
    assert_refused(with(7, u64::MAX), "the limit of 256 MiB");
}
