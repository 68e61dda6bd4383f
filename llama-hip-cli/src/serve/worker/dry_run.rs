//! Whether a model could load if the others were evicted, found while they still run.

use std::sync::Arc;

use llama_hip::{Error, Source};

use super::loaded::{Loaded, load_error};
use super::pulse::Pulse;
use crate::serve::error::ApiError;
use crate::serve::model_flags::WorkerArgs;
use crate::serve::wire::{DryRun, Room};

pub fn check(
    args: WorkerArgs,
    room: &Room,
    dry_run: &DryRun,
    pulse: Arc<Pulse>,
) -> Result<(), ApiError> {
    let (_work, lacks_servers) = (pulse.expect_progress(), !dry_run.held_servers.is_empty());
    if let Err(error) = plan(&args, room, dry_run, Arc::clone(&pulse)) {
        return match error.downcast_ref() {
            Some(Error::NoGpu(_) | Error::OutOfMemory(_)) if lacks_servers => Ok(()),
            Some(Error::NoGpu(_)) if dry_run.is_gpu_taken => Ok(()),
            _ => Err(load_error(error)),
        };
    }
    if !dry_run.is_thorough || lacks_servers {
        return Ok(());
    }
    match Loaded::new(args, room, pulse) {
        Err(error) if !error.is_lack_of_memory() => Err(error),
        _ => Ok(()),
    }
}

fn plan(args: &WorkerArgs, room: &Room, dry_run: &DryRun, pulse: Arc<Pulse>) -> anyhow::Result<()> {
    let (source, loading) = (Source::parse(&args.model)?, &args.flags.loading);
    drop(args.flags.template.options()?);
    let budget = room.budget.map(|left| left + dry_run.released);
    let is_free =
        |typed: &&String| !typed.trim().is_empty() && !dry_run.held_servers.contains(typed);
    Loaded::options(args, &source, budget, pulse)?
        .rpc(loading.rpc.iter().filter(is_free))
        .after_others(dry_run.released)
        .placement(source)?;
    Ok(())
}
