//! A machine in a temporary folder.

use std::collections::BTreeMap;
use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use ggml_hip_build::env::Env;
use ggml_hip_build::error::Result;
use ggml_hip_build::jobserver::Client;
use ggml_hip_build::machine::Machine;
use ggml_hip_build::studio::{Sdk, Studio};
use ggml_hip_build::tree;
use ggml_hip_build::work::Output;
use ggml_hip_layout::manifest::Manifest;
use rocm_locate::{Host, Os};
use tempfile::TempDir;

pub const LINUX: &str = "x86_64-unknown-linux-gnu";
pub const WINDOWS: &str = "x86_64-pc-windows-msvc";
pub const HASWELL: [&str; 6] = ["sse4.2", "avx", "avx2", "bmi2", "fma", "f16c"];
const HEADER: &str = "int llama(void);\n";

static STAND_IN: LazyLock<PathBuf> = LazyLock::new(|| {
    let name = format!(
        "stand-in-{}{EXE_SUFFIX}",
        &tree::sha256(include_str!("stand_in.rs"))[..16]
    );
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let lock = fs::File::create(program.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !program.exists() {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/build/stand_in.rs");
        let status = Command::new("rustc")
            .arg("--edition=2024")
            .arg(source)
            .arg("-o")
            .arg(&program)
            .status();
        assert!(status.unwrap().success(), "the stand-in does not compile");
    }
    program
});

pub struct Sandbox {
    _folder: TempDir,
    root: PathBuf,
    variables: BTreeMap<String, OsString>,
    /// What rocm-locate sees. Its paths are inside the root.
    rocm_variables: BTreeMap<String, String>,
    pub studio: Option<Studio>,
    pub jobserver: Option<Client>,
    pub report_every: Duration,
    told: Mutex<Vec<String>>,
}

impl Sandbox {
    /// Linux with every build tool, a tiny llama.cpp, and no ROCm.
    pub fn new() -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut sandbox = Self {
            root: folder.path().to_owned(),
            _folder: folder,
            variables: BTreeMap::new(),
            rocm_variables: BTreeMap::new(),
            studio: None,
            jobserver: None,
            report_every: Duration::MAX,
            told: Mutex::default(),
        };
        for tool in ["cc", "c++", "cmake", "ninja"] {
            sandbox.program(&format!("bin/{tool}"));
        }
        for file in [
            "crate/native/blas/blas.cu",
            "crate/native/cmake/CMakeLists.txt",
            "crate/native/cmake/core.cmake",
            "crate/native/cmake/hip.cmake",
            "crate/native/cmake/glslc.cmake",
            "crate/native/cmake/vulkan.cmake",
            "crate/native/self-test/main.cpp",
            "crate/native/shim/shim.cpp",
            "crate/native/unpack/unpack.c",
            "llama.cpp/LICENSE",
            "llama.cpp/src/llama.cpp",
            "out/empty",
        ] {
            sandbox.write(file, "");
        }
        sandbox.write("llama.cpp/include/llama.h", HEADER);
        sandbox.write(
            "crate/src/raw/headers.sha256",
            &format!("{}  include/llama.h\n", tree::sha256(HEADER)),
        );
        for (name, path) in [
            ("PATH", "bin"),
            ("LLAMA_HIP_CACHE", "cache"),
            ("LLAMA_CPP_SRC", "llama.cpp"),
            ("CARGO_MANIFEST_DIR", "crate"),
            ("OUT_DIR", "out"),
            ("STAND_IN_CALLS", "calls"),
        ] {
            sandbox.set(name, sandbox.path(path));
        }
        sandbox.set("TARGET", LINUX).set("HOST", LINUX);
        sandbox
    }

    /// Windows, in an ordinary terminal: the tools are in Visual Studio, and none is on `PATH`.
    pub fn windows(toolset: &str) -> Self {
        let mut sandbox = Self::new();
        sandbox
            .set("TARGET", WINDOWS)
            .set("HOST", WINDOWS)
            .unset("PATH");
        sandbox.set("ProgramFiles", sandbox.path("Program Files"));
        let cl = sandbox.toolset("18/Community", toolset);
        let cmake = "Program Files/Microsoft Visual Studio/18/Community/Common7/IDE/CommonExtensions/Microsoft/CMake";
        sandbox.program(&format!("{cmake}/CMake/bin/cmake"));
        sandbox.program(&format!("{cmake}/Ninja/ninja"));
        sandbox.program("Kits/bin/rc");
        let kits = |folder: &str| vec![sandbox.path("Kits").join(folder)];
        let sdk = Sdk {
            programs: kits("bin"),
            headers: kits("include"),
            libraries: kits("lib"),
        };
        sandbox.studio = Some(Studio::around(&cl, sdk).unwrap());
        sandbox
    }

    /// Installs an MSVC toolset, and returns its compiler.
    pub fn toolset(&self, studio: &str, version: &str) -> PathBuf {
        let toolset =
            format!("Program Files/Microsoft Visual Studio/{studio}/VC/Tools/MSVC/{version}");
        self.write(&format!("{toolset}/include/cmath"), "");
        self.program(&format!("{toolset}/bin/HostX64/x64/cl"))
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn write(&self, relative: &str, content: &str) {
        tree::write(&self.path(relative), content).unwrap();
    }

    pub fn program(&self, relative: &str) -> PathBuf {
        let suffix = if relative.ends_with(".exe") {
            ""
        } else {
            EXE_SUFFIX
        };
        let path = self.path(&format!("{relative}{suffix}"));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::hard_link(&*STAND_IN, &path).unwrap();
        path
    }

    pub fn uninstall(&self, tool: &str) {
        fs::remove_file(self.path(&format!("bin/{tool}{EXE_SUFFIX}"))).unwrap();
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) -> &mut Self {
        let value = value.into();
        if !Path::new(&value).starts_with(&self.root) {
            self.rocm_variables
                .insert(name.to_owned(), value.to_string_lossy().into_owned());
        }
        self.variables.insert(name.to_owned(), value);
        self
    }

    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.variables.remove(name);
        self.rocm_variables.remove(name);
        self
    }

    pub fn env(&self) -> Env {
        let mut env = Env::default();
        self.variables
            .iter()
            .for_each(|(name, value)| env.set(name, value));
        env
    }

    pub fn host(&self) -> Host {
        let os = if self.variables["HOST"] == WINDOWS {
            Os::Windows
        } else {
            Os::Linux
        };
        let host = Host::new(os, &self.root);
        self.rocm_variables
            .iter()
            .fold(host, |host, (name, value)| host.with_var(name, value))
    }

    pub fn with_machine<T>(&self, env: &Env, task: impl FnOnce(&Machine<'_>) -> T) -> T {
        let mut cc = cc::Build::new();
        cc.set_envs_snapshot([("PATH", self.path("out"))]);
        task(&Machine {
            env,
            rocm: &self.host(),
            studio: self.studio.clone(),
            cc,
            jobserver: self.jobserver.as_ref(),
            features: HASWELL.to_vec(),
            c_runtime: [("glibc".to_owned(), "2.36".to_owned())].into(),
            tell: &|line| self.told.lock().unwrap().push(line.to_owned()),
            report_every: self.report_every,
        })
    }

    pub fn try_build(&self) -> Result<Output> {
        self.with_machine(&self.env(), |machine| machine.build())
    }

    /// Builds, and returns the folder of libraries.
    pub fn build(&self) -> PathBuf {
        self.try_build()
            .unwrap_or_else(|error| panic!("{error}"))
            .staged
            .unwrap()
            .dir
    }

    pub fn manifest(&self) -> Manifest {
        Manifest::parse(&fs::read(self.build().join(ggml_hip_layout::manifest::FILE_NAME)).unwrap())
            .unwrap()
    }

    /// Builds, and checks that this fails with a fix and with each of `phrases`.
    #[track_caller]
    pub fn fails_with(&self, phrases: &[&str]) -> String {
        let error = self
            .try_build()
            .expect_err("the build should fail")
            .to_string();
        for phrase in phrases.iter().chain(&["\nfix: "]) {
            assert!(error.contains(phrase), "no {phrase:?} in:\n{error}");
        }
        error
    }

    /// Each call of `tool` so far: its arguments, then the variables that matter.
    pub fn calls(&self, tool: &str) -> Vec<String> {
        let calls = fs::read_to_string(self.path("calls")).unwrap_or_default();
        calls
            .lines()
            .filter_map(|call| Some(call.strip_prefix(tool)?.strip_prefix(' ')?.to_owned()))
            .collect()
    }

    /// How many native builds have been started.
    pub fn builds(&self) -> usize {
        self.calls("ninja").len()
    }

    pub fn told(&self) -> Vec<String> {
        self.told.lock().unwrap().clone()
    }

    /// `text` as it would read if the sandbox were the whole file system.
    pub fn relative(&self, text: &str) -> String {
        let root = self.root.to_string_lossy().replace('\\', "/");
        text.replace('\\', "/").replace(&root, "")
    }
}
