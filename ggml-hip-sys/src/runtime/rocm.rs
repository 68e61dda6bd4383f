//! Questions about the copy of ROCm that is really in the process.

use std::ffi::{CStr, c_int};
use std::path::{Path, PathBuf};

use ggml_hip_layout::manifest::{Blas, BlasKind};
use ggml_hip_layout::os::stem_of;
use rocm_locate::{Gfx, kernels};

use super::hip::HipRuntime;
use super::loaded::Runtime;
use super::system;

const NAME_PREFIXES: [&str; 7] = [
    "amdhip",
    "amd_comgr",
    "hip",
    "hsa",
    "roc",
    "origami",
    "tensile",
];

/// A ROCm library that is loaded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RocmLibrary {
    path: PathBuf,
    version: Option<String>,
}

impl RocmLibrary {
    /// The file that it was loaded from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The library's own version, which is not ROCm's: from the file's name on Linux, and from its
    /// version resource on Windows.
    pub fn version(&self) -> Option<&str> {
        self.version.as_deref()
    }
}

/// `hipDeviceProp_tR0600`, whose layout the function's suffix fixes.
#[repr(C, align(8))]
struct DeviceProperties {
    before: [u8; 1160],
    gcn_arch_name: [u8; 256],
    after: [u8; 56],
}

/// These answer for the libraries that [`Runtime::load_gpu_modules`] has loaded.
impl Runtime {
    /// Every ROCm library in the process, in the order of loading.
    pub fn rocm_libraries(&self) -> Vec<RocmLibrary> {
        let is_rocm = |stem: String| {
            NAME_PREFIXES.iter().any(|prefix| stem.starts_with(prefix)) && stem != "rocksdb"
        };
        let paths = system::loaded_libraries()
            .into_iter()
            .filter(|path| stem_of(path).is_some_and(is_rocm));
        paths
            .map(|path| RocmLibrary {
                version: system::version(&path),
                path,
            })
            .collect()
    }

    /// The targets that the loaded rocBLAS has kernels for. On any other GPU it aborts the process
    /// at the first large matrix product. `None` if the HIP module does not use it.
    pub fn blas_kernel_targets(&self) -> Option<Vec<Gfx>> {
        let dir = self.blas_kernel_dir()?;
        Some(dir.map(|dir| kernels::targets(&dir)).unwrap_or_default())
    }

    /// The folder of those kernels, if rocBLAS cannot open it. Internal to the llama-hip family.
    #[doc(hidden)]
    pub fn unreadable_blas_kernels(&self) -> Option<PathBuf> {
        self.blas_kernel_dir()?
            .filter(|dir| !system::has_narrow_name(dir))
    }

    /// `None` without rocBLAS, and `Some(None)` if it has no kernels.
    fn blas_kernel_dir(&self) -> Option<Option<PathBuf>> {
        // Another part of the program may have loaded rocBLAS for itself.
        let is_builtin = self.manifest().blas().map(Blas::kind) == Some(BlasKind::Builtin);
        let library = loaded("rocblas").filter(|_| !is_builtin)?;
        let named = std::env::var_os("ROCBLAS_TENSILE_LIBPATH").map(PathBuf::from);
        Some(named.or_else(|| kernels::rocblas_dir(library.parent()?)))
    }

    /// The target that the HIP runtime reports for one of its devices, with any override applied.
    /// `index` counts HIP's devices, as ggml's `ROCm0` and `ROCm1` do.
    pub fn hip_device_target(&self, index: usize) -> Option<Gfx> {
        let mut properties = DeviceProperties {
            before: [0; _],
            gcn_arch_name: [0; _],
            after: [0; _],
        };
        // SAFETY: the library is already loaded and initialised. HIP's functions may be called on
        // any thread, and this one has this type from HIP 6.0 on, and refuses a wrong index.
        let status = unsafe {
            let hip = system::open_dependency(&loaded("amdhip64")?).ok()?;
            let get = hip.get::<unsafe extern "C" fn(*mut DeviceProperties, c_int) -> c_int>(
                "hipGetDevicePropertiesR0600",
            );
            get.ok()?(&mut properties, index.try_into().ok()?)
        };
        let name = CStr::from_bytes_until_nul(&properties.gcn_arch_name)
            .ok()?
            .to_str()
            .ok()?;
        name.parse().ok().filter(|_| status == 0)
    }

    /// What to try if the HIP module loaded but misses a GPU that is there: on Windows, the other
    /// of the two HIP runtimes.
    pub fn other_hip_runtime_advice(&self) -> Option<String> {
        let path = loaded("amdhip64").filter(|_| cfg!(windows))?;
        let (other, whose) = match HipRuntime::chosen().ok()? {
            HipRuntime::Bundled => ("driver", "the display driver's"),
            HipRuntime::Driver => ("bundled", "the program's own"),
        };
        Some(format!(
            "set LLAMA_HIP_RUNTIME={other} to use {whose} HIP runtime in place of {}",
            path.display()
        ))
    }
}

/// The path of the loaded library whose name is `name` and perhaps a version, such as `amdhip64_7`.
fn loaded(name: &str) -> Option<PathBuf> {
    let matches = |stem: String| stem.split('_').next() == Some(name);
    system::loaded_libraries()
        .into_iter()
        .find(|path| stem_of(path).is_some_and(matches))
}
