//! The tokens that a model expects around a text to embed, or a query and a text to score.

use crate::gguf::SECOND_SEGMENT;
use crate::{Error, MetadataValue, Model, ModelInfo, Result, Token};

/// llama.cpp's number for the pooling that gives a reranker's score.
const RANK_POOLING: u32 = 4;
const TEMPLATE: &str = "tokenizer.chat_template.rerank";

/// llama.cpp's number, if the model names a pooling.
pub(super) fn own_pooling(info: &ModelInfo) -> Option<u32> {
    info.hyperparameter("pooling_type")
        .filter(|&kind| kind != 0)
}

pub(super) fn is_reranker(info: &ModelInfo) -> bool {
    // A BERT reranker may name no pooling, and is then known by its head.
    let labels = format!("{}.classifier.output_labels", info.architecture());
    let has_classifier = info.has_classifier() || info.get(&labels).is_some();
    own_pooling(info).map_or(has_classifier, |kind| kind == RANK_POOLING)
}

/// The tokens of a text to embed, which is the one at `index`.
pub(super) fn single(
    model: &Model,
    index: usize,
    text: &str,
    truncate: bool,
) -> Result<Vec<Token>> {
    let (first, last) = model.weights().native.frame();
    let frame = Frame {
        before: first.as_slice(),
        after: last.as_slice(),
    };
    frame.around(model, index, text, truncate)
}

/// What surrounds each text that is scored against one query.
pub(super) struct Pair<'a> {
    model: &'a Model,
    before: Vec<Token>,
    after: Vec<Token>,
}

impl<'a> Pair<'a> {
    pub(super) fn new(model: &'a Model, query: &str) -> Result<Self> {
        let (tokenizer, native) = (model.tokenizer(), &model.weights().native);
        if let Some(MetadataValue::Text(template)) = model.info().get(TEMPLATE)
            && let Some((before, after)) = template.split_once("{document}")
        {
            let fill = |part: &str| {
                tokenizer.encode_markup(&part.replace("{query}", &tokenizer.mark(query)))
            };
            let (before, after) = (fill(before)?, fill(after)?);
            return Ok(Self {
                model,
                before,
                after,
            });
        }
        let (first, last) = native.frame();
        let query = first.into_iter().chain(model.tokenize(query)?).chain(last);
        Ok(Self {
            model,
            before: query.chain(native.second_separator()).collect(),
            after: last.into_iter().collect(),
        })
    }

    pub(super) fn with(&self, index: usize, text: &str, truncate: bool) -> Result<Vec<Token>> {
        let Self {
            model,
            before,
            after,
        } = self;
        let mut tokens = Frame { before, after }.around(model, index, text, truncate)?;
        if let Some(shift) = model.info().hyperparameter(SECOND_SEGMENT) {
            (tokens[before.len()..].iter_mut())
                .for_each(|token| *token = token.saturating_add(shift));
            model.tokenizer().check(&tokens)?;
        }
        Ok(tokens)
    }
}

struct Frame<'a> {
    before: &'a [Token],
    after: &'a [Token],
}

impl Frame<'_> {
    fn around(self, model: &Model, index: usize, text: &str, truncate: bool) -> Result<Vec<Token>> {
        // An encoder has no position past the length it was trained on.
        let trained = model
            .info()
            .context_length()
            .map_or(usize::MAX, |tokens| tokens as usize);
        let (limit, frame) = (
            model.context_size().min(trained),
            self.before.len() + self.after.len(),
        );
        let mut tokens = model.tokenize(text)?;
        if truncate {
            tokens.truncate(limit.saturating_sub(frame).max(1));
        }
        match tokens.len() + frame {
            0 => Err(Error::invalid(
                "a text to embed",
                "it is empty",
                "leave it out",
            )),
            tokens if tokens > limit => Err(Error::TooLong {
                tokens,
                limit,
                index: Some(index),
                fix: match truncate {
                    true => "shorten the query",
                    false => "split the text, or ask for truncation",
                },
            }),
            _ => Ok([self.before, &tokens, self.after].concat()),
        }
    }
}
