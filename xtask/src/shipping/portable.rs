//! x86-64 builds on a processor that has no AVX, under qemu.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{COMPLETE, bundle, check_reference, executable, place_model};
use crate::{debian, tools, util};

pub fn run() -> Result<()> {
    tools::ensure()?;
    debian::install_on_host(&["qemu-user"])?;
    let scratch = util::scratch("portable")?;
    let model = scratch.join("model.gguf");
    place_model(&model)?;
    let bundled = |cpu: &str| {
        let program = executable(
            util::cargo()
                .args(COMPLETE)
                .env("GGML_CPU", cpu)
                .env("GGML_HIP", "off"),
        )?;
        bundle(&program, &scratch.join(cpu))?;
        anyhow::Ok(scratch.join(cpu).join("bin/complete"))
    };
    let on = |processor: &str, program: &Path| {
        let mut qemu = Command::new("qemu-x86_64");
        qemu.args(["-cpu", processor]).arg(program).arg(&model);
        qemu
    };

    let said = util::failure(on("Westmere", &bundled("native")?).args(["Hello", "1"]), 1)?;
    ensure!(
        said.contains("GGML_CPU=portable"),
        "a native build on Westmere gave no advice:\n{said}"
    );
    eprintln!("ok: a native build refuses Westmere");

    let portable = bundled("portable")?;
    for (processor, prompts) in [("Westmere", usize::MAX), ("qemu64", 1)] {
        eprintln!("On {processor}");
        check_reference(prompts, || on(processor, &portable))?;
    }
    eprintln!("On this machine");
    check_reference(usize::MAX, || {
        let mut command = Command::new(&portable);
        command.arg(&model);
        command
    })
}
