//! What sentence-transformers puts before a model's queries and documents.

use serde_json::Value;

use super::folder::Folder;
use crate::gguf::keys::PROMPTS;

/// The names that it tries for each, in order.
const NAMES: [&[&str]; 2] = [&["query"], &["document", "passage", "corpus"]];

/// By their metadata keys. A folder whose settings cannot be read has none.
pub(super) fn read(folder: Folder<'_>) -> Vec<(&'static str, String)> {
    let settings = folder.optional_json::<Value>("config_sentence_transformers.json");
    let settings = settings.ok().flatten().unwrap_or_default();
    let prompt = |name: &&str| {
        settings["prompts"][name]
            .as_str()
            .filter(|text| !text.is_empty())
    };
    let found = |(key, names): (_, &[&str])| Some((key, names.iter().find_map(prompt)?.to_owned()));
    PROMPTS.into_iter().zip(NAMES).filter_map(found).collect()
}
