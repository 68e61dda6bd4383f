//! The aarch64 build, cross-compiled and run under qemu.

use std::process::Command;

use anyhow::Result;

use super::cross::Cross;
use super::{COMPLETE, bundle, check_reference, executable, place_model};
use crate::{debian, tools, util};

pub fn run() -> Result<()> {
    tools::ensure()?;
    debian::install_on_host(&["g++-aarch64-linux-gnu", "qemu-user"])?;
    let cross = Cross::ensure("aarch64-unknown-linux-gnu", "aarch64-linux-gnu-gcc")?;
    let scratch = util::scratch("arm")?;
    let (folder, model) = (scratch.join("bundle"), scratch.join("model.gguf"));
    bundle(
        util::cargo(),
        &executable(&mut cross.cargo(&COMPLETE))?,
        &folder,
    )?;
    place_model(&model)?;

    // Armv8.0 and Armv8.2, which must each get a back end of their own.
    for (processor, prompts) in [("cortex-a53", usize::MAX), ("neoverse-n1", 1)] {
        eprintln!("On {processor}");
        check_reference(prompts, || {
            let mut qemu = Command::new("qemu-aarch64");
            qemu.args(["-L", "/usr/aarch64-linux-gnu", "-cpu", processor])
                .arg(folder.join("bin/complete"))
                .arg(&model);
            qemu
        })?;
    }
    Ok(())
}
