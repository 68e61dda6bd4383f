//! When ready-built libraries are taken, and what happens when they cannot be.

use std::fs;
use std::path::PathBuf;

use ggml_hip_build::prebuilt::index::{self, Index, Package, Platform};
use ggml_hip_build::source::Source;
use ggml_hip_build::tree;
use ggml_hip_layout::manifest::Cpu;
use ggml_hip_layout::pack;

use crate::embedding::carried;
use crate::installs::DEBIAN;
use crate::sandbox::{LINUX, Sandbox, WINDOWS};
use crate::vulkan::{PHOENIX, machine, parts};

const VERSION: &str = "1.2.3";
/// The content of each ready-built file.
const READY: &str = "ready-built";

/// Gives the crate a release's hashes, with its packages beside it as `cargo vendor` leaves them.
fn publish(sandbox: Sandbox, triple: &str, glibc: &str) -> Sandbox {
    let os = ggml_hip_layout::Os::of_target(triple);
    let libraries = |stems: &[&str]| Vec::from_iter(stems.iter().map(|stem| os.file_name(stem)));
    let mut core = libraries(&[
        "ggml-base",
        "ggml",
        "ggml-cpu-x64",
        "llama",
        "llama-hip-shim",
    ]);
    core.push(os.program_name("llama-hip-qualify"));
    let package = |part: &str, packs: &[(&str, Vec<String>)]| {
        let mut package = Package {
            name: format!("ready-{part}"),
            version: VERSION.into(),
            packs: Default::default(),
        };
        for (name, files) in packs {
            let paths = Vec::from_iter(files.iter().map(|file| sandbox.path("made").join(file)));
            (paths.iter()).for_each(|path| tree::write(path, READY).unwrap());
            let bytes = pack::make(&paths, pack::compress_quickly).unwrap();
            package.packs.insert((*name).into(), tree::sha256(&bytes));
            let path = sandbox.path(&package.name).join(package.file_name(name));
            tree::write(&path, bytes).unwrap();
        }
        (part.to_owned(), package)
    };
    let rpc = ("llama-hip-rpc", libraries(&["llama-hip-rpc"]));
    let crate_dir = sandbox.path("crate");
    let source = Source::choose(&sandbox.env(), &crate_dir).unwrap();
    let platform = Platform {
        sources: index::sources(&crate_dir, &source).unwrap(),
        needs: [("glibc".into(), glibc.into())].into(),
        compilers: vec!["g++ 14".into()],
        packages: [
            package("core", &[("core", core), rpc]),
            package("vulkan", &[("vulkan", libraries(&["ggml-vulkan"]))]),
        ]
        .into(),
    };
    let json = serde_json::to_string(&Index::from([(triple.into(), platform)])).unwrap();
    sandbox.write(&format!("crate/{}", index::FILE_NAME), &json);
    sandbox
}

/// A published crate, on a machine with an AMD GPU, every tool and no ROCm.
fn published() -> Sandbox {
    let sandbox = machine(Sandbox::new(), Some(PHOENIX), &["glslc"]);
    publish(sandbox, LINUX, "2.28")
}

fn is_ready_built(file: PathBuf) -> bool {
    fs::read_to_string(file).unwrap() == READY
}

fn pack_file(sandbox: &Sandbox, part: &str) -> PathBuf {
    sandbox.path(&format!("ready-{part}/{part}-{VERSION}.pack"))
}

#[test]
fn a_vulkan_build_needs_no_tool_and_says_nothing() {
    let mut sandbox = published();
    sandbox.unset("PATH").set("GGML_PREBUILT", "on");
    let dir = sandbox.build();
    assert!(is_ready_built(dir.join("libggml-vulkan.so")));
    assert!(is_ready_built(dir.join("llama-hip-qualify")));
    assert!(!dir.join("libllama-hip-rpc.so").exists());
    assert!(dir.with_file_name("licenses/llama.cpp/LICENSE").is_file());
    assert_eq!(sandbox.manifest().cpu(), &Cpu::Portable);
    assert_eq!((sandbox.told(), sandbox.calls("cargo")), (vec![], vec![]));

    sandbox
        .set("CARGO_FEATURE_RPC", "1")
        .set("PROFILE", "release");
    let names = carried(&sandbox);
    for name in ["libggml-vulkan.so", "libllama-hip-rpc.so", "llama-hip.json"] {
        assert_eq!(names.iter().filter(|it| *it == name).count(), 1, "{name}");
    }
    assert!(!sandbox.manifest().has_module("rpc"));
}

#[test]
fn a_setting_that_a_part_does_not_match_compiles_that_part_and_says_why() {
    for (name, value, compiled, reason) in [
        (
            "GGML_PREBUILT",
            "\"Off\" ",
            "core vulkan",
            "GGML_PREBUILT is off",
        ),
        ("GGML_CPU", "native", "core", "GGML_CPU is native"),
        ("GGML_CPU", "portable", "", ""),
        (
            "GGML_CMAKE_ARGS",
            "-DGGML_OPENMP=ON",
            "core",
            "sets GGML_OPENMP",
        ),
        (
            "GGML_CMAKE_ARGS",
            "-DGGML_VULKAN_DEBUG=ON",
            "vulkan",
            "sets GGML_VULKAN_DEBUG",
        ),
        ("GGML_CMAKE_ARGS", "-DGGML_HIP_GRAPHS=ON", "", ""),
        ("CXXFLAGS", "-g", "core vulkan", "CXXFLAGS is set"),
        ("HOST_CXX", "c++", "core vulkan", "HOST_CXX is set"),
    ] {
        let mut sandbox = published();
        let output = sandbox.set(name, value).try_build().unwrap();
        assert_eq!(parts(&sandbox), compiled, "{name}={value}");
        assert_eq!(output.warnings.len(), compiled.split_whitespace().count());
        for warning in output.warnings {
            assert!(warning.contains(reason), "{warning}");
            assert!(sandbox.told().contains(&warning));
        }
    }
}

#[test]
fn other_sources_an_older_glibc_another_target_and_a_failed_download_compile_and_say_why() {
    let changed = |file| {
        let sandbox = published();
        sandbox.write(file, "// changed");
        sandbox
    };
    let undownloadable = published();
    fs::remove_dir_all(undownloadable.path("ready-core")).unwrap();
    for (mut sandbox, reason) in [
        (changed("llama.cpp/src/llama.cpp"), "changed the sources"),
        (changed("crate/native/shim/shim.cpp"), "changed the sources"),
        (
            publish(Sandbox::new(), LINUX, "2.38"),
            "glibc 2.38, and this system has 2.36",
        ),
        (
            publish(Sandbox::new(), WINDOWS, "2"),
            "libraries for x86_64-unknown-linux-gnu",
        ),
        (undownloadable, "could not resolve host"),
    ] {
        assert!(!is_ready_built(sandbox.build().join("libllama.so")));
        assert!(sandbox.told()[0].contains(reason), "{:?}", sandbox.told());

        sandbox.uninstall("c++");
        sandbox.fails_with(&["a C++ compiler", reason]);
        sandbox.set("GGML_PREBUILT", "on");
        sandbox.fails_with(&["GGML_PREBUILT is on", reason]);
    }
}

#[test]
fn a_checkout_compiles_without_a_word_of_them() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.try_build().unwrap().warnings, [""; 0]);
    assert!(sandbox.told().iter().all(|line| !line.contains("ready")));
    assert_eq!(parts(&sandbox), "core");
}

#[test]
fn a_wrong_hash_is_an_error_and_compiles_nothing() {
    for part in ["core", "vulkan"] {
        let sandbox = published();
        let mut bytes = fs::read(pack_file(&sandbox, part)).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(pack_file(&sandbox, part), bytes).unwrap();
        sandbox.fails_with(&[&format!("ready-{part} {VERSION} does not match")]);
        assert_eq!(sandbox.builds(), 0);
    }
}

#[test]
fn a_package_is_found_among_cargos_downloads_and_in_a_named_folder() {
    let name = format!("ready-core-{VERSION}");
    for crates in ["cargo/registry/src/mirror", "elsewhere"] {
        let mut sandbox = published();
        sandbox.write(&format!("cargo/registry/cache/mirror/{name}.crate"), "");
        fs::create_dir_all(sandbox.path(crates)).unwrap();
        fs::rename(sandbox.path("ready-core"), sandbox.path(crates).join(&name)).unwrap();
        sandbox.set("LLAMA_HIP_VENDOR", sandbox.path("elsewhere"));
        assert!(is_ready_built(sandbox.build().join("libllama.so")));
    }
}

#[test]
fn a_damaged_copy_in_the_cache_is_unpacked_again() {
    let sandbox = published();
    fs::write(sandbox.build().join("libllama.so"), READY.to_uppercase()).unwrap();
    assert!(is_ready_built(sandbox.build().join("libllama.so")));
}

#[test]
fn hip_is_compiled_and_gets_vulkan_beside_it_only_if_that_is_free() {
    for (setting, is_downloadable, has_vulkan, reason) in [
        ("GGML_VULKAN=auto", true, true, None),
        ("GGML_VULKAN=off", true, false, None),
        ("GGML_GPU_TARGETS=gfx90a", true, false, None),
        (
            "GGML_VULKAN=auto",
            false,
            false,
            Some("no Vulkan module to fall back on"),
        ),
    ] {
        let sandbox = machine(DEBIAN.machine(), Some(PHOENIX), &["glslc"]);
        let mut sandbox = publish(sandbox, LINUX, "2.28");
        if !is_downloadable {
            fs::remove_dir_all(sandbox.path("ready-vulkan")).unwrap();
        }
        let (name, value) = setting.split_once('=').unwrap();
        let manifest = sandbox.set(name, value).manifest();
        assert_eq!(parts(&sandbox), "hip", "{setting}");
        assert_eq!(manifest.has_module("vulkan"), has_vulkan, "{setting}");
        assert!(reason.is_none_or(|reason| sandbox.told().concat().contains(reason)));
    }
}

#[test]
fn rocm_without_the_tools_for_hip_gives_vulkan_unless_hip_is_demanded() {
    for (tool, named) in [("cmake", "CMake"), ("c++", "a C++ compiler")] {
        let sandbox = machine(DEBIAN.machine(), Some(PHOENIX), &[]);
        let mut sandbox = publish(sandbox, LINUX, "2.28");
        sandbox.uninstall(tool);
        let manifest = sandbox.unset("GGML_GPU_TARGETS").manifest();
        assert!(manifest.has_module("vulkan") && !manifest.has_module("hip"));
        assert!(sandbox.told()[0].contains(named), "{:?}", sandbox.told());
        sandbox.set("GGML_HIP", "on").fails_with(&[named]);
    }
}

#[test]
fn a_program_for_msvc_gets_its_libraries_on_linux_too() {
    let mut sandbox = publish(Sandbox::new(), WINDOWS, "9");
    sandbox.set("TARGET", WINDOWS).set("GGML_VULKAN", "on");
    assert!(is_ready_built(sandbox.build().join("ggml-vulkan.dll")));
}
