//! What has been evaluated, and every way to avoid evaluating it again.
//!
//! [`Sequences`](sequences::Sequences) keeps a context in step with a record of each of its sequences. A [`Cache`]
//! adds the prompt cache behind those, and the batch that goes into them.

mod checkpoints;
mod costs;
mod factors;
mod queue;
mod record;
mod schedule;
mod sequences;
mod shelf;
mod store;

pub(super) use self::factors::RopeFactors;
pub(super) use self::record::common_length;
pub(crate) use self::sequences::Snapshot;
pub(super) use self::store::Cache;
pub(crate) use self::store::Retention;
