//! A model with its devices chosen, from which plans are made.

use super::fetched::Fetched;
use super::planned::Planned;
use crate::device::{Choice, Chooser, Host, Remotes};
use crate::native::{ContextParams, Native, Purpose};
use crate::plan::{PlannedProjector, Planner, Refusals, place};
use crate::{ModelOptions, Result};

/// Even measuring a context takes time and memory in proportion, and a file can claim any length.
const MAX_DEFAULT_CONTEXT: usize = 1 << 20;
/// Many contexts share that, but each may have this.
const MIN_SHARE: usize = 8192;

pub(super) struct Candidate<'a> {
    pub(super) native: Native,
    pub(super) host: Host,
    pub(super) options: &'a ModelOptions,
    pub(super) fetched: Fetched,
    pub(super) chooser: Chooser<'a>,
    pub(super) choice: Choice,
    pub(super) remotes: Remotes,
}

impl Candidate<'_> {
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
            projector: projector.as_ref(),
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
            layout,
            projector,
            remotes,
        })
    }

    fn wanted_context(&self) -> ContextParams {
        let options = self.options;
        let count = options.parallel.unwrap_or(1);
        let longest = (MAX_DEFAULT_CONTEXT / count.next_power_of_two()).max(MIN_SHARE);
        let trained =
            (self.fetched.info.context_length()).map_or(longest, |tokens| tokens as usize);
        let is_faulty =
            self.choice.forbids_flash_attention() || self.remotes.forbids_flash_attention;
        ContextParams {
            purpose: Purpose::Generate,
            cells: count * options.context_size.unwrap_or(trained.clamp(2, longest)),
            sequences: count,
            threads: options
                .threads
                .unwrap_or_else(|| self.native.physical_cores()),
            kv_cache: options.kv_cache,
            flash_attention: options.flash_attention.or(is_faulty.then_some(false)),
            on_gpu: false,
            all_on_gpu: false,
        }
    }
}
