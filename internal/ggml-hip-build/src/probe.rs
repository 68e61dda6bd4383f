//! Compiles one tiny HIP file, so that a broken toolchain fails in seconds and not deep in the build.

use std::process::Command;

use rocm_locate::PackageManager;

use crate::error::{Diagnostic, Result};
use crate::hip::Hip;
use crate::log::{Log, first_error};
use crate::native::Builder;
use crate::plan::Plan;
use crate::{settings, tree};

const SOURCE: &str = "#include <cmath>
#include <vector>
#include <hip/hip_runtime.h>
__global__ void probe(float * x) { *x = sqrtf(*x); }
int element(const std::vector<int> & v) { return v.at(0); }
";

/// How MSVC's library fails under a clang that is older than it.
const TOOLSET_TOO_NEW: [&str; 3] = [
    "cannot overload __host__ __device__ function",
    "__builtin_verbose_trap",
    "STL1000",
];
const NO_CXX_HEADERS: [&str; 3] = [
    "'cmath' file not found",
    "'cstdlib' file not found",
    "find standard C++ header",
];
const TARGET_REJECTED: [&str; 3] = [
    "invalid target ID",
    "unsupported HIP gpu architecture",
    "cannot find ROCm device library for gfx",
];

#[derive(Debug)]
pub enum Verdict {
    Works,
    /// An older MSVC toolset may work.
    ToolsetTooNew(Diagnostic),
}

pub fn check(builder: &Builder<'_>, hip: &Hip, plan: &Plan) -> Result<Verdict> {
    let Builder { env, cache, .. } = builder;
    let _lock = cache.lock("probe", || {})?;
    let folder = cache.hold("build", "probe");
    tree::write(&folder.join("probe.hip"), SOURCE)?;
    let log = Log::create(cache.path("logs", "probe.log"))?;

    let device = |hip: &str, cxx: &str, from: &settings::Options| {
        from.get(hip).or(from.get(cxx)).cloned().unwrap_or_default()
    };
    let clang = device("CMAKE_HIP_COMPILER", "CMAKE_CXX_COMPILER", &plan.programs);
    let flags = device("CMAKE_HIP_FLAGS", "CMAKE_CXX_FLAGS_INIT", &plan.options);
    let compile = || -> Command {
        let mut command = plan.environment(env).command(&clang);
        command
            .current_dir(&folder)
            .args(settings::split(&flags).unwrap_or_default())
            .args(
                hip.targets
                    .iter()
                    .map(|target| format!("--offload-arch={target}")),
            )
            .args([
                "-std=c++17",
                "-x",
                "hip",
                "-c",
                "probe.hip",
                "-o",
                "probe.o",
            ]);
        command
    };
    let outcome = log.run(&mut compile())?;
    if outcome.success {
        return Ok(Verdict::Works);
    }

    let explained = |cause: String, fix: &str| {
        Diagnostic::new(format!("{cause}\n{}", first_error(&outcome.text)), fix)
    };
    if let Some(studio) = plan
        .studio
        .as_ref()
        .filter(|_| outcome.says(&TOOLSET_TOO_NEW))
    {
        return Ok(Verdict::ToolsetTooNew(explained(
            format!(
                "the C++ library of MSVC {} is too new for {clang}, and no older toolset here works",
                studio.version()
            ),
            "add \"MSVC v143 - VS 2022 C++ x64/x86 build tools\" in the Visual Studio Installer, \
             which the next build finds by itself; or install a newer ROCm",
        )));
    }
    if outcome.says(&NO_CXX_HEADERS) {
        let fix = match selected_gcc(&log.run(compile().arg("-v"))?.text) {
            Some(gcc) => {
                let packages = builder.packages.unwrap_or(PackageManager::Apt);
                format!(
                    "clang uses GCC {gcc}: run `{}`",
                    packages.install_cxx_headers(gcc)
                )
            }
            None => {
                "install the C++ standard library's headers, which come with g++ or Visual Studio"
                    .to_owned()
            }
        };
        return Err(explained(
            format!("{clang} finds no C++ standard headers"),
            &fix,
        ));
    }
    if outcome.says(&TARGET_REJECTED) {
        let words = || {
            outcome
                .text
                .split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        };
        let named = hip
            .targets
            .iter()
            .map(|target| target.as_str())
            .filter(|target| words().any(|word| word == *target));
        return Err(explained(
            format!(
                "{clang} cannot compile for {}",
                named.collect::<Vec<_>>().join(", ")
            ),
            "correct GGML_GPU_TARGETS, or install a ROCm that supports that GPU",
        ));
    }
    Err(log.failure(
        "compiling a tiny HIP file",
        &outcome,
        "mend or reinstall ROCm; `rocm-locate` reports what it finds",
    ))
}

/// The major version of the GCC whose headers clang uses, from its `-v` output.
fn selected_gcc(output: &str) -> Option<&str> {
    let folder = output
        .lines()
        .find_map(|line| line.strip_prefix("Selected GCC installation:"))?;
    folder.trim().rsplit('/').next()?.split('.').next()
}
