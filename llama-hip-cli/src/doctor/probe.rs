//! The child process, which loads the libraries and touches the GPUs.

use ggml_hip_sys::{Cpu, Runtime};
use llama_hip::Gpu;

use super::findings::{
    Build, Checkpoint, Device, Failure, FailureKind, Findings, Library, SelfTest,
};
use crate::output;
use crate::problem::Problem;

pub fn run(gpu: Option<usize>) {
    let mut findings = Findings::default();
    if let Err(problem) = survey(&mut findings, gpu) {
        findings.failure = Some(Failure {
            kind: FailureKind::Error,
            problem,
            output: Vec::new(),
        });
    }
    announce("shutting the libraries down", &findings);
}

fn survey(findings: &mut Findings, tested: Option<usize>) -> Result<(), Problem> {
    announce("loading llama.cpp", findings);
    let runtime = ggml_hip_sys::runtime().map_err(llama_hip::Error::from)?;
    findings.build = Some(build(runtime));

    announce("loading the GPU libraries and listing the GPUs", findings);
    let gpus = llama_hip::gpus();
    findings.rocm_libraries = libraries(runtime);
    let gpus = gpus?;
    findings.devices = gpus.iter().map(device).collect();
    findings.cpu_reason = llama_hip::no_gpu_reason()?.as_ref().map(Problem::from);

    if let Some(index) = tested {
        announce("multiplying matrices on the GPU", findings);
        let gone = || {
            Problem::new(
                "the GPU is no longer listed",
                "restart the machine, to reset its driver",
            )
        };
        gpus.get(index).ok_or_else(gone)?.self_test()?;
        findings.rocm_libraries = libraries(runtime);
    }
    Ok(())
}

fn announce(next_step: &str, findings: &Findings) {
    let checkpoint = Checkpoint {
        next_step: next_step.into(),
        findings: findings.clone(),
    };
    // A driver may have left a line unfinished. Writing fails only if the parent has gone.
    let _ = output::write("\n").and_then(|()| output::json(&checkpoint));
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
        problem: gpu.problem().map(Problem::from),
        self_test: SelfTest::Skipped,
    }
}
