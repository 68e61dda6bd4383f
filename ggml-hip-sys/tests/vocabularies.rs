//! Our tokenizing gives the tokens that llama.cpp's own tests expect, with its real vocabularies.

#![allow(unsafe_code)]

use std::ffi::CString;
use std::fs;
use std::path::Path;

use ggml_hip_build::env::Env;
use ggml_hip_build::{tree, upstream};

const SEPARATOR: &str = "\n__ggml_vocab_test__\n";

fn tokenize(vocabulary: &Path, texts: &[&str]) -> Vec<Vec<i32>> {
    let llama = ggml_hip_sys::runtime().unwrap().llama();
    let path = CString::new(vocabulary.to_str().unwrap()).unwrap();
    // SAFETY: the model is checked and outlives its uses, and each buffer has the length given with it.
    unsafe {
        let mut params = llama.llama_model_default_params();
        params.vocab_only = true;
        let model = llama.llama_model_load_from_file(path.as_ptr(), params);
        assert!(!model.is_null(), "{vocabulary:?}");
        let vocab = llama.llama_model_get_vocab(model);
        let all = Vec::from_iter(texts.iter().map(|text| {
            let mut tokens = vec![0; text.len() + 8];
            let (length, room) = (text.len() as i32, tokens.len() as i32);
            let (text, into) = (text.as_ptr().cast(), tokens.as_mut_ptr());
            let count = llama.llama_tokenize(vocab, text, length, into, room, false, false);
            tokens.truncate(count.try_into().unwrap());
            tokens
        }));
        llama.llama_model_free(model);
        all
    }
}

#[test]
fn every_case_of_upstreams_has_its_tokens() {
    let folder = upstream::whole(&Env::current()).unwrap().join("models");
    let mut cases = 0;
    for name in tree::list(&folder).unwrap() {
        let Some(vocabulary) = name.strip_suffix(".inp") else {
            continue;
        };
        let read = |end| fs::read_to_string(folder.join(format!("{vocabulary}.{end}"))).unwrap();
        let (texts, lines) = (read("inp"), read("out"));
        let texts = Vec::from_iter(texts.split_terminator(SEPARATOR));
        assert_eq!(texts.len(), lines.lines().count(), "{vocabulary}");
        let found = tokenize(&folder.join(vocabulary), &texts);
        for ((text, line), found) in texts.iter().zip(lines.lines()).zip(found) {
            let expected = line.split_whitespace().map(|id| id.parse().unwrap());
            assert_eq!(
                found,
                Vec::<i32>::from_iter(expected),
                "{vocabulary}: {text:?}"
            );
            cases += 1;
        }
    }
    assert!(cases >= 693, "{cases}");
}
