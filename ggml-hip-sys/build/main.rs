//! Builds llama.cpp into a per-user cache. docs/building.md describes what a user sees of it.
//!
//! `machine` has the steps in order. tests/build_script compiles these modules too.

#[allow(dead_code, reason = "shared with the tests")]
#[path = "../src/assemble.rs"]
mod assemble;
mod blas;
mod cache;
mod cmake;
mod cpu;
mod env;
mod error;
mod fetch;
mod hip;
mod jobs;
mod log;
mod machine;
#[allow(dead_code, reason = "shared with the library")]
#[path = "../src/manifest.rs"]
mod manifest;
mod native;
mod pin;
mod plan;
mod probe;
mod settings;
mod source;
#[allow(dead_code, reason = "shared with the library")]
#[path = "../src/stage/mod.rs"]
mod stage;
mod studio;
mod target;
mod tools;
mod tree;

use std::process::ExitCode;

fn main() -> ExitCode {
    let env = env::Env::current();
    let rocm = rocm_locate::Host::current();
    let machine = machine::Machine {
        env: &env,
        rocm: &rocm,
        studio: studio::Studio::find(&target::Target::from_cargo(&env)),
        features: cpu::detect(),
        tell: &log::tell_terminal,
    };
    let output = match machine.build() {
        Ok(output) => output,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::FAILURE;
        }
    };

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
