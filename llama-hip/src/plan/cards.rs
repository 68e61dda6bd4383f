//! How many of this machine's cards a model takes. One that fits a card stays on it.

use super::layout::Layout;
use super::planner::Planner;
use crate::device::{Accelerator, Choice, Chooser, Gpu};
use crate::{Error, Result};

/// The plan for `choice`, or for more or other cards where those leave less to the CPU.
pub(super) fn plan(
    planner: &Planner<'_>,
    chooser: &Chooser<'_>,
    mut choice: Choice,
) -> Result<(Choice, Result<Layout>)> {
    let needs_more = |plan: &Result<Layout>| match plan {
        Ok(layout) => !layout.is_offloaded(planner.wanted_layers()),
        Err(error) => matches!(error, Error::OutOfMemory(_)),
    };
    let mut best = plan_on(planner, choice.gpus());
    let Some(first) = choice.gpus().first().cloned().filter(|_| needs_more(&best)) else {
        return Ok((choice, best));
    };
    // A budget is for all the cards together.
    let budget = planner.options.memory_budget;
    if budget.is_some_and(|budget| first.memory_free().is_none_or(|free| budget <= free)) {
        return Ok((choice, best));
    }

    let mut fallbacks = Vec::new();
    let others = chooser.others(&first, &mut fallbacks)?;
    let is_roomier =
        |gpu: &&Gpu| gpu.memory_free() > first.memory_free() && !gpu.forbids_flash_attention();
    if let Some(roomiest) = others.first().filter(is_roomier) {
        let alone = plan_on(planner, &others[..1]);
        if !needs_more(&alone) {
            return Ok((choice.with(vec![roomiest.clone()], fallbacks), alone));
        }
    }
    let mut gpus = vec![first];
    for other in others {
        let Ok(other) = chooser.connect(&gpus, other, &mut fallbacks)? else {
            continue;
        };
        gpus.push(other);
        let wider = plan_on(planner, &gpus);
        if wider
            .as_ref()
            .map_or(best.is_err(), |layout| !layout.split.shares.contains(&0))
        {
            (choice, best) = (choice.with(gpus.clone(), Vec::new()), wider);
        }
        if !needs_more(&best) {
            break;
        }
    }
    choice.note(fallbacks);
    Ok((choice, best))
}

fn plan_on(planner: &Planner<'_>, gpus: &[Gpu]) -> Result<Layout> {
    planner
        .for_gpus(gpus)
        .plan(&Vec::from_iter(gpus.iter().map(Accelerator::from)))
}
