//! Assembles the run-time folder from finished libraries.
//!
//! ```text
//! <id>/bin/        our libraries and the manifest; on Windows also ROCm's DLLs and kernel folders
//! <id>/.kpack/     ROCm's kernel packs, on Windows
//! <id>/licenses/
//! ```
//!
//! The id covers every library, so a changed SDK gives a new folder, and programs that run from
//! the old one keep their files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use ggml_hip_layout::error::{cannot_read, cannot_write};
use ggml_hip_layout::files::{self, Entry, file_name, hex};
use ggml_hip_layout::imports::{self, Walk};
use ggml_hip_layout::manifest::{self, Build, Hip, Manifest};
use ggml_hip_layout::part::{self, BIN, HIP, Part, Role, VULKAN};
use ggml_hip_layout::record::Record;
use ggml_hip_layout::{Diagnostic, Os, folder, kernels, os, usage};
use sha2::{Digest, Sha256};

/// The crate that carries these headers has no licence file for them.
const VULKAN_NOTICE: &str = "The Vulkan module is compiled with headers whose copyright is with The Khronos Group Inc.:
Vulkan-Headers, under the Apache License 2.0 (see llama-hip/LICENSE-APACHE), and SPIRV-Headers, under the MIT licence.
";

pub struct Inputs<'a> {
    /// The parent of all run-time folders.
    pub folders: &'a Path,
    /// The files that were built, each with its role.
    pub products: Vec<(PathBuf, Role)>,
    /// The llama.cpp tree.
    pub source: &'a Path,
    pub build: Build,
}

#[derive(Debug)]
pub struct Staged {
    /// The folder of the libraries.
    pub dir: PathBuf,
    pub record: String,
    pub watched: Vec<PathBuf>,
}

impl Staged {
    fn new(record: Record, watched: Vec<PathBuf>) -> Result<Self, Diagnostic> {
        let encoded = record
            .encode()
            .map_err(|error| cannot_write(&record.dir)(error.into()))?;
        Ok(Self {
            dir: record.dir,
            record: encoded,
            watched,
        })
    }

    /// Tells Cargo to embed the record, and to come back when the folder or the SDK changes.
    pub fn emit(&self) {
        println!("cargo::rustc-env=LLAMA_HIP_BUILD_RECORD={}", self.record);
        for path in &self.watched {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }
}

/// Makes the run-time folder, or mends it.
pub fn run(inputs: &Inputs<'_>) -> Result<Staged, Diagnostic> {
    let mut build = inputs.build.clone();
    let in_bin = |from: &Path| Entry {
        to: Path::new(BIN).join(file_name(from)),
        from: from.into(),
    };
    let (mut entries, mut parts) = (Vec::new(), Vec::new());
    for (file, role) in &inputs.products {
        let entry = in_bin(file);
        parts.push(Part::at(&entry.to, role.clone()));
        entries.push(entry);
    }

    let mut watched = Vec::new();
    // Linux has a place for libraries, and ROCm's stay there. Windows' DLLs go with the program.
    if let (Os::Windows, Hip::Built { targets, rocm, .. }) =
        (Os::of_target(&build.target), &mut build.hip)
    {
        watched = std::mem::replace(&mut rocm.library_dirs, vec![".".into()]);
        let ours = entries.iter().filter_map(|entry| entry.from.parent());
        let mut dirs: Vec<_> = ours.map(Path::to_owned).chain(watched.clone()).collect();
        dirs.dedup();
        let module = inputs
            .products
            .iter()
            .filter(|(_, role)| *role == Role::gpu(HIP));
        let closure = Walk::new(&dirs)
            .from(&Vec::from_iter(module.map(|(file, _)| file.clone())))?
            .complete(imports::system32().as_deref())?;
        for library in closure
            .libraries
            .iter()
            .map(|library| in_bin(&library.path))
        {
            if !entries.contains(&library) {
                entries.push(library);
            }
        }
        let kernels: Vec<_> = entries
            .iter()
            .flat_map(|library| kernels::files_for(library, targets))
            .collect();
        entries.extend(kernels);
        watched.retain(|dir| dir.is_dir());
    }

    part::list_the_rest(&mut parts, &entries);
    let manifest = Manifest::new(identify(&build, &parts, &entries)?, build, parts);
    let root = inputs.folders.join(manifest.id());
    let root = std::path::absolute(&root).map_err(cannot_write(&root))?;
    let dir = root.join(BIN);

    let _held = usage::hold(&root);
    let _lock = lock(&root).map_err(cannot_write(&root))?;
    for entry in &entries {
        files::link(&entry.from, &root.join(&entry.to))?;
    }
    write_licenses(inputs.source, &root.join("licenses"))?;
    if manifest.has_module(VULKAN) {
        files::write(
            &root.join("licenses/vulkan/NOTICE"),
            VULKAN_NOTICE.as_bytes(),
        )?;
    }
    let origins =
        (inputs.products.iter()).filter_map(|(file, _)| Some(file_name(file.parent()?) + "\n"));
    let origins = String::from_iter(BTreeSet::from_iter(origins));
    files::write(&root.join(usage::MADE_FROM), origins.as_bytes())?;
    folder::write_manifest(&dir, &manifest)?;

    watched.extend(entries.iter().map(|entry| root.join(&entry.to)));
    watched.push(dir.join(manifest::FILE_NAME));
    Staged::new(
        Record {
            dir,
            manifest: Some(manifest),
        },
        watched,
    )
}

/// Records the libraries that `LLAMA_HIP_LIB_DIR` names.
pub fn named(dir: &Path, target: &str) -> Result<Staged, Diagnostic> {
    let os = Os::of_target(target);
    let dir = folder::named(dir.as_os_str(), os)?;
    let manifest = folder::read_manifest(&dir)?;
    let watched = dir.join(if manifest.is_some() {
        manifest::FILE_NAME.into()
    } else {
        os.file_name(os::SHIM)
    });
    Staged::new(Record { dir, manifest }, vec![watched])
}

fn identify(build: &Build, parts: &[Part], entries: &[Entry]) -> Result<String, Diagnostic> {
    let mut hash = Sha256::new();
    hash.update(serde_json::to_vec(&(build, parts)).unwrap_or_default());
    for Entry { from, .. } in entries {
        let metadata = fs::metadata(from).map_err(cannot_read(from))?;
        let modified = metadata
            .modified()
            .ok()
            .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        hash.update(from.as_os_str().as_encoded_bytes());
        hash.update(metadata.len().to_le_bytes());
        hash.update(modified.unwrap_or_default().as_nanos().to_le_bytes());
    }
    Ok(hex(&hash.finalize()[..8]))
}

fn lock(root: &Path) -> std::io::Result<File> {
    fs::create_dir_all(root)?;
    let file = File::create(root.join(".lock"))?;
    file.lock()?;
    Ok(file)
}

/// Keeps the licences of what is compiled into our libraries, for bundles made after the sources
/// are gone.
fn write_licenses(source: &Path, dir: &Path) -> Result<(), Diagnostic> {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let texts = [
        (source.join("LICENSE"), "llama.cpp/LICENSE"),
        (package.join("LICENSE-MIT"), "llama-hip/LICENSE-MIT"),
        (package.join("LICENSE-APACHE"), "llama-hip/LICENSE-APACHE"),
    ];
    for (from, to) in texts {
        if let Ok(text) = fs::read(from) {
            files::write(&dir.join(to), &text)?;
        }
    }
    // This library has no licence file in the tree: its notice opens its header.
    if let Ok(header) = fs::read_to_string(source.join("vendor/nlohmann/json_fwd.hpp")) {
        let notice: String = header
            .split_inclusive('\n')
            .take_while(|line| line.starts_with("//"))
            .collect();
        files::write(&dir.join("nlohmann-json/NOTICE"), notice.as_bytes())?;
    }
    Ok(())
}
