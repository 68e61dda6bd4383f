//! Takes a plan's libraries from the cache, or builds them into it.
//!
//! A build folder is named for everything but the content of our own sources and of a user's own tree.
//! Ninja tracks those, so an edit there recompiles only what it touches.

use std::path::Path;
use std::time::{Duration, Instant};

use rocm_locate::PackageManager;

use crate::cache::{self, Cache, Entry};
use crate::cmake::{Build, Compiled};
use crate::env::Env;
use crate::error::{Diagnostic, Result};
use crate::headers;
use crate::jobserver::{self, Client};
use crate::log::Log;
use crate::missing::{self, Found};
use crate::pinned::VENDOR;
use crate::plan::{Plan, cmake_path};
use crate::settings::Options;
use crate::source::Source;
use crate::target::Target;
use crate::tools::Drivers;
use crate::tree::{self, Tree};

/// The folder of ggml-hip-sys that holds our own C++, HIP and CMake.
pub const FOLDER: &str = "native";

/// Windows' limit of 260 characters, less the longest path of an object in a build folder.
const LONGEST_WINDOWS_FOLDER: usize = 120;

/// Huge pages and a roomy thread cache save clang about a tenth of its time. Other C libraries ignore this.
const COMPILER_ALLOCATOR: &str =
    "glibc.malloc.hugetlb=1:glibc.malloc.tcache_count=65535:glibc.malloc.top_pad=67108864";

/// In a build folder whose joined units did not compile. It holds the error.
const UNJOINED: &str = "unjoined.txt";

pub struct Builder<'a> {
    pub env: &'a Env,
    pub cache: Cache,
    pub target: Target,
    pub source: Source,
    pub crate_dir: &'a Path,
    /// A folder in which the user's Cargo configuration applies.
    pub download_from: &'a Path,
    /// Needed only when something has to be built.
    pub drivers: Found<Drivers>,
    pub jobserver: Option<&'a Client>,
    pub packages: Option<PackageManager>,
    pub tell: &'a dyn Fn(&str),
    pub report_every: Duration,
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
        Ok(self.entry(plan)?.0.is_dir())
    }

    /// Where the plan's products are, or will be.
    pub fn entry(&self, plan: &Plan) -> Result<Entry> {
        Ok(self.place(plan)?.entry)
    }

    pub fn require<T>(&self, found: Found<T>) -> Result<T> {
        found.map_err(|missing| missing::explain(&missing, &self.target, self.packages))
    }

    /// The plan's libraries, built if neither the cache nor another process supplies them.
    pub fn provide(&self, plan: &Plan) -> Result<Entry> {
        let place = self.place(plan)?;
        if place.entry.is_intact() {
            return Ok(place.entry);
        }
        // Taken back last, when no lock is held that the token's borrower may be waiting for.
        jobserver::lending_token(self.jobserver, || self.build(plan, place))
    }

    fn build(&self, plan: &Plan, place: Place) -> Result<Entry> {
        let Place {
            name,
            project,
            entry,
        } = place;
        let drivers = self.require(self.drivers.clone())?;
        let folder = self.cache.hold("build", &name);
        self.check_length(&folder)?;
        let log = self.cache.path("logs", &format!("{name}.log"));
        let tell = |doing, remark| {
            (self.tell)(&format!(
                "{doing} {}{remark}; log: {}",
                plan.title,
                log.display()
            ))
        };
        let lock = self
            .cache
            .lock(&name, || tell("waiting for another build of", ""))?;
        if entry.is_intact() {
            return Ok(entry);
        }
        let source = self.source.provide(self.env, &self.cache)?;
        let trees = self.trees(plan, &source.folder)?;
        tell("building", ", once for all your projects");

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
        self.compile(&build, trees)?;
        entry.fill(&build.products()?)?;
        Ok(entry)
    }

    fn compile(&self, build: &Build<'_>, mut trees: Options) -> Result<()> {
        let (name, started) = (&build.plan.title, Instant::now());
        let progress = |done, all| {
            let minutes = started.elapsed().as_secs() / 60;
            (self.tell)(&format!(
                "{name}: {done} of {all} steps done after {minutes} min"
            ));
        };
        let marker = build.folder.join(UNJOINED);
        loop {
            let is_joined = !marker.exists();
            trees.insert("LLAMA_HIP_JOIN".to_owned(), is_joined.to_string());
            build.configure(trees.clone())?;
            match build.compile(self.report_every, progress)? {
                Compiled::Whole => return Ok(()),
                Compiled::JoinedUnitFailed(error) if !is_joined => return Err(error),
                Compiled::JoinedUnitFailed(Diagnostic { cause, .. }) => {
                    (self.tell)(&format!(
                        "{cause}\nthat was several files joined to save time; compiling them one by one from now on"
                    ));
                    tree::write(&marker, cause)?;
                }
            }
        }
    }

    /// The definitions that tell CMake of the plan's source trees.
    fn trees(&self, plan: &Plan, llama_cpp: &Path) -> Result<Options> {
        let is_pinned = matches!(self.source, Source::Pinned { .. });
        let mut trees = Options::from([
            ("LLAMA_CPP_SRC".to_owned(), cmake_path(llama_cpp)?),
            ("LLAMA_HIP_PINNED".to_owned(), is_pinned.to_string()),
        ]);
        trees.extend((plan.headers.clone()).map(|hash| (headers::VARIABLE.to_owned(), hash)));
        for (&definition, pinned) in &plan.pinned {
            let crates = self.env.folder_setting("LLAMA_HIP_VENDOR")?;
            let vendored = pinned.within(&crates.unwrap_or_else(|| self.crate_dir.join(VENDOR)));
            let folder = pinned.provide(self.env, &self.cache, &vendored, self.download_from)?;
            trees.insert(definition.to_owned(), cmake_path(&folder)?);
        }
        Ok(trees)
    }

    fn place(&self, plan: &Plan) -> Result<Place> {
        let part = plan.part.name;
        let (source_name, source_digest) = if plan.part.reads_llama_cpp {
            (self.source.name(), self.source.digest())
        } else {
            Default::default()
        };
        let sources = self.crate_dir.join(FOLDER);
        let recipe = Tree::read(&sources, &plan.part.recipe_files(&sources)?)?.digest();
        let name = format!(
            "{part}-{}",
            cache::key(&[&recipe, &plan.key(), &source_name])
        );
        let project = Tree::read(&sources, &self.own_files(plan)?)?;
        let result = plan.key() + &plan.extras.concat() + plan.headers.as_deref().unwrap_or("");
        let key = cache::key(&[&project.digest(), &result, &source_digest]);
        Ok(Place {
            name,
            project,
            entry: Entry(self.cache.hold("lib", &format!("{part}-{key}"))),
        })
    }

    fn own_files(&self, plan: &Plan) -> Result<Vec<String>> {
        let mut files = plan.part.recipe_files(&self.crate_dir.join(FOLDER))?;
        files.extend(plan.sources.iter().map(|&folder| folder.to_owned()));
        Ok(files)
    }

    fn check_length(&self, folder: &Path) -> Result<()> {
        if self.target.host_is_windows()
            && folder.to_string_lossy().chars().count() > LONGEST_WINDOWS_FOLDER
        {
            return Err(Diagnostic::new(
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
