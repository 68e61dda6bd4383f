//! What the tests of workers share.

use std::path::Path;
use std::process::Command;

use llama_hip::{Device, Engine, EngineOptions, GenerateOptions, ModelOptions, Output, Result};

pub fn on_cpu() -> ModelOptions {
    ModelOptions::new().device(Device::Cpu).threads(1)
}

pub fn in_worker() -> EngineOptions {
    EngineOptions::new().worker(true)
}

/// In this process, and in a worker.
pub fn both(path: &Path, model: &ModelOptions) -> [Engine; 2] {
    [EngineOptions::new(), in_worker()].map(|options| Engine::load(path, model, &options).unwrap())
}

pub fn complete(engine: &Engine, prompt: &str) -> Result<Output> {
    let options = GenerateOptions::new().temperature(0.0).max_tokens(8);
    engine.complete(prompt, &options)?.blocking().finish()
}

pub fn kill(process: u32) {
    let [program, arguments @ ..] = match cfg!(windows) {
        true => ["taskkill", "/F", "/PID"],
        false => ["sh", "-c", "kill -KILL $0"],
    };
    let killed = Command::new(program)
        .args(arguments)
        .arg(process.to_string())
        .output();
    assert!(killed.unwrap().status.success());
}

pub fn is_alive(process: u32) -> bool {
    if cfg!(windows) {
        let list = Command::new("tasklist").output().unwrap().stdout;
        return (String::from_utf8_lossy(&list).split_whitespace())
            .any(|it| it == process.to_string());
    }
    // An orphan stays a zombie where nothing reaps it.
    std::fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|it| !it.contains(") Z "))
}
