//! Where drafts came from, and how they fared.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Source {
    #[default]
    Ngram,
    Head,
    Model,
}

impl Source {
    pub(super) const COUNT: usize = 3;
}

/// The tokens that one source drafted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DraftCount {
    /// All of them.
    pub drafted: usize,
    /// Those that the model then generated.
    pub accepted: usize,
}

/// A reply's drafted tokens, by their source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct DraftsBySource {
    /// From what the prompt and the reply repeat.
    pub ngram: DraftCount,
    /// From the model's multi-token head.
    pub head: DraftCount,
    /// From a [draft model](crate::ModelOptions::draft).
    pub model: DraftCount,
}

impl DraftsBySource {
    /// Each field, with its name.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, DraftCount)> + use<> {
        [
            ("ngram", self.ngram),
            ("head", self.head),
            ("model", self.model),
        ]
        .into_iter()
    }

    pub(crate) fn of(&mut self, source: Source) -> &mut DraftCount {
        match source {
            Source::Ngram => &mut self.ngram,
            Source::Head => &mut self.head,
            Source::Model => &mut self.model,
        }
    }
}

impl AddAssign for DraftCount {
    fn add_assign(&mut self, more: Self) {
        self.drafted += more.drafted;
        self.accepted += more.accepted;
    }
}

impl AddAssign for DraftsBySource {
    fn add_assign(&mut self, more: Self) {
        self.ngram += more.ngram;
        self.head += more.head;
        self.model += more.model;
    }
}
