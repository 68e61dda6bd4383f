//! Whether a model could load if the others were evicted, found while they still run.

use std::sync::Arc;

use super::heartbeat::Heartbeat;
use super::loaded::{Loaded, load_error};
use crate::worker::config::{DryRun, LoadLimits, WorkerConfig};
use crate::worker::error::{ErrorKind, RequestError};
use crate::{Error, Result};

pub fn check(
    config: &WorkerConfig,
    limits: &LoadLimits,
    dry_run: &DryRun,
    heartbeat: Arc<Heartbeat>,
) -> Result<(), RequestError> {
    let (_work, lacks_servers) = (
        heartbeat.expect_progress(),
        !dry_run.held_servers.is_empty(),
    );
    drop(config.chat_options().map_err(RequestError::unavailable)?);
    match plan(config, limits, dry_run, Arc::clone(&heartbeat)) {
        Err(Error::NoGpu(_) | Error::OutOfMemory(_)) if lacks_servers => Ok(()),
        Err(Error::NoGpu(_)) if dry_run.is_gpu_taken => Ok(()),
        Err(error) => Err(load_error(error)),
        Ok(()) if !dry_run.is_thorough || lacks_servers => Ok(()),
        Ok(()) => match Loaded::new(config, limits, heartbeat) {
            Err(error) if error.kind != ErrorKind::OutOfMemory => Err(error),
            _ => Ok(()),
        },
    }
}

fn plan(
    config: &WorkerConfig,
    limits: &LoadLimits,
    dry_run: &DryRun,
    heartbeat: Arc<Heartbeat>,
) -> Result<()> {
    let (source, budget) = (
        config.source()?,
        limits.budget.map(|left| left + dry_run.released),
    );
    let mut options = Loaded::options(config, &source, (budget, limits.shares_budget), heartbeat);
    options
        .rpc
        .retain(|typed| !dry_run.held_servers.contains(typed));
    options.released = dry_run.released;
    options.placement(source).map(drop)
}
