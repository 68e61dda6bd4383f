//! Which projector belongs to a model.

use std::path::{Path, PathBuf};

use ggml_hip_layout::files::file_name;

use super::choice::{self, Gguf, Ggufs};
use crate::gguf::PROJECTOR_ENDING;

/// The most usual first.
const PRECISIONS: [&str; 4] = ["F16", "BF16", "Q8_0", "F32"];
/// The words of a file's name that say nothing of which model it is.
const GENERIC: [&str; 14] = [
    "bf16", "f16", "f32", "fp16", "fp32", "ggml", "gguf", "i1", "imatrix", "mmproj", "model",
    "mxfp4", "text", "ud",
];

/// In a repository: the nearest to the model, and then the one with its name.
#[cfg(feature = "hub")]
pub(super) fn in_repository<'a>(ggufs: &Ggufs<'a>, model: &str) -> Option<&'a str> {
    let folder = |path: &str| path.rsplit_once('/').map(|(folder, _)| folder.to_owned());
    let own = family(model);
    let rank = |gguf: &&Gguf<'a>| {
        let is_far = folder(gguf.parts[0]) != folder(model);
        (
            is_far,
            std::cmp::Reverse(kinship(gguf, &own)),
            precision(gguf),
        )
    };
    Some(ggufs.projectors().min_by_key(rank)?.parts[0])
}

/// That of an import.
pub(super) fn of_import(model: &Path) -> Option<PathBuf> {
    Some(model.with_extension("").with_extension(PROJECTOR_ENDING)).filter(|path| path.is_file())
}

/// In the model's folder, which may hold other models too. A projector must have this model's name,
/// or a name that fits any while there is no other model that it could belong to.
pub(super) fn beside(model: &Path) -> Option<PathBuf> {
    of_import(model).or_else(|| {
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
        let rank = |gguf: &&Gguf<'_>| (std::cmp::Reverse(kinship(gguf, &own)), precision(gguf));
        let projector = ggufs.projectors().filter(fits).min_by_key(rank)?;
        Some(model.with_file_name(projector.parts[0]))
    })
}

/// How many words the projector's name has, if the model's starts with them.
fn kinship(projector: &Gguf<'_>, model: &[String]) -> Option<usize> {
    let words = family(projector.parts[0]);
    model.starts_with(&words).then_some(words.len())
}

fn precision(projector: &Gguf<'_>) -> usize {
    let place = PRECISIONS.iter().position(|it| projector.has_label(it));
    place.unwrap_or(usize::MAX)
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
