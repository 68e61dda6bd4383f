//! Which devices a plan is made for: the chosen GPUs, those with other machines, or the CPU.

use super::planner::{Layout, Planner, USEFUL_CONTEXT};
use crate::device::{Accelerator, Choice, Remotes};
use crate::{CpuReason, Error, Placement, Result, Shortfall};

/// Drops the `remotes` if they are not needed.
pub(crate) fn place(
    planner: &Planner<'_>,
    choice: Choice,
    remotes: &mut Remotes,
) -> Result<(Placement, Layout)> {
    let (options, layers) = (planner.options, planner.layers);
    let gpus: Vec<_> = choice.gpus().iter().map(Accelerator::from).collect();
    let wanted_layers = options.gpu_layers.unwrap_or(layers).min(layers);
    // Beside other models, one of those should be evicted instead.
    let is_beside = options.beside_mapped.is_some();
    let may_fall_back =
        options.device_request().allows_cpu() && options.gpu_layers.is_none() && !is_beside;

    let local = (remotes.devices.is_empty() || !gpus.is_empty()).then(|| planner.plan(&gpus));
    let (choice, layout) = match local {
        Some(Ok(layout)) if remotes.devices.is_empty() || layout.is_offloaded(wanted_layers) => {
            if !std::mem::take(remotes).devices.is_empty() {
                tracing::info!(target: "llama_hip", "the model fits this machine, so no RPC server is used");
            }
            (choice, layout)
        }
        Some(Err(Error::OutOfMemory(shortfall)))
            if remotes.devices.is_empty()
                && may_fall_back
                && !gpus.is_empty()
                && shortfall.would_fit.is_none() =>
        {
            (
                Choice::Cpu(CpuReason::out_of_memory(&shortfall)),
                planner.plan(&[])?,
            )
        }
        Some(Err(error)) if remotes.devices.is_empty() => return Err(error),
        _ => (choice, spread(planner, gpus, remotes)?),
    };

    let useful = planner.context.cells_each().min(USEFUL_CONTEXT);
    let is_cramped = layout.is_paging
        || layout.context.cells_each() < useful
        || !layout.devices.is_empty() && !layout.is_offloaded(wanted_layers);
    if is_beside && is_cramped {
        return Err(short(
            "this machine",
            "other models have the memory that it needs".into(),
        ));
    }
    let placed = layout
        .estimator
        .params()
        .gpu_layers
        .unwrap_or(layers)
        .min(layers);
    Ok((
        Placement::new(choice, remotes.devices.clone(), placed, layers),
        layout,
    ))
}

fn spread(planner: &Planner<'_>, gpus: Vec<Accelerator>, remotes: &mut Remotes) -> Result<Layout> {
    let devices: Vec<_> = (remotes.accelerators.iter().rev().cloned().chain(gpus)).collect();
    let layout = planner.plan(&devices)?;
    for (remote, &layers) in remotes.devices.iter_mut().rev().zip(&layout.shares) {
        remote.layers = layers;
    }
    let placed: usize = layout.shares.iter().sum();
    let wanted = planner
        .options
        .gpu_layers
        .map(|layers| layers.min(planner.layers));
    let is_short = match wanted {
        Some(wanted) => placed < wanted,
        // Paging from a disk is what the servers were to spare.
        None => {
            layout.is_paging
                || placed < planner.layers && remotes.devices.iter().all(|it| it.layers == 0)
        }
    };
    if !is_short {
        return Ok(layout);
    }
    let names: Vec<_> = remotes
        .accelerators
        .iter()
        .map(|it| it.name.as_str())
        .collect();
    let offered: u64 = remotes.devices.iter().map(|it| it.memory_free).sum();
    let cause = format!(
        "{} MiB are offered, and there is room for {placed} of {} layers",
        offered >> 20,
        planner.layers
    );
    Err(short(&names.join(" and "), cause))
}

fn short(device: &str, cause: String) -> Error {
    Error::OutOfMemory(Box::new(Shortfall {
        device: device.to_owned(),
        cause,
        would_fit: None,
    }))
}
