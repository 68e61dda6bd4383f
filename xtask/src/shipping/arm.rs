//! The aarch64 build, cross-compiled and run under qemu.

use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::cross::Cross;
use super::{COMPLETE, bundle, check_reference, executable, place_model};
use crate::{debian, tools, util};

const ARMV8_0: &str = "cortex-a53";
const ARMV8_2: &str = "neoverse-n1";

pub fn run() -> Result<()> {
    tools::ensure()?;
    debian::install_on_host(&["g++-aarch64-linux-gnu", "qemu-user"])?;
    let cross = Cross::ensure("aarch64-unknown-linux-gnu", "aarch64-linux-gnu-gcc")?;
    let scratch = util::scratch("arm")?;
    let (folder, model) = (scratch.join("bundle"), scratch.join("model.gguf"));
    bundle(&executable(&mut cross.cargo(&COMPLETE))?, &folder)?;
    place_model(&model)?;

    let on = |processor| {
        let mut qemu = Command::new("qemu-aarch64");
        qemu.args(["-L", "/usr/aarch64-linux-gnu", "-cpu", processor]);
        qemu.arg(folder.join("bin/complete")).arg(&model);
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
