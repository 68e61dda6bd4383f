//! Packs the libraries that a program carries: ours and the manifest, and none of ROCm's.

use std::fs;
use std::path::{Path, PathBuf};

use ggml_hip_layout::files::{self, file_name};
use ggml_hip_layout::manifest::{self, Manifest};
use ggml_hip_layout::pack::{self, Pack};
use ggml_hip_layout::part::{HIP, Role};
use ggml_hip_layout::{Os, folder, usage};

use crate::cache::Cache;
use crate::env::Env;
use crate::error::{Diagnostic, Result};
use crate::settings::{self, Mode};

pub const VARIABLE: &str = "LLAMA_HIP_EMBED";
/// The file in `OUT_DIR` that ggml-hip-sys includes. It is empty if the program carries nothing.
pub const FILE_NAME: &str = "libraries.pack";

/// For libraries that this build made. Cargo calls each profile that inherits from `release` by that name.
pub fn is_wanted(env: &Env) -> Result<bool> {
    Ok(match settings::mode(env, VARIABLE)? {
        Mode::Auto => env.get("PROFILE").is_some_and(|name| name == "release"),
        mode => mode == Mode::On,
    })
}

/// The packs for a run-time folder's `bin`. `ready` are those that some of its files came in.
///
/// The pack of the others is kept beside `dir`, so that each profile and project need not make it.
pub fn of_staged(dir: &Path, ready: Vec<u8>, cache: &Cache) -> Result<Vec<u8>> {
    let packs = Pack::parse_all(&ready).unwrap_or_default();
    let is_ready = |path: &PathBuf| {
        let mut files = packs.iter().flat_map(|pack| &pack.files);
        files.any(|file| file.name == file_name(path))
    };
    let mut rest = carried_files(dir)?;
    rest.retain(|path| !is_ready(path));

    let id = file_name(dir.parent().unwrap_or(dir));
    let kept = cache.hold(usage::RUN, &id).join(FILE_NAME);
    let _lock = cache.lock(&format!("embed-{id}"), || {})?;
    let pack = match fs::read(&kept) {
        Ok(pack) if is_whole(&pack) => pack,
        _ => make(&rest).and_then(|pack| files::write(&kept, &pack).map(|()| pack))?,
    };
    Ok([ready, pack].concat())
}

/// The pack for a folder that the user named.
pub fn of_named(dir: &Path) -> Result<Vec<u8>> {
    make(&carried_files(dir)?)
}

fn carried_files(dir: &Path) -> Result<Vec<PathBuf>> {
    let manifest: Manifest = folder::read_manifest(dir)?.ok_or_else(|| {
        Diagnostic::new(
            format!("{VARIABLE} is on, but {} has no manifest", dir.display()),
            "set LLAMA_HIP_LIB_DIR to a bundle, or unset one of the two",
        )
    })?;
    let os = Os::of_target(&manifest.build.target);
    let parts = folder::parts(dir, os, Some(&manifest)).into_iter();
    let ours = parts.filter(|part| match part.role {
        Role::Core | Role::Cpu | Role::Gpu { .. } | Role::OnDemand => true,
        // Those of a build without HIP are MinGW's runtime.
        Role::Dependency => !manifest.has_module(HIP),
        Role::Kernels | Role::Later { .. } => false,
    });
    let names = ours.map(|part| part.path);
    let names = names.chain([manifest::FILE_NAME.to_owned()]);
    Ok(names.map(|name| dir.join(name)).collect())
}

/// A fault in it would otherwise show only on the machines of the program's users.
fn make(files: &[PathBuf]) -> Result<Vec<u8>> {
    let pack = pack::make(files, pack::compress_quickly)?;
    is_whole(&pack).then_some(pack).ok_or_else(|| {
        Diagnostic::new(
            "the compressed libraries do not unpack to what they were",
            format!("set {VARIABLE}=off, and report this as a bug"),
        )
    })
}

fn is_whole(pack: &[u8]) -> bool {
    let packs = Pack::parse_all(pack).unwrap_or_default();
    matches!(&packs[..], [pack] if pack.for_each(|_, _| Ok(())).is_ok())
}
