//! The build up to its long steps: settings, ready-built parts, tools and plans. `work` does the rest.

use std::path::Path;
use std::time::Duration;

use ggml_hip_layout::c_runtime::Versions;
use rocm_locate::Host;

use crate::cache::Cache;
use crate::env::Env;
use crate::error::{Result, is_interruption};
use crate::hip::{self, Decision, Hip};
use crate::jobserver::Client;
use crate::native::Builder;
use crate::part::Part;
use crate::plan::Plan;
use crate::prebuilt::{Prebuilt, Ready, Wanted};
use crate::probe::{self, Verdict};
use crate::settings::{self, CpuMode, Mode, Settings};
use crate::source::Source;
use crate::studio::Studio;
use crate::target::Target;
use crate::tools::{self, Compilers, Finder};
use crate::vulkan::{self, Vulkan};
use crate::work::{Output, Work};
use crate::{assemble, cpu, embed, headers};

/// Everything that the build learns from the machine.
pub struct Machine<'a> {
    pub env: &'a Env,
    pub rocm: &'a Host,
    pub studio: Option<Studio>,
    /// Knows each target's usual compiler.
    pub cc: cc::Build,
    pub jobserver: Option<&'a Client>,
    pub features: cpu::Features,
    pub c_runtime: Versions,
    /// Reaches the user while Cargo is hiding our output.
    pub tell: &'a dyn Fn(&str),
    /// How often a long build tells how far it is.
    pub report_every: Duration,
}

/// What is settled before any tool is looked for.
struct Start {
    target: Target,
    settings: Settings,
    decision: Decision,
    cache: Cache,
    source: Source,
    ready_core: Option<Ready>,
}

impl<'a> Machine<'a> {
    pub fn build(&self) -> Result<Output> {
        let (env, target) = (self.env, Target::from_cargo(self.env));
        if env.setting("DOCS_RS").is_some()
            || settings::mode(env, "LLAMA_HIP_SKIP_BUILD")? == Mode::On
        {
            return Ok(Output::default());
        }
        target.check_c_runtime(env)?;
        if let Some(folder) = env.folder_setting("LLAMA_HIP_LIB_DIR")? {
            let staged = assemble::named(&folder, &target.triple)?;
            // Not by default: whoever names a folder may mean to replace its files.
            let embedded = match settings::mode(env, embed::VARIABLE)? {
                Mode::On => embed::of_named(&staged.dir)?,
                Mode::Auto | Mode::Off => Vec::new(),
            };
            return Ok(Output {
                watched: Vec::from_iter((!embedded.is_empty()).then(|| staged.dir.clone())),
                staged: Some(staged),
                embedded,
                ..Output::default()
            });
        }

        let prebuilt = Prebuilt::open(env, &self.c_runtime, self.tell)?;
        let start = self.start(&prebuilt)?;
        let output = if start.ready_core.is_none() && target.is_msvc() && !target.host_is_windows()
        {
            // `cargo check` must work here.
            let warning = format!(
                "llama.cpp for {} can only be compiled on Windows, so the program will need its DLLs \
                 beside it or in LLAMA_HIP_LIB_DIR",
                target.triple
            );
            Ok(Output {
                warnings: vec![warning],
                ..Output::default()
            })
        } else {
            self.plan(start, &prebuilt).and_then(Work::finish)
        };
        let mut output = output.map_err(|error| prebuilt.explain(error))?;
        output.warnings.extend(prebuilt.notes());
        Ok(output)
    }

    /// Does all that takes seconds, so that a mistake is not reported after minutes of compiling.
    pub fn prepare(&self) -> Result<Work<'a>> {
        let prebuilt = Prebuilt::open(self.env, &self.c_runtime, self.tell)?;
        self.plan(self.start(&prebuilt)?, &prebuilt)
    }

    fn cargo_folder(&self, variable: &str) -> &'a Path {
        Path::new(self.env.get(variable).unwrap_or_default())
    }

    fn start(&self, prebuilt: &Prebuilt<'_>) -> Result<Start> {
        let target = Target::from_cargo(self.env);
        let mut settings = Settings::read(self.env)?;
        if !target.has_host_processor() {
            settings.cpu = Some(CpuMode::Portable);
        }
        let decision = hip::decide(&settings, &target, self.rocm)?;
        let cache = Cache::locate(self.env)?;
        let source = Source::choose(self.env, self.cargo_folder("CARGO_MANIFEST_DIR"))?;
        let wanted = Wanted {
            target: &target,
            settings: &settings,
            source: &source,
            cache: &cache,
        };
        Ok(Start {
            ready_core: prebuilt.needed(Part::CORE, &wanted)?,
            target,
            settings,
            decision,
            cache,
            source,
        })
    }

    fn plan(&self, start: Start, prebuilt: &Prebuilt<'_>) -> Result<Work<'a>> {
        let Start {
            target,
            settings,
            mut decision,
            cache,
            source,
            ready_core,
        } = start;
        let (env, studio) = (self.env, self.studio.as_ref());
        let embeds = embed::is_wanted(env)?;
        let finder = self.finder(&cache, decision.hip());
        let builder = Builder {
            env,
            cache,
            target,
            source,
            crate_dir: self.cargo_folder("CARGO_MANIFEST_DIR"),
            download_from: self.cargo_folder("OUT_DIR"),
            drivers: finder.drivers(),
            jobserver: self.jobserver,
            packages: self.rocm.package_manager(),
            tell: self.tell,
            report_every: self.report_every,
        };
        // Their lack is an error only for a part that is compiled.
        let compilers = finder.compilers(&builder.target, &self.cc);
        let compilers = builder.require(compilers.map_err(|mut missing| {
            missing.extend(builder.drivers.clone().err().into_iter().flatten());
            missing
        }));
        let mut warnings = finder.passed_over();
        warnings.iter().for_each(|warning| (self.tell)(warning));

        let core = ready_core.is_none().then(|| {
            let (target, compilers) = (&builder.target, compilers.clone()?);
            let mut core = Plan::core(env, target, &settings, &compilers, &self.features, studio)?;
            core.headers = Some(headers::hash(builder.crate_dir));
            Result::<_>::Ok(core)
        });
        let core = core.transpose()?;

        let hip = decision.hip().map(|hip| {
            let plan = self.working_plan(&builder, hip, &settings, &compilers.clone()?)?;
            if core.is_none() && !builder.has_built(&plan)? {
                builder.require(builder.drivers.clone())?;
            }
            Ok(plan)
        });
        let hip = match hip.transpose() {
            // A ROCm that nobody asked for, and that cannot compile for this GPU, is as good as none.
            Err(why) if !is_interruption(&why) && hip::demand(&settings, self.rocm)?.is_none() => {
                if core.is_none() {
                    let words = format!("ROCm is installed, but HIP is left out: {why}");
                    (self.tell)(&words);
                    warnings.push(words);
                }
                decision = Decision::skip(why);
                None
            }
            hip => hip?,
        };

        let wanted = Wanted {
            target: &builder.target,
            settings: &settings,
            source: &builder.source,
            cache: &builder.cache,
        };
        let needs_vulkan = vulkan::is_wanted(&settings, &builder.target, self.rocm, hip.is_some());
        let could_fall_back = |hip: &Hip| hip.targets.iter().any(vulkan::serves);
        let ready_vulkan = if needs_vulkan {
            prebuilt.needed(Part::VULKAN, &wanted)?
        } else if settings.vulkan == Mode::Auto && decision.hip().is_some_and(could_fall_back) {
            prebuilt.fallback(&wanted)?
        } else {
            None
        };
        let vulkan = (needs_vulkan && ready_vulkan.is_none())
            .then(|| Vulkan::plan(&builder, &finder, &self.cc, &settings, &compilers?, studio));
        if let Some(Err(why)) = &vulkan
            && (settings.vulkan == Mode::On || is_interruption(why))
        {
            return Err(why.clone());
        }
        let leaves_gpu_idle = hip.is_none()
            && settings.hip != Mode::Off
            && builder.target.runs_on_host()
            && !self.rocm.gpus().is_empty();
        Ok(Work {
            builder,
            settings,
            decision,
            ready_core,
            ready_vulkan,
            core,
            hip,
            vulkan,
            embeds,
            leaves_gpu_idle,
            warnings,
        })
    }

    fn finder(&self, cache: &Cache, hip: Option<&Hip>) -> Finder {
        let mut prompt = self.env.clone();
        let mut folders = Vec::new();
        if let Some(studio) = &self.studio {
            studio.activate(&mut prompt);
            folders = studio.tool_folders();
        }
        // Whoever has ROCm from pip may have CMake and Ninja in the same, inactive, environment.
        let mut above_rocm = hip
            .into_iter()
            .flat_map(|hip| hip.install.root().ancestors());
        let venv = above_rocm.find(|folder| folder.join("pyvenv.cfg").is_file());
        folders.extend(venv.into_iter().flat_map(tools::venv_programs));
        Finder::new(&prompt, cache, folders)
    }

    /// A plan that has been built before, else the first whose probe passes.
    /// There are several only on Windows: one for each MSVC toolset, and the newest with a cure.
    fn working_plan(
        &self,
        builder: &Builder<'_>,
        hip: &Hip,
        settings: &Settings,
        compilers: &Compilers,
    ) -> Result<Plan> {
        let plan_with = |studio| hip.plan(self.env, &builder.target, settings, compilers, studio);
        let older = self
            .studio
            .as_ref()
            .map(|studio| studio.older(self.env))
            .unwrap_or_default();
        let newest = plan_with(self.studio.as_ref())?;
        let mut others = older
            .iter()
            .map(|studio| plan_with(Some(studio)))
            .collect::<Result<Vec<_>>>()?;
        if self.studio.is_some() {
            others.push(hip::with_math_declared_first(
                newest.clone(),
                &builder.cache,
            )?);
        }
        for plan in [&newest].into_iter().chain(&others) {
            if builder.has_built(plan)? {
                return Ok(plan.clone());
            }
        }
        let check = |plan| probe::check(builder, hip, plan);
        let Verdict::ToolsetTooNew(error) = check(&newest)? else {
            return Ok(newest);
        };
        for plan in &others {
            if let Verdict::Works = check(plan)? {
                return Ok(plan.clone());
            }
        }
        Err(error)
    }
}
