//! ROCm installs of each kind, laid out in a sandbox.

use crate::sandbox::Sandbox;

#[derive(Clone, Copy)]
pub struct Layout<'a> {
    pub name: &'a str,
    pub root: &'a str,
    pub clang: &'a str,
    pub bitcode: &'a str,
    pub libraries: &'a str,
    /// Other files, from the top of the file system.
    pub marks: &'a [&'a str],
    pub variable: Option<(&'a str, &'a str)>,
    pub is_windows: bool,
}

pub const CLASSIC: Layout = Layout {
    name: "classic",
    root: "opt/rocm-6.4.3",
    clang: "lib/llvm/bin",
    bitcode: "amdgcn/bitcode",
    libraries: "lib",
    marks: &[],
    variable: None,
    is_windows: false,
};
pub const DEBIAN: Layout = Layout {
    name: "debian",
    root: "usr",
    clang: "lib/llvm-21/bin",
    bitcode: "lib/llvm-21/lib/clang/21/amdgcn/bitcode",
    libraries: "lib/x86_64-linux-gnu",
    ..CLASSIC
};
pub const HIP_SDK: Layout = Layout {
    name: "hip_sdk",
    root: "Program Files/AMD/ROCm/6.4",
    clang: "bin",
    variable: Some(("HIP_PATH", r"C:\Program Files\AMD\ROCm\6.4\")),
    is_windows: true,
    ..CLASSIC
};
const THEROCK: Layout = Layout {
    bitcode: "lib/llvm/amdgcn/bitcode",
    ..CLASSIC
};
pub const WINDOWS_WHEELS: Layout = Layout {
    name: "therock_wheels_on_windows",
    root: "Users/李 雷/venv/Lib/site-packages/_rocm_sdk_devel",
    marks: &[
        "Users/李 雷/venv/pyvenv.cfg",
        "Users/李 雷/venv/Lib/site-packages/_rocm_sdk_core/__init__.py",
        "Users/李 雷/venv/Lib/site-packages/_rocm_sdk_devel/__init__.py",
    ],
    variable: Some(("VIRTUAL_ENV", r"C:\Users\李 雷\venv")),
    is_windows: true,
    ..THEROCK
};

pub const EVERY_KIND: [Layout; 12] = [
    CLASSIC,
    DEBIAN,
    HIP_SDK,
    WINDOWS_WHEELS,
    Layout {
        name: "therock_tarball_on_windows",
        root: "TheRock/build",
        marks: &["TheRock/build/share/therock/therock_manifest.json"],
        variable: Some(("ROCM_PATH", r"C:\TheRock\build")),
        is_windows: true,
        ..THEROCK
    },
    Layout {
        name: "therock_wheels_on_linux",
        root: "venv/lib/python3.12/site-packages/_rocm_sdk_devel",
        marks: &[
            "venv/pyvenv.cfg",
            "venv/lib/python3.12/site-packages/_rocm_sdk_core/__init__.py",
            "venv/lib/python3.12/site-packages/_rocm_sdk_devel/__init__.py",
        ],
        variable: Some(("VIRTUAL_ENV", "/venv")),
        ..THEROCK
    },
    Layout {
        name: "therock_tarball_on_linux",
        root: "srv/therock",
        marks: &["srv/therock/share/therock/therock_manifest.json"],
        variable: Some(("ROCM_PATH", "/srv/therock")),
        ..THEROCK
    },
    Layout {
        name: "therock_packages",
        root: "opt/rocm/core-7.14",
        ..THEROCK
    },
    Layout {
        name: "fedora",
        root: "usr",
        clang: "lib64/rocm/llvm/bin",
        bitcode: "lib64/rocm/llvm/lib/clang/19/lib/amdgcn/bitcode",
        libraries: "lib64",
        ..CLASSIC
    },
    Layout {
        name: "arch",
        root: "opt/rocm",
        ..CLASSIC
    },
    Layout {
        name: "conda",
        root: "conda",
        clang: "bin",
        bitcode: "lib/amdgcn/bitcode",
        variable: Some(("CONDA_PREFIX", "/conda")),
        ..CLASSIC
    },
    Layout {
        name: "nix",
        root: "nix/store/a-clr-6.4.3",
        clang: "llvm/bin",
        variable: Some(("HIP_PATH", "/nix/store/a-clr-6.4.3")),
        ..CLASSIC
    },
];

impl Layout<'_> {
    /// A machine that has this install, and asks for gfx1103.
    pub fn machine(&self) -> Sandbox {
        let mut sandbox = if self.is_windows {
            Sandbox::windows("14.44.35207")
        } else {
            Sandbox::new()
        };
        self.install(&mut sandbox);
        sandbox
    }

    pub fn install(&self, sandbox: &mut Sandbox) {
        let Self {
            root,
            clang,
            bitcode,
            libraries,
            ..
        } = self;
        let suffix = if self.is_windows { ".exe" } else { "" };
        for name in ["clang", "clang++"] {
            sandbox.program(&format!("{root}/{clang}/{name}{suffix}"));
        }
        let mut files: Vec<String> = self.marks.iter().map(|mark| (*mark).to_owned()).collect();
        files.extend(["ocml.bc", "ockl.bc"].map(|name| format!("{root}/{bitcode}/{name}")));
        files.push(format!(
            "{root}/{libraries}/cmake/hip-lang/hip-lang-config.cmake"
        ));
        for (package, header, library) in [
            ("hip", "hip_runtime", "amdhip64"),
            ("hipblas", "hipblas", "hipblas"),
            ("rocblas", "rocblas", "rocblas"),
        ] {
            // Nix gives each package a path of its own.
            let root = if package == "hip" {
                (*root).to_owned()
            } else {
                root.replace("a-clr", &format!("b-{package}"))
            };
            let folder = format!("{root}/{}", if self.is_windows { "bin" } else { libraries });
            files.extend([
                format!("{root}/include/{package}/{header}.h"),
                format!("{root}/{libraries}/cmake/{package}/{package}-config.cmake"),
                if self.is_windows {
                    format!("{folder}/{library}.dll")
                } else {
                    format!("{folder}/lib{library}.so")
                },
            ]);
            if package == "rocblas" {
                files.push(format!(
                    "{folder}/rocblas/library/TensileLibrary_lazy_gfx1103.dat"
                ));
            }
        }
        files.iter().for_each(|file| sandbox.write(file, ""));
        self.set_version(sandbox, 4);
        if let Some((name, value)) = self.variable {
            sandbox.set(name, value);
        }
        sandbox.set("GGML_GPU_TARGETS", "gfx1103");
    }

    pub fn set_version(&self, sandbox: &Sandbox, minor: u32) {
        let version =
            format!("HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR={minor}\nHIP_VERSION_PATCH=43484\n");
        sandbox.write(&format!("{}/share/hip/version", self.root), &version);
    }
}
