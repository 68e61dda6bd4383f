//! Builds from nothing, our way and upstream's. docs/performance.md has the method.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ggml_hip_build::tree;
use rocm_locate::Gfx;

use crate::module::Module;
use crate::rocm_host::RocmHost;
use crate::{util, vendor};

/// Linux reports times to programs in hundredths of a second, whatever its own clock.
const TICKS_A_MINUTE: f64 = 6000.0;
const MODULE: &str = "libggml-hip.so";

/// Measure a cold build's CPU time and the module's size beside upstream's CMake recipe (90 CPU-minutes).
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The GPU to build for.
    #[arg(long, default_value = "gfx1103")]
    target: Gfx,
    /// The parts to measure.
    #[arg(default_values = ["core", "hip"])]
    parts: Vec<Part>,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Core,
    Hip,
}

impl Part {
    fn name(self) -> &'static str {
        match self {
            Self::Core => "core",
            Self::Hip => "hip",
        }
    }
}

struct Builds {
    host: RocmHost,
    target: Gfx,
    /// A cache of our own, apart from the user's.
    ours: PathBuf,
    upstream: PathBuf,
}

pub fn run(args: Args) -> Result<()> {
    let folder = util::cache()?.join("build-time");
    let builds = Builds {
        host: RocmHost::find()?,
        target: args.target,
        ours: folder.join("ours"),
        upstream: folder.join("upstream"),
    };
    let row = |what: &str, ours: f64, theirs: f64| {
        format!(
            "| {what} | {ours:.1} | {theirs:.1} | {:.2} |",
            ours / theirs
        )
    };
    let mut rows = Vec::new();
    for &part in &args.parts {
        let what = format!("{}, CPU-minutes", part.name());
        rows.push(row(
            &what,
            builds.time_ours(part)?,
            builds.time_upstream(part)?,
        ));
    }
    println!(
        "| {} | llama-hip | Upstream | Ratio |\n|---|---:|---:|---:|",
        builds.target
    );
    println!("{}", rows.join("\n"));
    if !args.parts.contains(&Part::Hip) {
        return Ok(());
    }

    let libraries = util::library_dir(&util::messages(&mut builds.check("GGML_HIP", "on"))?)?;
    let ours = Module::read(&libraries.join(MODULE))?;
    let upstream = Module::read(&builds.upstream.join("hip/bin").join(MODULE))?;
    println!(
        "{}",
        row(
            "module, MB",
            ours.bytes as f64 / 1e6,
            upstream.bytes as f64 / 1e6
        )
    );
    compare_kernels(&ours, &upstream)
}

impl Builds {
    fn check(&self, variable: &str, value: &str) -> Command {
        let mut cargo = self.host.cargo(self.target.as_str());
        cargo
            .args(["check", "--package=ggml-hip-sys"])
            .env(variable, value);
        cargo
            .env("FIRST", &self.ours)
            .env("LLAMA_HIP_CACHE", &self.ours);
        cargo
    }

    fn time_ours(&self, part: Part) -> Result<f64> {
        for folder in ["lib", "build"].map(|name| self.ours.join(name)) {
            fs::create_dir_all(&folder)?;
            for entry in tree::list(&folder)? {
                if entry.starts_with(part.name()) {
                    tree::remove(&folder.join(entry))?;
                }
            }
        }
        // The build takes the first compiler cache on PATH, and `env` caches nothing.
        util::run(
            Command::new("ln")
                .args(["-sf", "/usr/bin/env"])
                .arg(self.ours.join("ccache")),
        )?;
        // What comes before the part is not timed: the Rust side, and then the core.
        let (mut before, timed) = match part {
            Part::Core => (
                self.check("LLAMA_HIP_SKIP_BUILD", "1"),
                self.check("GGML_HIP", "off"),
            ),
            Part::Hip => (self.check("GGML_HIP", "off"), self.check("GGML_HIP", "on")),
        };
        util::run(&mut before)?;
        cpu_minutes(&format!("our {}", part.name()), &mut [timed])
    }

    fn time_upstream(&self, part: Part) -> Result<f64> {
        let folder = self.upstream.join(part.name());
        tree::remove(&folder)?;
        let (mut configure, mut compile) = (self.host.cmake()?, self.host.cmake()?);
        configure
            .args(["-GNinja", "--log-level=ERROR", "-S"])
            .arg(vendor::pinned()?)
            .arg("-B")
            .arg(&folder)
            .args([
                "-DCMAKE_BUILD_TYPE=Release",
                "-DGGML_CCACHE=OFF",
                "-DLLAMA_OPENSSL=OFF",
            ])
            // The pinned tree comes without these.
            .args(
                ["TESTS", "EXAMPLES", "TOOLS", "APP"]
                    .map(|what| format!("-DLLAMA_BUILD_{what}=OFF")),
            );
        let goal = match part {
            Part::Core => "llama-common",
            Part::Hip => {
                configure.args([
                    "-DGGML_HIP=ON".to_owned(),
                    format!("-DGPU_TARGETS={}", self.target),
                    format!("-DCMAKE_HIP_COMPILER={}", self.host.compiler()?.display()),
                ]);
                "ggml-hip"
            }
        };
        let jobs = std::thread::available_parallelism()?;
        compile
            .arg("--build")
            .arg(&folder)
            .args([&format!("-j{jobs}"), "--target", goal]);
        cpu_minutes(
            &format!("upstream's {}", part.name()),
            &mut [configure, compile],
        )
    }
}

/// Runs the commands, and returns the user and system time of all the processes that they start.
pub fn cpu_minutes(what: &str, commands: &mut [Command]) -> Result<f64> {
    eprintln!("Building {what}");
    let before = ticks_of_children()?;
    commands.iter_mut().try_for_each(util::run)?;
    let minutes = (ticks_of_children()? - before) / TICKS_A_MINUTE;
    eprintln!("{what} took {minutes:.2} CPU-minutes");
    Ok(minutes)
}

fn ticks_of_children() -> Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let (_, fields) = stat
        .rsplit_once(") ")
        .context("/proc/self/stat has no name")?;
    // cutime and cstime, the 16th and 17th fields.
    let times = fields.split(' ').skip(13).take(2);
    Ok(times.map(str::parse::<f64>).sum::<Result<_, _>>()?)
}

fn compare_kernels(ours: &Module, upstream: &Module) -> Result<()> {
    let missing: Vec<_> = (upstream.kernels.keys())
        .filter(|name| !ours.kernels.contains_key(*name))
        .collect();
    ensure!(missing.is_empty(), "our module lacks {missing:?}");
    let same = (upstream.kernels.iter()).filter(|(name, length)| ours.kernels[*name] == **length);
    println!(
        "\nOur module has all of upstream's {} kernels, {} of them with code of the same length, and {} more.",
        upstream.kernels.len(),
        same.count(),
        ours.kernels.len() - upstream.kernels.len()
    );
    Ok(())
}
