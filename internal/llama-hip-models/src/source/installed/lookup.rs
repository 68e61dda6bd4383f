//! A name as people type it: a part of an installed model's, or a repository without `hf:`.

use super::entry::Installed;
use super::listing;
use crate::source::bundled;
use crate::source::hub_name::HubName;
use crate::source::name::Name;
use crate::{Resolver, SourceError};

/// Longer text is no slip of the hand, and comparing it would be slow.
const MAX_MISSPELT_CHARACTERS: usize = 128;
/// The share of a suggestion's characters that must be right.
const LEAST_LIKENESS: f64 = 0.6;
const SUGGESTIONS: usize = 3;

impl Resolver {
    pub fn installed(&self) -> Result<Vec<Installed>, SourceError> {
        listing::list(&self.settings)
    }

    pub fn lookup(&self) -> Result<Self, SourceError> {
        let typed = match &self.name {
            Name::Path { path, .. } if !path.exists() && bundled::find(&self.name)?.is_none() => {
                path.to_str()
            }
            _ => None,
        };
        let Some(typed) = typed.filter(|text| !is_spelt_as_path(text)) else {
            return Ok(self.clone());
        };
        let installed = self.installed()?;
        let names = Vec::from_iter(installed.iter().map(Installed::name));
        let repository = HubName::parse(typed);
        let name = match (
            &matches(&names, typed, repository.is_some())[..],
            repository,
        ) {
            (&[index], _) => Name::parse(installed[index].source())?,
            (_, Some(repository)) => Name::Hub(repository),
            ([], None) => {
                return Err(SourceError::NotInstalled {
                    name: typed.into(),
                    nearest: nearest(&names, typed),
                });
            }
            (several, None) => {
                return Err(SourceError::Ambiguous {
                    name: typed.into(),
                    choices: several.iter().map(|&index| names[index].into()).collect(),
                });
            }
        };
        Ok(Self {
            name,
            settings: self.settings.clone(),
        })
    }
}

/// A mistyped path must never run another model.
fn is_spelt_as_path(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    text.starts_with(['/', '.', '~'])
        || text.contains('\\')
        || text.contains(":/")
        || lower.ends_with(".gguf")
        || lower.contains(".gguf:")
}

/// The places of the names that end with the text, or else of those that hold it. A repository
/// must be whole, since `Qwen/Qwen3-8B` is another than `Qwen/Qwen3-8B-GGUF`.
fn matches(names: &[&str], typed: &str, is_repository: bool) -> Vec<usize> {
    let typed = typed.to_lowercase();
    let is_whole = |name: &str| name == typed;
    let is_end = |name: &str| {
        let names = [name, name.trim_end_matches(":latest")];
        let mut starts = names.iter().filter_map(|name| name.strip_suffix(&typed));
        starts.any(|start| start.ends_with([':', '/']))
    };
    let is_part = |name: &str| match is_repository {
        true => name.contains(&format!(":{typed}:")) || name.contains(&format!(":{typed}/")),
        false => name.contains(&typed),
    };
    let tests: [&dyn Fn(&str) -> bool; 3] = [&is_whole, &is_end, &is_part];
    let passing = |test: &dyn Fn(&str) -> bool| {
        Vec::from_iter((0..names.len()).filter(|&index| test(&names[index].to_lowercase())))
    };
    let mut found = tests.into_iter().map(passing);
    found.find(|it| !it.is_empty()).unwrap_or_default()
}

/// The names that have a stretch like the text, the likest first.
fn nearest(names: &[&str], typed: &str) -> Vec<String> {
    let (typed, length) = (typed.to_lowercase(), typed.chars().count());
    if length > MAX_MISSPELT_CHARACTERS {
        return Vec::new();
    }
    let likeness = |name: &str| {
        let name = Vec::from_iter(name.to_lowercase().chars());
        let stretches = name.windows(length.min(name.len()).max(1));
        stretches
            .map(|it| strsim::normalized_damerau_levenshtein(&String::from_iter(it), &typed))
            .fold(0.0, f64::max)
    };
    let mut rated = Vec::from_iter(names.iter().map(|&name| (likeness(name), name)));
    rated.retain(|&(likeness, _)| likeness >= LEAST_LIKENESS);
    rated.sort_by(|a, b| b.0.total_cmp(&a.0));
    let best = rated.into_iter().take(SUGGESTIONS);
    best.map(|(_, name)| name.into()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const NAMES: [&str; 5] = [
        "hf:HuggingFaceTB/SmolLM2-135M-Instruct",
        "hf:HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0",
        "hf:Qwen/Qwen3-8B-GGUF:Q4_K_M",
        "ollama:qwen3:8b",
        "ollama:qwen3:latest",
    ];

    #[test]
    fn the_end_of_a_name_wins_over_its_middle_and_a_repository_must_be_whole() {
        for (typed, expected) in [
            ("smollm2-135m-instruct", &[0][..]),
            ("smol", &[0, 1]),
            ("q8", &[1]),
            ("qwen3", &[4]),
            ("QWEN3:8B", &[3]),
            ("qwen/qwen3-8b-gguf", &[2]),
            ("Qwen/Qwen3-8B", &[]),
        ] {
            let found = matches(&NAMES, typed, HubName::parse(typed).is_some());
            assert_eq!(found, expected, "{typed}");
        }
    }

    #[test]
    fn a_slip_gets_the_nearest_names_and_other_text_none() {
        assert_eq!(nearest(&NAMES, "smolm2"), NAMES[..2]);
        assert_eq!(nearest(&NAMES, "qwne3:8b")[0], NAMES[3]);
        assert_eq!(nearest(&NAMES, "mistral"), [""; 0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_part_that_only_one_name_has_finds_it(
            names in prop::collection::vec("[a-cA-C模:/-]{1,12}", 1..5),
            typed in "[a-cA-C模:-]{1,3}",
        ) {
            let names = Vec::from_iter(names.iter().map(String::as_str));
            let has = |index: &usize| names[*index].to_lowercase().contains(&typed.to_lowercase());
            let (having, found) = (Vec::from_iter((0..names.len()).filter(has)), matches(&names, &typed, false));
            prop_assert!(found.iter().all(has));
            prop_assert_eq!(found.is_empty(), having.is_empty());
            prop_assert!(nearest(&names, &typed).len() <= SUGGESTIONS);
        }
    }
}
