//! A model's chat templates, in each of the places where transformers has kept them.

use serde_json::Value;

use super::folder::{Folder, TEMPLATES, read_text};
use super::metadata::Metadata;
use crate::SourceError;

pub(super) struct Templates {
    default: Option<String>,
    /// Takes the other's place in a chat that has tools.
    tool_use: Option<String>,
}

impl Templates {
    /// A model that sees may keep them with its processor.
    pub fn read(folder: Folder<'_>, tokenizer: &Value, sees: bool) -> Result<Self, SourceError> {
        let mut embedded = tokenizer["chat_template"].clone();
        for file in ["processor_config.json", "chat_template.json"] {
            if sees && let Some(own) = folder.json(file)?.get("chat_template") {
                embedded = Some(own.clone())
                    .filter(|it| !it.is_null())
                    .unwrap_or(embedded);
            }
        }
        let saved = |file: &str| {
            let path = folder.path(file);
            let text = path.exists().then(|| read_text(&path)).transpose()?;
            Ok::<_, SourceError>(text.map(|text| text.replace("\r\n", "\n")))
        };
        let named = |name: &str| {
            let template = match &embedded {
                Value::Array(list) => list
                    .iter()
                    .find(|entry| entry["name"] == name)
                    .and_then(|entry| entry["template"].as_str()),
                Value::String(only) => (name == "default").then_some(&**only),
                by_name => by_name[name].as_str(),
            };
            let file = saved(&format!("{TEMPLATES}/{name}.jinja"))?;
            Ok::<_, SourceError>(file.or(template.map(str::to_owned)))
        };
        Ok(Self {
            default: saved("chat_template.jinja")?.or(named("default")?),
            tool_use: named("tool_use")?,
        })
    }

    pub fn exist(&self) -> bool {
        self.default.is_some() || self.tool_use.is_some()
    }

    pub fn mention(&self, text: &str) -> bool {
        (self.default.iter().chain(&self.tool_use)).any(|template| template.contains(text))
    }

    pub fn describe(&self, metadata: &mut Metadata) {
        for (key, template) in [
            ("tokenizer.chat_template", &self.default),
            ("tokenizer.chat_template.tool_use", &self.tool_use),
        ] {
            if let Some(template) = template {
                metadata.set(key, template.as_str());
            }
        }
    }
}
