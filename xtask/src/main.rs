//! Set-up, vendoring, bindings and test lanes. docs/testing.md describes each command.

mod architectures;
mod bindings;
mod blas;
mod build_time;
mod compare;
mod cross;
mod debian;
mod demo;
mod dist;
mod emulated;
mod interrupt;
mod module;
mod msvc;
mod pin;
mod projects;
mod rocm;
mod rocm_host;
mod server;
mod shipping;
mod test;
mod tools;
mod util;
mod vendor;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

/// Development tasks for llama-hip.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Demo(demo::Args),
    Test(test::Args),
    /// Install CMake and Ninja into a private folder, if they are missing.
    Tools,
    /// Copy the pinned sources into ggml-hip-sys, for offline builds.
    Vendor,
    Architectures(architectures::Args),
    Compare(compare::Args),
    /// A step of `compare`.
    #[command(hide = true)]
    UpstreamPrograms {
        libraries: PathBuf,
        targets: Vec<String>,
    },
    CompareBlas(compare::blas::Args),
    BuildTime(build_time::Args),
    Bindings(bindings::Args),
    Pin(pin::Args),
    Dist(dist::Args),
    Prebuilt(shipping::prebuilt::Args),
    /// Build and run projects outside the checkout, from the packaged crates and from a git URL.
    Projects,
    /// Build for gfx1103 with real ROCm: the machine's, else Debian's in a chroot (needs root).
    Rocm,
    /// Compile the built-in BLAS for five kinds of AMD GPU, and check it on this machine's.
    Blas,
    Emulated(emulated::Args),
    /// Build the Vulkan module in a root with no SDK, and run its bundle on lavapipe (needs root).
    Vulkan,
    /// Have RADV compile that bundle's pipelines for four kinds of AMD GPU (needs root).
    Radv,
    /// Lint the workspace for x86_64-pc-windows-msvc.
    Msvc,
    /// Build for Windows with MinGW, and run and test that under Wine (needs root).
    Windows,
    /// Run the build script under Wine, and parse its sources in clang's MSVC mode (needs root).
    WindowsBuild,
    /// Build the command for Windows, and run its server, RPC and pictures under Wine (needs root).
    WindowsServer,
    /// Build for aarch64, and run that under qemu.
    Arm,
    /// Run portable and native builds on an old x86-64 processor, under qemu.
    Portable,
    Bundle(shipping::rocm_bundle::Args),
    /// Run a program that also uses whisper-rs, and so a second ggml.
    Whisper,
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Demo(args) => demo::run(args),
        Task::Test(args) => test::run(args),
        Task::Tools => tools::ensure(),
        Task::Vendor => vendor::run(),
        Task::Architectures(args) => architectures::run(args),
        Task::Compare(args) => compare::run(args),
        Task::UpstreamPrograms { libraries, targets } => {
            compare::upstream_programs(&libraries, &targets)
        }
        Task::CompareBlas(args) => compare::blas::run(args),
        Task::BuildTime(args) => build_time::run(args),
        Task::Bindings(args) => bindings::run(args),
        Task::Pin(args) => pin::run(args),
        Task::Dist(args) => dist::run(args),
        Task::Prebuilt(args) => shipping::prebuilt::run(args),
        Task::Projects => projects::run(),
        Task::Rocm => rocm::run(),
        Task::Blas => blas::run(),
        Task::Emulated(args) => emulated::run(args),
        Task::Vulkan => shipping::vulkan::run(),
        Task::Radv => shipping::vulkan::run_on_radv(),
        Task::Msvc => msvc::run(),
        Task::Windows => shipping::windows::run(),
        Task::WindowsBuild => shipping::windows_build::run(),
        Task::WindowsServer => shipping::windows_server::run(),
        Task::Arm => shipping::arm::run(),
        Task::Portable => shipping::portable::run(),
        Task::Bundle(args) => shipping::rocm_bundle::run(args),
        Task::Whisper => shipping::whisper::run(),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
