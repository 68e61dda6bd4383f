//! The `rocm-locate` command.

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use rocm_locate::{Arch, Gfx, Host, Os, Report, Shell};

/// Reports ROCm installs, AMD GPUs and what is wrong with them.
///
/// A finished report exits 0, whatever it found.
#[derive(Parser)]
#[command(version)]
struct Args {
    /// Print the report as JSON
    #[arg(long, conflicts_with = "env")]
    json: bool,
    /// Print the variables for a CMake build by hand, such as llama.cpp's or Ollama's
    #[arg(long, value_name = "SHELL", ignore_case = true)]
    env: Option<Option<ShellArg>>,
    /// Rank installs for these targets, families or products [default: GGML_GPU_TARGETS, else the GPUs found]
    #[arg(long, value_name = "LIST", value_parser = target_list)]
    targets: Option<TargetList>,
    /// Inspect DIR as the file system's root or the Windows drive, and run no program
    #[arg(long, value_name = "DIR", value_parser = folder)]
    root: Option<PathBuf>,
    /// The operating system whose layouts to look for [default: this one]
    #[arg(long, ignore_case = true)]
    os: Option<OsArg>,
    /// The CPU that an install has to match [default: this one]
    #[arg(long, ignore_case = true)]
    arch: Option<ArchArg>,
}

#[derive(Clone)]
struct TargetList(Vec<Gfx>);

#[derive(Clone, Copy, ValueEnum)]
enum ShellArg {
    #[value(aliases = ["bash", "zsh"])]
    Sh,
    #[value(alias = "pwsh")]
    Powershell,
    Cmd,
}

#[derive(Clone, Copy, ValueEnum)]
enum OsArg {
    Linux,
    Windows,
}

#[derive(Clone, Copy, ValueEnum)]
enum ArchArg {
    #[value(name = "x86_64", aliases = ["x86-64", "amd64"])]
    X86_64,
    #[value(alias = "arm64")]
    Aarch64,
}

fn target_list(text: &str) -> Result<TargetList, rocm_locate::Problem> {
    rocm_locate::parse_targets(text).map(TargetList)
}

fn folder(text: &str) -> Result<PathBuf, String> {
    std::fs::read_dir(text)
        .map(|_| text.into())
        .map_err(|error| format!("{error}\nfix: give a folder that can be read"))
}

impl Args {
    fn host(&self) -> Host {
        let mut host = Host::current();
        if let Some(root) = &self.root {
            host = host.with_root(root);
        }
        if let Some(os) = self.os {
            host = host.with_os(match os {
                OsArg::Linux => Os::Linux,
                OsArg::Windows => Os::Windows,
            });
        }
        if let Some(arch) = self.arch {
            host = host.with_arch(match arch {
                ArchArg::X86_64 => Arch::X86_64,
                ArchArg::Aarch64 => Arch::Aarch64,
            });
        }
        host
    }

    fn output(&self) -> Result<String, Box<dyn Error>> {
        let host = self.host();
        let report = host.locate_for(self.targets.as_ref().map_or(&[], |targets| &targets.0));
        match self.env {
            Some(shell) => {
                if self.targets.is_none() {
                    host.requested_targets()?;
                }
                script(&report, shell, host.os())
            }
            None if self.json => Ok(serde_json::to_string_pretty(&report)? + "\n"),
            None => Ok(report.to_string()),
        }
    }
}

fn script(report: &Report, shell: Option<ShellArg>, os: Os) -> Result<String, Box<dyn Error>> {
    let shell = match (shell, os) {
        (Some(ShellArg::Cmd), _) => Shell::Cmd,
        (Some(ShellArg::Powershell), _) | (None, Os::Windows) => Shell::PowerShell,
        (Some(ShellArg::Sh) | None, _) => Shell::Sh,
    };
    let script = report
        .install()?
        .environment(report.targets())
        .script(shell)?;
    // None of them stops a build, since an install was found.
    for problem in report.problems() {
        eprintln!("warning: {problem}");
    }
    Ok(script)
}

fn main() -> ExitCode {
    let printed =
        Args::parse()
            .output()
            .and_then(|text| match io::stdout().write_all(text.as_bytes()) {
                Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
                _ => Ok(()),
            });
    match printed {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
