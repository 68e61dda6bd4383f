//! Windows installs made of files that hold nothing but an import table, so that any system can test them.

use std::fs;
use std::path::{Path, PathBuf};

use ggml_hip_build::assemble::{self, Inputs, Staged};
use ggml_hip_layout::manifest::{Blas, BlasKind, Build, Cpu, Hip, Rocm};
use ggml_hip_layout::part::Role;
use ggml_hip_layout::{Diagnostic, Os, files};
use tempfile::TempDir;

pub fn temp_dir() -> TempDir {
    tempfile::Builder::new()
        .prefix("llama 模型 ")
        .tempdir()
        .unwrap()
}

pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
    let path = path.as_ref();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // The old file may be a hard link to one that must not change.
    fs::remove_file(path).ok();
    fs::write(path, contents).unwrap();
}

/// The files below `dir` as sorted paths with `/`, without the cache's own files and the licences.
pub fn listing(dir: &Path) -> Vec<String> {
    let paths = files::tree(dir, Path::new(""))
        .into_iter()
        .map(|file| file.to.to_string_lossy().replace('\\', "/"));
    let is_own = |path: &str| [".lock", ggml_hip_layout::usage::MADE_FROM].contains(&path);
    sorted(paths.filter(|path| !is_own(path) && !path.starts_with("licenses/")))
}

pub fn sorted(names: impl IntoIterator<Item: Into<String>>) -> Vec<String> {
    let mut names: Vec<_> = names.into_iter().map(Into::into).collect();
    names.sort();
    names
}

/// A PE file with one section, which holds the two import tables and their names.
pub fn pe(imports: &[&str], delayed: &[&str]) -> Vec<u8> {
    const SECTION: usize = 0x200;
    const ADDRESS: usize = 0x1000;
    let delay_table = (imports.len() + 1) * 20;
    let mut section = vec![0; delay_table + (delayed.len() + 1) * 32];
    let put = |bytes: &mut [u8], at: usize, value: usize| {
        bytes[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes())
    };

    let name_fields = (0..imports.len()).map(|index| index * 20 + 12);
    let name_fields =
        name_fields.chain((0..delayed.len()).map(|index| delay_table + index * 32 + 4));
    for (field, name) in name_fields.zip(imports.iter().chain(delayed)) {
        let address = ADDRESS + section.len();
        put(&mut section, field, address);
        section.extend(name.bytes().chain([0]));
    }

    let mut file = vec![0; SECTION];
    let (optional, directories, table) = (0x58, 0x58 + 112, 0x58 + 240);
    for (at, value) in [
        (0, 0x5a4d),       // "MZ"
        (0x3c, 0x40),      // where the next signature is
        (0x40, 0x4550),    // "PE"
        (0x44, 0x1_8664),  // one section, x86-64
        (0x54, 240),       // the optional header's size
        (optional, 0x20b), // 64 bits
        (directories - 4, 16),
        (directories + 8, ADDRESS),
        (directories + 13 * 8, ADDRESS + delay_table),
        (table + 8, section.len()),
        (table + 12, ADDRESS),
        (table + 16, section.len()),
        (table + 20, SECTION),
    ] {
        put(&mut file, at, value);
    }
    [file, section].concat()
}

pub fn build(target: &str, gpu: &str, root: &Path, library_dirs: Vec<PathBuf>) -> Build {
    let rocm = Rocm {
        root: root.into(),
        version: Some("7.2.0".into()),
        library_dirs,
    };
    Build {
        llama_cpp: ggml_hip_layout::pin::VERSION.into(),
        target: target.into(),
        cpu: Cpu::Portable,
        hip: Hip::Built {
            blas: Some(Blas::new(BlasKind::Rocblas, "GGML_HIP_BLAS=rocblas".into())),
            targets: vec![gpu.parse().unwrap()],
            rocm,
        },
        flags: vec!["-DGGML_CUDA_NO_PEER_COPY=ON".into()],
        compilers: vec!["clang 21".into()],
    }
}

/// The kernel files of one layout of ROCm, from its folder of libraries, for gfx1103 and others.
pub struct Kernels {
    pub kept: &'static [&'static str],
    pub pruned: &'static [&'static str],
}

impl Kernels {
    pub const FLAT: Self = Self {
        kept: &[
            "rocblas/library/TensileLibrary_lazy_gfx1103.dat",
            "rocblas/library/Kernels.so-000-gfx1103.hsaco",
            "rocblas/library/TensileLibrary_Type_HH_fallback_gfx1103.hsaco",
            "rocblas/library/TensileLibrary_Type_HH_fallback.dat",
            "hipblaslt/library/TensileLibrary_lazy_gfx1103.dat",
        ],
        pruned: &[
            "rocblas/library/TensileLibrary_lazy_gfx1100.dat",
            "rocblas/library/Kernels.so-000-gfx90a-xnack+.hsaco",
            "rocblas/library/TensileLibrary_Type_HH_fallback_gfx1100.hsaco",
            "hipblaslt/library/extop_gfx1201.co",
        ],
    };
    pub const MULTI_ARCH: Self = Self {
        kept: &[
            "rocblas/library/gfx1103/TensileLibrary_lazy_gfx1103.dat",
            "rocblas/library/gfx1103/TensileLibrary_Type_HH_fallback.dat",
            "hipblaslt/library/gfx1103/TensileLibrary_lazy_gfx1103.dat.zlib",
            "../.kpack/blas_lib_gfx1103.kpack",
        ],
        pruned: &[
            "rocblas/library/gfx1151/TensileLibrary_lazy_gfx1151.dat",
            "rocblas/library/gfx1151/TensileLibrary_Type_HH_fallback.dat",
            "../.kpack/blas_lib_gfx1151.kpack",
            "../.kpack/fft_lib_gfx1103.kpack",
        ],
    };

    pub fn write(&self, library_dir: &Path) {
        for name in self.kept.iter().chain(self.pruned) {
            write(library_dir.join(name), name);
        }
    }

    /// Where the kept files belong, if the libraries are in `folder`.
    pub fn placed(&self, folder: &str) -> impl Iterator<Item = String> {
        self.kept.iter().map(move |name| {
            name.strip_prefix("../")
                .map_or(format!("{folder}/{name}"), String::from)
        })
    }
}

/// Finished Windows libraries, and the ROCm that they were built against.
pub struct WindowsBuild {
    pub temp: TempDir,
    pub sdk: PathBuf,
    pub build: Build,
}

impl WindowsBuild {
    /// What staging must find, apart from the kernels.
    pub const STAGED: [&str; 15] = [
        "bin/amd_comgr0702.dll",
        "bin/amd_comgr_3.dll",
        "bin/amdhip64_7.dll",
        "bin/ggml-base.dll",
        "bin/ggml-cpu.dll",
        "bin/ggml-hip.dll",
        "bin/ggml.dll",
        "bin/hipblas.dll",
        "bin/libhipblaslt.dll",
        "bin/llama-hip-shim.dll",
        "bin/llama-hip.json",
        "bin/llama.dll",
        "bin/origami.dll",
        "bin/rocblas.dll",
        "bin/rocsolver.dll",
    ];

    pub fn new(kernels: &Kernels) -> Self {
        let temp = temp_dir();
        let root = temp.path().join("Program Files/AMD/ROCm/7.2");
        let sdk = root.join("bin");
        for stem in ["ggml-base", "ggml", "ggml-cpu", "llama", "llama-hip-shim"] {
            let imports = [
                "ggml-base.dll",
                "KERNEL32.dll",
                "VCRUNTIME140.dll",
                "api-ms-win-crt-heap-l1-1-0.dll",
            ];
            write(
                temp.path().join(format!("core/{stem}.dll")),
                pe(&imports, &[]),
            );
        }
        write(temp.path().join("core/SHA256SUMS"), "");
        write(temp.path().join("source/LICENSE"), "llama.cpp's licence");
        write(
            temp.path().join("hip/ggml-hip.dll"),
            pe(&["ggml-base.dll", "HIPBLAS.dll", "amdhip64_7.dll"], &[]),
        );

        write(
            sdk.join("hipblas.dll"),
            pe(&["rocblas.dll"], &["rocsolver.dll"]),
        );
        write(
            sdk.join("rocblas.dll"),
            pe(&["amdhip64_7.dll", "libhipblaslt.dll"], &[]),
        );
        write(sdk.join("rocsolver.dll"), pe(&["rocblas.dll"], &[]));
        write(sdk.join("libhipblaslt.dll"), pe(&["origami.dll"], &[]));
        for leaf in [
            "amdhip64_7",
            "amd_comgr_3",
            "amd_comgr0702",
            "origami",
            "rocfft",
            "hiprtc0702",
        ] {
            write(sdk.join(format!("{leaf}.dll")), pe(&["KERNEL32.dll"], &[]));
        }
        write(
            root.join("share/doc/rocblas/LICENSE.md"),
            "rocBLAS's licence",
        );
        kernels.write(&sdk);

        let build = build(
            "x86_64-pc-windows-msvc",
            "gfx1103",
            &root,
            vec![sdk.clone()],
        );
        Self { temp, sdk, build }
    }

    pub fn stage(&self) -> Result<Staged, Diagnostic> {
        stage_in(self.temp.path(), &self.build)
    }
}

/// Stages the libraries in `core` and `hip` of `dir`, and all in its `on-demand`, into its `run`.
pub fn stage_in(dir: &Path, build: &Build) -> Result<Staged, Diagnostic> {
    let libraries = ["core", "hip"]
        .into_iter()
        .flat_map(|name| files::list(&dir.join(name)));
    let libraries = libraries.filter_map(|file| {
        let role = Role::of_library(&files::file_name(&file), Os::of_target(&build.target))?;
        Some((file, role))
    });
    let on_demand = files::list(&dir.join("on-demand")).into_iter();
    assemble::run(&Inputs {
        folders: &dir.join("run"),
        products: libraries
            .chain(on_demand.map(|file| (file, Role::OnDemand)))
            .collect(),
        source: &dir.join("source"),
        build: build.clone(),
    })
}

/// Changes the JSON of the manifest in `dir`.
pub fn edit_manifest(dir: &Path, edit: impl FnOnce(&mut serde_json::Value)) {
    let path = dir.join("llama-hip.json");
    let mut json = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    edit(&mut json);
    write(path, json.to_string());
}
