//! A model with its devices chosen, from which plans are made.

use std::path::PathBuf;

use super::fetched::Fetched;
use super::head::PlannedHead;
use super::planned::Planned;
use crate::device::{Choice, Chooser, Host, Remotes};
use crate::native::{ContextParams, ExpertCache, Native, Purpose, Speculation};
use crate::plan::{PlannedProjector, Planner, Refusals, longest_by_default, place, wanted_pool};
use crate::{ModelOptions, Result};

pub(super) struct Candidate<'a> {
    pub(super) native: Native,
    pub(super) host: Host,
    pub(super) options: &'a ModelOptions,
    pub(super) fetched: Fetched,
    pub(super) chooser: Chooser<'a>,
    pub(super) choice: Choice,
    pub(super) remotes: Remotes,
    pub(super) head: Option<PlannedHead>,
}

impl Candidate<'_> {
    /// With the `named` draft head, or any that the model has.
    pub(super) fn with_head(mut self, named: Option<PathBuf>) -> Self {
        if self.options.speculates() && !self.fetched.info.is_embedding_model() {
            self.head =
                PlannedHead::choose(self.native, &self.fetched, named, self.wanted_context());
        }
        self
    }

    pub(super) fn plan(
        &self,
        beside: Option<&Planned<'_>>,
        refusals: &Refusals,
    ) -> Result<Planned<'_>> {
        let Self {
            native,
            options,
            fetched,
            ..
        } = self;
        let (context, mut remotes) = (self.wanted_context(), self.remotes.clone());
        let named = options.projector.clone().map(|path| path.0);
        let projector =
            PlannedProjector::choose(*native, named, fetched.projector.clone(), context)?;
        let planner = Planner {
            native: *native,
            host: &self.host,
            path: &fetched.path,
            files: &fetched.files,
            info: &fetched.info,
            options,
            context,
            longest: self.longest(),
            projector: projector.as_ref(),
            head: self.head.as_ref().map(|head| &head.location),
            beside: beside.map(|other| &other.layout),
            refusals,
        };
        let (placement, layout) =
            place(&planner, &self.chooser, self.choice.clone(), &mut remotes)?;
        Ok(Planned {
            native: *native,
            host: &self.host,
            options,
            fetched,
            placement,
            head_share: (self.head.as_ref().map(|head| head.share))
                .filter(|_| layout.context.speculation.has_head),
            layout,
            projector,
            remotes,
        })
    }

    /// The most tokens in one sequence.
    fn longest(&self) -> usize {
        let contexts = self
            .options
            .parallel
            .filter(|_| self.options.pool.is_none());
        let by_default =
            || longest_by_default(self.fetched.info.context_length(), contexts.unwrap_or(1));
        self.options.context_size.unwrap_or_else(by_default)
    }

    fn wanted_context(&self) -> ContextParams {
        let options = self.options;
        let count = options.parallel.unwrap_or(1);
        let pool = options.pool.filter(|_| options.context_size.is_none());
        let is_faulty =
            self.choice.forbids_flash_attention() || self.remotes.forbids_flash_attention;
        ContextParams {
            purpose: Purpose::Generate,
            cells: pool.map_or(count * self.longest(), |pool| {
                wanted_pool(count, self.longest(), pool.is_reserved)
            }),
            sequences: pool.map_or(count, |pool| pool.sequences),
            is_pooled: pool.is_some(),
            prompt_batch: options.batch_size.unwrap_or(ContextParams::USUAL_BATCH),
            expert_cache: ExpertCache::default(),
            speculation: Speculation::default(),
            threads: options.thread_count(self.native),
            kv_cache: options.kv_cache,
            flash_attention: options.flash_attention.or(is_faulty.then_some(false)),
            on_gpu: false,
            all_on_gpu: false,
        }
    }
}
