//! Generation, shared by sessions, chats and engines.
//!
//! A [`Job`] follows one request, whose tokens a picker decides. A [`Batcher`] steps any number of jobs through one
//! [`Cache`](cache::Cache), with the guesses of a [`Drafter`](draft::Drafter), and gives out [`Update`]s. A [`Reader`]
//! turns those into events and an [`Output`].

mod aside;
mod batcher;
mod cache;
#[cfg(feature = "engine")]
mod crew;
mod draft;
mod gallery;
#[cfg(all(test, feature = "engine", feature = "pictures"))]
mod isolation;
mod job;
mod options;
mod output;
mod parser;
mod picker;
mod prompt;
mod reader;
mod reply;
mod seating;
mod shares;

pub(crate) use self::batcher::Batcher;
pub(crate) use self::cache::{Retention, Snapshot};
pub(crate) use self::gallery::{Gallery, Placed};
#[cfg(feature = "engine")]
pub(crate) use self::job::is_last;
pub(crate) use self::job::{Job, Update};
pub use self::options::GenerateOptions;
pub use self::output::{Event, FinishReason, Output, Usage};
pub(crate) use self::parser::{Expected, ReplyParser};
pub(crate) use self::picker::Rules;
pub use self::prompt::Prompt;
pub(crate) use self::prompt::{Prepared, check_length};
pub(crate) use self::reader::Reader;
pub use self::reply::Reply;
#[cfg(feature = "engine")]
pub(crate) use self::reply::{Events, record};
