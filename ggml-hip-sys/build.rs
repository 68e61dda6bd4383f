//! Builds llama.cpp into a per-user cache.

fn main() -> std::process::ExitCode {
    ggml_hip_build::run()
}
