//! What sentence-transformers adds to a model: how token vectors become one, and its real window.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::config::{Addition, Architecture, Config};
use super::folder::{Folder, read_json};
use super::pretokenizer::Pipeline;
use crate::SourceError;

const MODULES: &str = "modules.json";

/// With llama.cpp's numbers.
#[derive(Clone, Copy)]
pub(super) enum Mode {
    Mean = 1,
    FirstToken = 2,
    LastToken = 3,
    Score = 4,
}

pub(super) struct Pooling {
    pub mode: Mode,
    /// Often fewer tokens than the model has positions for.
    pub window: u32,
    pub lowercase: bool,
    /// It scores pairs of texts, and gives the second a segment type of its own.
    pub has_second_segment: bool,
    /// Whether a prompt's tokens count in the pooling.
    pub includes_prompt: bool,
    pub normalizes: bool,
    pub truncates_start: bool,
    /// A module with a known name, whose code is the model's own.
    pub foreign_module: Option<String>,
}

#[derive(Deserialize)]
struct Module {
    path: String,
    r#type: String,
}

#[derive(Default, Deserialize)]
struct TransformerSettings {
    max_seq_length: Option<u32>,
    do_lower_case: Option<bool>,
}

#[derive(Deserialize)]
struct TokenizerLimit {
    /// 1e30 stands for no limit.
    model_max_length: Option<f64>,
    truncation_side: Option<String>,
}

impl Pooling {
    /// `None` for a model that generates text. A plain BERT gets sentence-transformers' default.
    pub fn read(folder: Folder<'_>, config: &Config) -> Result<Option<Self>, SourceError> {
        let mut mode = (config.architecture == Architecture::Bert).then_some(Mode::Mean);
        let (mut includes_prompt, mut normalizes, mut foreign_module) = (true, false, None);
        for module in folder
            .optional_json::<Vec<Module>>(MODULES)?
            .unwrap_or_default()
        {
            if !module.r#type.starts_with("sentence_transformers.") {
                foreign_module = Some(module.r#type.clone());
            }
            match module.r#type.rsplit('.').next() {
                Some("Transformer") => {}
                Some("Normalize") => normalizes = true,
                Some("Pooling") => {
                    let settings =
                        read_json(&folder.inside(&module.path, MODULES)?.join("config.json"))?;
                    mode = Some(chosen_mode(&settings)?);
                    includes_prompt = settings.get("include_prompt") != Some(&false.into());
                }
                _ => {
                    return Err(SourceError::unsupported(format!(
                        "importing the module {:?}",
                        module.r#type
                    )));
                }
            }
        }
        let is_scoring = config.addition == Addition::Classifier;
        let Some(mode) = is_scoring.then_some(Mode::Score).or(mode) else {
            return Ok(None);
        };
        let pipeline = folder.optional_json::<Pipeline>("tokenizer.json")?;
        let has_second_segment = is_scoring
            && config.token_types > 1
            && pipeline.as_ref().is_some_and(Pipeline::marks_second_text);
        let settings: TransformerSettings = folder
            .optional_json("sentence_bert_config.json")?
            .unwrap_or_default();
        let tokenizer = folder.optional_json::<TokenizerLimit>("tokenizer_config.json")?;
        let truncates_start = match tokenizer
            .as_ref()
            .and_then(|it| it.truncation_side.as_ref())
        {
            Some(side) => side == "left",
            None => pipeline.is_some_and(|it| it.truncates_start()),
        };
        let stated = settings
            .max_seq_length
            .or_else(|| Some(tokenizer?.model_max_length? as u32));
        let window = stated
            .filter(|&window| window > 0)
            .map_or(config.positions, |window| window.min(config.positions));
        Ok(Some(Self {
            mode,
            window,
            has_second_segment,
            includes_prompt,
            normalizes,
            truncates_start,
            foreign_module,
            lowercase: settings.do_lower_case.unwrap_or(false),
        }))
    }
}

/// Older releases save a flag for each mode, and newer ones its name.
fn chosen_mode(settings: &Map<String, Value>) -> Result<Mode, SourceError> {
    let modes = settings.iter().filter_map(|(key, value)| match value {
        Value::String(mode) if key == "pooling_mode" => Some(mode.as_str()),
        Value::Array(modes) if key == "pooling_mode" && modes.len() == 1 => modes[0].as_str(),
        Value::Array(_) if key == "pooling_mode" => Some("several modes"),
        Value::Bool(true) => key.strip_prefix("pooling_mode_"),
        _ => None,
    });
    match modes.collect::<Vec<_>>()[..] {
        ["mean" | "mean_tokens"] => Ok(Mode::Mean),
        ["cls" | "cls_token"] => Ok(Mode::FirstToken),
        ["lasttoken"] => Ok(Mode::LastToken),
        ref other => Err(SourceError::unsupported(format!(
            "importing the pooling {other:?}"
        ))),
    }
}
