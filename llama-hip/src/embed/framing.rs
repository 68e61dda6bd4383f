//! The tokens that a model expects around a text to embed, or a query and a text to score.

use llama_hip_models::gguf::keys::{DEFAULT_PROMPT, SECOND_SEGMENT, TRUNCATES_START};

use crate::model::LocalModel;
use crate::{Error, MetadataValue, ModelInfo, Result, Token};

/// llama.cpp's number for the pooling that gives a reranker's score.
const RANK_POOLING: u32 = 4;
const TEMPLATE: &str = "tokenizer.chat_template.rerank";

pub(super) fn is_reranker(info: &ModelInfo) -> bool {
    // A BERT reranker may name no pooling, and is then known by its head.
    let labels = format!("{}.classifier.output_labels", info.architecture());
    let has_classifier = info.has_classifier() || info.get(&labels).is_some();
    info.pooling()
        .map_or(has_classifier, |kind| kind == RANK_POOLING)
}

/// The tokens of a text to embed, which is the one at `index`.
pub(super) fn single(
    model: &LocalModel,
    index: usize,
    text: &str,
    truncate: bool,
) -> Result<Vec<Token>> {
    let (window, (first, last)) = (Window::of(model), model.special_tokens());
    let (first, last) = (first.as_slice(), last.as_slice());
    let tokens = window.tokenize(model, text)?;
    let room = window.size.saturating_sub(first.len() + last.len()).max(1);
    let kept = window.keep(&tokens, if truncate { room } else { usize::MAX });
    window.check([first, kept, last].concat(), index, truncate)
}

/// Tokens to embed as they are, but for their length.
pub(super) fn given(
    model: &LocalModel,
    index: usize,
    tokens: &[Token],
    truncate: bool,
) -> Result<Vec<Token>> {
    model.tokenizer().check(tokens)?;
    let window = Window::of(model);
    let kept = window.keep(tokens, if truncate { window.size } else { usize::MAX });
    window.check(kept.to_vec(), index, truncate)
}

/// A query, and what surrounds it and each text that is scored against it.
pub(super) struct Pair<'a> {
    model: &'a LocalModel,
    window: Window,
    query: String,
    query_tokens: Vec<Token>,
    /// What comes before the document, and what after it.
    template: Option<(String, String)>,
}

impl<'a> Pair<'a> {
    pub(super) fn new(model: &'a LocalModel, query: &str) -> Result<Self> {
        let template = model.info().get(TEMPLATE).and_then(|template| {
            let template = template.to_string();
            let (before, after) = template.split_once("{document}")?;
            Some((before.to_owned(), after.to_owned()))
        });
        let prompt = model.info().get(DEFAULT_PROMPT).map(|it| it.to_string());
        let (query, window) = (prompt.unwrap_or_default() + query, Window::of(model));
        Ok(Self {
            model,
            query_tokens: window.tokenize(model, &query)?,
            query,
            window,
            template,
        })
    }

    pub(super) fn with(&self, index: usize, text: &str, truncate: bool) -> Result<Vec<Token>> {
        let text_tokens = self.window.tokenize(self.model, text)?;
        let lengths = [self.query_tokens.len(), text_tokens.len()];
        let mut room = if truncate {
            self.window.size
        } else {
            usize::MAX
        };
        // The first round finds the size of the frame. A cut text may then get other tokens in a template.
        loop {
            let [query_count, text_count] = longest_first(lengths, room);
            let query = self.window.keep(&self.query_tokens, query_count);
            let kept = self.window.keep(&text_tokens, text_count);
            let tokens = match &self.template {
                None => self.separated(query, kept)?,
                Some(template) => self.filled(
                    template,
                    &self.spelt(&self.query, query, lengths[0])?,
                    &self.spelt(text, kept, lengths[1])?,
                )?,
            };
            let excess = tokens.len().saturating_sub(self.window.size);
            if !truncate || excess == 0 || excess >= query_count + text_count {
                return self.window.check(tokens, index, truncate);
            }
            room = query_count + text_count - excess;
        }
    }

    fn separated(&self, query: &[Token], text: &[Token]) -> Result<Vec<Token>> {
        let (first, last) = self.model.special_tokens();
        let (first, last) = (first.as_slice(), last.as_slice());
        let separator = self.model.weights().native.second_separator();
        let mut second = [text, last].concat();
        if let Some(shift) = self.model.info().hyperparameter(SECOND_SEGMENT) {
            (second.iter_mut()).for_each(|token| *token = token.saturating_add(shift));
            self.model.tokenizer().check(&second)?;
        }
        Ok([first, query, last, separator.as_slice(), &second].concat())
    }

    /// It is tokenized as one text, as in training: a space before the document joins its first word.
    fn filled(
        &self,
        (before, after): &(String, String),
        query: &str,
        text: &str,
    ) -> Result<Vec<Token>> {
        let tokenizer = self.model.tokenizer();
        let query = tokenizer.mark(query);
        let [before, after] = [before, after].map(|part| part.replace("{query}", &query));
        tokenizer.encode_markup(&[before, tokenizer.mark(text), after].concat())
    }

    /// The part of `text` that `kept` spell, out of its `count` tokens.
    fn spelt(&self, text: &str, kept: &[Token], count: usize) -> Result<String> {
        if kept.len() == count && count <= self.window.size {
            return Ok(text.to_owned());
        }
        let part = self.model.tokenizer().decode(kept)?;
        Ok(part.trim_matches(char::REPLACEMENT_CHARACTER).to_owned())
    }
}

/// The lengths of two texts within `room`, as the `tokenizers` library cuts them: the longer gives
/// way until they are equal, and then both do.
fn longest_first(lengths: [usize; 2], room: usize) -> [usize; 2] {
    let shorter = usize::from(lengths[0] > lengths[1]);
    let mut kept = lengths;
    kept[shorter] = lengths[shorter].min(room / 2);
    kept[1 - shorter] = lengths[1 - shorter].min(room - kept[shorter]);
    kept
}

/// The most tokens that the model reads at once.
struct Window {
    size: usize,
    keeps_end: bool,
}

impl Window {
    fn of(model: &LocalModel) -> Self {
        // An encoder has no position past the length it was trained on.
        let trained = model.info().context_length().unwrap_or(u32::MAX);
        Self {
            size: model.context_size().min(trained as usize),
            keeps_end: model.info().get(TRUNCATES_START) == Some(MetadataValue::Bool(true)),
        }
    }

    /// Of a text that is far too long, only so many as show that, unless it is the end that counts.
    fn tokenize(&self, model: &LocalModel, text: &str) -> Result<Vec<Token>> {
        match self.keeps_end {
            true => model.tokenizer().encode_text(text),
            false => model.tokenizer().encode_start(text, self.size),
        }
    }

    fn keep<'t>(&self, tokens: &'t [Token], count: usize) -> &'t [Token] {
        match self.keeps_end {
            true => &tokens[tokens.len().saturating_sub(count)..],
            false => &tokens[..tokens.len().min(count)],
        }
    }

    fn check(&self, tokens: Vec<Token>, index: usize, truncate: bool) -> Result<Vec<Token>> {
        match tokens.len() {
            0 => Err(Error::invalid(
                "a text to embed",
                "it is empty",
                "leave it out",
            )),
            count if count > self.size => Err(Error::TooLong {
                tokens: count,
                limit: self.size,
                index: Some(index),
                fix: match truncate {
                    true => "load the model with a larger context",
                    false => "split the text, or ask for truncation",
                },
            }),
            _ => Ok(tokens),
        }
    }
}

/// The lengths that `tokenizers` 0.23.3 keeps of each pair.
#[test]
fn a_pair_is_cut_as_transformers_cuts_it() {
    for (lengths, kept) in [
        ([3, 4], [3, 4]),
        ([2, 30], [2, 7]),
        ([30, 2], [7, 2]),
        ([8, 8], [4, 5]),
        ([9, 8], [5, 4]),
        ([5, 30], [4, 5]),
        ([30, 0], [9, 0]),
    ] {
        assert_eq!(longest_first(lengths, 9), kept, "{lengths:?}");
    }
}
