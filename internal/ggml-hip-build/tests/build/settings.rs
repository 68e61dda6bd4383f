//! Variables, as people type them.

use ggml_hip_build::cache::Cache;
use ggml_hip_build::env::Env;
use ggml_hip_build::settings::{BlasMode, CpuMode, Mode, Options, Settings, definitions};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::sandbox::Sandbox;

fn env(name: &str, value: &str) -> Env {
    let mut env = Env::default();
    env.set(name, value);
    env
}

#[test]
fn case_spaces_and_quotes_do_not_matter() {
    for value in ["on", "ON", " On \r\n", "\"on\"", "'1'", "true"] {
        assert_eq!(
            Settings::read(&env("GGML_HIP", value)).unwrap().hip,
            Mode::On,
            "{value:?}"
        );
    }
    assert_eq!(
        Settings::read(&env("GGML_HIP", " ")).unwrap().hip,
        Mode::Auto
    );
    assert_eq!(
        Settings::read(&env("GGML_CPU", "Portable ")).unwrap().cpu,
        Some(CpuMode::Portable)
    );
    for (value, mode) in [
        ("", BlasMode::Auto),
        ("'rocBLAS'\r\n", BlasMode::Rocblas),
        ("hipBLAS", BlasMode::Rocblas),
        (" Built-In ", BlasMode::Builtin),
    ] {
        assert_eq!(
            Settings::read(&env("GGML_HIP_BLAS", value)).unwrap().blas,
            mode
        );
    }
}

#[test]
fn a_wrong_value_is_named_with_the_right_ones() {
    for (name, value, phrase) in [
        ("GGML_HIP", "maybe", "auto, on or off"),
        ("GGML_HIP_BLAS", "openblas", "auto, rocblas or builtin"),
        (
            "GGML_CMAKE_ARGS",
            "-DGGML_HIP_BLAS=builtin",
            "the variable GGML_HIP_BLAS",
        ),
        ("GGML_CPU", "znver4", "native or portable"),
        ("GGML_CMAKE_ARGS", "GGML_LTO=ON", "`GGML_LTO=ON`"),
        ("GGML_CMAKE_ARGS", "-P script.cmake", "`-P`"),
        ("GGML_CMAKE_ARGS", "-DA=\"b", "never closed"),
        (
            "GGML_CMAKE_ARGS",
            "-DGPU_TARGETS:STRING=gfx1030",
            "GGML_GPU_TARGETS",
        ),
        ("GGML_CMAKE_ARGS", "-DGGML_HIPBLAS=ON", "GGML_HIP=on"),
        ("LLAMA_HIP_CACHE", "cache", "relative"),
    ] {
        Sandbox::new().set(name, value).fails_with(&[name, phrase]);
    }
}

#[test]
fn cmake_arguments_are_read_in_each_spelling() {
    let expected = Options::from([("A".into(), "ON".into()), ("B".into(), r"C:\a b;c".into())]);
    for text in [
        r#"-DA=ON -DB="C:\a b;c""#,
        r#"-D A:BOOL=ON "-DB=C:\a b;c""#,
        "-DA=OFF\r\n\t-DA=ON;-DB='C:\\a b;c'\r\n",
        r#""-DA=ON" "-DB=C:\a b;c""#,
    ] {
        assert_eq!(
            Settings::read(&env("GGML_CMAKE_ARGS", text)).unwrap().cmake,
            expected,
            "{text}"
        );
    }
}

#[test]
fn the_cache_folder_may_be_quoted_or_start_with_a_tilde() {
    let mut sandbox = Sandbox::new();
    let home = sandbox.path("家 home");
    sandbox.set("HOME", &home).set("USERPROFILE", &home);
    for value in [
        "~/cache".to_owned(),
        format!("\"{}/\" ", home.join("cache").display()),
    ] {
        let env = sandbox.set("LLAMA_HIP_CACHE", value).env();
        assert_eq!(Cache::locate(&env).unwrap().root(), home.join("cache"));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn quoted_definitions_come_back_unchanged(
        options in prop::collection::btree_map("X[A-Z_]{0,8}", r"[a-z \\/;=$李']{0,12}", 0..5),
    ) {
        let text: String = options.iter().map(|(name, value)| format!("-D{name}=\"{value}\" ")).collect();
        prop_assert_eq!(definitions(&text).unwrap(), options);
    }

    #[test]
    fn any_text_gives_named_definitions_or_an_error(text in "(-D|[-=:;'\" A李]){0,16}") {
        match definitions(&text) {
            Ok(options) => prop_assert!(options.keys().all(|name| name.starts_with('A'))),
            Err(error) => prop_assert!(error.cause.contains("GGML_CMAKE_ARGS")),
        }
    }
}
