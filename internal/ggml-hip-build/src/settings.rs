//! The variables that choose what is built. docs/reference/building.md describes each.

use std::collections::BTreeMap;

use crate::env::Env;
use crate::error::{Diagnostic, Result};

/// CMake definitions, by name.
pub type Options = BTreeMap<String, String>;

/// Whether something is done, such as building a GPU module.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Auto,
    On,
    Off,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CpuMode {
    Native,
    Portable,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BlasMode {
    Auto,
    Rocblas,
    Builtin,
}

#[derive(Debug)]
pub struct Settings {
    pub hip: Mode,
    pub vulkan: Mode,
    pub blas: BlasMode,
    /// `None` leaves it to the build.
    pub cpu: Option<CpuMode>,
    pub prebuilt: Mode,
    pub cmake: Options,
}

impl Settings {
    pub fn read(env: &Env) -> Result<Self> {
        let word = |name| env.setting(name).map(|value| value.to_ascii_lowercase());
        let (hip, vulkan) = (mode(env, "GGML_HIP")?, mode(env, "GGML_VULKAN")?);
        let blas = match word("GGML_HIP_BLAS").as_deref() {
            None | Some("auto") => BlasMode::Auto,
            Some("rocblas" | "hipblas") => BlasMode::Rocblas,
            Some("builtin" | "built-in" | "built_in") => BlasMode::Builtin,
            Some(other) => return Err(unknown("GGML_HIP_BLAS", other, "auto, rocblas or builtin")),
        };
        let cpu = match word("GGML_CPU").as_deref() {
            None => None,
            Some("native") => Some(CpuMode::Native),
            Some("portable") => Some(CpuMode::Portable),
            Some(other) => return Err(unknown("GGML_CPU", other, "native or portable")),
        };
        let cmake = definitions(&env.setting("GGML_CMAKE_ARGS").unwrap_or_default())?;
        Ok(Self {
            hip,
            vulkan,
            blas,
            cpu,
            prebuilt: mode(env, "GGML_PREBUILT")?,
            cmake,
        })
    }
}

pub fn mode(env: &Env, name: &str) -> Result<Mode> {
    let word = env.setting(name).map(|value| value.to_ascii_lowercase());
    match word.as_deref() {
        None | Some("auto") => Ok(Mode::Auto),
        Some("on" | "1" | "true" | "yes") => Ok(Mode::On),
        Some("off" | "0" | "false" | "no") => Ok(Mode::Off),
        Some(other) => Err(unknown(name, other, "auto, on or off")),
    }
}

fn unknown(name: &str, value: &str, choices: &str) -> Diagnostic {
    Diagnostic::new(
        format!("{name}={value} is not a known value"),
        format!("set {name} to {choices}"),
    )
}

/// Parses `-DNAME=VALUE` arguments, in each of the spellings that CMake takes.
pub fn definitions(text: &str) -> Result<Options> {
    let malformed = |what: &str| {
        Diagnostic::new(
            format!("GGML_CMAKE_ARGS holds {what}"),
            "write it as -DNAME=VALUE -DOTHER=VALUE, with quotes around a value that has spaces",
        )
    };
    // Python's build tools separate the same arguments with semicolons.
    let words = split(&text.replace(";-D", " -D").replace(",-D", " -D"));
    let mut words = words
        .ok_or_else(|| malformed("a quote that is never closed"))?
        .into_iter();
    let mut options = Options::new();
    while let Some(mut word) = words.next() {
        if word == "-D" {
            word += &words.next().unwrap_or_default();
        }
        let (name, value) = (word
            .strip_prefix("-D")
            .and_then(|rest| rest.split_once('=')))
        .filter(|(name, _)| name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_'))
        .ok_or_else(|| malformed(&format!("`{word}`, which is not a CMake definition")))?;
        let name = name.split_once(':').map_or(name, |(name, _type)| name);
        if let Some(fix) = reserved(name) {
            return Err(Diagnostic::new(
                format!("GGML_CMAKE_ARGS cannot set {name}"),
                fix,
            ));
        }
        options.insert(name.to_owned(), value.to_owned());
    }
    Ok(options)
}

/// Options that would make the libraries disagree with the build record, and what to use instead.
fn reserved(name: &str) -> Option<&'static str> {
    Some(match name {
        "GPU_TARGETS" | "AMDGPU_TARGETS" | "CMAKE_HIP_ARCHITECTURES" => {
            "remove it, and name the targets in the variable GGML_GPU_TARGETS"
        }
        "GGML_HIP" | "GGML_HIPBLAS" | "LLAMA_HIPBLAS" => {
            "remove it, and set the variable GGML_HIP=on"
        }
        "GGML_HIP_BLAS" | "LLAMA_HIP_BLAS" => "remove it, and set the variable GGML_HIP_BLAS",
        "GGML_NATIVE" | "GGML_CPU" | "GGML_CPU_ALL_VARIANTS" => {
            "remove it, and set the variable GGML_CPU to native or portable"
        }
        "BUILD_SHARED_LIBS" | "GGML_BACKEND_DL" | "GGML_STATIC" => {
            "remove it: the libraries are always shared, and loaded at run time"
        }
        "LLAMA_CPP_SRC" => "remove it, and set the variable LLAMA_CPP_SRC",
        _ => return None,
    })
}

/// Splits at spaces outside quotes. A backslash is plain text, as Windows paths need.
pub fn split(text: &str) -> Option<Vec<String>> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut quote = None;
    for c in text.chars() {
        match quote {
            Some(open) if c == open => quote = None,
            None if c == '"' || c == '\'' => quote = Some(c),
            None if c.is_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    quote.is_none().then_some(words)
}
