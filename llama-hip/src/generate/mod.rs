//! Generation, shared by sessions, chats and engines.
//!
//! | Type | Job |
//! |---|---|
//! | [`Job`] | Follows one request, from prefill to its last token |
//! | [`Batcher`] | Steps any number of jobs through the model, one batch at a time |
//! | `SlotAllocator`, `token_budget` | Give each job a slot, and its share of a batch's tokens |
//! | `KvCacheManager` | Reuses cached prefixes: from a slot, a checkpoint or the prompt cache |
//! | `Drafter` | Proposes tokens for speculative decoding |
//! | `TokenChooser` | Turns logits into tokens: biases, the constraint, then `sample::Sampler` |
//! | `Scoring` | Takes the log-probabilities of a prompt's own tokens |
//! | `SamplerPool`, `GrammarWorker` | Run choosers on other threads |
//! | [`PromptImages`] | Encodes a job's pictures as prefill reaches them |
//! | [`OutputProcessor`] | Makes events and an [`Output`] of the [`JobUpdate`]s, with a [`ReplyParser`] |

mod batcher;
mod cache;
mod draft;
mod grammar_worker;
mod images;
#[cfg(all(test, feature = "engine", feature = "pictures"))]
mod isolation_tests;
mod job;
mod options;
mod output;
mod output_processor;
mod prefill;
mod prompt;
mod reasoning_budget;
mod reply;
mod reply_parser;
#[cfg(feature = "engine")]
mod sampler_pool;
mod scoring;
mod slots;
mod token_budget;
mod token_chooser;

pub(crate) use self::batcher::Batcher;
pub(crate) use self::cache::{CacheRetention, KvCacheManager, SequenceSnapshot};
pub use self::draft::{DraftCount, DraftsBySource};
pub(crate) use self::images::{PlacedImages, PromptImages};
#[cfg(feature = "engine")]
pub(crate) use self::job::is_last;
pub(crate) use self::job::{Job, JobUpdate};
pub use self::options::GenerateOptions;
pub use self::output::{Event, FinishReason, Output, Usage};
pub(crate) use self::output_processor::OutputProcessor;
pub use self::prompt::Prompt;
#[cfg(feature = "worker")]
pub use self::prompt::TokenOrMarkup;
pub(crate) use self::prompt::{PreparedJob, check_length};
pub(crate) use self::reasoning_budget::ReasoningBudget;
#[cfg(any(feature = "engine", feature = "json"))]
pub(crate) use self::reply::EventSource;
pub use self::reply::Reply;
#[cfg(feature = "engine")]
pub(crate) use self::reply::record;
pub(crate) use self::reply_parser::{ReplyExpectations, ReplyParser};
pub(crate) use self::token_chooser::TokenConstraint;
