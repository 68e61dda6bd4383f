//! The build script of `ggml-hip-sys`, as a program that the `windows-build` lane can cross-compile.

fn main() -> std::process::ExitCode {
    ggml_hip_build::run()
}
