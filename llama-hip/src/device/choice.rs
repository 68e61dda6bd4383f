//! Which GPUs a model runs on.

use ggml_hip_layout::part::{HIP, VULKAN};
use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::gpu::Gpu;
use super::route::{self, Route};
use super::rules::Standing;
use super::self_test::SelfTester;
use super::{reason, rules};
use crate::native::Native;
use crate::{Cancel, CpuReason, Error, Result};

/// Whether a model should run on a GPU.
///
/// The best GPU is the largest discrete one, or else the integrated one. Where `Auto` finds none that
/// is usable, [`Placement::cpu_reason`](crate::Placement::cpu_reason) says why, and that is logged once as a warning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Device {
    /// A GPU if one can be used, or else the CPU, with a [`CpuReason`].
    #[default]
    Auto,
    /// A GPU, or else [`Error::NoGpu`].
    Gpu,
    /// The CPU. No GPU library is loaded.
    Cpu,
}

#[derive(Clone, Copy)]
pub(crate) struct DeviceRequest<'a> {
    pub(crate) device: Device,
    pub(crate) backend: Backend,
    /// GPUs by their index, which must all work. With none, the best is taken.
    pub(crate) named: &'a [usize],
    pub(crate) needs_flash_attention: bool,
    pub(crate) self_tests: bool,
    pub(crate) cancel: &'a Cancel,
}

impl DeviceRequest<'_> {
    /// What the user names must work.
    pub(crate) fn allows_cpu(self) -> bool {
        self.device != Device::Gpu && self.backend == Backend::Auto && self.named.is_empty()
    }
}

/// Why something better is not in use.
#[derive(Clone, Debug)]
pub(crate) struct Fallback {
    pub(crate) reason: CpuReason,
    /// Otherwise it is how the program was built or called, and worth no warning.
    pub(crate) is_fault: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Choice {
    Gpus(Vec<Gpu>, Vec<Fallback>),
    Cpu(CpuReason),
}

impl Choice {
    pub(crate) fn gpus(&self) -> &[Gpu] {
        match self {
            Self::Gpus(gpus, _) => gpus,
            Self::Cpu(_) => &[],
        }
    }

    pub(crate) fn fallbacks(&self) -> &[Fallback] {
        match self {
            Self::Gpus(_, fallbacks) => fallbacks,
            Self::Cpu(_) => &[],
        }
    }

    pub(crate) fn forbids_flash_attention(&self) -> bool {
        (self.gpus().iter()).any(|gpu| gpu.route().flash_attention_fault.is_some())
    }
}

pub(crate) fn choose(native: Native, request: DeviceRequest<'_>) -> Result<Choice> {
    if request.device == Device::Cpu {
        return Ok(Choice::Cpu(CpuReason::requested()));
    }
    let tester = SelfTester::new(native, request.self_tests, request.cancel)?;
    let cards = route::by_card(native, &tester)?;
    let chooser = Chooser {
        native,
        request,
        tester,
    };
    match chooser.choose(cards)? {
        Choice::Cpu(reason) if !request.allows_cpu() => Err(Error::NoGpu(reason)),
        choice => Ok(choice),
    }
}

/// Why [`Device::Auto`] would find no GPU to use, or `None` if it would find one.
pub fn no_gpu_reason() -> Result<Option<CpuReason>> {
    let request = DeviceRequest {
        device: Device::Auto,
        backend: Backend::Auto,
        named: &[],
        needs_flash_attention: false,
        self_tests: true,
        cancel: &Cancel::new(),
    };
    Ok(match choose(Native::get()?, request)? {
        Choice::Gpus(..) => None,
        Choice::Cpu(reason) => Some(reason),
    })
}

struct Chooser<'a> {
    native: Native,
    request: DeviceRequest<'a>,
    tester: SelfTester<'a>,
}

impl Chooser<'_> {
    fn choose(&self, cards: Vec<Vec<Route>>) -> Result<Choice> {
        let DeviceRequest { backend, named, .. } = self.request;
        let is_seen = |&index: &usize| {
            cards[index]
                .iter()
                .any(|route| backend.admits(&route.module.name))
        };
        let mut seen: Vec<_> = (0..cards.len()).filter(is_seen).collect();
        if seen.is_empty() {
            return Ok(Choice::Cpu(reason::no_gpu(self.native, backend)));
        }
        let (mut gpus, mut fallbacks) = (Vec::new(), Vec::new());
        if !named.is_empty() {
            rules::check_indices(named, cards.len())?;
            for &index in named {
                match self.try_card(index, cards[index].clone(), &mut fallbacks)? {
                    Ok(gpu) => gpus.push(gpu),
                    Err(reason) => return Ok(Choice::Cpu(reason)),
                }
            }
            return Ok(Choice::Gpus(gpus, fallbacks));
        }

        seen.sort_by_key(|&index| {
            let route = &cards[index][0];
            Standing::new(route.integrated, route.device.memory_total)
        });
        let mut of_best = None;
        for index in seen {
            match self.try_card(index, cards[index].clone(), &mut fallbacks)? {
                Ok(gpu) => return Ok(Choice::Gpus(vec![gpu], fallbacks)),
                Err(reason) => of_best = of_best.or(Some(reason)),
            }
        }
        Ok(Choice::Cpu(
            of_best.unwrap_or_else(|| reason::no_gpu(self.native, backend)),
        ))
    }

    /// The card through its first back end that works, or why none does. What was passed over on
    /// the way is added to `fallbacks`.
    fn try_card(
        &self,
        index: usize,
        mut routes: Vec<Route>,
        fallbacks: &mut Vec<Fallback>,
    ) -> Result<Result<Gpu, CpuReason>> {
        let DeviceRequest {
            backend,
            needs_flash_attention,
            ..
        } = self.request;
        let fault = |reason| Fallback {
            reason,
            is_fault: true,
        };
        let mut faults = Vec::new();
        for chosen in 0..routes.len() {
            let route = &mut routes[chosen];
            if !backend.admits(&route.module.name) {
                continue;
            }
            if route.problem.is_none() {
                route.accept(self.tester.verdict(route.subject())?);
            }
            let flawed = route.flash_attention_fault.clone();
            let needed = flawed
                .as_ref()
                .filter(|_| needs_flash_attention)
                .map(reason::needs_flash_attention);
            if let Some(why) = route.problem.clone().or(needed) {
                faults.push(why);
                continue;
            }
            if route.module.name == VULKAN && faults.is_empty() {
                fallbacks.push(self.why_not_hip(&routes[chosen]));
            }
            fallbacks.extend(faults.into_iter().chain(flawed).map(fault));
            return Ok(Ok(Gpu::new(index, routes, chosen)));
        }
        let why = reason::joined(faults).unwrap_or_else(|| {
            reason::unseen(
                backend.module().unwrap_or(HIP),
                &routes[0].device.description,
            )
        });
        fallbacks.push(fault(why.clone()));
        Ok(Err(why))
    }

    /// For a card on which nothing was tried before Vulkan.
    fn why_not_hip(&self, route: &Route) -> Fallback {
        if self.request.backend == Backend::Vulkan {
            let reason =
                CpuReason::new("Vulkan was asked for", "leave the back end at its default");
            return Fallback {
                reason,
                is_fault: false,
            };
        }
        Fallback {
            reason: reason::not_loaded(self.native, HIP)
                .unwrap_or_else(|| reason::unseen(HIP, &route.device.description)),
            is_fault: reason::is_built(self.native, HIP),
        }
    }
}
