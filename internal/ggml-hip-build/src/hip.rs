//! Decides whether to build the HIP module, and plans that build.

use std::path::Path;

use ggml_hip_layout::manifest::{self, Blas, BlasKind};
use ggml_hip_layout::part::{HIP, Role};
use ggml_hip_layout::{files, kernels};
use rocm_locate::{Gfx, Host, Install, Problem, ProblemKind};

use crate::blas;
use crate::cache::Cache;
use crate::env::Env;
use crate::error::{Diagnostic, Result};
use crate::part::Part;
use crate::plan::{Plan, cmake_path};
use crate::settings::{BlasMode, Mode, Settings};
use crate::studio::Studio;
use crate::target::Target;
use crate::tools::{self, Compiler, Compilers};
use crate::tree::Tree;

/// What to build the module with, and for.
#[derive(Debug, Clone)]
pub struct Hip {
    pub install: Install,
    pub targets: Vec<Gfx>,
    pub blas: Blas,
}

#[derive(Debug)]
pub enum Decision {
    Build(Box<Hip>),
    /// The reason is recorded, and shown when the program runs on the CPU.
    Skip(Diagnostic),
}

impl Decision {
    pub fn skip(why: Diagnostic) -> Self {
        // Cargo cannot watch for an install that does not exist yet, but it sees the variable change.
        let fix = format!("{}; then build again with GGML_HIP=on", why.fix);
        Self::Skip(Diagnostic::new(why.cause, fix))
    }

    pub fn hip(&self) -> Option<&Hip> {
        match self {
            Self::Build(hip) => Some(hip),
            Self::Skip(_) => None,
        }
    }
}

pub fn decide(settings: &Settings, target: &Target, host: &Host) -> Result<Decision> {
    if settings.hip == Mode::Off {
        return Ok(Decision::Skip(Diagnostic::new(
            "the build had GGML_HIP=off",
            "build again with GGML_HIP=on",
        )));
    }
    let demand = demand(settings, host)?;
    let why = match find(settings.blas, target, host) {
        Ok(hip) => return Ok(Decision::Build(Box::new(hip))),
        Err(why) => why,
    };
    match demand {
        Some(demand) => Err(Diagnostic::new(
            format!("{demand}, but {}", why.cause),
            format!(
                "{}; or set GGML_HIP=off, with GGML_VULKAN=on to use a GPU with its driver alone",
                why.fix
            ),
        )),
        None if target.runs_on_host()
            && host.requested_targets()?.is_none()
            && host.gpus().is_known_to_be_empty() =>
        {
            Ok(Decision::Skip(Diagnostic::new(
                "no AMD GPU was found",
                "there is nothing to install; for a GPU of another make or in another machine, build with GGML_VULKAN=on",
            )))
        }
        None => Ok(Decision::skip(why)),
    }
}

/// The setting by which a build without HIP must fail, if there is one.
pub fn demand(settings: &Settings, host: &Host) -> Result<Option<&'static str>> {
    Ok(match host.requested_targets()? {
        Some(request) if request.variable() == "GGML_GPU_TARGETS" => {
            Some("GGML_GPU_TARGETS is set")
        }
        _ => (settings.hip == Mode::On).then_some("GGML_HIP is on"),
    })
}

fn find(blas: BlasMode, target: &Target, host: &Host) -> Result<Hip> {
    if target.is_windows() && !target.is_msvc() {
        return Err(Diagnostic::new(
            format!(
                "ROCm for Windows needs the MSVC toolchain, and the build was for {}",
                target.triple
            ),
            "build on Windows for x86_64-pc-windows-msvc",
        ));
    }
    if target.is_cross() {
        return Err(Diagnostic::new(
            format!(
                "the HIP module cannot be cross-compiled from {} to {}",
                target.host, target.triple
            ),
            format!("build on a {} machine that has ROCm", target.triple),
        ));
    }
    let report = host
        .clone()
        .with_blas_required(blas == BlasMode::Rocblas)
        .without_vulkan_advice()
        .locate();
    let install = report.install()?.clone();
    if report.targets().is_empty() {
        let about_gpus = |problem: &&Problem| {
            use ProblemKind::{HiddenGpu, NoDeviceAccess, NoGpu, UnknownGpu};
            matches!(
                problem.kind(),
                NoGpu | UnknownGpu | HiddenGpu | NoDeviceAccess
            )
        };
        let why = report
            .problems()
            .iter()
            .find(about_gpus)
            .map_or("no AMD GPU was found", Problem::message);
        return Err(Diagnostic::new(
            format!("there was no GPU target to build for: {why}"),
            "name the GPU in GGML_GPU_TARGETS, as in gfx1103 or \"RX 7800 XT\"",
        ));
    }
    if let Some(generic) = report.targets().iter().find(|it| !kernels::is_sound(it)) {
        return Err(Diagnostic::new(
            format!(
                "code for {generic} would be wrong: llama.cpp chooses its kernels by the exact target"
            ),
            "name each GPU in GGML_GPU_TARGETS; only gfx11-generic and gfx12-generic stand for several",
        ));
    }
    Ok(Hip {
        blas: blas::choose(blas, &install, report.targets()),
        install,
        targets: report.targets().to_vec(),
    })
}

impl Hip {
    pub fn target_list(&self, separator: &str) -> String {
        self.targets
            .iter()
            .map(Gfx::as_str)
            .collect::<Vec<_>>()
            .join(separator)
    }

    /// `compilers` are the core's. On Linux they build the few files that are not device code.
    pub fn plan(
        &self,
        env: &Env,
        target: &Target,
        settings: &Settings,
        compilers: &Compilers,
        studio: Option<&Studio>,
    ) -> Result<Plan> {
        let install = &self.install;
        let title = format!(
            "the HIP module for {} (20 minutes or more of CPU time each) with {}",
            self.target_list(", "),
            self.blas
        );
        let mut plan = Plan::new(Part::HIP, title, target, studio);
        plan.products
            .insert(target.library("ggml-hip"), Role::gpu(HIP));
        plan.sources.push("unpack");

        // Never left out: the compiler would fall back to gfx906.
        plan.define("GPU_TARGETS", self.target_list(";"));
        plan.define("HIP_PLATFORM", "amd");
        let prefixes: Result<Vec<_>> = install
            .cmake_prefixes()
            .iter()
            .map(|path| cmake_path(path))
            .collect();
        plan.define("CMAKE_PREFIX_PATH", prefixes?.join(";"));
        let mut versions = format!(
            "ROCm {:?}, HIP {:?}",
            install.rocm_version(),
            install.hip_version()
        );
        if self.has_builtin_blas() {
            plan.define("LLAMA_HIP_BLAS", "builtin");
            plan.sources.push("blas");
        }
        let is_needed = |name: &str| !(self.has_builtin_blas() && name.contains("blas"));
        for (name, folder) in install.cmake_packages().filter(|(name, _)| is_needed(name)) {
            plan.define(&format!("{name}_DIR"), cmake_path(folder)?);
            plan.packages.push(name.to_owned());
            // A distribution upgrades rocBLAS apart from HIP.
            versions += &Tree::read(folder, &[format!("{name}-config-version.cmake")])?.listing();
        }
        plan.identity.push(versions);

        let root = cmake_path(install.root())?;
        let bitcode = cmake_path(self.part(install.bitcode_dir(), "device bitcode")?)?;
        let clang = self.compiler(&plan.environment(env), install.compiler())?;
        let mut flags = vec![format!("--rocm-device-lib-path={bitcode}")];
        for folder in install
            .include_dirs()
            .iter()
            .filter(|folder| !folder.ends_with("usr/include"))
        {
            // Otherwise a distribution's HIP headers in /usr/include come first.
            flags.push(format!("-isystem{}", cmake_path(folder)?));
        }
        if target.is_windows() {
            // CMake has no HIP language here: clang compiles everything, and device code as C++.
            let c = self.compiler(&plan.environment(env), install.c_compiler())?;
            plan.use_compilers(&Compilers {
                c,
                cxx: clang,
                rc: compilers.rc.clone(),
            })?;
            plan.folders
                .extend(install.compiler_dir().map(Path::to_owned));
            plan.folders.push(install.root().join("bin"));
            flags.extend(["-Wno-ignored-attributes", "-Wno-nested-anon-types"].map(str::to_owned));
            plan.append("CMAKE_CXX_FLAGS_INIT", &quoted(&flags));
            // Copies between GPUs silently corrupt results on Windows.
            plan.define("GGML_CUDA_NO_PEER_COPY", "ON");
        } else {
            // Nothing that the core's compilers make leaves this build, so they are not in its key.
            plan.programs.insert(
                "CMAKE_C_COMPILER".to_owned(),
                cmake_path(&compilers.c.path)?,
            );
            plan.programs.insert(
                "CMAKE_CXX_COMPILER".to_owned(),
                cmake_path(&compilers.cxx.path)?,
            );
            plan.use_compiler("HIP", &clang)?;
            plan.define("CMAKE_HIP_ARCHITECTURES", self.target_list(";"));
            plan.define("CMAKE_HIP_COMPILER_ROCM_ROOT", &root);
            plan.append("CMAKE_HIP_FLAGS", &quoted(&flags));
        }
        // ROCM_PATH stays unset: with it, clang looks for bitcode in a folder that most layouts lack.
        plan.variables.extend([
            ("HIP_PATH", root),
            ("HIP_DEVICE_LIB_PATH", bitcode),
            ("HIP_PLATFORM", "amd".to_owned()),
            // Newer compilers default to 3, which older runtimes, such as a display driver's, cannot read.
            ("COMPRESSED_BUNDLE_FORMAT_VERSION", "2".to_owned()),
        ]);
        plan.apply(&settings.cmake);
        Ok(plan)
    }

    pub fn record(&self) -> manifest::Hip {
        let install = &self.install;
        let release = install.rocm_version().map(|version| version.to_string());
        let rocm = manifest::Rocm {
            root: install.root().to_owned(),
            version: release.or_else(|| Some(format!("HIP {}", install.hip_version()?))),
            library_dirs: install.library_dirs().to_vec(),
        };
        manifest::Hip::Built {
            targets: self.targets.clone(),
            rocm,
            blas: Some(self.blas.clone()),
        }
    }

    /// What the user should know of the install, a line each.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        (self.install.problems().iter())
            .filter(|problem| !(self.has_builtin_blas() && blas::is_about_rocblas(problem)))
            .map(|problem| format!("{}; fix: {}", problem.message(), problem.fix()))
    }

    fn has_builtin_blas(&self) -> bool {
        self.blas.kind() == BlasKind::Builtin
    }

    fn part<'a>(&self, path: Option<&'a Path>, what: &str) -> Result<&'a Path> {
        let root = self.install.root().display();
        path.ok_or_else(|| {
            Diagnostic::new(
                format!("the ROCm in {root} has no {what}"),
                "install it again",
            )
        })
    }

    fn compiler(&self, env: &Env, path: Option<&Path>) -> Result<Compiler> {
        let path = self.part(path, "clang")?.to_owned();
        let version = tools::compiler_version(env, &path).ok_or_else(|| {
            Diagnostic::new(
                format!("ROCm's compiler {} does not run", path.display()),
                "run it with --version to see why; installing ROCm again usually mends it",
            )
        })?;
        Ok(Compiler {
            path,
            flags: Vec::new(),
            version,
        })
    }
}

/// MSVC 14.51's `<cmath>` has `constexpr` functions, which clang takes for the device's too. Its own
/// then clash with them, unless they were declared before. Clang finds this header in place of its own.
pub fn with_math_declared_first(mut plan: Plan, cache: &Cache) -> Result<Plan> {
    let folder = cache.hold("src", "hip-headers");
    let header = "#include <__clang_cuda_math_forward_declares.h>\n\
                  #include_next <__clang_hip_runtime_wrapper.h>\n";
    files::write(
        &folder.join("__clang_hip_runtime_wrapper.h"),
        header.as_bytes(),
    )?;
    let flag = format!("-isystem{}", cmake_path(&folder)?);
    plan.append("CMAKE_CXX_FLAGS_INIT", &quoted(&[flag]));
    Ok(plan)
}

/// Flags as one string, which CMake hands to a shell. `cmake_path` refused what quotes do not protect.
fn quoted(flags: &[String]) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=/.:+".contains(c);
    let quote = |flag: &String| {
        if flag.chars().all(is_plain) {
            flag.clone()
        } else {
            format!("\"{flag}\"")
        }
    };
    flags.iter().map(quote).collect::<Vec<_>>().join(" ")
}
