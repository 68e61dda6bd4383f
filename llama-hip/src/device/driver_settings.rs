//! What this process has set for the GPUs' drivers. A variable that the user has set is never changed.

use std::collections::BTreeSet;
use std::env;
use std::sync::{Mutex, MutexGuard};

use serde::{Deserialize, Serialize};

use crate::lock::lock;

/// Something that llama-hip has set for a GPU's driver, to avoid a fault.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DriverSetting {
    /// A variable with its value, or the setting in words.
    pub setting: String,
    /// The fault that it avoids.
    pub reason: String,
}

/// What llama-hip has set for the drivers in this process so far. Listing GPUs and loading a model add to it.
pub fn driver_settings() -> Vec<DriverSetting> {
    state().settings.clone()
}

/// A variable that turns a feature of a module off, and the fault that this cures.
#[derive(Clone)]
pub(super) struct Cure {
    pub(super) variable: &'static str,
    pub(super) fault: String,
}

struct State {
    settings: Vec<DriverSetting>,
    /// With their modules.
    cures: Vec<(&'static str, Cure)>,
    /// The modules that may have read their variables, which they do only once.
    started: BTreeSet<&'static str>,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> = Mutex::new(State {
        settings: Vec::new(),
        cures: Vec::new(),
        started: BTreeSet::new(),
    });
    lock(&STATE)
}

impl State {
    fn record(&mut self, setting: String, reason: String) {
        let new = DriverSetting { setting, reason };
        if !self.settings.contains(&new) {
            self.settings.push(new);
        }
    }
}

pub(crate) fn record(setting: impl Into<String>, reason: impl Into<String>) {
    state().record(setting.into(), reason.into());
}

pub(super) fn mark_started(module: &'static str) {
    state().started.insert(module);
}

/// Gives back one that comes too late.
pub(super) fn apply(module: &'static str, cures: Vec<Cure>) -> Result<(), Cure> {
    let mut state = state();
    // Another thread may have applied it since.
    for cure in cures
        .into_iter()
        .filter(|it| env::var_os(it.variable).is_none())
    {
        if state.started.contains(module) {
            return Err(cure);
        }
        ggml_hip_sys::set_variable(cure.variable, Some("1"));
        state.record(format!("{}=1", cure.variable), cure.fault.clone());
        state.cures.push((module, cure));
    }
    Ok(())
}

pub(super) fn cures(module: &str) -> Vec<Cure> {
    let applied = state().cures.clone().into_iter();
    applied.filter(|it| it.0 == module).map(|it| it.1).collect()
}
