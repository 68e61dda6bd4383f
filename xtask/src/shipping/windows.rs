//! The Windows build, made with MinGW and run under Wine.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use ggml_hip_build::tree;

use super::wine::{self, COMPILER};
use super::{COMPLETE, bundle, check_reference, executable, place_model, vulkan};
use crate::debian::Root;
use crate::util;

pub fn run() -> Result<()> {
    let cross = wine::cross()?;
    let scratch = util::scratch("windows")?;
    let root = wine::root(&["mesa-vulkan-drivers"])?;

    // The cache is not visible yet, so only the bundle's libraries can be used.
    let program = executable(cross.cargo(&COMPLETE).env("GGML_VULKAN", "on"))?;
    let folder = scratch.join("我的 程序");
    bundle(&program, &folder)?;
    place_model(&folder.join("模型 one.gguf"))?;
    let model = wine::path(&folder.join("模型 one.gguf"));
    let complete = |root: &Root, program: &Path| {
        let mut command = wine::command(root, program);
        command.arg(&model);
        command
    };
    check_reference(usize::MAX, || {
        complete(&root, &folder.join("bin/complete.exe"))
    })?;

    vulkan::check_shaders(&folder.join("bin/ggml-vulkan.dll"))?;
    let said = util::failure(
        complete(&root, &folder.join("bin/complete.exe")).args(["Hello", "1"]),
        0,
    )?;
    ensure!(
        said.contains("the Vulkan module is loaded"),
        "it said:\n{said}"
    );
    eprintln!("ok: the Vulkan module loads");

    eprintln!("One file that carries its libraries");
    let alone = scratch.join("单个 文件").join("我的 complete.exe");
    let mut carrying = cross.cargo(&COMPLETE);
    carrying.envs([("GGML_VULKAN", "on"), ("LLAMA_HIP_EMBED", "on")]);
    tree::write(&alone, fs::read(executable(&mut carrying)?)?)?;
    check_reference(usize::MAX, || complete(&root, &alone))?;

    eprintln!("The bare executable, which finds its libraries through its build record");
    wine::wait_for_server(&root)?;
    let root = root.share(util::cache()?.join("run"));
    let bare = scratch.join("bare.exe");
    fs::copy(folder.join("bin/complete.exe"), &bare)?;
    check_reference(1, || complete(&root, &bare))?;

    let locate = ["test", "--no-run", "--package=rocm-locate", "--test=locate"];
    let messages = util::messages(&mut cross.cargo(&locate))?;
    let harness: Vec<_> = messages
        .into_iter()
        .filter(|message| message["profile"]["test"] == true)
        .collect();
    util::run(
        wine::command(&root, util::executable(&harness)?)
            .args(["command::", "layouts::"])
            // There is no Cargo to ask for it.
            .env("INSTA_WORKSPACE_ROOT", wine::path(util::workspace())),
    )?;

    let layout = ["test", "--no-run", "--package=ggml-hip-layout", "--lib"];
    util::run(wine::command(&root, executable(&mut cross.cargo(&layout))?).arg("files::"))?;

    let tests = executable(&mut cross.cargo(&[
        "test",
        "--no-run",
        "--package=ggml-hip-sys",
        "--lib",
        "--features=bundle",
    ]))?;
    let stand_ins = scratch.join("stand-ins");
    let script = util::workspace().join("ggml-hip-sys/src/tests/stand-ins/build.sh");
    util::run(
        Command::new("sh")
            .arg(script)
            .arg(COMPILER)
            .arg(folder.join("bin"))
            .arg(&stand_ins),
    )?;
    // As AMD's display driver does.
    let system32 = wine::drive_c(&root).join("windows/system32");
    for dll in fs::read_dir(stand_ins.join("driver"))? {
        let dll = dll?;
        fs::copy(dll.path(), system32.join(dll.file_name()))?;
    }
    util::run(
        wine::command(&root, tests)
            .arg("--include-ignored")
            .env("STAND_INS", wine::path(&stand_ins)),
    )
}
