//! A model on Hugging Face, as `hf:` or one of the hub's own addresses names it.

use std::fmt;

use super::word::{is_tag, is_word};

const HOSTS: [&str; 3] = ["huggingface.co", "www.huggingface.co", "hf.co"];
/// The pages that show a revision, and a file or folder in it.
const ROUTES: [&str; 5] = ["resolve", "blob", "raw", "blame", "tree"];

#[derive(Clone, Debug, PartialEq)]
pub(super) struct HubName {
    pub repository: String,
    /// A branch, tag or commit other than `main`.
    pub revision: Option<String>,
    /// A GGUF's path in the repository. It excludes a quantisation.
    pub file: Option<String>,
    pub quantization: Option<String>,
}

impl HubName {
    /// `OWNER/REPO[@REVISION][/FILE.gguf | :QUANT]`
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.replace('\\', "/");
        let (place, quantization) = split_tag(&text);
        let (owner, rest) = place.split_once('/')?;
        let (name, rest) = rest.split_at(rest.find(['@', '/']).unwrap_or(rest.len()));
        let (revision, file) = match rest.strip_prefix('@') {
            Some(rest) if is_gguf(rest) => split_revision(rest),
            Some(revision) => (revision, None),
            None => ("main", rest.strip_prefix('/')),
        };
        Self::new([owner, name], revision, file, quantization)
    }

    /// What follows the host in an address of the hub, with or without its scheme.
    pub fn after_host(text: &str) -> Option<&str> {
        let text = match text.split_once("://") {
            Some((scheme, rest)) if is_among(scheme, &["http", "https"]) => rest,
            _ => text,
        };
        let (host, rest) = text.split_once(['/', '\\'])?;
        is_among(host, &HOSTS).then_some(rest)
    }

    /// `OWNER/REPO[/ROUTE/REVISION[/PATH]][:QUANT][?QUERY]`, or what [`parse`](Self::parse) takes.
    pub fn from_address(text: &str) -> Option<Self> {
        let text = text.split('#').next()?.replace('\\', "/");
        let (text, query) = text.split_once('?').unwrap_or((&text, ""));
        let (place, tag) = split_tag(text);
        // Ollama's word for no choice.
        let tag = tag.filter(|tag| !tag.eq_ignore_ascii_case("latest"));
        let (owner, name, rest) = match place.splitn(4, '/').collect::<Vec<_>>()[..] {
            [owner, name] if !name.contains('@') => (owner, name.trim_end_matches(".git"), "main"),
            [owner, name, route, rest] if ROUTES.contains(&route) => (owner, name, rest),
            _ => return Self::parse(text),
        };
        let (revision, path) = split_revision(rest);
        let shown = query
            .split('&')
            .find_map(|pair| pair.strip_prefix("show_file_info="));
        let path = match path.or(shown) {
            Some(path) => Some(percent_decode(path)?),
            None => None,
        };
        let (file, tag) = match path.as_deref() {
            Some(file) if is_gguf(file) => (Some(file), tag),
            Some(file) if file.ends_with(".safetensors") && !file.contains('/') => (None, tag),
            // A folder's name is a label in the paths of its files.
            Some(folder) if tag.is_none() => (None, Some(folder)),
            Some(_) => return None,
            None => (None, tag),
        };
        Self::new([owner, name], revision, file, tag)
    }

    fn new(
        repository: [&str; 2],
        revision: &str,
        file: Option<&str>,
        quantization: Option<&str>,
    ) -> Option<Self> {
        let revision = percent_decode(revision)?;
        let is_file = |file: &str| {
            let is_segment = |segment: &str| !segment.is_empty() && !segment.starts_with('.');
            is_gguf(file) && is_tag(file) && file.split('/').all(is_segment)
        };
        // The hub's cache writes `--` for the slash, so the hub allows no name that holds it.
        let is_valid = (repository.iter()).all(|word| is_word(word) && !word.contains("--"))
            && revision.split('/').all(is_word)
            && !is_gguf(&revision)
            && file.is_none_or(|file| is_file(file) && quantization.is_none())
            && quantization.is_none_or(is_tag);
        is_valid.then(|| Self {
            repository: repository.join("/"),
            revision: Some(revision).filter(|revision| revision != "main"),
            file: file.map(str::to_owned),
            quantization: quantization.map(str::to_owned),
        })
    }
}

impl fmt::Display for HubName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.repository)?;
        match &self.revision {
            Some(revision) if self.file.is_some() => {
                write!(f, "@{}", revision.replace('/', "%2F"))?
            }
            Some(revision) => write!(f, "@{revision}")?,
            None => {}
        }
        match (&self.file, &self.quantization) {
            (Some(file), _) => write!(f, "/{file}"),
            (_, Some(quantization)) => write!(f, ":{quantization}"),
            _ => Ok(()),
        }
    }
}

fn split_tag(text: &str) -> (&str, Option<&str>) {
    let (place, tag) = text
        .split_once(':')
        .map_or((text, None), |(place, tag)| (place, Some(tag.trim())));
    (place.trim_end().trim_end_matches('/'), tag)
}

/// Before a path, the hub lets only its own references keep their slashes unescaped.
fn split_revision(text: &str) -> (&str, Option<&str>) {
    let is_special = text.starts_with("refs/pr/") || text.starts_with("refs/convert/");
    match text.match_indices('/').nth(if is_special { 2 } else { 0 }) {
        Some((at, _)) => (&text[..at], Some(&text[at + 1..])),
        None => (text, None),
    }
}

fn percent_decode(text: &str) -> Option<String> {
    let mut pieces = text.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}

fn is_gguf(path: &str) -> bool {
    path.to_ascii_lowercase().ends_with(".gguf")
}

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}
