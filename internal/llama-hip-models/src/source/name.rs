use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use ggml_hip_layout::variable::unquote;

use super::hub_name::HubName;
use super::word::is_word;
use crate::SourceError;

const HUB_FORM: &str = "hf:OWNER/REPO[:QUANT], such as hf:Qwen/Qwen3-8B-GGUF:Q4_K_M, or hf:OWNER/REPO[@REVISION][/FILE.gguf], or an address on huggingface.co";
const OLLAMA_FORM: &str = "ollama:NAME[:TAG], such as ollama:qwen3:8b";
const ANY_FORM: &str =
    "the path of a GGUF file or a safetensors folder, hf:OWNER/REPO[:QUANT] or ollama:NAME[:TAG]";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Name {
    Path {
        path: PathBuf,
        quantization: Option<String>,
    },
    Hub(HubName),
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
        let hub = |name: Option<HubName>| name.map(Self::Hub).ok_or_else(|| invalid(HUB_FORM));
        match (&*scheme.to_ascii_lowercase(), HubName::after_host(text)) {
            _ if text.is_empty() => Err(invalid(ANY_FORM)),
            ("hf", _) => hub(HubName::after_host(rest)
                .map_or_else(|| HubName::parse(rest), HubName::from_address)),
            ("ollama", _) => Self::ollama(rest).ok_or_else(|| invalid(OLLAMA_FORM)),
            ("http" | "https", address) => hub(address.and_then(HubName::from_address)),
            (_, address) => match (Self::path(text), address) {
                (Self::Path { path, .. }, Some(address)) if !path.exists() => {
                    hub(HubName::from_address(address))
                }
                (path, _) => Ok(path),
            },
        }
    }

    fn path(text: &str) -> Self {
        match text.rsplit_once(':') {
            Some((place, tag))
                if is_word(tag) && !Path::new(text).exists() && Path::new(place).exists() =>
            {
                Self::Path {
                    path: place.into(),
                    quantization: Some(tag.to_owned()),
                }
            }
            _ => Self::Path {
                path: text.into(),
                quantization: None,
            },
        }
    }

    fn ollama(text: &str) -> Option<Self> {
        let text = text.replace('\\', "/");
        let (model, tag) = text.split_once(':').unwrap_or((&text, "latest"));
        let (model, tag) = (model.trim_end().trim_end_matches('/'), tag.trim());
        let is_valid = model.split('/').count() <= 3 && model.split('/').chain([tag]).all(is_word);
        is_valid.then(|| {
            Self::Ollama(OllamaName {
                model: model.to_owned(),
                tag: tag.to_owned(),
            })
        })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path { path, quantization } => {
                write!(f, "{}", path.display())?;
                (quantization.iter()).try_for_each(|quantization| write!(f, ":{quantization}"))
            }
            Self::Hub(name) => write!(f, "hf:{name}"),
            Self::Ollama(name) => write!(f, "ollama:{name}"),
        }
    }
}

impl fmt::Display for OllamaName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.model, self.tag)
    }
}
