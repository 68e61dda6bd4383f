//! The models that were bundled with a program, by the names that they were given as.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use ggml_hip_layout::{folder, manifest, text};
use serde::{Deserialize, Serialize};

use super::name::Name;
use crate::SourceError;
use crate::gguf::ModelDefaults;

/// A bundle's folder of models.
pub const FOLDER: &str = "models";
/// The list in that folder.
pub const FILE_NAME: &str = "llama-hip-models.json";
/// Raise this when an older release would misread the list.
const FORMAT: u32 = 1;

static CHOSEN: Mutex<Option<PathBuf>> = Mutex::new(None);

#[derive(Serialize, Deserialize)]
struct List<Models> {
    format: u32,
    models: Models,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// From the list's folder.
    pub file: PathBuf,
    /// Ollama keeps these outside the file.
    #[serde(default)]
    pub defaults: ModelDefaults,
}

/// The content of [`FILE_NAME`].
pub fn list(models: &[Entry]) -> serde_json::Result<String> {
    serde_json::to_string_pretty(&List {
        format: FORMAT,
        models,
    })
}

/// Names the folder of bundled models, for an installer that does not keep a bundle's layout.
///
/// `dir` is a copy of a bundle or of its `models`. A relative path starts at the executable's folder. Each
/// name that was given to `llama-hip bundle --model` then means the model there.
///
/// It fails if the folder has no list of models.
pub fn set_model_dir(dir: impl AsRef<Path>) -> Result<(), SourceError> {
    let dir = dir.as_ref();
    let dir = folder::from_program(dir).map_err(|why| SourceError::damaged(dir, why.cause))?;
    let inner = Some(dir.join(FOLDER)).filter(|inner| inner.join(FILE_NAME).is_file());
    let dir = inner.unwrap_or(dir);
    read(&dir)?;
    *CHOSEN.lock().unwrap_or_else(PoisonError::into_inner) = Some(dir);
    Ok(())
}

/// The bundled model of this name, with the full path of its file. A path that exists is itself.
pub(super) fn find(name: &Name) -> Result<Option<Entry>, SourceError> {
    if matches!(name, Name::Path { path, .. } if path.exists()) {
        return Ok(None);
    }
    let chosen = CHOSEN
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .clone();
    let Some(dir) = chosen.or_else(of_own_bundle) else {
        return Ok(None);
    };
    let models = match read(&dir) {
        Err(SourceError::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => Vec::new(),
        models => models?,
    };
    let wanted = key(&name.to_string());
    let found = models.into_iter().find(|it| key(&it.name) == wanted);
    Ok(found.map(|entry| Entry {
        file: dir.join(&entry.file),
        ..entry
    }))
}

/// Only a bundle's `bin` counts: above any other program's folder, `models` may be anybody's.
fn of_own_bundle() -> Option<PathBuf> {
    let program = env::current_exe().ok()?;
    let bin = program.parent()?;
    (bin.join(manifest::FILE_NAME).is_file()).then(|| bin.with_file_name(FOLDER))
}

fn read(dir: &Path) -> Result<Vec<Entry>, SourceError> {
    let path = dir.join(FILE_NAME);
    let json = fs::read_to_string(&path).map_err(SourceError::io("read", &path))?;
    parse(&json).map_err(|reason| SourceError::damaged(&path, reason))
}

fn parse(json: &str) -> Result<Vec<Entry>, String> {
    let list: List<serde_json::Value> =
        serde_json::from_str(text::without_bom(json)).map_err(|error| error.to_string())?;
    match list.format {
        FORMAT => serde_json::from_value(list.models).map_err(|error| error.to_string()),
        other => Err(format!(
            "it has format {other}, and this release reads format {FORMAT}"
        )),
    }
}

/// A bundle may be made on one system for another, so neither letter case nor the separator counts.
fn key(name: &str) -> Vec<String> {
    let steps = name
        .split(['/', '\\'])
        .filter(|it| !matches!(*it, "" | "."));
    steps.map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_list_survives_an_editor_and_new_fields_but_not_a_new_format() {
        let json = "\u{feff}{\"format\": 1, \"new\": 0,\r\n\"models\": [{\"name\": \"模型\", \"file\": \"a b.gguf\"}]}";
        assert_eq!(parse(json).unwrap()[0].file, Path::new("a b.gguf"));
        let later = parse(r#"{"format": 2, "models": 0}"#);
        assert!(later.unwrap_err().contains("format 2"));
    }

    #[test]
    fn a_named_folder_serves_its_models_however_their_names_are_typed() {
        let bundle = tempfile::tempdir().unwrap();
        assert!(set_model_dir(bundle.path()).is_err());
        let dir = bundle.path().join(FOLDER);
        let models = ["hf:Bundled/Model:Q8_0", "bundled/one.gguf"].map(|name| Entry {
            name: name.into(),
            file: format!("{}.gguf", name.len()).into(),
            defaults: ModelDefaults::default(),
        });
        fs::create_dir(&dir).unwrap();
        fs::write(dir.join(FILE_NAME), list(&models).unwrap()).unwrap();
        set_model_dir(bundle.path()).unwrap();
        for (typed, expected) in [
            ("HF:bundled/model:q8_0", Some(&models[0])),
            ("\"hf.co/Bundled/Model:Q8_0\" ", Some(&models[0])),
            ("hf:Bundled/Model:Q4_0", None),
            (r".\bundled\one.gguf", Some(&models[1])),
            ("one.gguf", None),
        ] {
            let found = find(&Name::parse(typed.as_ref()).unwrap()).unwrap();
            let expected = expected.map(|entry| dir.join(&entry.file));
            assert_eq!(found.map(|entry| entry.file), expected, "{typed}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_list_is_read_as_it_was_written(name: String, system: Option<String>, seed: Option<u64>) {
            let defaults = ModelDefaults { system, seed, ..ModelDefaults::default() };
            let written = [Entry { name, file: "a.gguf".into(), defaults }];
            let read = parse(&list(&written).unwrap()).unwrap();
            prop_assert_eq!((&read[0].name, &read[0].defaults), (&written[0].name, &written[0].defaults));
        }
    }
}
