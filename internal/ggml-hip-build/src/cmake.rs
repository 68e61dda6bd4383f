//! Runs CMake and Ninja in one build folder, and checks that they did what the plan says.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::env::Env;
use crate::error::{Diagnostic, IoContext, Result, interruption};
use crate::jobserver::{self, Client};
use crate::log::Log;
use crate::plan::{self, Plan, cmake_path};
use crate::settings::Options;
use crate::tools::Drivers;
use crate::{jobs, tree};

/// Holds the arguments with which the folder was last configured to the end.
const CONFIGURED: &str = "configured.txt";

pub struct Build<'a> {
    pub plan: &'a Plan,
    pub drivers: Drivers,
    pub env: Env,
    pub jobserver: Option<&'a Client>,
    pub folder: PathBuf,
    pub lock: File,
    pub log: Log,
}

pub enum Compiled {
    Whole,
    /// The files may still compile one by one, as upstream builds them.
    JoinedUnitFailed(Diagnostic),
}

impl Build<'_> {
    /// `trees` are the definitions that say where the sources are.
    pub fn configure(&self, trees: Options) -> Result<()> {
        let arguments = self.arguments(trees)?;
        let record = format!(
            "{}\n{}\n",
            self.drivers.cmake.display(),
            arguments.join("\n")
        );
        let marker = self.folder.join(CONFIGURED);
        let is_fresh = fs::read_to_string(&marker).ok().as_ref() != Some(&record);
        tree::remove(&marker)?;
        if is_fresh {
            // Objects stay, but nothing that an interrupted or different CMake run decided.
            tree::remove(&self.folder.join("CMakeCache.txt"))?;
        }
        let outcome = self
            .log
            .run(self.command(&self.drivers.cmake)?.args(&arguments))?;
        if !outcome.success {
            let fix = "correct what CMake names above, and build again";
            return Err(self.log.failure("configuring llama.cpp", &outcome, fix));
        }
        let path = self.folder.join("CMakeCache.txt");
        let cache = fs::read(&path).cannot("read", &path)?;
        let cache = String::from_utf8_lossy(&cache);
        if is_fresh {
            self.check_ignored(&outcome.text, &cache)?;
        }
        self.check_packages(&cache)?;
        tree::write(&marker, record)
    }

    fn arguments(&self, trees: Options) -> Result<Vec<String>> {
        let mut options = self.plan.programs.clone();
        options.extend(trees);
        options.insert(
            "CMAKE_MAKE_PROGRAM".to_owned(),
            cmake_path(&self.drivers.ninja)?,
        );
        options.extend(self.plan.options.clone());
        let taker = self
            .jobserver
            .map(|_| jobserver::install_launcher(&self.folder))
            .transpose()?;
        let compiler_cache = self
            .drivers
            .launcher
            .as_deref()
            .map(cmake_path)
            .transpose()?;
        for compiler in ["C", "CXX", "HIP"].map(|language| format!("CMAKE_{language}_COMPILER")) {
            if !options.contains_key(&compiler) {
                continue;
            }
            // A token comes first, and then the launcher that CMake would otherwise have.
            let name = format!("{compiler}_LAUNCHER");
            let inherited = self
                .env
                .get(&name)
                .map(|value| value.to_string_lossy().into_owned());
            let next = options
                .remove(&name)
                .or(compiler_cache.clone())
                .or(inherited);
            let words: Vec<_> = taker.iter().flatten().cloned().chain(next).collect();
            if !words.is_empty() {
                options.insert(name, words.join(";").trim_end_matches(';').to_owned());
            }
        }
        let folder = cmake_path(&self.folder)?;
        let start = [
            "-G",
            "Ninja",
            "-S",
            &format!("{folder}/project/cmake"),
            "-B",
            &folder,
        ]
        .map(str::to_owned);
        Ok(start.into_iter().chain(plan::arguments(&options)).collect())
    }

    /// CMake only warns of an option that nothing reads, which is how a renamed one goes unnoticed.
    fn check_ignored(&self, output: &str, cache: &str) -> Result<()> {
        let (_, unused) = output
            .split_once("variables were not used by the project:")
            .unwrap_or_default();
        let is_unused = |name: &str| unused.lines().any(|line| line.trim() == name);
        // ggml reads every GGML_ variable to export it, so CMake never warns of those.
        let is_undeclared = |name: &str| {
            name.starts_with("GGML_") && matches!(entry(cache, name), Some(("UNINITIALIZED", _)))
        };
        // Each part declares all of ggml's options, but reads only some of CMake's and ROCm's.
        let may_be_idle = |name: &str| {
            name.ends_with("_DIR")
                || ["CMAKE_", "HIP_", "ROCM_"]
                    .iter()
                    .any(|start| name.starts_with(start))
        };
        let ignored: Vec<&str> = (self.plan.options.keys().map(String::as_str))
            .filter(|name| is_undeclared(name) || is_unused(name) && !may_be_idle(name))
            .collect();
        if ignored.is_empty() {
            return Ok(());
        }
        let fix = if self
            .plan
            .users
            .iter()
            .any(|name| ignored.contains(&name.as_str()))
        {
            "correct or remove it in GGML_CMAKE_ARGS; ggml/CMakeLists.txt in llama.cpp lists the options"
        } else {
            "unset LLAMA_CPP_SRC to use the pinned llama.cpp; if it is not set, report this as a bug"
        };
        Err(Diagnostic::new(
            format!("this llama.cpp has no CMake option {}", ignored.join(", ")),
            fix,
        ))
    }

    /// CMake silently searches on when a package's folder does not suit it, and may find another ROCm.
    fn check_packages(&self, cache: &str) -> Result<()> {
        for package in &self.plan.packages {
            let name = format!("{package}_DIR");
            if let (Some((_, used)), Some(chosen)) =
                (entry(cache, &name), self.plan.options.get(&name))
                && Path::new(used) != Path::new(chosen)
            {
                return Err(Diagnostic::new(
                    format!(
                        "CMake passed over {package} in {chosen} and took {used}, which mixes two ROCm installs"
                    ),
                    "reinstall the first, or set ROCM_PATH to the second",
                ));
            }
        }
        Ok(())
    }

    /// At each `interval`, `progress` hears how many steps are done, and of how many.
    pub fn compile(&self, interval: Duration, progress: impl Fn(u32, u32)) -> Result<Compiled> {
        let jobs = jobs::count(&self.env, self.plan.part, jobs::free_memory());
        let mut ninja = self.command(&self.drivers.ninja)?;
        if let Some(jobserver) = self.jobserver {
            jobserver.configure(&mut ninja);
        }
        ninja.args(["-j", &jobs.to_string(), "llama-hip-part"]);
        ninja.args(&self.plan.extras);
        ninja.env("NINJA_STATUS", "[%f/%t] ");
        let watch = |log: &str| {
            if let Some((done, all)) = log.lines().rev().find_map(steps) {
                progress(done, all);
            }
        };
        let run = || self.log.run_watched(&mut ninja, interval, watch);
        let (outcome, killed) = jobserver::recovering_tokens(self.jobserver, &self.folder, run)?;
        if outcome.success {
            return Ok(Compiled::Whole);
        }
        if killed > 0 && outcome.shortage().is_none() {
            return Err(interruption("a compile was killed", self.log.path()));
        }
        let fix = format!(
            "correct the error above and build again, which resumes; to start afresh, delete {}",
            self.folder.display()
        );
        let error = self.log.failure("compiling llama.cpp", &outcome, &fix);
        if outcome.shortage().is_none() && outcome.text.lines().any(is_failed_joined_unit) {
            return Ok(Compiled::JoinedUnitFailed(error));
        }
        Err(error)
    }

    /// A tool inherits the lock as its input, and so holds it if it outlives a killed build script.
    fn command(&self, program: &Path) -> Result<Command> {
        let mut command = self.env.command(program);
        command
            .current_dir(&self.folder)
            .stdin(self.lock.try_clone().cannot("lock", &self.folder)?);
        Ok(command)
    }

    pub fn products(&self) -> Result<Vec<PathBuf>> {
        let bin = self.folder.join("bin");
        if let Some(absent) = self
            .plan
            .products
            .keys()
            .find(|name| !bin.join(name).is_file())
        {
            return Err(Diagnostic::new(
                format!(
                    "the build finished, but made no {absent} (log: {})",
                    self.log.path().display()
                ),
                "unset GGML_CMAKE_ARGS and LLAMA_CPP_SRC; if neither is set, report this as a bug",
            ));
        }
        let is_kept = |name: &String| {
            self.plan.products.contains_key(name)
                || self.plan.part.keeps_every_library
                    && (name.ends_with(".so") || name.ends_with(".dll"))
        };
        let names = tree::list(&bin)?.into_iter().filter(is_kept);
        Ok(names.map(|name| bin.join(name)).collect())
    }
}

/// Reads the `[3/40]` with which Ninja begins a line.
fn steps(line: &str) -> Option<(u32, u32)> {
    let (done, all) = line
        .strip_prefix('[')?
        .split_once("] ")?
        .0
        .split_once('/')?;
    Some((done.parse().ok()?, all.parse().ok()?))
}

/// CMake writes its joined units into `Unity`, and we ours into `units`.
fn is_failed_joined_unit(line: &str) -> bool {
    let mut folders = line.split(['/', '\\']);
    line.starts_with("FAILED: ") && folders.any(|name| matches!(name, "Unity" | "units"))
}

/// The type and value of a variable in the text of CMakeCache.txt.
fn entry<'a>(cache: &'a str, name: &str) -> Option<(&'a str, &'a str)> {
    cache
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split_once('='))
}
