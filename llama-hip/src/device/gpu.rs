//! The GPUs that ggml's back ends found.

use serde::{Serialize, Serializer};

use super::driver_settings;
use super::route::{self, Route};
use super::self_test::{SelfTester, Speed, Verdict, Workload};
use crate::native::{BackendDevice, Native};
use crate::{Cancel, CpuReason, Error, Result};

/// A GPU, as it was when [`gpus`] listed it.
///
/// A card that several back ends see is listed once, and described through the best that may work.
/// It serialises under its methods' names, from `index` to `problem`.
#[derive(Clone, Debug)]
pub struct Gpu {
    index: usize,
    /// The best first. Never empty.
    routes: Vec<Route>,
    chosen: usize,
}

/// Lists the GPUs, usable or not. The first call loads the GPU libraries.
///
/// Where the list is empty, [`no_gpu_reason`](crate::no_gpu_reason) says why.
///
/// ```
/// for gpu in llama_hip::gpus()? {
///     match gpu.problem() {
///         None => println!("{}: {}", gpu.index(), gpu.name()),
///         Some(problem) => println!("{problem}"),
///     }
/// }
/// # Ok::<(), llama_hip::Error>(())
/// ```
pub fn gpus() -> Result<Vec<Gpu>> {
    let (native, never) = (Native::get()?, Cancel::new());
    let tester = SelfTester::new(native, &never)?;
    let mut cards = route::find_all(native, &tester)?;
    for route in cards.iter_mut().flatten().filter(|it| it.problem.is_none()) {
        route.problem = tester.known_failure(route.subject(), &Workload::common())?;
    }
    let best = |(index, routes): (usize, Vec<Route>)| {
        let usable = routes.iter().position(|route| route.problem.is_none());
        Gpu::new(index, routes, usable.unwrap_or(0))
    };
    Ok(cards.into_iter().enumerate().map(best).collect())
}

impl Gpu {
    pub(super) fn new(index: usize, routes: Vec<Route>, chosen: usize) -> Self {
        Self {
            index,
            routes,
            chosen,
        }
    }

    /// Its place in [`gpus`], for [`ModelOptions::gpus`](crate::ModelOptions::gpus).
    pub fn index(&self) -> usize {
        self.index
    }

    /// Its product name.
    pub fn name(&self) -> &str {
        &self.route().device.description
    }

    /// The ggml back end that drives it, such as `ROCm` or `Vulkan`.
    pub fn backend(&self) -> &str {
        &self.route().device.backend
    }

    /// The same card through each back end that sees it, the best first.
    pub fn backends(&self) -> impl Iterator<Item = Self> {
        (0..self.routes.len()).map(|chosen| Self::new(self.index, self.routes.clone(), chosen))
    }

    /// The target that an AMD GPU's code must be built for, such as `gfx1103`.
    pub fn target(&self) -> Option<&str> {
        self.route().target.as_deref()
    }

    /// Whether it shares the system's memory.
    pub fn is_integrated(&self) -> bool {
        self.route().integrated
    }

    /// Its memory in bytes, if its driver says.
    pub fn memory_total(&self) -> Option<u64> {
        Some(self.route().device.memory_total).filter(|&bytes| bytes > 0)
    }

    /// The bytes that a model could take. This may be less than the driver claims, which counts
    /// neither the desktop's graphics nor what other programs hold of shared memory.
    pub fn memory_free(&self) -> Option<u64> {
        self.route().memory.free()
    }

    /// Why it cannot be used: this build, or its BLAS, has no kernels for it, or it has failed its self-test.
    pub fn problem(&self) -> Option<&CpuReason> {
        self.route().problem.as_ref()
    }

    /// The outcome of the self-test for the commonest models. Unless that is kept from an earlier time,
    /// a helper process runs it now, which takes a few seconds. Each load also tests what its model needs.
    pub fn verdict(&self) -> Result<Verdict> {
        match self.problem() {
            Some(problem) => Ok(Verdict::Failed(problem.clone())),
            None => SelfTester::new(Native::get()?, &Cancel::new())?
                .assess(self.route().subject(), &Workload::common())
                .map(|(verdict, _cures)| verdict),
        }
    }

    /// For `llama-hip doctor --report`. The inner error says why it could not be measured.
    #[doc(hidden)]
    pub fn speed(&self) -> Result<Result<Speed, String>> {
        SelfTester::new(Native::get()?, &Cancel::new())?.speed(self.route().subject())
    }

    /// Multiplies small matrices on it, and checks the results.
    ///
    /// A broken driver can end or hang the process, so a diagnostic should call this in a child.
    pub fn self_test(&self) -> Result<()> {
        match self.problem() {
            Some(problem) => Err(Error::NoGpu(problem.clone())),
            None => Native::get()?
                .self_test(self.backend_device())
                .map_err(Error::inference),
        }
    }

    /// For use, after which its module's variables are no longer changed.
    pub(crate) fn backend_device(&self) -> &BackendDevice {
        driver_settings::mark_started(self.route().module);
        &self.route().device
    }

    pub(crate) fn forbids_flash_attention(&self) -> bool {
        self.route().flash_attention_fault.is_some()
    }

    pub(super) fn route(&self) -> &Route {
        &self.routes[self.chosen]
    }
}

impl Serialize for Gpu {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let described = serde_json::json!({
            "index": self.index,
            "name": self.name(),
            "backend": self.backend(),
            "target": self.target(),
            "is_integrated": self.is_integrated(),
            "memory_total": self.memory_total(),
            "memory_free": self.memory_free(),
            "problem": self.problem(),
        });
        described.serialize(serializer)
    }
}
