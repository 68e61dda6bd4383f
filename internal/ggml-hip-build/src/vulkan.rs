//! Decides whether to build the Vulkan module, and builds it with a shader compiler that works.

use std::path::PathBuf;

use ggml_hip_layout::part::{Role, VULKAN};
use rocm_locate::{Gfx, Gpu, Host};

use crate::cache::Entry;
use crate::error::{Result, is_interruption};
use crate::log::Log;
use crate::missing::Found;
use crate::native::Builder;
use crate::part::Part;
use crate::pinned::Pinned;
use crate::plan::{Plan, cmake_path};
use crate::settings::{Mode, Settings};
use crate::studio::Studio;
use crate::target::Target;
use crate::tools::{Compiler, Compilers, Finder};
use crate::tree;

/// Uses the two extensions on which an AMD card's speed depends.
const PROBE: &str = "#version 450
#extension GL_EXT_integer_dot_product : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
layout(binding = 0) buffer Words { int words[]; };
void main() {
    coopmat<float, gl_ScopeSubgroup, 16, 16, gl_MatrixUseAccumulator> sums;
    words[0] = dotPacked4x8EXT(words[1], words[2]) + sums.length();
}
";

/// No Vulkan driver serves the Instinct cards, which have no graphics.
pub fn serves(gpu: &Gfx) -> bool {
    !gpu.architecture()
        .is_some_and(|name| name.starts_with("CDNA"))
}

/// Whether the build is to have the module, even if that means compiling it. `has_hip` says whether it has HIP's.
pub fn is_wanted(settings: &Settings, target: &Target, host: &Host, has_hip: bool) -> bool {
    let is_served = |gpu: &Gpu| gpu.is_visible() && gpu.gfx().is_none_or(serves);
    match settings.vulkan {
        Mode::On => true,
        Mode::Off => false,
        Mode::Auto => {
            !has_hip
                && settings.hip != Mode::Off
                && target.runs_on_host()
                && host.gpus().iter().any(is_served)
        }
    }
}

/// The ways to get the module.
pub struct Vulkan {
    /// With a shader compiler of this machine's, if one has the extensions.
    with_installed: Option<Plan>,
    /// Our own shader compiler, and the module with it.
    with_pinned: Found<(Plan, Plan)>,
}

impl Vulkan {
    /// `compilers` are the core's.
    pub fn plan(
        builder: &Builder<'_>,
        finder: &Finder,
        cc: &cc::Build,
        settings: &Settings,
        compilers: &Compilers,
        studio: Option<&Studio>,
    ) -> Result<Self> {
        let Builder { env, target, .. } = builder;
        let module_with = |glslc: PathBuf, version: String| -> Result<Plan> {
            let title = "the Vulkan module (about 10 minutes of CPU time)".to_owned();
            let mut plan = Plan::new(Part::VULKAN, title, target, studio);
            plan.compile_for(env, target, compilers)?;
            plan.programs
                .insert("Vulkan_GLSLC_EXECUTABLE".to_owned(), cmake_path(&glslc)?);
            plan.compilers.push(version);
            plan.use_pinned("SHADERC_SRC", Pinned::SHADERC);
            plan.use_pinned("VULKAN_HEADERS_SRC", Pinned::VULKAN_HEADERS);
            plan.products
                .insert(target.library("ggml-vulkan"), Role::gpu(VULKAN));
            plan.apply(&settings.cmake);
            Ok(plan)
        };

        let mut with_installed = None;
        for glslc in finder.shader_compilers() {
            if has_extensions(builder, &glslc)? {
                with_installed = Some(module_with(glslc.path, glslc.version)?);
                break;
            }
        }

        let (machine, own_compilers) = if target.runs_on_host() {
            (target.clone(), Ok(compilers.clone()))
        } else {
            let machine = target.of_host();
            let found = finder.compilers(&machine, cc);
            (machine, found)
        };
        let with_pinned = match own_compilers {
            Err(missing) => Err(missing),
            Ok(compilers) => {
                let title = "the shader compiler (about 10 minutes of CPU time)".to_owned();
                let mut glslc = Plan::new(Part::GLSLC, title, &machine, studio);
                let program = machine.program("glslc");
                glslc.use_compilers(&compilers)?;
                glslc.use_pinned("SHADERC_SRC", Pinned::SHADERC);
                glslc.products.insert(program.clone(), Role::OnDemand);
                let Pinned {
                    carrier, version, ..
                } = Pinned::SHADERC;
                let module = module_with(
                    builder.entry(&glslc)?.0.join(program),
                    format!("glslc from {carrier} {version}"),
                )?;
                if builder.has_built(&module)? || builder.has_built(&glslc)? {
                    Ok((glslc, module))
                } else {
                    match finder.python() {
                        Ok(python) => {
                            // SPIRV-Tools and shaderc ask for it under two names.
                            for name in ["Python_EXECUTABLE", "Python3_EXECUTABLE"] {
                                glslc.programs.insert(name.to_owned(), cmake_path(&python)?);
                            }
                            Ok((glslc, module))
                        }
                        Err(missing) => Err(vec![missing]),
                    }
                }
            }
        };
        if with_installed.is_none() {
            builder.require(with_pinned.clone())?;
        }
        Ok(Self {
            with_installed,
            with_pinned,
        })
    }

    /// The module, and the plan that it came from.
    pub fn provide(self, builder: &Builder<'_>) -> Result<(Plan, Entry)> {
        if let Ok((_, module)) = &self.with_pinned {
            let entry = builder.entry(module)?;
            if entry.is_intact() {
                return Ok((module.clone(), entry));
            }
        }
        if let Some(module) = self.with_installed {
            match builder.provide(&module) {
                Ok(entry) => return Ok((module, entry)),
                Err(error) if self.with_pinned.is_err() || is_interruption(&error) => {
                    return Err(error);
                }
                // A compiler can have every extension, and still fail on a real shader.
                Err(error) => (builder.tell)(&format!(
                    "{}\ntrying again with the pinned shader compiler",
                    error.cause
                )),
            }
        }
        let (glslc, module) = builder.require(self.with_pinned)?;
        builder.provide(&glslc)?;
        let entry = builder.provide(&module)?;
        Ok((module, entry))
    }
}

fn has_extensions(builder: &Builder<'_>, glslc: &Compiler) -> Result<bool> {
    let Builder { env, cache, .. } = builder;
    let _lock = cache.lock("probe", || {})?;
    let folder = cache.hold("build", "probe");
    tree::write(&folder.join("probe.comp"), PROBE)?;
    let mut compile = env.command(&glslc.path);
    compile
        .current_dir(folder)
        .args(["--target-env=vulkan1.2", "probe.comp", "-o", "probe.spv"]);
    let log = Log::create(cache.path("logs", "probe-glslc.log"))?;
    Ok(log.run(&mut compile)?.success)
}
