//! Which devices a plan is made for: the chosen GPUs, those with other machines, or the CPU.

use super::cards;
use super::layout::Layout;
use super::planner::{Planner, USEFUL_CONTEXT};
use crate::device::{Accelerator, Choice, Chooser, Fallback, Remotes};
use crate::{CpuReason, Error, Placement, Result, Shortfall};

/// Less than this would not be worth a restart.
const RAM_WORTH_REACHING: u64 = 2 << 30;

/// Drops the `remotes` if they are not needed.
pub(crate) fn place(
    planner: &Planner<'_>,
    chooser: &Chooser<'_>,
    choice: Choice,
    remotes: &mut Remotes,
) -> Result<(Placement, Layout)> {
    let (options, wanted_layers) = (planner.options, planner.wanted_layers());
    // Beside other models, one of those should be evicted instead.
    let is_beside = options.beside_mapped.is_some();
    let may_fall_back =
        options.device_request().allows_cpu() && options.gpu_layers.is_none() && !is_beside;

    let (is_alone, has_gpus) = (remotes.devices.is_empty(), !choice.gpus().is_empty());
    let (choice, local) = match is_alone || has_gpus {
        true => cards::plan(planner, chooser, choice).map(|(choice, plan)| (choice, Some(plan)))?,
        false => (choice, None),
    };
    let (mut choice, layout) = match local {
        Some(Ok(layout)) if is_alone || layout.is_offloaded(wanted_layers) => {
            if !std::mem::take(remotes).devices.is_empty() {
                tracing::info!(target: "llama_hip", "the model fits this machine, so no RPC server is used");
            }
            (choice, layout)
        }
        Some(Err(Error::OutOfMemory(shortfall)))
            if is_alone && may_fall_back && has_gpus && shortfall.would_fit.is_none() =>
        {
            (
                Choice::Cpu(CpuReason::out_of_memory(&shortfall)),
                planner.plan(&[])?,
            )
        }
        Some(Err(error)) if is_alone => return Err(error),
        _ => {
            let layout = spread(&planner.for_gpus(choice.gpus()), &choice, remotes)?;
            (choice, layout)
        }
    };

    let useful = planner.context.cells_each().min(USEFUL_CONTEXT);
    let is_partial = !layout.devices.is_empty() && !layout.is_offloaded(wanted_layers);
    if is_beside && (is_partial || layout.is_paging || layout.context.cells_each() < useful) {
        return Err(short(
            "this machine",
            "other models have the memory that it needs".into(),
        ));
    }
    if is_partial && options.memory_budget.is_none() {
        choice.note(layout.devices.iter().filter_map(unreachable_ram));
    }
    let allocation = layout.allocation(layout.context);
    Ok((
        Placement::new(
            choice,
            remotes.devices.clone(),
            allocation,
            layout.reasons.clone(),
        ),
        layout,
    ))
}

/// For an integrated GPU whose driver, and not the RAM, is the limit.
fn unreachable_ram(gpu: &Accelerator) -> Option<Fallback> {
    let more = Some(gpu.memory.out_of_reach()).filter(|&bytes| bytes >= RAM_WORTH_REACHING)?;
    let (limit, ram) = (gpu.memory.limit?, gpu.memory.unified?.available);
    let cause = format!(
        "part of the model is on the CPU, since the driver lets {} use {} GiB, and {} more are free",
        gpu.name,
        limit >> 30,
        more >> 30
    );
    let fix = match gpu.memory.unified?.has_gtt {
        // It counts pages of 4 KiB.
        true => format!("start Linux with ttm.pages_limit={}", ram >> 30 << 18),
        false => "give the GPU more memory in the firmware, or under Variable Graphics Memory in AMD's Adrenalin".into(),
    };
    Some(Fallback::fault(CpuReason::new(cause, fix)))
}

fn spread(planner: &Planner<'_>, choice: &Choice, remotes: &mut Remotes) -> Result<Layout> {
    let gpus = choice.gpus().iter().map(Accelerator::from);
    let devices: Vec<_> = (remotes.accelerators.iter().rev().cloned().chain(gpus)).collect();
    let layout = planner.plan(&devices)?;
    for (remote, &layers) in remotes.devices.iter_mut().rev().zip(&layout.split.shares) {
        remote.layers = layers;
    }
    let placed = layout.split.placed();
    let wanted = planner.options.gpu_layers.map(|_| planner.wanted_layers());
    let is_short = match wanted {
        Some(wanted) => placed < wanted,
        // Paging from a disk is what the servers were to spare.
        None => {
            layout.is_paging
                || placed < layout.layers && remotes.devices.iter().all(|it| it.layers == 0)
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
        layout.layers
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
