//! The build script as a Windows program, from discovery to a staged folder with all three parts.
//! CMake and Ninja are the real ones for Windows; Visual Studio and the HIP SDK are stand-ins.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ggml_hip_build::pinned::Pinned;
use ggml_hip_build::{env::Env, tree};
use ggml_hip_layout::record::Record;

use super::{executable, msvc_mode, wine};
use crate::debian::Root;
use crate::{tools, util};

const TRIPLE: &str = "x86_64-pc-windows-msvc";
const STUDIO: &str = "Program Files/Microsoft Visual Studio/2022/Community";
const KITS: &str = "Program Files (x86)/Windows Kits/10";
const SDK: &str = "10.0.26100.0";
const HOME: &str = "users/李 雷";
/// The most that docs/reference/building.md allows.
const CACHE_LENGTH: usize = 90;
const HIP_PACKAGE: &str = "add_library(hip::host INTERFACE IMPORTED)
add_library(hip::device INTERFACE IMPORTED)
set(hip_VERSION 6.4.50101)
";
const PRODUCTS: [&str; 6] = [
    "llama.dll",
    "llama-hip-shim.dll",
    "llama-hip-qualify.exe",
    "ggml-cpu.dll",
    "ggml-hip.dll",
    "ggml-vulkan.dll",
];

struct Machine {
    root: Root,
    drive: PathBuf,
    stand_in: PathBuf,
}

pub fn run() -> Result<()> {
    let cross = wine::cross()?;
    let example =
        |name| executable(&mut cross.cargo(&["build", "--package=xtask", "--example", name]));
    let (script, stand_in) = (example("build_script")?, example("windows_tools")?);
    for pinned in [Pinned::SHADERC, Pinned::VULKAN_HEADERS] {
        pinned.downloaded(&Env::current(), util::workspace())?;
    }
    // Wine has no pip, so the build script finds it in ggml-hip-sys.
    crate::vendor::llama_cpp(&util::workspace().join("ggml-hip-sys"))?;
    let root = wine::root(&msvc_mode::PACKAGES)?.with_rust()?;
    let machine = Machine {
        drive: wine::drive_c(&root),
        root,
        stand_in,
    };
    tree::remove(&machine.drive.join(HOME))?;
    tree::write(&machine.drive.join(HOME).join("calls"), "")?;
    machine.install_studio()?;
    machine.install_hip_sdk()?;

    let printed = util::output(&mut machine.build(&script)?)?;
    let record = (printed.lines())
        .find_map(|line| Record::decode(line.split_once("LLAMA_HIP_BUILD_RECORD=")?.1.as_bytes()));
    let staged = record.context("the build left no record")?.dir;
    let staged = staged.to_string_lossy().replace('\\', "/");
    for name in PRODUCTS {
        let file = machine.drive.join(&staged["C:/".len()..]).join(name);
        ensure!(file.is_file(), "{staged} has no {name}");
    }
    eprintln!("ok: the core and both modules are staged in {staged}");

    let calls = || fs::read_to_string(machine.drive.join(HOME).join("calls"));
    let first = calls()?;
    util::output(&mut machine.build(&script)?)?;
    ensure!(
        !calls()?[first.len()..].contains("CMakeFiles"),
        "a second build compiled again"
    );
    eprintln!("ok: a second build compiles nothing");
    msvc_mode::check(&machine.root, &first)
}

impl Machine {
    /// As Cargo runs it from an ordinary terminal, with no tool on `PATH`.
    fn build(&self, script: &Path) -> Result<Command> {
        let on_c = |path: &str| format!("C:/{path}").replace('/', "\\");
        let padding = "x".repeat(CACHE_LENGTH - on_c(HOME).chars().count() - 1);
        let mut command = wine::command(&self.root, script);
        command.envs([
            ("TARGET", TRIPLE.to_owned()),
            ("HOST", TRIPLE.to_owned()),
            ("CARGO_HOME", wine::path(&util::cargo_home()?)),
            (
                "CARGO_MANIFEST_DIR",
                wine::path(&util::workspace().join("ggml-hip-sys")),
            ),
            ("CARGO_FEATURE_PICTURES", "1".to_owned()),
            ("CARGO_FEATURE_RPC", "1".to_owned()),
            ("NUM_JOBS", "2".to_owned()),
            ("OUT_DIR", on_c(HOME)),
            ("LLAMA_HIP_CACHE", on_c(&format!("{HOME}/{padding}"))),
            ("GGML_GPU_TARGETS", "Radeon 780M".to_owned()),
            ("GGML_VULKAN", "on".to_owned()),
            ("VULKAN_SDK", on_c("VulkanSDK")),
            ("STAND_IN_STUDIO", on_c(STUDIO)),
            ("STAND_IN_CALLS", on_c(&format!("{HOME}/calls"))),
        ]);
        Ok(command)
    }

    fn install_studio(&self) -> Result<()> {
        let toolset = format!("{STUDIO}/VC/Tools/MSVC/14.44.35207");
        self.install_tools(&format!("{toolset}/bin/HostX64/x64"), "cl link lib")?;
        self.install_tools(&format!("{KITS}/bin/{SDK}/x64"), "rc mt")?;
        self.install_tools(
            "Program Files (x86)/Microsoft Visual Studio/Installer",
            "vswhere",
        )?;
        self.install_tools("VulkanSDK/bin", "glslc")?;
        for file in [
            format!("{STUDIO}/VC/Auxiliary/Build/vcvars64.bat"),
            format!("{toolset}/include/cmath"),
            format!("{KITS}/lib/{SDK}/ucrt/x64/ucrt.lib"),
        ] {
            tree::write(&self.drive.join(file), "")?;
        }
        let key = r"HKLM\SOFTWARE\Microsoft\Windows Kits\Installed Roots";
        let kits = format!("C:/{KITS}/").replace('/', "\\");
        let add = ["add", key, "/v", "KitsRoot10", "/d", &kits, "/f", "/reg:32"];
        util::output(wine::command(&self.root, "reg").args(add))?;

        let own = self
            .drive
            .join(STUDIO)
            .join("Common7/IDE/CommonExtensions/Microsoft/CMake");
        if !own.join("Ninja").is_dir() {
            let wheels = own.join("wheels");
            tools::pip_install(&wheels, &["--platform=win_amd64", "cmake", "ninja"])?;
            fs::rename(wheels.join("cmake/data"), own.join("CMake"))?;
            fs::rename(wheels.join("bin"), own.join("Ninja"))?;
        }
        Ok(())
    }

    fn install_hip_sdk(&self) -> Result<()> {
        let fixture = rocm_fixture::Machine::windows();
        let sdk = fixture.hip_sdk("6.4", "gfx1100");
        fixture.write(
            &format!("{sdk}/lib/cmake/hip/hip-config.cmake"),
            HIP_PACKAGE,
        );
        let copy = ["-r", "--remove-destination", "--no-target-directory"];
        util::run(
            Command::new("cp")
                .args(copy)
                .arg(&fixture.root)
                .arg(&self.drive),
        )?;
        self.install_tools(
            &format!("{sdk}/bin"),
            "clang clang++ lld-link llvm-ar llvm-ranlib",
        )
    }

    fn install_tools(&self, folder: &str, names: &str) -> Result<()> {
        let program = fs::read(&self.stand_in)?;
        for name in names.split(' ') {
            tree::write(
                &self.drive.join(folder).join(format!("{name}.exe")),
                &program,
            )?;
        }
        Ok(())
    }
}
