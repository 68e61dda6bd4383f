//! Picks the GPUs for one model, and tests each when its turn comes.

use std::cmp::Reverse;
use std::time::Instant;

use ggml_hip_layout::part::{HIP, VULKAN};

use super::backend::Backend;
use super::choice::{Choice, Fallback};
use super::gpu::Gpu;
use super::request::{Device, DeviceRequest};
use super::route::{self, Route};
use super::rules::Standing;
use super::self_test::{SelfTester, Verdict, Workload};
use super::system::is_same_name;
use super::{copies, driver_settings, hidden, reason, rules};
use crate::native::Native;
use crate::{Cancel, CpuReason, Error, Result};

/// Less is within the error of the estimate.
const CLEARLY_FASTER: f64 = 1.05;

/// A GPU that may be used, or why it may not.
type Tried = Result<Result<Gpu, CpuReason>>;

/// Why [`Device::Auto`] would find no GPU to use, or `None` if it would find one.
pub fn no_gpu_reason() -> Result<Option<CpuReason>> {
    let never = Cancel::new();
    let chooser = Chooser::new(
        Native::get()?,
        DeviceRequest::new(&never),
        Workload::common(),
    )?;
    Ok(match chooser.best()? {
        Choice::Gpus(..) => None,
        Choice::Cpu(reason) => Some(reason),
    })
}

pub(crate) struct Chooser<'a> {
    native: Native,
    request: DeviceRequest<'a>,
    workload: Workload,
    /// `None` for the CPU, on which the self-test's variables have no bearing.
    tester: Option<SelfTester<'a>>,
    cards: Vec<Vec<Route>>,
}

impl<'a> Chooser<'a> {
    pub(crate) fn new(
        native: Native,
        request: DeviceRequest<'a>,
        workload: Workload,
    ) -> Result<Self> {
        let mut chooser = Self::among(Vec::new(), native, request, workload)?;
        if let Some(tester) = &chooser.tester {
            chooser.cards = route::find_all(native, tester)?;
        }
        Ok(chooser)
    }

    pub(crate) fn among(
        cards: Vec<Vec<Route>>,
        native: Native,
        request: DeviceRequest<'a>,
        workload: Workload,
    ) -> Result<Self> {
        let tester =
            (request.device != Device::Cpu).then(|| SelfTester::for_request(native, request));
        Ok(Self {
            native,
            request,
            workload,
            tester: tester.transpose()?,
            cards,
        })
    }

    /// The GPUs that were named, or else the best one that works.
    pub(crate) fn best(&self) -> Result<Choice> {
        let Some(tester) = &self.tester else {
            return Ok(Choice::Cpu(CpuReason::requested()));
        };
        match self.choose(tester)? {
            Choice::Cpu(reason) if !self.request.allows_cpu() => Err(Error::NoGpu(reason)),
            choice => Ok(choice),
        }
    }

    /// The other discrete cards that could work beside `first`, the one with most free memory first.
    pub(crate) fn others(&self, first: &Gpu, fallbacks: &mut Vec<Fallback>) -> Result<Vec<Gpu>> {
        let is_free_to = self.request.named.is_empty() && !first.is_integrated();
        let Some(tester) = self.tester.as_ref().filter(|_| is_free_to) else {
            return Ok(Vec::new());
        };
        let own = first.route();
        // Without addresses, another back end's card may be the same one under another name.
        let has_address = |route: &Route| !route.device.pci_address.is_empty();
        let is_other =
            |route: &Route| route.module == own.module || has_address(route) && has_address(own);
        let mut others = Vec::new();
        for index in self.seen().filter(|&index| index != first.index()) {
            let routes = &self.cards[index];
            let is_candidate = |&at: &usize| !routes[at].integrated && is_other(&routes[at]);
            let mut order = Vec::from_iter((0..routes.len()).filter(is_candidate));
            order.sort_by_key(|&at| routes[at].module != own.module);
            if !order.is_empty() {
                others.extend(self.try_card(tester, index, order, fallbacks)?);
            }
        }
        others.sort_by_key(|gpu| Reverse(gpu.memory_free()));
        Ok(others)
    }

    /// Makes the copies between `new` and each of `gpus` safe, or says why they cannot work together.
    pub(crate) fn connect(&self, gpus: &[Gpu], new: Gpu, fallbacks: &mut Vec<Fallback>) -> Tried {
        for (gpu, tester) in gpus
            .iter()
            .filter_map(|gpu| Some((gpu, self.tester.as_ref()?)))
        {
            if let Err(why) = copies::secure(self.native, tester, [gpu, &new], fallbacks)? {
                fallbacks.push(Fallback::fault(why.clone()));
                return Ok(Err(why));
            }
        }
        Ok(Ok(new))
    }

    /// The cards that an admitted back end sees.
    fn seen(&self) -> impl Iterator<Item = usize> {
        let is_admitted = |route: &Route| self.request.backend.admits(route.module);
        (0..self.cards.len()).filter(move |&index| self.cards[index].iter().any(is_admitted))
    }

    fn choose(&self, tester: &SelfTester<'_>) -> Result<Choice> {
        let DeviceRequest { backend, named, .. } = self.request;
        let try_card = |index: usize, fallbacks: &mut _| {
            let order = self.fastest_first(tester, index, fallbacks)?;
            self.try_card(tester, index, order, fallbacks)
        };
        let mut seen = Vec::from_iter(self.seen());
        let (mut gpus, mut fallbacks) = (Vec::new(), Vec::new());
        if !named.is_empty() && !seen.is_empty() {
            rules::check_indices(named, self.cards.len())?;
            // All are tested before any is touched, which would be too late for a cure.
            let tried: Result<Vec<_>> = named
                .iter()
                .map(|&index| try_card(index, &mut fallbacks))
                .collect();
            for gpu in tried? {
                match gpu.map_or_else(
                    |why| Ok(Err(why)),
                    |gpu| self.connect(&gpus, gpu, &mut fallbacks),
                )? {
                    Ok(gpu) => gpus.push(gpu),
                    Err(reason) => return Ok(Choice::Cpu(reason)),
                }
            }
            return Ok(Choice::Gpus(gpus, fallbacks));
        }

        seen.sort_by_key(|&index| {
            let route = &self.cards[index][0];
            Standing::new(route.integrated, route.device.memory_total)
        });
        let mut of_best = None;
        for index in seen {
            match try_card(index, &mut fallbacks)? {
                Ok(gpu) => {
                    let mut choice = Choice::Gpus(vec![gpu], fallbacks);
                    let cards = hidden::gpus()
                        .iter()
                        .filter(|it| !it.is_integrated && backend.admits(HIP));
                    choice.note(cards.map(|it| Fallback::fault(it.reason.clone())));
                    return Ok(choice);
                }
                Err(reason) => of_best = of_best.or(Some(reason)),
            }
        }
        Ok(Choice::Cpu(
            of_best.unwrap_or_else(|| reason::no_gpu(self.native, backend)),
        ))
    }

    /// A card's routes in their usual order, unless a later one is clearly faster for this model.
    fn fastest_first(
        &self,
        tester: &SelfTester<'_>,
        index: usize,
        fallbacks: &mut Vec<Fallback>,
    ) -> Result<Vec<usize>> {
        let mut order = Vec::from_iter(0..self.cards[index].len());
        // Cards that work together keep to one back end.
        let is_open = self.request.backend == Backend::Auto
            && self.request.named.len() < 2
            && order.len() > 1;
        let Some(work) = self.workload.work.filter(|_| is_open) else {
            return Ok(order);
        };
        let mut timed = Vec::new();
        for (at, mut route) in self.cards[index].iter().cloned().enumerate() {
            if route.problem.is_none() {
                self.test(tester, &mut route)?;
            }
            if route.problem.is_none()
                && route.flash_attention_fault.is_none()
                && route.rates.are_measured
            {
                timed.push((work.seconds_for_request(&route.rates), at, route.module));
            } else if at == 0 {
                return Ok(order);
            }
        }
        let (usual, fastest) = (timed[0], timed.iter().min_by(|a, b| a.0.total_cmp(&b.0)));
        if let Some(&(seconds, at, module)) = fastest.filter(|it| it.0 * CLEARLY_FASTER < usual.0) {
            order[..=at].rotate_right(1);
            fallbacks.push(Fallback {
                reason: reason::faster(module, usual.2, usual.0 / seconds),
                is_fault: false,
            });
        }
        Ok(order)
    }

    /// The card through the first of its routes in `order` that works, or why none does. What was
    /// passed over on the way is added to `fallbacks`.
    fn try_card(
        &self,
        tester: &SelfTester<'_>,
        index: usize,
        order: impl IntoIterator<Item = usize>,
        fallbacks: &mut Vec<Fallback>,
    ) -> Tried {
        let (backend, mut routes) = (self.request.backend, self.cards[index].clone());
        let has_rival = backend == Backend::Auto && routes.len() > 1;
        let mut faults = Vec::new();
        for chosen in order {
            let route = &mut routes[chosen];
            if !backend.admits(route.module) {
                continue;
            }
            if route.problem.is_none() {
                self.test(tester, route)?;
            }
            if let Some(why) = &route.problem {
                faults.push(why.clone());
                continue;
            }
            if route.module == VULKAN && faults.is_empty() && !has_rival {
                fallbacks.push(self.why_not_hip(route));
            }
            let cured = driver_settings::cures(route.module)
                .into_iter()
                .map(|cure| reason::cured(&cure));
            let lesser = route.flash_attention_fault.clone().into_iter().chain(cured);
            fallbacks.extend(faults.into_iter().chain(lesser).map(Fallback::fault));
            return Ok(Ok(Gpu::new(index, routes, chosen)));
        }
        let why = reason::joined(faults).unwrap_or_else(|| {
            reason::unseen(
                backend.module().unwrap_or(HIP),
                &routes[0].device.description,
            )
        });
        fallbacks.push(Fallback::fault(why.clone()));
        Ok(Err(why))
    }

    /// Records the verdict in `route`, and applies what cures its faults.
    fn test(&self, tester: &SelfTester<'_>, route: &mut Route) -> Result<()> {
        let started = Instant::now();
        let (verdict, cures) = tester.assess(route.subject(), &self.workload)?;
        let testing = started.elapsed();
        match verdict {
            Verdict::Failed(why) => route.problem = Some(why),
            Verdict::NoFlashAttention(why) if self.request.needs_flash_attention => {
                route.problem = Some(reason::needs_flash_attention(&why));
            }
            Verdict::NoFlashAttention(why) => route.flash_attention_fault = Some(why),
            Verdict::Passed | Verdict::Unknown(_) => {}
        }
        if route.problem.is_none() {
            let too_late = driver_settings::apply(route.module, cures).err();
            route.problem = too_late.as_ref().map(reason::cure_is_too_late);
        }
        if route.problem.is_none()
            && let Some(rates) = tester.rates(route.subject(), &self.workload)?
        {
            route.rates = rates;
        }
        let (module, timing) = (route.module, started.elapsed() - testing);
        tracing::debug!(target: "llama_hip", "the self-test through {module} took {testing:.1?}, and its rates {timing:.1?}");
        Ok(())
    }

    /// For a card on which nothing was tried before Vulkan.
    fn why_not_hip(&self, route: &Route) -> Fallback {
        let name = &route.device.description;
        if self.request.backend == Backend::Vulkan {
            return Fallback {
                reason: CpuReason::new("Vulkan was asked for", "leave the back end at its default"),
                is_fault: false,
            };
        }
        let hidden = hidden::gpus()
            .iter()
            .find(|it| is_same_name(&it.name, name));
        Fallback {
            reason: (hidden.map(|it| it.reason.clone()))
                .or_else(|| reason::not_loaded(self.native, HIP))
                .unwrap_or_else(|| reason::unseen(HIP, name)),
            is_fault: reason::is_built(self.native, HIP),
        }
    }
}
