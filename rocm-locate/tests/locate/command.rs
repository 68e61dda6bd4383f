//! The binary. Built for Windows, these run it on Windows's own paths and in cmd.

use std::process::{Command, Output};

use rocm_fixture::{Machine, RADEON_780M};
use rocm_locate::{Os, ProblemKind, Shell};
use serde_json::{Value, json};

use crate::{assert_says, targets};

fn rocm_locate() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rocm-locate"));
    for (name, _) in std::env::vars_os() {
        if [
            "ROC",
            "HIP",
            "HSA",
            "GPU",
            "CUDA",
            "VIRTUAL_ENV",
            "CONDA",
            "CMAKE",
        ]
        .iter()
        .any(|part| name.to_string_lossy().contains(part))
        {
            command.env_remove(name);
        }
    }
    command
}

fn inside(machine: &Machine) -> Command {
    let mut command = rocm_locate();
    command.arg("--root").arg(&machine.root).args([
        "--os",
        if machine.os == Os::Windows {
            "windows"
        } else {
            "linux"
        },
    ]);
    command
}

#[track_caller]
fn stdout(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = command.output().unwrap();
    assert!(
        status.success(),
        "{status}: {}",
        String::from_utf8_lossy(&stderr)
    );
    String::from_utf8(stdout).unwrap()
}

#[track_caller]
fn report(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command.arg("--json"))).unwrap()
}

fn fields(object: &Value, keys: &str) -> Value {
    keys.split(' ')
        .map(|key| object.get(key).unwrap().clone())
        .collect()
}

#[test]
fn json_has_the_documented_fields() {
    let machine = Machine::linux();
    machine.gpus(&[RADEON_780M]);
    machine.classic("opt/rocm", "6.4", "gfx1100");
    let report = report(inside(&machine).env("HSA_OVERRIDE_GFX_VERSION", "11.0.0"));
    assert_eq!(
        fields(
            &report["installs"][0],
            "kind root rocm_version hip_version kernel_targets usable problems"
        ),
        json!([
            "classic",
            machine.path("opt/rocm"),
            "6.4.3",
            "6.4.43484",
            ["gfx1100"],
            true,
            []
        ])
    );
    assert_eq!(
        fields(
            &report["gpus"][0],
            "gfx effective_gfx name integrated visible"
        ),
        json!(["gfx1103", "gfx1100", "AMD Phoenix", true, true])
    );
    assert_eq!(
        fields(&report, "format_version targets problems"),
        json!([1, ["gfx1100"], []])
    );
}

#[test]
fn a_finished_report_exits_zero_whatever_it_found() {
    let machine = Machine::linux();
    let problem = &report(inside(&machine).env("GGML_GPU_TARGETS", "gxf1103"))["problems"][0];
    assert_says(problem["message"].as_str().unwrap(), "gxf1103");
    assert_says(problem["fix"].as_str().unwrap(), "gfx1103");
    assert_says(
        &stdout(&mut inside(&machine)),
        "error: no ROCm install was found\n    fix: ",
    );
}

#[test]
fn a_wrong_call_exits_two_and_a_failure_one() {
    let machine = Machine::linux();
    let code = |command: &mut Command| {
        command
            .output()
            .map(|output| (output.status.code(), output.stdout))
            .unwrap()
    };
    assert_eq!(
        code(rocm_locate().arg("--root").arg(machine.path("absent"))),
        (Some(2), vec![])
    );
    assert_eq!(
        code(inside(&machine).args(["--targets", "gxf1103"])),
        (Some(2), vec![])
    );
    assert_eq!(code(inside(&machine).arg("--env")), (Some(1), vec![]));
}

#[test]
fn a_windows_drive_shows_each_of_its_installs() {
    let machine = Machine::windows();
    machine.hip_sdk("6.4", "gfx1100");
    machine.therock("TheRock/build", "gfx1151");
    machine.wheels("Users/张 三/venv", "gfx1103");
    for (target, kind) in [
        ("RX 7900 XT", "hip-sdk"),
        ("gfx1151", "therock-tarball"),
        ("780M", "therock-wheels"),
    ] {
        let report = report(
            inside(&machine)
                .env("VIRTUAL_ENV", r"C:\Users\张 三\venv")
                .args(["--targets", target]),
        );
        assert_eq!(
            fields(&report["installs"][0], "kind usable problems"),
            json!([kind, true, []])
        );
        assert_eq!(report["installs"].as_array().unwrap().len(), 3);
    }
}

#[test]
fn this_systems_own_paths_need_no_root() {
    let machine = Machine::new(if cfg!(windows) {
        Os::Windows
    } else {
        Os::Linux
    });
    let site = machine.wheels("project/.venv", "gfx1103");
    let root = json!(machine.path(&site).join("_rocm_sdk_devel"));
    let named = format!(
        "{}{}",
        machine.path(&site).join("_rocm_sdk_core").display(),
        std::path::MAIN_SEPARATOR
    );
    assert_eq!(report(rocm_locate().env("HIP_PATH", named))["chosen"], root);
    assert_eq!(
        report(
            rocm_locate()
                .current_dir(machine.path("project"))
                .args(["--targets", "gfx1103"])
        )["chosen"],
        root
    );
}

#[cfg(unix)]
#[test]
fn denied_devices_and_files_are_reported() {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;

    let machine = Machine::linux();
    machine.gpus(&[RADEON_780M]);
    machine.classic("opt/rocm", "6.4", "gfx1103");
    for (path, mode) in [
        (".", 0o755),
        ("dev/kfd", 0),
        ("dev/dri/renderD128", 0),
        ("opt/rocm/.info/version", 0),
    ] {
        std::fs::set_permissions(machine.path(path), PermissionsExt::from_mode(mode)).unwrap();
    }
    // Nothing is denied to root, and another user may not reach the build folder.
    let copy = machine.path("rocm-locate");
    stdout(
        Command::new("install")
            .arg(env!("CARGO_BIN_EXE_rocm-locate"))
            .arg(&copy),
    );
    let as_user = || {
        let mut command = Command::new(&copy);
        if copy.metadata().unwrap().uid() == 0 {
            command.uid(65534).gid(65534);
        }
        report(command.env_clear().arg("--root").arg(&machine.root))
    };
    let report = as_user();
    assert_eq!(report["problems"].as_array().unwrap().len(), 1, "{report}");
    assert_says(
        report["problems"][0]["fix"].as_str().unwrap(),
        "usermod -aG render",
    );
    assert_says(
        report["skipped"][0]["reason"].as_str().unwrap(),
        "Permission denied",
    );
    machine.touch("run", ".containerenv");
    assert_says(
        as_user()["problems"][0]["fix"].as_str().unwrap(),
        "--group-add",
    );
}

#[cfg(unix)]
#[test]
fn sh_gets_every_value_as_text() {
    let machine = Machine::linux();
    let root = "it's $(touch ran) `touch ran` \"x\" \\ *";
    machine.therock(root, "gfx1100");
    let script = stdout(inside(&machine).env("ROCM_PATH", format!("/{root}")).args([
        "--targets",
        "gfx1100 gfx90a",
        "--env",
    ]));
    let mut sh = Command::new("/bin/sh");
    sh.env_clear()
        .env("PATH", "/usr/bin")
        .current_dir(&machine.root);
    let values = stdout(sh.args([
        "-euc",
        &format!("{script}printenv HIP_PATH LD_LIBRARY_PATH PATH GPU_TARGETS"),
    ]));
    let root = machine.path(root);
    assert_eq!(
        values,
        format!(
            "{0}\n{0}/lib\n{0}/bin:/usr/bin\ngfx90a;gfx1100\n",
            root.display()
        )
    );
    assert!(!machine.path("ran").exists());
}

#[cfg(windows)]
#[test]
fn cmd_gets_every_value_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let machine = Machine::windows();
    machine.therock("rock", "gfx1100");
    let root = folder.path().join("a & echo ran (x86) ^b");
    std::fs::rename(machine.path("rock"), &root).unwrap();
    let script = stdout(rocm_locate().env("ROCM_PATH", &root).args(["--env", "cmd"]));
    std::fs::write(
        folder.path().join("env.bat"),
        format!("@echo off\n{script}set CMAKE_PREFIX_PATH\n").replace('\n', "\r\n"),
    )
    .unwrap();
    let printed = stdout(
        Command::new("cmd")
            .current_dir(&folder)
            .env("CMAKE_PREFIX_PATH", "old")
            .args(["/c", "env.bat"]),
    );
    assert_eq!(
        printed.trim(),
        format!(
            "CMAKE_PREFIX_PATH={};old",
            root.to_str().unwrap().replace('\\', "/")
        )
    );
}

#[test]
fn windows_shells_get_clang_and_ninja_and_safe_quotes() {
    let machine = Machine::windows();
    let script_for = |root: &str, shell| {
        machine.therock(root, "gfx1100");
        let report = machine.host().with_var("ROCM_PATH", root).locate();
        report
            .install()
            .unwrap()
            .environment(&targets("gfx1100"))
            .script(shell)
    };
    let powershell = script_for("O'Neil’s $x", Shell::PowerShell).unwrap();
    assert_says(
        &powershell,
        "/O''Neil’’s $x/lib/llvm/bin/clang++.exe'\n$env:CMAKE_GENERATOR = 'Ninja'\n",
    );
    assert_says(
        &script_for("a&b", Shell::Cmd).unwrap(),
        "/a&b/lib/llvm/amdgcn/bitcode\"\n",
    );
    assert_eq!(
        script_for("100%PATH%", Shell::Cmd).unwrap_err().kind(),
        ProblemKind::Unquotable
    );
}

#[cfg(unix)]
#[test]
fn a_distributions_environment_clears_rocm_path_and_names_the_bitcode() {
    let machine = Machine::linux();
    machine.debian("6.4.43484", "gfx1100");
    let script = stdout(
        inside(&machine)
            .env("ROCM_PATH", "/usr")
            .args(["--env", "powershell"]),
    );
    assert!(script.starts_with("$env:ROCM_PATH = $null\n"), "{script}");
    assert_says(
        &script.replace('\\', "/"),
        "/usr/lib/llvm-21/lib/clang/21/amdgcn/bitcode'",
    );
}

#[test]
fn the_command_keeps_its_flags() {
    let help = std::process::Command::new(env!("CARGO_BIN_EXE_rocm-locate"))
        .arg("-h")
        .output();
    let help = String::from_utf8(help.unwrap().stdout).unwrap();
    insta::assert_snapshot!("help", help.replace(".exe", ""));
}
