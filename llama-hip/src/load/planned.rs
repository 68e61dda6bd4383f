//! A model that has a plan, and the reading of its weights.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::fetched::Fetched;
use super::{mapping, rope};
use crate::device::{Host, Remotes};
use crate::native::{self, Context, ContextParams, ModelParams, Native};
use crate::os_path::OsPath;
use crate::plan::{Layout, MemoryPlan, MemoryTracker, PlannedProjector};
use crate::weights::{Files, Weights};
use crate::{Error, FetchProgress, FetchStage, ModelOptions, Placement, Result};

pub(crate) type Loaded = (Weights, MemoryPlan);

pub(super) struct Planned<'a> {
    pub(super) native: Native,
    pub(super) host: &'a Host,
    pub(super) options: &'a ModelOptions,
    pub(super) fetched: &'a Fetched,
    pub(super) placement: Placement,
    pub(super) layout: Layout,
    pub(super) projector: Option<PlannedProjector>,
    pub(super) head_share: Option<f32>,
    pub(super) remotes: Remotes,
}

impl Planned<'_> {
    pub(super) fn first_context(&self) -> ContextParams {
        self.layout.with_expert_cache(self.layout.first_context())
    }

    /// `Error::OutOfMemory` means that an allocation was refused.
    pub(super) fn read(&self) -> Result<Loaded> {
        let (Fetched { path, info, .. }, layout) = (self.fetched, &self.layout);
        let mut params = layout.estimator.params().clone();
        self.remotes.clone().hand_to(&mut params);
        params.set_flags(&info.implied_flags());
        mapping::settle(self.native, layout, info, &mut params);
        let is_mapped = params.may_map();
        let model = Arc::new(self.read_weights(params)?);
        // Only now is it known whether the devices really have the room.
        if !layout.devices.is_empty()
            && let Err(failure) = Context::new(&model, self.first_context())
            && failure.is_out_of_memory
        {
            return Err(layout.limits.refused(failure, None));
        }

        let load = |projector: &PlannedProjector| projector.load(&model, self.placement.gpus());
        let files = [path]
            .into_iter()
            .chain(self.projector.iter().map(|it| &it.path));
        let weights = Weights {
            identity: identity(
                self.native,
                files,
                self.options,
                layout.context.flash_attention,
            ),
            projector: self.projector.as_ref().map(load).transpose()?.flatten(),
            native: model,
            head_share: self.head_share,
            short_context: rope::short_context(info),
            path: path.clone(),
            info: info.clone(),
            placement: self.placement.clone(),
        };
        let plan = MemoryPlan {
            context: ContextParams {
                all_on_gpu: layout.is_offloaded(layout.layers),
                cells: layout.context.cells_each().min(layout.longest),
                sequences: 1,
                is_pooled: false,
                ..layout.context
            },
            is_reserved: self.options.pool.is_some_and(|pool| pool.is_reserved),
            is_mapped,
            files: Arc::clone(&self.fetched.files),
            tracker: Arc::new(MemoryTracker::new(layout.clone(), self.host.clone(), info)),
            idle: Mutex::default(),
        };
        Ok((weights, plan))
    }

    fn read_weights(&self, params: ModelParams) -> Result<native::Model> {
        let (Fetched { path, info, .. }, options) = (self.fetched, self.options);
        let (name, total) = (ggml_hip_layout::files::file_name(path), info.weight_bytes());
        let mut report = |fraction| {
            let done = (f64::from(fraction) * total as f64) as u64;
            let progress = FetchProgress::new(FetchStage::Load, &name, done, total);
            options.report(progress).is_continue()
        };
        if params.may_map() {
            self.fetched.files.watch();
        }
        // Weights that are read while their file is written to would be a mixture, for good.
        let files = Files::new(path, info);
        files.watch();
        let explain = |file, failure: native::Failure| match failure.is_out_of_memory {
            _ if options.cancel.is_cancelled() => Error::Cancelled,
            true => self.layout.limits.refused(failure, None),
            false => self.native.refusal(file, failure),
        };
        let mut model = native::Model::load(path, params, &mut report)
            .map_err(|failure| explain(path, failure))?;
        files.check()?;
        for (OsPath(adapter), scale) in &options.adapters {
            (model.add_adapter(adapter, *scale)).map_err(|failure| explain(adapter, failure))?;
        }
        if let Err(failure) = model.add_head() {
            tracing::warn!(target: "llama_hip", "the draft head is not used: {}", failure.reason);
        }
        Ok(model)
    }
}

/// Files count as the same by their path, size and time of change: hashing them would take longer
/// than recomputing a chat.
fn identity<'a>(
    native: Native,
    files: impl Iterator<Item = &'a PathBuf>,
    options: &ModelOptions,
    flash_attention: Option<bool>,
) -> String {
    let stamp = |path: &Path| {
        let metadata = path
            .metadata()
            .ok()
            .map(|metadata| (metadata.len(), metadata.modified().ok()));
        format!("{:?} {metadata:?}", path.canonicalize().ok())
    };
    let adapters: Vec<_> = options
        .adapters
        .iter()
        .map(|(path, scale)| (stamp(&path.0), scale))
        .collect();
    format!(
        "{} {} {adapters:?} {:?} {flash_attention:?}",
        native.runtime().manifest().id(),
        String::from_iter(files.map(|path| stamp(path))),
        options.kv_cache,
    )
}
