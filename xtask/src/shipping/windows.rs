//! The Windows build, made with MinGW and run under Wine.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::cross::Cross;
use super::{COMPLETE, bundle, check_reference, executable, place_model};
use crate::debian::{self, Root};
use crate::{tools, util};

const COMPILER: &str = "x86_64-w64-mingw32-gcc-posix";
/// Wine's prefix, inside the root.
const PREFIX: &str = "wine";

pub fn run() -> Result<()> {
    tools::ensure()?;
    debian::install_on_host(&["g++-mingw-w64-x86-64-posix"])?;
    let cross = Cross::ensure("x86_64-pc-windows-gnu", COMPILER)?;
    let scratch = util::scratch("windows")?;
    // Debian 12's Wine is too old for Rust's standard library.
    let root = Root::ensure("wine", "trixie", &["wine", "wine64"])?.share(util::workspace());
    util::output(wine(&root, "wineboot").arg("--init"))?;

    // The cache is not visible yet, so only the bundle's libraries can be used.
    let program = executable(&mut cross.cargo(&COMPLETE))?;
    let folder = scratch.join("我的 程序");
    bundle(&program, &folder)?;
    place_model(&folder.join("模型 one.gguf"))?;
    let model = windows_path(&folder.join("模型 one.gguf"));
    let complete = |root: &Root, program: &Path| {
        let mut command = wine(root, program);
        command.arg(&model);
        command
    };
    check_reference(usize::MAX, || {
        complete(&root, &folder.join("bin/complete.exe"))
    })?;

    eprintln!("The bare executable, which finds its libraries through its build record");
    let root = root.share(util::cache()?.join("run"));
    check_reference(1, || complete(&root, &program))?;

    let locate = ["test", "--no-run", "--package=rocm-locate", "--test=locate"];
    let messages = util::messages(&mut cross.cargo(&locate))?;
    let harness: Vec<_> = messages
        .into_iter()
        .filter(|message| message["profile"]["test"] == true)
        .collect();
    util::run(wine(&root, util::executable(&harness)?).args(["command::", "layouts::"]))?;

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
    let system32 = root.path().join(PREFIX).join("drive_c/windows/system32");
    for dll in fs::read_dir(stand_ins.join("driver"))? {
        let dll = dll?;
        fs::copy(dll.path(), system32.join(dll.file_name()))?;
    }
    util::run(
        wine(&root, tests)
            .arg("--include-ignored")
            .env("STAND_INS", windows_path(&stand_ins)),
    )
}

fn wine(root: &Root, program: impl AsRef<OsStr>) -> Command {
    let mut command = root.command("wine");
    command.arg(program).env("WINEPREFIX", format!("/{PREFIX}"));
    command.envs([
        ("WINEDEBUG", "-all"),
        ("LC_ALL", "C.UTF-8"),
        ("XDG_RUNTIME_DIR", "/tmp"),
    ]);
    command
}

fn windows_path(path: &Path) -> String {
    format!("Z:{}", path.display()).replace('/', "\\")
}
