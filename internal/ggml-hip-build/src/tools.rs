//! Finds the build tools.
//!
//! Each is taken from its own variable, else `PATH`, the virtual environment, Visual Studio, or
//! the folder that `cargo xtask` fills.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use ggml_hip_layout::version;
use semver::Version;

use crate::cache::Cache;
use crate::env::Env;
use crate::missing::{Found, Missing, Package};
use crate::settings;
use crate::target::Target;

/// What the shader compiler needs.
pub const OLDEST_CMAKE: Version = Version::new(3, 22, 1);

/// Older ones mistake the options of MSVC or of HIP, and fail the build or reuse a wrong object.
const OLDEST_CACHES: [(&str, Version); 2] = [
    (
        "ccache",
        Version::new(4, if cfg!(windows) { 8 } else { 0 }, 0),
    ),
    ("sccache", Version::new(0, 8, 0)),
];

/// What ROCm's clang and hipcc say of themselves, and AMD's compiler for CPUs does not.
const ROCM_SIGNS: [&str; 4] = [
    "Compute-Mirrors",
    "RadeonOpenCompute",
    "/ROCm/",
    "HIP version",
];

#[derive(Debug, Clone)]
pub struct Compiler {
    pub path: PathBuf,
    /// Arguments that came with it, as in `CXX="g++ -m64"`.
    pub flags: Vec<String>,
    /// What it says of itself. This, and not its path, goes into cache keys.
    pub version: String,
}

#[derive(Debug, Clone)]
pub struct Compilers {
    pub c: Compiler,
    pub cxx: Compiler,
    /// Windows' resource compiler, which CMake always asks for there.
    pub rc: Option<PathBuf>,
}

/// The tools that run a build but leave no mark on its result.
#[derive(Debug, Clone)]
pub struct Drivers {
    pub cmake: PathBuf,
    pub ninja: PathBuf,
    pub launcher: Option<PathBuf>,
}

#[derive(Debug)]
pub struct Finder {
    env: Env,
    folders: Vec<PathBuf>,
    passed_over: RefCell<Vec<String>>,
}

impl Finder {
    pub fn new(env: &Env, cache: &Cache, more: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut folders = env.folders("PATH");
        folders.extend(
            env.get("VIRTUAL_ENV")
                .into_iter()
                .flat_map(|venv| venv_programs(venv.as_ref())),
        );
        folders.extend(more);
        folders.extend(cache.tool_programs());
        Self {
            env: env.clone(),
            folders,
            passed_over: RefCell::default(),
        }
    }

    /// The tools that the user may expect to be used, and why each is not.
    pub fn passed_over(&self) -> Vec<String> {
        self.passed_over.take()
    }

    /// Every program called `name`, in order of preference.
    fn all(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        let name = name.to_owned();
        let folders = self.folders.iter().filter(|folder| folder.is_absolute());
        folders.filter_map(move |folder| which::which(folder.join(&name)).ok())
    }

    pub fn cmake(&self) -> Result<PathBuf, Missing> {
        let mut problem = format!("CMake {OLDEST_CMAKE} or later");
        let named = self
            .env
            .get("CMAKE")
            .map(|name| name.to_string_lossy().into_owned());
        for path in self.all(named.as_deref().unwrap_or("cmake")) {
            let said = output(&self.env, &path, &["--version"]).unwrap_or_default();
            let version = said.split_whitespace().nth(2).unwrap_or_default();
            if let Some(found) = version::release(version) {
                if found >= OLDEST_CMAKE {
                    return Ok(path);
                }
                problem = format!(
                    "CMake {OLDEST_CMAKE} or later ({} is {version})",
                    path.display()
                );
            }
        }
        problem.extend(named.map(|name| format!(" (CMAKE is set to {name})")));
        Err(Missing(Package::Cmake, problem))
    }

    pub fn ninja(&self) -> Result<PathBuf, Missing> {
        (self.all("ninja").chain(self.all("ninja-build")))
            .find(|path| output(&self.env, path, &["--version"]).is_some())
            .ok_or_else(|| Missing(Package::Ninja, "Ninja".to_owned()))
    }

    pub fn python(&self) -> Result<PathBuf, Missing> {
        // Windows has stubs of these names, which only open its shop.
        let is_real = |path: &PathBuf| {
            output(&self.env, path, &["--version"]).is_some_and(|said| said.starts_with("Python 3"))
        };
        let mut all = ["python3", "python", "py"]
            .into_iter()
            .flat_map(|name| self.all(name));
        let what =
            "Python 3, to build the shader compiler, as no glslc of 2025 or later is installed";
        all.find(is_real)
            .ok_or_else(|| Missing(Package::Python, what.to_owned()))
    }

    /// Each glslc that runs: a Vulkan SDK's, and then those among the other tools.
    pub fn shader_compilers(&self) -> impl Iterator<Item = Compiler> {
        let sdk = self.env.get("VULKAN_SDK").map(Path::new);
        let in_sdk = sdk.and_then(|sdk| which::which(sdk.join("bin/glslc")).ok());
        in_sdk
            .into_iter()
            .chain(self.all("glslc"))
            .filter_map(|path| {
                let said = output(&self.env, &path, &["--version"])?;
                Some(Compiler {
                    path,
                    flags: Vec::new(),
                    // It names shaderc, SPIRV-Tools and glslang, on a line each.
                    version: Vec::from_iter(said.split_whitespace()).join(" "),
                })
            })
    }

    fn compiler_cache(&self) -> Option<PathBuf> {
        OLDEST_CACHES.iter().find_map(|(name, oldest)| {
            let path = self.all(name).next()?;
            let said = output(&self.env, &path, &["--version"]).unwrap_or_default();
            let found = said.split_whitespace().find_map(version::release);
            if found.is_some_and(|found| found >= *oldest) {
                return Some(path);
            }
            self.passed_over.borrow_mut().push(format!(
                "{} is not used, as it is not {name} {oldest} or later; upgrade it to speed up rebuilds",
                path.display()
            ));
            None
        })
    }

    pub fn drivers(&self) -> Found<Drivers> {
        let launcher = self.compiler_cache();
        match (self.cmake(), self.ninja()) {
            (Ok(cmake), Ok(ninja)) => Ok(Drivers {
                cmake,
                ninja,
                launcher,
            }),
            (cmake, ninja) => Err(cmake.err().into_iter().chain(ninja.err()).collect()),
        }
    }

    pub fn compilers(&self, target: &Target, cc: &cc::Build) -> Found<Compilers> {
        let c = self.compiler(
            target,
            cc.clone().cpp(false),
            "CC",
            "a C compiler",
            ["gcc", "clang"],
        );
        let cxx = self.compiler(
            target,
            cc.clone().cpp(true),
            "CXX",
            "a C++ compiler",
            ["g++", "clang++"],
        );
        let rc = self.resource_compiler(target);
        match (c, cxx, rc) {
            (Ok(c), Ok(cxx), Ok(rc)) => Ok(Compilers { c, cxx, rc }),
            (c, cxx, rc) => Err([c.err(), cxx.err(), rc.err()]
                .into_iter()
                .flatten()
                .collect()),
        }
    }

    fn compiler(
        &self,
        target: &Target,
        cc: &mut cc::Build,
        variable: &str,
        what: &str,
        [gnu, clang]: [&str; 2],
    ) -> Result<Compiler, Missing> {
        let working = |name: &str, flags: &[String]| {
            self.all(name).find_map(|path| {
                let version = compiler_version(&self.env, &path)?;
                Some(Compiler {
                    path,
                    flags: flags.to_vec(),
                    version,
                })
            })
        };
        if let Some((name, value)) = target_setting(&self.env, target, variable) {
            let words = settings::split(&value).unwrap_or_default();
            let is_launcher = |word: &String| word.trim_end_matches(".exe").ends_with("ccache");
            let words: Vec<String> = words.into_iter().skip_while(is_launcher).collect();
            let named = working(&value, &[]).or_else(|| working(words.first()?, &words[1..]));
            let what = format!("{what} ({name}={value} does not run)");
            let named = named.ok_or(Missing(Package::Compiler, what))?;
            // Guides to llama.cpp set these, and users leave them set.
            let is_leftover =
                name == variable && ROCM_SIGNS.iter().any(|sign| named.version.contains(sign));
            // cc would answer with the variable's own value.
            let others = if target.is_msvc() { "cl" } else { gnu };
            let usual = (is_leftover && !target.is_cross()).then(|| working(others, &[]));
            let Some(usual) = usual.flatten() else {
                return Ok(named);
            };
            self.passed_over.borrow_mut().push(format!(
                "{name} names ROCm's compiler, which only the HIP module needs, so {} builds the rest; \
                 unset it, or set {name}_{} to insist",
                usual.path.display(),
                target.triple.replace('-', "_")
            ));
            return Ok(usual);
        }
        let names = usual_names(target, cc, [gnu, clang]);
        let what = format!("{what} ({})", names.join(" or "));
        (names.iter().find_map(|name| working(name, &[]))).ok_or(Missing(Package::Compiler, what))
    }

    fn resource_compiler(&self, target: &Target) -> Result<Option<PathBuf>, Missing> {
        if !target.is_windows() {
            return Ok(None);
        }
        let prefixed = format!("{}-windres", target.gnu_prefix());
        let names = if target.is_msvc() {
            ["rc", "llvm-rc"]
        } else {
            [&prefixed, "windres"]
        };
        let found = names.iter().find_map(|name| self.all(name).next());
        let what = format!("the resource compiler ({})", names.join(" or "));
        found.map(Some).ok_or(Missing(Package::Compiler, what))
    }
}

fn usual_names(target: &Target, cc: &mut cc::Build, [gnu, clang]: [&str; 2]) -> Vec<String> {
    if target.is_msvc() {
        vec!["cl".to_owned()]
    } else if target.is_cross() {
        // For a target that it does not know, cc would take the host's compiler.
        let name = usual_compiler(cc, target).filter(|name| name.ends_with(&format!("-{gnu}")));
        let name = name.unwrap_or_else(|| format!("{}-{gnu}", target.gnu_prefix()));
        // Debian's default MinGW has no std::thread; its `-posix` twin has.
        vec![format!("{name}-posix"), name]
    } else {
        let others = [gnu, clang].map(str::to_owned);
        usual_compiler(cc, target)
            .into_iter()
            .chain(others)
            .collect()
    }
}

/// The compiler that other crates' C and C++ code is built with, when no variable names one.
fn usual_compiler(cc: &mut cc::Build, target: &Target) -> Option<String> {
    cc.target(&target.triple)
        .host(&target.host)
        .opt_level(0)
        .no_default_flags(true)
        .inherit_rustflags(false);
    let tool = cc
        .cargo_metadata(false)
        .cargo_warnings(false)
        .try_get_compiler()
        .ok()?;
    tool.path().to_str().map(str::to_owned)
}

pub fn venv_programs(venv: &Path) -> [PathBuf; 2] {
    [venv.join("bin"), venv.join("Scripts")]
}

/// The most specific of `CXX_<triple>`, `TARGET_CXX` or `HOST_CXX`, and `CXX`, as the `cc` crate names them.
/// cc itself would cut a quoted path at its spaces, and mix `CPPFLAGS` and every form into the flags.
pub fn target_setting(env: &Env, target: &Target, variable: &str) -> Option<(String, String)> {
    let kind = if target.is_cross() { "TARGET" } else { "HOST" };
    [
        format!("{variable}_{}", target.triple),
        format!("{variable}_{}", target.triple.replace('-', "_")),
        format!("{kind}_{variable}"),
        variable.to_owned(),
    ]
    .into_iter()
    .find_map(|name| env.setting(&name).map(|value| (name, value)))
}

/// The first line that a compiler prints about itself.
pub fn compiler_version(env: &Env, path: &Path) -> Option<String> {
    // cl.exe has no --version, and prints its banner to standard error when given nothing.
    let is_cl = path
        .file_stem()
        .is_some_and(|stem| stem.eq_ignore_ascii_case("cl"));
    let said = output(env, path, if is_cl { &[] } else { &["--version"] })?;
    said.lines()
        .map(str::trim)
        .find(|line| line.contains(|c: char| c.is_ascii_digit()))
        .map(str::to_owned)
}

fn output(env: &Env, program: &Path, args: &[&str]) -> Option<String> {
    let output = env.command(program).args(args).output().ok()?;
    let said = [output.stdout, output.stderr].concat();
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&said).into_owned())
}
