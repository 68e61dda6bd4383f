//! Takes a plan's libraries from the cache, or builds them into it.
//!
//! A build folder is named for everything but the content of our own sources and of a user's own tree.
//! Ninja tracks those, so an edit there recompiles only what it touches.

use std::path::Path;

use crate::cache::{self, Cache, Entry};
use crate::cmake::Build;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::jobserver::{Client, Loan};
use crate::log::Log;
use crate::plan::Plan;
use crate::source::Source;
use crate::target::Target;
use crate::tools::{self, Drivers, Found};
use crate::tree::{self, Tree};

/// Windows' limit of 260 characters, less the longest path of an object in a build folder.
const LONGEST_WINDOWS_FOLDER: usize = 120;

/// Huge pages and a roomy thread cache save clang about a tenth of its time. Other C libraries ignore this.
const COMPILER_ALLOCATOR: &str =
    "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=65535:glibc.malloc.top_pad=67108864";

pub struct Builder<'a> {
    pub env: &'a Env,
    pub cache: Cache,
    pub target: Target,
    pub source: Source,
    pub crate_dir: &'a Path,
    /// Needed only when something has to be built.
    pub drivers: Found<Drivers>,
    pub jobserver: Option<&'a Client>,
    pub tell: &'a dyn Fn(&str),
}

/// Where a plan's work and result are kept.
struct Place {
    /// The name of the build folder, its lock and its log.
    name: String,
    /// Our own CMake files and sources.
    project: Tree,
    entry: Entry,
}

impl Builder<'_> {
    pub fn has_built(&self, plan: &Plan) -> Result<bool> {
        Ok(self.place(plan)?.entry.0.is_dir())
    }

    /// The plan's libraries, built if neither the cache nor another process supplies them.
    pub fn provide(&self, plan: &Plan) -> Result<Entry> {
        let Place {
            name,
            project,
            entry,
        } = self.place(plan)?;
        if entry.is_intact() {
            return Ok(entry);
        }
        let drivers = tools::require(self.drivers.clone(), &self.target)?;
        let folder = self.cache.path("build", &name);
        self.check_length(&folder)?;
        let log = self.cache.path("logs", &format!("{name}.log"));
        let tell = |doing| (self.tell)(&format!("{doing} {}; log: {}", plan.title, log.display()));
        // Taken back last, when no lock is held that the token's borrower may be waiting for.
        let _loan = self.jobserver.and_then(Loan::new);
        let lock = self
            .cache
            .lock(&name, || tell("waiting for another build of"))?;
        if entry.is_intact() {
            return Ok(entry);
        }
        let source = self.source.provide(self.env, &self.cache)?;
        tell("building");

        let mut env = plan.environment(self.env);
        // ccache then sees relative paths, which are the same in every build folder.
        env.set("CCACHE_BASEDIR", self.cache.root());
        if env.get("GLIBC_TUNABLES").is_none() {
            env.set("GLIBC_TUNABLES", COMPILER_ALLOCATOR);
        }
        project.mirror(&Tree::read(
            &folder.join("project"),
            &self.own_files(plan)?,
        )?)?;
        // Linking again is cheap, and leaves nothing stale or half written.
        tree::remove(&folder.join("bin"))?;
        let build = Build {
            plan,
            drivers,
            env,
            jobserver: self.jobserver,
            folder,
            lock,
            log: Log::create(log)?,
        };
        build.configure(&source.folder, matches!(self.source, Source::Pinned { .. }))?;
        build.compile()?;
        entry.fill(&build.products()?)?;
        Ok(entry)
    }

    fn place(&self, plan: &Plan) -> Result<Place> {
        let part = plan.part.name;
        let recipe = Tree::read(self.crate_dir, &plan.part.recipe_files(self.crate_dir)?)?.digest();
        let name = format!(
            "{part}-{}",
            cache::key(&[&recipe, &plan.key(), &self.source.name()])
        );
        let project = Tree::read(self.crate_dir, &self.own_files(plan)?)?;
        let key = cache::key(&[&project.digest(), &plan.key(), &self.source.digest()]);
        Ok(Place {
            name,
            project,
            entry: Entry(self.cache.path("lib", &format!("{part}-{key}"))),
        })
    }

    fn own_files(&self, plan: &Plan) -> Result<Vec<String>> {
        let mut files = plan.part.recipe_files(self.crate_dir)?;
        files.extend(plan.sources.iter().map(|&folder| folder.to_owned()));
        Ok(files)
    }

    fn check_length(&self, folder: &Path) -> Result<()> {
        if self.target.host_is_windows()
            && folder.to_string_lossy().chars().count() > LONGEST_WINDOWS_FOLDER
        {
            return Err(Error::new(
                format!(
                    "paths under {} would pass Windows' limit of 260 characters",
                    folder.display()
                ),
                r"set LLAMA_HIP_CACHE to a short path, such as C:\llama-hip",
            ));
        }
        Ok(())
    }
}
