//! The long steps of a build: compiling what is not ready-built, and assembling the run-time folder.

use std::path::{Path, PathBuf};

use ggml_hip_layout::part::Role;
use ggml_hip_layout::{Os, files, manifest, usage};

use crate::assemble::{self, Staged};
use crate::error::{Diagnostic, Result, is_interruption};
use crate::hip::Decision;
use crate::native::{self, Builder};
use crate::plan::Plan;
use crate::prebuilt::{Ready, index};
use crate::settings::{CpuMode, Mode, Settings};
use crate::vulkan::Vulkan;
use crate::{cpu, embed};

/// Where Linux's packages put programs. An installer on Windows changes `PATH` instead.
const SYSTEM_PROGRAMS: [&str; 2] = ["/usr/bin", "/usr/local/bin"];

/// A build that has passed every quick check.
pub struct Work<'a> {
    pub(crate) builder: Builder<'a>,
    pub(crate) settings: Settings,
    pub(crate) decision: Decision,
    pub(crate) ready_core: Option<Ready>,
    pub(crate) ready_vulkan: Option<Ready>,
    /// `None` if the core is ready-built.
    pub core: Option<Plan>,
    pub hip: Option<Plan>,
    /// An error is why a module that was wanted, but not demanded, cannot be built.
    pub(crate) vulkan: Option<Result<Vulkan>>,
    pub(crate) embeds: bool,
    /// Whether this machine has an AMD GPU that the program will go without, unless Vulkan serves it.
    pub(crate) leaves_gpu_idle: bool,
    pub(crate) warnings: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Output {
    /// `None` where no libraries are built. The program then looks for them beside itself.
    pub staged: Option<Staged>,
    /// The packs that the program is to carry.
    pub embedded: Vec<u8>,
    pub watched: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

impl Work<'_> {
    pub(crate) fn finish(mut self) -> Result<Output> {
        let mut built = Vec::new();
        for plan in self.core.iter().chain(&self.hip) {
            built.push((plan.clone(), self.builder.provide(plan)?));
        }
        let vulkan = self.vulkan.take();
        let vulkan = vulkan.map(|vulkan| vulkan?.provide(&self.builder));
        let mut warnings = std::mem::take(&mut self.warnings);
        let lacks_vulkan = matches!(vulkan, Some(Err(_)));
        match vulkan.transpose() {
            Ok(Some(module)) => built.push(module),
            Ok(None) if self.ready_vulkan.is_some() => {}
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
        let mut products = Vec::from_iter(self.ready().flat_map(|part| part.products.clone()));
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
        let embedded = self.embeds.then(|| {
            let packs = Vec::from_iter(self.ready().map(|part| &part.packs[..]));
            embed::of_staged(&staged.dir, packs.concat(), cache)
        });
        let embedded = embedded.transpose()?.unwrap_or_default();

        let mut watched = source.watched();
        watched.extend([native::FOLDER, index::FILE_NAME].map(|name| crate_dir.join(name)));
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
            embedded,
            watched,
            warnings,
        })
    }

    fn ready(&self) -> impl Iterator<Item = &Ready> {
        self.ready_core.iter().chain(&self.ready_vulkan)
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
        let origins = self.ready().map(|part| part.origin.clone());
        manifest::Build {
            llama_cpp: self.builder.source.version(),
            target: self.builder.target.triple.clone(),
            cpu: match (&self.core, self.settings.cpu) {
                (None, _) | (_, Some(CpuMode::Portable)) => manifest::Cpu::Portable,
                (Some(core), None | Some(CpuMode::Native)) => manifest::Cpu::Native {
                    features: (cpu::required(&core.options).into_iter())
                        .map(str::to_owned)
                        .collect(),
                },
            },
            hip: match &self.decision {
                Decision::Build(hip) => hip.record(),
                Decision::Skip(why) => manifest::Hip::Absent {
                    reason: why.cause.clone(),
                    fix: why.fix.clone(),
                },
            },
            flags: plans.clone().flat_map(Plan::flags).collect(),
            compilers: origins
                .chain(plans.flat_map(|plan| plan.compilers.clone()))
                .collect(),
        }
    }
}
