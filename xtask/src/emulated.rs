//! Runs on an emulated gfx1103, which Debian's rocBLAS has no kernels for.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::rocm_host::RocmHost;
use crate::{blas, util};

const TARGET: &str = "gfx1103";
/// Three dozen tokens: too many for ggml's own F16 kernels, so the products go to BLAS.
const PROMPT: &str = "The quick brown fox jumps over the lazy dog.";

/// Run the built-in BLAS and an F16 prompt on an emulated gfx1103, with Debian's ROCm (needs root).
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A command that runs its last arguments on the emulator. Its files must be under ~/.cache.
    #[arg(last = true, required = true)]
    runner: Vec<OsString>,
}

pub fn run(args: Args) -> Result<()> {
    let host = RocmHost::debian()?;
    let emulate = |program: &Path| {
        let mut command = host.command("env");
        command.args(&args.runner).arg(program);
        command
    };
    let check = blas::build_check(&host, &[TARGET.to_owned()].into())?;
    util::run(emulate(&check).args(["1", "130"]))?;

    let model = util::scratch("emulated")?.join("f16.gguf");
    let synth = [
        "run",
        "--package=tests",
        "--no-default-features",
        "--bin=synth",
        "llama",
    ];
    util::run(util::cargo().args(synth).arg(&model))?;
    let ask = |device: &str, variables: &[(&str, &str)]| -> Result<Command> {
        let mut cargo = host.cargo(TARGET);
        cargo
            .args(["build", "--package=llama-hip-cli"])
            .envs(variables.iter().copied());
        let mut command = emulate(&util::executable(&util::messages(&mut cargo)?)?);
        command.args(["run", "--json", "--raw", "--device", device]);
        command.args(["--ctx=256", "--max-tokens=4", "--temperature=0"]);
        command.envs([
            ("LLAMA_HIP_QUALIFY", "again"),
            ("LLAMA_HIP_QUALIFY_TIMEOUT", "600"),
        ]);
        command.arg(&model).arg(PROMPT);
        Ok(command)
    };

    let answer = |device| -> Result<Value> {
        let printed = util::output(&mut ask(device, &[])?)?;
        Ok(serde_json::from_str(&printed)?)
    };
    let (gpu, cpu) = (answer("gpu")?, answer("cpu")?);
    ensure!(
        gpu["finish_reason"] == "length"
            && gpu["cpu_reason"].is_null()
            && gpu["tokens"] == cpu["tokens"],
        "the GPU gave {gpu}, and the CPU {cpu}"
    );
    // The emulator gets ggml's flash attention wrong. Without it, attention goes to BLAS too.
    let found = gpu["fallbacks"][0].as_str().unwrap_or_default();
    ensure!(
        found.starts_with("flash attention is off"),
        "the check gave {gpu}"
    );
    eprintln!("ok: the check finds by itself that {found}");
    eprintln!(
        "ok: with the built-in BLAS, the prompt runs to the end and gives the CPU's tokens, {}",
        gpu["tokens"]
    );

    // No kernel is to run, so the half of the build that is flash attention can go.
    let rocblas = [
        ("GGML_HIP_BLAS", "rocblas"),
        ("GGML_CMAKE_ARGS", "-DGGML_CUDA_FA=OFF"),
    ];
    let refusal = util::failure(ask("gpu", &rocblas)?.env("AMD_LOG_LEVEL", "3"), 1)?;
    ensure!(
        refusal.contains("rocBLAS has kernels for") && refusal.contains("GGML_HIP_BLAS=builtin"),
        "rocBLAS gave:\n{refusal}"
    );
    // At that level the HIP runtime logs every call.
    ensure!(
        refusal.contains("hipGetDeviceCount") && !refusal.contains("LaunchKernel"),
        "a kernel ran before the refusal:\n{refusal}"
    );
    eprintln!("ok: with GGML_HIP_BLAS=rocblas, it is refused before any kernel");
    Ok(())
}
