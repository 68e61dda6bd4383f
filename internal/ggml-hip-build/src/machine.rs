//! The build from end to end: settings, tools, plans, libraries, and the run-time folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ggml_hip_layout::part::Role;
use ggml_hip_layout::{Os, files, manifest, usage};
use rocm_locate::Host;

use crate::assemble::{self, Staged};
use crate::cache::Cache;
use crate::cpu;
use crate::env::Env;
use crate::error::{Diagnostic, Result, is_interruption};
use crate::headers;
use crate::hip::{self, Decision, Hip};
use crate::jobserver::Client;
use crate::missing;
use crate::native::{self, Builder};
use crate::plan::Plan;
use crate::probe::{self, Verdict};
use crate::settings::{CpuMode, Mode, Settings};
use crate::source::Source;
use crate::studio::Studio;
use crate::target::Target;
use crate::tools::{self, Compilers, Finder};
use crate::vulkan::{self, Vulkan};

/// Where Linux's packages put programs. An installer on Windows changes `PATH` instead.
const SYSTEM_PROGRAMS: [&str; 2] = ["/usr/bin", "/usr/local/bin"];

/// Everything that the build learns from the machine.
pub struct Machine<'a> {
    pub env: &'a Env,
    pub rocm: &'a Host,
    pub studio: Option<Studio>,
    /// Knows each target's usual compiler.
    pub cc: cc::Build,
    pub jobserver: Option<&'a Client>,
    pub features: cpu::Features,
    /// Reaches the user while Cargo is hiding our output.
    pub tell: &'a dyn Fn(&str),
    /// How often a long build tells how far it is.
    pub report_every: Duration,
}

/// A build that has passed every quick check.
pub struct Work<'a> {
    builder: Builder<'a>,
    settings: Settings,
    decision: Decision,
    pub core: Plan,
    pub hip: Option<Plan>,
    /// An error is why a module that was wanted, but not demanded, cannot be built.
    vulkan: Option<Result<Vulkan>>,
    /// Whether this machine has an AMD GPU that the program will go without, unless Vulkan serves it.
    leaves_gpu_idle: bool,
    warnings: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Output {
    /// `None` where no libraries are built. The program then looks for them beside itself.
    pub staged: Option<Staged>,
    pub watched: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl<'a> Machine<'a> {
    pub fn build(&self) -> Result<Output> {
        let target = Target::from_cargo(self.env);
        if self.env.setting("DOCS_RS").is_some() {
            return Ok(Output::default());
        }
        target.check_c_runtime(self.env)?;
        if let Some(folder) = self.env.folder_setting("LLAMA_HIP_LIB_DIR")? {
            return Ok(Output {
                staged: Some(assemble::prebuilt(&folder, &target.triple)?),
                ..Output::default()
            });
        }
        if target.is_msvc() && !target.host_is_windows() {
            // `cargo check` must work here. This fails only if HIP was demanded.
            hip::decide(&Settings::read(self.env)?, &target, self.rocm)?;
            let warning = format!(
                "llama.cpp for {} can only be compiled on Windows, so the program will need its DLLs \
                 beside it or in LLAMA_HIP_LIB_DIR",
                target.triple
            );
            return Ok(Output {
                warnings: vec![warning],
                ..Output::default()
            });
        }
        self.prepare()?.finish()
    }

    /// Does all that takes seconds, so that a mistake is not reported after minutes of compiling.
    pub fn prepare(&self) -> Result<Work<'a>> {
        let env = self.env;
        let target = Target::from_cargo(env);
        let mut settings = Settings::read(env)?;
        if !target.has_host_processor() {
            settings.cpu = CpuMode::Portable;
        }
        let mut decision = hip::decide(&settings, &target, self.rocm)?;

        let cargo = |name| Path::new(env.get(name).unwrap_or_default());
        let crate_dir = cargo("CARGO_MANIFEST_DIR");
        let cache = Cache::locate(env)?;
        let finder = self.finder(&cache, decision.hip());
        let drivers = finder.drivers();
        let packages = self.rocm.package_manager();
        let compilers = finder.compilers(&target, &self.cc).map_err(|mut missing| {
            missing.extend(drivers.clone().err().into_iter().flatten());
            missing::explain(&missing, &target, packages)
        })?;
        let warnings = finder.passed_over();
        warnings.iter().for_each(|warning| (self.tell)(warning));
        let mut core = Plan::core(
            env,
            &target,
            &settings,
            &compilers,
            &self.features,
            self.studio.as_ref(),
        )?;
        core.headers = Some(headers::hash(crate_dir));
        let source = Source::choose(env, crate_dir)?;
        let builder = Builder {
            env,
            cache,
            target,
            source,
            crate_dir,
            download_from: cargo("OUT_DIR"),
            drivers,
            jobserver: self.jobserver,
            packages,
            tell: self.tell,
            report_every: self.report_every,
        };
        let hip = decision
            .hip()
            .map(|hip| self.working_plan(&builder, hip, &settings, &compilers));
        let hip = match hip.transpose() {
            // A ROCm that nobody asked for, and that cannot compile for this GPU, is as good as none.
            Err(why) if !is_interruption(&why) && hip::demand(&settings, self.rocm)?.is_none() => {
                decision = Decision::skip(why);
                None
            }
            hip => hip?,
        };
        let vulkan =
            vulkan::is_wanted(&settings, &builder.target, self.rocm, hip.is_some()).then(|| {
                let studio = self.studio.as_ref();
                Vulkan::plan(&builder, &finder, &self.cc, &settings, &compilers, studio)
            });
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
            core,
            hip,
            vulkan,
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

impl Work<'_> {
    fn finish(mut self) -> Result<Output> {
        let mut built = Vec::new();
        for plan in [&self.core].into_iter().chain(&self.hip) {
            built.push((plan.clone(), self.builder.provide(plan)?));
        }
        let vulkan = self.vulkan.take();
        let vulkan = vulkan.map(|vulkan| vulkan?.provide(&self.builder));
        let mut warnings = std::mem::take(&mut self.warnings);
        let lacks_vulkan = matches!(vulkan, Some(Err(_)));
        match vulkan.transpose() {
            Ok(Some(module)) => built.push(module),
            Err(why) if self.settings.vulkan == Mode::On || is_interruption(&why) => {
                return Err(why);
            }
            none => warnings.extend(self.explain_cpu(none.err())),
        }

        let Builder {
            env,
            cache,
            target,
            source,
            crate_dir,
            ..
        } = &self.builder;
        let os = Os::of_target(&target.triple);
        let mut products = Vec::new();
        for (plan, entry) in &built {
            for file in files::list(&entry.0) {
                let name = files::file_name(&file);
                let role = plan
                    .products
                    .get(&name)
                    .cloned()
                    .or_else(|| Role::of_library(&name, os));
                products.extend(role.map(|role| (file, role)));
            }
        }
        let staged = assemble::run(&assemble::Inputs {
            folders: &cache.root().join(usage::RUN),
            products,
            source: &source.licensed_folder(env, cache)?,
            build: self.record(built.iter().map(|(plan, _)| plan)),
        })?;

        let mut watched = source.watched();
        watched.push(crate_dir.join(native::FOLDER));
        if lacks_vulkan {
            // So that the next build notices a tool that has been installed since.
            env.setting("PATH");
            watched.extend(SYSTEM_PROGRAMS.map(PathBuf::from));
        }
        // Cargo would rerun the build every time for a path that is not there.
        watched.retain(|path| path.exists());
        if let Some(hip) = self.decision.hip() {
            watched.extend(hip.install.version_file().map(Path::to_owned));
            warnings.extend(hip.warnings());
        }
        Ok(Output {
            staged: Some(staged),
            watched,
            warnings,
        })
    }

    /// Records why there is no Vulkan module either. Tells the user if that leaves a GPU here idle,
    /// and returns the same words for Cargo, which shows them only for a crate in the workspace.
    fn explain_cpu(&mut self, vulkan_failure: Option<Diagnostic>) -> Option<String> {
        let Decision::Skip(why) = &mut self.decision else {
            return None;
        };
        if let Some(Diagnostic { cause, fix, .. }) = vulkan_failure {
            why.cause += &format!("; and the Vulkan module could not be built: {cause}");
            why.fix = format!("for Vulkan, {fix}; then build again\nfor HIP, {}", why.fix);
        }
        let words =
            format!("this machine has an AMD GPU, but the program will run on the CPU: {why}");
        self.leaves_gpu_idle
            .then_some(words)
            .inspect(|words| (self.builder.tell)(words))
    }

    fn record<'p>(&self, plans: impl Iterator<Item = &'p Plan> + Clone) -> manifest::Build {
        let features = cpu::required(&self.core.options)
            .into_iter()
            .map(str::to_owned)
            .collect();
        manifest::Build {
            llama_cpp: self.builder.source.version(),
            target: self.builder.target.triple.clone(),
            cpu: match self.settings.cpu {
                CpuMode::Native => manifest::Cpu::Native { features },
                CpuMode::Portable => manifest::Cpu::Portable,
            },
            hip: match &self.decision {
                Decision::Build(hip) => hip.record(),
                Decision::Skip(why) => manifest::Hip::Absent {
                    reason: why.cause.clone(),
                    fix: why.fix.clone(),
                },
            },
            flags: plans.clone().flat_map(Plan::flags).collect(),
            compilers: plans.flat_map(|plan| plan.compilers.clone()).collect(),
        }
    }
}
