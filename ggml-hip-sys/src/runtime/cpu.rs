//! Chooses the CPU back end that suits this processor.

use std::ffi::c_int;
use std::path::{Path, PathBuf};

use ggml_hip_layout::manifest::{Cpu, Manifest};
use ggml_hip_layout::part::Role;
use ggml_hip_layout::{Os, folder};

use super::error::{LoadError, LoadErrorKind};
use super::library;
use crate::raw::Shim;

const PORTABLE: &str =
    "rebuild on this machine, or with GGML_CPU=portable for a program that runs on any processor";

/// Runs before anything is loaded, since even a library's initialisers may use the newer instructions.
pub(super) fn check(cpu: &Cpu) -> Result<(), LoadError> {
    let Cpu::Native { features } = cpu else {
        return Ok(());
    };
    let lacking: Vec<_> = features
        .iter()
        .map(String::as_str)
        .filter(|name| detected(name) == Some(false))
        .collect();
    if lacking.is_empty() {
        return Ok(());
    }
    let cause = format!(
        "llama.cpp was built for a newer processor: this one lacks {}",
        lacking.join(", ")
    );
    Err(LoadError::new(
        LoadErrorKind::UnsupportedCpu,
        cause,
        PORTABLE,
    ))
}

/// `None` for a feature that Rust cannot test. The module's own score still covers it.
fn detected(feature: &str) -> Option<bool> {
    #[allow(unused_macros)]
    macro_rules! test {
        ($is_detected:ident: $($name:tt)*) => {
            match feature {
                $($name => return Some(std::arch::$is_detected!($name)),)*
                _ => {}
            }
        };
    }
    #[cfg(target_arch = "x86_64")]
    test!(is_x86_feature_detected: "sse4.2" "avx" "avx2" "bmi2" "fma" "f16c" "avxvnni" "avx512f" "avx512cd" "avx512vl"
        "avx512dq" "avx512bw" "avx512vbmi" "avx512vnni" "avx512bf16");
    #[cfg(target_arch = "aarch64")]
    test!(is_aarch64_feature_detected: "lse" "crc" "rdm" "rcpc" "dotprod" "fp16" "fhm" "bf16" "i8mm" "sve" "sve2");
    None
}

/// Registers the module that scores highest, and returns its file.
///
/// # Safety
/// `dir` must hold modules built for `shim`'s ggml, and no other call into llama.cpp may be running.
pub(super) unsafe fn load_best(
    shim: &Shim,
    dir: &Path,
    manifest: Option<&Manifest>,
) -> Result<PathBuf, LoadError> {
    let parts = folder::parts(dir, Os::HOST, manifest).into_iter();
    let modules: Vec<_> = parts
        .filter(|part| part.role == Role::Cpu)
        .map(|part| dir.join(part.path))
        .collect();
    if modules.is_empty() {
        let cause = format!("{} holds no CPU back end", dir.display());
        return Err(LoadError::new(
            LoadErrorKind::NotFound,
            cause,
            "rebuild the program, or copy its bundle whole",
        ));
    }

    let mut best = None;
    for path in &modules {
        // SAFETY: upstream compiles the score for the baseline processor, with this type. A module
        // without one claims to run anywhere.
        let (score, module) = unsafe {
            let module = library::open(path, &library::plan(path, &[dir.into()])?)?;
            let score = module
                .get::<extern "C" fn() -> c_int>("ggml_backend_score")
                .map_or(1, |score| score());
            (score, module)
        };
        if score > best.as_ref().map_or(0, |(score, _, _)| *score) {
            best = Some((score, path, module));
        }
    }
    let (_, path, _module) = best.ok_or_else(|| {
        let cause = format!(
            "every CPU back end in {} was built for a newer processor",
            dir.display()
        );
        LoadError::new(LoadErrorKind::UnsupportedCpu, cause, PORTABLE)
    })?;
    // SAFETY: passed on to the caller.
    unsafe { library::register(shim, path) }?;
    Ok(path.clone())
}
