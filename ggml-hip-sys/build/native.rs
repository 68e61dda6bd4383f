//! Carries out a plan: takes its libraries from the cache, or builds them into it.
//!
//! A build folder is named for everything but the content of the shim and of a user's own tree.
//! Ninja tracks those, so an edit there recompiles only what it touches.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::cache::{self, Cache, Entry};
use super::env::Env;
use super::error::{Error, IoContext, Result};
use super::jobs;
use super::log::Log;
use super::plan::{self, Part, Plan, cmake_path};
use super::settings::Options;
use super::source::Source;
use super::target::Target;
use super::tools::{self, Drivers, Found};
use super::tree::{self, Tree};

/// Holds the arguments with which a build folder was last configured to the end.
const CONFIGURED: &str = "configured.txt";

pub struct Builder<'a> {
    pub env: &'a Env,
    pub cache: &'a Cache,
    pub target: &'a Target,
    pub source: &'a Source,
    pub crate_dir: &'a Path,
    /// Needed only when something has to be built.
    pub drivers: Found<Drivers>,
    pub tell: &'a dyn Fn(&str),
}

/// Where a plan's work and result are kept.
struct Place {
    name: String,
    project: Tree,
    entry: Entry,
}

impl Builder<'_> {
    /// The plan's libraries, if the cache holds them.
    pub fn cached(&self, plan: &Plan) -> Result<Option<Entry>> {
        let entry = self.place(plan)?.entry;
        Ok(entry.is_intact().then_some(entry))
    }

    /// Builds the plan's libraries, unless another process does so first.
    pub fn build(&self, plan: &Plan) -> Result<Entry> {
        let drivers = tools::require(self.drivers.clone(), self.target)?;
        let Place {
            name,
            project,
            entry,
        } = self.place(plan)?;
        let log_path = self.cache.path("logs", &format!("{name}.log"));
        let source = self.source.provide(self.env, self.cache)?;
        let lock = self.cache.lock(&name, || {
            (self.tell)(&format!(
                "waiting for another build of {}; log: {}",
                plan.title,
                log_path.display()
            ));
        })?;
        if entry.is_intact() {
            return Ok(entry);
        }
        (self.tell)(&format!(
            "building {}; log: {}",
            plan.title,
            log_path.display()
        ));

        let mut env = plan.environment(self.env);
        // ccache then sees relative paths, which are the same in every build folder.
        env.set("CCACHE_BASEDIR", self.cache.root());
        let folder = self.cache.path("build", &name);
        project.mirror(&Tree::read(&folder.join("project"), &["cmake", "shim"])?)?;
        // Linking again is cheap, and leaves nothing stale or half written.
        tree::remove(&folder.join("bin"))?;
        let run = Run {
            plan,
            drivers,
            env,
            folder,
            lock,
            log: Log::create(log_path)?,
        };
        run.configure(&source.folder)?;
        run.compile()?;
        entry.fill(&run.products()?)?;
        Ok(entry)
    }

    fn place(&self, plan: &Plan) -> Result<Place> {
        let part = plan.part.name();
        let mut files = vec![
            "cmake/CMakeLists.txt".to_owned(),
            format!("cmake/{part}.cmake"),
        ];
        let recipe = Tree::read(self.crate_dir, &files)?.digest();
        let inputs = format!("{:?} {:?}", plan.identity, plan.options);
        let name = format!(
            "{part}-{}",
            cache::key(&[&recipe, &inputs, &self.source.name()])
        );
        if plan.part == Part::Core {
            files.push("shim".to_owned());
        }
        let project = Tree::read(self.crate_dir, &files)?;
        let key = cache::key(&[&project.digest(), &inputs, &self.source.digest()]);
        Ok(Place {
            name,
            project,
            entry: Entry(self.cache.path("lib", &format!("{part}-{key}"))),
        })
    }
}

struct Run<'a> {
    plan: &'a Plan,
    drivers: Drivers,
    env: Env,
    folder: PathBuf,
    lock: File,
    log: Log,
}

impl Run<'_> {
    fn configure(&self, source: &Path) -> Result<()> {
        let arguments = self.arguments(source)?;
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
        if is_fresh {
            self.check_ignored(&outcome.text)?;
        }
        tree::write(&marker, record)
    }

    fn arguments(&self, source: &Path) -> Result<Vec<String>> {
        let mut options: Options = self.plan.programs.clone();
        options.insert("LLAMA_CPP_SRC".to_owned(), cmake_path(source)?);
        options.insert(
            "CMAKE_MAKE_PROGRAM".to_owned(),
            cmake_path(&self.drivers.ninja)?,
        );
        if let Some(launcher) = &self.drivers.launcher {
            for language in ["C", "CXX", "HIP"] {
                if options.contains_key(&format!("CMAKE_{language}_COMPILER")) {
                    options.insert(
                        format!("CMAKE_{language}_COMPILER_LAUNCHER"),
                        cmake_path(launcher)?,
                    );
                }
            }
        }
        options.extend(self.plan.options.clone());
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
    fn check_ignored(&self, output: &str) -> Result<()> {
        let Some((_, list)) = output.split_once("variables were not used by the project:") else {
            return Ok(());
        };
        // Both parts declare all of ggml's options. Any other name may be meant for the other part.
        let is_ours = |name: &&str| self.plan.options.contains_key(*name) && !self.is_users(name);
        let is_ggmls = |name: &&str| name.starts_with("GGML_") || name.starts_with("LLAMA_");
        let names = list
            .lines()
            .map(str::trim)
            .take_while(|line| !line.starts_with("--"));
        let ignored: Vec<&str> = names
            .filter(|name| is_ours(name) || is_ggmls(name))
            .collect();
        if ignored.is_empty() {
            return Ok(());
        }
        let fix = if ignored.iter().any(|name| self.is_users(name)) {
            "correct or remove it in GGML_CMAKE_ARGS; ggml/CMakeLists.txt in llama.cpp lists the options"
        } else {
            "unset LLAMA_CPP_SRC to use the pinned llama.cpp; if it is not set, report this as a bug"
        };
        Err(Error::new(
            format!("this llama.cpp has no CMake option {}", ignored.join(", ")),
            fix,
        ))
    }

    fn is_users(&self, name: &str) -> bool {
        self.plan.users.iter().any(|users| users == name)
    }

    fn compile(&self) -> Result<()> {
        let jobs = jobs::count(&self.env, self.plan.part, jobs::free_memory());
        let mut ninja = self.command(&self.drivers.ninja)?;
        let outcome = self
            .log
            .run(ninja.args(["-j", &jobs.to_string(), "llama-hip-part"]))?;
        if outcome.success {
            return Ok(());
        }
        let fix = format!(
            "correct the error above and build again, which resumes; to start afresh, delete {}",
            self.folder.display()
        );
        Err(self.log.failure("compiling llama.cpp", &outcome, &fix))
    }

    /// A tool inherits the lock as its input, and so holds it if it outlives a killed build script.
    fn command(&self, program: &Path) -> Result<std::process::Command> {
        let mut command = self.env.command(program);
        command
            .current_dir(&self.folder)
            .stdin(self.lock.try_clone().cannot("lock", &self.folder)?);
        Ok(command)
    }

    fn products(&self) -> Result<Vec<PathBuf>> {
        let bin = self.folder.join("bin");
        if let Some(absent) = self
            .plan
            .products
            .iter()
            .find(|name| !bin.join(name).is_file())
        {
            return Err(Error::new(
                format!(
                    "the build finished, but made no {absent} (log: {})",
                    self.log.path().display()
                ),
                "unset GGML_CMAKE_ARGS and LLAMA_CPP_SRC; if neither is set, report this as a bug",
            ));
        }
        // The HIP build has its own ggml-base, which must not meet the core's.
        let names = match self.plan.part {
            Part::Core => tree::list(&bin)?,
            Part::Hip => self.plan.products.clone(),
        };
        let libraries = names
            .iter()
            .filter(|name| name.ends_with(".so") || name.ends_with(".dll"));
        Ok(libraries.map(|name| bin.join(name)).collect())
    }
}
