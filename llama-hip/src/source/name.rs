use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use ggml_hip_layout::variable::unquote;

use crate::SourceError;

const HUB_FORM: &str = "hf:OWNER/REPO[:QUANT], such as hf:Qwen/Qwen3-8B-GGUF:Q4_K_M";
const OLLAMA_FORM: &str = "ollama:NAME[:TAG], such as ollama:qwen3:8b";
const ANY_FORM: &str =
    "the path of a GGUF file or a safetensors folder, hf:OWNER/REPO[:QUANT] or ollama:NAME[:TAG]";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Name {
    Path {
        path: PathBuf,
        quantization: Option<String>,
    },
    Hub {
        repository: String,
        quantization: Option<String>,
    },
    Ollama(OllamaName),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct OllamaName {
    /// `[[HOST/]NAMESPACE/]MODEL`
    pub model: String,
    pub tag: String,
}

impl Name {
    pub fn parse(name: &OsStr) -> Result<Self, SourceError> {
        let Some(text) = name
            .to_str()
            .filter(|_| !Path::new(name).exists())
            .map(unquote)
        else {
            return Ok(Self::Path {
                path: name.into(),
                quantization: None,
            });
        };
        let invalid = |form| SourceError::InvalidName {
            name: text.to_owned(),
            form,
        };
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        let rest = rest.trim().trim_start_matches("//");
        match scheme.to_ascii_lowercase().as_str() {
            _ if text.is_empty() => Err(invalid(ANY_FORM)),
            "hf" => Self::hub(rest).ok_or_else(|| invalid(HUB_FORM)),
            "ollama" => Self::ollama(rest).ok_or_else(|| invalid(OLLAMA_FORM)),
            "http" | "https" => Err(invalid(HUB_FORM)),
            _ => Ok(Self::path(text)),
        }
    }

    fn path(text: &str) -> Self {
        match text.rsplit_once(':') {
            Some((folder, tag))
                if is_word(tag) && !Path::new(text).exists() && Path::new(folder).is_dir() =>
            {
                Self::Path {
                    path: folder.into(),
                    quantization: Some(tag.to_owned()),
                }
            }
            _ => Self::Path {
                path: text.into(),
                quantization: None,
            },
        }
    }

    fn hub(text: &str) -> Option<Self> {
        let (repository, quantization) = words_and_tag(text, 2..=2)?;
        // The hub's cache writes `--` for the slash, so the hub allows no name that holds it.
        (!repository.contains("--")).then_some(Self::Hub {
            repository,
            quantization,
        })
    }

    fn ollama(text: &str) -> Option<Self> {
        let (model, tag) = words_and_tag(text, 1..=3)?;
        let tag = tag.unwrap_or_else(|| "latest".to_owned());
        is_word(&tag).then_some(Self::Ollama(OllamaName { model, tag }))
    }
}

/// Splits `WORD/WORD[:TAG]`, where the tag may be the path of a file in a repository.
fn words_and_tag(
    text: &str,
    count: std::ops::RangeInclusive<usize>,
) -> Option<(String, Option<String>)> {
    let text = text.replace('\\', "/");
    let (words, tag) = text
        .split_once(':')
        .map_or((&*text, None), |(words, tag)| (words, Some(tag.trim())));
    let words = words.trim_end().trim_end_matches('/');
    let is_valid = count.contains(&words.split('/').count())
        && words.split('/').all(is_word)
        && tag.is_none_or(|tag| {
            !tag.is_empty() && !tag.contains(|c: char| c == ':' || c.is_control())
        });
    is_valid.then(|| (words.to_owned(), tag.map(str::to_owned)))
}

/// Safe as one segment of a URL or a path.
fn is_word(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=128).contains(&text.len()) && !text.starts_with('.') && text.chars().all(is_allowed)
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quantization = match self {
            Self::Path { path, quantization } => {
                write!(f, "{}", path.display()).map(|()| quantization)?
            }
            Self::Hub {
                repository,
                quantization,
            } => write!(f, "hf:{repository}").map(|()| quantization)?,
            Self::Ollama(name) => return write!(f, "ollama:{name}"),
        };
        quantization
            .iter()
            .try_for_each(|quantization| write!(f, ":{quantization}"))
    }
}

impl fmt::Display for OllamaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.model, self.tag)
    }
}
