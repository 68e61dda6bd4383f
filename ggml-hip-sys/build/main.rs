//! Builds llama.cpp into a per-user cache. docs/building.md describes what a user sees of it.
#![allow(
    dead_code,
    reason = "the HIP build, which uses the rest, is not wired in yet"
)]

mod cache;
mod cpu;
mod env;
mod error;
mod fetch;
mod jobs;
mod log;
mod native;
mod pin;
mod plan;
mod settings;
mod source;
mod target;
mod tools;
mod tree;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use cache::Cache;
use env::Env;
use error::Result;

fn main() -> ExitCode {
    let env = Env::current();
    let result = run(&env);
    for name in env.watched() {
        println!("cargo::rerun-if-env-changed={name}");
    }
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(env: &Env) -> Result<()> {
    println!("cargo::rerun-if-changed=cmake");
    println!("cargo::rerun-if-changed=shim");
    if env.setting("DOCS_RS").is_some() {
        return Ok(());
    }
    let folder = |name| PathBuf::from(env.get(name).unwrap_or_default());
    let crate_dir: &Path = &folder("CARGO_MANIFEST_DIR");
    let target = target::Target::from_cargo(env);
    target.check_c_runtime(env)?;
    let mut settings = settings::Settings::read(env)?;
    if !target.has_host_processor() {
        settings.cpu = settings::CpuMode::Portable;
    }
    let cache = Cache::locate(env)?;
    let source = source::Source::choose(env, crate_dir, &folder("OUT_DIR"))?;
    let finder = tools::Finder::new(env, &cache, []);
    let compilers = tools::require(finder.compilers(&target), &target)?;
    let builder = native::Builder {
        env,
        cache: &cache,
        target: &target,
        source: &source,
        crate_dir,
        drivers: finder.drivers(),
        tell: &log::tell_terminal,
    };
    let plan = plan::Plan::core(env, &target, &settings, &compilers, &cpu::detect())?;
    let core = builder
        .cached(&plan)?
        .map_or_else(|| builder.build(&plan), Ok)?;
    println!(
        "cargo::rustc-env=LLAMA_HIP_RUNTIME_DIR={}",
        core.0.display()
    );
    Ok(())
}
