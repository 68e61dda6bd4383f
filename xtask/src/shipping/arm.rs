//! The aarch64 build, cross-compiled and run under qemu.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{COMPLETE, bundle, check_reference, executable, place_model};
use crate::cross::Cross;
use crate::{debian, tools, util};

pub(super) const QEMU: &str = "qemu-user";
pub(super) const ARMV8_0: &str = "cortex-a53";
const ARMV8_2: &str = "neoverse-n1";

pub fn run() -> Result<()> {
    tools::ensure()?;
    let cross = Cross::arm()?;
    let scratch = util::scratch("arm")?;
    let (folder, model) = (scratch.join("bundle"), scratch.join("model.gguf"));
    bundle(&executable(&mut cross.cargo(&COMPLETE))?, &folder)?;
    place_model(&model)?;

    debian::install_on_host(&[QEMU])?;
    let on = |processor| {
        let mut qemu = emulated(processor, &folder.join("bin/complete"));
        qemu.arg(&model);
        qemu
    };
    // Emulated floating point takes seconds a token.
    for (processor, prompts) in [(ARMV8_0, 2), (ARMV8_2, 1)] {
        eprintln!("On {processor}");
        check_reference(prompts, || on(processor))?;
    }

    // A cross build is always portable, so the manifest is made to say what a native one would.
    let path = folder.join("bin/llama-hip.json");
    let mut manifest: Value = serde_json::from_slice(&fs::read(&path)?)?;
    manifest["cpu"] = json!({ "kind": "native", "features": ["dotprod", "fp16"] });
    fs::write(path, manifest.to_string())?;
    let said = util::failure(on(ARMV8_0).args(["Hello", "1"]), 1)?;
    ensure!(
        said.contains("lacks dotprod, fp16"),
        "{ARMV8_0} was refused with:\n{said}"
    );
    eprintln!("ok: a manifest for Armv8.2 refuses {ARMV8_0}");
    Ok(())
}

pub(super) fn emulated(processor: &str, program: &Path) -> Command {
    let mut qemu = Command::new("qemu-aarch64");
    (qemu.args(["-L", "/usr/aarch64-linux-gnu", "-cpu", processor])).arg(program);
    qemu
}
