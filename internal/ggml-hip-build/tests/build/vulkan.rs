//! When the Vulkan module is built, and with which shader compiler.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ggml_hip_build::env::Env;
use ggml_hip_build::pinned::Pinned;

use crate::installs::DEBIAN;
use crate::sandbox::Sandbox;

pub const PHOENIX: &str = "0x15bf";
const POLARIS: &str = "0x67df";
const INSTINCT: &str = "0x740f";

/// Cargo's own folder of unpacked crates, which then serves as a vendored one.
static CRATES: LazyLock<PathBuf> = LazyLock::new(|| {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    let download = |pinned: &Pinned| pinned.downloaded(&Env::current(), here).unwrap();
    download(Pinned::VULKAN_HEADERS);
    let shaderc = download(Pinned::SHADERC);
    shaderc.root().ancestors().nth(2).unwrap().to_owned()
});

/// `card` is a PCI device id. Cargo has no network.
pub fn machine(mut sandbox: Sandbox, card: Option<&str>, tools: &[&str]) -> Sandbox {
    sandbox.write("sys/bus/pci/devices/.empty", "");
    for (file, value) in card.map_or(vec![], |id| {
        vec![("vendor", "0x1002"), ("class", "0x030000"), ("device", id)]
    }) {
        sandbox.write(&format!("sys/bus/pci/devices/0000:03:00.0/{file}"), value);
    }
    for tool in tools {
        sandbox.program(&format!("bin/{tool}"));
    }
    let (cargo, home) = (sandbox.program("bin/cargo"), sandbox.path("cargo"));
    sandbox
        .set("CARGO", cargo)
        .set("CARGO_HOME", home)
        .set("LLAMA_HIP_VENDOR", &*CRATES);
    sandbox
}

/// The parts that have been configured, in order.
pub fn parts(sandbox: &Sandbox) -> String {
    let part = |call: &String| {
        let rest = call.split_once("-DLLAMA_HIP_PART=").unwrap().1;
        rest.split(' ').next().unwrap().to_owned()
    };
    Vec::from_iter(sandbox.calls("cmake").iter().map(part)).join(" ")
}

fn cpu_warnings(sandbox: &Sandbox) -> Vec<String> {
    let mut told = sandbox.told();
    told.retain(|line| line.contains("will run on the CPU"));
    told
}

#[test]
fn an_interrupted_module_fails_the_build_and_does_not_leave_the_card_idle() {
    let mut sandbox = machine(Sandbox::new(), Some(PHOENIX), &["glslc"]);
    sandbox.set("STAND_IN_FAULT", "module interrupted");
    sandbox.fails_with(&["the build was interrupted"]);
    assert_eq!(parts(&sandbox), "core vulkan");
}

#[test]
fn the_modules_follow_the_card_the_install_and_the_settings() {
    for (card, has_rocm, setting, expected, warns) in [
        (Some(PHOENIX), true, "", "core hip", false),
        (
            Some(PHOENIX),
            true,
            "GGML_VULKAN=On ",
            "core hip vulkan",
            false,
        ),
        (Some(PHOENIX), false, "", "core vulkan", false),
        (Some(POLARIS), true, "", "core vulkan", false),
        (Some(PHOENIX), false, "GGML_VULKAN=off", "core", true),
        (Some(PHOENIX), false, "GGML_HIP=off", "core", false),
        (Some(INSTINCT), false, "", "core", true),
        (None, false, "", "core", false),
        (None, false, "GGML_VULKAN=1", "core vulkan", false),
    ] {
        let base = if has_rocm {
            DEBIAN.machine()
        } else {
            Sandbox::new()
        };
        let mut sandbox = machine(base, card, &["glslc"]);
        if card == Some(POLARIS) {
            sandbox.write(
                "usr/share/hip/version",
                "HIP_VERSION_MAJOR=7\nHIP_VERSION_MINOR=2\n",
            );
        }
        sandbox.unset("GGML_GPU_TARGETS");
        if let Some((name, value)) = setting.split_once('=') {
            sandbox.set(name, value);
        }
        let has_module = sandbox.build().join("libggml-vulkan.so").exists();
        assert_eq!(
            (
                &*parts(&sandbox),
                has_module,
                !cpu_warnings(&sandbox).is_empty()
            ),
            (expected, expected.contains("vulkan"), warns),
            "{card:?} {has_rocm} {setting}"
        );
    }
}

#[test]
fn a_rocm_that_is_too_old_gets_vulkan_unless_a_target_is_named() {
    let mut sandbox = machine(DEBIAN.machine(), Some(PHOENIX), &["glslc"]);
    sandbox.write(
        "usr/share/hip/version",
        "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=2\n",
    );
    sandbox
        .set("GGML_GPU_TARGETS", "gfx1103")
        .fails_with(&["HIP 6.2", "needs 6.3 or later"]);
    sandbox.unset("GGML_GPU_TARGETS");
    assert!(sandbox.build().join("libggml-vulkan.so").exists());
    assert_eq!(parts(&sandbox), "core vulkan");
}

#[test]
fn a_demand_for_hip_is_not_met_with_vulkan() {
    let mut sandbox = machine(Sandbox::new(), Some(PHOENIX), &["glslc"]);
    sandbox
        .set("GGML_HIP", "on")
        .fails_with(&["GGML_VULKAN=on"]);
}

#[test]
fn the_pinned_shader_compiler_stands_in_for_one_that_is_absent_old_or_faulty() {
    for (tools, fault, expected) in [
        (&["python3"][..], "", "core glslc vulkan"),
        (&["python3", "glslc"], "old glslc", "core glslc vulkan"),
        (&["python3", "glslc"], "shader", "core vulkan glslc vulkan"),
    ] {
        let mut sandbox = machine(Sandbox::new(), Some(PHOENIX), tools);
        let folder = sandbox.set("STAND_IN_FAULT", fault).build();
        assert!(folder.join("libggml-vulkan.so").exists() && !folder.join("glslc").exists());

        sandbox.uninstall("python3");
        assert_eq!(sandbox.build(), folder);
        assert_eq!(
            (&*parts(&sandbox), sandbox.calls("cargo").len()),
            (expected, 0)
        );
    }
}

#[test]
fn a_module_that_cannot_be_built_fails_the_build_only_if_it_was_demanded() {
    for (tools, vendor, cause) in [
        (&[][..], &**CRATES, "Python 3"),
        (&["glslc"], Path::new("/nowhere"), "LLAMA_HIP_VENDOR"),
    ] {
        let mut sandbox = machine(Sandbox::new(), Some(PHOENIX), tools);
        let manifest = sandbox.set("LLAMA_HIP_VENDOR", vendor).manifest();
        let recorded = format!("{:?} {:?}", manifest.no_hip_reason(), manifest.no_hip_fix());
        assert!(recorded.contains(cause), "{recorded}");
        assert!(cpu_warnings(&sandbox)[0].contains(cause));
        sandbox.set("GGML_VULKAN", "on").fails_with(&[cause]);
    }
}

#[test]
fn a_build_that_lacks_python_runs_again_when_that_may_have_been_installed() {
    let watches_programs = |tools| {
        let sandbox = machine(Sandbox::new(), Some(PHOENIX), tools);
        let env = sandbox.env();
        let output = sandbox.with_machine(&env, |machine| machine.build());
        let folder = output.unwrap().watched.contains(&"/usr/bin".into());
        (folder, env.watched().contains("PATH"))
    };
    assert_eq!(watches_programs(&[]), (true, true));
    assert_eq!(watches_programs(&["python3"]), (false, false));
}
