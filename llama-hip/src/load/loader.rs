//! The steps of loading: fetch, validate, choose devices, fit to memory, read the weights.

use std::path::PathBuf;

use super::candidate::Candidate;
use super::draft;
use super::fetched::{self, Fetched};
use super::planned::{Loaded, Planned};
use crate::device::{Chooser, DeviceRequest, Host, Remotes, Workload};
use crate::native::Native;
use crate::plan::{NO_ROOM_FOR_HEAD, Refusals};
use crate::{Error, FetchProgress, FetchStage, ModelOptions, Placement, Result, Source};

/// The model, and any draft model that it can use.
pub(crate) fn load(source: Source, options: &ModelOptions) -> Result<(Loaded, Option<Loaded>)> {
    let (name, draft_options) = (source.to_string(), options.for_draft());
    let tick = || _ = report_check(&name, options);
    // Both are tested before either touches a driver, which would be too late for a cure.
    let model = candidate(&source, options, &tick)?;
    let mut draft = locate_draft(options)?;
    let head = draft.take_if(|path| llama_hip_models::is_draft_head(path));
    let draft = draft
        .map(|path| candidate(&Source::parse(path)?, &draft_options, &tick))
        .transpose()?;
    let model = model.with_head(head);
    if let Some(draft) = &draft {
        draft::check_vocabulary(&model.fetched.info, &draft.fetched.info)?;
    }

    let mut refusals = Refusals::default();
    let draft = (draft.as_ref().map(|it| it.plan(None, &refusals))).transpose()?;
    loop {
        let planned = model.plan(draft.as_ref(), &refusals)?;
        planned.placement.announce(options.device_request().device);
        if model.head.is_some() && planned.head_share.is_none() {
            tracing::warn!(target: "llama_hip", "{NO_ROOM_FOR_HEAD}");
        }
        let tried = || planned.layout.needs_with(planned.first_context());
        match read(&planned, draft.as_ref()) {
            Err(Error::OutOfMemory(refused)) if refusals.add(&planned.layout.devices, &tried()) => {
                tracing::warn!(target: "llama_hip", "planning again with less memory, since {} refused it: {}", refused.device, refused.cause);
                report_check(&name, options)?;
            }
            read => return read,
        }
    }
}

/// Fetches all that a load needs, since a worker stays offline, and gives the model's header.
#[cfg(feature = "worker")]
pub(crate) fn fetch(source: &Source, options: &ModelOptions) -> Result<crate::ModelInfo> {
    let mut info = Fetched::new(source, options)?.info;
    locate_draft(options)?;
    info.add_defaults(source.0.defaults()?);
    Ok(info)
}

/// Where a load would put the model now.
pub(crate) fn placement(source: Source, options: &ModelOptions) -> Result<Placement> {
    let name = source.to_string();
    let tick = || _ = report_check(&name, options);
    let model = candidate(&source, options, &tick)?.with_head(None);
    Ok(model.plan(None, &Refusals::default())?.placement)
}

pub(super) fn candidate<'a>(
    source: &Source,
    options: &'a ModelOptions,
    on_wait: &'a dyn Fn(),
) -> Result<Candidate<'a>> {
    options.validate()?;
    let name = source.to_string();
    report_check(&name, options)?;
    let native = Native::get()?;
    let request = DeviceRequest {
        on_wait,
        ..options.device_request()
    };
    // A GPU or a server that is required and absent should not cost the wait for a download.
    if !request.allows_cpu() && source.find().is_err() {
        Chooser::new(native, request, Workload::least())?.best()?;
    }
    #[cfg(feature = "rpc")]
    let remotes = Remotes::connect(native, &options.rpc, &options.rpc_auth, request)?;
    #[cfg(not(feature = "rpc"))]
    let remotes = Remotes::default();

    let fetched = Fetched::new(source, options)?;
    report_check(&name, options)?;
    let chooser = Chooser::new(native, request, fetched.workload(native, options))?;
    Ok(Candidate {
        native,
        host: Host::current(native)?,
        options,
        fetched,
        choice: chooser.best()?,
        chooser,
        remotes,
        head: None,
    })
}

/// Fetches the draft model or head that was named.
fn locate_draft(options: &ModelOptions) -> Result<Option<PathBuf>> {
    let Some(name) = options.draft.as_ref().filter(|_| options.speculates()) else {
        return Ok(None);
    };
    Ok(Some(
        fetched::locate(&Source::parse(&name.0)?, false, options)?.0,
    ))
}

fn report_check(name: &str, options: &ModelOptions) -> Result<()> {
    let progress = FetchProgress::new(FetchStage::Check, name, 0, 0);
    (options.report(progress).continue_value()).ok_or(Error::Cancelled)
}

fn read(model: &Planned<'_>, draft: Option<&Planned<'_>>) -> Result<(Loaded, Option<Loaded>)> {
    let model = model.read()?;
    let draft = draft.filter(|_| draft::is_of_use_to(&model));
    let draft = draft.map(Planned::read).transpose()?;
    (draft.iter()).try_for_each(|(weights, _)| draft::check_memory(weights))?;
    Ok((model, draft))
}
