//! Which of the GGUF files in a repository or folder make up the model that was asked for.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use crate::SourceError;

/// What llama.cpp calls the heads that draft tokens for a model, and lie beside it.
const HEADS: [&str; 4] = ["mtp", "dflash", "eagle3", "dspark"];

/// What a file's name says that it is, from the likeliest model to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Model,
    /// Such as `m-MTP-Q8_0.gguf`, which is often a whole model that has such a head.
    MentionsDraft,
    /// Such as `m-mtp-Q8_0.gguf` or `MTP/m-Q8_0.gguf`.
    LikelyDraft,
    Draft,
    /// A projector or an importance matrix.
    Other,
}

pub(super) struct Gguf<'a> {
    /// In order; never empty.
    pub parts: Vec<&'a str>,
    role: Role,
}

/// The GGUFs that have all their parts.
pub(super) struct Ggufs<'a>(Vec<Gguf<'a>>);

impl<'a> Ggufs<'a> {
    pub fn among(files: &[&'a str]) -> Self {
        let present = files.iter().copied().collect();
        let gguf = |file: &&'a str| {
            let parts = parts(file, &present)?;
            let role = role(file);
            Some(Gguf { parts, role })
        };
        Self(files.iter().filter_map(gguf).collect())
    }

    /// Whether there is nothing that could be run.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|gguf| gguf.role == Role::Other)
    }

    /// Those that a name without a label can mean.
    pub fn models(&self) -> Vec<&Gguf<'a>> {
        likeliest(self.0.iter().filter(|gguf| gguf.role < Role::Draft))
    }

    /// The one that has this file, whatever its role.
    pub fn with_file(&self, path: &str) -> Vec<&Gguf<'a>> {
        let having = |is_it: &dyn Fn(&&str) -> bool| -> Vec<_> {
            let has = |gguf: &&Gguf<'a>| gguf.parts.iter().any(is_it);
            self.0.iter().filter(has).collect()
        };
        let exact = having(&|part| *part == path);
        if exact.is_empty() {
            having(&|part| part.eq_ignore_ascii_case(path))
        } else {
            exact
        }
    }

    /// Those with this path or label. A draft answers only to a label that says so.
    pub fn labelled(&self, label: &str) -> Vec<&Gguf<'a>> {
        let by_path = self.with_file(label);
        if !by_path.is_empty() {
            return by_path;
        }
        let least = match self.models().first() {
            _ if mentions_draft(label) => Role::Draft,
            Some(model) => model.role.max(Role::MentionsDraft),
            None => return Vec::new(),
        };
        likeliest((self.0.iter()).filter(|gguf| gguf.role <= least && gguf.has_label(label)))
    }

    pub fn projectors(&self) -> impl Iterator<Item = &Gguf<'a>> {
        let is_projector = |gguf: &&Gguf<'a>| {
            gguf.role == Role::Other && gguf.parts[0].to_ascii_lowercase().contains("mmproj")
        };
        self.0.iter().filter(is_projector)
    }

    /// Those that hold only a multi-token head, by llama.cpp's convention for their names.
    pub fn draft_heads(&self) -> impl Iterator<Item = &Gguf<'a>> {
        let is_head = |gguf: &&Gguf<'a>| {
            let name = gguf.parts[0].rsplit('/').next().unwrap_or_default();
            gguf.parts.len() == 1
                && words(name)
                    .next()
                    .is_some_and(|it| it.eq_ignore_ascii_case(HEADS[0]))
        };
        self.0.iter().filter(is_head)
    }

    /// The models and the drafts.
    #[cfg(all(feature = "hub", feature = "import"))]
    pub fn runnable(&self) -> impl Iterator<Item = &Gguf<'a>> {
        self.0.iter().filter(|gguf| gguf.role < Role::Other)
    }

    /// The quantisation in its name, if that means no other.
    #[cfg(all(feature = "hub", feature = "import"))]
    pub fn label_of(&self, gguf: &Gguf<'a>) -> Option<&'a str> {
        let is_label = |word: &&str| {
            let word = word.to_ascii_lowercase();
            is_quantization(&word) || ["f16", "bf16", "f32"].contains(&&*word)
        };
        let label = gguf.parts[0].rsplit(['-', '.', '/']).find(is_label)?;
        matches!(self.labelled(label)[..], [only] if only.parts == gguf.parts).then_some(label)
    }

    /// The parts of the only match, or an error that lists what `place` offers.
    pub fn only(
        &self,
        matches: Vec<&Gguf<'a>>,
        place: &str,
        wanted: Option<&str>,
    ) -> Result<Vec<&'a str>, SourceError> {
        let (problem, choices) = match matches[..] {
            [gguf] => return Ok(gguf.parts.clone()),
            [] => (
                format!("{place} has no {} file", wanted.unwrap_or("model")),
                (self.0.iter().filter(|gguf| gguf.role < Role::Other)).collect(),
            ),
            _ => (format!("{place} has several files that fit"), matches),
        };
        let choices = choices.iter().map(|gguf| gguf.parts[0].into()).collect();
        Err(SourceError::Quantization { problem, choices })
    }
}

impl Gguf<'_> {
    /// Whether the label stands whole in the path: `Q4_K` is not in `Q4_K_M`, nor `F16` in `BF16`.
    pub fn has_label(&self, label: &str) -> bool {
        let [path, label] =
            [self.parts[0], label].map(|text| text.to_ascii_uppercase().replace("FP16", "F16"));
        path.match_indices(&label).any(|(at, _)| {
            !path[..at].ends_with(char::is_alphanumeric)
                && !path[at + label.len()..]
                    .starts_with(|next: char| next.is_alphanumeric() || next == '_')
        })
    }
}

/// The names of a folder's files, in order.
pub(super) fn files_in(folder: &Path) -> io::Result<Vec<String>> {
    let mut files: Vec<_> = (fs::read_dir(folder)?.flatten())
        .filter_map(|entry| entry.file_name().into_string().ok())
        // macOS leaves a `._NAME` beside each file on a foreign disk.
        .filter(|name| !name.starts_with('.') && folder.join(name).is_file())
        .collect();
    files.sort();
    Ok(files)
}

/// The one whose name the others only add words before its label to, if there is one: `Compact`
/// means `M-Compact` and not `M-I-Compact`, which has a label of its own.
#[cfg(feature = "hub")]
pub(super) fn plainest<'g, 'a>(matches: Vec<&'g Gguf<'a>>) -> Vec<&'g Gguf<'a>> {
    let words_of = |gguf: &Gguf<'a>| -> Vec<&'a str> {
        let name = gguf.parts[0].rsplit('/').next().unwrap_or_default();
        let stem = split_name(name).map_or(&name[..name.len() - ".gguf".len()], |it| it.0);
        stem.split(['-', '.']).collect()
    };
    let is_variant = |plain: &[&str], other: &[&str]| {
        let shared = plain.iter().zip(other).take_while(|(a, b)| a == b).count();
        other.len() > plain.len()
            && (1..plain.len()).contains(&shared)
            && other.ends_with(&plain[shared..])
    };
    let plain = matches.iter().min_by_key(|gguf| words_of(gguf).len());
    let is_plainest = |plain: &&&Gguf<'a>| {
        (matches.iter())
            .all(|it| it.parts == plain.parts || is_variant(&words_of(plain), &words_of(it)))
    };
    match plain.filter(is_plainest) {
        Some(&plain) => vec![plain],
        None => matches,
    }
}

fn likeliest<'g, 'a>(ggufs: impl Iterator<Item = &'g Gguf<'a>> + Clone) -> Vec<&'g Gguf<'a>> {
    let best = ggufs.clone().map(|gguf| gguf.role).min();
    ggufs.filter(|gguf| Some(gguf.role) == best).collect()
}

fn role(path: &str) -> Role {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let lower = name.to_ascii_lowercase();
    // `m-imatrix-Q4_K_M.gguf` is a model that was made with one.
    let is_matrix = lower.starts_with("imatrix")
        || lower.ends_with(".imatrix.gguf")
        || lower.contains("imatrix") && !words(&lower).any(is_quantization);
    let is_head =
        |head: &&str| name.contains(&format!("{head}-")) || folder.eq_ignore_ascii_case(head);
    if is_matrix || lower.contains("mmproj") {
        Role::Other
    } else if words(&lower)
        .next()
        .is_some_and(|word| HEADS.contains(&word))
    {
        Role::Draft
    } else if HEADS.iter().any(is_head) {
        Role::LikelyDraft
    } else if mentions_draft(path) {
        Role::MentionsDraft
    } else {
        Role::Model
    }
}

/// Whether a file's name says that it holds only a draft head.
pub(super) fn names_a_head(name: &str) -> bool {
    role(name) == Role::Draft
}

fn mentions_draft(text: &str) -> bool {
    words(&text.to_ascii_lowercase()).any(|word| word == "draft" || HEADS.contains(&word))
}

pub(super) fn is_quantization(word: &str) -> bool {
    let bits = word.trim_start_matches(['i', 't']).strip_prefix('q');
    bits.is_some_and(|bits| bits.starts_with(|c: char| c.is_ascii_digit()))
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
}

/// All files of the GGUF that starts with `file`, if it is one and they are there.
fn parts<'a>(file: &'a str, present: &HashSet<&'a str>) -> Option<Vec<&'a str>> {
    if !file.to_ascii_lowercase().ends_with(".gguf") {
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

pub(super) fn split_name(file: &str) -> Option<(&str, u16, u16)> {
    let (rest, count) = file.strip_suffix(".gguf")?.rsplit_once("-of-")?;
    let (stem, index) = rest.rsplit_once('-')?;
    Some((stem, index.parse().ok()?, count.parse().ok()?))
}
