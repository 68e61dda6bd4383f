//! One program with both llama-hip and whisper-rs, which links a ggml of its own.

use std::process::Command;

use anyhow::Result;
use ggml_hip_build::cache::Cache;
use ggml_hip_build::env::Env;
use ggml_hip_build::tools::Finder;

use super::{check_reference, executable, place_model};
use crate::{tools, util};

pub fn run() -> Result<()> {
    tools::ensure()?;
    let project = util::scratch("whisper")?;
    let model = project.join("model.gguf");
    place_model(&model)?;

    let ours = util::workspace().join("llama-hip");
    let dependencies = format!("llama-hip = {{ path = {ours:?} }}\nwhisper-rs = \"0.16\"");
    util::write_project(&project, &dependencies, include_str!("with_whisper.rs"))?;
    let mut cargo = util::cargo();
    cargo
        .current_dir(&project)
        .args(["build", "--target-dir"])
        .arg(util::workspace().join("target"));
    // Its committed bindings need no libclang.
    cargo.env("WHISPER_DONT_GENERATE_BINDINGS", "1");
    let env = Env::current();
    if let Ok(cmake) = Finder::new(&env, &Cache::locate(&env)?, []).cmake() {
        cargo.env("CMAKE", cmake);
    }
    let program = executable(&mut cargo)?;
    check_reference(usize::MAX, || {
        let mut command = Command::new(&program);
        command.arg(&model);
        command
    })
}
