//! The layers that hold a Modelfile's `SYSTEM`, `PARAMETER` and `MESSAGE` lines.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::store::Pulled;
use crate::gguf::ModelDefaults;
use crate::source::name::OllamaName;
use crate::{ModelInfo, SourceError};

const MAX_LAYER_BYTES: u64 = 16 << 20;

/// Those that change an answer. The others tune Ollama's own runner, or are ones that it has dropped.
#[derive(Default, Deserialize)]
struct Parameters {
    temperature: Option<f32>,
    top_k: Option<i64>,
    top_p: Option<f32>,
    min_p: Option<f32>,
    typical_p: Option<f32>,
    repeat_penalty: Option<f32>,
    frequency_penalty: Option<f32>,
    presence_penalty: Option<f32>,
    repeat_last_n: Option<i64>,
    seed: Option<i64>,
    num_predict: Option<i64>,
    num_ctx: Option<i64>,
    stop: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Example {
    role: String,
    #[serde(default)]
    content: String,
}

pub(in crate::source) fn defaults(
    name: &OllamaName,
    stores: &[PathBuf],
) -> Result<ModelDefaults, SourceError> {
    let model = Pulled::find(name, stores)?;
    let unsupported = |what| SourceError::unsupported(format!("ollama:{name}, which has {what},"));
    let system = model.layer("system")?.map(|path| read_text(&path));
    let set: Parameters = read_json(&model, "params")?;
    if set.typical_p.is_some_and(|p| p < 1.0) {
        return Err(unsupported("the parameter typical_p".to_owned()));
    }
    let mut stops = set.stop.unwrap_or_default();
    stops.retain(|stop| !stop.is_empty());
    if !ModelDefaults::allows_stops(&stops) {
        return Err(unsupported("so many or such long stop strings".to_owned()));
    }
    let message = |Example { role, content }| match role.to_lowercase() {
        role if ["system", "user", "assistant"].contains(&&*role) => Ok((role, content)),
        role => Err(unsupported(format!("a message with the role {role:?}"))),
    };
    let examples: Vec<Example> = read_json(&model, "messages")?;
    // A negative count stands for no limit, and a negative seed for a random one.
    let count = |value: Option<i64>| usize::try_from(value?).ok();
    let context_size = match count(set.num_ctx).filter(|&tokens| tokens > 1) {
        // Ollama too gives a model no more than it was trained for.
        Some(tokens) => ModelInfo::read(model.weights()?)?
            .context_length()
            .map(|trained| tokens.min(trained as usize)),
        None => None,
    };
    Ok(ModelDefaults {
        temperature: set.temperature,
        top_k: set.top_k.map(|k| k.try_into().unwrap_or(0)),
        top_p: set.top_p,
        min_p: set.min_p,
        repeat_penalty: set.repeat_penalty,
        frequency_penalty: set.frequency_penalty,
        presence_penalty: set.presence_penalty,
        penalty_window: (set.repeat_last_n).map(|n| n.try_into().unwrap_or(usize::MAX)),
        seed: set.seed.and_then(|seed| seed.try_into().ok()),
        max_tokens: count(set.num_predict).filter(|&tokens| tokens > 0),
        stops,
        context_size,
        system: system.transpose()?.filter(|text| !text.is_empty()),
        messages: examples
            .into_iter()
            .map(message)
            .collect::<Result<_, _>>()?,
    })
}

fn read_json<T: DeserializeOwned + Default>(model: &Pulled, kind: &str) -> Result<T, SourceError> {
    let Some(path) = model.layer(kind)? else {
        return Ok(T::default());
    };
    serde_json::from_str(&read_text(&path)?).map_err(|error| SourceError::damaged(&path, error))
}

fn read_text(path: &Path) -> Result<String, SourceError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_LAYER_BYTES + 1).read_to_end(&mut bytes))
        .map_err(SourceError::io("read", path))?;
    if bytes.len() as u64 > MAX_LAYER_BYTES {
        let reason = format!("it is past the limit of {} MiB", MAX_LAYER_BYTES >> 20);
        return Err(SourceError::damaged(path, reason));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
