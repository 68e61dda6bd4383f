//! Turns the build machine's instruction sets into ggml's options.
//!
//! `GGML_NATIVE` would compile without the run-time check that refuses an older processor.

use crate::settings::Options;
use crate::target::Target;

/// Instruction sets, by Rust's names for them.
pub type Features = Vec<&'static str>;

/// ggml's options for x86, and the features that each one needs.
const X86: [(&str, &[&str]); 13] = [
    ("GGML_SSE42", &["sse4.2"]),
    ("GGML_AVX", &["avx"]),
    ("GGML_AVX2", &["avx2"]),
    ("GGML_BMI2", &["bmi2"]),
    ("GGML_FMA", &["fma"]),
    ("GGML_F16C", &["f16c"]),
    ("GGML_AVX_VNNI", &["avxvnni"]),
    (
        "GGML_AVX512",
        &["avx512f", "avx512cd", "avx512vl", "avx512dq", "avx512bw"],
    ),
    ("GGML_AVX512_VBMI", &["avx512vbmi"]),
    ("GGML_AVX512_VNNI", &["avx512vnni"]),
    ("GGML_AVX512_BF16", &["avx512bf16"]),
    ("GGML_AMX_TILE", &["amx-tile"]),
    ("GGML_AMX_INT8", &["amx-int8"]),
];
/// With MSVC, ggml implies the first two by AVX2, and lacks the others.
const NOT_FOR_MSVC: [&str; 5] = [
    "GGML_FMA",
    "GGML_F16C",
    "GGML_AVX512_BF16",
    "GGML_AMX_TILE",
    "GGML_AMX_INT8",
];
/// The ARM features that ggml uses. Compilers spell them as Rust does.
const ARM: [&str; 4] = ["dotprod", "fp16", "sve", "i8mm"];

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! detected {
    ($test:ident: $($name:tt)*) => {
        [$(std::arch::$test!($name).then_some($name)),*].into_iter().flatten().collect::<Features>()
    };
}

#[cfg(target_arch = "x86_64")]
pub fn detect() -> Features {
    let mut features = detected!(is_x86_feature_detected:
        "sse4.2" "avx" "avx2" "bmi2" "fma" "f16c" "avxvnni" "avx512f" "avx512cd" "avx512vl"
        "avx512dq" "avx512bw" "avx512vbmi" "avx512vnni" "avx512bf16");
    // Rust cannot detect AMX yet. Linux lists it where the kernel supports it too.
    let flags = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    if features.contains(&"avx512vnni")
        && flags.contains(" amx_tile")
        && flags.contains(" amx_int8")
    {
        features.extend(["amx-tile", "amx-int8"]);
    }
    features
}

#[cfg(target_arch = "aarch64")]
pub fn detect() -> Features {
    detected!(is_aarch64_feature_detected: "dotprod" "fp16" "sve" "i8mm")
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub fn detect() -> Features {
    Vec::new()
}

/// The options for one CPU back end that uses `features` and no others.
pub fn native_options(target: &Target, features: &Features) -> Options {
    match target.arch() {
        "x86_64" => (X86.iter())
            .filter(|(option, _)| !(target.is_msvc() && NOT_FOR_MSVC.contains(option)))
            .map(|(option, needs)| {
                let on = needs.iter().all(|feature| features.contains(feature));
                (
                    (*option).to_owned(),
                    if on { "ON" } else { "OFF" }.to_owned(),
                )
            })
            .collect(),
        "aarch64" => {
            let used: Vec<&str> = ARM
                .into_iter()
                .filter(|name| features.contains(name))
                .collect();
            let march = if used.is_empty() {
                "armv8-a".to_owned()
            } else {
                format!("armv8.2-a+{}", used.join("+"))
            };
            Options::from([("GGML_CPU_ARM_ARCH".to_owned(), march)])
        }
        _ => Options::new(),
    }
}

/// What a processor needs to run a back end built with `options`, the user's own included.
pub fn required(options: &Options) -> Features {
    let is_on = |option: &str| {
        options
            .get(option)
            .is_some_and(|value| ["ON", "1", "TRUE", "YES"].contains(&&*value.to_uppercase()))
    };
    let x86 = X86
        .iter()
        .filter(|(option, _)| is_on(option))
        .flat_map(|(_, needs)| *needs)
        .copied();
    let march = options.get("GGML_CPU_ARM_ARCH").map_or("", String::as_str);
    x86.chain(
        ARM.into_iter()
            .filter(|name| march.split('+').any(|tag| tag == *name)),
    )
    .collect()
}
