//! The steps of loading: fetch, validate, choose devices, fit to memory, read the weights.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use llama_hip_models::gguf;

use super::{draft, mapping, rope};
use crate::device::{self, Host, Remotes};
use crate::native::{self, ContextParams, ModelParams, Native, Purpose};
use crate::os_path::OsPath;
use crate::plan::{Layout, Limits, MemoryPlan, MemoryTracker, PlannedProjector, Planner, place};
use crate::weights::Files;
use crate::weights::Weights;
use crate::{Error, FetchProgress, FetchStage, ModelInfo, ModelOptions, Placement, Result, Source};

/// Even measuring a context takes time and memory in proportion, and a file can claim any length.
const MAX_DEFAULT_CONTEXT: usize = 1 << 20;
/// Many contexts share that, but each may have this.
const MIN_SHARE: usize = 8192;

pub(crate) type Loaded = (Weights, MemoryPlan);

/// A model whose weights are yet to be read.
pub(super) struct Planned {
    native: Native,
    host: Host,
    path: PathBuf,
    files: Arc<Files>,
    info: ModelInfo,
    placement: Placement,
    layout: Layout,
    projector: Option<PlannedProjector>,
    remotes: Remotes,
}

/// The model, and any draft model that it can use.
pub(crate) fn load(source: Source, options: &ModelOptions) -> Result<(Loaded, Option<Loaded>)> {
    options.validate()?;
    let draft_options = options.for_draft();
    let plan_draft = |name| plan(Host::current, Source::parse(name)?, &draft_options, None);
    let draft = options
        .draft
        .as_ref()
        .map(|name| plan_draft(&name.0))
        .transpose()?;
    let model = plan(Host::current, source, options, draft.as_ref())?;
    if let Some(draft) = &draft {
        draft::check_vocabulary(&model.info, &draft.info)?;
    }
    model.placement.announce(options.device_request().device);
    let model = model.read(options)?;
    let draft = draft.filter(|_| draft::is_of_use_to(&model.0));
    let draft = draft.map(|draft| draft.read(&draft_options)).transpose()?;
    (draft.iter()).try_for_each(|(weights, _)| draft::check_memory(weights))?;
    Ok((model, draft))
}

/// Where a load would put the model now.
pub(crate) fn placement(source: Source, options: &ModelOptions) -> Result<Placement> {
    options.validate()?;
    Ok(plan(Host::current, source, options, None)?.placement)
}

pub(super) fn plan(
    host: impl FnOnce(Native) -> Result<Host>,
    source: Source,
    options: &ModelOptions,
    beside: Option<&Planned>,
) -> Result<Planned> {
    let name = source.to_string();
    let checking = FetchProgress::new(FetchStage::Check, &name, 0, 0);
    if options.report(checking).is_break() {
        return Err(Error::Cancelled);
    }
    let native = Native::get()?;
    // Before any download: a required GPU that is absent should not cost the wait.
    let choice = device::choose(native, options.device_request())?;
    #[cfg(feature = "rpc")]
    let mut remotes = Remotes::connect(
        native,
        &options.rpc,
        &options.rpc_auth,
        options.device_request(),
    )?;
    #[cfg(not(feature = "rpc"))]
    let mut remotes = Remotes::default();
    let is_faulty = choice.forbids_flash_attention() || remotes.forbids_flash_attention;
    let flash_attention = (options.flash_attention).or(is_faulty.then_some(false));

    let wants_projector =
        cfg!(feature = "pictures") && !options.skips_projector && options.projector.is_none();
    let located = source
        .0
        .locate(wants_projector, &mut |progress| options.report(progress));
    let (path, found_projector) = located.map_err(|error| {
        if options.cancel.is_cancelled() {
            Error::Cancelled
        } else {
            error.into()
        }
    })?;
    let info = gguf::validate(&path)?;
    for (OsPath(adapter), _) in &options.adapters {
        gguf::validate_adapter(adapter)?;
    }

    let count = options.parallel.unwrap_or(1);
    let trained_context = info
        .context_length()
        .map_or(MAX_DEFAULT_CONTEXT, |tokens| tokens as usize)
        .clamp(
            2,
            (MAX_DEFAULT_CONTEXT / count.next_power_of_two()).max(MIN_SHARE),
        );
    let layers = layers(&info);
    let (host, files) = (host(native)?, Arc::new(Files::new(&path, &info)));
    let context = ContextParams {
        purpose: Purpose::Generate,
        cells: count * options.context_size.unwrap_or(trained_context),
        sequences: count,
        threads: options.threads.unwrap_or_else(|| native.physical_cores()),
        kv_cache: options.kv_cache,
        flash_attention,
        on_gpu: false,
        all_on_gpu: false,
    };
    let named = options.projector.clone().map(|path| path.0);
    let projector = PlannedProjector::choose(native, named, found_projector, context)?;
    let planner = Planner {
        native,
        host: &host,
        path: &path,
        files: &files,
        info: &info,
        options,
        layers,
        context,
        projector: projector.as_ref(),
        beside: beside.map(|other| &other.layout),
    };
    let (placement, layout) = place(&planner, choice, &mut remotes)?;
    Ok(Planned {
        native,
        host,
        path,
        files,
        info,
        placement,
        remotes,
        layout,
        projector,
    })
}

impl Planned {
    pub(super) fn read(self, options: &ModelOptions) -> Result<Loaded> {
        let Self {
            native,
            host,
            path,
            files,
            info,
            placement,
            layout,
            projector,
            remotes,
        } = self;
        let mut params = layout.estimator.params().clone();
        remotes.hand_to(&mut params);
        params.may_repack = !layout.is_paging;
        params.set_flags(&info.implied_flags());
        if !mapping::is_needed(native, &layout, &info, layers(&info)) {
            params.prefer_reading();
        }
        if params.may_map() {
            files.watch();
        }
        let plan = MemoryPlan {
            context: ContextParams {
                all_on_gpu: placement.gpu_layers() == layers(&info) && !params.has_overrides(),
                ..layout.context.sized(1, layout.context.cells_each())
            },
            is_fixed: options.context_size.is_some(),
            is_mapped: params.may_map(),
            files,
            tracker: Arc::new(MemoryTracker::new(layout, host, &info)),
            idle: Mutex::default(),
        };
        let limits = plan.tracker.limits();
        let model = Arc::new(read_weights(
            native,
            (&path, &info),
            params,
            limits,
            options,
        )?);
        let load = |projector: &PlannedProjector| projector.load(&model, placement.gpus());
        let files = [&path]
            .into_iter()
            .chain(projector.iter().map(|it| &it.path));
        let weights = Weights {
            identity: identity(native, files, options, plan.context.flash_attention),
            projector: projector.as_ref().map(load).transpose()?.flatten(),
            native: model,
            short_context: rope::short_context(&info),
            path,
            info,
            placement,
        };
        Ok((weights, plan))
    }
}

/// llama.cpp counts the output layer too.
fn layers(info: &ModelInfo) -> usize {
    info.layer_count().map_or(0, |blocks| blocks as usize) + 1
}

fn read_weights(
    native: Native,
    (path, info): (&Path, &ModelInfo),
    params: ModelParams,
    limits: &Limits,
    options: &ModelOptions,
) -> Result<native::Model> {
    let (name, total) = (ggml_hip_layout::files::file_name(path), info.weight_bytes());
    let mut report = |fraction| {
        let done = (f64::from(fraction) * total as f64) as u64;
        let progress = FetchProgress::new(FetchStage::Load, &name, done, total);
        options.report(progress).is_continue()
    };
    // Weights that are read while their file is written to would be a mixture, for good.
    let files = Files::new(path, info);
    files.watch();
    let mut model = native::Model::load(path, params, &mut report).map_err(|failure| {
        if options.cancel.is_cancelled() {
            Error::Cancelled
        } else if failure.is_out_of_memory {
            limits.refused(failure, None)
        } else {
            native.refusal(path, failure)
        }
    })?;
    files.check()?;
    for (OsPath(adapter), scale) in &options.adapters {
        model
            .add_adapter(adapter, *scale)
            .map_err(|failure| native.refusal(adapter, failure))?;
    }
    Ok(model)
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
