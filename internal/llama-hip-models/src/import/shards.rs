//! Finds each tensor in `model.safetensors` or the shards that its index lists.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use safetensors::Dtype;
use safetensors::tensor::Metadata;
use serde::Deserialize;

use super::folder::{Folder, MAX_TEXT_BYTES};
use crate::SourceError;

const SINGLE_FILE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

#[derive(Deserialize)]
struct Index {
    weight_map: BTreeMap<String, String>,
}

#[derive(Clone)]
pub(super) struct Stored {
    pub file: PathBuf,
    pub offset: u64,
    pub dtype: Dtype,
    /// Outermost dimension first.
    pub shape: Vec<u64>,
}

pub(super) struct Shards {
    pub folder: PathBuf,
    /// By name, without the prefix that a model with a head gives its body.
    pub tensors: BTreeMap<String, Stored>,
}

impl Shards {
    pub fn open(folder: Folder<'_>) -> Result<Self, SourceError> {
        let mut shards = Self {
            folder: folder.0.into(),
            tensors: BTreeMap::new(),
        };
        for file in files(folder)? {
            shards.add(&folder.inside(&file, INDEX)?)?;
        }
        Ok(shards)
    }

    fn add(&mut self, path: &Path) -> Result<(), SourceError> {
        let (data_start, table) = read_table(path)?;
        for (name, info) in table.tensors() {
            let stored = Stored {
                file: path.into(),
                offset: data_start + info.data_offsets.0 as u64,
                dtype: info.dtype,
                shape: info.shape.iter().map(|&extent| extent as u64).collect(),
            };
            if self.tensors.insert(plain_name(&name), stored).is_some() {
                return Err(SourceError::damaged(
                    path,
                    format!("the tensor {name:?} occurs twice"),
                ));
            }
        }
        Ok(())
    }
}

/// False if any file of the weights has been deleted.
pub(super) fn are_present(folder: Folder<'_>) -> bool {
    match files(folder) {
        Ok(files) => files.iter().all(|file| folder.path(file).exists()),
        Err(_) => folder.path(INDEX).exists(),
    }
}

fn files(folder: Folder<'_>) -> Result<BTreeSet<String>, SourceError> {
    if folder.path(SINGLE_FILE).exists() {
        Ok(BTreeSet::from([SINGLE_FILE.to_owned()]))
    } else if let Some(Index { weight_map }) = folder.optional_json(INDEX)? {
        Ok(weight_map.into_values().collect())
    } else {
        let folder = folder.0.display();
        Err(SourceError::unsupported(format!(
            "importing {folder}, which has no {SINGLE_FILE} or {INDEX},"
        )))
    }
}

/// Where the data starts, and the table, whose offsets the `safetensors` crate has checked.
fn read_table(path: &Path) -> Result<(u64, Metadata), SourceError> {
    let cannot_read = SourceError::io("read", path);
    let size = path.metadata().map_err(&cannot_read)?.len();
    let mut length = [0; 8];
    if size < 8 {
        return Err(SourceError::damaged(
            path,
            format!("it is truncated to {size} bytes"),
        ));
    }
    let mut file = File::open(path).map_err(&cannot_read)?;
    file.read_exact(&mut length).map_err(&cannot_read)?;
    if &length == b"version " {
        return Err(SourceError::damaged(
            path,
            "it is a Git LFS pointer, which `git lfs pull` replaces",
        ));
    }
    let length = u64::from_le_bytes(length);
    if length > MAX_TEXT_BYTES.min(size - 8) {
        return Err(SourceError::damaged(
            path,
            format!("it has {size} bytes, and claims a table of {length}"),
        ));
    }
    let mut json = vec![0; length as usize];
    file.read_exact(&mut json).map_err(&cannot_read)?;
    let table: Metadata =
        serde_json::from_slice(&json).map_err(|error| SourceError::damaged(path, error))?;
    let needed = (8 + length).saturating_add(table.data_len() as u64);
    if size != needed {
        return Err(SourceError::damaged(
            path,
            format!("it has {size} bytes, and its table says {needed}"),
        ));
    }
    Ok((8 + length, table))
}

/// The first BERTs kept TensorFlow's names for their norms' parameters.
fn plain_name(name: &str) -> String {
    let bodies = ["model.text_model.", "model.", "bert.", "roberta."];
    let name = (bodies.iter().find_map(|body| name.strip_prefix(body))).unwrap_or(name);
    name.replace("LayerNorm.gamma", "LayerNorm.weight")
        .replace("LayerNorm.beta", "LayerNorm.bias")
}
