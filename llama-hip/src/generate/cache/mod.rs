//! What has been evaluated, and every way to avoid evaluating it again.
//!
//! [`Sequences`](sequences::Sequences) keeps a context in step with a record of each of its sequences. A [`KvCacheManager`]
//! adds the prompt cache behind those, and the batch that goes into them.

mod batch_builder;
mod checkpoint_schedule;
mod checkpoints;
mod copy_cost;
#[cfg(test)]
mod draft_tests;
mod kv_cache;
mod pool;
mod prompt_cache;
mod rope_factors;
#[cfg(test)]
mod save_tests;
mod saved_state;
mod sequence_record;
mod sequences;
mod spare_buffer;
mod state_size;

pub(crate) use self::kv_cache::CacheRetention;
pub(crate) use self::kv_cache::KvCacheManager;
pub(super) use self::rope_factors::RopeFactors;
pub(super) use self::sequence_record::common_length;
pub(crate) use self::sequences::SequenceSnapshot;
