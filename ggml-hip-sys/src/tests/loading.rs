//! Each test runs this executable again, against the real core and real stand-ins for ROCm.
//!
//! On Windows they need `cargo xtask windows`, which builds the stand-ins and puts the driver's
//! copies in Wine's System32.
#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use ggml_hip_layout::files::{self, file_name};
use ggml_hip_layout::imports::Walk;
use ggml_hip_layout::os::{CORE, SHIM, stem_of};
use ggml_hip_layout::part::Role;
use ggml_hip_layout::{Os, folder};
use serde_json::json;
use tempfile::TempDir;

use super::fixtures::{self, Kernels, edit_manifest, temp_dir, write};

const TARGET: &str = if cfg!(windows) {
    "x86_64-pc-windows-gnu"
} else {
    "x86_64-unknown-linux-gnu"
};

static STAND_INS: LazyLock<PathBuf> = LazyLock::new(|| {
    if cfg!(windows) {
        return env::var_os("STAND_INS")
            .expect("run `cargo xtask windows`")
            .into();
    }
    let out = env::current_exe().unwrap().with_extension("stand-ins");
    // Some test runners start a process for each test.
    let lock = fs::File::create(out.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let done = out.join("done");
    let date = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    if date(&done) < date(&env::current_exe().unwrap()) {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/stand-ins/build.sh");
        let status = Command::new("sh")
            .args([script, "cc"])
            .arg(crate::runtime().unwrap().dir())
            .arg(&out)
            .status();
        assert!(status.unwrap().success());
        write(done, "");
    }
    out
});

/// Also the program that the other tests run, for what it prints.
#[test]
fn the_libraries_load() {
    if let Some(dir) = env::var_os("TEST_LIBRARY_DIR") {
        crate::set_library_dir(dir).unwrap_or_else(|error| panic!("{:?}: {error}", error.kind()));
    }
    let runtime = crate::runtime().unwrap_or_else(|error| panic!("{:?}: {error}", error.kind()));
    // SAFETY: no other test in this process calls llama.cpp.
    for module in unsafe { runtime.load_gpu_modules() } {
        println!(
            "module {}: {}",
            module.name(),
            module.error().map_or("loaded".into(), ToString::to_string)
        );
    }
    for library in runtime.rocm_libraries() {
        println!(
            "library {} {}",
            library.version().unwrap_or("-"),
            library.path().display()
        );
    }
    let targets = |targets: &[crate::Gfx]| {
        targets
            .iter()
            .map(crate::Gfx::as_str)
            .collect::<Vec<_>>()
            .join(" ")
    };
    println!(
        "kernels [{}]",
        targets(&runtime.blas_kernel_targets().unwrap_or_default())
    );
    println!(
        "devices [{}]",
        targets(&Vec::from_iter(
            (0..2).filter_map(|index| runtime.hip_device_target(index))
        ))
    );
    println!(
        "advice {}",
        runtime.other_hip_runtime_advice().unwrap_or_default()
    );
    // SAFETY: as above.
    assert!(unsafe { runtime.shim().lh_device_count() } > 0);
}

/// A staged build with a HIP module, and this executable beside it.
struct Installed {
    temp: TempDir,
    rocm: PathBuf,
    dir: PathBuf,
}

impl Installed {
    fn new(kernels: &Kernels) -> Self {
        let temp = temp_dir();
        let copy =
            |from: &Path, to: &Path| write(to.join(file_name(from)), fs::read(from).unwrap());

        let built = [crate::runtime().unwrap().dir().to_owned()];
        let core = folder::parts(&built[0], Os::HOST, None).into_iter();
        let core = core
            .filter(|part| matches!(part.role, Role::Core | Role::Cpu))
            .map(|part| built[0].join(part.path));
        for library in Walk::new(&built)
            .from(&core.collect::<Vec<_>>())
            .unwrap()
            .libraries
        {
            copy(&library.path, &temp.path().join("core"));
        }
        let module = Os::HOST.file_name("ggml-hip");
        copy(&STAND_INS.join(&module), &temp.path().join("hip"));

        let root = temp.path().join("rocm");
        let rocm = root.join(Os::HOST.rocm_folder());
        files::list(&STAND_INS.join("rocm"))
            .iter()
            .for_each(|library| copy(library, &rocm));
        kernels.write(&rocm);

        let build = fixtures::build(TARGET, "gfx1103", &root, vec![rocm.clone()]);
        let dir = fixtures::stage_in(temp.path(), &build).unwrap().dir;
        link_program(&dir);
        Self {
            rocm: if cfg!(windows) { dir.clone() } else { rocm },
            temp,
            dir,
        }
    }

    fn library(&self, stem: &str) -> PathBuf {
        self.dir.join(Os::HOST.file_name(stem))
    }

    fn rocm_library(&self, name: &str) -> PathBuf {
        files::list(&self.rocm)
            .into_iter()
            .find(|path| stem_of(path).is_some_and(|stem| stem.starts_with(name)))
            .unwrap()
    }

    fn replace(&self, stem: &str, stand_in: &str) {
        write(
            self.library(stem),
            fs::read(STAND_INS.join(stand_in)).unwrap(),
        );
    }

    fn run(&self) -> String {
        run(&mut command(&self.dir))
    }
}

fn program(dir: &Path) -> PathBuf {
    dir.join("program")
        .with_extension(env::consts::EXE_EXTENSION)
}

fn link_program(dir: &Path) {
    files::link(&env::current_exe().unwrap(), &program(dir)).unwrap();
}

/// With none of our variables, and with the driver's libraries where the system looks first.
fn command(dir: &Path) -> Command {
    let mut command = Command::new(program(dir));
    command
        .args([
            "--exact",
            "tests::loading::the_libraries_load",
            "--nocapture",
            "--quiet",
        ])
        .env_clear();
    command
        .env("LD_LIBRARY_PATH", STAND_INS.join("driver"))
        .current_dir(STAND_INS.join("driver"));
    command
}

fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([&output.stdout[..], &output.stderr].concat()).unwrap();
    assert!(
        matches!(output.status.code(), Some(0 | 101)),
        "{}\n{text}",
        output.status
    );
    assert!(
        !output.status.success() || output.stderr.is_empty(),
        "llama.cpp printed:\n{text}"
    );
    text
}

#[track_caller]
fn assert_says(output: &str, facts: &[&str]) {
    for fact in facts {
        assert!(output.contains(fact), "`{fact}` is not in:\n{output}");
    }
}

#[track_caller]
fn assert_rocm_is_from(output: &str, dir: &Path) {
    assert_says(output, &["module hip: loaded", "devices [gfx1103]"]);
    let paths = output
        .lines()
        .filter_map(|line| Some(Path::new(line.strip_prefix("library ")?.split_once(' ')?.1)));
    let dirs: Vec<_> = paths
        .map(|path| path.parent().unwrap().canonicalize().unwrap())
        .collect();
    assert_eq!(dirs, vec![dir.canonicalize().unwrap(); 5], "{output}");
}

#[test]
#[cfg_attr(windows, ignore = "needs the stand-ins")]
fn our_hip_runtime_loads_although_the_system_has_one_of_the_same_name() {
    for (kernels, targets) in [
        (Kernels::FLAT, "[gfx1100 gfx1103]"),
        (Kernels::MULTI_ARCH, "[gfx1103 gfx1151]"),
    ] {
        let installed = Installed::new(&kernels);
        let output = installed.run();
        assert_rocm_is_from(&output, &installed.rocm);
        if cfg!(windows) {
            assert_says(
                &output,
                &[
                    "kernels [gfx1103]",
                    "library 10.0.3581.0 ",
                    "LLAMA_HIP_RUNTIME=driver",
                ],
            );
        } else {
            assert_says(&output, &[targets, "library 7 "]);
        }

        // As for a test, an example or an installed program, which lie elsewhere.
        let elsewhere = installed.temp.path().join("elsewhere");
        link_program(&elsewhere);
        assert_rocm_is_from(
            &run(command(&elsewhere).env("LLAMA_HIP_LIB_DIR", &installed.dir)),
            &installed.rocm,
        );
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the stand-ins")]
fn a_program_names_its_folder_of_libraries_before_the_first_use() {
    let installed = Installed::new(&Kernels::FLAT);
    let (bin, root) = (installed.temp.path().join("bin"), installed.dir.parent());
    link_program(&bin);
    let relative = root.unwrap().strip_prefix(installed.temp.path()).unwrap();
    let naming = |dir: &Path| run(command(&bin).env("TEST_LIBRARY_DIR", dir));
    for dir in [&installed.dir, &Path::new("..").join(relative)] {
        assert_rocm_is_from(&naming(dir), &installed.rocm);
    }
    assert_says(&naming(Path::new("lib")), &["NotFound", "are not in"]);

    crate::runtime().unwrap();
    let late = crate::set_library_dir(&installed.dir).unwrap_err();
    assert_says(&late.to_string(), &["too late", "at the start of `main`"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs the stand-ins")]
fn the_drivers_hip_runtime_is_a_setting() {
    let installed = Installed::new(&Kernels::FLAT);
    let with = |value| run(command(&installed.dir).env("LLAMA_HIP_RUNTIME", value));
    for value in ["driver", "\"Driver\" "] {
        let output = with(value);
        assert_says(&output, &["module hip: loaded", "devices [gfx90a]"]);
        assert_eq!(
            output
                .lines()
                .filter(|line| line.starts_with("library") && line.contains("amdhip64"))
                .count(),
            1
        );
    }
    assert_rocm_is_from(&with("BUNDLED"), &installed.rocm);
    assert_says(&with("newest"), &["LLAMA_HIP_RUNTIME is `newest`\nfix: "]);
}

#[test]
#[cfg(feature = "bundle")]
#[cfg_attr(windows, ignore = "needs the stand-ins")]
fn a_moved_bundle_runs_with_nothing_else_left() {
    for kernels in [Kernels::FLAT, Kernels::MULTI_ARCH] {
        let (installed, other) = (Installed::new(&kernels), temp_dir());
        let (out, moved) = (other.path().join("out"), other.path().join("我的 程序"));
        let report = crate::bundle::Bundle::new(program(&installed.dir))
            .write(&out)
            .unwrap();
        drop(installed);
        fs::rename(out, &moved).unwrap();

        let output = run(&mut command(&moved.join("bin")));
        assert_rocm_is_from(&output, &moved.join(Os::HOST.rocm_folder()));
        assert_says(&output, &["kernels [gfx1103]"]);
        assert!(
            kernels
                .placed(Os::HOST.rocm_folder())
                .all(|file| moved.join(file).is_file())
        );
        assert_eq!(
            report.to_string().contains("  glibc 2."),
            cfg!(target_env = "gnu") && cfg!(unix)
        );
    }
}

#[test]
#[cfg(feature = "bundle")]
#[cfg_attr(windows, ignore = "needs the stand-ins")]
fn a_bundle_without_rocm_uses_the_machines_install() {
    let installed = Installed::new(&Kernels::FLAT);
    let (out, root) = (
        installed.temp.path().join("out"),
        installed.temp.path().join("rocm"),
    );
    let bundle = crate::bundle::Bundle::new(program(&installed.dir));
    bundle.with_rocm(false).write(&out).unwrap();
    write(root.join(".info/version"), "7.2.0");

    let output = run(command(&out.join("bin")).env("ROCM_PATH", &root));
    assert_rocm_is_from(&output, &root.join(Os::HOST.rocm_folder()));
}

#[test]
#[cfg_attr(windows, ignore = "needs the stand-ins")]
fn a_missing_dependency_of_the_module_is_named_and_the_cpu_still_works() {
    let installed = Installed::new(&Kernels::FLAT);
    let (importer, missing) = (
        installed.rocm_library("rocblas"),
        installed.rocm_library("hipblaslt"),
    );
    fs::remove_file(&missing).unwrap();
    assert_says(
        &installed.run(),
        &[
            &format!("{} needs {}", file_name(&importer), file_name(&missing)),
            "1 passed",
        ],
    );

    fs::remove_file(installed.library("ggml-hip")).unwrap();
    assert_says(&installed.run(), &["module hip: cannot read", "1 passed"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs the stand-ins")]
fn a_plain_folder_loads_every_module_in_it_and_none_from_the_working_directory() {
    let installed = Installed::new(&Kernels::FLAT);
    fs::remove_file(installed.dir.join("llama-hip.json")).unwrap();
    installed.replace("ggml-other", "other-ggml.lib");
    let working = installed.temp.path().join("working");
    write(
        working.join(Os::HOST.file_name("ggml-cuda")),
        "not a library",
    );
    write(working.join(Os::HOST.file_name(SHIM)), "not a library");

    let output = run(command(&installed.dir).current_dir(working));
    assert_says(
        &output,
        &[
            "module hip: ",
            "module other: cannot use",
            "ggml_backend_init",
            "1 passed",
        ],
    );
    assert!(!output.contains("cuda"), "{output}");
}

#[test]
#[cfg_attr(windows, ignore = "needs the stand-ins")]
fn listed_and_dropped_in_modules_load_but_no_part_on_demand_or_of_a_later_role() {
    let installed = Installed::new(&Kernels::FLAT);
    for stem in ["ggml-other", "ggml-rpc", "ggml-later"] {
        installed.replace(stem, "other-ggml.lib");
    }
    edit_manifest(&installed.dir, |json| {
        let parts = [("ggml-rpc", "on-demand"), ("ggml-later", "later")]
            .map(|(stem, role)| json!({ "path": Os::HOST.file_name(stem), "role": role }));
        json["parts"].as_array_mut().unwrap().extend(parts);
    });
    let output = installed.run();
    assert_says(&output, &["module hip: loaded", "module other: cannot use"]);
    assert_eq!(output.matches("\nmodule ").count(), 2, "{output}");
}

#[test]
#[cfg_attr(windows, ignore = "needs the stand-ins")]
fn a_missing_module_is_reported() {
    let installed = Installed::new(&Kernels::FLAT);
    assert_rocm_is_from(&installed.run(), &installed.rocm);
    fs::remove_file(installed.library("ggml-hip")).unwrap();
    assert_says(&installed.run(), &["module hip: cannot read", "1 passed"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs the stand-ins")]
fn unfit_libraries_give_an_error_and_no_crash() {
    let installed = Installed::new(&Kernels::FLAT);
    installed.replace("ggml-cpu-future", "newer-cpu.lib");
    assert_says(&installed.run(), &["1 passed"]);

    for part in folder::parts(&installed.dir, Os::HOST, None) {
        if part.role == Role::Cpu && !part.path.contains("cpu-future") {
            fs::remove_file(installed.dir.join(part.path)).unwrap();
        }
    }
    assert_says(
        &installed.run(),
        &["UnsupportedCpu", "newer processor", "GGML_CPU=portable"],
    );

    installed.replace(SHIM, "other-shim.lib");
    let other_hash = "other headers (0123456789abcdef, not ";
    assert_says(&installed.run(), &["Mismatch", other_hash]);

    let llama = fs::read(installed.library("llama")).unwrap();
    write(installed.library("llama"), &llama[..llama.len() / 3]);
    assert_says(&installed.run(), &["is damaged: it is cut short"]);

    let output = run(command(&installed.dir).env("LLAMA_HIP_LIB_DIR", installed.temp.path()));
    assert_says(&output, &["NotFound", "LLAMA_HIP_LIB_DIR is"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs the stand-ins")]
fn each_library_of_another_commit_is_refused_though_its_version_is_the_same() {
    let (ours, other) = (env!("LLAMA_HIP_HEADERS"), "0123456789abcdef");
    for stem in CORE {
        let installed = Installed::new(&Kernels::FLAT);
        let path = installed.library(stem);
        let mut bytes = fs::read(&path).unwrap();
        let is_hash = |window: &[u8]| window == ours.as_bytes();
        let start = bytes.windows(ours.len()).position(is_hash).unwrap();
        bytes[start..][..other.len()].copy_from_slice(other.as_bytes());
        // It may be a link to the real one.
        fs::remove_file(&path).unwrap();
        write(&path, bytes);
        let name = file_name(&path);
        let sign = format!("{name} was built with other headers ({other}, not {ours})");
        assert_says(&installed.run(), &["Mismatch", &sign]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn another_shared_ggml_is_refused_by_its_name_or_by_its_symbols() {
    let installed = Installed::new(&Kernels::FLAT);
    // LD_PRELOAD cannot hold a space.
    let other = tempfile::tempdir().unwrap();
    for name in ["libggml-base.so.0", "libwhisper.so"] {
        fs::copy(STAND_INS.join("other-ggml.lib"), other.path().join(name)).unwrap();
        let output = run(command(&installed.dir).env("LD_PRELOAD", other.path().join(name)));
        assert_says(&output, &["Mismatch", "another shared ggml"]);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs the stand-ins")]
fn a_library_that_a_running_program_holds_can_be_replaced() {
    let temp = temp_dir();
    let held = temp.path().join(Os::HOST.file_name("held"));
    fs::copy(STAND_INS.join("other-shim.lib"), &held).unwrap();
    // SAFETY: the stand-in has no initialiser.
    let _held = unsafe { libloading::Library::new(&held) }.unwrap();

    write(temp.path().join("new"), "new");
    files::link(&temp.path().join("new"), &held).unwrap();
    assert_eq!(fs::read(&held).unwrap(), b"new");
}
