//! Which of a repository's files make up the model that was asked for.

use std::collections::HashSet;

use crate::SourceError;

pub(super) const CONFIG: &str = "config.json";
const TOKENIZER: &str = "tokenizer.json";
const SHARD_INDEX: &str = "model.safetensors.index.json";
const OPTIONAL_SETTINGS: [&str; 5] = [
    "tokenizer_config.json",
    "generation_config.json",
    "chat_template.jinja",
    "modules.json",
    "sentence_bert_config.json",
];
/// Without a quantisation, the first of these that the repository has.
const PREFERRED: [&str; 9] = [
    "Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0", "F16", "BF16", "F32",
];

#[derive(Debug, PartialEq)]
pub(super) enum Choice<'a> {
    /// The parts in order; never empty.
    Gguf(Vec<&'a str>),
    /// The configuration first and the weights last.
    Safetensors(Vec<&'a str>),
}

impl<'a> Choice<'a> {
    pub fn files(&self) -> &[&'a str] {
        let (Self::Gguf(files) | Self::Safetensors(files)) = self;
        files
    }
}

pub(super) fn choose<'a>(
    repository: &str,
    files: &[&'a str],
    quantization: Option<&str>,
) -> Result<Choice<'a>, SourceError> {
    let present: HashSet<&str> = files.iter().copied().collect();
    let models: Vec<_> = files
        .iter()
        .filter_map(|file| gguf_parts(file, &present))
        .collect();
    let labelled = |label: &str| -> Vec<_> {
        models
            .iter()
            .filter(|parts| has_label(parts[0], label))
            .collect()
    };
    let matches = match quantization {
        Some(path) if present.contains(path) => {
            models.iter().filter(|parts| parts[0] == path).collect()
        }
        Some(label) => labelled(label),
        None => (PREFERRED
            .into_iter()
            .map(labelled)
            .find(|found| !found.is_empty()))
        .unwrap_or(models.iter().collect()),
    };
    let (problem, choices) = match (&matches[..], safetensors(files)) {
        ([parts], _) => return Ok(Choice::Gguf(parts.to_vec())),
        ([], Some(files)) => return Ok(Choice::Safetensors(files)),
        _ if models.is_empty() => {
            return Err(SourceError::NoModel {
                repository: repository.to_owned(),
            });
        }
        ([], None) => (
            format!(
                "{repository} has no {} file",
                quantization.unwrap_or("GGUF")
            ),
            models.iter().collect(),
        ),
        _ => (format!("{repository} has several files that fit"), matches),
    };
    Err(SourceError::Quantization {
        problem,
        choices: choices.iter().map(|parts| parts[0].to_owned()).collect(),
    })
}

/// All files of the model that starts with `file`, if it is one and they are there.
fn gguf_parts<'a>(file: &'a str, present: &HashSet<&'a str>) -> Option<Vec<&'a str>> {
    let name = file.rsplit('/').next()?.to_ascii_lowercase();
    if !name.ends_with(".gguf")
        || name.contains("mmproj")
        || name.starts_with("imatrix")
        || name.ends_with(".imatrix.gguf")
    {
        return None;
    }
    let Some((stem, index, count)) = split_name(file) else {
        return Some(vec![file]);
    };
    let part = |index| {
        present
            .get(&*format!("{stem}-{index:05}-of-{count:05}.gguf"))
            .copied()
    };
    (index == 1 && count > 0).then(|| (1..=count).map(part).collect())?
}

fn split_name(file: &str) -> Option<(&str, u16, u16)> {
    let (rest, count) = file.strip_suffix(".gguf")?.rsplit_once("-of-")?;
    let (stem, index) = rest.rsplit_once('-')?;
    Some((stem, index.parse().ok()?, count.parse().ok()?))
}

/// Whether the label stands whole in the path: `Q4_K` is not in `Q4_K_M`, nor `F16` in `BF16`.
fn has_label(path: &str, label: &str) -> bool {
    let [path, label] = [path, label].map(|text| text.to_ascii_uppercase().replace("FP16", "F16"));
    path.match_indices(&label).any(|(at, _)| {
        !path[..at].ends_with(char::is_alphanumeric)
            && !path[at + label.len()..]
                .starts_with(|next: char| next.is_alphanumeric() || next == '_')
    })
}

fn safetensors<'a>(files: &[&'a str]) -> Option<Vec<&'a str>> {
    let is_shard = |file: &str| {
        file.starts_with("model") && file.ends_with(".safetensors") && !file.contains('/')
    };
    let weights: Vec<_> = if files.contains(&"model.safetensors") {
        vec!["model.safetensors"]
    } else {
        files
            .iter()
            .copied()
            .filter(|&file| file == SHARD_INDEX || is_shard(file))
            .collect()
    };
    let is_setting = |file: &&str| {
        *file == TOKENIZER
            || OPTIONAL_SETTINGS.contains(file)
            || file.ends_with("_Pooling/config.json")
    };
    let is_model = files.contains(&CONFIG) && weights.iter().any(|file| is_shard(file));
    is_model.then(|| {
        [CONFIG]
            .into_iter()
            .chain(files.iter().copied().filter(is_setting))
            .chain(weights)
            .collect()
    })
}
