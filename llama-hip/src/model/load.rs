//! The steps of loading: fetch, validate, choose devices, fit to memory, read the weights.

use std::ffi::OsStr;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Once};

use super::memory::{Limits, Plan, Planner};
use super::{Loaded, Model, ModelOptions};
use crate::device::{self, Choice};
use crate::native::{self, ContextParams, Native, Purpose};
use crate::text::Tokenizer;
use crate::{CpuReason, Device, Error, FetchProgress, Placement, Result, Source, gguf};

/// Even measuring a context takes time and memory in proportion, and a file can claim any length.
const MAX_DEFAULT_CONTEXT: usize = 1 << 20;

pub(super) fn load(source: &OsStr, options: &ModelOptions) -> Result<Model> {
    let source = Source::parse(source)?;
    let native = Native::get()?;
    // Before any download: a required GPU that is absent should not cost the wait.
    let device = if options.gpu_layers == Some(0) {
        Device::Cpu
    } else {
        options.device
    };
    let choice = device::choose(native, device, &options.gpus)?;

    let mut check_cancel = |_: FetchProgress<'_>| {
        if options.cancel.is_cancelled() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };
    let path = source.locate(&mut check_cancel).map_err(|error| {
        if options.cancel.is_cancelled() {
            Error::Cancelled
        } else {
            error.into()
        }
    })?;
    let info = gguf::validate(&path)?;
    for (adapter, _) in &options.adapters {
        gguf::validate_adapter(adapter)?;
    }

    let trained_context = info
        .context_length()
        .map_or(MAX_DEFAULT_CONTEXT, |tokens| tokens as usize)
        .clamp(2, MAX_DEFAULT_CONTEXT);
    let planner = Planner {
        native,
        path: &path,
        options,
        weight_bytes: info.weight_bytes(),
        context: ContextParams {
            purpose: Purpose::Generate,
            cells: options.context_size.unwrap_or(trained_context),
            sequences: 1,
            threads: options.threads.unwrap_or_else(|| native.physical_cores()),
            kv_cache: options.kv_cache,
            flash_attention: options.flash_attention,
            on_gpu: false,
            all_on_gpu: false,
        },
    };
    let (
        choice,
        Plan {
            model: params,
            mut context,
            limits,
        },
    ) = place(&planner, choice)?;

    // llama.cpp counts the output layer too.
    let layers = info.layer_count().map_or(0, |blocks| blocks as usize) + 1;
    let placement = Placement::new(
        choice,
        params.gpu_layers.unwrap_or(layers).min(layers),
        layers,
    );
    announce(&placement, device);
    context.all_on_gpu = placement.gpu_layers() == layers && !params.has_overrides();

    let model = Arc::new(read_weights(native, &path, params, &limits, options)?);
    Ok(Model(Arc::new(Loaded {
        tokenizer: Arc::new(
            Tokenizer::new(&model).map_err(|failure| Error::load(native, &path, failure))?,
        ),
        native: model,
        templates: Default::default(),
        #[cfg(feature = "json")]
        guidance: Default::default(),
        context,
        context_is_fixed: options.context_size.is_some(),
        identity: identity(native, &path, options),
        memory: limits,
        path,
        info,
        placement,
    })))
}

/// Plans for the chosen devices, or for the CPU where nothing fits a GPU that was only preferred.
fn place(planner: &Planner<'_>, choice: Choice) -> Result<(Choice, Plan)> {
    let options = planner.options;
    let may_fall_back =
        options.device == Device::Auto && options.gpus.is_empty() && options.gpu_layers.is_none();
    match planner.plan(choice.gpus()) {
        Err(Error::OutOfMemory(shortfall))
            if may_fall_back && !choice.gpus().is_empty() && shortfall.would_fit.is_none() =>
        {
            Ok((
                Choice::Cpu(CpuReason::out_of_memory(&shortfall)),
                planner.plan(&[])?,
            ))
        }
        plan => Ok((choice, plan?)),
    }
}

fn announce(placement: &Placement, requested: Device) {
    static WARNING: Once = Once::new();
    match placement.cpu_reason() {
        Some(reason) if requested != Device::Cpu => WARNING
            .call_once(|| tracing::warn!(target: "llama_hip", "running on the CPU: {reason}")),
        _ => tracing::info!(target: "llama_hip", "running on {placement}"),
    }
}

fn read_weights(
    native: Native,
    path: &Path,
    params: native::ModelParams,
    limits: &Limits,
    options: &ModelOptions,
) -> Result<native::Model> {
    let mut report = |fraction| {
        if let Some(on_progress) = &options.on_progress {
            (on_progress.0)(fraction);
        }
        !options.cancel.is_cancelled()
    };
    let mut model = native::Model::load(path, params, &mut report).map_err(|failure| {
        if options.cancel.is_cancelled() {
            Error::Cancelled
        } else if failure.is_out_of_memory() {
            limits.refused(failure, None)
        } else {
            Error::load(native, path, failure)
        }
    })?;
    for (adapter, scale) in &options.adapters {
        model
            .add_adapter(adapter, *scale)
            .map_err(|failure| Error::load(native, adapter, failure))?;
    }
    Ok(model)
}

/// Files count as the same by their path, size and time of change: hashing them would take longer
/// than recomputing a chat.
fn identity(native: Native, path: &Path, options: &ModelOptions) -> String {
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
        .map(|(path, scale)| (stamp(path), scale))
        .collect();
    format!(
        "{} {} {adapters:?} {:?} {:?}",
        native.runtime().manifest().id(),
        stamp(path),
        options.kv_cache,
        options.flash_attention
    )
}
