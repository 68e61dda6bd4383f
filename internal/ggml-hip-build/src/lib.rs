//! The build script of `ggml-hip-sys`, which holds the native sources. It puts llama.cpp, ready-built or
//! compiled, into a per-user cache; `machine` has the steps in order, and docs/reference/building.md what a user sees of them.
//!
//! This crate is internal to the llama-hip family: any release may change it. Its modules are
//! public for the family's tests and tasks.

#![allow(missing_docs, missing_debug_implementations, reason = "internal")]

pub mod assemble;
mod blas;
pub mod cache;
mod cmake;
pub mod cpu;
pub mod embed;
pub mod env;
pub mod error;
pub mod fetch;
pub mod headers;
mod hip;
pub mod jobs;
pub mod jobserver;
mod log;
pub mod machine;
pub mod missing;
mod native;
pub mod part;
pub mod pinned;
pub mod plan;
pub mod prebuilt;
mod probe;
pub mod settings;
pub mod source;
pub mod studio;
pub mod target;
pub mod tools;
pub mod tree;
pub mod upstream;
mod vulkan;
pub mod work;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

/// The whole of the build script's `main`, which must do nothing before it.
pub fn run() -> ExitCode {
    #[allow(unsafe_code, reason = "see `inherited`")]
    // SAFETY: this is the first thing that the process does.
    let jobserver = unsafe { jobserver::inherited() };
    if let Some(status) = jobserver::launch(jobserver.as_ref()) {
        return status;
    }

    let env = env::Env::current();
    let rocm = rocm_locate::Host::current();
    let target = target::Target::from_cargo(&env);
    let machine = machine::Machine {
        env: &env,
        rocm: &rocm,
        studio: studio::Studio::find(&target),
        cc: cc::Build::new(),
        jobserver: jobserver.as_ref(),
        features: cpu::detect(),
        c_runtime: ggml_hip_layout::c_runtime::installed(&target.triple),
        tell: &log::tell_terminal,
        report_every: Duration::from_secs(30),
    };
    let included = Path::new(env.get("OUT_DIR").unwrap_or_default()).join(embed::FILE_NAME);
    let include = |output: work::Output| tree::write(&included, &output.embedded).map(|()| output);
    let output = match machine.build().and_then(include) {
        Ok(output) => output,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    };

    let crate_dir = Path::new(env.get("CARGO_MANIFEST_DIR").unwrap_or_default());
    let hash = headers::hash(crate_dir);
    println!("cargo::rustc-env={}={hash}", headers::VARIABLE);
    for name in headers::FILES {
        println!("cargo::rerun-if-changed={name}");
    }
    rocm.watch_with_cargo();
    for name in env.watched() {
        println!("cargo::rerun-if-env-changed={name}");
    }
    for path in output.watched {
        println!("cargo::rerun-if-changed={}", path.display());
    }
    for warning in output.warnings {
        println!("cargo::warning={}", warning.replace('\n', " "));
    }
    if let Some(staged) = output.staged {
        staged.emit();
    }
    ExitCode::SUCCESS
}
