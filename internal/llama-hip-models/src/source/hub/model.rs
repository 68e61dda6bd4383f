//! Which of a repository's files make up the model that was asked for.

use crate::SourceError;
use crate::source::choice::{Gguf, Ggufs, plainest};
use crate::source::hub_name::HubName;

pub(super) const CONFIG: &str = "config.json";
const SHARD_INDEX: &str = "model.safetensors.index.json";
const SETTINGS: [&str; 14] = [
    "tokenizer.json",
    "tokenizer_config.json",
    "generation_config.json",
    "chat_template.jinja",
    "modules.json",
    "sentence_bert_config.json",
    "adapter_config.json",
    "additional_chat_templates/default.jinja",
    "additional_chat_templates/tool_use.jinja",
    "processor_config.json",
    "special_tokens_map.json",
    "chat_template.json",
    "config_sentence_transformers.json",
    "preprocessor_config.json",
];
/// Without a quantisation, the first of these that the repository has.
const PREFERRED: [&str; 9] = [
    "Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0", "F16", "BF16", "F32",
];

pub(super) enum Model<'a> {
    /// The parts in order; never empty.
    Gguf(Vec<&'a str>),
    Safetensors {
        /// The configuration comes first.
        settings: Vec<&'a str>,
        weights: Vec<&'a str>,
    },
}

impl<'a> Model<'a> {
    pub fn choose(name: &HubName, files: &[&'a str]) -> Result<Self, SourceError> {
        let ggufs = Ggufs::among(files);
        let matches = matches(name, &ggufs);
        if matches.is_empty() {
            if let Some(model) = Self::safetensors(files).filter(|_| name.file.is_none()) {
                return Ok(model);
            }
            if ggufs.is_empty() {
                let repository = name.repository.clone();
                return Err(match &name.file {
                    Some(file) => SourceError::NoFile {
                        repository,
                        file: file.clone(),
                    },
                    None => SourceError::NoModel { repository },
                });
            }
        }
        let wanted = name.file.as_deref().or(name.quantization.as_deref());
        (ggufs.only(matches, &name.repository, wanted)).map(Self::Gguf)
    }

    pub fn is_ambiguous(name: &HubName, files: &[&'a str]) -> bool {
        matches(name, &Ggufs::among(files)).len() > 1
    }

    pub fn files(&self) -> Vec<&'a str> {
        match self {
            Self::Gguf(parts) => parts.clone(),
            Self::Safetensors { settings, weights } => [&settings[..], weights].concat(),
        }
    }

    pub fn has_weights(files: &[&str]) -> bool {
        files.iter().any(|file| is_shard(file))
    }

    /// Those of `files` that an import reads.
    #[cfg(feature = "import")]
    pub fn inputs(files: &[&'a str]) -> impl Iterator<Item = &'a str> {
        (files.iter().copied()).filter(|file| {
            [CONFIG, SHARD_INDEX].contains(file) || is_shard(file) || is_setting(file)
        })
    }

    fn safetensors(files: &[&'a str]) -> Option<Self> {
        let weights: Vec<_> = if files.contains(&"model.safetensors") {
            vec!["model.safetensors"]
        } else {
            let is_weights = |file: &&str| *file == SHARD_INDEX || is_shard(file);
            files.iter().copied().filter(is_weights).collect()
        };
        let others = files.iter().copied().filter(|file| is_setting(file));
        let settings = [CONFIG].into_iter().chain(others).collect();
        (files.contains(&CONFIG) && Self::has_weights(&weights))
            .then_some(Self::Safetensors { settings, weights })
    }
}

fn is_shard(file: &str) -> bool {
    file.starts_with("model") && file.ends_with(".safetensors") && !file.contains('/')
}

fn is_setting(file: &str) -> bool {
    SETTINGS.contains(&file) || file.ends_with("_Pooling/config.json")
}

fn matches<'g, 'a>(name: &HubName, ggufs: &'g Ggufs<'a>) -> Vec<&'g Gguf<'a>> {
    match (&name.file, &name.quantization) {
        (Some(file), _) => ggufs.with_file(file),
        (_, Some(label)) => plainest(ggufs.labelled(label)),
        _ => preferred(ggufs.models()),
    }
}

fn preferred<'g, 'a>(mut models: Vec<&'g Gguf<'a>>) -> Vec<&'g Gguf<'a>> {
    let is_offered = |label: &&str| models.iter().any(|model| model.has_label(label));
    if let Some(label) = PREFERRED.into_iter().find(is_offered) {
        models.retain(|model| model.has_label(label));
        return plainest(models);
    }
    models
}
