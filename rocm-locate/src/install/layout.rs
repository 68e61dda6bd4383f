//! Finds the parts of an install. Every layout is searched with the same patterns.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Install, InstallKind, Origin, advice, completeness, versions};
use crate::probe::{Probe, file_name};
use crate::{Arch, PackageManager, kernels};

/// Any one of these shows that somebody installed a part of ROCm.
const MARKERS: [&str; 11] = [
    "include/hip/hip_runtime.h",
    "include/hip/hip_version.h",
    "share/hip/version",
    "share/therock",
    ".info/version",
    "bin/.hipVersion",
    "bin/rocblas.dll",
    "lib/cmake/hip",
    "lib/libamdhip64.so*",
    "lib64/libamdhip64.so*",
    "lib/*-linux-gnu/libamdhip64.so*",
];
const GENTOO_SLOTS: &str = "lib/llvm/*";
const LLVM_TREES: [&str; 7] = [
    "lib/llvm",
    "llvm",
    "lib64/rocm/llvm",
    "lib/llvm-*",
    "lib64/llvm*",
    GENTOO_SLOTS,
    "",
];
const BITCODE_IN_TREE: [&str; 3] = [
    "amdgcn/bitcode",
    "lib/clang/*/amdgcn/bitcode",
    "lib/clang/*/lib/amdgcn/bitcode",
];
const BITCODE_IN_ROOT: [&str; 4] = [
    "amdgcn/bitcode",
    "lib/amdgcn/bitcode",
    "lib64/amdgcn/bitcode",
    "lib/*-linux-gnu/amdgcn/bitcode",
];
const CMAKE_PACKAGES: [&str; 9] = [
    "hip",
    "hip-lang",
    "hipblas",
    "hipblas-common",
    "rocblas",
    "hipblaslt",
    "AMDDeviceLibs",
    "amd_comgr",
    "hsa-runtime64",
];
const NIX_PACKAGES: [&str; 6] = [
    "hipblas",
    "hipblas-common",
    "rocblas",
    "rocm-device-libs",
    "rocm-comgr",
    "rocm-runtime",
];

pub(super) fn holds_rocm(probe: &Probe, dir: &Path) -> bool {
    probe.first(dir, &MARKERS).is_some()
}

/// AMD's packages link `/usr/bin/hipcc` into `/opt`, which does not make `/usr` an install.
pub(super) fn has_own_hipcc(probe: &Probe, dir: &Path) -> bool {
    let hipcc = probe
        .program(&dir.join("bin"), "hipcc")
        .and_then(|hipcc| probe.canonical(&hipcc));
    hipcc.is_some_and(|hipcc| hipcc.starts_with(dir))
}

pub(super) fn inspect_tree(probe: &Probe, root: PathBuf, origin: Origin) -> Install {
    let kind = classify(probe, &root);
    let mut prefixes = vec![root.clone()];
    if kind == InstallKind::Nix {
        prefixes.extend(nix_packages(probe, &root));
    }
    let mut install = find_parts(probe, kind, root, prefixes, origin);
    install
        .problems
        .extend(completeness::missing_parts(probe, &install));
    install
}

fn classify(probe: &Probe, root: &Path) -> InstallKind {
    let is = |path: &str| root == probe.path(path);
    let own_kind = || PackageManager::of(probe).map(advice::own_kind);
    let is_core = file_name(root).starts_with("core")
        && root
            .parent()
            .is_some_and(|parent| file_name(parent) == "rocm");
    if root.starts_with(probe.path("/nix/store")) {
        InstallKind::Nix
    } else if is_core {
        InstallKind::TheRockPackages
    } else if probe.has(root, "share/therock") {
        InstallKind::TheRockTarball
    } else if probe.has(root, "conda-meta")
        || probe
            .path_var("CONDA_PREFIX")
            .is_some_and(|prefix| prefix == root)
    {
        InstallKind::Conda
    } else if probe.is_windows() {
        if probe.has(root, "lib/llvm") {
            InstallKind::TheRockTarball
        } else {
            InstallKind::HipSdk
        }
    } else if is("/usr") {
        match own_kind() {
            Some(kind) if kind.is_in_usr() => kind,
            _ if probe.has(root, "lib/*-linux-gnu") => InstallKind::Debian,
            _ => InstallKind::Fedora,
        }
    } else if is("/opt/rocm") && own_kind() == Some(InstallKind::Arch) {
        InstallKind::Arch
    } else {
        InstallKind::Classic
    }
}

/// Nix gives each package a path of its own: those in the shell's search paths, else those in the
/// store that have the root's version.
fn nix_packages(probe: &Probe, root: &Path) -> Vec<PathBuf> {
    let in_shell = ["CMAKE_PREFIX_PATH", "NIXPKGS_CMAKE_PREFIX_PATH"]
        .map(|name| probe.path_list(probe.host.var(name)))
        .concat();
    let root_name = file_name(root);
    let version = root_name.rsplit('-').next().unwrap_or_default();
    let find = |package: &str| {
        let is_package = |path: &&PathBuf| {
            let name = file_name(path);
            let rest = name
                .split_once(&format!("-{package}-"))
                .map(|(_, rest)| rest);
            rest.is_some_and(|rest| !rest.starts_with("common"))
                || name.ends_with(&format!("-{package}"))
        };
        in_shell
            .iter()
            .find(is_package)
            .cloned()
            .or_else(|| probe.first(root.parent()?, &[&format!("*-{package}-{version}")]))
    };
    NIX_PACKAGES.into_iter().filter_map(find).collect()
}

/// `prefixes` are searched in order for each part.
pub(super) fn find_parts(
    probe: &Probe,
    kind: InstallKind,
    root: PathBuf,
    prefixes: Vec<PathBuf>,
    origin: Origin,
) -> Install {
    let (compiler, bitcode_dir) = toolchain(probe, kind, &root, &prefixes);
    let library_dirs: Vec<PathBuf> = prefixes
        .iter()
        .flat_map(|prefix| library_dirs(probe, prefix))
        .collect();
    let own_kernels = || {
        let beside_library = library_dirs
            .iter()
            .filter(|dir| completeness::library(probe, dir, "rocblas").is_some());
        beside_library
            .chain(&library_dirs)
            .find_map(|dir| kernels::rocblas_dir_in(probe, dir))
    };
    let rocblas_kernel_dir = probe
        .path_var("ROCBLAS_TENSILE_LIBPATH")
        .or_else(own_kernels);
    let has_headers = |dir: &PathBuf| {
        probe
            .first(dir, &["hip", "hipblas", "hipblas-common", "rocblas"])
            .is_some()
    };
    let header_prefixes = if kind == InstallKind::Nix {
        &prefixes[..]
    } else {
        std::slice::from_ref(&root)
    };
    let mut install = Install {
        c_compiler: compiler
            .as_ref()
            .and_then(|compiler| probe.program(compiler.parent()?, "clang")),
        cmake_packages: cmake_packages(probe, header_prefixes),
        include_dirs: header_prefixes
            .iter()
            .map(|prefix| prefix.join("include"))
            .filter(has_headers)
            .collect(),
        kernel_targets: rocblas_kernel_dir
            .as_ref()
            .map(|dir| kernels::targets_in(probe, dir))
            .unwrap_or_default(),
        hipblaslt_kernel_dir: library_dirs
            .iter()
            .find_map(|dir| probe.first(dir, &["hipblaslt/library", "hipblaslt/*/library"])),
        kernel_pack_dir: prefixes
            .iter()
            .find_map(|prefix| probe.first(prefix, &[".kpack"])),
        os: probe.host.os,
        rocm_version: None,
        hip_version: None,
        version_file: None,
        problems: Vec::new(),
        kind,
        root,
        origin,
        prefixes,
        compiler,
        bitcode_dir,
        library_dirs,
        rocblas_kernel_dir,
    };
    versions::read(probe, &mut install);
    install
}

/// A machine can have several clangs. The right one is the one that the bitcode was built for.
fn toolchain(
    probe: &Probe,
    kind: InstallKind,
    root: &Path,
    prefixes: &[PathBuf],
) -> (Option<PathBuf>, Option<PathBuf>) {
    let clang_in = |dir: &Path| probe.program(dir, "clang++");
    let is_bitcode = |dir: &PathBuf| probe.has(dir, "ocml.bc") && probe.has(dir, "ockl.bc");
    let bitcode_in = |base: &Path, patterns: &[&str]| {
        patterns
            .iter()
            .flat_map(|pattern| probe.find(base, pattern))
            .find(is_bitcode)
    };
    // Elsewhere these variables are usually left over from another install.
    let from_variable = |name| {
        matches!(kind, InstallKind::Nix | InstallKind::Conda)
            .then(|| probe.path_var(name))
            .flatten()
    };

    let shared_bitcode = prefixes
        .iter()
        .find_map(|prefix| bitcode_in(prefix, &BITCODE_IN_ROOT));
    let shared_bitcode = from_variable("HIP_DEVICE_LIB_PATH")
        .filter(is_bitcode)
        .or(shared_bitcode);
    let mut trees: Vec<_> = LLVM_TREES
        .iter()
        .filter(|pattern| kind == InstallKind::Gentoo || **pattern != GENTOO_SLOTS)
        .flat_map(|pattern| probe.find(root, pattern))
        .collect();
    if kind == InstallKind::Gentoo {
        // All slots share the bitcode, and the one that it was built with has a link to it.
        let link = |slot: &Path| format!("lib/clang/{}/lib*/amdgcn", file_name(slot));
        trees.sort_by_key(|slot| !probe.has(root, &link(slot)));
    }
    let mut pairs: Vec<_> = trees
        .into_iter()
        .map(|tree| {
            (
                clang_in(&tree.join("bin")),
                bitcode_in(&tree, &BITCODE_IN_TREE).or(shared_bitcode.clone()),
            )
        })
        .collect();
    pairs.push((
        from_variable("HIP_CLANG_PATH").and_then(|dir| clang_in(&dir)),
        shared_bitcode,
    ));
    pairs
        .into_iter()
        .min_by_key(|(clang, bitcode)| (bitcode.is_none(), clang.is_none()))
        .unwrap_or_default()
}

/// `lib`, `lib64` and Debian's `lib/<triplet>`, the host's own triplet first.
fn lib_dirs(probe: &Probe, prefix: &Path) -> Vec<PathBuf> {
    let own = if probe.host.arch == Arch::Aarch64 {
        "lib/aarch64-linux-gnu"
    } else {
        "lib/x86_64-linux-gnu"
    };
    let mut dirs: Vec<PathBuf> = Vec::new();
    for dir in [own, "lib/*-linux-gnu", "lib", "lib64"]
        .iter()
        .flat_map(|pattern| probe.find(prefix, pattern))
    {
        if dirs
            .iter()
            .all(|known| probe.canonical(known) != probe.canonical(&dir))
        {
            dirs.push(dir);
        }
    }
    dirs
}

fn library_dirs(probe: &Probe, prefix: &Path) -> Vec<PathBuf> {
    if probe.is_windows() {
        return probe.find(prefix, "bin");
    }
    let is_rocm = |name: &String| {
        [
            "libamdhip64",
            "librocblas",
            "libhipblas",
            "libhsa-runtime",
            "libamd_comgr",
            "rocblas",
        ]
        .iter()
        .any(|start| name.starts_with(start))
    };
    let mut dirs = lib_dirs(probe, prefix);
    dirs.retain(|dir| probe.names(dir).iter().any(is_rocm));
    // TheRock's libraries bring their own system libraries and LLVM.
    if let Some(system_libraries) = probe.first(prefix, &["lib/rocm_sysdeps/lib"]) {
        dirs.push(system_libraries);
        dirs.extend(probe.find(prefix, "lib/llvm/lib"));
    }
    dirs
}

fn cmake_packages(probe: &Probe, prefixes: &[PathBuf]) -> BTreeMap<&'static str, PathBuf> {
    let bases = prefixes.iter().flat_map(|prefix| {
        [
            lib_dirs(probe, prefix),
            probe.find(prefix, "share"),
            probe.find(prefix, "lib/llvm/lib"),
        ]
        .concat()
    });
    let dirs: Vec<PathBuf> = bases.flat_map(|base| probe.find(&base, "cmake")).collect();
    let find = |name: &'static str| {
        let configs = [
            format!("{name}/{name}-config.cmake"),
            format!("{name}/{name}Config.cmake"),
        ];
        let config = dirs
            .iter()
            .find_map(|dir| probe.first(dir, &[&configs[0], &configs[1]]))?;
        Some((name, config.parent()?.to_owned()))
    };
    CMAKE_PACKAGES.into_iter().filter_map(find).collect()
}
