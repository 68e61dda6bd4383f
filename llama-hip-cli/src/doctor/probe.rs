//! The child process, which loads the libraries and touches the GPUs.

use ggml_hip_sys::{Cpu, Runtime};
use llama_hip::Diagnostic;
use llama_hip::Gpu;
use serde::{Deserialize, Serialize};

use super::findings::{
    Backend, Build, Device, Failure, FailureKind, Findings, Library, Module, Progress, SelfTest,
    Speed, Verdict,
};
use super::pool::Question;
use crate::output;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    /// Load every module unchecked, so that a crash shows with all its words.
    List,
    /// That, and compute on the GPU with this index.
    Test(usize),
    /// Check each module and GPU afresh, as before a first model.
    Qualify {
        measures_speed: bool,
    },
    Pool(Question),
}

pub fn run(task: Task) {
    let mut findings = Findings::default();
    if let Err(problem) = survey(&mut findings, task) {
        findings.failure = Some(Failure {
            kind: FailureKind::Error,
            problem,
            output: Vec::new(),
        });
    }
    announce("shutting the libraries down", &findings);
}

fn survey(findings: &mut Findings, task: Task) -> Result<(), Diagnostic> {
    if let Task::Pool(question) = &task {
        announce("asking the RPC servers, and planning", findings);
        findings.pool = Some(question.answer());
        return Ok(());
    }
    announce("loading llama.cpp", findings);
    let runtime = ggml_hip_sys::runtime().map_err(llama_hip::Error::from)?;
    findings.build = Some(build(runtime));

    announce("loading the GPU libraries and listing the GPUs", findings);
    let gpus = llama_hip::gpus();
    findings.rocm_libraries = libraries(runtime);
    let gpus = gpus?;
    findings.build = Some(build(runtime));
    findings.devices = gpus.iter().map(device).collect();

    if let Task::Qualify { measures_speed } = task {
        for gpu in gpus.iter().flat_map(Gpu::backends) {
            announce("checking a GPU", findings);
            let checked = backend(&gpu, measures_speed)?;
            findings.devices[gpu.index()].backends.push(checked);
        }
    }
    findings.cpu_reason = llama_hip::no_gpu_reason()?.as_ref().map(Diagnostic::from);
    findings.driver_settings = llama_hip::driver_settings();

    match task {
        Task::List | Task::Pool(_) => {}
        Task::Test(index) => {
            announce("multiplying matrices on the GPU", findings);
            let gone = || {
                Diagnostic::new(
                    "the GPU is no longer listed",
                    "restart the machine, to reset its driver",
                )
            };
            gpus.get(index).ok_or_else(gone)?.self_test()?;
            findings.rocm_libraries = libraries(runtime);
        }
        Task::Qualify { .. } => {
            announce("listing the Vulkan drivers", findings);
            findings.vulkan_drivers = runtime.vulkan_drivers().unwrap_or_default();
        }
    }
    Ok(())
}

fn backend(gpu: &Gpu, measures_speed: bool) -> Result<Backend, Diagnostic> {
    let verdict = match gpu.verdict()? {
        llama_hip::Verdict::Passed => Verdict::Passed,
        llama_hip::Verdict::NoFlashAttention(why) => Verdict::NoFlashAttention((&why).into()),
        llama_hip::Verdict::Failed(why) => Verdict::Failed((&why).into()),
        llama_hip::Verdict::Unknown(why) => Verdict::Unknown(Diagnostic::new(why, "")),
        other => Verdict::Unknown(Diagnostic::new(format!("{other:?}"), "")),
    };
    let speed = match verdict {
        Verdict::Failed(_) => None,
        _ => measures_speed.then(|| gpu.speed()).transpose()?,
    };
    Ok(Backend {
        name: gpu.backend().into(),
        verdict,
        speed: speed.map(|speed| match speed {
            Ok(llama_hip::Speed {
                bytes_per_second,
                operations_per_second,
            }) => Speed::Measured {
                bytes_per_second,
                operations_per_second,
            },
            Err(message) => Speed::Unmeasured { message },
        }),
    })
}

fn announce(next_step: &str, findings: &Findings) {
    let progress = Progress {
        next_step: next_step.into(),
        findings: findings.clone(),
    };
    // A driver may have left a line unfinished. Writing fails only if the parent has gone.
    let _ = output::write("\n").and_then(|()| output::json(&progress));
}

fn build(runtime: &Runtime) -> Build {
    let manifest = runtime.manifest();
    let (cpu, cpu_features) = match manifest.cpu() {
        Cpu::Native { features, .. } => ("native", features.clone()),
        Cpu::Portable => ("portable", Vec::new()),
        _ => ("unknown", Vec::new()),
    };
    Build {
        folder: runtime.dir().display().to_string(),
        llama_cpp: manifest.llama_cpp().into(),
        cpu: cpu.into(),
        cpu_features,
        hip_targets: manifest
            .hip_targets()
            .map(|targets| targets.iter().map(ToString::to_string).collect()),
        rocm_version: manifest.rocm_version().map(Into::into),
        blas: manifest.blas().cloned(),
        modules: (runtime.gpu_plans().iter())
            .map(|plan| module(runtime, &plan.name))
            .collect(),
    }
}

fn module(runtime: &Runtime, name: &str) -> Module {
    let tried = runtime.tried_gpu_modules().unwrap_or_default();
    let error = tried
        .iter()
        .find(|module| module.name() == name)
        .and_then(|module| module.error());
    Module {
        name: name.into(),
        problem: error.map(|error| Diagnostic::new(error.cause(), error.fix())),
    }
}

fn libraries(runtime: &Runtime) -> Vec<Library> {
    let loaded = runtime.rocm_libraries().into_iter();
    loaded
        .map(|library| Library {
            path: library.path().display().to_string(),
            version: library.version().map(Into::into),
        })
        .collect()
}

fn device(gpu: &Gpu) -> Device {
    Device {
        index: gpu.index(),
        name: gpu.name().into(),
        backend: gpu.backend().into(),
        gfx: gpu.target().map(Into::into),
        integrated: gpu.is_integrated(),
        memory_total: gpu.memory_total(),
        memory_free: gpu.memory_free(),
        problem: gpu.problem().map(Diagnostic::from),
        self_test: SelfTest::Skipped,
        backends: Vec::new(),
    }
}
