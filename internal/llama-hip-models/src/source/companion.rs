//! Which projector, and which draft head, belongs to a model.

use std::path::{Path, PathBuf};

use ggml_hip_layout::files::file_name;

use super::choice::{self, Gguf, Ggufs};
use crate::gguf::PROJECTOR_ENDING;

/// The words of a file's name that say nothing of which model it is.
const GENERIC: [&str; 15] = [
    "bf16", "f16", "f32", "fp16", "fp32", "ggml", "gguf", "i1", "imatrix", "mmproj", "model",
    "mtp", "mxfp4", "text", "ud",
];

/// A file that comes with a model.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Companion {
    Projector,
    DraftHead,
}

impl Companion {
    fn among<'g, 'a>(self, ggufs: &'g Ggufs<'a>) -> Vec<&'g Gguf<'a>> {
        match self {
            Self::Projector => ggufs.projectors().collect(),
            Self::DraftHead => ggufs.draft_heads().collect(),
        }
    }

    /// The lowest is the best. A head is read for each token that it drafts, so a small one is.
    fn precision(self, gguf: &Gguf<'_>) -> usize {
        let labels: &[_] = match self {
            Self::Projector => &["F16", "BF16", "Q8_0", "F32"],
            Self::DraftHead => &["Q4_K_M", "Q4_0", "Q8_0", "F16", "BF16"],
        };
        let place = labels.iter().position(|it| gguf.has_label(it));
        place.unwrap_or(usize::MAX)
    }
}

/// In a repository: the nearest to the model, and then the one with its name.
#[cfg(feature = "hub")]
pub(super) fn in_repository<'a>(
    kind: Companion,
    ggufs: &Ggufs<'a>,
    model: &str,
) -> Option<&'a str> {
    let folder = |path: &str| path.rsplit_once('/').map(|(folder, _)| folder.to_owned());
    let own = family(model);
    let rank = |gguf: &&Gguf<'a>| {
        let is_far = folder(gguf.parts[0]) != folder(model);
        (
            is_far,
            std::cmp::Reverse(kinship(gguf, &own)),
            kind.precision(gguf),
        )
    };
    let best = kind.among(ggufs).into_iter().min_by_key(rank)?;
    Some(best.parts[0]).filter(|&file| file != model)
}

/// An import's projector.
pub(super) fn of_import(model: &Path) -> Option<PathBuf> {
    Some(model.with_extension("").with_extension(PROJECTOR_ENDING)).filter(|path| path.is_file())
}

/// In the model's folder, which may hold other models too. A companion must have this model's name,
/// or a name that fits any while there is no other model that it could belong to.
pub(super) fn beside(kind: Companion, model: &Path) -> Option<PathBuf> {
    of_import(model)
        .filter(|_| kind == Companion::Projector)
        .or_else(|| {
            let name = file_name(model);
            let files = choice::files_in(std::path::absolute(model).ok()?.parent()?).ok()?;
            let ggufs = Ggufs::among(&Vec::from_iter(files.iter().map(String::as_str)));
            let is_it = |gguf: &&Gguf<'_>| gguf.parts[0] == name;
            let (models, own) = (ggufs.models(), family(&name));
            models.iter().copied().find(is_it)?;
            let is_alone = models.iter().all(|gguf| family(gguf.parts[0]) == own);
            let fits = |gguf: &&Gguf<'_>| match kinship(gguf, &own) {
                Some(words) => is_alone || words > 0 && words == own.len(),
                None => false,
            };
            let rank =
                |gguf: &&Gguf<'_>| (std::cmp::Reverse(kinship(gguf, &own)), kind.precision(gguf));
            let best = kind
                .among(&ggufs)
                .into_iter()
                .filter(fits)
                .min_by_key(rank)?;
            Some(model.with_file_name(best.parts[0]))
        })
}

/// How many words the companion's name has, if the model's starts with them.
fn kinship(companion: &Gguf<'_>, model: &[String]) -> Option<usize> {
    let words = family(companion.parts[0]);
    model.starts_with(&words).then_some(words.len())
}

/// The words that a model's name has in every quantisation.
fn family(path: &str) -> Vec<String> {
    let name = path.rsplit('/').next().unwrap_or(path);
    let name = (choice::split_name(name).map_or(name, |it| it.0)).to_lowercase();
    let mut is_in_label = false;
    let is_own = |word: &&str| {
        // The rest of a label such as `Q4_K_XL`.
        is_in_label = choice::is_quantization(word) || is_in_label && word.len() <= 3;
        !is_in_label && !word.is_empty() && !GENERIC.contains(word)
    };
    choice::words(&name)
        .filter(is_own)
        .map(Into::into)
        .collect()
}
