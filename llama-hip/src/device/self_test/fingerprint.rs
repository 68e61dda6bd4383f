//! Everything on which a verdict depends, as one short name. It has to be quick, so a file counts
//! by its path, size and date.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use ggml_hip_layout::files::{self, hex};
use ggml_hip_layout::imports::system32;
use ggml_hip_layout::part::VULKAN;
use ggml_hip_sys::Runtime;
use sha2::{Digest, Sha256};

use super::subject::Subject;

/// How the variables start that ggml, ROCm, CUDA, the Vulkan loader and Mesa read.
const VARIABLES: [&str; 19] = [
    "ACO_",
    "AMD_",
    "AMDGPU_",
    "CUDA_",
    "DRI_PRIME",
    "GALLIUM_",
    "GGML_",
    "GPU_",
    "HIP_",
    "HIPBLAS",
    "HSA_",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "LLAMA_HIP_RUNTIME",
    "MESA_",
    "RADV_",
    "ROC",
    "TENSILE_",
    "VK_",
];
const KERNEL_VERSIONS: [&str; 4] = [
    "/proc/sys/kernel/osrelease",
    "/sys/module/amdgpu/srcversion",
    "/sys/module/amdgpu/version",
    "/sys/module/nvidia/version",
];

/// `programs` are the helper and the libraries that it is to open, and `added` its further variables.
pub(super) fn of(
    runtime: &Runtime,
    subject: Subject<'_>,
    programs: &[PathBuf],
    added: &[(&str, &str)],
) -> String {
    let card = subject.device.map(|device| {
        (
            device.index_in_backend,
            &device.description,
            &device.pci_address,
            device.memory_total,
        )
    });
    let variables: BTreeMap<_, _> = env::vars_os()
        .chain(
            added
                .iter()
                .map(|&(name, value)| (name.into(), value.into())),
        )
        .filter(|(name, _)| {
            let name = name.to_string_lossy().to_ascii_uppercase();
            // It only says what a crash prints, and the helper always has it.
            name != "GGML_NO_BACKTRACE" && VARIABLES.iter().any(|start| name.starts_with(start))
        })
        .collect();
    let drivers = driver_files(subject.module == VULKAN);
    let stamps: Vec<_> = (programs.iter().chain(&drivers))
        .map(|path| stamp(path))
        .collect();
    let kernel = KERNEL_VERSIONS.map(|file| fs::read_to_string(file).ok());
    let facts = (
        runtime.manifest().id(),
        card,
        subject.surroundings,
        variables,
        stamps,
        kernel,
    );
    hex(&Sha256::digest(format!("{facts:?}"))[..16])
}

fn stamp(path: &Path) -> String {
    let metadata = path.metadata().ok();
    let content = metadata.map(|metadata| (metadata.len(), metadata.modified().ok()));
    // On NixOS only the link's target changes.
    format!("{:?} {content:?}", path.canonicalize().ok())
}

/// Files that an update of the display driver replaces.
fn driver_files(is_vulkan: bool) -> Vec<PathBuf> {
    if let Some(system) = system32() {
        return ["atiadlxx.dll", "nvapi64.dll", "vulkan-1.dll"]
            .map(|name| system.join(name))
            .into();
    }
    let mut found = vec![PathBuf::from("/usr/lib/wsl/drivers")];
    if is_vulkan {
        // The loader's manifests, in the places where it looks.
        let listed =
            |name| env::split_paths(&env::var_os(name).unwrap_or_default()).collect::<Vec<_>>();
        found.extend(
            ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES"]
                .into_iter()
                .flat_map(listed),
        );
        let bases = ["XDG_CONFIG_DIRS", "XDG_DATA_DIRS"]
            .into_iter()
            .flat_map(listed);
        let usual = [
            "/etc/xdg",
            "/etc",
            "/usr/local/share",
            "/usr/share",
            "/run/opengl-driver/share",
        ];
        let bases = bases
            .chain(usual.map(PathBuf::from))
            .chain(env::home_dir().map(|home| home.join(".local/share")));
        found.extend(bases.flat_map(|base| files::list(&base.join("vulkan/icd.d"))));
    }
    found.retain(|path| path.is_absolute());
    found.sort();
    found.dedup();
    found
}
