//! Loads the GPU modules. One enters this process only after it has listed its devices in another.

use ggml_hip_layout::Diagnostic;
use ggml_hip_layout::part::HIP;
use ggml_hip_sys::{Module, ModulePlan};

use super::hidden::{self, Hiding};
use super::self_test::SelfTester;
use super::system::System;
use crate::native::Native;
use crate::{Error, Result};

pub(super) fn load(
    native: Native,
    tester: &SelfTester<'_>,
    system: &System,
) -> Result<&'static [Module]> {
    if let Some(modules) = native.loaded_gpu_modules() {
        return Ok(modules);
    }
    let (mut refused, mut hiding) = (Vec::new(), None);
    let plans = native.runtime().gpu_plans().iter();
    for plan in plans.filter(|plan| plan.libraries().is_some()) {
        let built = (native.runtime().manifest().hip_targets())
            .filter(|targets| plan.name == HIP && !targets.is_empty() && hidden::is_left_to_us());
        if built.is_none() && !tester.is_on() {
            continue;
        }
        match tester.list(&plan.name, &system.identity())? {
            Ok(listed) => hiding = hiding.or(built.and_then(|built| Hiding::new(&listed, built))),
            Err(why) => refused.extend(tester.is_on().then_some((&plan.name, why))),
        }
    }
    let refusal = |module: &ModulePlan| {
        let (_, why) = refused.iter().find(|(name, _)| **name == module.name)?;
        Some(Diagnostic::from(why))
    };
    let around = |load: &dyn Fn() -> &'static [Module]| match hiding {
        Some(hiding) => hiding.during(load),
        None => load(),
    };
    native
        .load_gpu_modules(refusal, around)
        .map_err(Error::inference)
}
