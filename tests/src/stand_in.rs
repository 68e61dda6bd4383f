//! Stand-ins for GPU modules, which compute on the CPU. `stand-in/letters.h` says how they can misbehave.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use ggml_hip_build::cache::Cache;
use ggml_hip_build::env::Env;
use ggml_hip_build::source::Source;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

static GGML: LazyLock<PathBuf> = LazyLock::new(|| {
    let (env, here) = (Env::current(), Path::new(CRATE));
    let source = Source::pinned(&here.with_file_name("ggml-hip-sys"));
    let tree = source.provide(&env, &Cache::locate(&env).unwrap());
    tree.unwrap().folder.join("ggml")
});

/// Fills `folder` with links to the libraries in `core`, and with stand-ins for `modules`, which have no GPU.
pub fn libraries(core: &Path, modules: &[&str], folder: &Path) {
    for entry in core.read_dir().unwrap() {
        let name = entry.unwrap().file_name();
        let left_out = ["libggml-hip.so", "libggml-vulkan.so", "llama-hip.json"];
        if left_out.iter().all(|file| name != *file) {
            std::os::unix::fs::symlink(core.join(&name), folder.join(name)).unwrap();
        }
    }
    for name in modules {
        module(name, "", core, folder);
    }
}

/// Compiles the module `name`, such as `hip`, into `folder`, against the libraries in `core`.
/// It has `letters` for its GPUs unless a variable gives others.
pub fn module(name: &str, letters: &str, core: &Path, folder: &Path) -> PathBuf {
    let compile = |source: &str, library: &str, flags: &[&str]| {
        let status = Command::new("cc")
            .current_dir(folder)
            .arg(Path::new(CRATE).join("stand-in").join(source))
            .args(["-shared", "-fPIC", "-L.", "-o", library, "-L"])
            .arg(core)
            .arg(format!("-Wl,-soname,{library}"))
            .args(["include", "src"].map(|folder| format!("-I{}", GGML.join(folder).display())))
            .args(flags)
            .status();
        assert!(status.unwrap().success());
        folder.join(library)
    };
    let defined = [
        format!("-DNAME=\"{}\"", name.to_uppercase()),
        format!("-DLETTERS=\"{letters}\""),
    ];
    let mut flags = vec![&*defined[0], &defined[1], "-lggml", "-lggml-base"];
    if name == "hip" {
        compile("hip-runtime.c", "libamdhip64.so", &[]);
        flags.extend(["-DHAS_HIP_RUNTIME", "-lamdhip64", "-Wl,-rpath,$ORIGIN"]);
    }
    compile("module.c", &format!("libggml-{name}.so"), &flags)
}
